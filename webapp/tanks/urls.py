"""URL patterns for recordings and for tank sites."""

from django.urls import include, path

from webapp.tanks.views import recordings, training

recording_patterns = [
    path("ranges/", recordings.set_ranges, name="ranges"),
    path("preview.mp4", recordings.serve_preview, name="preview"),
    path("stretch/", recordings.get_track_segment, name="stretch"),
    path("tracks.csv", recordings.download_table, {"name": "tracks"}, name="tracks"),
    path("features.csv", recordings.download_table, {"name": "features"}, name="features"),
]
urlpatterns = [
    path("recordings/new/", recordings.upload_recording, name="new_recording"),
    path("submissions/<uuid:pk>/", include(recording_patterns)),
    path("sites/<int:pk>/train/", training.start_training, name="train"),
    path("sites/<int:pk>/site.json", training.download_site_file, name="site_file"),
]
