"""URL patterns for the home page and for a submission."""

from django.urls import include, path

from webapp.submissions.views import detail, media, setup, upload

submission_patterns = [
    path("", detail.show_submission, name="submission"),
    path("outcome/", detail.show_outcome, name="outcome"),
    path("time-and-place/", detail.update_time_and_location, name="time_and_place"),
    path("again/", detail.remeasure_submission, name="measure_again"),
    path("move/", upload.confirm_move, name="move_photo"),
    path("set-up/", setup.edit_setup, name="set_up"),
    path("original/", media.download_original, name="original"),
    path("photo.jpg", media.serve_working_copy, {"is_thumbnail": False}, name="working_copy"),
    path("thumbnail.jpg", media.serve_working_copy, {"is_thumbnail": True}, name="thumbnail"),
    path("runs/<int:run_pk>/overlay.jpg", media.serve_overlay, name="overlay"),
]
urlpatterns = [
    path("", upload.upload_photo, name="home"),
    path("sample/", upload.submit_sample, name="try_sample"),
    path("submissions/<uuid:pk>/", include(submission_patterns)),
]
