"""The geometry of a staff's axis, and the rectified image strip along it."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from ml.arrays import FloatArray, ImageArray
from ml.geometry import Box, Point, apply_homography, get_image_box, resize_image

COLUMNS = 64
BAND_COLUMNS = 38  # the graduated band's part of COLUMNS; the rest shows its surroundings
OUTSIDE_COLOR = (128, 0, 128)  # the fill beyond the photo's edge: a color that water never has


@dataclass(frozen=True)
class Axis:
    """The centerline of a staff's graduated band, and the band's width at each end, in pixels."""

    top: Point
    bottom: Point
    top_width: float
    bottom_width: float

    @classmethod
    def fit_to_samples(cls, centers: FloatArray, widths: FloatArray, weights: FloatArray) -> Axis:
        """Return the weighted least-squares axis through (N, 2) `centers` of a roughly vertical staff."""
        (x, y), sqrt_weights = centers.T, np.sqrt(weights)
        ends, width = np.array([y.min(), y.max()]), float(np.average(widths, weights=weights))
        if ends[1] - ends[0] < 1.2 * width:  # too short to estimate a slope
            center_x = float(np.average(x, weights=weights))
            return cls((center_x, ends[0] - width / 2), (center_x, ends[1] + width / 2), width, width)
        xs = np.polyval(np.polyfit(y, x, 1, w=sqrt_weights), ends)
        top_width, bottom_width = np.polyval(np.polyfit(y, widths, 1, w=sqrt_weights), ends).clip(
            0.75 * width, 1.33 * width
        )
        return cls((xs[0], ends[0]), (xs[1], ends[1]), top_width, bottom_width)

    @property
    def length(self) -> float:
        return float(np.hypot(*np.subtract(self.bottom, self.top)))

    @property
    def width(self) -> float:
        return (self.top_width + self.bottom_width) / 2

    @property
    def down(self) -> FloatArray:
        """The unit vector from the top to the bottom."""
        return np.asarray(np.subtract(self.bottom, self.top) / self.length)

    @property
    def right(self) -> FloatArray:
        """The unit vector perpendicular to the axis, pointing right."""
        return np.array([self.down[1], -self.down[0]])

    def get_point(self, position: float) -> Point:
        """Return the (x, y) that is `position` pixels down the axis from its top."""
        x, y = self.top + self.down * position
        return float(x), float(y)

    def project_points(self, points: FloatArray | Point) -> FloatArray:
        """Return the axis positions of `points` (..., 2), in pixels from the top."""
        return np.asarray(np.subtract(points, self.top) @ self.down)

    def compute_lateral_offsets(self, points: FloatArray | Point) -> FloatArray:
        """Return the signed distances of `points` (..., 2) from the axis in pixels, positive to the right."""
        return np.asarray(np.subtract(points, self.top) @ self.right)

    def interpolate_width(self, position: float) -> float:
        """Return the band's width at `position` in pixels, limited to 0.6 to 1.5 times the mean width."""
        width = self.top_width + (self.bottom_width - self.top_width) * position / self.length
        return float(np.clip(width, 0.6 * self.width, 1.5 * self.width))

    def get_section(self, start: float, end: float) -> Axis:
        """Return the axis between positions `start` and `end`, which may lie past either end."""
        return Axis(
            self.get_point(start), self.get_point(end), self.interpolate_width(start), self.interpolate_width(end)
        )

    def scale_width(self, factor: float) -> Axis:
        """Return a copy with both widths multiplied by `factor`."""
        return replace(self, top_width=self.top_width * factor, bottom_width=self.bottom_width * factor)

    def apply_homography(self, matrix: FloatArray) -> Axis:
        """Return the axis transformed by `matrix`, a 3x3 homography that is close to a similarity."""
        top, bottom = apply_homography(matrix, np.array([self.top, self.bottom])).tolist()
        corners = apply_homography(matrix, self.get_corners())
        top_width, bottom_width = np.hypot(*(corners[[1, 2]] - corners[[0, 3]]).T).tolist()
        return Axis(tuple(top), tuple(bottom), top_width, bottom_width)

    def get_corners(self) -> FloatArray:
        """Return the band's (4, 2) corners, clockwise from the top left."""
        upper, lower = self.right * self.top_width / 2, self.right * self.bottom_width / 2
        return np.array([self.top - upper, self.top + upper, self.bottom + lower, self.bottom - lower])


@dataclass(frozen=True)
class Strip:
    """A rectified view along `axis`, COLUMNS pixels wide."""

    axis: Axis
    row_count: int

    @cached_property
    def to_photo(self) -> FloatArray:
        """The 3x3 homography from strip (column, row) to image (x, y)."""
        strip_corners = np.array([[0, 0], [COLUMNS, 0], [COLUMNS, self.row_count], [0, self.row_count]], np.float32)
        corners = self.axis.scale_width(COLUMNS / BAND_COLUMNS).get_corners()
        return np.asarray(cv2.getPerspectiveTransform(strip_corners, corners.astype(np.float32)))

    def to_image_points(self, rows: FloatArray, columns: FloatArray | float = COLUMNS / 2) -> FloatArray:
        """Return the image points (..., 2) at the strip's `rows` and `columns`."""
        return apply_homography(self.to_photo, np.stack(np.broadcast_arrays(columns, rows), axis=-1))

    def extract_image(self, image: ImageArray) -> ImageArray:
        """Return the strip's pixels from `image`, as a (rows, COLUMNS, 3) uint8 array."""
        corners = self.axis.scale_width(COLUMNS / BAND_COLUMNS).get_corners()
        rows, columns = (
            Box(*corners.min(axis=0) - 2, *corners.max(axis=0) + 2).clip_to(get_image_box(image)).to_slices()
        )
        crop = image[rows, columns]
        if not crop.size:
            return np.full((self.row_count, COLUMNS, 3), OUTSIDE_COLOR, np.uint8)
        # Warping only interpolates, so downscale by area averaging first to avoid aliasing.
        height, width = crop.shape[:2]
        scale_x, scale_y = BAND_COLUMNS / self.axis.width, self.row_count / self.axis.length
        if min(scale_x, scale_y) < 0.75:
            crop = resize_image(
                crop,
                *(
                    max(round(length * min(factor * 1.2, 1)), 1)
                    for length, factor in ((width, scale_x), (height, scale_y))
                ),
            )
        crop_scale_x, crop_scale_y = crop.shape[1] / width, crop.shape[0] / height
        to_crop = np.array(
            [
                [crop_scale_x, 0, -columns.start * crop_scale_x - 0.5],
                [0, crop_scale_y, -rows.start * crop_scale_y - 0.5],
                [0, 0, 1],
            ]
        )
        matrix = to_crop @ self.to_photo @ np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.asarray(
            cv2.warpPerspective(crop, matrix, (COLUMNS, self.row_count), None, flags, borderValue=OUTSIDE_COLOR)
        )
