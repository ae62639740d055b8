"""The status that pages display for a reading, where it is more specific than the stored one."""

from django.db.models import Exists, OuterRef, Q, QuerySet

from webapp.jobs.models import Job
from webapp.submissions.models import NO_RESULT, Reading

FAILED = "failed"


def annotate_failure(readings: QuerySet[Reading]) -> QuerySet[Reading]:
    """Add `has_failed`: the reading has no result, and no job is left that could produce one."""
    pending_jobs = Job.objects.filter_unfinished().filter(submission=OuterRef("pk"), task=Job.Task.MEASURE)
    return readings.annotate(has_failed=Q(~Exists(pending_jobs), status=NO_RESULT))


def get_status_label(reading: Reading) -> str:
    """Return FAILED or the plugin's label for a partial result where one applies, or else the stored status."""
    if reading.status == NO_RESULT and not reading.submission.jobs.get_latest_measurement_job().is_unfinished:
        return FAILED
    return (reading.value is None and reading.plugin.get_partial_label(reading.details)) or reading.status
