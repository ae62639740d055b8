"""URL patterns of the citizens' report pages."""

from django.urls import path

from webapp.options import language
from webapp.reports.views import detail, pwa, submit

urlpatterns = [
    path("", submit.submit_report, name="report"),
    path("discard/", submit.discard_upload, name="discard_upload"),
    path("offline/", pwa.render_offline_page, name="offline_page"),
    path("choose/", language.set_preferences, name="choose"),
    path("app.webmanifest", pwa.serve_manifest, name="manifest"),
    path("worker.js", pwa.serve_service_worker, name="service_worker"),
    path("own/<slug:key>/", detail.show_report, name="own_report"),
    path("own/<slug:key>/photo.jpg", detail.serve_report_photo, name="own_photo"),
]
