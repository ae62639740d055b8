"""Model that predicts digits column by column along a rectified counter."""

from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ml.meter.schema import POSITION_BINS
from ml.meter.strip_network import StripTrunk
from ml.networks.layers import build_conv_block

ROWS = 48
DIGIT_PX = (22, 22)  # the pitch and the height at which it reads best
# An LCD's decimal point is 1 or 2 px at that size, so it gets a zoomed crop, offset down in digit heights.
ZOOM_OFFSET_Y, ZOOM_FACTOR = 0.22, 1.8
COLUMNS_MULTIPLE = 16
_CHANNELS = 160


class DigitClass(IntEnum):
    """What a detected digit belongs to. PRINT is printed text, such as a serial number."""

    DRUM = 0
    LCD = 1
    PRINT = 2
    UPSIDE_DOWN = 3


class CounterOutput(NamedTuple):
    """Per-column outputs, each of shape (strips, channels, columns)."""

    digit: Tensor  # logit that a digit's center is near
    geometry: Tensor  # x and y offsets to that center, and log height, relative to DIGIT_PX
    digit_class: Tensor
    decimal: Tensor
    position: Tensor


_OUTPUT_CHANNELS = (1, 3, len(DigitClass), 1, POSITION_BINS)


class CounterNetwork(nn.Module):
    """Fully convolutional digit detector and position classifier for counter strips."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = StripTrunk(ROWS, _CHANNELS, (1, 2, 4, 3), deep=True)
        self.head = nn.Sequential(
            build_conv_block(_CHANNELS, _CHANNELS, (1, 3)), nn.Conv2d(_CHANNELS, sum(_OUTPUT_CHANNELS) + 10, 1)
        )

    def forward(self, strips: Tensor) -> CounterOutput:
        """Return per-column outputs for uint8 strips of shape (strips, ROWS, width, 3)."""
        *parts, digits = self.head(self.trunk(strips)[1])[:, :, 0].float().split([*_OUTPUT_CHANNELS, 10], dim=1)
        outputs = CounterOutput(*parts)
        # The position bins of one digit share a term, so each example trains them all.
        distances = (torch.arange(POSITION_BINS)[:, None] * 10 / POSITION_BINS - torch.arange(10) + 5) % 10 - 5
        shared = (1.2 - distances.abs()).clamp(0, 1).to(digits.device) @ digits
        return CounterOutput(
            outputs.digit,
            outputs.geometry * 0.3,
            outputs.digit_class,
            outputs.decimal,
            outputs.position + 2 * shared.float(),
        )
