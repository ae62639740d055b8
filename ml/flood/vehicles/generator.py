"""Generate one vehicle from a body type and a seed."""

from dataclasses import dataclass

import numpy as np

from ml.arrays import FloatArray
from ml.flood.render.mesh import Mesh
from ml.flood.vehicles.accessories import build_fittings
from ml.flood.vehicles.body_mesh import loft_shell, sample_contours
from ml.flood.vehicles.body_types import BODY_TYPES, Body, BodyType, sample_body
from ml.flood.vehicles.textures import paint_textures

# Roughly as common as on the road: most cars are white, silver, gray or black.
PAINT_COLORS = [
    *[(238, 238, 235)] * 5, *[(180, 183, 188)] * 4, *[(105, 108, 114)] * 2, *[(28, 28, 32)] * 4,
    (165, 25, 30), (110, 22, 32), (200, 45, 35), (25, 45, 105), (45, 90, 175), (135, 165, 195),
    (185, 170, 140), (35, 75, 60), (225, 180, 40), (200, 105, 35),
]  # fmt: skip


@dataclass(frozen=True)
class Car:
    """A vehicle's mesh, with its body type and roof height."""

    mesh: Mesh
    body: BodyType
    height_m: float


def _create_rng(body_type: BodyType, seed: int) -> np.random.Generator:
    return np.random.default_rng([BODY_TYPES.index(body_type), seed])


def generate_body(body_type: BodyType, seed: int) -> Body:
    """Return the dimensions of the vehicle that `build_car` generates, without the cost of building its mesh."""
    return sample_body(body_type, _create_rng(body_type, seed))


def build_car(body_type: BodyType, seed: int) -> Car:
    """Return the vehicle for `body_type` and `seed`. The result is deterministic."""
    rng = _create_rng(body_type, seed)
    body = sample_body(body_type, rng)
    contours = sample_contours(body, rng)
    shell = loft_shell(body, contours, paint_textures(body, contours, rng))
    return Car(Mesh(shell + build_fittings(body, contours, rng)), body_type, body.height)


def sample_paint_color(rng: np.random.Generator) -> FloatArray:
    """Return a random paint color in linear RGB."""
    srgb = (
        np.array(PAINT_COLORS[rng.integers(len(PAINT_COLORS))])
        * rng.uniform(0.9, 1.04)
        * rng.uniform(0.985, 1.015, 3)
        / 255
    )
    return np.asarray(srgb**2.2, np.float32)
