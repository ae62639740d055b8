"""URL patterns of the site pages."""

from django.urls import path

from webapp.site_pages.views import sites, unassigned

urlpatterns = [
    path("", sites.list_sites, name="sites"),
    path("new/", sites.edit_site, name="new_site"),
    path("waiting/", unassigned.list_unassigned_photos, name="waiting"),
    path("<int:pk>/", sites.show_site, name="site"),
    path("<int:pk>/edit/", sites.edit_site, name="edit_site"),
    path("<int:pk>/periods/<int:version_pk>/remove/", sites.delete_period, name="remove_period"),
]
