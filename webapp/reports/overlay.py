"""The shapes that the private link draws over the reporter's photo."""

from dataclasses import dataclass

from ml.geometry import Point
from ml.measurement import Measurement
from ml.overlay import Shape
from webapp.submissions.models import Media

FONT_SIZE_FRACTION = 0.05  # of the photo's width, at which the longest label spans two thirds of it


@dataclass(frozen=True)
class Overlay:
    """The shapes, and the position and size of the depth label, in photo pixels."""

    shapes: list[Shape]
    label_position: Point
    label_anchor: str  # an SVG text-anchor
    font_size_px: float


def build_overlay(measurement: Measurement, photo: Media) -> Overlay | None:
    """Return the outline and waterline of the vehicle that gave the depth, or None if `measurement` has neither.

    The stored labels are left out, as the page writes the depth in the visitor's language and units.
    """
    shapes = [shape for shape in measurement.overlay if shape.main and shape.form != "text" and shape.points]
    if not shapes:
        return None
    xs, ys = zip(*(point for shape in shapes for point in shape.points), strict=True)
    font_size_px, center_x = FONT_SIZE_FRACTION * photo.width, (min(xs) + max(xs)) / 2
    if center_x < photo.width / 3:
        x, anchor = max(min(xs), font_size_px / 4), "start"
    elif center_x > photo.width * 2 / 3:
        x, anchor = min(max(xs), photo.width - font_size_px / 4), "end"
    else:
        x, anchor = center_x, "middle"
    return Overlay(shapes, (x, max(min(ys) - font_size_px / 2, 1.2 * font_size_px)), anchor, font_size_px)
