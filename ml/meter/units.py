"""Parse and convert the units printed on meters, allowing for OCR errors."""

from ml.meter.schema import CounterStyle
from ml.parsing.unit_spellings import match_unit_spelling

COUNTER_UNITS = ("kWh", "MWh", "m3", "ft3", "ccf", "gal", "L")
_AUXILIARY_LCD_UNITS = ("V", "A")  # on other screens that an LCD cycles through
# No drum counts meters or kilowatts, so these spellings mean that OCR missed a small 3 or an h.
_DRUM_SPELLINGS = {"m3": r"[mм][23'a°]?\.?", "kWh": r"kw.?"}
KPA_PER_UNIT = {"MPa": 1000, "bar": 100, "kgf/cm2": 98.0665, "psi": 6.894757, "kPa": 1, "mbar": 0.1}


def parse_unit(text: str) -> str | None:
    """Return the canonical unit if `text` is only a unit, else None: "m³/h" and "3200 imp/kWh" give None."""
    return match_unit_spelling(text)


def parse_counter_unit(text: str, style: CounterStyle) -> str | None:
    """Return the unit in `text` if it is plausible for a counter of `style`, else None."""
    unit = parse_unit(text)
    if style == "dials":
        return unit if unit == "kWh" else None  # a gas register says cubic feet, and counts hundreds of them
    if unit in COUNTER_UNITS or (style == "lcd" and unit in _AUXILIARY_LCD_UNITS):
        return unit
    return match_unit_spelling(text, {"kWh": r"[^/]{0,6}kwh"} if style == "lcd" else _DRUM_SPELLINGS)


def convert_unit(value: float, unit: str, target_unit: str) -> float | None:
    """Return `value` in `target_unit`, or None if the units differ and are not both pressure units."""
    if unit == target_unit:
        return value
    return (
        value * KPA_PER_UNIT[unit] / KPA_PER_UNIT[target_unit]
        if unit in KPA_PER_UNIT and target_unit in KPA_PER_UNIT
        else None
    )
