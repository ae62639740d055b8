"""Draws antialiased, translucent shapes on an image. Pixel (0, 0) spans 0 to 1."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import cv2
import numpy as np

from ml.arrays import FloatArray, ImageArray

_FRACTIONAL_BITS = 4  # of OpenCV's fixed-point coordinates


def _to_fixed_point(points: FloatArray) -> np.ndarray:
    """Convert `points` to OpenCV's fixed-point coordinates, in which pixel centers are integers."""
    return np.asarray(np.rint((points - 0.5).clip(-30_000, 30_000) * 2**_FRACTIONAL_BITS), np.int32)


class VectorCanvas:
    """A uint8 image to draw on. Colors are RGB from 0 to 255, and coordinates are in pixels."""

    def __init__(self, image: ImageArray) -> None:
        self.image = image

    @property
    def size(self) -> tuple[int, int]:
        """The (width, height) in pixels."""
        return self.image.shape[1], self.image.shape[0]

    @contextmanager
    def with_opacity(self, opacity: float) -> Iterator[None]:
        """Blend everything that is drawn inside the block at `opacity` (0 to 1)."""
        background = self.image.copy()
        yield
        cv2.addWeighted(self.image, opacity, background, 1 - opacity, 0, self.image)

    @contextmanager
    def with_clip_mask(self, mask: ImageArray) -> Iterator[None]:
        """Clip everything that is drawn inside the block to `mask` (0 to 255)."""
        background = self.image.copy()
        yield
        self.image, foreground = background, self.image
        self.blend_image(foreground, mask)

    def blend_image(self, image: ImageArray, mask: ImageArray, opacity: float = 1) -> None:
        """Composite `image` over the canvas, with `mask` (0 to 255) times `opacity` as its alpha."""
        alpha = mask * np.float32(opacity / 255)
        self.image = np.asarray(cv2.blendLinear(image, self.image, alpha, 1 - alpha), np.uint8)

    def rasterize_mask(self, polygons: Iterable[FloatArray]) -> ImageArray:
        """Return the antialiased coverage of `polygons` as a canvas-sized uint8 mask."""
        canvas = VectorCanvas(np.zeros(self.image.shape[:2], np.uint8))
        for polygon in polygons:
            canvas.fill_polygon(polygon, np.full(3, 255.0))
        return canvas.image

    def fill_polygon(self, polygon: FloatArray, color: FloatArray) -> None:
        cv2.fillPoly(self.image, [_to_fixed_point(polygon)], color.tolist(), cv2.LINE_AA, _FRACTIONAL_BITS)

    def draw_polyline(self, points: FloatArray, color: FloatArray, width: float = 1) -> None:
        """Draw an open, antialiased polyline through `points` (N, 2). Coordinates and `width` are in pixels."""
        cv2.polylines(
            self.image,
            [_to_fixed_point(points)],
            False,
            color.tolist(),
            max(round(width), 1),
            cv2.LINE_AA,
            _FRACTIONAL_BITS,
        )

    def draw_circle(self, center: FloatArray, radius: float, color: FloatArray, *, hollow: bool = False) -> None:
        """Draw a filled circle, or a 1 px outline if `hollow`."""
        fixed_center, fixed_radius = _to_fixed_point(center).tolist(), round(radius * 2**_FRACTIONAL_BITS)
        cv2.circle(
            self.image,
            fixed_center,
            fixed_radius,
            color.tolist(),
            1 if hollow else cv2.FILLED,
            cv2.LINE_AA,
            _FRACTIONAL_BITS,
        )
