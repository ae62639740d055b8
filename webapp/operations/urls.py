"""URL patterns of the probes, the metrics and the operations page."""

from django.urls import path

from webapp.operations import health, views

urlpatterns = [
    path("healthz", health.check_liveness),
    path("readyz", health.check_readiness),
    path("metrics", health.serve_metrics, name="metrics"),
    path("operations/", views.show_operations, name="operations"),
]
