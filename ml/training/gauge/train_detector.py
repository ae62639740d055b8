"""Training of the staff detector."""

from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from ml.gauge.detector_network import StaffDetectorNetwork
from ml.runtime.model_loading import DeviceConfig
from ml.training.gauge.detector_examples import generate_detector_examples
from ml.training.gauge.training_config import build_training_ranges
from ml.training.trainer import Batch, TrainingConfig, freeze_first_layers, load_imagenet_weights, train_on_stream

STEPS = 3000
NUMERAL_PX = (4, 18)


def train_detector(
    output_path: Path, font_directory: Path, device_config: DeviceConfig, steps: int = STEPS, processes: int = 0
) -> None:
    """Train the detector on synthetic scenes, and write its weights to `output_path`."""
    torch.manual_seed(2)
    network = StaffDetectorNetwork()
    load_imagenet_weights(network.resnet)
    freeze_first_layers(network.resnet)
    generate_examples = partial(generate_detector_examples, build_training_ranges(font_directory, NUMERAL_PX))
    train_on_stream(
        network,
        TrainingConfig(generate_examples, _compute_losses, 2, steps, batch_size=24, learning_rate=1e-3),
        output_path,
        device_config,
        processes,
    )


def _compute_losses(network: nn.Module, batch: Batch) -> dict[str, Tensor]:
    """Return the classification and box losses, each normalized by the number of positive cells."""
    outputs = network(_tile_mosaic(batch["image"].movedim(3, 1)).movedim(1, 3).contiguous())
    targets, loss_mask = _tile_mosaic(batch["cells"]), _tile_mosaic(batch["loss_mask"][:, None])[:, 0]
    positive_mask, positive_count = targets[:, 0] > 0, targets[:, 0].sum().clamp(min=20)
    box_errors = (outputs[:, 1:] - targets[:, 1:]).abs().sum(dim=1)[positive_mask] / targets[:, 3][positive_mask]
    return {
        "staff": functional.binary_cross_entropy_with_logits(outputs[:, 0], targets[:, 0], loss_mask, reduction="sum")
        / positive_count,
        "box": 1.5 * box_errors.sum() / positive_count,
    }


def _tile_mosaic(crops: Tensor) -> Tensor:
    """Tile (4N, C, H, W) `crops` into (N, C, 2H, 2W).

    Most cells of a real photo are far from the image border, and tiling reproduces that in training.
    """
    return crops.reshape(-1, 2, 2, *crops.shape[1:]).permute(0, 3, 1, 4, 2, 5).flatten(4).flatten(2, 3)
