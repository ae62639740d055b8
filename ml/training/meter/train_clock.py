"""Train the model that reads the dials of a clock register."""

import math
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ml.affine_frame import Frame, build_crop_matrix
from ml.arrays import ImageArray
from ml.geometry import resize_image
from ml.meter.clock_network import CROP_SIZE_PX, RADIUS_PX, ClockNetwork, ClockOutput
from ml.runtime.model_loading import DeviceConfig
from ml.training.camera_effects import simulate_exposure
from ml.training.losses import compute_binary_loss, compute_circular_loss
from ml.training.meter.background import composite_on_background
from ml.training.meter.canvas import Canvas, make_centered_box, sample_black, sample_contrasting_color, sample_white
from ml.training.meter.clocks import ClockDesign, draw_clock, draw_register
from ml.training.meter.ground_truth import ClockDial
from ml.training.meter.scene_config import MeterRanges
from ml.training.meter.text_rendering import TextRenderer
from ml.training.meter.training_config import build_training_ranges
from ml.training.random_sampler import RandomSampler
from ml.training.trainer import Batch, Example, TrainingConfig, load_imagenet_weights, train_on_stream

STEPS = 6000
_CANVAS_PX = (720, 260)


def train_clock(
    output_path: Path, font_directory: Path, device_config: DeviceConfig, steps: int = STEPS, processes: int = 0
) -> None:
    """Train the clock-dial model on generated dials, and write its weights to `output_path`."""
    torch.manual_seed(6)
    model = ClockNetwork()
    load_imagenet_weights(model.resnet)
    generate_examples = partial(generate_clock_examples, build_training_ranges(font_directory))
    train_on_stream(
        model,
        TrainingConfig(generate_examples, _compute_losses, 6, steps, batch_size=32, learning_rate=1.5e-3),
        output_path,
        device_config,
        processes,
    )


def _compute_losses(model: nn.Module, batch: Batch) -> dict[str, Tensor]:
    """Return the batch's losses by output name."""
    outputs, targets = model(batch["image"]), batch["face"]
    binary_losses = {
        name: compute_binary_loss(outputs[index][:, 0], targets[:, index])
        for index, name in enumerate(ClockOutput._fields)
        if index
    }
    return {"hand": compute_circular_loss(outputs.hand, targets[:, 0], sigma=0.5)} | binary_losses


def generate_clock_examples(ranges: MeterRanges, sampler: RandomSampler) -> list[Example]:
    """Return two crops of each dial of a random register, and two negative crops with no numbered dial."""
    face_color = sample_black(sampler) if sampler(0.06) else sample_white(sampler)
    text_renderer = TextRenderer(
        Canvas(*_CANVAS_PX, face_color), sample_contrasting_color(face_color, sampler), ranges, sampler
    )
    clocks, _ = draw_register(text_renderer, (_CANVAS_PX[0] / 2, 70), face_color)
    test_dial = ClockDial(Frame.from_size((620, 205), 36, 36), sampler.uniform(0, 1), True)
    if sampler(0.6):
        draw_clock(text_renderer, ClockDesign.sample(text_renderer), test_dial, face_color, numbered=False)
    else:
        text_renderer.draw_clutter(make_centered_box(test_dial.frame.center, 110, 110), 4, 18)
    end, inner = (clock.frame for clock in sampler.choice([clocks[:2], clocks[:-3:-1]]))
    empty_spot = ClockDial(end.make_subframe((-end.to_local(inner.center)[0], 0)), 0, True)
    text_renderer.draw_clutter(make_centered_box(empty_spot.frame.center, 120, 90), sampler.randint(0, 3), 14)
    return [_make_example(text_renderer, clock, True) for clock in clocks * 2] + [
        _make_example(text_renderer, negative, False) for negative in (test_dial, empty_spot)
    ]


def _make_example(text_renderer: TextRenderer, clock: ClockDial, numbered: bool) -> Example:
    """Return a jittered, sometimes upside-down crop of `clock` with its targets. NaN targets are ignored."""
    sampler = text_renderer.sampler
    flipped, (x, y, width, height, size) = sampler(0.2), sampler.rng.normal(0, 0.06, 5).tolist()
    view = clock.frame.make_subframe(
        (x, y), math.exp(width + size), math.exp(height + size), sampler.normal(0.07) + math.pi * flipped
    )
    size_px = round(CROP_SIZE_PX * sampler.log_uniform(0.75, 1.6))
    radius_px = RADIUS_PX * size_px / CROP_SIZE_PX
    shear = np.array([(1, sampler.normal(0.1), 0), (0, 1, 0), (0, 0, 1)])
    to_photo = np.linalg.inv(view.matrix @ shear @ build_crop_matrix((radius_px, radius_px), (size_px, size_px)))
    photo = composite_on_background(text_renderer.canvas, to_photo, (size_px, size_px), text_renderer.ranges, sampler)
    if sampler(0.12):
        photo = _add_glare(photo, sampler)
    photo = simulate_exposure(photo, 0.45 * radius_px, text_renderer.ranges.augmentation_strength, sampler)
    hand_targets = [clock.hand, clock.clockwise] if numbered and not flipped else [np.nan, np.nan]
    targets = np.array([*hand_targets, not flipped if numbered else np.nan, numbered], np.float32)
    return {"image": resize_image(photo, CROP_SIZE_PX, CROP_SIZE_PX), "face": targets}


def _add_glare(photo: ImageArray, sampler: RandomSampler) -> ImageArray:
    """Return `photo` with a lamp's reflection, which can hide half a dial."""
    offsets = np.moveaxis(np.indices(photo.shape[:2]), 0, -1) / len(photo) - sampler.rng.random(2)
    glare = np.exp(-np.square(offsets / sampler.log_uniform(0.1, 0.35)).sum(axis=2)) * sampler.uniform(200, 600)
    return np.asarray((photo + np.expand_dims(glare, -1)).clip(0, 255), np.uint8)
