"""Composites a drawn meter onto a generated background."""

from functools import cache

import cv2
import numpy as np

from ml.affine_frame import Frame, warp_image
from ml.arrays import FloatArray, ImageArray
from ml.training.meter.canvas import Canvas, make_centered_box
from ml.training.meter.scene_config import MeterRanges
from ml.training.random_sampler import RandomSampler
from ml.training.textures import TILE_SIZE_PX, generate_tile, sample_rgb


def composite_on_background(
    canvas: Canvas, to_image: FloatArray, size: tuple[int, int], ranges: MeterRanges, sampler: RandomSampler
) -> ImageArray:
    """Return an RGB image of `size`: `canvas` warped by `to_image` over a random background."""
    meter = warp_image(canvas.image, np.linalg.inv(to_image), size, cv2.BORDER_CONSTANT)
    foreground, transparency = cv2.cvtColor(meter, cv2.COLOR_RGBA2RGB), 255 - meter[..., 3]
    if not transparency.any():
        return np.asarray(foreground, np.uint8)
    zoom = sampler.log_uniform(0.5, 1.5) * min(TILE_SIZE_PX / max(size), 1)
    view = Frame.from_size((sampler.uniform(0, TILE_SIZE_PX), sampler.uniform(0, TILE_SIZE_PX)), zoom, zoom)
    view = view.make_subframe(angle=sampler.choice([0, 1.57]) + sampler.normal(0.2))
    background = warp_image(
        _render_background(sampler.randint(*ranges.background_seeds)), view.matrix, size, cv2.BORDER_REFLECT
    )
    visible_background = cv2.multiply(
        background, cv2.cvtColor(transparency, cv2.COLOR_GRAY2RGB), scale=sampler.log_uniform(0.15, 1.3) / 255
    )
    return np.asarray(cv2.add(foreground, visible_background), np.uint8)


@cache
def _render_background(seed: int) -> ImageArray:
    """Return a wall with pipes, cables and boxes, determined by `seed`."""
    sampler, canvas = RandomSampler(seed, 7), Canvas(TILE_SIZE_PX, TILE_SIZE_PX)
    family = sampler.choice(["plaster"] * 4 + ["masonry", "planks", "windows", "gravel", "clutter", "steps", "foliage"])
    canvas.image[..., :3] = generate_tile(family, seed)
    for _ in range(sampler.randint(0, 12)):
        color, position = (
            sample_rgb(sampler, saturation=(0, sampler.choice([0.2, 0.9]))),
            sampler.rng.uniform(0, TILE_SIZE_PX, 2),
        )
        if sampler(0.3):
            canvas.draw_box(
                make_centered_box(position, sampler.log_uniform(10, 90), sampler.log_uniform(10, 90)),
                color,
                sampler.choice([0, 0, 3]),
                sampler.log_uniform(1, 60),
            )
            continue
        bends = sampler.rng.normal(0, sampler.choice([0, 2]), (14, 2)).cumsum(axis=0)
        line, thickness = position + (bends + sampler.rng.normal(0, 12, 2)).cumsum(axis=0), sampler.log_uniform(2, 26)
        for fraction, gain in ((1, 0.45), (0.7, 1), (0.15, 1.5)):
            canvas.draw_line(line, color * gain, thickness * fraction)
    return np.ascontiguousarray(canvas.image[..., :3])
