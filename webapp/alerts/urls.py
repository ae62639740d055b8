"""URL patterns of the alert pages."""

from django.urls import path

from webapp.alerts import views

urlpatterns = [
    path("", views.list_alerts, name="alerts"),
    path("rules/new/", views.edit_rule, name="new_rule"),
    path("rules/<int:pk>/", views.edit_rule, name="rule"),
]
