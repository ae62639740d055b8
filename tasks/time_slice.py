"""Time slicing for long jobs: when to yield, and the workspace files from which the next slice resumes."""

from time import monotonic

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage

from webapp.jobs.models import Job
from webapp.jobs.queue import Claim

MAX_SLICE_SECONDS = 10  # the most work that a worker crash can lose
POLL_INTERVAL_SECONDS = 0.25


class TimeSlice:
    """One uninterrupted period of work on a claimed job."""

    def __init__(self, job: Job, claim: Claim) -> None:
        self._job, self._claim = job, claim
        self._start_time = self._last_poll_time = monotonic()

    @property
    def elapsed_seconds(self) -> float:
        return monotonic() - self._start_time

    def should_continue(self, progress: float) -> bool:
        """Report `progress` (0 to 1), and return whether the job may continue.

        It may not once a job ahead of it is queued, the claim is lost, or MAX_SLICE_SECONDS have elapsed.
        """
        if monotonic() - self._last_poll_time < POLL_INTERVAL_SECONDS:
            return True
        self._last_poll_time = monotonic()
        is_next_in_queue = (
            self._claim.report_progress(min(progress, 1)) and not Job.objects.filter_ahead_of_job(self._job).exists()
        )
        return is_next_in_queue and self.elapsed_seconds < MAX_SLICE_SECONDS

    def save_workspace_file(self, name: str, content: bytes) -> str:
        """Save `content` in the job's workspace, and return its storage name."""
        return default_storage.save(f"{self._job.workspace}/{self._claim.attempt}-{name}", ContentFile(content))


def read_workspace_file(name: str) -> bytes:
    """Return the content of the workspace file with the storage name `name`."""
    with default_storage.open(name) as file:
        return bytes(file.read())
