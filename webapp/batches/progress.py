"""Computes a batch's progress, and cancels or retries its jobs."""

from collections import Counter
from typing import Any

from django.db.models import OuterRef, Q, Subquery
from django.db.models.functions import Now
from pydantic import BaseModel, Field

from ml.kinds import UNKNOWN_KIND
from webapp.batches.models import Batch
from webapp.core.kind_registry import get_plugin
from webapp.jobs.models import CANCELLED_MESSAGE, Job, Priority
from webapp.submissions.reprocessing import retry_failed_job


class BatchProgress(BaseModel):
    files: int = Field(description="That have arrived. Each is counted in one of the next six.")
    unusable: int
    duplicates: int = Field(description="Further copies of a photo in this batch.")
    waiting: int
    done: int
    failed: int
    cancelled: int
    kinds: dict[str, int] = Field(description="Of those that are done.")
    without_a_site: int
    at_another_site: int = Field(description="Sent before for another site, and left there until `move`.")
    impossible_times: int = Field(description="Dated in the future or by an unset clock. That time is not used.")


def get_annotated_items(batch: Batch) -> Any:
    """Return the batch's items, annotated with the `state` and `job_failure` of each one's latest job."""
    latest_job = Job.objects.filter(submission=OuterRef("submission")).order_by("-pk")[:1]
    job_annotations = {
        "state": Subquery(latest_job.values("state")),
        "job_failure": Subquery(latest_job.values("failure")),
    }
    return batch.items.annotate(**job_annotations).order_by("pk")


def compute_progress(batch: Batch) -> BatchProgress:
    """Return the batch's file counts by job state, by kind and by type of problem."""
    rows = get_annotated_items(batch).values_list(
        "submission", "state", "job_failure", "submission__kind", "submission__site_source"
    )
    photos = {pk: columns for pk, *columns in rows if pk}
    states = Counter("cancelled" if failure == CANCELLED_MESSAGE else state for state, failure, *_ in photos.values())
    done = [(kind or UNKNOWN_KIND, source) for state, _, kind, source in photos.values() if state == Job.State.DONE]
    unusable_count = sum(pk is None for pk, *_ in rows)
    return BatchProgress(
        files=len(rows),
        unusable=unusable_count,
        duplicates=len(rows) - unusable_count - len(photos),
        waiting=states[Job.State.QUEUED] + states[Job.State.RUNNING],
        done=len(done),
        failed=states[Job.State.FAILED],
        cancelled=states["cancelled"],
        kinds=Counter(kind for kind, _ in done),
        without_a_site=sum(bool(get_plugin(kind).site_form) and not source for kind, source in done),
        at_another_site=batch.items.exclude(failure="").exclude(submission=None).count(),
        impossible_times=batch.items.filter(submission__time_warning__gt="").count(),
    )


def get_failed_items(batch: Batch) -> Any:
    """Return the items that have no submission or whose job failed. Cancelled jobs are excluded."""
    return get_annotated_items(batch).filter(
        Q(submission=None) | Q(state=Job.State.FAILED) & ~Q(job_failure=CANCELLED_MESSAGE)
    )


def cancel_batch(batch: Batch) -> None:
    """Cancel the batch's queued measurement jobs. Uploaded files are kept, and running jobs finish."""
    batch.cancelled = True
    batch.save(update_fields=["cancelled"])
    queued_jobs = Job.objects.filter(state=Job.State.QUEUED, priority=Priority.BULK, task=Job.Task.MEASURE)
    batch_jobs = queued_jobs.filter(submission__in=batch.items.values("submission"))
    batch_jobs.update(state=Job.State.FAILED, failure=CANCELLED_MESSAGE, finished_at=Now())


def retry_batch(batch: Batch) -> None:
    """Clear the batch's `cancelled` flag, and requeue its failed and cancelled jobs."""
    batch.cancelled = False
    batch.save(update_fields=["cancelled"])
    for item in get_annotated_items(batch).filter(state=Job.State.FAILED).select_related("submission"):
        retry_failed_job(item.submission, Priority.BULK)
