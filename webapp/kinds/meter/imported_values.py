"""Converts and validates an imported meter reading."""

from ml.errors import BadInputError
from ml.meter.site import MeterSite
from ml.meter.units import KPA_PER_UNIT, convert_unit
from ml.parsing.table_headers import parse_unit
from webapp.imports.reading_values import NO_DATA_CODE

MAX_COUNTER_VALUE = 1e15
_SIGNED_UNITS = (*KPA_PER_UNIT, "°C", "°F", "A", "V")  # of needle gauges, which have no counter
_COUNTER_UNIT_FACTORS = (
    {"L": 1, "m3": 1000, "ft3": 28.316846592, "ccf": 2831.6846592},
    {"Wh": 1, "kWh": 1e3, "MWh": 1e6},
)


def convert_count(value: float, unit: str, site: MeterSite) -> float:
    """Convert a meter's `value` from `unit` to the site's unit. Raise BadInputError if they are incompatible."""
    if not unit or not site.unit or unit.casefold() == site.unit.casefold():
        return value
    site_unit = parse_unit(site.unit) or site.unit
    for factors in _COUNTER_UNIT_FACTORS:
        if unit in factors and site_unit in factors:
            return round(value * factors[unit] / factors[site_unit], 6)
    if (pressure := convert_unit(value, unit, site_unit)) is None:
        raise BadInputError(f"It is in {unit}, but the site counts in {site.unit}.")
    return round(pressure, 6)


def validate_count(value: float, unit: str, site: MeterSite) -> None:
    """Raise BadInputError if the meter cannot display `value`."""
    if value < 0 and (unit not in _SIGNED_UNITS or NO_DATA_CODE.fullmatch(f"{value:.15g}")):
        raise BadInputError(f"{value:.15g} is beyond the counter, which cannot be negative.")
    if site.digits and value >= 10**site.digits:
        raise BadInputError(f"{value:.15g} is beyond the counter, which has {site.digits} digits.")
    if abs(value) >= MAX_COUNTER_VALUE:
        raise BadInputError(f"{value:g} {unit} is out of range.")
