"""The 3D annotator's reference vehicles: a low, a typical and a tall one of each body type in the gallery."""

import io
from base64 import b64encode
from functools import cache
from typing import Any

import numpy as np
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.cache import cache_control
from django.views.decorators.gzip import gzip_page
from django.views.decorators.http import require_safe
from PIL import Image

from ml.flood.correction import get_main_vehicle_index
from ml.flood.gallery import CAR_COUNT_BY_BODY_TYPE, is_renderer_available, render_gallery_entry
from ml.flood.render.mesh import Material
from ml.flood.schema import FloodObservation, Render
from ml.flood.vehicles.body_types import BODY_TYPES, BodyType
from ml.flood.vehicles.generator import build_car, generate_body
from ml.media.image import encode_jpeg

SIZES = ("low", "typical", "tall")
_PAINT_COLOR = (0.85, 0.87, 0.9)
_LIGHT_PAINT_RENDER_ID = 3  # a render's ID seeds its paint color
cache_for_one_day = cache_control(private=True, max_age=86400)


@cache
def list_reference_vehicles() -> dict[BodyType, list[dict[str, Any]]]:
    """Return each body type's reference vehicles, as dicts of `size`, `seed` and height in `cm`."""
    vehicles = {}
    for body in BODY_TYPES:
        by_height = sorted((generate_body(body, seed).height, seed) for seed in range(CAR_COUNT_BY_BODY_TYPE[body]))
        selected = (by_height[0], by_height[len(by_height) // 2], by_height[-1])
        vehicles[body] = [
            {"size": size, "seed": seed, "cm": round(100 * height_m)}
            for size, (height_m, seed) in zip(SIZES, selected, strict=True)
        ]
    return vehicles


def get_matched_pose(observation: FloodObservation) -> dict[str, float]:
    """Return the azimuth and elevation, in degrees, of the main vehicle's best matching render."""
    render = observation.vehicles[get_main_vehicle_index(observation)].matches[0].render
    return {"azimuth": render.azimuth_deg, "elevation": render.elevation_deg}


@require_safe
@cache_for_one_day
@gzip_page
def serve_mesh(request: HttpRequest, body: BodyType, size: str) -> HttpResponse:
    """Serve a reference vehicle's mesh as JSON, with one part per texture.

    Each vertex is eight little-endian float32 values: the position in meters, the normal, and the UV coordinates.
    """
    car, parts = build_car(body, _get_vehicle_seed(body, size)).mesh, []
    for start, height, width in np.unique(car.texture_regions, axis=0):
        faces = car.texture_regions[:, 0] == start
        texels = car.texels[start : start + height * width].reshape(height, width, 4)
        colors = (texels[..., :3] * np.where(texels[..., 3:] == Material.PAINT, _PAINT_COLOR, 1)).astype(np.uint8)
        Image.fromarray(colors).save(texture := io.BytesIO(), "PNG")
        vertices = np.dstack([car.corners[faces], car.attributes[faces]]).astype("<f4")
        parts.append(
            {"corners": b64encode(vertices.tobytes()).decode(), "texture": b64encode(texture.getvalue()).decode()}
        )
    return JsonResponse(
        {"parts": parts, "length": float(car.max_corner[0] - car.min_corner[0]), "height": float(car.max_corner[2])}
    )


@require_safe
@cache_for_one_day
def serve_thumbnail(request: HttpRequest, body: BodyType) -> HttpResponse:
    """Serve a JPEG thumbnail of the typical vehicle of type `body`."""
    return HttpResponse(_render_thumbnail(body), content_type="image/jpeg")


@cache
def _render_thumbnail(body: BodyType) -> bytes:
    seed = _get_vehicle_seed(body, "typical")
    if not is_renderer_available():
        raise Http404
    return encode_jpeg(
        render_gallery_entry(
            Render(id=_LIGHT_PAINT_RENDER_ID, body=body, car_seed=seed, azimuth_deg=58, elevation_deg=9, depth_cm=0)
        ).image
    )


def _get_vehicle_seed(body: BodyType, size: str) -> int:
    """Return the seed that generates a reference vehicle. Raise Http404 for an unknown `body` or `size`."""
    if body not in BODY_TYPES or size not in SIZES:
        raise Http404
    return int(list_reference_vehicles()[body][SIZES.index(size)]["seed"])
