"""Computation of the water level from a stored observation and the site's settings."""

import math
from typing import cast

from ml.gauge.level import StaffLevel, compute_level, compute_level_from_marks, is_wet
from ml.gauge.overlay import build_level_shapes, build_staff_outline, get_homography_to_photo
from ml.gauge.refusal import CAMERA_MOVED, NO_WATERLINE, build_refusal
from ml.gauge.schema import ChoiceDetails, GaugeDetails, GaugeObservation, SiteDetails
from ml.gauge.site import GaugeSite
from ml.gauge.staff_assignment import AssignmentResult, StaffAssignment, assign_to_staff
from ml.gauge.styles import STYLES
from ml.measurement import Measurement, Status, format_value

CAMERA_MOVED_WARNING = f"{CAMERA_MOVED.reason} The level was read from the numerals instead."
ADVICE = "Photograph the staff square on and from nearer, with the waterline and two clean numerals in view."
NO_WARNING_BONUS = 0.1
DECIMALS = 3


def solve(observation: GaugeObservation, site: GaugeSite | None = None) -> Measurement:
    """Return the level on the best staff in meters or feet, with its 90% interval, or a refusal."""
    wet_levels = compute_levels(observation, site)
    levels = [level for level in wet_levels if level.is_usable]
    if not levels:
        return build_refusal(observation, site, NO_WATERLINE if wet_levels else None)
    level = select_best_level(levels)
    integer_offset = 0 if level.has_integer_part else -math.floor(round(level.value, DECIMALS))
    assignment_result = (
        assign_to_staff(level, level.value + integer_offset, site, observation.answer) if site else AssignmentResult()
    )
    site_details = _build_site_details(assignment_result, level.value + integer_offset)
    integer_offset += assignment_result.assignment.integer_offset if assignment_result.assignment else 0
    value, low, high = (
        _round_level(level.value + integer_offset + offset)
        for offset in (0, -level.error_bounds[0], level.error_bounds[1])
    )
    if site and assignment_result.assignment:
        derived = site.compute_staff_details(
            value, level.unit, assignment_result.assignment.staff.name, (value - low, high - value)
        )
        site_details.update(cast(SiteDetails, derived))
    warning = " ".join(
        filter(
            None, [CAMERA_MOVED_WARNING if observation.camera_moved else None, level.warning, assignment_result.warning]
        )
    )
    marks = site.get_marks(level.name) if site and level.name is not None else []
    modulo = None if level.has_integer_part or assignment_result.assignment else 1
    shapes = build_level_shapes(
        level, f"{format_value(value, DECIMALS, modulo)} {level.unit}", integer_offset, marks, observation
    )
    return Measurement(
        kind="gauge",
        status=Status.UNSURE if warning else Status.MEASURED,
        reason=warning or None,
        advice=CAMERA_MOVED.advice if observation.camera_moved else ADVICE if level.warning else None,
        value=value,
        unit=level.unit,
        low=low,
        high=high,
        modulo=modulo,
        details={**_build_details(level, observation), **site_details},
        overlay=[*(build_staff_outline(staff) for staff in observation.staffs if staff.axis != level.axis), *shapes],
        models=observation.models,
    )


def _round_level(value: float) -> float:
    """Round `value` to DECIMALS decimal places."""
    return round(value, DECIMALS) + 0  # adding 0 converts -0.0 to 0.0


def compute_levels(
    observation: GaugeObservation, site: GaugeSite | None, *, include_dry: bool = False
) -> list[StaffLevel]:
    """Return the level of each readable staff in water, and of dry staffs too with `include_dry`."""
    mark_levels = [
        compute_level_from_marks(staff, site)
        for staff in observation.marked
        if site and (include_dry or is_wet(staff.foot)) and site.get_marks(staff.name)
    ]
    numeral_levels = (compute_level(staff) for staff in observation.staffs if include_dry or is_wet(staff.foot))
    return mark_levels + list(filter(None, numeral_levels))


def select_best_level(levels: list[StaffLevel]) -> StaffLevel:
    """Return the level with the highest selection score, with a bonus for having no warning."""
    return max(levels, key=lambda level: level.selection_score + NO_WARNING_BONUS * (level.warning is None))


def _build_details(level: StaffLevel, observation: GaugeObservation) -> GaugeDetails:
    """Return the details that do not depend on the staff assignment."""
    x, y, _ = get_homography_to_photo(level, observation) @ (*level.axis.get_point(level.waterline.along), 1)
    numerals = level.numbering.numerals if level.numbering else []
    return {
        "style": level.style,
        "style_title": STYLES[level.style].title if level.style else None,
        "waterline": [round(x, 1), round(y, 1)],
        "numerals": [{"text": text, "agrees": agrees} for _, text, agrees in numerals],
        "camera_moved": observation.camera_moved,
        "camera_shift_px": round(observation.camera.shift_px, 1)
        if observation.camera and level.name is not None
        else None,
    }


def _build_site_details(assignment_result: AssignmentResult, reading: float) -> SiteDetails:
    """Return the assigned staff and elevation, or the choices if the assignment is ambiguous."""

    def round_elevation(assignment: StaffAssignment) -> float | None:
        elevation = assignment.compute_elevation(reading)
        return None if elevation is None else _round_level(elevation)

    if assignment_result.assignment:
        return {
            "staff": assignment_result.assignment.staff.name,
            "elevation": round_elevation(assignment_result.assignment),
        }
    if assignment_result.choices is None:
        return {"staff": None, "elevation": None}
    choices = [
        ChoiceDetails(
            staff=choice.staff.name,
            elevation=round_elevation(choice),
            whole=choice.integer_offset,
            reading=_round_level(reading + choice.integer_offset),
        )
        for choice in assignment_result.choices
    ]
    return {"staff": None, "elevation": None, "choices": choices}
