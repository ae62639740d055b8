from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml.meter.consumption import HistoryEntry, compute_consumption
from ml.meter.site import MeterSite

SITES = [MeterSite(), MeterSite(digits=5), MeterSite(digits=5, most_per_day=100)]


def compute_history(values, site, step=0.1, interval=timedelta(hours=1), typed_indices=()):
    """Return the total use and the indices of flagged readings."""
    start = datetime(2024, 5, 1, tzinfo=UTC)
    entries = [
        HistoryEntry(
            index, start + index * interval, value, "typed" if index in typed_indices else "measured", step=step
        )
        for index, value in enumerate(values)
    ]
    outcomes = compute_consumption(entries, [], lambda _: site)
    total = round(sum(outcome.used or 0 for outcome in outcomes.values()), 6)
    return total, sorted(index for index, outcome in outcomes.items() if outcome.flag)


@pytest.mark.parametrize("site", SITES)
@pytest.mark.parametrize(
    ("values", "expected_total", "expected_flagged"),
    [
        ([9512.1, 9512.2, 9512.3, 0, 9512.4, 9512.5], 0.4, [3]),
        ([9512.1, 9512.2, 9512.3, 0], 0.2, [3]),
        ([9512.1, 9512.2, 9512.3, 0.1, 9512.4, 9512.5], 0.4, [3]),
        ([812.1, 812.2, 812.3, 812.4, 0, 0, 0, 0, 812.5, 812.6, 812.7, 812.8], 0.7, [4, 5, 6, 7]),
        ([812.1, *[0] * 600, 812.5], 0.4, list(range(1, 601))),
        ([0, 0, 0, 812.5, 812.6, 812.7], 0.2, [0, 1, 2]),
        ([5100, 5101, 5102, 5103, 2200, 2201, 2202, 2203, 5104, 5105, 5106, 5107], 7, [4, 5, 6, 7]),
        ([5100, 5101, *range(2200, 2210), 5104, 5105], 5, list(range(2, 12))),
        ([2200, 2201, 5100, 5101, 2202, 2203, 5102, 5103, 5104], 3, [2, 3, 6, 7, 8]),
        ([2200, 2201, 2202, 5100, 5101, 5102, 5103, 2203], 3, [3, 4, 5, 6]),
        ([2200, 5100, 2201, 5101, 2202, 5102], 2, [1, 3, 5]),
        ([5100, 2200, 2201, 2202, 2203, 5101, 5102], 2, [1, 2, 3, 4]),
        ([100, 101, 902, 103, 104, 105, 906, 107], 7, [2, 6]),
    ],
)
def test_a_dropout_is_flagged_and_is_not_consumption(site, values, expected_total, expected_flagged):
    assert compute_history(values, site) == (expected_total, expected_flagged)


@pytest.mark.parametrize(
    ("values", "expected_total", "expected_flagged"),
    [
        ([0, 0, 12, 25, 31], 31, []),
        ([9990, 9998, 0, 5, 12], 22, [2]),
        ([500, 510, 520, 0, 150, 300, 450, 600], 620, [3]),
        ([500, 510, 520, 1, 150, 300, 450, 600], 619, [3]),
    ],
)
def test_a_new_meter_a_wrap_and_a_restart_are_still_counted(values, expected_total, expected_flagged):
    assert compute_history(values, MeterSite(), 1, timedelta(days=30)) == (expected_total, expected_flagged)


def test_manual_reading_is_not_a_dropout():
    assert 2 not in compute_history([5100, 5101, 2200, 2201, 5102], MeterSite(), typed_indices=[2])[1]


@given(st.data(), st.integers(1000, 90_000), st.lists(st.integers(0, 9), min_size=4, max_size=30), st.booleans())
def test_dropouts_do_not_change_total_consumption(data, start, increments, is_second_register):
    values = [start + sum(increments[:count]) for count in range(len(increments) + 1)]
    for index in data.draw(st.sets(st.integers(2, len(increments) - 1))):
        values[index] = 100 + index if is_second_register else 0
    assert compute_history(values, MeterSite())[0] == sum(increments)
