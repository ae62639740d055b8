"""Enqueues another measurement of a submission: as another kind, at another site, or at a selected point."""

from django.db import transaction

from ml.geometry import Point
from webapp.jobs.models import Job, Priority
from webapp.jobs.queue import cancel_jobs, enqueue_job, generate_workspace_path
from webapp.sites.models import Site
from webapp.submissions.capture_time import reinterpret_capture_time
from webapp.submissions.models import SITE_FIELDS, Reading, SiteSource, Submission

_FILE_SPECIFIC_SETUP_KEYS = ("corners", "points", "top", "front", "view", "front_delay_s", "ranges")


@transaction.atomic
def enqueue_remeasurement(
    submission: Submission, kind: str, site: Site | None, tap: Point | None = None, priority: Priority = Priority.URGENT
) -> None:
    """Set the submission's `kind` and `site`, and enqueue a job. `tap` is the pixel of the object to measure.

    Does nothing if the submission has been reviewed. The reading changes site only when the job stores its result.
    """
    if Reading.objects.filter(submission=submission, review__isnull=False).exists():
        return
    if kind != submission.kind:
        submission.setup = {}
    elif site and site != submission.site:  # the new site's settings replace all but the file-specific keys
        submission.setup = {
            name: value for name, value in submission.setup.items() if name in _FILE_SPECIFIC_SETUP_KEYS
        }
    if site != submission.site or kind != submission.kind:
        # A photo removed from a site must not be rematched to it. After a change of kind, matching runs again.
        is_site_selected = site or (submission.site and kind == submission.kind)
        submission.kind, submission.site, submission.site_source = (
            kind,
            site,
            SiteSource.CHOSEN if is_site_selected else "",
        )
        reinterpret_capture_time(submission)
    submission.save(update_fields=["kind", "setup", *SITE_FIELDS])
    if submission.is_recording:
        enqueue_tracking(submission)
    else:
        enqueue_job(submission, priority, tap)


@transaction.atomic
def retry_failed_job(photo: Submission, priority: Priority) -> bool:
    """Enqueue `photo` again if its latest measurement job failed or was cancelled. Return whether it was enqueued."""
    Submission.objects.select_for_update().get(pk=photo.pk)
    if has_failed := (latest_job := photo.jobs.get_latest_measurement_job()).state == Job.State.FAILED:
        enqueue_job(photo, priority, latest_job.tap)
    return has_failed


def enqueue_tracking(recording: Submission) -> None:
    """Cancel the recording's unfinished jobs, and enqueue a new tracking job."""
    cancel_jobs(recording.jobs.all())
    enqueue_job(recording, Priority.RECORDING, task=Job.Task.TRACK, workspace=generate_workspace_path())
