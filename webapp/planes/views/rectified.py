"""The rectified image of a plane and its ruler. Both use the stored plane map and load no model."""

from typing import Any
from uuid import UUID

import numpy as np
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.http import require_safe

from ml.geometry import Box
from ml.media.image import encode_jpeg
from ml.plane.schema import PlaneObservation, Registration
from ml.plane.solve import BEYOND_HORIZON, estimate_error_cm, list_warnings
from webapp.planes.forms import RulerForm
from webapp.submissions.models import Reading, Run
from webapp.submissions.permissions import get_visible_submission
from webapp.submissions.storage import load_stored_image
from webapp.submissions.views.media import cache_privately

VIEW_SIZE_PX = 1400
_EXTENT_SCALE = 1.12


def build_rectified_overlay(reading: Reading) -> dict[str, Any] | None:
    """Return the plane's bounds and object outlines in pixels of the rectified image, or None if unregistered."""
    observation = PlaneObservation.model_validate(reading.observation)
    if (registration := observation.registration) is None:
        return None
    area, size = _compute_view_extent(registration)
    scale = size[0] / area.width
    outlines = [
        (registration.map.to_plane(np.array(plane_object.outline)) - area[:2]) * scale
        for plane_object in observation.things
    ]
    object_shapes = [
        {
            "path": " ".join(f"{x:.1f},{y:.1f}" for x, y in outline),
            "x": round(outline[:, 0].mean()),
            "y": round(outline[:, 1].min() - 4),
        }
        for outline in outlines
    ]
    plane_bounds = {"left": -area.x0 * scale, "top": -area.y0 * scale, "width": registration.map.width * scale}
    return plane_bounds | {
        "height": registration.map.height * scale,
        "size": size,
        "scale": scale,
        "object_outlines": object_shapes,
        "map": registration.map,
    }


@require_safe
@cache_privately
def serve_rectified_image(request: HttpRequest, pk: UUID, run_pk: int) -> HttpResponse:
    """Return the run's photo, warped to a top-down view of the plane, as a JPEG."""
    run, registration = _get_registered_run(request, pk, run_pk)
    image = registration.map.rectify_image(
        load_stored_image(run.submission.photo.working_copy.name), *_compute_view_extent(registration)
    )
    return HttpResponse(encode_jpeg(image), content_type="image/jpeg")


@require_safe
def measure_distance(request: HttpRequest, pk: UUID, run_pk: int) -> JsonResponse:
    """Return JSON with the pixel and plane (cm) coordinates of one or two points, and the distance between two."""
    (_, registration), form = _get_registered_run(request, pk, run_pk), RulerForm(request.GET)
    if not form.is_valid() or not 0 < sum(map(len, form.cleaned_data.values())) <= 2:
        return JsonResponse({"text": "Give one or two points, as in 12.5,40."}, status=422)
    image_points, plane_points = (
        np.array(form.cleaned_data[name], float).reshape(-1, 2) for name in ("pixels", "places")
    )
    plane_points = np.vstack([plane_points, registration.map.to_plane(image_points)])
    if not np.isfinite(plane_points).all():
        return JsonResponse({"text": BEYOND_HORIZON.reason}, status=422)
    text = " to ".join(f"({x:.2f}, {y:.2f})" for x, y in plane_points)
    if len(plane_points) == 2:
        distance_cm = np.linalg.norm(plane_points[1] - plane_points[0])
        text = f"{distance_cm:.2f} ± {estimate_error_cm(registration):.2f} cm, from {text}"
    endpoints = {
        "places": plane_points.tolist(),
        "pixels": np.nan_to_num(registration.map.to_image(plane_points)).tolist(),
    }
    return JsonResponse(endpoints | {"text": " ".join([f"{text}.", *list_warnings(registration, plane_points)])})


def _get_registered_run(request: HttpRequest, pk: UUID, run_pk: int) -> tuple[Run, Registration]:
    """Return a plane run and its registration, including any reviewer's correction. Raise Http404 if it has none."""
    run = get_object_or_404(get_visible_submission(request, pk).runs, pk=run_pk, measurement__kind="plane")
    reading = run.submission.reading
    observation = reading.observation if reading.run_id == run_pk else run.observation
    if (registration := PlaneObservation.model_validate(observation).registration) is None:
        raise Http404
    return run, registration


def _compute_view_extent(registration: Registration) -> tuple[Box, tuple[int, int]]:
    """Return the area (cm) that the rectified image covers, and the image's (width, height) in pixels."""
    area = Box(0, 0, registration.map.width, registration.map.height).expand_by(_EXTENT_SCALE)
    scale = VIEW_SIZE_PX / max(area.width, area.height)
    return area, (round(area.width * scale), round(area.height * scale))
