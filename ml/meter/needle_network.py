"""Model that finds the needle, graduations and numerals in a dial unrolled to polar coordinates."""

from typing import NamedTuple

import cv2
import numpy as np
from torch import Tensor, nn

from ml.affine_frame import Frame, angle_to_vector
from ml.arrays import FloatArray, ImageArray
from ml.meter.strip_network import MAP_CHANNELS, STRIDE, StripTrunk
from ml.networks.layers import build_conv_block

ROWS = 56
COLUMNS = 416  # per revolution
RADII = (1.4, 0.2)  # of the top and bottom rows, relative to the graduations' radius
_CHANNELS = 112
_OVERSAMPLING = 2  # so that a thin needle is not lost to aliasing
_SOURCE_RADIUS_PX = 120  # the dial's radius in the crop that is unrolled


class NeedleOutput(NamedTuple):
    """Outputs for a batch of unrolled dials."""

    needle: Tensor  # strips x pixel columns
    scale: Tensor  # strips x 2 x columns: whether the graduations are here, and their radius less 1
    # strips x 7 x rows x columns: numeral logit, x and y offsets to the numeral in cells, x offset to its
    # tick, log width and log height in tenths of the radius, and the logit that it is rotated along the rim
    numerals: Tensor


class NeedleNetwork(nn.Module):
    """Strip trunk with heads for the needle, the scale and the numerals."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = StripTrunk(ROWS, _CHANNELS, (1, 2, 4, 8, 1), deep=False)
        self.head = nn.Sequential(build_conv_block(_CHANNELS, _CHANNELS, (1, 3)), nn.Conv2d(_CHANNELS, STRIDE + 2, 1))
        self.down = nn.Conv2d(_CHANNELS, MAP_CHANNELS, 1)
        self.numerals = nn.Sequential(build_conv_block(MAP_CHANNELS, 64, (3, 3)), nn.Conv2d(64, 7, 1))

    def forward(self, strips: Tensor) -> NeedleOutput:
        """Return the outputs for uint8 strips of shape (strips, ROWS, width, 3)."""
        features, columns = self.trunk(strips)
        needle, scale = self.head(columns)[:, :, 0].float().split([STRIDE, 2], dim=1)
        numerals = self.numerals(features + 0.3 * self.down(columns)).float()
        return NeedleOutput(needle.transpose(1, 2).flatten(1) * 2, scale * scale.new_tensor([[1], [0.1]]), numerals)


def row_to_radius(rows: FloatArray) -> FloatArray:
    """Return the radius at each strip row, relative to the graduations' radius."""
    return RADII[0] + (RADII[1] - RADII[0]) * (rows + 0.5) / ROWS


def column_to_angle(columns: FloatArray) -> FloatArray:
    """Return each strip column's angle in revolutions from the top. A strip starts at the bottom, at -0.5."""
    return (columns + 0.5) / COLUMNS - 0.5


def _build_sampling_grid() -> tuple[FloatArray, FloatArray]:
    """Return the oversampled x and y maps with which cv2.remap unrolls a dial crop."""
    rows, columns = ((np.arange(count * _OVERSAMPLING) + 0.5) / _OVERSAMPLING - 0.5 for count in (ROWS, COLUMNS))
    coordinates = (
        row_to_radius(rows)[:, None, None] * angle_to_vector(column_to_angle(columns)) * _SOURCE_RADIUS_PX
        + (_SOURCE_SIZE_PX - 1) / 2
    )
    return coordinates[..., 0].astype(np.float32), coordinates[..., 1].astype(np.float32)


CELL_ANGLES = column_to_angle(np.arange(0, COLUMNS, STRIDE) + (STRIDE - 1) / 2)
CELL_RADII = row_to_radius(np.arange(0, ROWS, STRIDE) + (STRIDE - 1) / 2)
_SOURCE_SIZE_PX = round(2 * RADII[0] * _SOURCE_RADIUS_PX)
_GRID = _build_sampling_grid()


def unroll_dial(image: ImageArray, dial: Frame) -> ImageArray:
    """Return the dial as a polar strip of shape (ROWS, COLUMNS, 3)."""
    oversampled = cv2.remap(
        dial.crop_image(image, (_SOURCE_RADIUS_PX, _SOURCE_RADIUS_PX), (_SOURCE_SIZE_PX, _SOURCE_SIZE_PX)),
        *_GRID,
        cv2.INTER_LINEAR,
    )
    return np.asarray(cv2.resize(oversampled, (COLUMNS, ROWS), interpolation=cv2.INTER_AREA), np.uint8)
