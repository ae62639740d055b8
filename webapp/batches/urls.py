"""URL patterns of the batch upload pages."""

from django.urls import path

from webapp.batches import views

urlpatterns = [
    path("", views.show_batch, name="batches"),
    path("<int:pk>/", views.show_batch, name="batch"),
    path("<int:pk>/progress/", views.show_batch_progress, name="batch_progress"),
]
