"""Training of the staff reader."""

from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from ml.gauge.reader_network import ReaderNetwork, RowOutputs, Zone
from ml.gauge.schema import NO_DIGIT
from ml.runtime.model_loading import DeviceConfig
from ml.training.gauge.reader_examples import IGNORE_INDEX, generate_reader_examples
from ml.training.gauge.training_config import build_training_ranges
from ml.training.trainer import Batch, TrainingConfig, load_imagenet_weights, train_on_stream

STEPS = 13_500
NUMERAL_PX = (6.5, 26)


def train_reader(
    output_path: Path, font_directory: Path, device_config: DeviceConfig, steps: int = STEPS, processes: int = 0
) -> None:
    """Train the reader on synthetic scenes, and write its weights to `output_path`."""
    torch.manual_seed(1)
    network = ReaderNetwork()
    load_imagenet_weights(network.resnet)
    generate_examples = partial(generate_reader_examples, build_training_ranges(font_directory, NUMERAL_PX))
    train_on_stream(
        network,
        TrainingConfig(generate_examples, _compute_losses, 1, steps, batch_size=22, learning_rate=1.5e-3),
        output_path,
        device_config,
        processes,
    )


def _compute_losses(network: nn.Module, batch: Batch) -> dict[str, Tensor]:
    """Return the weighted loss of each output. The phase loss is a von Mises negative log-likelihood."""
    outputs: RowOutputs = network(batch["strip"])
    on_scale = (batch["zone"] == Zone.SCALE)[:, None]

    def average_over_scale(values: Tensor) -> Tensor:
        return (values * on_scale).sum() / on_scale.sum().clamp(min=1)

    def compute_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(logits, targets, reduction="sum") / (targets != IGNORE_INDEX).sum().clamp(min=1)

    concentration = outputs.phase.norm(dim=1, keepdim=True)
    agreement = (outputs.phase * batch["phase"]).sum(dim=1, keepdim=True)
    waterline_log_probabilities = functional.pad(outputs.foot.flatten(1), (0, 1)).log_softmax(dim=1)
    waterline_targets = batch["waterline"].flatten(1)
    waterline_targets = torch.cat([waterline_targets, 1 - waterline_targets.sum(dim=1, keepdim=True)], dim=1)
    digits, digit_targets = outputs.digits.unflatten(1, (3, -1)), batch["digits"]
    # Few numerals have an integer part, so those get a separate loss term.
    integer_targets = torch.where(digit_targets[:, 1:2] == NO_DIGIT, IGNORE_INDEX, digit_targets[:, 1:])
    return {
        "phase": 0.6 * average_over_scale(torch.special.i0e(concentration).log() + concentration - agreement),
        "tenth": average_over_scale((outputs.log_tenth - batch["log_tenth"]).abs()),
        "band": 1.5 * average_over_scale((outputs.band - batch["band"]).abs()),
        "zone": compute_cross_entropy(outputs.zone, batch["zone"]),
        "style": 0.3 * compute_cross_entropy(outputs.style, batch["style"]),
        "numeral": 2 * functional.binary_cross_entropy_with_logits(outputs.numeral, batch["numeral"]),
        "tenths": compute_cross_entropy(digits[:, 0], digit_targets[:, 0]),
        "has_integer_part": compute_cross_entropy(digits[:, 1:].transpose(1, 2), digit_targets[:, 1:]),
        "integer_part": 0.5 * compute_cross_entropy(digits[:, 1:].transpose(1, 2), integer_targets),
        "waterline": -0.8 * (waterline_targets * waterline_log_probabilities).sum(dim=1).mean(),
    }
