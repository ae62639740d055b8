"""Trains the model that locates a vessel and its liquid level."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ml.arrays import FloatArray, ImageArray
from ml.geometry import Box, compute_homography, resize_image
from ml.runtime.model_loading import DeviceConfig
from ml.tank.level_network import BASE, INPUT_SIZE_PX, LIQUID, MARGIN, RIM, STRIDE, LevelNetwork
from ml.training.camera_effects import jitter_colors, simulate_exposure
from ml.training.losses import compute_binary_loss, compute_masked_mean, make_ignored_targets
from ml.training.random_sampler import RandomSampler
from ml.training.tank.background import render_basin, render_room
from ml.training.tank.scene import TRAINING_SEEDS, position_vessel, render_photo
from ml.training.tank.vessel import SHAPES, Vessel
from ml.training.trainer import (
    Batch,
    Example,
    TrainingConfig,
    freeze_first_layers,
    load_imagenet_weights,
    train_on_stream,
)

STEPS = 6000
_SUPERSAMPLING = 1.5
_CANVAS_SIZE = (round(INPUT_SIZE_PX * _SUPERSAMPLING),) * 2
_CELLS = INPUT_SIZE_PX // STRIDE
_COLUMN_CENTERS = (np.arange(_CELLS) + 0.5) * STRIDE
_ABSENT = -1
_AUGMENTATION_STRENGTH = 0.6


def train_level(output_path: Path, device_config: DeviceConfig, steps: int = STEPS, processes: int = 0) -> None:
    """Train on synthetic scenes, and write the weights to `output_path`."""
    torch.manual_seed(6)
    network = LevelNetwork()
    load_imagenet_weights(network.resnet)
    freeze_first_layers(network.resnet)
    train_on_stream(
        network,
        TrainingConfig(generate_level_examples, _compute_losses, 6, steps, 16, learning_rate=1e-3),
        output_path,
        device_config,
        processes,
    )


def _compute_losses(network: nn.Module, batch: Batch) -> dict[str, Tensor]:
    """Return the weighted losses by name: vessel mask, rim and base rows, liquid row and perspective skew."""
    output, lines = network(batch["image"]), batch["lines"]
    row_offsets = torch.arange(INPUT_SIZE_PX, device=lines.device)[:, None] + 0.5 - lines.nan_to_num()[:, :, None]
    absent = (lines == _ABSENT)[:, :, None]
    target = torch.cat([(-0.5 * (row_offsets / 0.8) ** 2).softmax(dim=2) * ~absent, absent], dim=2)
    line_losses = functional.kl_div(output.rows.log_softmax(dim=2), target, reduction="none").sum(dim=2)
    level = (batch["apparent_level"].nan_to_num(0.5).logit() + output.skew).sigmoid()
    return {
        "vessel": 2 * compute_binary_loss(output.vessel, batch["vessel"]),
        "rim_and_base": compute_masked_mean(line_losses[:, [RIM, BASE]], lines[:, [RIM, BASE]]),
        "liquid": compute_masked_mean(line_losses[:, LIQUID], lines[:, LIQUID]),
        "skew": 20 * compute_masked_mean((level - batch["level"]).abs(), batch["apparent_level"]),
    }


def generate_level_examples(sampler: RandomSampler) -> list[Example]:
    """Return two training examples: a random scene, and its mirrored and recolored copy."""
    example = sampler.choice(
        [_generate_vessel_example] * 21 + [_generate_basin_example] * 3 + [_generate_empty_example]
    )(sampler)
    mirrored = {name: example[name][:, ::-1].copy() for name in ("image", "vessel", "lines")}
    return [example, example | mirrored | {"image": jitter_colors(mirrored["image"][..., ::-1].copy(), sampler)}]


def _build_example(image: ImageArray, **labels: FloatArray) -> Example:
    """Return the resized `image` with `labels`. Missing labels are NaN, which the losses ignore."""
    unlabeled = {
        "vessel": make_ignored_targets(_CELLS, _CELLS),
        "lines": make_ignored_targets(3, _CELLS),
        "apparent_level": make_ignored_targets(),
    }
    targets = unlabeled | {"level": np.zeros(())} | labels
    inputs = {"image": resize_image(image, INPUT_SIZE_PX, INPUT_SIZE_PX)}
    return inputs | {name: np.asarray(values, np.float32) for name, values in targets.items()}


def _generate_empty_example(sampler: RandomSampler) -> Example:
    """Return a negative example: a room with no vessel, where every line is labeled absent."""
    wall = render_room(_CANVAS_SIZE, sampler.uniform(0, _CANVAS_SIZE[1]), TRAINING_SEEDS, sampler).image
    return _build_example(
        simulate_exposure(wall, 20, _AUGMENTATION_STRENGTH, sampler),
        vessel=np.zeros((_CELLS, _CELLS)),
        lines=np.full((3, _CELLS), _ABSENT),
    )


def _generate_basin_example(sampler: RandomSampler) -> Example:
    """Return an example of a basin's wall, with a labeled waterline and no visible base."""
    waterline = np.column_stack([[0, _CANVAS_SIZE[0]], sampler.uniform(0.13, 0.87) + sampler.rng.normal(0, 0.008, 2)])
    waterline[:, 1] *= _CANVAS_SIZE[1]
    canvas, lines = render_basin(_CANVAS_SIZE, waterline, TRAINING_SEEDS, sampler), np.full((3, _CELLS), np.nan)
    rim = round(min(MARGIN * _CANVAS_SIZE[1] * sampler.choice([0.7, 1, 1.3, 2.5]), waterline[:, 1].min() - 4))
    canvas.image[:rim] = render_room(_CANVAS_SIZE, rim / 2, TRAINING_SEEDS, sampler).image[:rim]
    lines[LIQUID, 2:-2], lines[BASE] = _compute_line_rows(waterline)[2:-2], _ABSENT
    return _build_example(
        simulate_exposure(canvas.image, 20, _AUGMENTATION_STRENGTH, sampler),
        lines=lines,
        vessel=np.zeros((_CELLS, _CELLS)),
    )


def _generate_vessel_example(sampler: RandomSampler) -> Example:
    """Return an example of a random vessel, distant or closely cropped, with its mask and line labels."""
    vessel, framing = (
        Vessel.sample_random(sampler, sampler.choice(SHAPES), 42),
        sampler.choice(["far"] * 3 + ["close"] * 7),
    )
    edges = (np.array([MARGIN, MARGIN, 1 - MARGIN, 1 - MARGIN]) + sampler.rng.normal(0, 0.03, 4)) * _CANVAS_SIZE[0]
    if framing == "far":
        stretched = vessel.apply_homography(np.diag([sampler.log_uniform(0.55, 1.8), 1, 1]))
        vessel = position_vessel(_CANVAS_SIZE, stretched, sampler.uniform(0.25, 1.15), sampler)
    elif vessel.shape in ("box", "cylinder") and sampler(0.3):  # as when a site gives its corners
        square = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (1 - 2 * MARGIN) + MARGIN
        square = (square + sampler.rng.normal(0, 0.008, (4, 2))) * _CANVAS_SIZE[0]
        vessel = vessel.apply_homography(compute_homography(vessel.project_front_corners(), square))
    else:
        edges[1] -= sampler(0.06) * sampler.uniform(0.1, 0.3) * _CANVAS_SIZE[0]  # truncated by the image border
        edges[3] += sampler(0.04) * sampler.uniform(0.1, 0.3) * _CANVAS_SIZE[0]
        vessel = vessel.fit_into_box(Box(*edges))
    level = sampler.uniform(0.04, 0.96 if vessel.interpolate_width(1) > 0.5 else 0.8) * sampler(0.9)
    image, renderer = render_photo(_CANVAS_SIZE, vessel, level, TRAINING_SEEDS, _AUGMENTATION_STRENGTH, sampler)
    lines = np.array([_compute_line_rows(vessel.project_near_line(height)) for height in (1, level, 0)])
    lines[LIQUID] = lines[LIQUID] if level else _ABSENT
    labels = {"vessel": resize_image(renderer.mask, _CELLS, _CELLS) / 255, "lines": lines}
    if level and framing == "close" and (complete := (lines > 0).all(axis=0)).any():
        rim, liquid, base = lines[:, complete]
        labels |= {
            "apparent_level": np.median((base - liquid) / (base - rim)).clip(0.01, 0.99),
            "level": np.array(level),
        }
    return _build_example(image, **labels)


def _compute_line_rows(line: FloatArray) -> FloatArray:
    """Return the row at which `line` crosses each cell column: _ABSENT if it does not, NaN (ignored) if borderline."""
    x, y = (line[np.argsort(line[:, 0])] / _SUPERSAMPLING).T
    rows = np.interp(_COLUMN_CENTERS, x, y)
    margin = np.minimum.reduce([_COLUMN_CENTERS - x[0], x[-1] - _COLUMN_CENTERS, rows, INPUT_SIZE_PX - rows])
    return np.asarray(np.where(margin > 0.5, rows, np.where(margin < -3, _ABSENT, np.nan)))
