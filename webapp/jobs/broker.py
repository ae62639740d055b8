"""The Celery broker, used only to wake workers. Messages identify no job, so loss or duplication is harmless."""

import logging
import sqlite3
from contextlib import closing

from celery import Celery
from django.conf import settings
from kombu.transport.sqlalchemy import Transport
from sqlalchemy import URL

logger = logging.getLogger(__name__)

WORK_TASK = "waterline.work"

Transport.polling_interval = 0.1  # as a transport option it would be handed on to SQLAlchemy, which rejects it

app = Celery("waterline", fixups=[])  # the Django fixup would import the project in the parent process
app.conf.update(
    broker_url=settings.BROKER_URL or f"sqla+{URL.create('sqlite', database=str(settings.BROKER_FILE))}",
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    # An upload must not block on an unavailable Redis. The SQLite transport would pass these options to SQLAlchemy.
    broker_transport_options={"max_retries": 0, "socket_connect_timeout": 1, "socket_timeout": 2}
    if settings.BROKER_URL
    else {},
    worker_cancel_long_running_tasks_on_connection_loss=False,
    task_ignore_result=True,
    task_publish_retry=False,  # periodic maintenance resends, and an upload must not block
    worker_pool_start_method="spawn",  # CUDA does not survive a fork
    worker_proc_alive_timeout=1800,  # a process loads, and may download, its models before it is ready
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    worker_redirect_stdouts=False,
)


def wake_worker() -> None:
    """Send one wake-up message. A broker error is logged, not raised."""
    try:
        app.send_task(WORK_TASK)
    except Exception as error:  # each transport has errors of its own, and none may fail a stored upload
        logger.warning("The broker can't be reached (%s). The sweeper will try again.", error)


def prepare_broker() -> None:
    """Create the SQLite broker's tables in advance, so that two processes do not race to create them."""
    if not settings.BROKER_URL:
        with app.connection() as broker:
            broker.default_channel.queue_declare(app.conf.task_default_queue)


def prune_delivered() -> None:
    """Delete delivered messages, which the SQLite transport only marks as invisible."""
    if not settings.BROKER_URL and settings.BROKER_FILE.exists():
        with closing(sqlite3.connect(settings.BROKER_FILE, isolation_level=None)) as broker:
            broker.execute("DELETE FROM kombu_message WHERE NOT visible")
