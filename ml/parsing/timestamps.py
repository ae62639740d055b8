"""Parses timestamps from file paths and table cells. The order of day and month is never guessed."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Literal

from dateutil import parser

from ml.errors import BadInputError

DateOrder = Literal["", "ymd", "dmy", "mdy"]  # empty: only a year of four digits, which comes first

_MERIDIEM = r"[\s_-]?(?P<half>[AaPp])\.?\s?[Mm]\.?(?![A-Za-z])"
_SEPARATOR = r"(?P<separator>[-_ T/]|_-_| (?:at|um|a las?) )?"
_CLOCK = _SEPARATOR + r"(?P<H>[0-2]\d|(?<!\d)\d(?=[-_.:]\d\d(?:[-_.:]\d\d)?[\s_-]?[AaPp]\.?\s?[Mm]))"
_CLOCK += r"(?P<colon>[-_.:h]?)(?P<M>[0-5]\d)(?:(?:(?P=colon)|m)(?P<S>[0-5]\d)(?:\.?\d{3})?)?"
# Dahua cameras put the channel after the date, and may give hours and minutes a directory each.
_DIRECTORY_CLOCK = r"(?P<separator>/(?:\d{3}/jpg/|pic_\d{3}/)?)(?P<H>[0-2]\d)[/.](?P<M>[0-5]\d)[/.](?P<S>[0-5]\d)"
_OFFSET = r"(?P<sign>[-+])(?P<offset_hours>0\d|1[0-4]|(?<=[CT].)\d)(?::?(?P<offset_minutes>00|30|45))?(?!\d)"
_ZONE = rf"(?!\d)(?:{_MERIDIEM})?(?P<utc>(?:Z|[_ ]?(?:UTC|GMT))(?![a-z]))?(?P<offset>{_OFFSET})?"
_DATE_FIELD_PATTERNS = {
    "Y": r"(?P<Y>(?:19|20)\d\d)",
    "y": r"(?P<Y>(?:20)?\d\d)",
    "m": r"(?P<m>[01]\d)",
    "d": r"(?P<d>[0-3]\d)",
}
_PATH_TIMESTAMP_PATTERNS = {
    order: [
        re.compile(
            r"(?<!\d)(?=({}(?P<dash>[-_./]?){}(?P=dash){}".format(*map(_DATE_FIELD_PATTERNS.get, order))
            + f"{clock}{_ZONE}))"
        )
        for clock in (_DIRECTORY_CLOCK, _CLOCK)
    ]
    for order in ("Ymd", "ymd", "dmy", "mdy")
}
_DATE_IN_NAME = re.compile(r"(?<!\d)20\d\d([-_.]?)(?:0[1-9]|1[0-2])\1(?:0[1-9]|[12]\d|3[01])(?!\d)")
_NUMERIC_DATE = re.compile(r"(?<![\d:])(\d{1,2})([-./])(\d{1,2})\2(?:\d{4}|\d\d)(?![\d])")
_SPREADSHEET_DAY = re.compile(r"[2-6]\d{4}([.,]\d+)?")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)  # noqa: DTZ001
_DEFAULT_DATES = (datetime(2000, 1, 1), datetime(2004, 3, 2))  # noqa: DTZ001 (a field that differs between the two parses is missing from the text)


def parse_time_from_path(path: str, order: DateOrder = "") -> tuple[datetime, str] | None:
    """Return the last timestamp in `path` and its matched text, or None. It is naive unless the path states a zone."""
    for patterns in (
        (_PATH_TIMESTAMP_PATTERNS[order], _PATH_TIMESTAMP_PATTERNS["Ymd"])
        if order
        else (_PATH_TIMESTAMP_PATTERNS["Ymd"],)
    ):
        last_match: tuple[int, datetime, str] | None = None
        for match in sorted((match for pattern in patterns for match in pattern.finditer(path)), key=re.Match.start):
            if (last_match is None or match.start() >= last_match[0]) and (time := _parse_timestamp_match(match)):
                is_utc = path[: match.start()].endswith("PXL_")  # Google Pixel phones name photos in UTC
                last_match = match.end(1), time.replace(tzinfo=UTC) if is_utc else time, match[1]
        if last_match:
            # A date further down the path shows that this is a directory's time, such as that of an export.
            return None if _DATE_IN_NAME.search(path[last_match[0] :].partition("/")[2]) else last_match[1:]
    return None


def _parse_timestamp_match(match: re.Match[str]) -> datetime | None:
    """Return the datetime for a match of a path pattern, or None if it is not a valid date and time."""
    hour = int(match["H"])
    if match["half"] and hour <= 12:
        hour = hour % 12 + 12 * (match["half"] in "Pp")
    day = "20{Y}-{m}-{d}".format_map(match)[-10:]
    try:
        return datetime.fromisoformat(f"{day}T{hour:02}:{match['M']}:{match['S'] or '00'}{_get_iso_offset(match)}")
    except ValueError:
        return None


def _get_iso_offset(match: re.Match[str]) -> str:
    """Return the UTC offset in a matched file name as "+HH:MM", "-HH:MM" or "Z", or "" if it has none.

    A suffix such as -01 or -0100 may be a frame counter, so a negative offset counts only with a UTC marker, a colon or
    an ISO 8601 timestamp.
    """
    if offset := match["offset"]:
        is_iso_name = match["separator"] == "T" and (match["offset_minutes"] or ":" in match[1]) and offset != "-0000"
        if match["sign"] == "+" or match["utc"] or ":" in offset or is_iso_name:
            return f"{match['sign']}{match['offset_hours']:0>2}:{match['offset_minutes'] or '00'}"
    return "Z" if match["utc"] else ""


def detect_date_order(column: Iterable[str]) -> DateOrder:
    """Return the order that dates in `column`, such as 25/03/2024, prove, or "" if none does or they conflict."""
    pairs = [(int(match[1]), int(match[3])) for text in column if (match := _NUMERIC_DATE.search(text))]
    day_first, month_first = (any(pair[index] > 12 for pair in pairs) for index in (0, 1))
    return "" if day_first == month_first else "dmy" if day_first else "mdy"


def parse_datetime_text(text: str, order: DateOrder) -> datetime:
    """Parse a typed date or timestamp, or a spreadsheet's serial day number. A bare date means midnight.

    Raises BadInputError if `text` is invalid, incomplete or ambiguous.
    """
    if _SPREADSHEET_DAY.fullmatch(text):
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(float(text.replace(",", ".")) * 86400))
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    numeric_date = _NUMERIC_DATE.search(text)
    if numeric_date and not order and int(numeric_date[1]) != int(numeric_date[3]):
        raise BadInputError(f"'{text}' may have its day or its month first. Say which.")
    if numeric_date and int(numeric_date[1 if order == "mdy" else 3]) > 12:
        raise BadInputError(f"'{text}' does not have its day and month in the order of the others.")
    if re.search(r"(?<=[\d ])(?![AP]M\b|UTC$|GMT$|Z$)[A-Z]{1,5}([-+][\d:]+)?$|(UTC|GMT) ?[-+]", text):
        raise BadInputError(f"The zone of '{text}' can be read in several ways. Write it as +02:00, or leave it out.")
    try:
        day_first = bool(numeric_date) and order == "dmy"
        first, second = (
            parser.parse(text, default=default, dayfirst=day_first, yearfirst=order == "ymd")
            for default in _DEFAULT_DATES
        )
    except (ValueError, OverflowError) as error:
        raise BadInputError(f"'{text}' is not a date. Write it as 2024-05-31 14:30.") from error
    if first != second:
        raise BadInputError(f"'{text}' lacks its day, its month or its year.")
    return first
