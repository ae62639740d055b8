"""The root URL configuration."""

from django.contrib import admin
from django.urls import include, path

admin.site.site_header = admin.site.site_title = "Waterline"

handler404 = "webapp.options.language.render_not_found"

urlpatterns = [
    path("", include("webapp.submissions.urls")),
    path("sites/", include("webapp.site_pages.urls")),
    path("", include("webapp.planes.urls")),
    path("", include("webapp.tanks.urls")),
    path("", include("webapp.kinds.urls")),
    path("", include("webapp.api.urls")),
    path("", include("webapp.review.urls")),
    path("", include("webapp.maps.urls")),
    path("report/", include("webapp.reports.urls")),
    path("studies/", include("webapp.studies.urls")),
    path("batches/", include("webapp.batches.urls")),
    path("imports/", include("webapp.imports.urls")),
    path("results/", include("webapp.results.urls")),
    path("alerts/", include("webapp.alerts.urls")),
    path("", include("webapp.accounts.urls")),
    path("", include("webapp.operations.urls")),
    path("admin/", admin.site.urls),
]
