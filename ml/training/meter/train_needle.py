"""Train the model that reads needle gauges."""

import math
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ml.affine_frame import Frame, angle_to_vector, vector_to_angle
from ml.arrays import FloatArray, wrap_to_period
from ml.geometry import apply_homography
from ml.meter.needle_network import CELL_ANGLES, CELL_RADII, COLUMNS, RADII, ROWS, NeedleNetwork, unroll_dial
from ml.meter.strip_network import STRIDE
from ml.runtime.model_loading import DeviceConfig
from ml.training.camera_effects import sample_tilt_homography, simulate_exposure
from ml.training.losses import compute_binary_loss, compute_circular_loss, compute_l1_loss, make_ignored_targets
from ml.training.meter.background import composite_on_background
from ml.training.meter.ground_truth import NeedleTruth
from ml.training.meter.needle_gauges import GaugeFace
from ml.training.meter.scene_config import MeterRanges
from ml.training.meter.training_config import build_training_ranges
from ml.training.random_sampler import RandomSampler
from ml.training.trainer import Batch, Example, TrainingConfig, load_imagenet_weights, train_on_stream

STEPS = 8000
_NEEDLES_PER_FACE, _VIEWS_PER_PHOTO = 2, 2


def train_needle(
    output_path: Path, font_directory: Path, device_config: DeviceConfig, steps: int = STEPS, processes: int = 0
) -> None:
    """Train the needle model on generated gauges, and write its weights to `output_path`."""
    torch.manual_seed(5)
    model = NeedleNetwork()
    load_imagenet_weights(model.trunk.resnet)
    generate_examples = partial(generate_needle_examples, build_training_ranges(font_directory))
    train_on_stream(
        model,
        TrainingConfig(generate_examples, _compute_losses, 5, steps, batch_size=12, learning_rate=1.5e-3),
        output_path,
        device_config,
        processes,
    )


def _compute_losses(model: nn.Module, batch: Batch) -> dict[str, Tensor]:
    """Return the batch's weighted losses by name."""
    outputs, scale, numerals = model(batch["image"]), batch["scale"], batch["numerals"]
    return {
        "needle": 0.5 * compute_circular_loss(outputs.needle, batch["needle"], sigma=1),
        "scale": compute_binary_loss(outputs.scale[:, 0], scale[:, 0]),
        "radius": 10 * compute_l1_loss(outputs.scale[:, 1], scale[:, 1]),
        "numeral": 8 * compute_binary_loss(outputs.numerals[:, 0], numerals[:, 0]),
        "numeral_geometry": 4 * compute_l1_loss(outputs.numerals[:, 1:6], numerals[:, 1:6]),
        "numeral_rotation": 0.3 * compute_binary_loss(outputs.numerals[:, 6], numerals[:, 6]),
    }


def generate_needle_examples(ranges: MeterRanges, sampler: RandomSampler) -> list[Example]:
    """Return unrolled views of one random gauge at several needle positions, with their targets."""
    face, examples = GaugeFace(ranges, sampler), []
    for _ in range(_NEEDLES_PER_FACE):
        canvas, truth = face.render_with_needle()
        assert truth.gauge
        radius_px, frame = sampler.uniform(48, 105), truth.gauge.frame
        size_px = round(radius_px * 2.9)
        view = Frame.from_size((size_px / 2, size_px / 2), radius_px, radius_px).matrix @ sample_tilt_homography(
            ranges.max_tilt_deg, 8, sampler
        )
        view = view @ np.linalg.inv(frame.matrix)
        photo = simulate_exposure(
            composite_on_background(canvas, view, (size_px, size_px), ranges, sampler),
            radius_px * 0.15,
            ranges.augmentation_strength,
            sampler,
        )
        for _ in range(_VIEWS_PER_PHOTO):
            dial = _jitter_frame(frame.transform(view), sampler)
            examples.append(
                {"image": unroll_dial(photo, dial)} | _build_targets(truth.gauge, np.linalg.inv(dial.matrix) @ view)
            )
    return examples


def _jitter_frame(dial: Frame, sampler: RandomSampler) -> Frame:
    """Return `dial` with a random error like the detector's or that of a refined fit."""
    error = sampler.choice([0.015, 0.03, 0.06])
    x, y, width, height, size = sampler.rng.normal(0, error, 5).tolist()
    angle = sampler.uniform(0, 2 * math.pi)
    stretched = dial.make_subframe((x, y), math.exp(width + size), math.exp(height + size), angle)
    return stretched.make_subframe(angle=sampler.normal(0.15) - angle * sampler(0.8))


def _build_targets(gauge: NeedleTruth, to_dial: FloatArray) -> Example:
    """Return the needle, scale and numeral targets. `to_dial` maps canvas pixels to the unrolled frame's units."""

    def project_angles(angles: FloatArray | float) -> FloatArray:
        return apply_homography(to_dial, gauge.frame.to_image(angle_to_vector(angles)))

    ring_angles = np.linspace(-0.5, 0.5, 90, endpoint=False)
    ring = project_angles(ring_angles)
    radii = np.interp(CELL_ANGLES, vector_to_angle(ring), np.linalg.norm(ring, axis=1), period=1)
    start, end = vector_to_angle(project_angles(np.array(gauge.span)))
    graduated = (CELL_ANGLES - start) % 1 < (end - start) % 1
    numerals = make_ignored_targets(7, len(CELL_RADII), len(CELL_ANGLES))
    numerals[0] = 0
    for numeral, tick in gauge.numerals:
        center = apply_homography(to_dial, np.array(numeral.center))
        x = wrap_to_period(vector_to_angle(center) - CELL_ANGLES) * COLUMNS / STRIDE
        y = (np.linalg.norm(center) - CELL_RADII) * ROWS / (RADII[1] - RADII[0]) / STRIDE
        distances = np.maximum(np.abs(x), np.abs(y)[:, None])
        numerals[0, (distances < 1.05) & (numerals[0] == 0)] = np.nan
        numerals[0, distances < 0.6] = 1
        rows, columns = np.nonzero(distances < 0.8)
        to_tick = wrap_to_period(vector_to_angle(project_angles(tick)) - CELL_ANGLES) * COLUMNS / STRIDE
        sizes = np.linalg.norm([numeral.right, numeral.down], axis=1) / numeral.size * numeral.transform(to_dial).size
        numerals[1:4, rows, columns] = x[columns], y[rows], to_tick[columns]
        numerals[4:, rows, columns] = np.array([*np.log(sizes * 10), numeral.angle != 0])[:, None]
    return {
        "needle": np.array((vector_to_angle(project_angles(gauge.needle)) + 0.5 - 0.5 / COLUMNS) % 1, np.float32),
        "scale": np.array([graduated, np.where(graduated, radii - 1, np.nan)], np.float32),
        "numerals": numerals,
    }
