"""Train the model that reads drums and LCDs."""

import math
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ml.affine_frame import Frame, build_crop_matrix
from ml.geometry import Box, apply_homography, get_image_box, resize_image
from ml.meter.counter_network import (
    DIGIT_PX,
    ROWS,
    ZOOM_FACTOR,
    ZOOM_OFFSET_Y,
    CounterNetwork,
    CounterOutput,
    DigitClass,
)
from ml.meter.strip_network import STRIDE
from ml.runtime.model_loading import DeviceConfig
from ml.training.camera_effects import simulate_exposure
from ml.training.losses import (
    compute_binary_loss,
    compute_circular_loss,
    compute_l1_loss,
    compute_masked_mean,
    make_ignored_targets,
)
from ml.training.meter.background import composite_on_background
from ml.training.meter.canvas import Canvas, sample_contrasting_color
from ml.training.meter.digit_crops import DigitCrops
from ml.training.meter.drums import draw_drums
from ml.training.meter.ground_truth import DigitRow
from ml.training.meter.housings import draw_unit, sample_face_color
from ml.training.meter.lcd import draw_lcd
from ml.training.meter.scene_config import MeterRanges
from ml.training.meter.text_rendering import TextRenderer
from ml.training.meter.training_config import build_training_ranges
from ml.training.random_sampler import RandomSampler
from ml.training.textures import sample_rgb
from ml.training.trainer import Batch, Example, TrainingConfig, load_imagenet_weights, train_on_stream

STEPS = 26000
_COLUMNS = 224
_CANVAS_PX = (520, 170)
_VIEW_COUNT = 3
_POSITIVE_DISTANCE, _NEGATIVE_DISTANCE = (
    0.3,
    0.42,
)  # in pitches from a digit's center; columns between the two are ignored


def train_counter(
    output_path: Path,
    font_directory: Path,
    device_config: DeviceConfig,
    steps: int = STEPS,
    processes: int = 0,
    digits: Path | None = None,
) -> None:
    """Train the counter model and write its weights to `output_path`. `digits` is a ZIP of real digit crops."""
    torch.manual_seed(3)
    model = CounterNetwork()
    load_imagenet_weights(model.trunk.resnet)
    generate_examples = partial(
        generate_counter_examples, build_training_ranges(font_directory), DigitCrops(digits) if digits else None
    )
    train_on_stream(
        model,
        TrainingConfig(generate_examples, _compute_losses, 3, steps, batch_size=24, learning_rate=1.5e-3),
        output_path,
        device_config,
        processes,
    )


def _compute_losses(model: nn.Module, batch: Batch) -> dict[str, Tensor]:
    """Return the batch's weighted losses by output name."""
    outputs: CounterOutput = model(batch["image"])
    class_losses = functional.cross_entropy(
        outputs.digit_class, batch["digit_class"].nan_to_num().long(), reduction="none"
    )
    return {
        "digit": 2 * compute_binary_loss(outputs.digit[:, 0], batch["digit"]),
        "geometry": 3 * compute_l1_loss(outputs.geometry, batch["geometry"]),
        "digit_class": 0.5 * compute_masked_mean(class_losses, batch["digit_class"]),
        "decimal": 2 * compute_binary_loss(outputs.decimal[:, 0], batch["decimal"]),
        "position": 1.5 * compute_circular_loss(outputs.position, batch["position"] / 10, sigma=0.5),
    }


def generate_counter_examples(ranges: MeterRanges, crops: DigitCrops | None, sampler: RandomSampler) -> list[Example]:
    """Return several views of one random counter, serial number or empty face."""
    face_color, center = sample_face_color(sampler), (_CANVAS_PX[0] / 2, _CANVAS_PX[1] / 2)
    text_renderer = TextRenderer(
        Canvas(*_CANVAS_PX, face_color), sample_contrasting_color(face_color, sampler), ranges, sampler
    )
    subject, row = sampler.choice(["drums"] * 14 + ["lcd"] * 8 + ["crops"] * 3 + ["serial", "serial", "nothing"]), None
    if subject == "crops" and crops:
        row = crops.draw_row(text_renderer.canvas, center, sampler)
        return [_make_example(text_renderer, row, row.frame) for _ in range(_VIEW_COUNT - 1)]
    if subject in ("drums", "crops"):
        row = draw_drums(text_renderer, center, face_color)
        draw_unit(text_renderer, sampler.choice(["m3", "m3", "kWh"]))
    elif subject == "serial":
        row = text_renderer.draw_serial(center, sampler.uniform(24, 36))
    elif subject == "lcd" or sampler(0.5):
        row, _ = draw_lcd(text_renderer, center, "kWh", blank=subject == "nothing")
    if row and sampler(0.6):
        _draw_face_edges(text_renderer, row)
    text_renderer.draw_clutter(
        get_image_box(text_renderer.canvas.image), sampler.randint(2, 6) if row else 12, sampler.uniform(12, 22)
    )
    frame = row.frame if row else Frame.from_size(center, 26, sampler.uniform(20, 45))
    if row and row.style == "lcd":
        return [_make_example(text_renderer, row, frame) for _ in range(_VIEW_COUNT - 1)] + [
            _make_zoomed_example(text_renderer, row) for _ in range(2)
        ]
    return [_make_example(text_renderer, row, frame) for _ in range(_VIEW_COUNT)]


def _make_zoomed_example(text_renderer: TextRenderer, row: DigitRow) -> Example:
    """Return a zoomed view of the last digits, with only the decimal target set."""
    frame = row.frame.make_subframe((len(row.xs) / 2 - 2.3, ZOOM_OFFSET_Y), 1 / ZOOM_FACTOR, 1 / ZOOM_FACTOR)
    example = _make_example(text_renderer, row, frame, close=True)
    return example | {
        name: make_ignored_targets(*example[name].shape) for name in ("digit", "geometry", "digit_class", "position")
    }


def _draw_face_edges(text_renderer: TextRenderer, row: DigitRow) -> None:
    """Draw the rim of the face and what lies beyond it, which is often near a counter's end."""
    sampler, occupied_box = text_renderer.sampler, Box.from_boxes(text_renderer.occupied_boxes)
    for x, outward in ((occupied_box.x0, -1), (occupied_box.x1, 1)):
        for margin in np.sort(sampler.rng.uniform(2, 90, sampler.randint(0, 4))):
            start, slant = x + outward * margin, abs(sampler.normal(15)) * outward
            edge_points = [
                (start + slant * sampler(0.5), 0),
                (start, row.frame.center[1]),
                (start + slant, _CANVAS_PX[1]),
            ]
            far = start + outward * sampler.log_uniform(3, 120)
            text_renderer.canvas.draw_polygon(
                [*edge_points, (far + slant, _CANVAS_PX[1]), (far + slant, 0)], sample_rgb(sampler)
            )


def _make_example(text_renderer: TextRenderer, row: DigitRow | None, frame: Frame, close: bool = False) -> Example:
    """Return a strip and its targets, with a frame error like the detector's or that of a refined fit."""
    sampler = text_renderer.sampler
    error, flipped = (0.6, False) if close else (sampler.choice([0.4, 0.6, 1, 1.6]), sampler(0.1))
    width, height = np.exp(sampler.rng.normal(0, 0.09 * error, 2))
    view = frame.make_subframe(
        (sampler.normal(0.8 if close else sampler.choice([0.8, 0.8, 2.8])), sampler.normal(0.1 * error)),
        width,
        height,
        sampler.normal(0.022 * error),
    )
    distortion = np.array([(1, sampler.normal(0.11), 0), (0, 1, 0), (sampler.normal(0.012), 0, 1)])
    to_canvas = (
        view.make_subframe(angle=math.pi * flipped).matrix @ distortion @ build_crop_matrix(DIGIT_PX, (_COLUMNS, ROWS))
    )
    to_strip, resolution_scale = np.linalg.inv(to_canvas), sampler.log_uniform(0.62, 1.45)
    size = (round(_COLUMNS * resolution_scale), round(ROWS * resolution_scale))
    to_photo = np.linalg.inv(build_crop_matrix((size[0], size[1]), size)) @ build_crop_matrix(
        (_COLUMNS, ROWS), (_COLUMNS, ROWS)
    )
    photo = composite_on_background(text_renderer.canvas, to_photo @ to_strip, size, text_renderer.ranges, sampler)
    photo = simulate_exposure(
        photo,
        DIGIT_PX[1] * resolution_scale,
        text_renderer.ranges.augmentation_strength * min(resolution_scale, 1),
        sampler,
    )
    return {"image": resize_image(photo, _COLUMNS, ROWS)} | _build_targets(row, to_strip, flipped)


def _build_targets(row: DigitRow | None, to_strip: np.ndarray, flipped: bool) -> Example:
    """Return the per-column targets for `row` in a strip. NaN targets are ignored by the losses."""
    count = _COLUMNS // STRIDE
    targets = {name: make_ignored_targets(count) for name in ("digit_class", "decimal", "position")}
    targets |= {"digit": np.zeros(count, np.float32), "geometry": make_ignored_targets(3, count)}
    if row is None:
        return targets
    centers, frame = apply_homography(to_strip, row.centers), row.frame.transform(to_strip)
    offsets = centers[:, 0, None] - (np.arange(count) * STRIDE + (STRIDE - 1) / 2)
    nearest = np.abs(offsets).argmin(axis=0)
    offset = offsets[nearest, np.arange(count)]
    distances = np.abs(offset / frame.right[0])
    visible = np.abs(centers[nearest, 0] - _COLUMNS / 2) < _COLUMNS / 2 - 5
    positive = (distances < _POSITIVE_DISTANCE) & visible
    targets["digit"][distances < _NEGATIVE_DISTANCE] = np.nan
    targets["digit"][positive] = 1
    vertical_offset = (centers[nearest, 1] - (ROWS - 1) / 2) / DIGIT_PX[1]
    geometry = np.array(
        [offset / DIGIT_PX[0], vertical_offset, np.full(count, math.log(abs(frame.down[1]) / DIGIT_PX[1]))]
    )
    labeled_channel_count = 3 if row.text else 1  # a photographed digit's size and height are not known
    targets["geometry"][:labeled_channel_count, positive] = geometry[:labeled_channel_count, positive]
    if row.style is None:
        targets["digit_class"][positive] = DigitClass.PRINT
    else:
        targets["digit_class"][positive] = DigitClass.UPSIDE_DOWN if flipped else DigitClass[row.style.upper()]
    if not flipped:
        targets["position"][positive] = row.positions[nearest][positive]
    if not flipped and row.decimals is not None:
        targets["decimal"][positive] = (nearest >= len(centers) - row.decimals)[positive]
    return targets
