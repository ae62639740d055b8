"""URL patterns of the review pages."""

from django.urls import include, path

from webapp.review.views import accuracy, detail, editor, export, queue, reference_vehicles

submission_patterns = [
    path("", detail.review_reading, name="desk"),
    path("next/", detail.redirect_to_next_reading, name="next_in_queue"),
    path("undo/", detail.amend_review, {"action": "undo"}, name="undo"),
    path("receded/", detail.amend_review, {"action": "recede"}, name="recede"),
    path("retry/", detail.retry_failed_jobs, name="retry_failed_jobs"),
    path("preview/", editor.preview_correction, name="preview_correction"),
    path("box/", editor.enqueue_box_job, name="box_vehicle"),
    path("box/<int:job_pk>/", editor.get_box_job_status, name="boxed"),
    path("blurs/", editor.get_detected_blur_regions, name="found_blurs"),
]
urlpatterns = [
    path("review/", queue.show_queue, name="queue"),
    path("review/next/", detail.redirect_to_next_reading, name="next_in_queue"),
    path("review/accuracy/", accuracy.show_accuracy, name="accuracy"),
    path("review/export/<slug:kind>.zip", export.export_reviewed_photos, name="export_reviewed"),
    path("review/vehicles/<slug:body>.jpg", reference_vehicles.serve_thumbnail, name="portrait"),
    path("review/vehicles/<slug:body>/<slug:size>.json", reference_vehicles.serve_mesh, name="mesh"),
    path("review/<uuid:pk>/", include(submission_patterns)),
]
