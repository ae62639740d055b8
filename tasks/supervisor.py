"""Runs one Celery worker as a subprocess, restarts it when it exits, and leaves no orphan process."""

import logging
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from django.db import DatabaseError, connection

from ml.errors import SetupError
from webapp.jobs.models import Worker

logger = logging.getLogger(__name__)

SHUTDOWN_TIMEOUT_SECONDS = 8


class WorkerProcess:
    """A Celery worker subprocess and its process group."""

    def __init__(self) -> None:
        # A separate session keeps Ctrl-C from reaching the worker, and lets its whole process group be killed.
        search_path = os.pathsep.join(filter(None, [str(Path(__file__).parents[1]), os.getenv("PYTHONPATH")]))
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "tasks.celery_main"],
            stdin=subprocess.PIPE,
            start_new_session=True,
            env={"MALLOC_ARENA_MAX": "2", **os.environ, "PYTHONPATH": search_path},
        )

    @property
    def exit_status(self) -> int | None:
        """The exit status: None while the process runs, and negative if a signal killed it."""
        return self._process.poll()

    def has_heartbeat(self) -> bool:
        """Return whether a process in this worker's group has a recent heartbeat."""
        try:
            names = Worker.objects.filter_alive().filter_by_host(socket.gethostname()).values_list("name", flat=True)
            return any(self._is_in_process_group(int(name.rpartition(":")[2])) for name in names)
        except DatabaseError:
            return False
        finally:
            connection.close()

    def _is_in_process_group(self, pid: int) -> bool:
        with suppress(ProcessLookupError):
            return os.getpgid(pid) == self._process.pid
        return False

    def stop(self) -> None:
        """Send SIGTERM, wait up to SHUTDOWN_TIMEOUT_SECONDS for the current job, then kill the group."""
        try:
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(SHUTDOWN_TIMEOUT_SECONDS)
        finally:
            self.kill()

    def kill(self) -> None:
        """Send SIGKILL to the process group, and wait for the worker to exit."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()


def install_signal_handlers() -> None:
    """Make SIGINT and SIGTERM raise KeyboardInterrupt."""
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.default_int_handler)


def supervise_worker() -> None:
    """Run a worker, restarting it whenever it exits. Raise SetupError if it fails before its first heartbeat."""
    worker, has_started = WorkerProcess(), False
    try:
        while True:
            time.sleep(0.5)
            has_started = has_started or worker.has_heartbeat()
            if (status := worker.exit_status) is None:
                continue
            if status >= 0 and not has_started:
                raise SetupError("The worker could not start; the reason is above.")
            logger.warning("The worker ended with status %d. Starting another.", status)
            worker.kill()
            worker = WorkerProcess()
    finally:
        # A worker that is still loading its models has no job to finish.
        worker.stop() if has_started else worker.kill()
