"""Assignment of a reading to one of a site's staffs and to a whole meter or foot."""

import math
from dataclasses import dataclass

from ml.gauge.level import StaffLevel
from ml.gauge.schema import StaffChoice
from ml.gauge.site import GaugeSite, SiteStaff

END_TOLERANCE = 0.02  # in meters or feet: measurement error can put a reading past a staff's end
MAX_CHOICES = 24
UNIT_NAMES = {"m": "metres", "ft": "feet"}
AMBIGUOUS_INTEGER_WARNING = "The staff shows no whole {}, and the site leaves more than one possible."
AMBIGUOUS_STAFF_WARNING = "More than one of the site's staffs can show this reading."
OUT_OF_RANGE_WARNING = "None of the site's staffs can show this reading."
UNIT_MISMATCH_WARNING = "The staff was read in {}, but the site is set up in {}."


@dataclass(frozen=True)
class StaffAssignment:
    """A site's staff and the integer offset that puts a reading within its range."""

    staff: SiteStaff
    integer_offset: int  # meters or feet to add to the reading

    def compute_elevation(self, reading: float) -> float | None:
        """Return the elevation of `reading` in the site's unit, or None if the staff has no base elevation."""
        return None if self.staff.base_elevation is None else self.staff.base_elevation + reading + self.integer_offset


@dataclass(frozen=True)
class AssignmentResult:
    """A unique assignment, or a warning with any candidate assignments."""

    assignment: StaffAssignment | None = None
    warning: str | None = None
    choices: list[StaffAssignment] | None = None  # set when a reviewer must choose; empty if too many to list


def assign_to_staff(level: StaffLevel, reading: float, site: GaugeSite, answer: StaffChoice | None) -> AssignmentResult:
    """Return the staff of `site` that can show `reading`, or a warning if there is not exactly one.

    A reviewer's `answer` resolves an ambiguity.
    """
    staffs_by_name = {staff.name: staff for staff in site.staffs}
    if level.name is not None:
        return AssignmentResult(StaffAssignment(staffs_by_name[level.name], 0))
    if level.unit != site.unit:
        return AssignmentResult(warning=UNIT_MISMATCH_WARNING.format(UNIT_NAMES[level.unit], UNIT_NAMES[site.unit]))
    if answer and answer.staff in staffs_by_name:
        return AssignmentResult(
            StaffAssignment(staffs_by_name[answer.staff], 0 if level.has_integer_part else answer.whole)
        )
    ambiguity_warning = (
        AMBIGUOUS_STAFF_WARNING if level.has_integer_part else AMBIGUOUS_INTEGER_WARNING.format(UNIT_NAMES[level.unit])
    )
    if not level.has_integer_part and any(staff.highest is None for staff in site.staffs):
        return AssignmentResult(warning=ambiguity_warning, choices=[])
    # Overlapping staffs that give the same elevation count as one choice.
    unique_assignments: dict[tuple[str, float], StaffAssignment] = {}
    for staff in site.staffs:
        for integer_offset in _list_integer_offsets(staff, reading, level.has_integer_part):
            unique_assignments.setdefault(
                _get_deduplication_key(StaffAssignment(staff, integer_offset), reading),
                StaffAssignment(staff, integer_offset),
            )
    choices = list(unique_assignments.values())
    if len(choices) > 1:
        return AssignmentResult(warning=ambiguity_warning, choices=choices if len(choices) <= MAX_CHOICES else [])
    return AssignmentResult(choices[0]) if choices else AssignmentResult(warning=OUT_OF_RANGE_WARNING)


def _list_integer_offsets(staff: SiteStaff, reading: float, has_integer_part: bool) -> range:
    """Return the integer offsets that put `reading` within the range of `staff`."""
    if staff.highest is None:
        return range(1)
    min_offset = math.ceil(staff.lowest - END_TOLERANCE - reading)
    max_offset = math.floor(staff.highest + END_TOLERANCE - reading)
    return (
        range(max(min_offset, 0), min(max_offset, 0) + 1)
        if has_integer_part
        else range(min_offset, max_offset + 1)[: MAX_CHOICES + 1]
    )


def _get_deduplication_key(assignment: StaffAssignment, reading: float) -> tuple[str, float]:
    """Return a key that is equal for assignments that give the same result."""
    elevation = assignment.compute_elevation(reading)
    return (assignment.staff.name, assignment.integer_offset) if elevation is None else ("", round(elevation, 3))
