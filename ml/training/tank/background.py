"""Generates backgrounds for vessels, aquarium decorations and open basins."""

import math

import cv2
import numpy as np

from ml.arrays import FloatArray, ImageArray
from ml.geometry import Box
from ml.training.random_sampler import RandomSampler
from ml.training.surfaces import SeedRange, generate_smooth_noise, render_plain_surface, render_texture
from ml.training.textures import TEXTURE_GENERATORS, NoiseField, sample_rgb
from ml.training.vector_canvas import VectorCanvas

_FAMILIES = (*TEXTURE_GENERATORS, "plaster", "plaster", "planks")


def sample_color(sampler: RandomSampler) -> FloatArray:
    """Return a random RGB color (3,), from 0 to 255."""
    return sample_rgb(
        sampler, saturation=(0, sampler.choice([0.1, 0.35, 0.9])), value=sampler.choice([(0.03, 0.3), (0.3, 1)])
    )


def render_random_surface(
    size: tuple[int, int], seeds: SeedRange, sampler: RandomSampler, vertical_compression: float = 1
) -> ImageArray:
    """Return an image of `size` (width, height) in a random color, often blended with a texture."""
    base_image = render_plain_surface(size, sample_color(sampler), sampler)
    if sampler(0.4):
        return base_image
    weight = sampler.choice([0.15, 0.4, 1, 1])
    pattern = render_texture(size, sampler.choice(_FAMILIES), seeds, sampler, vertical_compression)
    return np.asarray(cv2.addWeighted(pattern, weight, base_image, 1 - weight, 0), np.uint8)


def render_room(size: tuple[int, int], table_y: float, seeds: SeedRange, sampler: RandomSampler) -> VectorCanvas:
    """Return a canvas with a cluttered wall, and usually a table whose far edge is at row `table_y`."""
    canvas, (width, height) = VectorCanvas(render_random_surface(size, seeds, sampler)), size
    for _ in range(sampler.choice([0, 0, 1, 3, 6])):
        x, y, tilt = sampler.uniform(0, width), sampler.uniform(0, height), sampler.normal(0.02)
        half_x, half_y = sampler.choice([(9, 0.01), (0.012, 9), (0.12, 0.15)])
        half = np.array([half_x * width, half_y * height]) * sampler.log_uniform(0.4, 2)
        corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * half @ [(1, tilt), (-tilt, 1)]
        canvas.fill_polygon(corners + np.array([x, y]), sample_color(sampler))
    if sampler(0.75):
        slope = sampler.normal(0.04) * width
        top = np.array([(0, table_y - slope), (width, table_y + slope), (width, 3 * height), (0, 3 * height)])
        canvas.blend_image(
            render_random_surface(size, seeds, sampler, vertical_compression=2.5),
            canvas.rasterize_mask([top]),
            sampler.choice([1, 1, 0.3]),
        )
    if sampler(0.4):
        canvas.image = np.asarray(
            cv2.GaussianBlur(canvas.image, (0, 0), sampler.log_uniform(0.003, 0.012) * width), np.uint8
        )
    return canvas


def draw_decorations(canvas: VectorCanvas, floor: Box, max_height_px: float, sampler: RandomSampler) -> None:
    """Draw stones, plants, pipes and bubbles that stand in `floor` and rise by up to `max_height_px`."""

    def sample_position() -> FloatArray:
        return np.asarray(sampler.rng.uniform(floor[:2], floor[2:]))

    for _ in range(sampler.choice([0, 1, 4])):
        angles = np.sort(sampler.rng.uniform(0, 2 * math.pi, 9))
        stone = np.column_stack([np.cos(angles) * sampler.log_uniform(0.7, 1.6), np.sin(angles)])
        canvas.fill_polygon(
            sample_position() + stone * max_height_px * sampler.log_uniform(0.03, 0.2), sample_color(sampler)
        )
    for _ in range(sampler.choice([0, 1, 3, 6])):
        root, green = sample_position(), sample_rgb(sampler, (0.15, 0.42), (0.4, 0.9), (0.2, 0.8))
        plant_height, has_leaves = max_height_px * sampler.uniform(0.2, 1), sampler(0.5)
        for _ in range(sampler.randint(2, 6)):
            steps = sampler.rng.normal(sampler.normal(0.3), 0.25, 6)
            stem = root + np.column_stack([[0, *steps.cumsum()], -np.arange(7)]) * plant_height / 6 * sampler.uniform(
                0.6, 1
            )
            canvas.draw_polyline(
                stem, green * sampler.uniform(0.6, 1.3), max_height_px * sampler.log_uniform(0.004, 0.02)
            )
            for joint in stem[2::2] if has_leaves else ():
                direction = sampler.rng.normal(0, max_height_px * 0.05, 2)
                leaf = np.array([(0, 0), (0.3, 0.2), (0.65, 0.18), (1, 0), (0.65, -0.18), (0.3, -0.2)])
                canvas.fill_polygon(
                    joint + leaf @ [direction, direction[::-1] * (-1, 1)], green * sampler.uniform(0.7, 1.3)
                )
    if sampler(0.3):
        base = sample_position() - (0, max_height_px * sampler.uniform(0, 0.5))
        canvas.draw_polyline(
            np.array([base, base - (0, 2 * max_height_px)]),
            sample_color(sampler),
            max_height_px * sampler.log_uniform(0.01, 0.09),
        )
    if sampler(0.3):
        source = sample_position()
        for rise in sampler.rng.random(25):
            position = source + np.array([sampler.normal(0.03), -rise]) * max_height_px
            canvas.draw_circle(
                position, max_height_px * sampler.log_uniform(0.002, 0.012), np.full(3, 230.0), hollow=True
            )


def render_basin(
    size: tuple[int, int], waterline: FloatArray, seeds: SeedRange, sampler: RandomSampler
) -> VectorCanvas:
    """Return a canvas with a basin's stained far wall, and opaque liquid below `waterline` (N, 2)."""
    width, height = size
    wall_color = sample_rgb(sampler, (0.02, 0.6), (0, 0.25), (0.3, 0.9))
    pattern = render_texture(size, sampler.choice(["plaster", "plaster", "masonry"]), seeds, sampler)
    weight = sampler.log_uniform(0.1, 1)
    wall = cv2.addWeighted(pattern, weight, render_plain_surface(size, wall_color, sampler), 1 - weight, 0).astype(
        np.float32
    )
    x, y = np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32))
    height_above_liquid = np.interp(x[0], *waterline.T).astype(np.float32) - y
    stains = np.exp(generate_smooth_noise(size, (2, sampler.randint(4, 30)), sampler) * sampler.uniform(0, 0.12))
    stains *= np.exp(generate_smooth_noise(size, (sampler.randint(8, 60), 2), sampler) * sampler.uniform(0, 0.08))
    wetness_ramp = (height_above_liquid / height - sampler.uniform(0.02, 0.35)) / sampler.log_uniform(0.02, 0.3)
    wall *= (stains * (1 - sampler.uniform(0, 0.6) * (0.5 - wetness_ramp).clip(0, 1)))[..., None]
    for _ in range(sampler.choice([0, 1, 1, 3])):  # the wall is clean above the highest past level
        stained = (sampler.uniform(0.1, 1) * height_above_liquid[0].mean() - height_above_liquid) / (
            height * sampler.log_uniform(0.004, 0.05)
        )
        wall *= 1 - stained.clip(0, 1)[..., None] * sampler.log_uniform(0.08, 0.5) * np.array([0.9, 1, 1.08])
    ripples = NoiseField.create_random(
        sampler, width * sampler.log_uniform(0.03, 0.15), sampler.randint(0, 2), sampler.log_uniform(0.15, 0.5)
    )(x, y)
    reflection = cv2.remap(
        wall, x, y + 2 * height_above_liquid + ripples * height * sampler.log_uniform(0.003, 0.05), 1, borderMode=1
    )
    if sampler(0.4):  # crust or foam
        crust = render_texture(
            (2 * width, 2 * height),
            sampler.choice(["gravel", "gravel", "plaster"]),
            seeds,
            sampler,
            vertical_compression=2.5,
        )
        liquid = np.tile(crust[::4, ::4], (2, 2, 1))[:height, :width] if sampler(0.6) else crust[::2, ::2]
        liquid = (liquid * 0.7 + sample_rgb(sampler, value=(0.1, 1)) * 0.4).astype(np.float32)
    else:
        gloss, color = (
            sampler.uniform(0, 0.75),
            sample_rgb(sampler, (0.05, 0.6), (0, 0.6), (0.05, 0.6)).astype(np.float32),
        )
        liquid = (reflection * gloss + color * (1 - gloss)) * (1 + ripples * sampler.uniform(0, 0.2))[..., None]
    wall_mask = (height_above_liquid + 0.5).clip(0, 1)[..., None]
    canvas = VectorCanvas((wall * wall_mask + liquid * (1 - wall_mask)).clip(0, 255).astype(np.uint8))
    for column in sampler.rng.uniform(0, width, sampler.randint(0, 3)):
        canvas.draw_polyline(
            np.array([(column, 0), (column, np.interp(column, *waterline.T))]), wall_color * 0.4, width * 0.008
        )
    return canvas
