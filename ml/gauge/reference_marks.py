"""Calibration of one staff from a site's marks and reference photo, independent of any frame."""

import math
from dataclasses import dataclass

import numpy as np

from ml.errors import BadInputError
from ml.gauge.axis_refinement import Centerline, trace_centerline
from ml.gauge.level import CONFIDENT_AGREEMENT, compute_level
from ml.gauge.profile import StaffReader
from ml.gauge.reader_network import TENTH_ROWS
from ml.gauge.scale import Scale, fit_marks
from ml.gauge.schema import Staff
from ml.gauge.site import GaugeSite, SiteStaff, build_axis_from_marks, fit_scale_to_marks
from ml.gauge.staff_reader import read_staff
from ml.gauge.strip import Axis
from ml.gauge.styles import CM_PER_UNIT, STYLES, TENTHS_PER_UNIT
from ml.media.image import Photo

DEFAULT_BAND_WIDTH_CM = 10  # the width analyzed on a post or wall that has no graduations
SEARCH_MARGIN_CM = 60  # the search range past the outer marks, unless the site specifies the staff's ends
REFINEMENT_ROWS = 256
_SCALE_RELATIVE_TOLERANCE = 0.04
_MIN_BAND_WIDTH_PX = 8


@dataclass(frozen=True)
class StaffCalibration:
    """The geometry of a marked staff, in the reference photo's original pixels."""

    name: str
    axis: Axis  # through the marks
    search_axis: Axis  # the section searched for the waterline
    bend: float | None
    rows_per_px: float
    numeral_scale: tuple[Centerline, Scale] | None  # the scale from the staff's numerals, if they are legible


def calibrate_staff(site: GaugeSite, staff: SiteStaff, reference: Photo, reader: StaffReader) -> StaffCalibration:
    """Return the calibration of `staff`.

    Raise BadInputError if a mark is outside the reference photo. Legible graduations that agree with the marks supply
    the band's width and the perspective.
    """
    marks, cm_per_unit, header = site.get_marks(staff.name), CM_PER_UNIT[site.unit], reference.header
    if outside_marks := [mark for mark in marks if mark.x > header.width or mark.y > header.height]:
        size = f"{header.width} x {header.height}"
        raise BadInputError(
            f"The site's mark at {outside_marks[0].value:g} is outside its reference photo, which is {size}."
        )
    span_cm = (marks[0].value - marks[-1].value) * cm_per_unit
    px_per_cm = build_axis_from_marks(marks, 1).length / span_cm
    axis = band = build_axis_from_marks(marks, max(DEFAULT_BAND_WIDTH_CM * px_per_cm, _MIN_BAND_WIDTH_PX))
    bend, tenth_px, numeral_scale = None, 10 * px_per_cm, None
    if observed := _read_reference_staff(axis, reference, reader):
        positions = np.linspace(0, axis.length, 9)
        tenths = observed.tenths(
            observed.axis.project_points(np.array([axis.get_point(position) for position in positions]))
        )
        tenth_count = float(tenths[0] - tenths[-1])
        if math.isclose(
            tenth_count / TENTHS_PER_UNIT * CM_PER_UNIT[STYLES[observed.style].unit],
            span_cm,
            rel_tol=_SCALE_RELATIVE_TOLERANCE,
        ):
            band, bend, tenth_px = observed.axis, fit_marks(positions, tenths).bend, axis.length / tenth_count
            level = compute_level(observed)
            numeral_scale = (Centerline(band, tenth_px), level.scale) if level and not level.scale_warning else None
    lowest, highest = marks[-1].value - SEARCH_MARGIN_CM / cm_per_unit, marks[0].value + SEARCH_MARGIN_CM / cm_per_unit
    if staff.highest is not None:
        lowest, highest = min(staff.lowest, marks[-1].value), max(staff.highest, marks[0].value)
    scale, frame_px = fit_scale_to_marks(marks, axis, bend), math.hypot(header.width, header.height)
    end_positions = (float(np.clip(scale.find_position(value), -frame_px, frame_px)) for value in (highest, lowest))
    top, bottom = (float(band.project_points(axis.get_point(position))) for position in end_positions)
    search_axis = _clip_to_image_height(
        band.get_section(top - tenth_px, bottom + 3 * tenth_px), header.height, 2 * tenth_px
    )
    return StaffCalibration(
        staff.name, build_axis_from_marks(marks, band.width), search_axis, bend, TENTH_ROWS / tenth_px, numeral_scale
    )


def _read_reference_staff(axis: Axis, reference: Photo, reader: StaffReader) -> Staff | None:
    """Return the staff near `axis` in original pixels, or None unless its graduations fit a scale well."""
    to_original = reference.homography_to_original
    centerline = trace_centerline(reader, reference.image, axis.apply_homography(np.linalg.inv(to_original)))
    observed = read_staff(reader, reference.image, centerline) if centerline else None
    return observed.scale_to_original(to_original) if observed and observed.agreement > CONFIDENT_AGREEMENT else None


def _clip_to_image_height(axis: Axis, height: int, margin_px: float) -> Axis:
    """Return the section of `axis` that is within `margin_px` of the image rows 0 to `height`."""
    top, bottom = ((y - axis.top[1]) / axis.down[1] for y in (-margin_px, height + margin_px))
    return axis.get_section(max(top, 0), min(bottom, axis.length))
