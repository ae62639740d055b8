"""Layers and input normalization that several models share."""

from torch import Tensor, nn
from torch.nn import functional
from torchvision.models import resnet18


def build_conv_block(
    input_channels: int, output_channels: int, kernel: tuple[int, int] = (1, 1), dilation: int = 1, stride: int = 1
) -> nn.Module:
    """Return a convolution, batch norm and ReLU block with "same" padding.

    1D layers use it too, as 2D convolutions are much faster on a CPU.
    """
    row_dilation, column_dilation = (dilation if size > 1 else 1 for size in kernel)
    padding = (row_dilation * (kernel[0] // 2), column_dilation * (kernel[1] // 2))
    convolution = nn.Conv2d(
        input_channels, output_channels, kernel, stride, padding, (row_dilation, column_dilation), bias=False
    )
    return nn.Sequential(convolution, nn.BatchNorm2d(output_channels), nn.ReLU())


def build_resnet_stages(stage_count: int) -> nn.Sequential:
    """Return the stem and the first `stage_count` stages of an untrained ResNet-18."""
    return nn.Sequential(*list(resnet18().children())[: 4 + stage_count])


def normalize_illumination(images: Tensor) -> Tensor:
    """Divide `images` by their local brightness, to compensate for shadows and low light.

    The input is uint8 (N, H, W, 3), with H and W multiples of 16. The output is float (N, 3, H, W).
    """
    values = images.permute(0, 3, 1, 2).float()
    illumination = functional.avg_pool2d(values, 16).mean(dim=1, keepdim=True)
    illumination = functional.avg_pool2d(illumination, 5, stride=1, padding=2, count_include_pad=False)
    return values * functional.interpolate(2.3 / (illumination + 15), scale_factor=16, mode="bilinear") - 2


def standardize_images(images: Tensor) -> Tensor:
    """Normalize the white balance and contrast of uint8 (N, H, W, 3) `images`. Return float (N, 3, H, W)."""
    values = images.float()
    mean = values.flatten(1, 2).mean(dim=1)[:, None, None]
    values = (values - mean) / (0.7 * mean + 0.3 * mean.amax(dim=3, keepdim=True) + 6)
    std = values.flatten(1).square().mean(dim=1).sqrt()
    return (values / (std[:, None, None, None] + 0.02)).permute(0, 3, 1, 2)
