"""Train the YOLO model that detects counters and dials."""

import math
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ml.affine_frame import Frame
from ml.arrays import FloatArray
from ml.geometry import resize_image
from ml.meter.detector_network import REFERENCE_SIZE_PX, SIZE_RANGES_PX, STRIDE, MeterDetectorNetwork, MeterPart
from ml.runtime.model_loading import DeviceConfig
from ml.training.camera_effects import sample_tilt_homography, simulate_exposure
from ml.training.losses import compute_l1_loss, make_ignored_targets
from ml.training.meter.background import composite_on_background
from ml.training.meter.ground_truth import MeterTruth
from ml.training.meter.housings import METER_GENERATORS, DrawnMeter
from ml.training.meter.scene_config import MeterRanges
from ml.training.meter.training_config import build_training_ranges
from ml.training.random_sampler import RandomSampler
from ml.training.trainer import (
    Batch,
    Example,
    TrainingConfig,
    freeze_first_layers,
    load_imagenet_weights,
    train_on_stream,
)

STEPS = 4500
_CROP_SIZE_PX = 144
_OVERSAMPLING = 1.25  # the detector's inputs are downscaled, so they are sharper than camera images
_VIEW_COUNT = 4
_STYLES = ["drum"] * 9 + ["lcd"] * 4 + ["needle"] * 5 + ["dials"] * 2 + ["blank"]
_CELL_CENTERS = np.stack(np.meshgrid(*[np.arange(_CROP_SIZE_PX // STRIDE) * STRIDE + (STRIDE - 1) / 2] * 2), axis=-1)


def train_detector(
    output_path: Path, font_directory: Path, device_config: DeviceConfig, steps: int = STEPS, processes: int = 0
) -> None:
    """Train the meter detector on generated meters, and write its weights to `output_path`."""
    torch.manual_seed(4)
    model = MeterDetectorNetwork()
    load_imagenet_weights(model.resnet)
    freeze_first_layers(model.resnet)
    generate_examples = partial(generate_detector_examples, build_training_ranges(font_directory))
    train_on_stream(
        model,
        TrainingConfig(generate_examples, _compute_losses, 4, steps, batch_size=16, learning_rate=1e-3),
        output_path,
        device_config,
        processes,
    )


def _compute_losses(model: nn.Module, batch: Batch) -> dict[str, Tensor]:
    """Return the batch's weighted classification and regression losses."""
    outputs, targets = model(batch["image"]), batch["parts"]
    losses = functional.binary_cross_entropy_with_logits(
        outputs[:, : len(MeterPart)], targets.nan_to_num(), reduction="none"
    )
    offset, size, angle = (
        compute_l1_loss(*pair)
        for pair in zip(outputs[:, len(MeterPart) :].chunk(3, 1), batch["geometry"].chunk(3, 1), strict=True)
    )
    class_loss = (losses * ~targets.isnan()).sum() / targets.nansum().clamp(min=50)
    return {"parts": class_loss, "offset": 1.5 * offset, "size": 3 * size, "angle": 4 * angle}


def generate_detector_examples(ranges: MeterRanges, sampler: RandomSampler) -> list[Example]:
    """Return several views of one random meter."""
    meter = METER_GENERATORS[sampler.choice(_STYLES)](ranges, sampler)
    return [_make_example(meter, ranges, sampler) for _ in range(_VIEW_COUNT)]


def _list_parts(truth: MeterTruth) -> list[tuple[MeterPart, Frame, float]]:
    """Return (part, frame, half length in frame units) for each part. The first shows the reading."""
    parts = [(MeterPart.COUNTER, row.frame, (len(row.xs) - 1) / 2) for row in truth.rows if row.style]
    parts += [(MeterPart.CLOCK, clock.frame, 0) for clock in truth.clocks]
    parts += [(MeterPart.NEEDLE_GAUGE, truth.gauge.frame, 0)] if truth.gauge else []
    return parts + ([(MeterPart.BLANK, truth.blank, 0)] if truth.blank else [])


def _make_example(meter: DrawnMeter, ranges: MeterRanges, sampler: RandomSampler) -> Example:
    """Return a crop near the meter's main part, at a random scale and rotation, with its targets."""
    canvas, parts = meter[0], _list_parts(meter[1])
    part, frame, _ = sampler.choice([candidate for candidate in parts if candidate[0] == parts[0][0]])
    min_size, max_size = SIZE_RANGES_PX[part]
    zoom = (
        sampler.log_uniform(min_size, max_size) if sampler(0.88) else sampler.log_uniform(min_size / 2.5, max_size * 3)
    ) / frame.size
    x, y = _CROP_SIZE_PX / 2 + sampler.rng.normal(0, sampler.choice([14, 22, 22, 70]), 2)
    angle = sampler.uniform(0, 2 * math.pi) if sampler(0.5) else sampler.normal(0.12)
    view = Frame.from_size((x, y), zoom, zoom).make_subframe(angle=angle).matrix @ sample_tilt_homography(
        ranges.max_tilt_deg, 1500, sampler
    )
    view = view @ Frame.from_size((-frame.center[0], -frame.center[1]), 1, 1).matrix
    size_px, edge = round(_CROP_SIZE_PX * _OVERSAMPLING), (_OVERSAMPLING - 1) / 2
    photo = composite_on_background(
        canvas,
        Frame.from_size((edge, edge), _OVERSAMPLING, _OVERSAMPLING).matrix @ view,
        (size_px, size_px),
        ranges,
        sampler,
    )
    photo = simulate_exposure(photo, max(25 * zoom, 8), ranges.augmentation_strength, sampler)
    targets = {
        "parts": np.zeros((len(MeterPart), *_CELL_CENTERS.shape[:2]), np.float32),
        "geometry": make_ignored_targets(6, *_CELL_CENTERS.shape[:2]),
    }
    for part, frame, half_length in parts:
        _add_part_targets(targets, part, frame.transform(view), half_length)
    return {"image": resize_image(photo, _CROP_SIZE_PX, _CROP_SIZE_PX)} | targets


def _add_part_targets(targets: Example, part: MeterPart, frame: Frame, half_length: float) -> None:
    """Write one part's class and geometry into `targets`. Cells of borderline distance or size get NaN."""
    min_size, max_size = SIZE_RANGES_PX[part]
    if not min_size / 1.8 < frame.size < max_size * 1.7:
        return
    length = math.hypot(*frame.right)
    axial = ((_CELL_CENTERS - frame.center) @ frame.right / length**2).clip(-half_length, half_length)
    offset = frame.center + axial[..., None] * frame.right - _CELL_CENTERS
    distances = np.linalg.norm(offset, axis=-1) / max(frame.size * (0.45 if part is MeterPart.COUNTER else 0.3), 6)
    targets["parts"][part, distances < 1.7] = np.nan
    if min_size / 1.25 < frame.size < max_size * 1.15 and (part is MeterPart.COUNTER or _is_center_visible(frame)):
        targets["parts"][part, distances < 1] = 1
        regression_mask = distances < 1.3
        targets["geometry"][:2, regression_mask] = offset[regression_mask].T / STRIDE
        targets["geometry"][2:, regression_mask] = _encode_geometry(part, frame)[:, None]


def _is_center_visible(frame: Frame) -> bool:
    return all(0 < value < _CROP_SIZE_PX for value in frame.center)


def _encode_geometry(part: MeterPart, frame: Frame) -> FloatArray:
    """Return a part's two log sizes and its double-angle vector, as the detector predicts them."""
    if part in (MeterPart.COUNTER, MeterPart.BLANK):
        length = math.hypot(*frame.right)
        sizes, angle, magnitude = (length, frame.size**2 / length), frame.angle, 1.0
    else:
        axes, lengths, _ = np.linalg.svd(frame.matrix[:2, :2])
        sizes = (frame.size,) * 2
        angle = math.atan2(axes[1, 0], axes[0, 0])
        magnitude = math.log(lengths[0] / lengths[1])
    return np.array(
        [*np.log(np.divide(sizes, REFERENCE_SIZE_PX)), magnitude * math.cos(2 * angle), magnitude * math.sin(2 * angle)]
    )
