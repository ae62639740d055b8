"""Parses typed numbers, with a decimal point or comma and an optional unit."""

import re
from collections.abc import Iterable
from typing import Literal

from ml.errors import BadInputError

CM_PER_UNIT = {"cm": 1, "mm": 0.1, "m": 100, "in": 2.54, "ft": 30.48}
_NUMBER = re.compile(r"([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?)\s*((?:[a-z°%][\w/]*)?)", re.IGNORECASE)
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9]\d{0,2},\d{3}")


def parse_quantity(text: str) -> tuple[float, str]:
    """Return the (value, lowercase unit) in `text`. Raises BadInputError if it is invalid or ambiguous, as 1,234 is."""
    match = _NUMBER.fullmatch(text)
    if match is None:
        raise BadInputError(f"'{text}' is not a number.")
    if _THOUSANDS_OR_DECIMALS.fullmatch(match[1]):
        raise BadInputError(f"The comma in '{text}' may mark decimals or thousands. Use a point, or none.")
    return float(match[1].replace(",", ".")), match[2].lower()


def parse_quantity_in_unit(text: str, unit: str) -> tuple[float, str]:
    """Return (value, `unit`) for `text`, converting between length units. Any other unit raises BadInputError."""
    value, typed_unit = parse_quantity(text)
    if typed_unit in CM_PER_UNIT and unit in CM_PER_UNIT:
        return convert_length(value, typed_unit, unit), unit
    if typed_unit not in ("", unit.lower()):
        raise BadInputError(f"'{text}' is in {typed_unit}, but the unit is {unit or 'left empty'}.")
    return value, unit


DecimalMark = Literal["", ".", ","]  # empty: not known
_GROUPED_DIGITS = re.compile(
    r"[+-]?[1-9]\d{0,2}([.,\s'\N{RIGHT SINGLE QUOTATION MARK}])\d{3}(?:\1\d{3})*(?![\d])(?!\1)"
)
_AMBIGUOUS_SEPARATOR = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}(?![\d.,])")


def detect_decimal_mark(column: Iterable[str], default: DecimalMark) -> DecimalMark:
    """Return the decimal mark that numbers in `column`, such as 12,5 or 1.234,567, prove.

    Returns `default` if none proves one, and "" if they conflict.
    """
    detected_marks = set[DecimalMark]()
    for text in column:
        if not _AMBIGUOUS_SEPARATOR.match(text) and (marks := re.findall("[.,]", text)):
            detected_marks.add("." if (marks[-1] == ".") == (marks.count(marks[-1]) == 1) else ",")
    return default if not detected_marks else detected_marks.pop() if len(detected_marks) == 1 else ""


def normalize_number_text(text: str, decimal_mark: DecimalMark) -> str:
    """Return `text` with a decimal point and no thousands separators. Raises BadInputError if it is ambiguous."""
    text = text.replace("\N{MINUS SIGN}", "-")
    if not decimal_mark and _AMBIGUOUS_SEPARATOR.match(text):
        raise BadInputError(f"'{text}' may have decimals or thousands. Say which the decimal mark is.")
    if (grouped := _GROUPED_DIGITS.match(text)) and grouped[1] != decimal_mark:
        text = grouped[0].replace(grouped[1], "") + text[grouped.end() :]
    return text.replace(",", ".")


LENGTH_UNIT_SPELLINGS = {
    "m": r"m|met(?:er|re|ro)s?",
    "cm": r"cm|[cz]entimet(?:er|re|ro)s?",
    "mm": r"mm|millimet(?:er|re)s?",
    "ft": r"ft\.?|feet|foot",
    "in": r"in\.?|inch(?:es)?",
}


def parse_length_unit(text: str) -> str | None:
    """Return the key of CM_PER_UNIT that `text` spells, or None."""
    spellings = LENGTH_UNIT_SPELLINGS.items()
    return next((unit for unit, spelling in spellings if re.fullmatch(spelling, text, re.IGNORECASE)), None)


def convert_length(value: float, source_unit: str, target_unit: str) -> float:
    """Return the length converted between two keys of CM_PER_UNIT, rounded to four decimals."""
    return round(value * CM_PER_UNIT[source_unit] / CM_PER_UNIT[target_unit], 4)
