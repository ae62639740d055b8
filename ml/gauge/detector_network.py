"""The YOLO model that detects staffs.

Each box is a square staff segment, as wide as the graduated band. An entire staff is too long and thin for one box to
describe its tilt, or for one cell's receptive field to include its ends.
"""

import torch
from torch import Tensor

from ml.networks.yolo import ResnetYolo

STRIDE = 8
INPUT_SIZE_MULTIPLE = 16
BAND_WIDTH_RANGE_PX = (6.5, 44)  # as trained; wider staffs are detected in a downscaled copy of the photo
_HEAD = [
    [-1, 1, "Conv", [64, 1]],
    [-1, 1, "nn.Upsample", [None, 2, "nearest"]],
    [[-1, 1], 1, "Concat", [1]],
    [-1, 1, "Conv", [64, 1]],
    [-1, 1, "Conv", [64, 3]],
    [[-1], 1, "Detect", ["nc"]],
]


class StaffDetectorNetwork(ResnetYolo):
    """Single-class ResNet YOLO with one output scale, at STRIDE."""

    def __init__(self) -> None:
        super().__init__(1, _HEAD)

    def forward(self, images: Tensor) -> Tensor:
        """Map (N, H, W, 3) images to (N, 4, H / STRIDE, W / STRIDE): logit, x offset, y offset and width in pixels."""
        outputs = self.compute_raw_outputs(images)
        left, top, right, bottom = (outputs["boxes"].float() * STRIDE).unbind(dim=1)
        cells = torch.stack(
            [
                outputs["scores"][:, 0].float(),
                (right - left) / 2,
                (bottom - top) / 2,
                (left + top + right + bottom) / 2,
            ],
            dim=1,
        )
        return cells.view(*cells.shape[:2], images.shape[1] // STRIDE, -1)
