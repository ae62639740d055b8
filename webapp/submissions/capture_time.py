"""Resolves a submission's capture time and location from its metadata, its path and its site."""

from datetime import UTC, datetime, timezone, tzinfo
from typing import cast

from ml.media.exif import MAX_CLOCK_LEAD, CaptureMetadata, find_time_error
from ml.parsing.timestamps import DateOrder, parse_time_from_path
from webapp.options.time_zones import get_stated_or_detected_town_zone
from webapp.sites.models import get_time_zone
from webapp.submissions.camera_clock import MAX_CLOCK_DRIFT, has_clock_been_reset, infer_camera_offset
from webapp.submissions.models import TIME_FIELDS, LocationSource, Origin, Submission, TimeSource

_ASSUMED_ZONE_SOURCES = (TimeSource.SITE_ZONE, TimeSource.BROWSER_ZONE, TimeSource.SERVER_ZONE)
_CAMERA_SOURCES = (TimeSource.ARRIVAL, TimeSource.ARRIVAL_ZONE)


def apply_capture_metadata(submission: Submission, capture: CaptureMetadata, browser_zone: tzinfo | None) -> None:
    """Set the submission's time and location from `capture`, keeping any that the uploader provided.

    A camera's frame already has its arrival time set. The submission is not saved.
    """
    submission.browser_zone = str(browser_zone or "")
    if capture.latitude is not None and submission.latitude is None:
        submission.latitude, submission.longitude = capture.latitude, capture.longitude
        submission.place_source = LocationSource.PHOTO
    if submission.time_source != TimeSource.TYPED:
        _resolve_time(submission, capture)


def reinterpret_capture_time(submission: Submission) -> bool:
    """Reinterpret the capture time after a change of site or zone. Return whether any of TIME_FIELDS changed."""
    previous_values = [getattr(submission, name) for name in TIME_FIELDS]
    source, clock = submission.time_source, _get_wall_clock(submission)
    if source == TimeSource.TYPED or submission.origin == Origin.TABLE:
        if clock:  # a typed time is never flagged, because old records are legitimate
            submission.set_time(_attach_zone(submission, clock, submission.zone), source)
            submission.wall_clock = clock.isoformat()
    elif source == TimeSource.ARRIVAL_ZONE and submission.site and submission.site.time_zone_is_default:
        return False
    elif clock or source in ("", TimeSource.FILE_NAME, TimeSource.ARRIVAL):
        capture = CaptureMetadata(clock, "gps" if source == TimeSource.GPS else "offset_tag", is_zone_inferred=True)
        _resolve_time(submission, capture)
    return previous_values != [getattr(submission, name) for name in TIME_FIELDS]


def _get_wall_clock(submission: Submission) -> datetime | None:
    """Return the clock time to reinterpret, or None if there is no time or its UTC offset was explicit."""
    if submission.wall_clock:
        return datetime.fromisoformat(submission.wall_clock)
    local = submission.local_time
    return local.replace(tzinfo=None) if local and submission.time_source in _ASSUMED_ZONE_SOURCES else None


def _resolve_time(submission: Submission, capture: CaptureMetadata) -> None:
    """Set the capture time to the first plausible of: the metadata's, the path's, a camera frame's arrival time."""
    clock, is_camera = capture.taken_at, submission.time_source in _CAMERA_SOURCES
    received_at = submission.created_at or datetime.now(UTC)
    has_stated_offset = bool(clock and clock.tzinfo and not capture.is_zone_inferred)
    candidates = []
    if clock and has_stated_offset:
        candidates.append((clock, TimeSource(str(capture.time_source))))
    elif clock:
        candidates.append(_localize_capture_time(submission, capture, received_at))
    if path_time := parse_time_from_path(
        submission.path, cast(DateOrder, submission.site.date_order if submission.site else "")
    ):
        time, source = (
            (path_time[0], None)
            if path_time[0].tzinfo
            else _localize_capture_time(submission, CaptureMetadata(path_time[0]), received_at)
        )
        candidates.append((time, source if source == TimeSource.ARRIVAL_ZONE else TimeSource.FILE_NAME))
    # An impossible time with a stated offset is not stored, so its warning has to outlive a second reading.
    is_path_warning = path_time and f"{path_time[0]:%Y-%m-%d %H:%M}" in submission.time_warning
    warning = "" if clock or is_path_warning else submission.time_warning
    for time, source in candidates:
        error = find_time_error(time, received_at, MAX_CLOCK_DRIFT if is_camera else MAX_CLOCK_LEAD)
        if not error and is_camera and has_clock_been_reset(submission, time, received_at):
            error = f"The file's time, {time:%Y-%m-%d %H:%M}, is that of a camera that was reset, so it is not used."
        if not error:
            submission.set_time(time, source)
            break
        warning = warning or error
    else:
        if is_camera:
            submission.set_time(received_at.astimezone(submission.zone), TimeSource.ARRIVAL)
        else:
            submission.taken_at, submission.time_source = None, ""
    submission.wall_clock = clock.isoformat() if clock and not has_stated_offset else ""
    submission.time_warning = warning


def _localize_capture_time(
    submission: Submission, capture: CaptureMetadata, received_at: datetime
) -> tuple[datetime, TimeSource]:
    """Return the aware time and its source, for a capture time that has no explicit UTC offset."""
    clock, site = cast(datetime, capture.taken_at), submission.site
    is_camera, (zone, source) = submission.time_source in _CAMERA_SOURCES, _select_zone(submission)
    is_default = source != TimeSource.BROWSER_ZONE and (site is None or site.time_zone_is_default)
    time = _attach_zone(submission, clock, zone)
    if clock.tzinfo:
        is_only_possible = find_time_error(time, received_at) and not find_time_error(clock, received_at)
        if is_only_possible or (is_default and not get_stated_or_detected_town_zone()):
            return clock, TimeSource(str(capture.time_source))
    if is_camera and site and is_default and submission.created_at is None:
        offset = infer_camera_offset(site, clock.replace(tzinfo=None), received_at)
        if offset is not None and offset != time.utcoffset():
            return clock.replace(tzinfo=timezone(offset)), TimeSource.ARRIVAL_ZONE
    if is_camera and abs(time.replace(fold=1) - received_at) <= MAX_CLOCK_DRIFT:
        time = time.replace(fold=1)  # the second pass of the hour that repeats when daylight saving time ends
    return time, source


def _attach_zone(submission: Submission, clock: datetime, zone: tzinfo) -> datetime:
    """Read `clock` in `zone`. In a repeated hour, keep the pass that `submission` already has."""
    first, second = (clock.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
    return second if second.astimezone(UTC) == submission.taken_at else first


def _select_zone(submission: Submission) -> tuple[tzinfo, TimeSource]:
    """Return the zone for a naive time, and its source. The browser's zone overrides only a default zone."""
    site = submission.site
    if submission.browser_zone and (site is None or site.time_zone_is_default):
        return get_time_zone(submission.browser_zone), TimeSource.BROWSER_ZONE
    return submission.zone, TimeSource.SITE_ZONE if site else TimeSource.SERVER_ZONE
