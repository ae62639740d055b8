"""Overlay shapes for a gauge photo: the staff, its recognized numerals, the fitted scale and the waterline."""

import math
from typing import Literal

import numpy as np

from ml.arrays import FloatArray
from ml.gauge.level import StaffLevel
from ml.gauge.schema import GaugeObservation, Staff
from ml.gauge.site import Mark
from ml.gauge.styles import STYLES, TENTHS_PER_UNIT
from ml.geometry import Point, apply_homography
from ml.overlay import MAIN_TEXT_SIZE_FRACTION, Layer, Shape, round_points

MAX_TICK_COUNT = 60


def build_staff_outline(staff: Staff) -> Shape:
    """Return the secondary outline of a staff that did not provide the reading."""
    return Shape(
        layer="outline",
        form="polygon",
        points=round_points(staff.axis.get_section(*staff.marked).get_corners()),
        main=False,
    )


def get_homography_to_photo(level: StaffLevel, observation: GaugeObservation) -> FloatArray:
    """Return the 3x3 homography from the coordinates of `level` to photo pixels.

    A marked staff's coordinates are in the reference photo. For any other staff this is the identity.
    """
    return np.array(observation.camera.from_reference) if observation.camera and level.name is not None else np.eye(3)


def build_level_shapes(
    level: StaffLevel, text: str, integer_offset: int, marks: list[Mark], observation: GaugeObservation
) -> list[Shape]:
    """Return the overlay shapes for `level`, with `text` as the waterline's caption.

    `integer_offset` (meters or feet) is added to each tick label.
    """
    axis, waterline_position, to_photo = level.axis, level.waterline.along, get_homography_to_photo(level, observation)
    step = STYLES[level.style].numeral_step if level.style else 1
    label_spacing_px = step / TENTHS_PER_UNIT / level.scale.compute_local_rate(waterline_position)
    image_size_px = max(observation.width, observation.height)

    def to_photo_points(*coordinates: tuple[float, float]) -> list[Point]:
        """Convert (pixels down the axis, band widths right of the axis) pairs to photo points."""
        points = [
            axis.get_point(position) + axis.right * band_offset * axis.interpolate_width(position)
            for position, band_offset in coordinates
        ]
        return round_points(apply_homography(to_photo, np.array(points)))

    def build_label(layer: Layer, label: str, position: float, side: Literal[-1, 1]) -> Shape:
        """Return a text shape at `position`, left (`side` -1) or right (`side` 1) of the staff."""
        ((x, y),), size = (
            to_photo_points((position, 0.85 * side)),
            round(min(0.7 * label_spacing_px, MAIN_TEXT_SIZE_FRACTION * image_size_px), 1),
        )
        length = 0.5 * size * len(label)
        anchor = [(max(x, length) if side < 0 else min(x, observation.width - length), y)]
        return Shape(layer=layer, form="text", points=anchor, text=label, main=False, side=side, most_text_px=size)

    top = min(level.scale_span[0], waterline_position - axis.width)
    shapes = [
        Shape(
            layer="outline",
            form="polygon",
            points=to_photo_points((top, -0.5), (top, 0.5), (waterline_position, 0.5), (waterline_position, -0.5)),
        )
    ]
    ticks = range(math.ceil(level.value * TENTHS_PER_UNIT), math.floor(level.scale(top) * TENTHS_PER_UNIT) + 1)
    for tick in ticks[:: max(len(ticks) // MAX_TICK_COUNT + 1, round(step))]:
        position = level.scale.find_position(tick / TENTHS_PER_UNIT)
        shapes.append(
            Shape(layer="scale", form="line", points=to_photo_points((position, 0.1), (position, 0.75)), main=False)
        )
        shapes.append(build_label("scale", f"{tick / TENTHS_PER_UNIT + integer_offset:.1f}", position, 1))
    for numeral, numeral_text, agrees in level.numbering.numerals if level.numbering else ():
        shapes.append(build_label("label", numeral_text if agrees else f"({numeral_text})", numeral.along, -1))
    for mark in marks:
        if (position := float(axis.project_points((mark.x, mark.y)))) < waterline_position:
            shapes.append(build_label("label", f"{round(mark.value, 3):g}", position, -1))
    ((x, y),), size = (
        to_photo_points((waterline_position + 0.5 * axis.width, 0)),
        MAIN_TEXT_SIZE_FRACTION * image_size_px,
    )
    caption_anchor = [
        (min(max(x, 2.2 * size), observation.width - 2.2 * size), min(y + size, observation.height - size / 4))
    ]
    return [
        *shapes,
        Shape(
            layer="waterline",
            form="line",
            points=to_photo_points((waterline_position, -0.75), (waterline_position, 0.75)),
        ),
        Shape(layer="waterline", form="text", points=caption_anchor, text=text),
    ]
