"""Serves the public image of a report."""

from uuid import UUID

from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpRequest, HttpResponse
from django.views.decorators.cache import cache_control
from django.views.decorators.http import require_safe

from ml.geometry import Box
from webapp.reports.public_images import render_public_jpeg
from webapp.submissions.models import Reading


@login_not_required
@require_safe
@cache_control(private=True, max_age=60)
def serve_public_image(request: HttpRequest, public_id: UUID) -> HttpResponse:
    """Serve a report's blurred image, or respond with 404 unless a reviewer has published it."""
    published = Reading.objects.filter(published=True, review__shows_picture=True)
    rows = published.values_list("submission__media__working_copy", "review__blurs")
    if not (row := rows.filter(submission__report__public_id=public_id).first()):
        raise Http404
    working_copy, blurs = row
    return HttpResponse(
        render_public_jpeg(working_copy, tuple(Box(*blur) for blur in blurs)), content_type="image/jpeg"
    )
