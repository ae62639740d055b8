"""Generates streamed responses on demand, so that a slow or paused client occupies no thread."""

import logging
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from django.db import close_old_connections
from waitress.channel import ClientDisconnected

from webapp.core.unavailability import is_unavailability_error

logger = logging.getLogger(__name__)

STREAM_THREAD_COUNT = 2
STEP_SECONDS = 0.05
_executor = ThreadPoolExecutor(STREAM_THREAD_COUNT, "stream")


class ResponseStream:
    """The unsent part of a response body.

    Each step generates chunks until the socket is full or STEP_SECONDS have elapsed. Consecutive steps may run on
    different threads, so `body` must keep no database cursor or transaction open between chunks.
    """

    def __init__(self, task: Any, body: Iterable[bytes], finish_response: Callable[[], None]) -> None:
        self._task, self._body, self._chunks, self._finish_response = task, body, iter(body), finish_response
        self.is_step_pending = self.is_finished = False

    def schedule_step(self) -> None:
        """Submit the next step. Call from the event loop, when neither `is_step_pending` nor `is_finished` is set."""
        self.is_step_pending = True
        _executor.submit(self._run_step)

    def _run_step(self) -> None:
        """Write chunks on an executor thread, and close the body once it is complete or has failed."""
        try:
            close_old_connections()
            self.is_finished = self._write_chunks()
        except ClientDisconnected:
            self.is_finished = True
        except Exception as error:
            # No final chunk is written, so the client can detect that the body is incomplete.
            logger.error(
                "Streaming %r failed: %s", self._task.request.path, error, exc_info=not is_unavailability_error(error)
            )
            self.is_finished = True
        try:
            if self.is_finished:
                getattr(self._body, "close", lambda: None)()
        finally:
            self._task.channel.end_step()

    def _write_chunks(self) -> bool:
        """Write chunks until the socket is full or STEP_SECONDS elapse. Return whether the body is complete."""
        channel, deadline = self._task.channel, time.monotonic() + STEP_SECONDS
        while time.monotonic() < deadline and not channel.total_outbufs_len:
            if not channel.connected:
                raise ClientDisconnected
            if (chunk := next(self._chunks, None)) is None:
                self._finish_response()
                return True
            self._task.write(chunk)
        return False
