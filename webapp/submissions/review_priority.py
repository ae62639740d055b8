"""Computes a reading's priority in the review queue. One point equals one centimeter of flood depth."""

from datetime import timedelta

from ml.measurement import Status
from webapp.submissions.models import Origin, Reading

STALE_REPORT_AGE = timedelta(hours=24)  # the photo's age at upload
_RECENT_REPORT_PRIORITY, _STALE_REPORT_PRIORITY = 2000, 1000
_UNCERTAINTY_BONUS_CM, _MAX_DEPTH_CM = 40, 500
_DISAGREEMENT_CM = 50  # between the model and the reporter


def compute_review_priority(reading: Reading, estimate_cm: float | None) -> int:
    """Return the priority, highest first: recent citizen reports lead, then depth, uncertainty and alarms rank.

    `estimate_cm` is the reporter's depth estimate, if any.
    """
    submission, plugin = reading.submission, reading.plugin
    depths = [cm for cm in (plugin.get_priority_depth_cm(reading), estimate_cm) if cm is not None]
    depth_cm = max(depths, default=plugin.default_priority_depth_cm)
    is_uncertain = reading.status != Status.MEASURED or depth_cm - min(depths, default=depth_cm) > _DISAGREEMENT_CM
    has_alarm = plugin.get_alarm_state(reading.details) == "raised"
    is_stale = submission.taken_at and submission.created_at - submission.taken_at > STALE_REPORT_AGE
    base_priority = (
        0 if submission.origin != Origin.CITIZEN else _STALE_REPORT_PRIORITY if is_stale else _RECENT_REPORT_PRIORITY
    )
    return base_priority + round(min(depth_cm, _MAX_DEPTH_CM)) + _UNCERTAINTY_BONUS_CM * (is_uncertain + 2 * has_alarm)
