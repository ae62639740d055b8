"""URL patterns of the flood kind."""

from django.urls import path

from webapp.kinds.flood import views

urlpatterns = [
    path("submissions/<uuid:pk>/runs/<int:run_pk>/matches/<int:render_id>.jpg", views.serve_match_render, name="match")
]
