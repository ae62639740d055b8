"""URL patterns of the import pages."""

from django.urls import path

from webapp.imports import views

urlpatterns = [path("", views.list_imports, name="sheets"), path("<int:pk>/", views.show_import, name="sheet")]
