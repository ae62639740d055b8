"""Draw on a texture in the units of the surface that it covers."""

from collections.abc import Sequence

import cv2
import numpy as np

from ml.arrays import ImageArray
from ml.flood.render.mesh import Material
from ml.geometry import Point

Texel = tuple[int, int, int, int]  # red, green, blue, Material

PAINT: Texel = (255, 255, 255, Material.PAINT)
SEAM: Texel = (110, 110, 110, Material.PAINT)
BLACK: Texel = (16, 16, 17, Material.MATTE)
PLASTIC: Texel = (48, 49, 52, Material.MATTE)
GLASS: Texel = (20, 24, 26, Material.GLASS)
CHROME: Texel = (205, 207, 212, Material.METAL)
HEADLAMP: Texel = (200, 205, 210, Material.LAMP)
TAIL_LAMP: Texel = (150, 14, 16, Material.LAMP)
AMBER: Texel = (215, 120, 20, Material.LAMP)


def make_gray_texel(level: float, material: Material = Material.MATTE) -> Texel:
    return (int(level), int(level), int(level), material)


class TextureCanvas:
    """A texture of `size_px` (width, height) that spans `x_range` and `y_range`, with y pointing up."""

    def __init__(self, size_px: tuple[int, int], x_range: Point, y_range: Point, background: Texel = PAINT) -> None:
        width, height = size_px
        self.texture: ImageArray = np.tile(np.array(background, np.uint8), (height, width, 1))
        self._origin = np.array([x_range[0], y_range[1]])
        self._scale = np.array([width / (x_range[1] - x_range[0]), height / (y_range[0] - y_range[1])])

    def fill_polygon(self, points: Sequence[Point], texel: Texel, *, corner_rounding: float = 0) -> None:
        cv2.fillPoly(self.texture, [self._convert_to_pixels(points, corner_rounding)], texel)

    def draw_polyline(self, points: Sequence[Point], texel: Texel, width_px: int = 1) -> None:
        cv2.polylines(
            self.texture, [self._convert_to_pixels(points, 0)], isClosed=False, color=texel, thickness=width_px
        )

    def fill_rectangle(self, x_range: Point, y_range: Point, texel: Texel, *, corner_rounding: float = 0) -> None:
        (left, right), (low, high) = x_range, y_range
        self.fill_polygon(
            [(left, low), (right, low), (right, high), (left, high)], texel, corner_rounding=corner_rounding
        )

    def fill_ellipse(self, center: Point, radii: Point, texel: Texel) -> None:
        angles = np.linspace(0, 2 * np.pi, 32)
        self.fill_polygon(
            list(zip(center[0] + radii[0] * np.cos(angles), center[1] + radii[1] * np.sin(angles), strict=True)), texel
        )

    def _convert_to_pixels(self, points: Sequence[Point], corner_rounding: float) -> np.ndarray:
        """Return `points` in integer pixels, with `corner_rounding` of each edge cut off at its corners."""
        vertices = (np.array(points) - self._origin) * self._scale
        for cut in (corner_rounding, 0.2) if corner_rounding else ():
            step = (np.roll(vertices, -1, axis=0) - vertices) * cut
            vertices = np.stack([vertices + step, np.roll(vertices, -1, axis=0) - step], axis=1).reshape(-1, 2)
        return np.asarray(vertices.round(), np.int32)
