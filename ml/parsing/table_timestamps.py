"""Parses the timestamps in a table's cells: a date, a time of day and a zone, in one column or in several."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from itertools import pairwise
from zoneinfo import ZoneInfo, available_timezones

from ml.errors import BadInputError
from ml.parsing.timestamps import DateOrder, detect_date_order, parse_datetime_text

_CLOCK = r"(?P<hour>\d\d?)SEPARATOR(?P<minute>\d\d)(?:SEPARATOR(?P<second>\d\d(?:[.,]\d+)?))?"
_CLOCK_SUFFIX = r"(?:\s?(?P<half>[ap])\.?\s?m\b\.?|\s?(?:uhr|h)\b)?"
_CLOCK_IN_TIMESTAMP = [
    re.compile(r"(?<![\d:+])" + _CLOCK.replace("SEPARATOR", ":") + _CLOCK_SUFFIX, re.IGNORECASE),
    re.compile(r"(?<=\d\s)" + _CLOCK.replace("SEPARATOR", "[.h]") + _CLOCK_SUFFIX + "$", re.IGNORECASE),
]
_CLOCK_ALONE = re.compile(
    _CLOCK.replace("SEPARATOR", "[:.h]?") + _CLOCK_SUFFIX + r"(?P<zone>(?![-./]\d+[-./]).*)", re.I
)
_HOUR_ALONE = re.compile(r"(\d\d?)(\s?[ap]m)?", re.IGNORECASE)
_DAY_FRACTION = re.compile(r"0(?:[.,](?:\d|\d{3,}|[6-9]\d|25))?")  # 0.30 is a time of day
_COMPACT_TIMESTAMP = re.compile(r"((?:19|20)\d{6})(\d{4}(?:\d\d)?)")
_UNIX_TIME = re.compile(r"(1[0-8]\d{8})(?:\d{3}|\.\d+)?")
_SHORT_DASHED_DATE = re.compile(r"\d\d-\d\d-\d\d(?!\d)")
_OFFSET = re.compile(r"(?:UTC|GMT)? ?([-+]) ?(\d\d?)(?::?([0-5]\d))?", re.IGNORECASE)
MAX_OFFSET = timedelta(hours=14)
# Hours from UTC. CST, PST, AST, BST and IST are absent because each has several meanings.
_ABBREVIATION_HOURS = {
    **{"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2, "EEST": 3},
    **{"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PDT": -7, "AKST": -9, "AKDT": -8, "HST": -10},
    **{"AEST": 10, "AEDT": 11, "ACST": 9.5, "ACDT": 10.5, "AWST": 8, "NZST": 12, "NZDT": 13, "JST": 9},
}
USGS_ZONE_OFFSETS = {"AST": "-04", "CST": "-06", "PST": "-08"}  # what the ambiguous ones mean in a tz_cd column


def infer_date_order(texts: Iterable[str]) -> DateOrder:
    """Return the order that `texts` prove. A date such as 24-05-13 proves none, as its year may be at either end."""
    return detect_date_order(text for text in texts if not _SHORT_DASHED_DATE.match(text))


def parse_timestamp(date_text: str, time_text: str, order: DateOrder, site_zone: tzinfo) -> datetime:
    """Combine a row's date and time cells, of which either may be empty or hold the whole timestamp.

    The result is aware only if the text states a zone. `site_zone` only resolves abbreviations.
    """
    if not date_text or not time_text:
        return _parse_whole_timestamp(date_text or time_text, order, site_zone)
    if match := _HOUR_ALONE.fullmatch(time_text):
        time_text = f"{match[1]}:00{match[2] or ''}"
    if _DAY_FRACTION.fullmatch(time_text):
        clock, zone_text = timedelta(seconds=round(float(time_text.replace(",", ".")) * 86400)), ""
    elif (match := _CLOCK_ALONE.fullmatch(time_text)) and not re.match(r"[\d.,/:]|\s\d", match["zone"]):
        clock, zone_text = _parse_clock(match), match["zone"].strip()
    else:
        return _parse_whole_timestamp(time_text, order, site_zone)
    day = _parse_whole_timestamp(date_text, order, site_zone)
    if day.time() != time() and day != day.replace(hour=0, minute=0, second=0, microsecond=0) + clock:
        raise BadInputError(f"'{date_text}' and '{time_text}' give different times of day.")
    timestamp = datetime.combine(day, time(), day.tzinfo) + clock
    return timestamp.replace(tzinfo=parse_zone(zone_text, site_zone, day.year)) if zone_text else timestamp


@lru_cache(maxsize=256)
def parse_zone(text: str, site_zone: tzinfo, year: int) -> tzinfo:
    """Return the time zone for `text`: a UTC offset, an IANA name or an abbreviation.

    An abbreviation that `site_zone` uses in `year` takes that zone's offset. Raises BadInputError if `text` is unknown
    or ambiguous, or its offset exceeds MAX_OFFSET.
    """
    name = text.strip("()[] ").replace("\N{MINUS SIGN}", "-")
    if match := _OFFSET.fullmatch(name):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        if offset > MAX_OFFSET:
            raise BadInputError(f"The UTC offset '{text}' is over 14 hours.")
        return timezone(-offset if match[1] == "-" else offset)
    for sample in (datetime(year, month, 1, tzinfo=site_zone) for month in (1, 7)):
        if sample.tzname() == name.upper():
            return timezone(sample.utcoffset() or timedelta())
    if name.upper() in _ABBREVIATION_HOURS:
        return timezone(timedelta(hours=_ABBREVIATION_HOURS[name.upper()]))
    if key := _get_zone_keys().get(name.lower()):
        return ZoneInfo(key)
    raise BadInputError(f"The zone '{text}' is unknown or has several meanings. Write it as +02:00 or Europe/Madrid.")


def assign_folds(timestamps: Sequence[datetime]) -> list[datetime]:
    """Return `timestamps` with `fold=1` on the second pass through the hour that repeats when summer time ends.

    `timestamps` are one series' aware times in file order, which may be oldest or newest first.
    """
    wall_clocks = [timestamp.replace(tzinfo=None) for timestamp in timestamps]
    is_descending = sum((later < earlier) - (later > earlier) for earlier, later in pairwise(wall_clocks)) > 0
    indices_by_day = defaultdict[date, list[int]](list)
    for index, timestamp in enumerate(timestamps):
        if _get_offset(timestamp) > _get_offset(timestamp.replace(fold=1)):
            indices_by_day[timestamp.date()].append(index)
    result = list(timestamps)
    for indices in indices_by_day.values():
        has_stepped_back = False
        for previous, index in pairwise(reversed(indices) if is_descending else indices):
            has_stepped_back |= wall_clocks[index] < wall_clocks[previous]
            if has_stepped_back or wall_clocks[index] == wall_clocks[previous]:
                result[index] = timestamps[index].replace(fold=1)
    return result


def is_skipped_time(timestamp: datetime) -> bool:
    """Return whether the aware `timestamp` is in the hour that clocks skip when summer time starts."""
    return _get_offset(timestamp.replace(fold=0)) < _get_offset(timestamp.replace(fold=1))


def _parse_whole_timestamp(text: str, order: DateOrder, site_zone: tzinfo) -> datetime:
    """Parse one cell with a Unix time, a date, or a date and time. The result is naive if it implies no zone."""
    if match := _UNIX_TIME.fullmatch(text):
        return datetime.fromtimestamp(int(match[1]), UTC)
    if match := _COMPACT_TIMESTAMP.fullmatch(text):
        return parse_timestamp(match[1], match[2], order, site_zone)
    match = next(filter(None, (pattern.search(text) for pattern in _CLOCK_IN_TIMESTAMP)), None)
    if match is None:
        return _parse_date(text, order)
    date_text, suffix = re.sub(r"(?<=\d)T$| at $", "", text[: match.start()]).strip(" ,_-"), text[match.end() :].strip()
    if not date_text or re.fullmatch(r"\d{4}", suffix):  # the time of day is first, or before the year
        date_text, suffix = f"{date_text} {suffix}".strip(" ,"), ""
    if not date_text:
        raise BadInputError(f"'{text}' has no date. Choose the column that holds it.")
    day = _parse_date(date_text, order)
    if day.tzinfo or day.time() != time():
        raise BadInputError(f"'{text}' is not a date and a time. Write it as 2024-05-31 14:30.")
    timestamp = day + _parse_clock(match)
    return timestamp.replace(tzinfo=parse_zone(suffix, site_zone, day.year)) if suffix else timestamp


@lru_cache(maxsize=1024)
def _parse_date(text: str, order: DateOrder) -> datetime:
    """Parse `text`. Raises BadInputError for a year outside 1900 to 8999 or a UTC offset over MAX_OFFSET."""
    day = parse_datetime_text(text, order)
    if not 1900 <= day.year < 9000:
        raise BadInputError(f"'{text}' is in the future, or before 1900.")
    if abs(_get_offset(day)) > MAX_OFFSET:
        raise BadInputError(f"'{text}' has a UTC offset of over 14 hours.")
    return day


def _get_offset(timestamp: datetime) -> timedelta:
    return (timestamp.tzinfo and timestamp.tzinfo.utcoffset(timestamp)) or timedelta()


def _parse_clock(match: re.Match[str]) -> timedelta:
    """Return the time since midnight. 24:00 is the end of the day."""
    hour, minute, second = int(match["hour"]), int(match["minute"]), float((match["second"] or "0").replace(",", "."))
    if match["half"] and hour <= 12:
        hour = hour % 12 + 12 * (match["half"].lower() == "p")
    clock = timedelta(hours=hour, minutes=minute, seconds=second)
    if minute > 59 or second >= 60 or clock > timedelta(days=1):
        raise BadInputError(f"'{match[0]}' is not a time of day.")
    return clock


@cache
def _get_zone_keys() -> dict[str, str]:
    return {key.lower(): key for key in available_timezones()}
