"""The water level on one staff, with its 90% interval and warnings."""

import math
from dataclasses import dataclass

from ml.gauge.numeral_voting import Numbering, resolve_numbering
from ml.gauge.scale import Scale
from ml.gauge.schema import MarkedStaff, Staff, WaterlineEstimate
from ml.gauge.site import GaugeSite, fit_scale_to_marks
from ml.gauge.strip import Axis
from ml.gauge.styles import CM_PER_UNIT, STYLES, TENTHS_PER_UNIT, StyleName, Unit

# Each pair is the threshold for returning a reading, then for trusting it. Except for agreement, the first was tuned
# on 660 generated scenes, among values that reject no correct reading of a real photo.
MIN_WATER_PROBABILITY, CONFIDENT_WATER_PROBABILITY = 0.65, 0.8
MIN_AGREEMENT, CONFIDENT_AGREEMENT = 0.6, 0.85
MIN_CLARITY, CONFIDENT_CLARITY = 20, 28
MIN_NUMBERING_PROBABILITY, CONFIDENT_NUMBERING_PROBABILITY = 0.8, 0.97
MAX_INTERVAL_WIDTH_CM, CONFIDENT_ERROR_BOUND_CM = 30, 4  # the total width, and the wider side
MAX_HIDDEN_CM = 4
PLATE_END_CM = 1.5
CONFIDENT_WATER_PROBABILITY_AT_PLATE_END = 0.97  # a dry plate also ends there, so more evidence is needed
SCALE_ERROR_CM = 0.4  # half of a 90% interval, on legible graduations
EXTRAPOLATION_ERROR = 0.04  # as a fraction of the distance beyond the legible graduations
UNKNOWN_PERSPECTIVE_ERROR = 0.12  # the typical foreshortening of a staff seen from several meters away and well above

UNCLEAR_WATERLINE_WARNING = (
    "The waterline is unclear: dirt, a reflection or clear water makes more than one line possible."
)
FAR_FROM_SCALE_WARNING = "The water is too far from the marks that fix the scale."
POSSIBLY_DRY_WARNING = "It is not certain that the staff stands in water here."
UNCLEAR_NUMERALS_WARNING = "The numerals are hard to read, so the reading may be off by a whole step between numerals."
UNEVEN_GRADUATIONS_WARNING = "The graduations are faint, or do not lie evenly on one scale."
UNREADABLE_INTEGER_WARNING = "The staff has a whole number on it, but that could not be read."
HIDDEN_NUMERALS_WARNING = "The lowest numerals are hidden, so the scale was carried on down to the water."
UNCONFIRMED_STYLE_WARNING = "Which edge of a numeral marks its value is not confirmed for this style of staff."


@dataclass(frozen=True)
class StaffLevel:
    """A staff's waterline and scale, which together give a reading in `unit`."""

    axis: Axis
    waterline: WaterlineEstimate
    scale: Scale
    unit: Unit
    scale_span: tuple[float, float]  # the top and bottom axis positions between which the scale was observed
    name: str | None = None  # of the site's staff, if its marks define the scale; otherwise the next three are set
    style: StyleName | None = None
    numbering: Numbering | None = None
    scale_warning: str | None = None
    other_warning: str | None = None
    has_perspective: bool = True

    @property
    def value(self) -> float:
        """The scale's value at the waterline, in `unit`."""
        return self.scale(self.waterline.along)

    @property
    def has_integer_part(self) -> bool:
        """Whether `value` includes whole meters or feet. If not, it is valid only modulo 1."""
        return self.numbering is None or self.numbering.has_integer_part

    @property
    def selection_score(self) -> float:
        """A ranking score from 0 to 1, high if this is likely both a real staff and in water."""
        if self.numbering is None:
            return self.waterline.water
        agreeing_count = sum(agrees for _, _, agrees in self.numbering.numerals)
        return self.waterline.water**2 * self.numbering.probability * (1 - 0.5**agreeing_count)

    @property
    def error_bounds(self) -> tuple[float, float]:
        """The distances from `value` to the lower and upper ends of its 90% interval, in `unit`."""
        position = self.waterline.along
        extrapolation_distance = max(
            self.scale(self.scale_span[1]) - self.value, self.value - self.scale(self.scale_span[0]), 0
        )
        scale_error = SCALE_ERROR_CM / CM_PER_UNIT[self.unit] + EXTRAPOLATION_ERROR * extrapolation_distance
        if not self.has_perspective:
            top, bottom = (self.scale(end) for end in self.scale_span)
            scale_error += UNKNOWN_PERSPECTIVE_ERROR * abs((top - self.value) * (bottom - self.value)) / (top - bottom)
        low, high = (
            self.scale(position + offset) - self.value for offset in (self.waterline.below, -self.waterline.above)
        )
        return math.hypot(low, scale_error), math.hypot(high, scale_error)

    @property
    def is_usable(self) -> bool:
        """Whether the 90% interval is narrow enough to report."""
        return sum(self.error_bounds) * CM_PER_UNIT[self.unit] < MAX_INTERVAL_WIDTH_CM

    @property
    def is_at_plate_end(self) -> bool:
        """Whether the waterline is at a plate's end: any whole meter on a metric staff, or zero on other staffs."""
        end = round(self.value) if self.unit == "m" else 0
        return self.numbering is not None and abs(self.value - end) * CM_PER_UNIT[self.unit] < PLATE_END_CM

    @property
    def warning(self) -> str | None:
        """The highest-priority reason not to trust the reading, or None."""
        max_error = CONFIDENT_ERROR_BOUND_CM / CM_PER_UNIT[self.unit]
        warnings = {
            POSSIBLY_DRY_WARNING: self.waterline.water
            < (CONFIDENT_WATER_PROBABILITY_AT_PLATE_END if self.is_at_plate_end else CONFIDENT_WATER_PROBABILITY),
            UNCLEAR_WATERLINE_WARNING: max(self.waterline.above, self.waterline.below)
            * self.scale.compute_local_rate(self.waterline.along)
            > max_error,
            FAR_FROM_SCALE_WARNING: max(self.error_bounds) > max_error,
        }
        return self.scale_warning or _get_first_warning(warnings) or self.other_warning


def _get_first_warning(warnings: dict[str, bool]) -> str | None:
    """Return the first message in `warnings` whose condition is true, or None."""
    return next((reason for reason, applies in warnings.items() if applies), None)


def is_wet(waterline: WaterlineEstimate) -> bool:
    """Return whether the staff's visible part probably ends in water."""
    return waterline.water > MIN_WATER_PROBABILITY


def compute_level(staff: Staff) -> StaffLevel | None:
    """Return the level from the staff's graduations and numerals, or None if they are illegible."""
    numbering, style = resolve_numbering(staff), STYLES[staff.style]
    if (
        numbering.probability < MIN_NUMBERING_PROBABILITY
        or staff.agreement < MIN_AGREEMENT
        or staff.clearness < MIN_CLARITY
    ):
        return None
    lowest_numeral_position = max((numeral.along for numeral, _, _ in numbering.numerals), default=0)
    # The distance to the next numeral's expected position does not count as hidden.
    hidden_length = (
        numbering.scale(lowest_numeral_position)
        - numbering.scale(staff.foot.along)
        - max(style.numeral_step, 1) / TENTHS_PER_UNIT
    )
    has_long_numeral = any(numeral.has_integer_part for numeral in staff.numerals)
    scale_warnings = {
        UNCLEAR_NUMERALS_WARNING: numbering.probability < CONFIDENT_NUMBERING_PROBABILITY,
        UNEVEN_GRADUATIONS_WARNING: staff.agreement < CONFIDENT_AGREEMENT or staff.clearness < CONFIDENT_CLARITY,
        UNCONFIRMED_STYLE_WARNING: not style.rule_is_confirmed,
    }
    other_warnings = {
        UNREADABLE_INTEGER_WARNING: style.shows_integer_part and has_long_numeral and not numbering.has_integer_part,
        HIDDEN_NUMERALS_WARNING: hidden_length * CM_PER_UNIT[style.unit] > MAX_HIDDEN_CM,
    }
    return StaffLevel(
        staff.axis,
        staff.foot,
        numbering.scale,
        style.unit,
        staff.marked,
        None,
        staff.style,
        numbering,
        _get_first_warning(scale_warnings),
        _get_first_warning(other_warnings),
    )


def compute_level_from_marks(staff: MarkedStaff, site: GaugeSite) -> StaffLevel:
    """Return the level on the scale that the site's marks define for `staff`."""
    marks = site.get_marks(staff.name)
    scale = fit_scale_to_marks(marks, staff.axis, staff.bend)
    has_perspective = staff.bend is not None or len(marks) > 2
    scale_span = (scale.find_position(marks[0].value), scale.find_position(marks[-1].value))
    return StaffLevel(staff.axis, staff.foot, scale, site.unit, scale_span, staff.name, has_perspective=has_perspective)


def is_trusted(staff: Staff) -> bool:
    """Return whether `staff` gives a reading with no warning."""
    level = compute_level(staff)
    return level is not None and level.warning is None


def is_legible_and_wet(staff: Staff) -> bool:
    """Return whether `staff` is legible and in water, so that further search could not improve the reading."""
    level = compute_level(staff)
    return (
        level is not None
        and level.scale_warning is None
        and level.is_usable
        and level.selection_score > CONFIDENT_WATER_PROBABILITY
    )
