"""Lighting, weather and camera effects for each scene condition.

Float images are (3, H, W) with a nominal range of 0 to 1, unless stated otherwise.
"""

import cv2
import numpy as np

from ml.arrays import FloatArray, ImageArray
from ml.training.camera_effects import apply_camera_effects
from ml.training.gauge.renderer import SceneRenderer
from ml.training.gauge.scene_config import Condition
from ml.training.random_sampler import RandomSampler
from ml.training.textures import NoiseField, blend_linear, compute_ramp, sample_color


def expose_scene(
    renderer: SceneRenderer, condition: Condition, waterline_point: FloatArray, px_per_cm: float, sampler: RandomSampler
) -> ImageArray:
    """Return the (H, W, 3) uint8 photo under `condition`, with the light centered near `waterline_point` (x, y)."""
    image = renderer.composite_layers()
    # Auto-exposure.
    image *= min(sampler.uniform(0.85, 1) / float(np.quantile(image[:, ::4, ::4].max(axis=0), 0.99)), 2.5)
    x = waterline_point[0] + sampler.normal(20) * px_per_cm
    y = waterline_point[1] - sampler.uniform(-20, 70) * px_per_cm
    light_distance_cm = np.hypot(renderer.columns - float(x), renderer.rows - float(y)) * (1 / px_per_cm)
    if condition == "infrared":
        image = _apply_night_lighting(image, light_distance_cm, sampler)
    elif condition == "glare":
        image = _apply_sun_glare(renderer, image, light_distance_cm, sampler)
    else:
        image = image * sample_color(sampler, (0, 1), (0, 0.13), (0.65, 1.25))
    if condition == "rain":
        image = _apply_rain(renderer, image, sampler)
    image = np.ascontiguousarray(image.transpose(1, 2, 0)) * np.float32(255)
    if image.max() > 270:  # bloom: overexposed areas bleed into adjacent graduations
        image += cv2.GaussianBlur((image - 255).clip(0), (0, 0), sampler.uniform(0.8, 2.5)) * sampler.uniform(0.2, 1)
    if sampler(0.3):
        image = np.asarray(cv2.GaussianBlur(image, (0, 0), min(sampler.log_uniform(0.5, 2), 0.3 + 0.2 * px_per_cm)))
    if sampler(0.12):
        _draw_timestamp(image, sampler)
    return apply_camera_effects(image, sampler.rng)


def _apply_night_lighting(image: FloatArray, light_distance_cm: FloatArray, sampler: RandomSampler) -> FloatArray:
    """Return `image` lit by an infrared illuminator or a lamp, with radial falloff."""
    if sampler(0.75):
        image = np.repeat(np.tensordot(sampler.rng.dirichlet((4, 3, 2)).astype(np.float32), image, 1)[None], 3, 0)
    else:  # visible artificial light
        image = image * sample_color(sampler, (0, 1), (0, 0.3), (1, 1))
    beam = 0.15 + 0.85 / (1 + (light_distance_cm * (1 / sampler.log_uniform(40, 250))) ** 2)
    return np.asarray(image * beam * sampler.log_uniform(0.3, 1.9))


def _apply_sun_glare(
    renderer: SceneRenderer, image: FloatArray, light_distance_cm: FloatArray, sampler: RandomSampler
) -> FloatArray:
    """Return `image` with specular glitter on the water and lens flare."""
    glitter = compute_ramp(
        renderer.slopes[1] + 0.6 * renderer.slopes[0] - sampler.uniform(0.8, 2.2), sampler.log_uniform(0.2, 2)
    )
    image = image * blend_linear(sampler.uniform(0.9, 1.4), sampler.log_uniform(0.4, 1.6), renderer.solid_opacity)
    flare = sampler.uniform(0.05, 0.5) / (1 + (light_distance_cm * (1 / sampler.log_uniform(15, 80))) ** 2)
    return blend_linear(
        image + glitter * (1 - renderer.solid_opacity) * sampler.uniform(0.2, 1),
        sample_color(sampler, (0.5, 0.7), (0, 0.35), (1, 1)),
        flare,
    )


def _apply_rain(renderer: SceneRenderer, image: FloatArray, sampler: RandomSampler) -> FloatArray:
    """Return `image` with haze, drops on the lens and rain streaks."""
    drops = (sampler.rng.random(renderer.solid_opacity.shape, np.float32) < sampler.log_uniform(0.001, 0.015)).astype(
        np.float32
    )
    streaks = cv2.blur(drops, (1, sampler.randint(5, 20))) * sampler.uniform(1, 4)
    lens_drops = compute_ramp(
        NoiseField.create_random(sampler, sampler.log_uniform(30, 120), 0)(renderer.columns, renderer.rows) - 1.2, 1.5
    )
    return np.asarray(
        blend_linear(image, sampler.uniform(0.5, 0.8), sampler.uniform(0.05, 0.35) + 0.35 * lens_drops) + streaks
    )


def _draw_timestamp(image: FloatArray, sampler: RandomSampler) -> None:
    """Draw a random camera timestamp in place on `image`, which is (H, W, 3) from 0 to 255."""
    date = f"{sampler.randint(2010, 2030)}-{sampler.randint(1, 12):02}-{sampler.randint(1, 28):02}"
    text, (height, width) = f"{date} {sampler.randint(0, 23):02}:{sampler.randint(0, 59):02}", image.shape[:2]
    text_mask = np.zeros((height, width), np.uint8)
    origin = (sampler.randint(-60, width // 2), sampler.randint(10, max(height // 2, 10)))
    cv2.putText(
        text_mask, text, origin, cv2.FONT_HERSHEY_SIMPLEX, sampler.log_uniform(0.4, 1), (255,), sampler.randint(1, 2)
    )
    image[text_mask > 127] = sampler.choice([(255, 255, 255), (0, 0, 0), (255, 230, 0)])
