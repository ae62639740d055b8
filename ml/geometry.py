"""Boxes and masks in pixel coordinates, where pixel (0, 0) spans 0 to 1."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ml.arrays import FloatArray, ImageArray, Mask

Point = tuple[float, float]


class Box(NamedTuple):
    """An axis-aligned rectangle: (x0, y0) is the top left corner and (x1, y1) the bottom right."""

    x0: float
    y0: float
    x1: float
    y1: float

    @classmethod
    def from_mask(cls, mask: Mask) -> Box:
        """Return the bounding box of the true pixels of `mask`."""
        x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
        return cls(x, y, x + width, y + height)

    @classmethod
    def from_points(cls, points: FloatArray) -> Box:
        """Return the bounding box of (N, 2) `points`."""
        return cls(*points.min(axis=0).tolist(), *points.max(axis=0).tolist())

    @classmethod
    def from_boxes(cls, boxes: Iterable[Box]) -> Box:
        """Return the smallest box that contains all `boxes`."""
        x0, y0, x1, y1 = zip(*boxes, strict=True)
        return cls(min(x0), min(y0), max(x1), max(y1))

    @property
    def width(self) -> float:
        return max(self.x1 - self.x0, 0)

    @property
    def height(self) -> float:
        return max(self.y1 - self.y0, 0)

    @property
    def area(self) -> float:
        return self.width * self.height

    @property
    def center(self) -> Point:
        return (self.x0 + self.x1) / 2, (self.y0 + self.y1) / 2

    def contains_point(self, point: Point) -> bool:
        """Return whether `point` is inside the box or on its edge."""
        return self.x0 <= point[0] <= self.x1 and self.y0 <= point[1] <= self.y1

    def clip_to(self, bounds: Box) -> Box:
        """Return the intersection with `bounds`. Its area is 0 if they are disjoint."""
        return Box(max(self.x0, bounds.x0), max(self.y0, bounds.y0), min(self.x1, bounds.x1), min(self.y1, bounds.y1))

    def expand_by(self, factor: float) -> Box:
        """Return the box scaled by `factor` about its center."""
        dx, dy = self.width * (factor - 1) / 2, self.height * (factor - 1) / 2
        return Box(self.x0 - dx, self.y0 - dy, self.x1 + dx, self.y1 + dy)

    def translate_by(self, dx: float, dy: float) -> Box:
        return Box(self.x0 + dx, self.y0 + dy, self.x1 + dx, self.y1 + dy)

    def scale_by(self, sx: float, sy: float) -> Box:
        """Return the box scaled about the origin, by `sx` horizontally and `sy` vertically."""
        return Box(self.x0 * sx, self.y0 * sy, self.x1 * sx, self.y1 * sy)

    def compute_fraction_inside(self, other: Box) -> float:
        """Return the fraction of this box's area that is inside `other`, or 0 if it is empty."""
        return self.clip_to(other).area / self.area if self.area else 0.0

    def compute_iou(self, other: Box) -> float:
        """Return the intersection over union with `other`."""
        intersection_area = self.clip_to(other).area
        return intersection_area / (self.area + other.area - intersection_area) if intersection_area else 0.0

    def to_slices(self) -> tuple[slice, slice]:
        """Return the (row, column) slices of the pixels that the box touches."""
        x0, y0 = (max(int(np.floor(edge)), 0) for edge in (self.x0, self.y0))
        return slice(y0, max(int(np.ceil(self.y1)), 0)), slice(x0, max(int(np.ceil(self.x1)), 0))


def get_image_box(image: np.ndarray) -> Box:
    """Return the box that covers all of `image`."""
    return Box(0, 0, image.shape[1], image.shape[0])


def resize_image(image: ImageArray, width: int, height: int) -> ImageArray:
    """Return `image` resized, with area interpolation for downscaling and bicubic for upscaling."""
    interpolation = cv2.INTER_AREA if width < image.shape[1] else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(image, (width, height), interpolation=interpolation), np.uint8)


def limit_image_size(image: ImageArray, max_size_px: float) -> ImageArray:
    """Return `image` downscaled so that its longer side is at most `max_size_px`, or itself if it already fits."""
    size = np.array(image.shape[1::-1])
    return (
        image
        if size.max() <= max_size_px
        else resize_image(image, *np.rint(size * max_size_px / size.max()).clip(1).astype(int))
    )


def remove_small_components(mask: Mask, min_area_fraction: float = 0.04) -> Mask:
    """Return `mask` with its holes filled, and without components below `min_area_fraction` of the largest.

    Several components may remain, such as the two halves of a car behind a post.
    """
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    areas = [cv2.contourArea(contour) for contour in contours]
    large_contours = [
        contour for contour, area in zip(contours, areas, strict=True) if area > min_area_fraction * max(areas)
    ]
    return cv2.drawContours(np.zeros(mask.shape, np.uint8), large_contours, -1, (1,), cv2.FILLED) > 0


def mask_to_polygons(mask: Mask, tolerance_px: float = 0.8) -> list[list[Point]]:
    """Return the outer contours of `mask` as polygons, simplified to within `tolerance_px`."""
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    rings = (cv2.approxPolyDP(contour, tolerance_px, closed=True)[:, 0] + 0.5 for contour in contours)
    return [[(float(x), float(y)) for x, y in ring] for ring in rings if len(ring) >= 3]


def polygons_to_mask(polygons: Iterable[Sequence[Point]], height: int, width: int) -> Mask:
    """Rasterize `polygons` into a boolean (height, width) mask."""
    canvas = np.zeros((height, width), np.uint8)
    for polygon in polygons:
        cv2.fillPoly(canvas, [np.floor(polygon).astype(np.int32)], (1,))
    return canvas > 0


def apply_homography(homography: FloatArray, points: FloatArray) -> FloatArray:
    """Return `points`, shaped (..., 2), mapped through the 3 x 3 `homography`."""
    homogeneous = points @ homography[:, :2].T + homography[:, 2]
    return np.asarray(homogeneous[..., :2] / homogeneous[..., 2:])


def compute_homography(source: FloatArray, target: FloatArray) -> FloatArray:
    """Return the 3 x 3 homography that maps the four `source` points to the four `target` points."""
    return np.asarray(cv2.getPerspectiveTransform(source.astype(np.float32), target.astype(np.float32)), float)


def compute_convex_hull(*points: FloatArray) -> FloatArray:
    """Return the (N, 2) vertices of the convex hull of all the `points` arrays."""
    return np.asarray(cv2.convexHull(np.vstack(points).astype(np.float32)), np.float32).reshape(-1, 2)
