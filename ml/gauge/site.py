"""Settings of a gauging site: its staffs, its rating and, for a fixed camera, the marks on its reference photo."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, model_validator

from ml.gauge.rating import Rating
from ml.gauge.scale import Scale, fit_marks
from ml.gauge.strip import Axis
from ml.gauge.styles import Unit
from ml.measurement import SiteSettings

MIN_MARK_DISTANCE_PX = 10
MAX_MARK_RESIDUAL = 0.03  # as a fraction of the value range between the outer marks
MIN_TILT_COSINE = 0.2  # cosine of the staff's angle from vertical in the photo
MAX_STAFFS = 20
MAX_MARKS = 100


class SiteStaff(BaseModel, frozen=True, extra="forbid", str_strip_whitespace=True, coerce_numbers_to_str=True):
    """One staff gauge of a site. Lengths are in the site's unit."""

    name: str = Field("", max_length=50)
    base_elevation: FiniteFloat | None = None  # elevation of the staff's zero
    lowest: FiniteFloat = Field(0, ge=-1000, le=10_000)  # `lowest` and `highest` are the readings at the staff's ends
    highest: FiniteFloat | None = Field(None, ge=-1000, le=10_000)

    @model_validator(mode="after")
    def _validate_range(self) -> Self:
        if self.highest is not None and self.highest <= self.lowest:
            raise ValueError("a staff's highest reading must be above its lowest")
        return self


class Mark(BaseModel, frozen=True, extra="forbid", str_strip_whitespace=True, coerce_numbers_to_str=True):
    """A pixel position in the reference photo and the staff reading there."""

    x: FiniteFloat = Field(ge=0)
    y: FiniteFloat = Field(ge=0)
    value: FiniteFloat
    staff: str = ""  # the staff's name; optional if the site has only one


class GaugeSite(SiteSettings, frozen=True):
    """The settings of a staff gauge site."""

    kind: Literal["gauge"] = "gauge"
    unit: Unit = "m"
    staffs: list[SiteStaff] = Field([SiteStaff()], min_length=1, max_length=MAX_STAFFS)
    marks: list[Mark] = Field([], max_length=MAX_MARKS)
    rating: Rating | None = None

    def get_observation_inputs(self) -> object:
        """Return the reference photo and the names of the marked staffs, or None without a reference photo."""
        return self.reference and (self.reference, [staff.name for staff in self.staffs if self.get_marks(staff.name)])

    def compute_derived_details(self, value: float, unit: str, details: Mapping[str, Any]) -> dict[str, Any]:
        """Return the staff name, elevation and discharge fields for `value` on the staff that `details` names."""
        return self.compute_staff_details(value, unit, details.get("staff"))

    def compute_staff_details(
        self, value: float, unit: str, staff: str | None, interval_margins: tuple[float, float] = (0, 0)
    ) -> dict[str, Any]:
        """Return the staff name, elevation and discharge fields for the reading `value`.

        `interval_margins` is the distance from `value` down and up to the bounds of its interval.
        """
        matching_staffs = [candidate for candidate in self.staffs if candidate.name == staff or len(self.staffs) == 1]
        if unit != self.unit or not matching_staffs:
            return {"staff": staff, "elevation": None}
        base_elevation = matching_staffs[0].base_elevation
        details = {
            "staff": matching_staffs[0].name,
            "elevation": None if base_elevation is None else round(base_elevation + value, 3) + 0,
        }
        stage = (
            value
            if self.rating and self.rating.stage == "reading"
            else None
            if base_elevation is None
            else base_elevation + value
        )
        return details | (
            self.rating.compute_discharge_details(stage, *interval_margins) if self.rating and stage is not None else {}
        )

    def get_marks(self, staff: str) -> list[Mark]:
        """Return the marks on the staff named `staff`, in descending order of value."""
        staff_marks = (mark for mark in self.marks if mark.staff == staff or (len(self.staffs) == 1 and not mark.staff))
        return sorted(staff_marks, key=lambda mark: -mark.value)

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        """Raise ValueError if the staffs, rating, marks and reference photo contradict each other."""
        names = [staff.name for staff in self.staffs]
        if len(names) > 1 and (len(set(names)) < len(names) or "" in names):
            raise ValueError("each of several staffs needs a name of its own")
        if (
            self.rating
            and self.rating.stage == "elevation"
            and any(staff.base_elevation is None for staff in self.staffs)
        ):
            raise ValueError("a rating table of elevations needs the elevation of each staff's zero")
        if self.rating and self.rating.stage == "reading" and len({staff.base_elevation for staff in self.staffs}) > 1:
            raise ValueError("staffs with different zeros need a rating table of elevations")
        if bool(self.marks) != bool(self.reference):
            raise ValueError("a fixed camera needs both a reference photo and marks on it")
        for mark in self.marks:
            if not any(mark in self.get_marks(name) for name in names):
                raise ValueError(f"the mark at {mark.value:g} must name one of the site's staffs")
        for name in names:
            if marks := self.get_marks(name):
                _validate_marks(marks)
        return self


def build_axis_from_marks(marks: list[Mark], width_px: float) -> Axis:
    """Return the staff axis from the first (highest) to the last of `marks`, with constant width `width_px`."""
    return Axis((marks[0].x, marks[0].y), (marks[-1].x, marks[-1].y), width_px, width_px)


def fit_scale_to_marks(marks: list[Mark], axis: Axis, bend: float | None = None) -> Scale:
    """Fit the mapping from position along `axis` to staff reading through `marks`."""
    axial_positions = axis.project_points(np.array([(mark.x, mark.y) for mark in marks]))
    return fit_marks(axial_positions, np.array([mark.value for mark in marks]), bend or 0)


def _validate_marks(marks: list[Mark]) -> None:
    """Raise ValueError unless one staff's `marks`, in descending order, lie on a straight, roughly vertical scale."""
    if len(marks) < 2:
        raise ValueError("a marked staff needs two marks or more")
    values, axis = [mark.value for mark in marks], build_axis_from_marks(marks, 1)
    if len(set(values)) < len(values):
        raise ValueError("two marks on one staff have the same value")
    if axis.length < MIN_MARK_DISTANCE_PX:
        raise ValueError(f"a staff's marks must be at least {MIN_MARK_DISTANCE_PX} pixels apart")
    if axis.down[1] < MIN_TILT_COSINE:
        raise ValueError("a staff's marks must stand above one another, with the highest value on top")
    points = np.array([(mark.x, mark.y) for mark in marks])
    residuals = np.abs(fit_scale_to_marks(marks, axis)(axis.project_points(points)) - values) / (values[0] - values[-1])
    if residuals.max() > MAX_MARK_RESIDUAL or np.abs(axis.compute_lateral_offsets(points)).max() > 0.15 * axis.length:
        raise ValueError("a staff's marks do not lie on one straight scale; check each one's place and value")
