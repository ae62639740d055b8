"""The supported staff styles, and how each one's numerals map to scale values."""

from dataclasses import dataclass
from typing import Literal

Unit = Literal["m", "ft"]
CM_PER_UNIT: dict[Unit, float] = {"m": 100.0, "ft": 30.48}
# Every style repeats its graduations each tenth of its unit, so scales are counted in tenths.
TENTHS_PER_UNIT = 10

StyleName = Literal[
    "cn_e", "cn_e_board", "cn_e_alternating", "bar_cm", "tick_5cm", "us_decimal_ft", "us_tenths_ft", "draft_m"
]


@dataclass(frozen=True)
class Style:
    """The unit and numeral layout of one staff design."""

    title: str
    unit: Unit
    numeral_offset: float  # the height of a numeral's center above the value that it denotes, in tenths
    shows_integer_part: bool  # whether whole meters or feet are printed on the staff
    numeral_step: float = 1  # in tenths
    rule_is_confirmed: bool = True


STYLES: dict[StyleName, Style] = {
    "cn_e": Style("E-type", "m", 0.25, shows_integer_part=False),
    "cn_e_board": Style("E-type on a board with elevations", "m", 0.25, shows_integer_part=True),
    "cn_e_alternating": Style(
        "E-type with alternating sides", "m", -0.5, shows_integer_part=False, rule_is_confirmed=False
    ),
    "bar_cm": Style("centimetre bars", "m", 0, shows_integer_part=False),
    "tick_5cm": Style("ticks, numbered every 5 cm", "m", 0, shows_integer_part=False, numeral_step=0.5),
    "us_decimal_ft": Style("decimal feet", "ft", 0, shows_integer_part=True),
    "us_tenths_ft": Style("tenths of a foot", "ft", 0, shows_integer_part=True),
    "draft_m": Style("draught marks", "m", 0.5, shows_integer_part=True, numeral_step=2),
}
