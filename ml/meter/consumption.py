"""Computes consumption from a meter's readings, and flags implausible ones.

The accepted readings are the maximum-weight subsequence in which each is consistent with the previous one. It is
recomputed from all readings on each call, so the result does not depend on their order of arrival.
"""

from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from ml.meter.dropouts import find_dropouts
from ml.meter.site import MeterSite, Replacement

_WEIGHTS = {"typed": 100.0, "measured": 1.0, "unsure": 0.4}
_RESTART_COST = 2.5  # so an unrecorded meter replacement needs three measured readings to be accepted
MAX_SKIPPED = 500
_MIN_INTERVAL = timedelta(hours=1)  # the limit is a daily rate, which use over a few minutes may exceed
_WRAP_MARGIN = 0.1  # fraction of the range: with no rate limit, a wrap must start and end this near the ends
_MIN_INFERRED_DIGITS = 4


class Flag(StrEnum):
    """The user-facing reason why a reading has no consumption."""

    BACKWARDS = "It is lower than the reading before it."
    TOO_FAST = "It means more use than the site's highest plausible rate."
    OUT_OF_LINE = "It does not fit the readings after it."
    OTHER_UNIT = "It is in another unit than the site's."
    RESTART = "The count starts again here. If the meter was replaced, record that in the site."


@dataclass(frozen=True)
class HistoryEntry:
    """One meter reading. `key` identifies it in the results."""

    key: Hashable
    time: datetime
    value: float
    trust: str = "measured"  # "measured", "unsure" or "typed" (entered manually)
    unit: str = ""
    step: float = 0  # resolution of the last digit, which is also the reading's tolerance


@dataclass(frozen=True)
class ConsumptionResult:
    """The consumption computed for a reading, or the flag that explains why there is none."""

    unit: str
    used: float | None = None  # consumption since the previous accepted reading
    flag: Flag | None = None


def compute_consumption(
    entries: Iterable[HistoryEntry], replacements: Sequence[Replacement], get_site_at: Callable[[datetime], MeterSite]
) -> dict[Hashable, ConsumptionResult]:
    """Return the result for each entry, by key. The final reading of a replaced meter is keyed by its Replacement.

    `get_site_at(time)` returns the site settings that were in effect at `time`.
    """
    sorted_replacements = sorted(replacements, key=lambda replacement: replacement.time)
    meters = [
        [],
        *(
            [HistoryEntry(None, replacement.time, replacement.first_reading, "typed")]
            for replacement in sorted_replacements
        ),
    ]
    for entry in sorted(entries, key=lambda entry: (entry.time, entry.value)):
        meters[bisect_right(sorted_replacements, entry.time, key=lambda replacement: replacement.time)].append(entry)
    for meter, replacement in zip(meters, sorted_replacements, strict=False):
        if replacement.last_reading is not None:
            meter.append(
                HistoryEntry(
                    replacement, replacement.time - timedelta(microseconds=1), replacement.last_reading, "typed"
                )
            )
    results = {
        key: result for meter in meters for key, result in _compute_meter_consumption(meter, get_site_at).items()
    }
    results.pop(None, None)
    return results


def _compute_meter_consumption(
    entries: list[HistoryEntry], get_site_at: Callable[[datetime], MeterSite]
) -> dict[Hashable, ConsumptionResult]:
    """Return the results for the time-ordered `entries` of one physical meter, by key."""
    results, unit_matches, sites = dict[Hashable, ConsumptionResult](), list[HistoryEntry](), list[MeterSite]()
    observed_unit = next((entry.unit for entry in entries if entry.unit), "")
    for entry in entries:
        site = get_site_at(entry.time)
        if site.unit and entry.unit not in ("", site.unit):
            results[entry.key] = ConsumptionResult(entry.unit, flag=Flag.OTHER_UNIT)
        else:
            unit_matches.append(entry)
            sites.append(site)
    accepted_indices, previous = _select_counted_indices(unit_matches, sites), None
    for index, (entry, site) in enumerate(zip(unit_matches, sites, strict=True)):
        change, unit = _compute_change(previous, entry, site) if previous else None, site.unit or observed_unit
        if index not in accepted_indices:
            results[entry.key] = ConsumptionResult(unit, flag=change if isinstance(change, Flag) else Flag.OUT_OF_LINE)
            continue
        previous = entry
        results[entry.key] = (
            ConsumptionResult(unit, flag=Flag.RESTART) if isinstance(change, Flag) else ConsumptionResult(unit, change)
        )
    return results


def _select_counted_indices(entries: list[HistoryEntry], sites: list[MeterSite]) -> set[int]:
    """Return the indices of the accepted entries: the best subsequence among those that are not dropouts."""

    def is_verified_wrap(earlier_index: int, index: int) -> bool:
        site = sites[index]
        is_verifiable = bool(site.digits and site.most_per_day)
        return is_verifiable and not isinstance(_compute_change(entries[earlier_index], entries[index], site), Flag)

    dropouts = find_dropouts(entries, is_verified_wrap, MAX_SKIPPED)
    indices = [index for index in range(len(entries)) if index not in dropouts]
    run = _find_best_subsequence([entries[index] for index in indices], [sites[index] for index in indices])
    return {indices[position] for position in run}


def _compute_change(earlier: HistoryEntry, later: HistoryEntry, site: MeterSite) -> float | Flag:
    """Return the consumption from `earlier` to `later`, allowing for a counter wrap, or a Flag if it is implausible."""
    difference, tolerance = round(later.value - earlier.value, 6), max(earlier.step, later.step) * 1.001
    interval_days = max(later.time - earlier.time, _MIN_INTERVAL) / timedelta(days=1)
    max_consumption = site.most_per_day * interval_days + tolerance if site.most_per_day else None
    if difference >= -tolerance:
        return Flag.TOO_FAST if max_consumption and difference > max_consumption else difference
    counter_range = 10.0 ** (site.digits or max(len(str(int(earlier.value))), _MIN_INFERRED_DIGITS))
    wrapped = round(difference + counter_range, 6)
    if max_consumption and site.digits:
        return wrapped if 0 <= wrapped <= min(max_consumption, counter_range / 2) else Flag.BACKWARDS
    # An exact zero is far more often a dropout than a wrap. After a real wrap, the next reading carries the use.
    is_credible = later.value > 0 or later.trust == "typed" or wrapped <= tolerance
    is_near_limits = (
        is_credible
        and counter_range * (1 - _WRAP_MARGIN) < earlier.value < counter_range
        and later.value < counter_range * _WRAP_MARGIN
    )
    return wrapped if is_near_limits and wrapped <= (max_consumption or counter_range) else Flag.BACKWARDS


def _find_best_subsequence(entries: list[HistoryEntry], sites: list[MeterSite]) -> set[int]:
    """Return the indices of the best consistent subsequence, by dynamic programming.

    Subsequences are ranked by total weight, and then by lowest total consumption.
    """
    scores, predecessors, running_max_weights = list[tuple[float, float]](), list[int | None](), list[float]()
    for index, (entry, site) in enumerate(zip(entries, sites, strict=True)):
        best_score, predecessor = (0.0, 0.0), None
        for earlier_index in range(index - 1, max(index - 1 - MAX_SKIPPED, -1), -1):
            if running_max_weights[earlier_index] < best_score[0]:
                break
            change, (weight, negated_consumption) = (
                _compute_change(entries[earlier_index], entry, site),
                scores[earlier_index],
            )
            if not isinstance(change, Flag):
                score = (weight, negated_consumption - change)
            else:
                score = (weight - _RESTART_COST, negated_consumption) if change is Flag.BACKWARDS else best_score
            if score > best_score:
                best_score, predecessor = score, earlier_index
        scores.append((round(best_score[0] + _WEIGHTS[entry.trust], 6), best_score[1]))
        predecessors.append(predecessor)
        running_max_weights.append(max([scores[-1][0], *running_max_weights[-1:]]))
    indices, current_index = set(), max(range(len(scores)), key=scores.__getitem__, default=None)
    while current_index is not None:
        indices.add(current_index)
        current_index = predecessors[current_index]
    return indices
