"""URL patterns of the gauge kind."""

from django.urls import path

from webapp.kinds.gauge import views

urlpatterns = [path("submissions/<uuid:pk>/answer/", views.submit_disambiguation, name="answer")]
