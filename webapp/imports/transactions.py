"""Runs a long series of writes so that other writers are not kept waiting."""

import time
from collections.abc import Callable, Iterable
from itertools import chain

from django.db import connection, transaction

TARGET_TRANSACTION_SECONDS = 0.06
# SQLite has no queue of writers. A blocked one polls: every 25 ms at most during its first 128 ms, and every 100 ms at
# most later. It gets the lock only if the pause between two transactions is longer than its current interval.
MIN_PAUSE_SECONDS, MAX_PAUSE_SECONDS, PAUSE_FRACTION = 0.04, 0.12, 0.6


def write_in_short_transactions[Item](items: Iterable[Item], write: Callable[[Item], None]) -> None:
    """Call `write` on each item, atomically. If this is interrupted, a prefix of `items` has been written."""
    iterator, has_global_lock, pause_seconds = iter(items), connection.vendor == "sqlite", 0.0
    for first_item in iterator:
        time.sleep(pause_seconds)
        with transaction.atomic():
            started_at = time.monotonic()
            for item in chain([first_item], iterator):
                write(item)
                # With row locks, one item a transaction keeps the order of locking free of deadlocks.
                if not has_global_lock or time.monotonic() - started_at >= TARGET_TRANSACTION_SECONDS:
                    break
        if has_global_lock:
            held_seconds = time.monotonic() - started_at
            pause_seconds = min(max(held_seconds * PAUSE_FRACTION, MIN_PAUSE_SECONDS), MAX_PAUSE_SECONDS)
