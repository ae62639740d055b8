"""The model that segments a vessel and locates its near rim, liquid and base lines in each image column."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ml.networks.layers import build_conv_block, build_resnet_stages, standardize_images

INPUT_SIZE_PX = 160
STRIDE = 8
MARGIN = 0.1  # around the vessel, as a fraction of a magnified crop's side
RIM, LIQUID, BASE = range(3)
_CHANNELS = 96


class LevelOutput(NamedTuple):
    vessel: Tensor  # (batch, rows, columns): one logit per cell
    rows: Tensor  # (batch, lines, pixel rows + 1, cell columns) logits; the last row means absent from this column
    skew: Tensor  # (batch,): the perspective correction to add to the logit of the apparent fill fraction


class LevelNetwork(nn.Module):
    """A CNN that predicts a vessel's mask and the rows of its rim, liquid and base lines.

    Attribute names and their order are the keys of stored weights.
    """

    def __init__(self) -> None:
        super().__init__()
        self.resnet = build_resnet_stages(3)
        self.coarse = build_conv_block(256, _CHANNELS)
        self.wide = nn.ModuleList(build_conv_block(_CHANNELS, _CHANNELS, (3, 3), dilation) for dilation in (2, 4))
        self.whole = nn.Sequential(nn.Linear(4 * _CHANNELS, _CHANNELS), nn.ReLU(), nn.Linear(_CHANNELS, _CHANNELS + 1))
        self.middle, self.fine = build_conv_block(128, _CHANNELS), build_conv_block(64, _CHANNELS, (3, 3), stride=2)
        self.along_rows = build_conv_block(_CHANNELS, _CHANNELS, (3, 1))
        self.merged = build_conv_block(_CHANNELS, _CHANNELS, (3, 3))
        self.cells = nn.Conv2d(_CHANNELS, 1 + 3 * STRIDE, 1)
        self.absent = nn.Conv2d(_CHANNELS, 3, 1)

    def forward(self, images: Tensor) -> LevelOutput:
        """Return the logits for `images`, which are (batch, INPUT_SIZE_PX, INPUT_SIZE_PX, 3) bytes."""
        fine = self.resnet[:5](standardize_images(images))
        medium = self.resnet[5](fine)
        coarse = self.coarse(self.resnet[6](medium))
        for dilated_layer in self.wide:
            coarse = coarse + dilated_layer(coarse)
        global_features = self.whole(functional.adaptive_avg_pool2d(coarse, (4, 1)).flatten(1))
        cells = functional.interpolate(coarse + global_features[:, 1:, None, None], scale_factor=2, mode="bilinear")
        cells = cells + self.middle(medium) + self.fine(fine)
        cells = self.merged(cells + self.along_rows(cells.mean(dim=3, keepdim=True)))
        cell_logits = self.cells(cells).float()
        rows = cell_logits[:, 1:].unflatten(1, (3, STRIDE)).transpose(2, 3).flatten(2, 3)
        absent = self.absent(cells.mean(dim=2, keepdim=True)).float() * 4
        return LevelOutput(cell_logits[:, 0], torch.cat([rows, absent], dim=2), global_features[:, 0].float() / 4)
