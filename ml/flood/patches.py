"""Pool a crop's masks over the backbone's patch grid."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch

from ml.arrays import FloatArray
from ml.flood.crop import Crop
from ml.networks.dinov2_input import COLUMNS, ROWS

MASK_CELLS = 4  # mask cells along each side of a patch
SHAPE_FEATURE_COUNT = MASK_CELLS**2 + 2


def compute_shape_features(crops: Sequence[Crop]) -> torch.Tensor:
    """Return (crop, patch, feature) inputs that the image lacks: vehicle mask, frame coverage and log stretch."""
    return torch.from_numpy(
        np.stack(
            [
                np.column_stack(
                    [
                        pool_patches(crop.vehicle_coverage, MASK_CELLS),
                        pool_patches(crop.frame_coverage),
                        np.full(ROWS * COLUMNS, np.log(crop.stretch), np.float32),
                    ]
                )
                for crop in crops
            ]
        )
    )


def pool_patches(coverage: FloatArray, cells_per_side: int = 1) -> FloatArray:
    """Average a crop-sized map over each cell of each patch. Return shape (patches, `cells_per_side` ** 2)."""
    pooled = cv2.resize(
        np.ascontiguousarray(coverage), (COLUMNS * cells_per_side, ROWS * cells_per_side), interpolation=cv2.INTER_AREA
    )
    return np.asarray(
        pooled.reshape(ROWS, cells_per_side, COLUMNS, cells_per_side).swapaxes(1, 2).reshape(ROWS * COLUMNS, -1),
        np.float32,
    )
