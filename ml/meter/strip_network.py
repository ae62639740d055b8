"""Shared trunk of the models that read a strip: a rectified counter or an unrolled dial."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ml.networks.layers import build_conv_block, build_resnet_stages, standardize_images

STRIDE = 8
MAP_CHANNELS = 96


class StripTrunk(nn.Module):
    """ResNet stages, then dilated convolutions along the strip. Attribute names are keys in weights files."""

    def __init__(self, rows: int, channels: int, dilations: tuple[int, ...], deep: bool) -> None:
        """`rows` is the strip height in pixels. `deep` adds the first block of ResNet's third stage."""
        super().__init__()
        self.resnet = build_resnet_stages(2)
        if deep:
            self.resnet.append(build_resnet_stages(3)[-1][:1])  # type: ignore[index]
        self.deep = build_conv_block(256, 128) if deep else None
        self.merge = build_conv_block(128, MAP_CHANNELS, (3, 3))
        self.across = build_conv_block(MAP_CHANNELS * (rows // STRIDE + 1), channels)  # collapses the rows
        self.context = nn.ModuleList(build_conv_block(channels, channels, (1, 3), dilation) for dilation in dilations)
        self.whole = nn.Conv2d(channels, channels, 1)  # projects the global context

    def forward(self, strips: Tensor) -> tuple[Tensor, Tensor]:
        """Return a feature map and per-column features with global context, for uint8 channels-last `strips`.

        Their shapes are (strips, MAP_CHANNELS, rows, columns) and (strips, channels, 1, columns), at STRIDE.
        """
        features = self.resnet[:6](standardize_images(strips))
        if self.deep:
            features = features + functional.interpolate(self.deep(self.resnet[6](features)), scale_factor=2)
        features = self.merge(features)
        stacked = torch.cat([features, features.amax(dim=2, keepdim=True)], dim=2)
        columns = self.across(stacked.permute(0, 3, 2, 1).flatten(2)[:, None].permute(0, 3, 1, 2))
        for index, block in enumerate(self.context):
            columns = columns + block(columns)
            if index == 1:
                columns = columns + self.whole(columns.amax(dim=3, keepdim=True)) * 0.3
        return features, columns
