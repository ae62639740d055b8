"""Decides whether a photo is recent enough to raise an alert."""

from datetime import timedelta

from django.utils import timezone

from webapp.batches.models import Item
from webapp.submissions.models import Origin, Submission, TimeSource

MAX_UPLOAD_DELAY, MAX_LEAK_UPLOAD_DELAY = timedelta(hours=6), timedelta(days=3)  # from capture to arrival
MAX_PROCESSING_DELAY = timedelta(days=1)  # from arrival to evaluation
FUTURE_TOLERANCE = timedelta(hours=1)
MAX_ZONE_ERROR = timedelta(hours=12)


def is_timely(submission: Submission, max_delay: timedelta) -> bool:
    """Return whether `submission` is at most MAX_PROCESSING_DELAY old, and arrived within `max_delay`."""
    is_live = (
        submission.origin in (Origin.CITIZEN, Origin.STAFF)
        and timezone.now() - submission.created_at < MAX_PROCESSING_DELAY
    )
    return is_live and arrived_within(submission, max_delay)


def arrived_within(submission: Submission, max_delay: timedelta) -> bool:
    """Return whether `submission` arrived within `max_delay` of its capture.

    A camera with a wrong clock must still raise alerts: a frame whose time is impossible counts as taken on arrival,
    and one that was read in a zone that nobody has stated may seem up to MAX_ZONE_ERROR later.
    """
    if submission.taken_at is None:
        return bool(submission.time_warning) and _is_camera_frame(submission)
    delay = submission.created_at - submission.taken_at
    if delay <= max_delay:
        return delay >= -FUTURE_TOLERANCE
    has_no_offset = submission.wall_clock or submission.time_source == TimeSource.FILE_NAME
    is_zone_assumed = bool(has_no_offset and submission.site and submission.site.time_zone_is_default)
    return is_zone_assumed and delay <= max_delay + MAX_ZONE_ERROR and _is_camera_frame(submission)


def _is_camera_frame(submission: Submission) -> bool:
    """Return whether a program posted it to a site, as opposed to a browser upload or a batch."""
    is_posted = submission.site_id is not None and not submission.browser_zone
    return is_posted and not Item.objects.filter(submission=submission).exists()
