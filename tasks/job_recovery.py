"""Periodic maintenance: recovers jobs after a lost worker or broker message, and deletes expired data."""

import logging
from contextlib import suppress

from django.core.files.storage import default_storage
from django.db.models.functions import Now

from webapp.alerts.evaluation import end_inactive_flood_alerts, evaluate_camera_rules, watch_pending_floods
from webapp.core.rate_limit import delete_expired_counters
from webapp.core.unavailability import is_database_unavailable
from webapp.jobs.broker import prune_delivered, wake_worker
from webapp.jobs.models import LEASE_DURATION, Job, Worker
from webapp.jobs.queue import release_expired_claims
from webapp.tanks.resumable_upload import delete_abandoned_uploads

logger = logging.getLogger(__name__)

RECOVERY_INTERVAL_SECONDS = 2


def run_maintenance() -> None:
    """Run every step, even if an earlier one fails. A database outage is raised, as it fails them all."""
    for step in (
        _recover_jobs,
        evaluate_camera_rules,
        watch_pending_floods,
        end_inactive_flood_alerts,
        prune_delivered,
        _delete_finished_workspaces,
        delete_abandoned_uploads,
        delete_expired_counters,
    ):
        try:
            step()
        except Exception as error:
            if is_database_unavailable(error):
                raise
            logger.exception("Sweep step %s failed", step.__name__)


def _recover_jobs() -> None:
    """Release expired claims, delete dead workers' rows, and wake idle workers for queued jobs."""
    if released_count := release_expired_claims():
        logger.warning("Took back %d job(s) from a worker that went silent", released_count)
    Worker.objects.exclude(pk__in=Worker.objects.filter_alive()).delete()
    # One message per idle worker, so that messages do not accumulate while workers are busy or down.
    for _ in Job.objects.filter_queued()[: Worker.objects.filter_idle().count()]:
        wake_worker()


def _delete_finished_workspaces() -> None:
    """Delete the workspace files and checkpoints of finished jobs."""
    # Wait two lease durations, as a worker that has lost its claim may still be writing to the workspace.
    finished_jobs = Job.objects.filter(workspace__gt="", finished_at__lt=Now() - 2 * LEASE_DURATION)
    for job in finished_jobs.only("workspace"):
        with suppress(FileNotFoundError):
            for name in default_storage.listdir(job.workspace)[1]:
                default_storage.delete(f"{job.workspace}/{name}")
            default_storage.delete(job.workspace)
        Job.objects.filter(pk=job.pk).update(workspace="", checkpoint={})
