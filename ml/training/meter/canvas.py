"""An RGBA canvas for drawing meters, and samplers of their typical colors."""

import copy
import math
from collections.abc import Sequence

import cv2
import numpy as np

from ml.affine_frame import angle_to_vector
from ml.arrays import FloatArray, ImageArray
from ml.geometry import Box, Point, get_image_box
from ml.training.random_sampler import RandomSampler
from ml.training.textures import sample_rgb

Color = FloatArray  # RGB, 0 to 255
_SUBPIXEL_BITS = 4


def sample_white(sampler: RandomSampler) -> Color:
    return sample_rgb(sampler, value=(0.72, 0.98))


def sample_black(sampler: RandomSampler) -> Color:
    return sample_rgb(sampler, saturation=(0, 0.3), value=(0.03, 0.24))


def sample_red(sampler: RandomSampler) -> Color:
    return sample_rgb(sampler, (-0.045, sampler.choice([0.02, 0.02, 0.06])), (0.45, 0.92), (0.5, 0.95))


def sample_vivid_color(sampler: RandomSampler) -> Color:
    return sample_red(sampler) if sampler(0.4) else sample_rgb(sampler, (0.1, 0.68), (0.5, 1), (0.4, 0.9))


def sample_contrasting_color(background_color: Color, sampler: RandomSampler) -> Color:
    """Return black for a light `background_color`, and white for a dark one."""
    return sample_black(sampler) if background_color.mean() > 110 else sample_white(sampler)


def make_centered_box(center: Point | FloatArray, width: float, height: float) -> Box:
    return Box(-width / 2, -height / 2, width / 2, height / 2).translate_by(*center)


class Canvas:
    """An RGBA image with antialiased drawing. It is transparent unless it has a `background_color`."""

    def __init__(self, width: int, height: int, background_color: Color | None = None) -> None:
        self.image = np.zeros((height, width, 4), np.uint8)
        if background_color is not None:
            cv2.rectangle(self.image, (0, 0), (width, height), _to_rgba(background_color), cv2.FILLED)

    def copy(self) -> Canvas:
        return copy.deepcopy(self)

    def draw_polygon(self, points: FloatArray | Sequence[Point], fill: Color) -> None:
        cv2.fillPoly(self.image, [_to_fixed_point(points)], _to_rgba(fill), cv2.LINE_AA, _SUBPIXEL_BITS)

    def draw_line(
        self, points: FloatArray | Sequence[Point], color: Color, thickness: float = 1, closed: bool = False
    ) -> None:
        """Draw an antialiased polyline through `points` (N, 2), in pixels. `closed` joins its ends."""
        cv2.polylines(
            self.image,
            [_to_fixed_point(points)],
            closed,
            _to_rgba(color),
            max(round(thickness), 1),
            cv2.LINE_AA,
            _SUBPIXEL_BITS,
        )

    def draw_box(self, box: Box, fill: Color, thickness: float = 0, corner_radius: float = 0) -> None:
        """Draw a rectangle: filled, or as an outline if `thickness` is nonzero."""
        points = compute_box_outline(box, corner_radius)
        self.draw_line(points, fill, thickness, closed=True) if thickness else self.draw_polygon(points, fill)

    def draw_circle(self, center: Point | FloatArray, radius: float, fill: Color, outline_width: float = 0) -> None:
        """Draw a circle: filled, or as an outline if `outline_width` is nonzero."""
        thickness = max(round(outline_width), 1) if outline_width else cv2.FILLED
        fixed_center, fixed_radius = _to_fixed_point(center).tolist(), round(radius * 2**_SUBPIXEL_BITS)
        cv2.circle(self.image, fixed_center, fixed_radius, _to_rgba(fill), thickness, cv2.LINE_AA, _SUBPIXEL_BITS)

    def draw_ring_sector(self, center: Point | FloatArray, radii: Point, angles: Point, fill: Color) -> None:
        """Fill the ring sector between `radii` and between `angles`, in revolutions clockwise from the top."""
        arc = angle_to_vector(np.linspace(*angles, 3 + int(abs(angles[1] - angles[0]) * 60)))
        self.draw_polygon(np.concatenate([arc * radii[0], arc[::-1] * radii[1]]) + center, fill)

    def draw_ticks(
        self, center: Point | FloatArray, radii: Point, angles: FloatArray, color: Color, thickness: float
    ) -> None:
        """Draw a radial tick between `radii` at each of `angles`, in revolutions clockwise from the top."""
        radial, tangential = angle_to_vector(angles), angle_to_vector(angles + 0.25) * max(thickness - 0.8, 0) / 2
        corners = [radial * radii[end] + tangential * sign for end, sign in ((0, -1), (0, 1), (1, 1), (1, -1))]
        cv2.fillPoly(
            self.image,
            list(_to_fixed_point(np.stack(corners, axis=1) + center)),
            _to_rgba(color),
            cv2.LINE_AA,
            _SUBPIXEL_BITS,
        )

    def draw_mask(
        self, mask: ImageArray, box: Box, color: Color, angle_revolutions: float = 0, opacity: float = 1
    ) -> None:
        """Draw the uint8 `mask` in `color`, stretched to `box` and then rotated clockwise about its center."""
        size = max(round(box.width), 1), max(round(box.height), 1)
        alpha = cv2.resize(mask, size, interpolation=cv2.INTER_AREA)
        if angle_revolutions:
            diagonal = math.ceil(math.hypot(*size))
            rotation = cv2.getRotationMatrix2D(((size[0] - 1) / 2, (size[1] - 1) / 2), -360 * angle_revolutions, 1)
            rotation[:, 2] += (diagonal - np.array(size)) / 2
            alpha = cv2.warpAffine(alpha, rotation, (diagonal, diagonal))
        self.paste(np.append(color, 255), box.center, np.asarray(alpha * np.float32(opacity / 255), np.float32))

    def paste(self, source: np.ndarray, center: Point, alpha: FloatArray) -> None:
        """Blend `source` in at `center` with `alpha`. `source` is one RGBA color, or an image of `alpha`'s size."""
        height, width = alpha.shape
        left, top = round(center[0] - (width - 1) / 2), round(center[1] - (height - 1) / 2)
        visible_box = Box(left, top, left + width, top + height).clip_to(get_image_box(self.image))
        if visible_box.area:
            destination, source_slices = (
                self.image[visible_box.to_slices()],
                visible_box.translate_by(-left, -top).to_slices(),
            )
            foreground = (source[source_slices] if source.ndim > 1 else source).astype(np.float32).clip(0, 255)
            destination[:] = destination + (foreground - destination) * alpha[source_slices][..., None]


def compute_box_outline(box: Box, corner_radius: float = 0) -> FloatArray:
    """Return the outline points of `box` with rounded corners, shape (points, 2)."""
    radius = min(corner_radius, box.width / 2, box.height / 2)
    x0, y0, x1, y1 = box.x0 + radius, box.y0 + radius, box.x1 - radius, box.y1 - radius
    corners = np.array([(x1, y0), (x1, y1), (x0, y1), (x0, y0)])
    return np.repeat(corners, 5, axis=0) + radius * _CORNERS if radius else corners


_CORNERS = angle_to_vector((np.arange(4)[:, None] / 4 + np.linspace(0, 0.25, 5)).ravel())


def _to_fixed_point(points: FloatArray | Point | Sequence[Point]) -> np.ndarray:
    """Convert coordinates to OpenCV's fixed-point format."""
    return np.asarray(np.rint(np.asarray(points) * 2**_SUBPIXEL_BITS), np.int32)


def _to_rgba(fill: Color) -> list[float]:
    return [*fill.tolist(), 255]
