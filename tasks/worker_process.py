"""Startup, job loop and shutdown of the worker process that holds the models."""

import ctypes
import logging
import os
import signal
import socket
import time
from functools import cache

from billiard.pool import EX_RECYCLE
from django.db import close_old_connections
from django.db.models.functions import Now

from ml.errors import SetupError
from ml.pipeline import Pipeline
from ml.runtime.openvino_model import OpenVinoModel
from ml.settings import ModelSettings
from tasks.dispatch import LEASE_RENEWAL_SECONDS, run_job
from tasks.periodic import start_periodic
from webapp.jobs.broker import wake_worker
from webapp.jobs.models import Worker
from webapp.jobs.queue import claim_next_job

logger = logging.getLogger(__name__)

# A Celery task claims jobs for this long and then enqueues a successor, so that its time limit catches only a hang.
CELERY_TASK_SECONDS = 2


def start_worker() -> None:
    """Load the models and start the heartbeat. Terminate the whole worker if the models cannot be loaded."""
    try:
        versions = _get_pipeline().load_all()
    except Exception as error:
        # Celery would log this and continue, and every job would then exhaust its attempts.
        logger.critical("The worker can't start: %s", error, exc_info=not isinstance(error, SetupError))
        os.kill(os.getppid(), signal.SIGTERM)
        os._exit(1)
    if OpenVinoModel.has_converted:
        os._exit(EX_RECYCLE)  # Celery starts a new process, without the memory that the conversion used
    _trim_heap()

    def write_heartbeat() -> None:
        Worker.objects.update_or_create(name=_get_worker_name(), defaults={"seen_at": Now(), "versions": versions})

    # Started first, as the next call fails if the database is unavailable.
    start_periodic(write_heartbeat, LEASE_RENEWAL_SECONDS)
    write_heartbeat()
    wake_worker()  # for jobs that were queued while no worker was running
    logger.info("The worker is ready, with %s", ", ".join(versions.values()))


def process_jobs() -> None:
    """Claim and run jobs until the queue is empty or CELERY_TASK_SECONDS have elapsed."""
    deadline = time.monotonic() + CELERY_TASK_SECONDS
    close_old_connections()
    while claim := claim_next_job(_get_worker_name()):
        run_job(claim, _get_pipeline())
        if time.monotonic() > deadline:
            wake_worker()
            break
    _trim_heap()


def stop_worker() -> None:
    """Delete this worker's heartbeat row."""
    Worker.objects.filter(name=_get_worker_name()).delete()


@cache
def _get_pipeline() -> Pipeline:
    return Pipeline(ModelSettings.from_environment())


def _get_worker_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def _trim_heap() -> None:
    """Return freed heap memory to the operating system, which glibc otherwise retains after inference."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
