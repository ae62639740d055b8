"""Trains a box detector on a stream of generated images with box labels."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ml.arrays import ImageArray
from ml.geometry import Box, get_image_box
from ml.networks.box_detector import OBJECT_SIZE_RANGE_PX, STRIDE, TYPICAL_OBJECT_SIZE_PX, BoxDetectorNetwork
from ml.networks.box_detector_metadata import BoxDetectorMetadata
from ml.runtime.model_loading import DeviceConfig
from ml.training.losses import compute_l1_loss, make_ignored_targets
from ml.training.random_sampler import RandomSampler
from ml.training.trainer import (
    Batch,
    Example,
    TrainingConfig,
    freeze_first_layers,
    load_imagenet_weights,
    train_on_stream,
)

INPUT_SIZE_PX = 128
# With Ultralytics' default initialization, the logits take thousands of steps to rise.
_INITIAL_LOGIT, _INITIAL_GAIN = -4.5, 6
_CELL_CENTERS = np.stack(np.meshgrid(*[(np.arange(INPUT_SIZE_PX // STRIDE) + 0.5) * STRIDE] * 2), axis=-1)


def train_box_detector(
    generate_examples: Callable[[RandomSampler], list[Example]],
    metadata: BoxDetectorMetadata,
    seed: int,
    output_path: Path,
    device_config: DeviceConfig,
    steps: int,
    processes: int,
) -> None:
    """Train a detector from ImageNet weights on `generate_examples`, and save it with `metadata` to `output_path`."""
    torch.manual_seed(seed)
    model = BoxDetectorNetwork(len(metadata.names))
    load_imagenet_weights(model.resnet)
    freeze_first_layers(model.resnet)
    *_, head = model.yolo.get_submodule("model").children()
    class_head = head.get_submodule("cv3.0")
    nn.init.constant_(class_head.get_parameter("2.bias"), _INITIAL_LOGIT)
    nn.init.constant_(_list_batch_norms(class_head)[-1].weight, _INITIAL_GAIN)
    for batch_norm in _list_batch_norms(model):
        batch_norm.momentum = 0.15  # Ultralytics' 0.03 adapts too slowly for a short run
    train_on_stream(
        model,
        TrainingConfig(generate_examples, _compute_losses, seed, steps, 16, 1e-3, metadata.to_safetensors_metadata()),
        output_path,
        device_config,
        processes,
    )


def _list_batch_norms(model: nn.Module) -> list[nn.BatchNorm2d]:
    return [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]


def build_detection_example(image: ImageArray, objects: Iterable[tuple[int, Box]], class_count: int) -> Example:
    """Return the training example for `image` and its (class index, box) `objects`.

    "classes" is (class_count, rows, columns): 1 near an object's center, else 0. "geometry" is (4, rows, columns): the
    offset to the center in cells, and the log of the relative size. The loss ignores NaN targets.
    """
    class_targets, box_targets = (
        np.zeros((class_count, *_CELL_CENTERS.shape[:2]), np.float32),
        make_ignored_targets(4, *_CELL_CENTERS.shape[:2]),
    )
    (min_size, max_size), min_distances = OBJECT_SIZE_RANGE_PX, np.full(_CELL_CENTERS.shape[:2], np.inf)
    for class_index, box in objects:
        size, offsets = max(box.width, box.height), box.center - _CELL_CENTERS
        if not box.area or not min_size / 1.7 < size < max_size * 1.7:
            continue
        distances = np.linalg.norm(offsets / np.maximum(np.array([box.width, box.height]) * 0.22, 7), axis=-1)
        is_nearest = distances < min_distances
        min_distances[is_nearest] = distances[is_nearest]
        class_targets[class_index, is_nearest & (distances < 1.7)] = np.nan
        if min_size / 1.25 < size < max_size * 1.2 and box.compute_fraction_inside(get_image_box(image)) > 0.75:
            class_targets[class_index, is_nearest & (distances < 1)], has_box_target = 1, is_nearest & (distances < 1.3)
            box_targets[:2, has_box_target] = offsets[has_box_target].T / STRIDE
            box_targets[2:, has_box_target] = np.log(np.array([[box.width], [box.height]]) / TYPICAL_OBJECT_SIZE_PX)
    return {"image": image, "classes": class_targets, "geometry": box_targets}


def _compute_losses(model: nn.Module, batch: Batch) -> dict[str, Tensor]:
    """Return the classification, center offset and size losses of `batch`."""
    outputs, class_targets = model(batch["image"]), batch["classes"]
    losses = functional.binary_cross_entropy_with_logits(outputs[:, 4:], class_targets.nan_to_num(), reduction="none")
    return {
        "classes": (losses * ~class_targets.isnan()).sum() / class_targets.nansum().clamp(min=50),
        "offset": 2 * compute_l1_loss(outputs[:, :2], batch["geometry"][:, :2]),
        "size": 3 * compute_l1_loss(outputs[:, 2:4], batch["geometry"][:, 2:]),
    }
