"""Gives the photos that alert rules are waiting for a scheduling class of their own."""

from typing import Any

from webapp.alerts.conditions import CONDITIONS
from webapp.alerts.evaluation import get_site_rules
from webapp.alerts.models import AlertType
from webapp.alerts.timeliness import MAX_UPLOAD_DELAY, is_timely
from webapp.jobs.models import Job, Priority


def prioritize_monitored_photo(job: Job, **_: Any) -> None:
    """Receive `job_enqueuing`. Move a NORMAL job to MONITORED if measuring its photo can raise an alert."""
    submission = job.submission
    if job.priority != Priority.NORMAL or job.task != Job.Task.MEASURE or not submission or not submission.site:
        return
    # A fish rule reads recordings, not photos.
    alert_types = [name for name in CONDITIONS if name != AlertType.FISH and name in submission.site.plugin.alert_types]
    rules = get_site_rules(submission.team_id, submission.site.pk).filter(watch__in=alert_types)
    if rules.exists() and is_timely(submission, MAX_UPLOAD_DELAY):
        job.priority = Priority.MONITORED
