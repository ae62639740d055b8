"""Make a render look like a photo: spray, rain, haze, lens effects and JPEG compression."""

from dataclasses import replace

import cv2
import numpy as np

from ml.arrays import FloatArray
from ml.flood.render.noise import sample_noise
from ml.flood.render.scene import SURFACE_ID, RenderedView, render_scene
from ml.geometry import Box
from ml.training.camera_effects import apply_camera_effects
from ml.training.flood.scene import Street


def simulate_photo(street: Street, window: Box, width: int, height: int, rng: np.random.Generator) -> RenderedView:
    """Render `window` of `street` with weather and camera effects. Dense spray is labeled as water."""
    view = render_scene(street.scene, street.camera, window, width, height)
    image, object_ids = view.image.astype(np.float32), view.object_ids
    light = street.scene.environment.ambient ** (1 / 2.2)
    if street.spray:
        spray = _render_spray_opacity(street, window, width, height, rng)
        spray_color = (0.5 + 0.7 * street.scene.surface.color) ** (1 / 2.2) * light * rng.uniform(230, 290)
        image += spray[..., None] * (spray_color - image)
        object_ids = np.where(spray > 0.65, SURFACE_ID, object_ids)
    if street.rain:
        drops = (rng.random((height, width)) < rng.uniform(0.002, 0.02)).astype(np.float32)
        image += cv2.blur(drops, (1, int(rng.integers(4, 12))))[..., None] * 220 * light
    haze = rng.uniform(0.05, 0.3) if street.rain or rng.random() < 0.15 else 0
    image += haze * (190 * light - image)
    glare = cv2.blur((image - 215).clip(0), (width // 16 + 1,) * 2)
    return replace(
        view, image=apply_camera_effects(image + glare * (2 if street.night else 0.3), rng), object_ids=object_ids
    )


def _render_spray_opacity(street: Street, window: Box, width: int, height: int, rng: np.random.Generator) -> FloatArray:
    """Return the opacity (`height`, `width`) of the spray that the wheels throw up."""
    half_length, half_width, _ = street.car.mesh.max_corner.tolist()
    x, y = np.meshgrid(
        np.linspace(window.x0, window.x1, width, dtype=np.float32),
        np.linspace(window.y0, window.y1, height, dtype=np.float32),
    )
    camera, density = street.camera, np.zeros_like(x)
    units_per_meter = 1 / float(np.linalg.norm(camera.position))
    for length_fraction, lateral_sign in [(0.7, 1), (0.7, -1), (-0.55, 1), (-0.55, -1), (1.05, 0)]:
        plume_base = np.array(
            [length_fraction * half_length, lateral_sign * (half_width + rng.uniform(0, 0.4)), street.depth_m]
        )
        if plume_base[:2] @ camera.position[:2] * units_per_meter > -0.3 and rng.random() < 0.75:
            u, v = camera.project_points(plume_base).tolist()
            plume_height = street.spray * rng.uniform(0.12, 0.7) * (1 if lateral_sign else 0.4) * units_per_meter
            plume_width = rng.uniform(0.35, 0.9) * units_per_meter
            density += np.exp(
                -(((x - u) / plume_width) ** 2) - ((v - y) / np.where(y < v, plume_height, 0.15 * units_per_meter)) ** 2
            )
    grain = sample_noise(x, y, 0.2 * units_per_meter)[..., 0] + 0.7 * sample_noise(x, y, 0.04 * units_per_meter)[..., 1]
    return np.asarray((density * (1.1 + 0.35 * grain) - 0.12).clip(0, 0.95))
