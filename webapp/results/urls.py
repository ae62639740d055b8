"""URL patterns of the results table, its exports and chart data."""

from django.urls import path

from webapp.results import views

urlpatterns = [
    path("", views.list_results, name="results"),
    path("results.csv", views.download_results, {"export_format": "csv"}, name="results_csv"),
    path("results.geojson", views.download_results, {"export_format": "geojson"}, name="results_geojson"),
    path("overlays.zip", views.download_results, {"export_format": "zip"}, name="results_zip"),
    path("sites/<int:pk>/charts/<int:number>/", views.get_chart_series, name="series"),
]
