"""Meshes of street objects that occlude parts of a vehicle."""

import numpy as np

from ml.arrays import ImageArray
from ml.flood.render.mesh import Material, Mesh, build_superellipsoid, make_solid_texture
from ml.flood.vehicles.generator import Car


def build_person(rng: np.random.Generator) -> Mesh:
    """Return a standing person in random clothing."""
    coat, trousers = (
        _make_speckled_texture(rng, rng.uniform(15, 240, 3)),
        _make_speckled_texture(rng, rng.uniform(15, 80, 3)),
    )
    skin = make_solid_texture((np.array([215, 165, 135]) * rng.uniform(0.4, 1.05)).astype(int).tolist())
    limbs = [
        build_superellipsoid((0, 0.1, 0.48), (0.1, 0.1, 0.5), trousers, 0.4),
        build_superellipsoid((rng.uniform(0, 0.1), 0.26, 1.14), (0.065, 0.065, 0.32), coat, 0.3),
    ]
    torso_and_head = [
        build_superellipsoid((0, 0, 1.15), (0.15, rng.uniform(0.2, 0.3), 0.36), coat, 0.35),
        build_superellipsoid((0.02, 0, 1.6), (0.1, 0.09, 0.12), skin),
        build_superellipsoid((-0.01, 0, 1.65), (0.11, 0.1, 0.09), trousers),
    ]
    return Mesh(limbs + [limb.mirror_y() for limb in limbs] + torso_and_head)


def build_post(rng: np.random.Generator) -> Mesh:
    """Return a vertical post of random size."""
    radius, half_height = rng.uniform(0.03, 0.14), rng.uniform(0.6, 2.5)
    texture = _make_speckled_texture(rng, np.full(3, rng.uniform(40, 190)))
    return Mesh([build_superellipsoid((0, 0, half_height), (radius, radius, half_height), texture, 0.7)])


def build_barrier(rng: np.random.Generator, top_m: float, half_length_m: float) -> Mesh:
    """Return a hedge or a wall of height `top_m` that runs along the Y axis."""
    is_hedge = rng.random() < 0.6
    color = np.array([60, 88, 42]) if is_hedge else np.array([165, 150, 135]) * rng.uniform(0.5, 1.3)
    texture = _make_speckled_texture(rng, color, 0.4 if is_hedge else 0.08)
    return Mesh(
        [build_superellipsoid((0, 0, top_m / 2), (0.25, half_length_m, top_m / 2), texture, 0.65 if is_hedge else 0.93)]
    )


def build_open_panel(car: Car, rng: np.random.Generator) -> Mesh:
    """Return an open door or tailgate, in the coordinates of `car`."""
    half_length, half_width, _ = car.mesh.max_corner.tolist()
    paint, glass = make_solid_texture((255, 255, 255), Material.PAINT), make_solid_texture((20, 24, 26), Material.GLASS)
    height = car.height_m
    if rng.random() < 0.3:
        return Mesh(
            [build_superellipsoid((0.25 - half_length, 0, height * 1.02), (0.2, half_width * 0.7, 0.3), paint, 0.7)]
        )
    x, y = half_length * 0.3, (half_width + 0.25) * rng.choice([-1, 1])
    door = build_superellipsoid((x, y, height * 0.42), (0.06, 0.42, height * 0.24), paint, 0.8)
    return Mesh([door, build_superellipsoid((x, y, height * 0.78), (0.02, 0.36, height * 0.15), glass, 0.6)])


def _make_speckled_texture(rng: np.random.Generator, color: np.ndarray, relative_std: float = 0.12) -> ImageArray:
    """Return a matte texture of `color` with Gaussian brightness noise."""
    rgb = (color * (1 + relative_std * rng.normal(size=(32, 256, 1)))).clip(0, 255)
    return np.dstack([rgb, np.full((32, 256), Material.MATTE)]).astype(np.uint8)
