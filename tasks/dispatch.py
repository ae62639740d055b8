"""Dispatches a claimed job to its handler, and handles its errors."""

import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from django.db import InterfaceError, OperationalError, close_old_connections

from ml.cuda_recovery import is_fatal_cuda_error, run_with_oom_fallback
from ml.errors import BadInputError
from ml.pipeline import Pipeline
from tasks.handlers.calibrate_lens import calibrate_lens
from tasks.handlers.classify_behavior import classify_behavior, train_site_classifier
from tasks.handlers.measure_photo import measure_photo
from tasks.handlers.recompute_readings import recompute_readings
from tasks.handlers.review_inference import detect_blur_regions, measure_boxed_vehicle
from tasks.handlers.track_recording import track_recording
from tasks.periodic import run_periodically
from webapp.core.unavailability import is_database_unavailable, is_unavailability_error
from webapp.jobs.models import LEASE_DURATION, Job
from webapp.jobs.queue import Claim

logger = logging.getLogger(__name__)

LEASE_RENEWAL_SECONDS = LEASE_DURATION.total_seconds() / 5
MAX_REQUEUE_ATTEMPTS, REQUEUE_DELAY_SECONDS = 100, 2
# A job is requeued only once the database responds, so this many database errors mean that the job causes them.
MAX_FREE_DATABASE_RETRIES = 10
JOB_HANDLERS: dict[str, Callable[[Job, Claim, Pipeline], None]] = {
    Job.Task.MEASURE: measure_photo,
    Job.Task.TRACK: track_recording,
    Job.Task.JUDGE: classify_behavior,
    Job.Task.TRAIN: train_site_classifier,
    Job.Task.CALIBRATE: calibrate_lens,
    Job.Task.REVISE: recompute_readings,
    Job.Task.SCREEN: detect_blur_regions,
    Job.Task.BOX: measure_boxed_vehicle,
}


def run_job(claim: Claim, pipeline: Pipeline) -> None:
    """Run the claimed job, or one time slice of it, while renewing its lease.

    Invalid input fails the job. An unavailable service requeues it without penalty. Any other error uses up an attempt.
    """
    try:
        with run_periodically(claim.renew_lease, LEASE_RENEWAL_SECONDS):
            job = Job.objects.select_related("submission").get(pk=claim.job_id)
            run_with_oom_fallback(pipeline, partial(JOB_HANDLERS[job.task], job, claim))
    except BadInputError as error:
        logger.info("Job %d has invalid input: %s", claim.job_id, error)
        claim.fail_job(str(error))
    except Exception as error:
        if is_unavailability_error(error):
            logger.error(
                "Job %d will be requeued, as a disk is full or a service is unavailable: %s", claim.job_id, error
            )
            _requeue_when_available(claim, MAX_FREE_DATABASE_RETRIES if is_database_unavailable(error) else None)
            return
        if Job.objects.filter(pk=claim.job_id).exists():  # otherwise its report was deleted during the attempt
            logger.exception("Attempt %d at job %d failed", claim.attempt, claim.job_id)
        claim.release_job()
        if is_fatal_cuda_error(error):
            os._exit(1)  # Celery starts another process


def _requeue_when_available(claim: Claim, max_free_retries: int | None) -> None:
    """Requeue the job without penalty, retrying until the database responds."""
    for _ in range(MAX_REQUEUE_ATTEMPTS):
        time.sleep(REQUEUE_DELAY_SECONDS)
        close_old_connections()
        with suppress(OperationalError, InterfaceError):
            claim.requeue_without_penalty(max_free_retries)
            return
