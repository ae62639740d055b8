"""Serves a submission's files and images, with the same permission check as its page."""

from pathlib import PurePath
from uuid import UUID

from django.http import FileResponse, Http404, HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404
from django.utils.http import content_disposition_header
from django.views.decorators.cache import cache_control
from django.views.decorators.http import require_safe

from ml.measurement import Measurement
from ml.media.image import encode_jpeg
from ml.overlay import Shape, draw_overlay
from webapp.submissions.models import Media
from webapp.submissions.permissions import get_requested_media, get_visible_submission
from webapp.submissions.storage import create_attachment_response, load_stored_image

cache_privately = cache_control(private=True, max_age=3600)


@require_safe
@cache_control(private=True, no_store=True)
def download_original(request: HttpRequest, pk: UUID) -> HttpResponseBase:
    """Return the uploaded file as an attachment."""
    if not (photo := get_requested_media(request, pk)).original:
        raise Http404
    return create_attachment_response(photo.original.name, photo.name)


@require_safe
@cache_privately
def serve_working_copy(request: HttpRequest, pk: UUID, *, is_thumbnail: bool) -> FileResponse:
    """Return the working copy or, if `is_thumbnail`, the thumbnail, as a JPEG."""
    photo = get_requested_media(request, pk)
    image_file = photo.thumbnail if is_thumbnail else photo.working_copy
    if not image_file:
        raise Http404
    return FileResponse(image_file.open("rb"), content_type="image/jpeg")


@require_safe
@cache_privately
def serve_overlay(request: HttpRequest, pk: UUID, run_pk: int) -> HttpResponse:
    """Return the photo with the run's overlay as a JPEG attachment.

    The query parameter `hide` omits a layer, and `state` selects the reading's current measurement.
    """
    submission = get_visible_submission(request, pk)
    result, photo = get_object_or_404(submission.runs, pk=run_pk).result, submission.photo
    if "state" in request.GET and submission.reading.run_id == run_pk:
        result = Measurement.model_validate(submission.reading.measurement)
    shapes = [shape for shape in result.overlay if shape.layer not in request.GET.getlist("hide")]
    disposition = content_disposition_header(True, f"{PurePath(photo.name).stem}-overlay.jpg")
    return HttpResponse(
        render_overlay_jpeg(photo, shapes), content_type="image/jpeg", headers={"Content-Disposition": disposition}
    )


def render_overlay_jpeg(photo: Media, shapes: list[Shape]) -> bytes:
    """Return the photo's working copy with `shapes` drawn on it, as JPEG bytes."""
    return encode_jpeg(draw_overlay(load_stored_image(photo.working_copy.name), shapes, photo.width))
