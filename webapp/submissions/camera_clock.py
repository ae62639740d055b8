"""Infers a connected camera's UTC offset, and detects clock resets, from the arrival times of its frames."""

from datetime import datetime, timedelta

from django.db.models import QuerySet

from ml.media.exif import match_utc_offset
from webapp.options.time_zones import get_stated_or_detected_town_zone
from webapp.sites.models import Site
from webapp.submissions.models import Submission, TimeSource

MAX_CLOCK_DRIFT = timedelta(minutes=10)
# A backlog arrives faster than it was captured, so its lag can't stay constant for longer than twice the drift.
CONFIRMATION_INTERVAL = 2 * MAX_CLOCK_DRIFT
MIN_RESET_LAG = timedelta(days=365)
MAX_LIVE_LAG = timedelta(days=1)


def infer_camera_offset(site: Site, clock: datetime, received_at: datetime) -> timedelta | None:
    """Return the UTC offset of the camera that sent a frame with the naive time `clock`, or None if it is unknown.

    An offset counts if a frame CONFIRMATION_INTERVAL earlier showed it too. While the town has no zone, there is
    nothing better to assume, so the first live frame suffices.
    """
    frames = _list_dated_frames(site)
    latest = frames.first()
    if (offset := match_utc_offset(clock, received_at, MAX_CLOCK_DRIFT)) is not None:
        earlier = frames.filter(created_at__lte=received_at - CONFIRMATION_INTERVAL).first()
        if earlier and earlier.local_time:
            earlier_clock = earlier.local_time.replace(tzinfo=None)
            if offset == match_utc_offset(earlier_clock, earlier.created_at, MAX_CLOCK_DRIFT):
                return offset
        if not _is_live(latest) and not get_stated_or_detected_town_zone():
            return offset
    is_inferred = latest and latest.time_source == TimeSource.ARRIVAL_ZONE
    return timedelta(minutes=latest.utc_offset_minutes) if latest and is_inferred else None


def has_clock_been_reset(frame: Submission, time: datetime, received_at: datetime) -> bool:
    """Return whether a camera that was sending live frames now claims a `time` over MIN_RESET_LAG ago."""
    if received_at - time < MIN_RESET_LAG or frame.site is None:
        return False
    return _is_live(_list_dated_frames(frame.site).filter(created_at__lt=received_at).first())


def _list_dated_frames(site: Site) -> QuerySet[Submission]:
    """Return the site's photos whose time came from the file or its arrival, the latest arrival first."""
    frames = Submission.objects.filter(site=site, sheet=None, taken_at__isnull=False)
    return frames.exclude(time_source=TimeSource.TYPED).order_by("-created_at")


def _is_live(frame: Submission | None) -> bool:
    """Return whether `frame` arrived within MAX_LIVE_LAG of its capture time."""
    return frame is not None and frame.created_at - frame.listed_at < MAX_LIVE_LAG
