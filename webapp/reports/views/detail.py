"""The private page of a report. Possession of its link authorizes the reporter."""

from django.db import transaction
from django.http import FileResponse, Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods, require_safe

from ml.measurement import Measurement
from webapp.options.language import public_view
from webapp.reports.deletion import delete_report
from webapp.reports.forms import ReportDetailsForm
from webapp.reports.models import DepthEstimate, Report
from webapp.reports.overlay import build_overlay
from webapp.submissions.models import REJECTED, Submission
from webapp.submissions.readings import lock_reading, save_reading


@public_view
@csrf_exempt  # the secret link is the credential, so this works without cookies
@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def show_report(request: HttpRequest, key: str) -> HttpResponse:
    """Show a report's status, and on POST update or delete it.

    With `?waiting`, respond with only a status code for polling: 204 while the measurement is pending, or else 200.
    """
    report = Report.objects.filter(key=key).first()
    if report and "delete" in request.POST:
        delete_report(report.submission_id)
        return render(request, "reports/deleted.html", {"deleted": True})
    if report is None:
        return render(request, "reports/deleted.html", status=404)
    error = _update_report_details(request, report) if request.method == "POST" else ""
    if request.method == "POST" and not error:
        return redirect(report)
    submission = report.submission
    is_job_unfinished = submission.jobs.get_latest_measurement_job().is_unfinished  # read before the reading
    reading = submission.reading
    # A review fixes the result that it was made on. A report that was accepted without a result still gets one.
    awaits_result = not reading.decision or (reading.status != REJECTED and not reading.measurement)
    is_measuring = is_job_unfinished and awaits_result
    if "waiting" in request.GET:
        return HttpResponse(status=204 if is_measuring else 200)
    context = {"report": report, "submission": submission, "reading": reading, "estimates": DepthEstimate.choices}
    context |= {"measuring": is_measuring, "error": error}
    if not is_measuring and reading.value is not None and submission.photo.working_copy:
        context["overlay"] = build_overlay(Measurement.model_validate(reading.measurement), submission.photo)
    return render(request, "reports/detail.html", context, status=422 if error else 200)


@transaction.atomic
def _update_report_details(request: HttpRequest, report: Report) -> str:
    """Apply the posted details to an unreviewed report. Return an error message, or "" on success."""
    try:
        reading, form = lock_reading(report.submission_id), ReportDetailsForm(request.POST)
    except Submission.DoesNotExist as error:
        raise Http404 from error
    report.submission = reading.submission
    if reading.decision:  # otherwise unreviewed changes could become public
        return _("This report has been reviewed, so it can no longer be changed.")
    if not form.is_valid():
        return " ".join(str(error) for errors in form.errors.values() for error in errors)
    form.apply(report)
    save_reading(reading)
    return _("A photo can't have been taken then.") if form.cleaned_data["taken_at"] and not reading.taken_at else ""


@public_view
@never_cache
@require_safe
def serve_report_photo(request: HttpRequest, key: str) -> FileResponse:
    """Serve the unblurred working copy of a report's photo to the holder of `key`."""
    if not (working_copy := get_object_or_404(Report, key=key).submission.photo.working_copy):
        raise Http404
    return FileResponse(working_copy.open("rb"), content_type="image/jpeg")
