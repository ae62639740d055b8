"""Job state transitions. Each is one conditional UPDATE, so two processes cannot both perform it."""

import uuid
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from django.db import transaction
from django.db.models import F
from django.db.models.functions import Now
from django.dispatch import Signal

from ml.geometry import Box, Point
from webapp.jobs.broker import wake_worker
from webapp.jobs.models import LEASE_DURATION, Job, JobQuerySet, Priority, RoundRobinState, Worker
from webapp.jobs.scheduling import select_next_job

if TYPE_CHECKING:
    from webapp.submissions.models import Submission

MAX_ATTEMPTS = 3
MAX_ATTEMPTS_MESSAGE = (
    f"The work on this was interrupted {MAX_ATTEMPTS} times, so it was given up. The server's log says why."
)
_UNCLAIMED_FIELDS = {"state": Job.State.QUEUED, "worker": "", "lease_until": None}

job_enqueuing = Signal()  # sent with the unsaved `job`, whose priority a receiver may change


def enqueue_job(
    submission: Submission | None, priority: Priority, tap: Point | Box | None = None, **fields: Any
) -> Job:
    """Create and return a queued job, and wake an idle worker after the transaction commits."""
    transaction.on_commit(_wake_idle_worker, robust=True)
    job = Job(submission=submission, priority=priority, tap=tap, **fields)
    job_enqueuing.send(Job, job=job)
    job.save(force_insert=True)
    return job


def expedite_jobs(submission: Submission) -> None:
    """Move the queued measuring and screening of `submission` to the URGENT class, as a reviewer is waiting."""
    queued = submission.jobs.filter_queued().filter(task__in=[Job.Task.MEASURE, Job.Task.SCREEN])
    # A batch finds its own jobs by the BULK class when it is cancelled.
    eligible = queued.filter(priority__in=[Priority.CITIZEN, Priority.NORMAL, Priority.SCREENING])
    if eligible.exists():  # a page view must not wait for SQLite's write lock unless it has something to write
        eligible.update(priority=Priority.URGENT)


def _wake_idle_worker() -> None:
    """Wake a worker only if one is idle. Busy workers poll the queue, so under load uploads skip the broker."""
    if Worker.objects.filter_idle().exists():
        wake_worker()


def generate_workspace_path() -> str:
    """Return a unique storage prefix for a job's temporary files."""
    return f"work/{uuid.uuid4()}"


def cancel_jobs(jobs: JobQuerySet) -> None:
    """Mark the unfinished `jobs` as done, which invalidates their claims."""
    jobs.filter_unfinished().update(state=Job.State.DONE, finished_at=Now())


@dataclass(frozen=True)
class Claim:
    """A worker's lease on one attempt at a job. Its updates return False once the claim is no longer valid."""

    job_id: int
    attempt: int

    def renew_lease(self) -> bool:
        """Extend the lease by LEASE_DURATION from now."""
        return bool(self._filter_claimed_job().update(lease_until=Now() + LEASE_DURATION))

    def report_progress(self, progress: float) -> bool:
        """Store `progress`, from 0 to 1."""
        return bool(self._filter_claimed_job().update(progress=progress))

    def pause_job(self, checkpoint: dict[str, Any]) -> bool:
        """End a time slice: store `checkpoint`, reset the retry budget and requeue the job."""
        return bool(
            self._filter_claimed_job().update(
                checkpoint=checkpoint, paused_at=self.attempt, excused=0, **_UNCLAIMED_FIELDS
            )
        )

    def finish_job(self, result: Any = None) -> bool:
        """Mark the job as done. Call it first in the transaction that stores the result."""
        return bool(self._filter_claimed_job().update(state=Job.State.DONE, finished_at=Now(), result=result))

    def fail_job(self, reason: str) -> bool:
        """Mark the job as failed with the user-facing `reason`, without a retry."""
        return bool(self._filter_claimed_job().update(state=Job.State.FAILED, failure=reason, finished_at=Now()))

    def release_job(self) -> None:
        """Requeue the job after a failed attempt, or fail it if it has reached MAX_ATTEMPTS."""
        _requeue_or_fail(self._filter_claimed_job())

    def requeue_without_penalty(self, max_free_retries: int | None) -> None:
        """Requeue the job without counting this attempt toward MAX_ATTEMPTS.

        Once `Job.excused` has reached `max_free_retries`, the attempt counts as usual. None means no limit.
        """
        if max_free_retries is not None:
            _requeue_or_fail(self._filter_claimed_job().filter(excused__gte=max_free_retries))
        self._filter_claimed_job().update(excused=F("excused") + 1, **_UNCLAIMED_FIELDS)

    def _filter_claimed_job(self) -> JobQuerySet:
        """Return a queryset of the job, which is empty if this claim is no longer valid."""
        return Job.objects.filter(pk=self.job_id, attempt=self.attempt, state=Job.State.RUNNING)


def claim_next_job(worker: str) -> Claim | None:
    """Claim the next scheduled job for `worker`. Return None if the queue is empty."""
    while Job.objects.filter_queued().exists():
        with transaction.atomic():
            state, _ = RoundRobinState.objects.select_for_update().get_or_create(pk=1)
            if not (job := select_next_job(state)):
                continue
            unclaimed = Job.objects.filter(pk=job.pk, state=Job.State.QUEUED, attempt=job.attempt)
            if unclaimed.update(
                state=Job.State.RUNNING, attempt=job.attempt + 1, worker=worker, lease_until=Now() + LEASE_DURATION
            ):
                state.save()
                return Claim(job.pk, job.attempt + 1)
    return None


def release_expired_claims() -> int:
    """Requeue or fail the running jobs whose lease has expired, and return their count."""
    running = Job.objects.filter(state=Job.State.RUNNING)
    # Such a lease was granted before the clock stepped back. Its worker may be alive, so the attempt is not counted.
    future_count = running.filter(lease_until__gt=Now() + 2 * LEASE_DURATION).update(
        excused=F("excused") + 1, **_UNCLAIMED_FIELDS
    )
    return future_count + _requeue_or_fail(running.filter(lease_until__lt=Now()))


def _requeue_or_fail(jobs: JobQuerySet) -> int:
    """Fail the `jobs` that have exhausted their attempts, requeue the others, and return the total count."""
    final_attempt = F("paused_at") + F("excused") + MAX_ATTEMPTS
    failed_count = jobs.filter(attempt__gte=final_attempt).update(
        state=Job.State.FAILED, failure=MAX_ATTEMPTS_MESSAGE, finished_at=Now()
    )
    return failed_count + jobs.filter(attempt__lt=final_attempt).update(**_UNCLAIMED_FIELDS)
