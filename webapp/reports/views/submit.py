"""Views that submit or discard a citizen's flood report."""

import math
import secrets

from django.http import HttpRequest, HttpResponse, HttpResponseGone, JsonResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.cache import cache_control
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.gzip import gzip_page
from django.views.decorators.http import require_http_methods, require_POST

from ml.errors import BadInputError
from ml.media.image_header import MAX_FILE_BYTES
from webapp.core.rate_limit import RateLimitError
from webapp.jobs.models import Job, Priority
from webapp.jobs.queue import enqueue_job
from webapp.options.language import public_view
from webapp.reports.discard import discard_report, erase_if_discarded, hash_discard_key
from webapp.reports.forms import DiscardForm, ReportForm
from webapp.reports.models import DepthEstimate, Report
from webapp.reports.rate_limit import enforce_discard_limit, enforce_report_limits, set_device_cookie
from webapp.submissions.ingest import ingest_photo
from webapp.submissions.models import Origin, Submission
from webapp.submissions.readings import sync_reading_metadata

_MIN_TOKEN_LENGTH = 16  # resubmitting with a token returns the private link, so guessable tokens are ignored


@public_view
@csrf_exempt  # the request is anonymous, and a queued report may outlive a CSRF token
@gzip_page
@cache_control(private=True, no_cache=True)
@require_http_methods(["GET", "HEAD", "POST"])
def submit_report(request: HttpRequest) -> HttpResponse:
    """Render the report form, or on POST store a report and respond with its private link."""
    if request.method != "POST":
        return _render_report_form(request)
    form = ReportForm(request.POST, request.FILES)
    if not form.is_valid():
        return _build_error_response(
            request, " ".join(str(error) for errors in form.errors.values() for error in errors), 422
        )
    key_hash = hash_discard_key(form.cleaned_data["discard_key"])
    if erase_if_discarded(key_hash):
        return HttpResponseGone()
    try:
        enforce_report_limits(request, form.cleaned_data["photo"].size)
        link = _store_report(form, key_hash).get_absolute_url()
    except RateLimitError as error:
        text = _("Many reports have come from here. Send this one again in %(minutes)d min.")
        response = _build_error_response(request, text % {"minutes": math.ceil(error.retry_after_seconds / 60)}, 429)
        response["Retry-After"] = error.retry_after_seconds
        return response
    except BadInputError as error:
        text = _("This file can't be used. Choose a photo of up to %(megabytes)d MB.") % {
            "megabytes": MAX_FILE_BYTES >> 20
        }
        return _build_error_response(request, text, 422, cause=str(error))
    if erase_if_discarded(key_hash):  # discarded while it was being stored
        return HttpResponseGone()
    return JsonResponse({"link": link}, status=201) if _prefers_json(request) else redirect(link)


@public_view
@csrf_exempt  # `discard_key` is the credential
@require_POST
def discard_upload(request: HttpRequest) -> HttpResponse:
    """Respond with 204 whether or not a report was uploaded with `discard_key`."""
    form = DiscardForm(request.POST)
    if not form.is_valid():
        return JsonResponse(form.errors, status=422)
    try:
        enforce_discard_limit(request)
    except RateLimitError as error:
        return HttpResponse(status=429, headers={"Retry-After": error.retry_after_seconds})
    discard_report(hash_discard_key(form.cleaned_data["discard_key"]))
    return HttpResponse(status=204)


def _store_report(form: ReportForm, discard_key_hash: str) -> Report:
    """Store the photo and its report, queue measurement and privacy screening, and return the report."""
    cleaned_data = form.cleaned_data

    def add_report(submission: Submission) -> None:
        form.apply(
            Report(
                submission=submission,
                exact=cleaned_data["exact"],
                note=cleaned_data["note"],
                discard_key_hash=discard_key_hash,
            )
        )
        sync_reading_metadata(submission)
        enqueue_job(submission, Priority.SCREENING, task=Job.Task.SCREEN)

    token = cleaned_data["token"] if len(cleaned_data["token"]) >= _MIN_TOKEN_LENGTH else secrets.token_hex()
    new_submission = Submission(origin=Origin.CITIZEN, kind="flood")
    return ingest_photo(
        cleaned_data["photo"],
        new_submission,
        Priority.CITIZEN,
        scope=token,
        browser_zone=cleaned_data["zone"],
        on_created=add_report,
    ).report


def _prefers_json(request: HttpRequest) -> bool:
    return request.get_preferred_type(["text/html", "application/json"]) == "application/json"


def _build_error_response(request: HttpRequest, error: str, status: int, cause: str = "") -> HttpResponse:
    """Return `error` as JSON or on the form page. `cause` is the decoder's untranslated message."""
    if _prefers_json(request):
        return JsonResponse({"error": error, "cause": cause}, status=status)
    return _render_report_form(request, status, error=error, cause=cause)


def _render_report_form(request: HttpRequest, status: int = 200, **error_context: str) -> HttpResponse:
    """Render the form with a new idempotency token, and set the device cookie."""
    context = {
        "form_values": request.POST,
        "token": secrets.token_hex(16),
        "estimates": DepthEstimate.choices,
        "max_file_bytes": MAX_FILE_BYTES,
    }
    response = render(request, "reports/report.html", context | error_context, status=status)
    set_device_cookie(request, response)
    return response
