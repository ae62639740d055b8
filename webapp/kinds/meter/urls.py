"""URL patterns of the meter kind."""

from django.urls import path

from webapp.kinds.meter import views

urlpatterns = [path("results/period/", views.export_meter_period, name="period")]
