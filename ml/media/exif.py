"""Extracts the capture time and location of a photo from its EXIF metadata."""

import struct
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from functools import lru_cache
from typing import Any, Literal
from zoneinfo import ZoneInfo, available_timezones

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

TimeSource = Literal["offset_tag", "gps", "camera_clock"]

# A GPS fix can be a few minutes older than the photo, and a camera's clock drifts.
GPS_CLOCK_TOLERANCE = timedelta(minutes=5)
# A zone is at most this far from the solar time of any point in it (western China, and Alaska in summer).
MAX_SOLAR_DEVIATION_HOURS = 3.5
MAX_CLOCK_LEAD = timedelta(hours=1)
MAX_UTC_OFFSET = timedelta(hours=14)
_EXIF_TIME_FORMAT = "%Y:%m:%d %H:%M:%S"
RECONYX_SIGNATURE = b"\x01\xf1"
MIN_CLOCK_YEAR = 1990  # no earlier camera wrote metadata


@dataclass(frozen=True)
class CaptureMetadata:
    """The capture time and WGS 84 location that a file's metadata states. Unknown fields are None."""

    taken_at: datetime | None = None  # has no zone when its source is "camera_clock"
    time_source: TimeSource | None = None
    latitude: float | None = None
    longitude: float | None = None
    is_zone_inferred: bool = False  # the offset of `taken_at` is a guess, which any stated zone overrules


def read_capture_metadata(exif: Image.Exif) -> CaptureMetadata:
    """Return the capture metadata in `exif`. Without an offset tag, the UTC offset is inferred from the GPS time."""
    try:
        tags, gps = exif.get_ifd(IFD.Exif), exif.get_ifd(IFD.GPSInfo)
    except SyntaxError, ValueError, OSError, TypeError, struct.error:
        return CaptureMetadata()
    (latitude, longitude), gps_time = _read_gps_coordinates(gps), _read_gps_time(gps)
    clock, offset_text = _read_clock(exif, tags, has_gps_time=gps_time is not None)
    if clock is None:
        return CaptureMetadata(gps_time, "gps" if gps_time else None, latitude, longitude)
    if parsed_offset := _parse_exif_datetime(offset_text, "%z"):
        return CaptureMetadata(clock.replace(tzinfo=parsed_offset.tzinfo), "offset_tag", latitude, longitude)
    offset = match_utc_offset(clock, gps_time, GPS_CLOCK_TOLERANCE) if gps_time else None
    if offset is not None and (longitude is None or _is_offset_plausible(offset, longitude)):
        return CaptureMetadata(
            clock.replace(tzinfo=timezone(offset)), "gps", latitude, longitude, is_zone_inferred=True
        )
    return CaptureMetadata(clock, "camera_clock", latitude, longitude)


def _read_clock(exif: Image.Exif, tags: dict[int, Any], *, has_gps_time: bool) -> tuple[datetime | None, object]:
    """Return the camera's naive time, and the value of the offset tag that EXIF pairs with the tag it came from."""
    if clock := _parse_exif_datetime(tags.get(Base.DateTimeOriginal), _EXIF_TIME_FORMAT):
        return clock, tags.get(Base.OffsetTimeOriginal)
    if clock := _read_reconyx_time(tags.get(Base.MakerNote)):
        return clock, None
    if clock := _parse_exif_datetime(tags.get(Base.DateTimeDigitized), _EXIF_TIME_FORMAT):
        return clock, tags.get(Base.OffsetTimeDigitized)
    if has_gps_time or exif.get(Base.Software):  # DateTime is the last modification, which may be an editor's
        return None, None
    return _parse_exif_datetime(exif.get(Base.DateTime), _EXIF_TIME_FORMAT), tags.get(Base.OffsetTime)


def match_utc_offset(clock: datetime, instant: datetime, tolerance: timedelta) -> timedelta | None:
    """Return the offset of a real zone in which the naive `clock` is within `tolerance` of `instant`, if any."""
    difference = clock.replace(tzinfo=UTC) - instant
    nearest = min(_list_utc_offsets(instant.year), key=lambda offset: abs(offset - difference))
    return nearest if abs(nearest - difference) <= tolerance else None


@lru_cache(maxsize=32)
def _list_utc_offsets(year: int) -> frozenset[timedelta]:
    """Return the offsets that any zone had in January or July of `year`."""
    times = (datetime(year, month, 15, tzinfo=ZoneInfo(name)) for name in available_timezones() for month in (1, 7))
    return frozenset(time.utcoffset() or timedelta() for time in times)


def _is_offset_plausible(offset: timedelta, longitude: float) -> bool:
    """Return whether the UTC `offset` is within MAX_SOLAR_DEVIATION_HOURS of solar time at `longitude`."""
    return abs((offset / timedelta(hours=1) - longitude / 15 + 12) % 24 - 12) <= MAX_SOLAR_DEVIATION_HOURS


def _parse_exif_datetime(text: object, pattern: str) -> datetime | None:
    """Parse a tag value with the strptime `pattern`. Return None if it is malformed or the year is implausible."""
    try:
        parsed = datetime.strptime(str(text).strip("\0 "), pattern)  # noqa: DTZ007 (EXIF keeps the zone apart)
    except ValueError:
        return None
    return parsed if 1900 <= parsed.year < 9999 else None


def _read_gps_time(gps: dict[int, Any]) -> datetime | None:
    """Return the UTC time of the GPS fix, or None if there was no fix."""
    day, hours = (
        _parse_exif_datetime(gps.get(GPS.GPSDateStamp), "%Y:%m:%d"),
        _parse_sexagesimal(gps.get(GPS.GPSTimeStamp), 24),
    )
    # A receiver with no fix reports 1970 or 1980, the start of its calendar.
    if day is None or hours is None or day.year <= 1980:
        return None
    return day.replace(tzinfo=UTC) + timedelta(seconds=round(hours * 3600))


def _read_reconyx_time(maker_note: object) -> datetime | None:
    """Return the naive time in a Reconyx HyperFire maker note, the only tag in which those cameras store it."""
    if not isinstance(maker_note, bytes) or not maker_note.startswith(RECONYX_SIGNATURE) or len(maker_note) < 34:
        return None
    second, minute, hour, month, day, year = struct.unpack_from("<6H", maker_note, 22)
    return _parse_exif_datetime(f"{year}:{month}:{day} {hour}:{minute}:{second}", _EXIF_TIME_FORMAT)


def _read_gps_coordinates(gps: dict[int, Any]) -> tuple[float | None, float | None]:
    """Return (latitude, longitude) in signed degrees, or (None, None) if they are missing or invalid."""
    latitude, longitude = (
        _parse_sexagesimal(gps.get(GPS.GPSLatitude), 90),
        _parse_sexagesimal(gps.get(GPS.GPSLongitude), 180),
    )
    latitude_sign = {"N": 1, "S": -1}.get(str(gps.get(GPS.GPSLatitudeRef)).upper()[:1])
    longitude_sign = {"E": 1, "W": -1}.get(str(gps.get(GPS.GPSLongitudeRef)).upper()[:1])
    # Phones write 0,0 when they have no fix, or when the user withheld it.
    if latitude is None or longitude is None or not latitude_sign or not longitude_sign or latitude == longitude == 0:
        return None, None
    return round(latitude_sign * latitude, 6), round(longitude_sign * longitude, 6)


def _parse_sexagesimal(parts: Any, max_value: float) -> float | None:
    """Convert (degrees or hours, minutes, seconds) to a decimal. Return None unless it is in [0, max_value]."""
    try:
        units, minutes, seconds = (float(part) for part in parts)
    except TypeError, ValueError:
        return None
    value = units + minutes / 60 + seconds / 3600
    return value if 0 <= value <= max_value else None  # false for the NaN that 0/0 gives


def is_clock_unset(time: datetime) -> bool:
    """Return whether `time` is what a clock shows after a reset: its epoch is 1904, 1970, 1980 or 1 January 2000."""
    return time.year < MIN_CLOCK_YEAR or (time.year, time.month) == (2000, 1)


def find_time_error(time: datetime, received_at: datetime, max_lead: timedelta = MAX_CLOCK_LEAD) -> str:
    """Return why a file received at `received_at` can't have been captured at `time`, or "" if it can.

    A naive `time` is in the future only if it is so in every zone.
    """
    if is_clock_unset(time):
        return f"The file's time, {time:%Y-%m-%d %H:%M}, is that of a clock that was never set, so it is not used."
    if (time if time.tzinfo else time.replace(tzinfo=timezone(MAX_UTC_OFFSET))) > received_at + max_lead:
        return f"The file's time, {time:%Y-%m-%d %H:%M}, is in the future, so it is not used."
    return ""
