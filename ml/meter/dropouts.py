"""Detects dropouts: readings that leave a counter's series and return, such as sensor zeros or a second register.

Each step of such an excursion resembles a wrap, a restart or normal consumption, so dropouts are removed before
consumption is computed.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, islice, takewhile
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ml.meter.consumption import HistoryEntry

# Two levels are distinct series if the gap between them is at least this many times each one's own progress.
MIN_GAP_RATIO = 4
MIN_SINGLE_READING_GAP_RATIO = 20  # the same, where a single reading is all the evidence
# Leading zeros are dropouts if the jump after them is at least this many times faster than the use that follows.
MIN_LEADING_RATE_RATIO = 100
LEADING_RATE_SAMPLE_COUNT = 10
MIN_ESTABLISHED_COUNT = 2  # readings, after which the level that came first is the counter's


def find_dropouts(
    entries: Sequence[HistoryEntry], is_verified_wrap: Callable[[int, int], bool], window: int
) -> set[int]:
    """Return the indices of dropouts among `entries`, which are in time order. A typed entry is never one.

    `is_verified_wrap(earlier_index, index)` says whether a fall is a wrap that the site's rate limit confirms.
    An excursion to a non-zero level is recognized if it has at most `window` entries.
    """
    zeros = _find_zero_dropouts(entries, is_verified_wrap)
    indices = [index for index in range(len(entries)) if index not in zeros]
    remaining = [entries[index] for index in indices]
    excursions = _find_excursions(remaining, lambda a, b: is_verified_wrap(indices[a], indices[b]), window)
    return {
        index for index in zeros | {indices[position] for position in excursions} if entries[index].trust != "typed"
    }


def _find_zero_dropouts(entries: Sequence[HistoryEntry], is_verified_wrap: Callable[[int, int], bool]) -> set[int]:
    """Return the indices of runs of zeros after which the counter resumes near or above its earlier value."""
    dropouts = set[int]()
    for is_zero, group in groupby(range(len(entries)), lambda index: entries[index].value == 0):
        run = list(group)
        start, end = run[0], run[-1] + 1
        if not is_zero or end == len(entries):
            continue
        if start == 0:
            is_dropout = _is_abrupt_start(entries[end - 1], entries[end : end + LEADING_RATE_SAMPLE_COUNT])
        else:
            is_dropout = entries[end].value > entries[start - 1].value * (1 - 1 / MIN_GAP_RATIO)
        if is_dropout and not (start and is_verified_wrap(start - 1, start)):
            dropouts.update(run)
    return dropouts


def _is_abrupt_start(zero: HistoryEntry, following: Sequence[HistoryEntry]) -> bool:
    """Return whether the jump from a leading `zero` is implausibly fast, given the rate of the `following` entries."""
    first, last = following[0], following[-1]
    progress = max(abs(last.value - first.value), first.step)
    if len(following) < MIN_ESTABLISHED_COUNT or first.value < MIN_GAP_RATIO * progress:
        return False
    jump_seconds, later_seconds = (first.time - zero.time).total_seconds(), (last.time - first.time).total_seconds()
    return first.value * later_seconds > MIN_LEADING_RATE_RATIO * progress * jump_seconds


def _find_excursions(
    entries: Sequence[HistoryEntry], is_verified_wrap: Callable[[int, int], bool], window: int
) -> set[int]:
    """At each large fall, decide whether the low or the high level is an excursion from the counter's series."""
    excursions, retained, resume_index = set[int](), list[int](), 0
    for index, entry in enumerate(entries):
        if index < resume_index:
            continue
        previous = entries[retained[-1]] if retained else entry
        is_fall = previous.value - entry.value > MIN_GAP_RATIO * max(previous.step, entry.step)
        if is_fall and not is_verified_wrap(retained[-1], index):
            fall = _analyze_fall(entries, retained, index, window)
            if fall.is_high_excursion(was_flagged=retained[-1] in excursions):
                excursions.update(fall.high_run, fall.return_run)
                del retained[-len(fall.high_run) :]
            elif fall.is_low_excursion() and all(entries[other].trust != "typed" for other in fall.low_run):
                excursions.update(fall.low_run, fall.earlier_low_run if len(fall.earlier_low_run) == 1 else ())
                resume_index = fall.low_run[-1] + 1
                continue
        retained.append(index)
    return excursions


@dataclass(frozen=True)
class _Fall:
    """The indices of four consecutive runs around a decrease in value. The first and the last may be empty."""

    earlier_low_run: list[int]  # its last MIN_ESTABLISHED_COUNT entries, if the high run began with a jump from it
    high_run: list[int]
    low_run: list[int]
    return_run: list[int]  # at the high level again, after a jump
    is_continuation: bool  # the low run starts just above where the earlier one ended

    def is_high_excursion(self, *, was_flagged: bool) -> bool:
        """Return whether the high run is the outlier.

        `was_flagged` means that its last entry is already marked as one.
        """
        is_low_confirmed = was_flagged or self.is_continuation or len(self.low_run) >= MIN_ESTABLISHED_COUNT
        if len(self.high_run) == 1 and len(self.earlier_low_run) < MIN_ESTABLISHED_COUNT:  # neither is established
            return (
                is_low_confirmed
                and bool(self.return_run)
                and (bool(self.earlier_low_run) or not self.is_low_excursion())
            )
        is_unresolved = bool(self.return_run) or len(self.high_run) > 1  # weights settle one isolated high reading
        return is_low_confirmed and is_unresolved and len(self.earlier_low_run) == MIN_ESTABLISHED_COUNT

    def is_low_excursion(self) -> bool:
        """Return whether the low run is the outlier: the series returns to an established high level."""
        return bool(self.return_run) and len(self.high_run) + len(self.return_run) > MIN_ESTABLISHED_COUNT


def _analyze_fall(entries: Sequence[HistoryEntry], retained: list[int], index: int, window: int) -> _Fall:
    """Return the runs around the decrease in value from entry `retained[-1]` to entry `index`."""
    high, low, step = entries[retained[-1]].value, entries[index].value, entries[index].step
    gap = high - low
    margin = gap / MIN_GAP_RATIO

    def list_run(indices: Iterable[int], minimum: float, maximum: float) -> list[int]:
        return list(takewhile(lambda other: minimum <= entries[other].value < maximum, islice(indices, window)))

    high_run = list_run(reversed(retained), low + gap / 2, math.inf)[::-1]
    is_abrupt = entries[high_run[0]].value > high - margin
    earlier_indices = retained[-len(high_run) - MIN_ESTABLISHED_COUNT : -len(high_run)] if is_abrupt else []
    earlier_low_run = list_run(reversed(earlier_indices), low - margin, low + step * 1.001)[::-1]
    low_run = list_run(range(index, len(entries)), -math.inf, low + margin)
    return_run = list_run(range(low_run[-1] + 1, len(entries)), high - step * 1.001, high + gap)
    progress = low - entries[earlier_low_run[-1]].value if earlier_low_run else 0
    return _Fall(earlier_low_run, high_run, low_run, return_run, 0 < progress * MIN_SINGLE_READING_GAP_RATIO < gap)
