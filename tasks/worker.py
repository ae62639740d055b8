"""The Celery application: `celery -A tasks.worker worker`. Its parent process imports no more than this."""

import logging.config
import os
from functools import cache
from typing import Any

import django
from celery.signals import worker_process_init, worker_process_shutdown
from django.conf import settings

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "webapp.settings")

from webapp.jobs.broker import WORK_TASK, app

__all__ = ["app"]

TIME_LIMIT_SECONDS = 300

logging.config.dictConfig(settings.LOGGING)
app.conf.include = [__name__]  # a spawned process starts with nothing imported


@cache
def _import_worker_process() -> Any:
    """Set up Django and return the job-loop module. Only the pool's child process imports it."""
    django.setup()
    from tasks import worker_process

    return worker_process


@worker_process_init.connect  # type: ignore[untyped-decorator]
def _handle_process_init(**_: Any) -> None:
    _import_worker_process().start_worker()


@worker_process_shutdown.connect  # type: ignore[untyped-decorator]
def _handle_process_shutdown(**_: Any) -> None:
    _import_worker_process().stop_worker()


@app.task(name=WORK_TASK, time_limit=TIME_LIMIT_SECONDS)  # type: ignore[untyped-decorator]
def work() -> None:
    """Process queued jobs. This is the only Celery task."""
    _import_worker_process().process_jobs()
