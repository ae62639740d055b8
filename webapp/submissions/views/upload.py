"""Views for the home page: uploading a photo, and submitting a sample."""

from uuid import UUID

from django.contrib import messages
from django.core.files import File
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from ml.errors import BadInputError
from ml.media.image_header import MAX_FILE_BYTES, SUPPORTED_FORMATS_TEXT, TOO_LARGE_MESSAGE
from webapp.jobs.models import Priority
from webapp.options.time_zones import get_stated_or_detected_town_zone
from webapp.submissions.creation import SiteConflictError, add_photo, build_photo_submission
from webapp.submissions.forms import RemeasureForm, UploadForm
from webapp.submissions.ingest import ingest_photo
from webapp.submissions.models import Origin, SiteSource, Submission
from webapp.submissions.permissions import get_current_user, get_visible_submission
from webapp.submissions.samples import load_samples
from webapp.submissions.site_assignment import move_photo

RECENT_SUBMISSION_COUNT = 10


@require_http_methods(["GET", "HEAD", "POST"])
def upload_photo(request: HttpRequest) -> HttpResponse:
    """Render the upload form and recent submissions. On a valid POST, add the photo and redirect to its page."""
    form_data = (request.POST, request.FILES) if request.method == "POST" else ()
    form = UploadForm(get_current_user(request).team, *form_data, initial={"subject": request.GET.get("subject")})
    conflict = None
    if form.is_valid():
        cleaned_data = form.cleaned_data
        try:
            new_submission = build_photo_submission(
                get_current_user(request), cleaned_data["photo"].name, *form.resolve_kind_and_site()
            )
            zone = (
                None if get_stated_or_detected_town_zone() else cleaned_data["zone"]
            )  # the uploader may be travelling
            submission = add_photo(cleaned_data["photo"], new_submission, Priority.NORMAL, zone)
        except SiteConflictError as error:
            form.add_error("photo", str(error))
            conflict = {"photo": error.photo, "site": new_submission.site, "kind": new_submission.kind}
        except BadInputError as error:
            form.add_error("photo", str(error))
        else:
            if request.headers.get("HX-Request"):
                return HttpResponse(headers={"HX-Redirect": submission.get_absolute_url()})
            return redirect(submission)
    recent = (
        Submission.objects.filter(team=get_current_user(request).team)
        .exclude(origin=Origin.TABLE)
        .order_by("-created_at")
    )
    recent = recent.select_related("reading__site", "site").prefetch_related("media")
    context = {
        "form": form,
        "conflict": conflict,
        "recent_submissions": recent[:RECENT_SUBMISSION_COUNT],
        "samples": load_samples(),
        "formats": SUPPORTED_FORMATS_TEXT,
        "max_file_bytes": MAX_FILE_BYTES,
        "too_large_message": TOO_LARGE_MESSAGE,
    }
    return render(request, "submissions/home.html", context, status=422 if form.errors else 200)


@require_POST
def confirm_move(request: HttpRequest, pk: UUID) -> HttpResponse:
    """Move a photo that was sent again to the site or kind that it was then sent for."""
    photo = get_visible_submission(request, pk)
    form = RemeasureForm(photo, request.POST)
    if not form.is_valid():
        raise Http404
    if not move_photo(photo, *form.resolve_kind_and_site()):
        messages.error(request, "A person has decided on this photo, so it was not moved. Undo the decision first.")
    return redirect(photo)


@require_POST
def submit_sample(request: HttpRequest) -> HttpResponse:
    """Submit the posted sample photo for the user's team, and redirect to its page."""
    sample = load_samples().get(request.POST.get("sample", ""))
    if sample is None:
        raise Http404
    new_submission = build_photo_submission(get_current_user(request), sample.path.name, sample.kind)
    new_submission.origin, new_submission.setup, new_submission.site_source = (
        Origin.SAMPLE,
        sample.setup,
        SiteSource.CHOSEN,
    )
    with sample.path.open("rb") as file:
        return redirect(ingest_photo(File(file, sample.path.name), new_submission, Priority.NORMAL, scope="sample"))
