"""Model that reads one dial of a clock register."""

from typing import NamedTuple

from torch import Tensor, nn

from ml.meter.schema import POSITION_BINS
from ml.networks.layers import build_conv_block, build_resnet_stages, standardize_images

CROP_SIZE_PX = 64
RADIUS_PX = 26


class ClockOutput(NamedTuple):
    """Logits, each of shape (dials, channels)."""

    hand: Tensor  # position bins, clockwise from zero
    clockwise: Tensor
    upright: Tensor
    numbered: Tensor  # whether it has numerals, which test dials and screws lack


class ClockNetwork(nn.Module):
    """CNN that predicts a dial crop's hand position, rotation direction and orientation."""

    def __init__(self) -> None:
        super().__init__()
        self.resnet = build_resnet_stages(2)
        self.head = nn.Sequential(
            build_conv_block(128, 96, (3, 3), stride=2),
            nn.Flatten(),
            nn.Unflatten(1, (-1, 1, 1)),
            build_conv_block(96 * (CROP_SIZE_PX // 16) ** 2, 160),
            nn.Conv2d(160, POSITION_BINS + 3, 1),
        )

    def forward(self, dials: Tensor) -> ClockOutput:
        """Return logits for uint8 crops of shape (dials, CROP_SIZE_PX, CROP_SIZE_PX, 3)."""
        logits = self.head(self.resnet(standardize_images(dials)))[:, :, 0, 0].float() * 2
        return ClockOutput(*logits.split([POSITION_BINS, 1, 1, 1], dim=1))
