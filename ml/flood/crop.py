"""Crop a vehicle for the embedder, identically for photos, gallery renders and training examples."""

from dataclasses import dataclass

import cv2
import numpy as np

from ml.arrays import FloatArray, ImageArray, Mask
from ml.geometry import Box
from ml.networks.dinov2_input import HEIGHT_PX, WIDTH_PX

HORIZONTAL_FILL, VERTICAL_FILL = 0.92, 0.8  # fraction of the crop that the vehicle's box spans
# Depth is measured vertically, so a long, low vehicle is stretched in height, up to this factor.
MAX_STRETCH = 1.6
PADDING_GRAY = 124


@dataclass(frozen=True)
class Crop:
    """A HEIGHT_PX x WIDTH_PX region of a photo around one vehicle, with its masks."""

    image: ImageArray
    vehicle_coverage: FloatArray  # per pixel, the fraction covered by the vehicle's mask
    frame_coverage: FloatArray  # per pixel, 1 inside the photo and 0 beyond its edge
    stretch: float  # vertical over horizontal magnification

    def flip_horizontally(self) -> Crop:
        return Crop(self.image[:, ::-1], self.vehicle_coverage[:, ::-1], self.frame_coverage[:, ::-1], self.stretch)


def compute_crop_window(box: Box) -> Box:
    """Return the region of the photo to crop for a vehicle at `box`. It may extend past the photo's edge."""
    width, height = box.width / HORIZONTAL_FILL, box.height / VERTICAL_FILL
    aspect = WIDTH_PX / HEIGHT_PX
    width, height = max(width, height * aspect / MAX_STRETCH), max(height, width / aspect / MAX_STRETCH)
    x, y = box.center
    top = y - 0.44 * height  # larger margin below, where the water is
    return Box(x - width / 2, top, x + width / 2, top + height)


def resample_window(image: np.ndarray, window: Box, border_value: float = 0) -> np.ndarray:
    """Return `window` of `image` at HEIGHT_PX x WIDTH_PX. Pixels outside `image` get `border_value`."""
    rows, columns = window.expand_by(1.1).to_slices()
    region, window = image[rows, columns], window.translate_by(-columns.start, -rows.start)
    shrink_x, shrink_y = min(WIDTH_PX / window.width, 1), min(HEIGHT_PX / window.height, 1)
    size = max(round(region.shape[1] * shrink_x), 1), max(round(region.shape[0] * shrink_y), 1)
    window = window.scale_by(size[0] / region.shape[1], size[1] / region.shape[0])
    step_x, step_y = window.width / WIDTH_PX, window.height / HEIGHT_PX
    return cv2.warpAffine(
        cv2.resize(region, size, interpolation=cv2.INTER_AREA),
        np.array([[step_x, 0, window.x0 + (step_x - 1) / 2], [0, step_y, window.y0 + (step_y - 1) / 2]]),
        (WIDTH_PX, HEIGHT_PX),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderValue=(border_value,) * 3,
    )


def crop_box(image: ImageArray, box: Box) -> Crop:
    """Return the crop of a detection that is not segmented yet, using all of `box` as its mask."""
    mask = np.zeros(image.shape[:2], bool)
    mask[box.to_slices()] = True
    return crop_vehicle(image, mask)


def crop_vehicle(image: ImageArray, mask: Mask) -> Crop:
    """Return the crop around the boolean `mask`, which has the height and width of `image`."""
    window = compute_crop_window(Box.from_mask(mask))
    vehicle_coverage, frame_coverage = (
        resample_window(layer * np.uint8(255), window) / np.float32(255) for layer in (mask, np.ones_like(mask))
    )
    stretch = (window.width / WIDTH_PX) / (window.height / HEIGHT_PX)
    return Crop(resample_window(image, window, PADDING_GRAY), vehicle_coverage, frame_coverage, stretch)
