"""Trains the box detector that finds fish in a single image, whether or not they move."""

import math
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from ml.geometry import Box, get_image_box, resize_image
from ml.networks.box_detector import OBJECT_SIZE_RANGE_PX
from ml.networks.box_detector_metadata import BoxDetectorMetadata
from ml.runtime.model_loading import DeviceConfig
from ml.training.camera_effects import jitter_colors, simulate_exposure
from ml.training.random_sampler import RandomSampler
from ml.training.surfaces import render_plain_surface
from ml.training.tank.background import draw_decorations, render_basin, render_random_surface, render_room, sample_color
from ml.training.tank.fish import Fish
from ml.training.tank.scene import TRAINING_SEEDS, render_photo
from ml.training.tank.vessel import SHAPES, Vessel
from ml.training.textures import NoiseField, sample_rgb
from ml.training.train_box_detector import INPUT_SIZE_PX, build_detection_example, train_box_detector
from ml.training.trainer import Example
from ml.training.vector_canvas import VectorCanvas

STEPS = 6000
_SUPERSAMPLING = 1.5
_CANVAS_PX = round(INPUT_SIZE_PX * _SUPERSAMPLING)
_CANVAS_SIZE = (_CANVAS_PX, _CANVAS_PX)


def train_fish(output_path: Path, device_config: DeviceConfig, steps: int = STEPS, processes: int = 0) -> None:
    """Train on synthetic scenes, and write the weights to `output_path`."""
    train_box_detector(
        generate_fish_examples,
        BoxDetectorMetadata(names=["fish"], smallest=0.03),
        7,
        output_path,
        device_config,
        steps,
        processes,
    )


def generate_fish_examples(sampler: RandomSampler) -> list[Example]:
    """Return two training examples: a random scene, and its mirrored and recolored copy."""
    canvas, fish_boxes = sampler.choice(
        [
            _render_top_view,
            _render_top_view,
            _render_side_view,
            _render_side_view,
            _render_vessel_view,
            _render_turbid_water,
        ]
    )(sampler)
    image = resize_image(simulate_exposure(canvas.image, 22, 0.4, sampler), INPUT_SIZE_PX, INPUT_SIZE_PX)
    boxes = [box.scale_by(1 / _SUPERSAMPLING, 1 / _SUPERSAMPLING) for box in fish_boxes]
    mirrored = [Box(INPUT_SIZE_PX - box.x1, box.y0, INPUT_SIZE_PX - box.x0, box.y1) for box in boxes]
    augmented = jitter_colors(image[:, ::-1].copy(), sampler)
    if sampler(0.5):  # clips are tracked in grayscale
        augmented = np.asarray(cv2.cvtColor(cv2.cvtColor(augmented, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB), np.uint8)
    return [
        build_detection_example(variant, ((0, box) for box in variant_boxes), 1)
        for variant, variant_boxes in ((image, boxes), (augmented, mirrored))
    ]


def _render_top_view(sampler: RandomSampler) -> tuple[VectorCanvas, list[Box]]:
    """Return a canvas with fish viewed from above a cluttered floor, and their boxes."""
    floor_color = sample_rgb(sampler, saturation=(0, 0.2), value=sampler.choice([(0.5, 1), (0.5, 1), (0.05, 0.4)]))
    canvas = VectorCanvas(
        render_plain_surface(_CANVAS_SIZE, floor_color, sampler)
        if sampler(0.7)
        else render_random_surface(_CANVAS_SIZE, TRAINING_SEEDS, sampler)
    )
    for _ in range(sampler.choice([0, 2, 6])):  # walls, seams, tubes and scratches
        with canvas.with_opacity(sampler.log_uniform(0.1, 1)):
            line = sampler.rng.uniform(0, _CANVAS_PX, 2) + np.outer(
                [-1, 1], sampler.rng.normal(0, sampler.choice([12, 200]), 2)
            )
            canvas.draw_polyline(line, sample_color(sampler), sampler.log_uniform(1, 14))
    with canvas.with_opacity(sampler.log_uniform(0.2, 1)):
        for _ in range(sampler.choice([0, 3, 12])):
            canvas.draw_circle(
                sampler.rng.uniform(0, _CANVAS_PX, 2),
                sampler.log_uniform(1, 12),
                sample_color(sampler),
                hollow=sampler(0.2),
            )
    return canvas, _draw_fish(canvas, sampler, from_side=False)


def _render_side_view(sampler: RandomSampler) -> tuple[VectorCanvas, list[Box]]:
    """Return a canvas with fish viewed from the side through tinted water, and their boxes."""
    canvas = render_room(_CANVAS_SIZE, sampler.uniform(0.5, 1.2) * _CANVAS_PX, TRAINING_SEEDS, sampler)
    draw_decorations(
        canvas,
        Box(0, 0.6 * _CANVAS_PX, _CANVAS_PX, 1.2 * _CANVAS_PX),
        _CANVAS_PX * sampler.log_uniform(0.5, 1.5),
        sampler,
    )
    fish_boxes = _draw_fish(canvas, sampler, from_side=True)
    with canvas.with_opacity(sampler.uniform(0, 0.5)):
        canvas.image = render_plain_surface(_CANVAS_SIZE, sample_rgb(sampler, (0.1, 0.62), (0, 0.8), (0.3, 1)), sampler)
    return canvas, fish_boxes


def _render_vessel_view(sampler: RandomSampler) -> tuple[VectorCanvas, list[Box]]:
    """Return a canvas with all or part of a random vessel, and the boxes of any fish in it."""
    vessel = Vessel.sample_random(sampler, sampler.choice(SHAPES), 35)
    shape = (
        np.array([vessel.compute_bounding_box().width / vessel.compute_bounding_box().height, 1])
        * _CANVAS_PX
        * sampler.log_uniform(0.7, 2.2)
    )
    corner = (_CANVAS_PX - shape) * sampler.rng.uniform(0, 1, 2)
    vessel = vessel.fit_into_box(Box(*corner, *corner + shape))
    image, renderer = render_photo(_CANVAS_SIZE, vessel, sampler.uniform(0.3, 0.95), TRAINING_SEEDS, 0, sampler)
    return VectorCanvas(image), renderer.fish_boxes


def _render_turbid_water(sampler: RandomSampler) -> tuple[VectorCanvas, list[Box]]:
    """Return a scene of hard negatives: ripples, foam and flecks that are as long and as dark as fish."""
    canvas = render_basin(
        _CANVAS_SIZE, np.array([(0, 0.2 * _CANVAS_PX), (_CANVAS_PX, 0.2 * _CANVAS_PX)]), TRAINING_SEEDS, sampler
    )
    x, y = np.meshgrid(*[np.arange(_CANVAS_PX, dtype=np.float32)] * 2)
    for _ in range(2):
        flecks = NoiseField.create_random(
            sampler, sampler.log_uniform(12, 70), sampler.randint(0, 2), sampler.log_uniform(0.2, 1)
        )(x, y)
        cover = ((flecks - sampler.uniform(0.8, 2)) * sampler.log_uniform(200, 2000)).clip(0, 255).astype(np.uint8)
        canvas.blend_image(
            render_plain_surface(_CANVAS_SIZE, sample_rgb(sampler), sampler), cover, sampler.uniform(0.4, 1)
        )
    return canvas, _draw_fish(canvas, sampler, from_side=False) if sampler(0.3) else []


def _draw_distractors(canvas: VectorCanvas, length: float, sampler: RandomSampler) -> None:
    """Draw fish-sized objects that resemble pens, taps, pebbles, chips and smears."""
    for _ in range(sampler.choice([0, 1, 3, 5])):
        position = sampler.rng.uniform(0, _CANVAS_PX, 2)
        angle = sampler.choice([0, math.pi / 2, sampler.uniform(0, math.pi)])
        major_axis = np.array([math.cos(angle), math.sin(angle)]) * length * sampler.log_uniform(0.25, 0.6)
        style = sampler.randint(0, 3)
        # A thin chip is indistinguishable from a fish, so using it as a negative example lowers recall.
        axes = np.array(
            [major_axis, major_axis[::-1] * (-1, 1) * sampler.log_uniform(0.14 if style < 2 else 0.45, 0.7)]
        )
        with canvas.with_opacity(sampler.uniform(0.4, 1)):
            if style < 2:
                cuts = np.sort([-1, 1, *sampler.rng.uniform(-1, 1, sampler.randint(0, 3))])
                for start, end in pairwise(cuts):
                    band = np.array([(start, -1), (end, -1), (end, 1), (start, 1)]) * (1, sampler.uniform(0.7, 1))
                    canvas.fill_polygon(position + band @ axes, sample_color(sampler))
            else:
                angles = np.sort(sampler.rng.uniform(0, 2 * math.pi, 7 if style == 2 else 16))
                ring = np.column_stack([np.cos(angles), np.sin(angles)]) * sampler.rng.uniform(
                    0.7, 1.2, (len(angles), 1)
                )
                canvas.fill_polygon(position + ring @ axes, sample_color(sampler))


def _draw_fish(canvas: VectorCanvas, sampler: RandomSampler, *, from_side: bool) -> list[Box]:
    """Draw distractors and random fish, and return the boxes of the fish that are at least partly in the image."""
    length, boxes = (
        _SUPERSAMPLING * sampler.log_uniform(OBJECT_SIZE_RANGE_PX[0], OBJECT_SIZE_RANGE_PX[1] * 1.3),
        list[Box](),
    )
    _draw_distractors(canvas, length, sampler)
    background_color = np.array(cv2.mean(canvas.image)[:3])
    color = background_color * sampler.uniform(0.1, 0.72) + sampler.rng.normal(0, 6, 3) * sampler(0.5)
    for _ in range(sampler.choice([0, 2, 4, 7])):
        fish = Fish.sample_random(
            sampler, from_side=from_side, color=color if background_color.mean() > 100 and sampler(0.6) else None
        )
        side_heading = sampler.choice([0, math.pi]) + sampler.normal(sampler.choice([0.2, 0.2, 0.9]))
        heading, bend = (side_heading, 0.2) if from_side else (sampler.uniform(0, 2 * math.pi), 0.8)
        if not from_side and sampler(0.55):
            fish, bend = fish.make_wedge_shaped(sampler), sampler.choice([0.15, 0.15, bend])
        position, size = sampler.rng.uniform(0, _CANVAS_PX, 2), length * sampler.uniform(0.8, 1.2)
        boxes.append(fish.draw_body(canvas, position, heading, size, sampler.normal(bend), sampler.normal(bend * 0.6)))
    return [box for box in boxes if box.compute_fraction_inside(get_image_box(canvas.image))]
