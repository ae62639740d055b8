"""Serves the reference renders that a flood run matched."""

from uuid import UUID

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.http import require_safe

from ml.flood.gallery import is_renderer_available, render_gallery_entry
from ml.flood.schema import FloodObservation
from ml.media.image import encode_jpeg
from webapp.submissions.permissions import get_visible_submission
from webapp.submissions.views.media import cache_privately


@require_safe
@cache_privately
def serve_match_render(request: HttpRequest, pk: UUID, run_pk: int, render_id: int) -> HttpResponse:
    """Return the reference render `render_id` that a flood run matched, as a JPEG.

    It is rendered on demand, because most results are never opened and worker time delays the queue.
    """
    run = get_object_or_404(get_visible_submission(request, pk).runs, pk=run_pk)
    if run.result.kind != "flood":
        raise Http404
    observations = [
        run.observation,
        *run.review_set.filter(observation__isnull=False).values_list("observation", flat=True),
    ]
    vehicles = [
        vehicle for observation in observations for vehicle in FloodObservation.model_validate(observation).vehicles
    ]
    render = next(
        (
            vehicle_match.render
            for vehicle in vehicles
            for vehicle_match in vehicle.matches
            if vehicle_match.render.id == render_id
        ),
        None,
    )
    if render is None or not is_renderer_available():
        raise Http404
    return HttpResponse(encode_jpeg(render_gallery_entry(render).image), content_type="image/jpeg")
