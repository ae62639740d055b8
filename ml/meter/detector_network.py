"""YOLO model for meter parts. A counter is detected in segments, so it may have any length."""

from enum import IntEnum

import torch
from torch import Tensor

from ml.networks.yolo import ResnetYolo

STRIDE = 8
SIZE_MULTIPLE = 16
REFERENCE_SIZE_PX = 16


class MeterPart(IntEnum):
    """The detector's classes. CLOCK is one dial of a clock register."""

    COUNTER = 0
    BLANK = 1  # a display that shows nothing
    CLOCK = 2
    NEEDLE_GAUGE = 3


# Trained size range of a digit, a display or a radius. Larger objects are detected at a coarser pyramid level.
SIZE_RANGES_PX = {
    MeterPart.COUNTER: (6.5, 22),
    MeterPart.BLANK: (20, 64),
    MeterPart.CLOCK: (9, 28),
    MeterPart.NEEDLE_GAUGE: (16, 52),
}
_HEAD = [
    [-1, 1, "Conv", [64, 1]],
    [-1, 1, "Conv", [64, 3, 1, None, 1, 2]],
    [-1, 1, "nn.Upsample", [None, 2, "nearest"]],
    [[-1, 1], 1, "Concat", [1]],
    [-1, 1, "Conv", [64, 1]],
    [-1, 1, "Conv", [96, 3]],
    [[-1], 1, "OBB26", ["nc", 2]],
]


class MeterDetectorNetwork(ResnetYolo):
    """ResNet-based YOLO with an oriented-box head."""

    def __init__(self) -> None:
        super().__init__(len(MeterPart), _HEAD)

    def forward(self, images: Tensor) -> Tensor:
        """Return shape (images, parts + 6, rows, columns): a logit per part, then six regression values.

        These are the offset to a counter's centerline or a dial's hub, in cells; the logs of pitch and height (or of
        the radius, twice) relative to REFERENCE_SIZE_PX; and a vector at twice the angle of the counter or of an
        ellipse's major axis. For an ellipse, that vector's length is the log of the axis ratio.
        """
        raw = self.compute_raw_outputs(images)
        cells = torch.cat([raw["scores"].float(), raw["boxes"].float() - 2, raw["angle"].float()], dim=1)
        return cells.view(*cells.shape[:2], images.shape[1] // STRIDE, -1)
