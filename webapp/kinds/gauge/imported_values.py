"""Validates an imported gauge reading."""

from ml.errors import BadInputError
from ml.gauge.site import GaugeSite
from ml.parsing.quantities import convert_length
from webapp.imports.reading_values import NO_DATA_CODE

# Where a staff has no stated range. It may be graduated in elevations, and no water lies this high.
DEFAULT_STAGE_RANGE_M = (-50, 7000)


def validate_stage(source_value: float, value: float, site: GaugeSite) -> None:
    """Raise BadInputError if `value` is outside the staffs' range, or `source_value` is a no-data code."""
    lowest, upper_limits = min(staff.lowest for staff in site.staffs), [staff.highest for staff in site.staffs]
    if None not in upper_limits:
        highest = max(upper_limit for upper_limit in upper_limits if upper_limit is not None)
        if not lowest <= value <= highest:
            text = f"{value:.15g} {site.unit}" + (f" (written as {source_value:.15g})" if value != source_value else "")
            raise BadInputError(f"{text} is beyond the staff, which runs from {lowest:g} to {highest:g} {site.unit}.")
        return
    if NO_DATA_CODE.fullmatch(f"{source_value:.15g}"):
        raise BadInputError(f"{source_value:.15g} is a logger's code for no data, beyond the staff.")
    default_lowest, default_highest = (convert_length(limit, "m", site.unit) for limit in DEFAULT_STAGE_RANGE_M)
    if not (lowest or default_lowest) <= value <= max(default_highest, 2 * lowest):
        raise BadInputError(f"{value:.15g} {site.unit} is beyond the staff.")
