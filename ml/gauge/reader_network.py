"""The model that predicts graduations, numerals and the waterline for each row of a rectified staff strip."""

from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ml.gauge.schema import NO_DIGIT
from ml.gauge.strip import COLUMNS, OUTSIDE_COLOR
from ml.gauge.styles import STYLES
from ml.networks.layers import build_conv_block, build_resnet_stages

ROW_STEP = 4  # strip rows per output row
ROWS_MULTIPLE = 16
TENTH_ROWS = 30  # the strip rows per tenth at which the model is most accurate
_HIDDEN_CHANNELS = 160


class Zone(IntEnum):
    """The class of what a strip row shows."""

    SCALE = 0  # directly visible graduations, excluding their reflection and submerged parts
    OTHER = 1
    WATER = 2
    GROUND = 3


class RowOutputs(NamedTuple):
    """Raw model outputs, each of shape (strips, channels, rows)."""

    phase: Tensor  # the row's position within its tenth, as natural parameters of a von Mises distribution
    log_tenth: Tensor  # log of a tenth's height relative to TENTH_ROWS
    band: Tensor  # the band's offset from the strip center and its log width, both relative to BAND_COLUMNS
    zone: Tensor
    style: Tensor
    numeral: Tensor  # logit that a numeral is centered on this row
    digits: Tensor  # tenths, ones and tens, each with a last class for no digit
    foot: Tensor  # per strip row: logits that water or ground meets the staff here; the logit of neither is 0


_OUTPUT_CHANNELS = (2, 1, 2, len(Zone), len(STYLES), 1, 3 * (NO_DIGIT + 1), 2 * ROW_STEP)


def _build_vertical_conv(in_channels: int, out_channels: int, kernel_size: int = 3, dilation: int = 1) -> nn.Module:
    """Return a convolution block with a (`kernel_size`, 1) kernel."""
    return build_conv_block(in_channels, out_channels, (kernel_size, 1), dilation)


class ReaderNetwork(nn.Module):
    """ResNet features, collapsed across columns and followed by dilated vertical convolutions.

    Attribute names are keys in weights files.
    """

    def __init__(self) -> None:
        super().__init__()
        self.resnet = build_resnet_stages(3)
        self.fine = nn.Sequential(
            _build_vertical_conv(64, 16, 1), _FlattenColumns(), _build_vertical_conv(16 * COLUMNS // 4, 64, 1)
        )
        self.deep, self.merge = _build_vertical_conv(256, 128, 1), _build_vertical_conv(128, 128, 1)
        self.across = _build_vertical_conv(128 * (COLUMNS // 8 + 1), _HIDDEN_CHANNELS, 1)
        self.context = nn.ModuleList(
            _build_vertical_conv(_HIDDEN_CHANNELS, _HIDDEN_CHANNELS, 3, dilation) for dilation in (1, 2, 4, 8, 3, 1)
        )
        self.head = nn.Sequential(
            _build_vertical_conv(_HIDDEN_CHANNELS + 64, _HIDDEN_CHANNELS),
            _build_vertical_conv(_HIDDEN_CHANNELS, _HIDDEN_CHANNELS),
            nn.Conv2d(_HIDDEN_CHANNELS, sum(_OUTPUT_CHANNELS), 1),
        )

    def forward(self, strips: Tensor) -> RowOutputs:
        """Return the outputs for uint8 RGB `strips` of shape (strips, rows, COLUMNS, 3)."""
        stride_4_features = self.resnet[:5](_standardize_strips(strips))
        stride_8_features = self.resnet[5](stride_4_features)
        merged = self.merge(
            stride_8_features + functional.interpolate(self.deep(self.resnet[6](stride_8_features)), scale_factor=2)
        )
        rows = self.across(torch.cat([_FlattenColumns()(merged), merged.amax(dim=3, keepdim=True)], dim=1))
        for block in self.context:
            rows = rows + block(rows)
        rows = functional.interpolate(rows, scale_factor=(2, 1), mode="bilinear")
        outputs = RowOutputs(
            *self.head(torch.cat([rows, self.fine(stride_4_features)], dim=1))[..., 0]
            .float()
            .split(_OUTPUT_CHANNELS, dim=1)
        )
        waterline_logits = outputs.foot.unflatten(1, (2, ROW_STEP)).transpose(2, 3).flatten(2)
        return outputs._replace(phase=outputs.phase * 4, foot=waterline_logits * 2 - 5, numeral=outputs.numeral - 2)


class _FlattenColumns(nn.Module):
    """Layer that moves the column axis into the channel axis."""

    def forward(self, features: Tensor) -> Tensor:
        """Reshape (N, channels, rows, columns) to (N, columns * channels, rows, 1)."""
        return features.permute(0, 2, 3, 1).flatten(2)[:, :, None].permute(0, 3, 1, 2)


def _standardize_strips(strips: Tensor) -> Tensor:
    """Return (N, 3, rows, columns) strips with normalized mean and contrast, so that day and night look alike.

    Pixels outside the photo are excluded from the statistics and set to a constant.
    """
    inside = (strips != strips.new_tensor(OUTSIDE_COLOR)).any(dim=3, keepdim=True).float()
    values, count = strips.float(), 3 * inside.sum(dim=(1, 2, 3), keepdim=True) + 1
    values = (values - (values * inside).sum(dim=(1, 2, 3), keepdim=True) / count) * inside
    std = (values.square().sum(dim=(1, 2, 3), keepdim=True) / count).sqrt()
    return (values / (std + 4) + (1 - inside) * values.new_tensor([1.5, -1.5, 1.5])).permute(0, 3, 1, 2)
