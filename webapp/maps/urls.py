"""URL patterns of the public and staff maps."""

from django.urls import URLPattern, include, path

from webapp.maps import views
from webapp.options.language import public_view
from webapp.reports.views import images


def _build_map_patterns(*, staff: bool) -> list[URLPattern]:
    """Return the URL patterns of the staff map or the public map."""
    pages = [
        ("", views.show_map, "map", {}),
        ("clusters/", views.get_map_clusters, "clusters", {}),
        ("list/", views.list_map_reports, "list", {}),
        ("reports.geojson", views.download_map_feed, "geojson", {"export_format": "geojson"}),
        ("reports.csv", views.download_map_feed, "csv", {"export_format": "csv"}),
    ]
    name_prefix = "staff" if staff else "public"
    return [
        path(route, view if staff else public_view(view), {"staff": staff, **view_kwargs}, name=f"{name_prefix}_{name}")
        for route, view, name, view_kwargs in pages
    ]


urlpatterns = [
    path("map/", include(_build_map_patterns(staff=False))),
    path("map/outlines.geojson", public_view(views.get_outlines), name="outlines"),
    path("map/pictures/<uuid:public_id>.jpg", images.serve_public_image, name="public_picture"),
    path("review/map/", include(_build_map_patterns(staff=True))),
]
