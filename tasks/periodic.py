"""Runs a function periodically on a background thread."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, repeat

from django.db import connection

from webapp.core.unavailability import is_unavailability_error

logger = logging.getLogger(__name__)


def start_periodic(
    action: Callable[[], object], interval_seconds: float, initial_delay_seconds: float | None = None
) -> threading.Event:
    """Call `action` every `interval_seconds` on a daemon thread, until the returned event is set.

    The first call is after `initial_delay_seconds`, or after `interval_seconds` if that is None or 0. An exception is
    logged and does not stop the loop.
    """
    stop_event = threading.Event()

    def run_loop() -> None:
        for delay_seconds in chain([initial_delay_seconds or interval_seconds], repeat(interval_seconds)):
            if stop_event.wait(delay_seconds):
                return
            try:
                action()
            except Exception as error:
                logger.error(
                    "A periodic step failed and will be tried again: %s",
                    error,
                    exc_info=not is_unavailability_error(error),
                )
            finally:
                connection.close()

    threading.Thread(target=run_loop, daemon=True).start()
    return stop_event


@contextmanager
def run_periodically(
    action: Callable[[], object], interval_seconds: float, initial_delay_seconds: float | None = None
) -> Iterator[None]:
    """Call `action` every `interval_seconds` on a daemon thread, while the context is active.

    The first call and exceptions are handled as in `start_periodic`.
    """
    stop_event = start_periodic(action, interval_seconds, initial_delay_seconds)
    try:
        yield
    finally:
        stop_event.set()
