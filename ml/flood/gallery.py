"""The 6,912 renders that photos are matched against: 8 layers x 72 cameras x 12 water levels."""

from dataclasses import replace
from functools import cache
from importlib.util import find_spec

import cv2
import numpy as np

from ml.arrays import FloatArray
from ml.errors import SetupError
from ml.flood.crop import compute_crop_window
from ml.flood.render.camera import OrbitCamera
from ml.flood.render.environment import sample_daylight_environment
from ml.flood.render.ray_casting import Solid
from ml.flood.render.scene import RenderedView, RenderScene, Surface, compute_visible_box, render_scene
from ml.flood.schema import Render
from ml.flood.vehicles.body_types import BodyType
from ml.flood.vehicles.generator import Car, build_car, sample_paint_color
from ml.geometry import Box

LAYER_ELEVATIONS_DEG = (2, 5, 9, 14, 20, 29, 42, 60)  # denser at low elevations, where most photos are taken
CAMERAS_PER_LAYER = 72
WATER_LEVEL_COUNT = 12  # a dry road, and eleven bands of depth
CAR_COUNT_BY_BODY_TYPE: dict[BodyType, int] = {
    "hatchback": 17, "sedan": 24, "estate": 6, "suv": 18, "pickup": 14, "minivan": 5, "van": 6, "bus": 3, "lorry": 3,
}  # fmt: skip
MAX_DEPTH_FRACTION = 0.93  # of the vehicle's height
MAX_DEPTH_M = 1.8
WIDTH_PX, HEIGHT_PX = 256, 192
TABLE_STEPS_M = (1.6, 0.8, 0.4, 0.2, 0, -0.2, -0.4, -0.8, -1.6)
_INVERSE_GOLDEN_RATIO = (5**0.5 - 1) / 2


def list_gallery_renders() -> list[Render]:
    """Return the parameters of every gallery render, ordered by `id`. No image is rendered."""
    cars = [(body, seed) for body, count in CAR_COUNT_BY_BODY_TYPE.items() for seed in range(count)]
    heights_m = [build_car(*car_index).height_m for car_index in cars]
    order = np.random.default_rng(0).permutation(len(cars))
    renders: list[Render] = []
    for layer, elevation in enumerate(LAYER_ELEVATIONS_DEG):
        for step in range(CAMERAS_PER_LAYER):
            camera_index = layer * CAMERAS_PER_LAYER + step
            azimuth = 360 / CAMERAS_PER_LAYER * (step + layer / len(LAYER_ELEVATIONS_DEG))
            for level in range(WATER_LEVEL_COUNT):
                car_key = order[(camera_index + 7 * layer + 8 * level) % len(cars)]
                # Each camera samples its band at a different depth, so the gallery has no gaps between levels.
                depth_fraction = (
                    (level - camera_index * _INVERSE_GOLDEN_RATIO % 1) / (WATER_LEVEL_COUNT - 1) if level else 0
                )
                body, seed = cars[car_key]
                renders.append(
                    Render(
                        id=len(renders),
                        body=body,
                        car_seed=seed,
                        azimuth_deg=azimuth,
                        elevation_deg=elevation,
                        depth_cm=round(
                            100 * depth_fraction * min(MAX_DEPTH_FRACTION * heights_m[car_key], MAX_DEPTH_M), 1
                        ),
                    )
                )
    return renders


@cache
def is_renderer_available() -> bool:
    return find_spec("embreex") is not None


def require_renderer() -> None:
    """Raise SetupError unless the ray tracer, embreex, is installed."""
    if not is_renderer_available():
        raise SetupError("Rendering needs embreex, which is not installed.")


def render_gallery_entry(entry: Render) -> RenderedView:
    """Return the HEIGHT_PX x WIDTH_PX render that `entry` describes. The result is deterministic."""
    car, depth_m = build_car(entry.body, entry.car_seed), entry.depth_cm / 100
    rng = np.random.default_rng(entry.id)
    solid, camera = Solid(car.mesh, sample_paint_color(rng)), _build_camera(entry, car)
    water = Surface(depth_m, np.array([0.22, 0.18, 0.12], np.float32), ripple_slope=0.025, wave_m=0.003)
    road = Surface(0, np.full(3, 0.16, np.float32), gloss=0, wave_m=0)
    environment = sample_daylight_environment(rng, float(np.linalg.norm(camera.position)) + 20, panorama_count=3)
    window = compute_crop_window(compute_visible_box(solid, depth_m, camera)).expand_by(1.04)
    (x, y), half_pixel_size = window.center, max(window.width / WIDTH_PX, window.height / HEIGHT_PX) / 2
    window = Box(
        x - half_pixel_size * WIDTH_PX,
        y - half_pixel_size * HEIGHT_PX,
        x + half_pixel_size * WIDTH_PX,
        y + half_pixel_size * HEIGHT_PX,
    )
    view = render_scene(
        RenderScene([solid], water if depth_m else road, environment), camera, window, WIDTH_PX, HEIGHT_PX
    )
    return replace(view, image=np.asarray(cv2.GaussianBlur(view.image, (3, 3), 0.6), np.uint8))


def compute_waterline_table(entry: Render) -> FloatArray:
    """Return how the depth changes as the waterline moves in the image, with a row for each of TABLE_STEPS_M.

    Each row is (downward shift as a fraction of the vehicle's visible height, depth change in cm).
    """
    car, depth_m = build_car(entry.body, entry.car_seed), entry.depth_cm / 100
    solid, camera = Solid(car.mesh, np.ones(3)), _build_camera(entry, car)
    box = compute_visible_box(solid, depth_m, camera)
    # Vary the depth at the waterline point that is lowest in the image.
    points = solid.get_world_vertices()
    waterline_points = points[points[:, 2] > depth_m - 0.05]
    waterline_points[:, 2] = waterline_points[:, 2].clip(depth_m)
    x, y, _ = waterline_points[camera.project_points(waterline_points)[:, 1].argmax()]
    depths = (depth_m + np.array(TABLE_STEPS_M)).clip(0, car.height_m)
    rows = camera.project_points(np.array([(x, y, z) for z in (depth_m, *depths)]))[:, 1]
    return np.column_stack([(rows[1:] - rows[0]) / box.height, 100 * (depths - depth_m)])


def _build_camera(entry: Render, car: Car) -> OrbitCamera:
    """Return the camera of `entry`, aimed at the center of the part of `car` that is above the water."""
    center_height_m = (entry.depth_cm / 100 + car.height_m) / 2
    return OrbitCamera.from_orbit(
        center_height_m, 5 * float(car.mesh.max_corner[0]), entry.azimuth_deg, entry.elevation_deg
    )
