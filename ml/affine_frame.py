"""Affine coordinate frames in an image, and rectified crops taken at them."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from ml.arrays import FloatArray, ImageArray
from ml.geometry import Box, Point, apply_homography, get_image_box


class Frame(NamedTuple):
    """An origin and two basis vectors, in pixels. The unit is a digit's pitch and height, or a dial's radius."""

    center: Point
    right: Point
    down: Point

    @classmethod
    def from_matrix(cls, matrix: FloatArray) -> Frame:
        """Return the frame of a 2x3 or 3x3 affine matrix."""
        right, down, center = ((x, y) for x, y in matrix[:2].T.tolist())
        return cls(center, right, down)

    @classmethod
    def from_size(cls, center: Point, width: float, height: float) -> Frame:
        """Return an axis-aligned frame whose units are `width` and `height`."""
        return cls(center, (width, 0), (0, height))

    @property
    def matrix(self) -> FloatArray:
        return np.array([*np.transpose([self.right, self.down, self.center]), (0, 0, 1)], float)

    @property
    def size(self) -> float:
        """The geometric mean size of a unit: the square root of its area."""
        return math.sqrt(abs(self.right[0] * self.down[1] - self.right[1] * self.down[0]))

    @property
    def angle(self) -> float:
        """The direction of `right`, in radians clockwise from the x axis."""
        return math.atan2(self.right[1], self.right[0])

    def to_image(self, local_points: FloatArray | Point | list[Point]) -> FloatArray:
        """Convert points of shape (..., 2) from frame units to image pixels."""
        return apply_homography(self.matrix, np.asarray(local_points, float))

    def to_local(self, points: FloatArray | Point | list[Point]) -> FloatArray:
        """Convert points of shape (..., 2) from image pixels to frame units."""
        return apply_homography(np.linalg.inv(self.matrix), np.asarray(points, float))

    def get_corners(self, half_width: float = 0.5, half_height: float = 0.5) -> FloatArray:
        """Return a centered rectangle's corners in image pixels, shape (4, 2), clockwise from the top left."""
        return self.to_image(np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (half_width, half_height))

    def make_subframe(self, center: Point = (0, 0), width: float = 1, height: float = 1, angle: float = 0) -> Frame:
        """Return a frame specified in this frame's units, rotated clockwise by `angle` radians."""
        cos, sin = math.cos(angle), math.sin(angle)
        return Frame(center, (width * cos, width * sin), (-height * sin, height * cos)).transform(self.matrix)

    def transform(self, homography: FloatArray) -> Frame:
        """Return this frame mapped through the 3x3 `homography`, linearized at its center."""
        center, *ends = apply_homography(homography, self.to_image([(0, 0), (0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5)]))
        return Frame.from_matrix(np.transpose([ends[0] - ends[1], ends[2] - ends[3], center]))

    def crop_image(self, image: ImageArray, unit_px: Point, size: tuple[int, int]) -> ImageArray:
        """Return a rectified crop of `size` (width, height) centered on the frame, at `unit_px` pixels per unit."""
        return warp_image(image, self.matrix @ build_crop_matrix(unit_px, size), size)


def build_crop_matrix(unit_px: Point, size: tuple[int, int]) -> FloatArray:
    """Return the 3x3 matrix from the pixels of a centered crop of `size` to frame units."""
    (x, y), (width, height) = unit_px, size
    return np.array([(1 / x, 0, (1 - width) / 2 / x), (0, 1 / y, (1 - height) / 2 / y), (0, 0, 1)])


def angle_to_vector(angle_revolutions: FloatArray | float) -> FloatArray:
    """Return unit vectors, shape (..., 2), at angles in revolutions clockwise from straight up."""
    return np.stack([np.sin(2 * np.pi * angle_revolutions), -np.cos(2 * np.pi * angle_revolutions)], axis=-1)


def vector_to_angle(vectors: FloatArray) -> FloatArray:
    """Return the angles of `vectors` in revolutions clockwise from straight up, from 0 to 1."""
    return np.asarray(np.arctan2(vectors[..., 0], -vectors[..., 1]) / (2 * np.pi) % 1)


def warp_image(
    image: ImageArray, to_source: FloatArray, size: tuple[int, int], border: int = cv2.BORDER_REPLICATE
) -> ImageArray:
    """Return an image of `size` sampled through `to_source`, the homography from output to source pixels.

    A much finer source is downscaled first, so that thin strokes are not lost to aliasing.
    """
    outline = Frame.from_size((size[0] / 2, size[1] / 2), *size)
    downscale = int(outline.transform(to_source).size / outline.size + 0.4)
    corners = apply_homography(to_source, outline.get_corners())
    source_box = Box(*corners.min(axis=0) - downscale, *corners.max(axis=0) + 2 * downscale).clip_to(
        get_image_box(image)
    )
    if downscale > 1 and min(source_box.width, source_box.height) > downscale:
        rows, columns = source_box.to_slices()
        width, height = int(source_box.width // downscale), int(source_box.height // downscale)
        image = image[rows, columns][: height * downscale, : width * downscale]
        image = np.asarray(cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA), np.uint8)
        origin = (columns.start + (downscale - 1) / 2, rows.start + (downscale - 1) / 2)
        to_source = np.linalg.inv(Frame.from_size(origin, downscale, downscale).matrix) @ to_source
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpPerspective(image, to_source, size, flags=flags, borderMode=border), np.uint8)
