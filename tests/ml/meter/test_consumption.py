from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml.meter.consumption import Flag, HistoryEntry, compute_consumption
from ml.meter.site import MeterSite, Replacement

SITE = MeterSite(digits=5, unit="m3", most_per_day=20)


def get_day_time(index):
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=index)


def compute_daily_history(values, site=SITE, replacements=(), order=None):
    """Return the consumption results for one reading per day, submitted in `order`."""
    entries = [HistoryEntry(index, get_day_time(index), value, step=0.001) for index, value in enumerate(values)]
    return compute_consumption([entries[index] for index in order or range(len(values))], replacements, lambda _: site)


def sum_consumption_by_unit(outcomes):
    used = [outcome for outcome in outcomes if outcome.used is not None]
    return {outcome.unit: round(sum(other.used for other in used if other.unit == outcome.unit), 6) for outcome in used}


def get_flags(outcomes):
    return {key: outcome.flag for key, outcome in outcomes.items() if outcome.flag}


@pytest.mark.parametrize(
    ("values", "site", "flagged", "total"),
    [
        ([100, 110, 910, 120, 130], SITE, {2: Flag.TOO_FAST}, 30),
        ([100, 110, 11, 120], SITE, {2: Flag.BACKWARDS}, 20),
        ([900, 110, 120], SITE, {0: Flag.OUT_OF_LINE}, 10),
        ([100, 110, 910], SITE, {2: Flag.TOO_FAST}, 10),
        ([100, 110, 910, 120], MeterSite(), {2: Flag.OUT_OF_LINE}, 20),
        ([100.001, 100, 101], SITE, {}, 0.999),
        ([99_990, 99_998, 5, 12], SITE, {}, 22),
        ([99_990, 99_998, 5, 12], MeterSite(), {}, 22),
        ([95, 98, 5, 99], MeterSite(), {2: Flag.BACKWARDS}, 4),
        ([500, 510, 520, 530, 1, 4, 9], SITE, {4: Flag.RESTART}, 38),
    ],
)
def test_flags_and_total_consumption(values, site, flagged, total):
    outcomes = compute_daily_history(values, site)
    assert get_flags(outcomes) == flagged
    assert sum_consumption_by_unit(outcomes.values()) == {site.unit: total}


@pytest.mark.parametrize(("last", "total"), [(515, 15 + 7), (None, 10 + 7)])
def test_consumption_is_counted_across_a_replacement(last, total):
    replacement = Replacement(time=get_day_time(1.5), last_reading=last, first_reading=2)
    outcomes = compute_daily_history([500, 510, 4, 9], replacements=[replacement])
    assert (get_flags(outcomes), sum_consumption_by_unit(outcomes.values()), outcomes[2].used) == ({}, {"m3": total}, 2)


def test_conflicting_unsure_reading_and_other_unit_are_flagged():
    entries = [
        HistoryEntry(0, get_day_time(0), 100),
        HistoryEntry(1, get_day_time(1), 108),
        HistoryEntry(2, get_day_time(2), 103, "unsure"),
    ]
    outcomes = compute_consumption([*entries, HistoryEntry(3, get_day_time(3), 110, unit="kWh")], [], lambda _: SITE)
    assert get_flags(outcomes) == {2: Flag.BACKWARDS, 3: Flag.OTHER_UNIT}


@given(st.data(), st.integers(0, 99_999), st.lists(st.integers(0, 20), min_size=4, max_size=12))
def test_total_is_independent_of_upload_order_and_one_outlier(data, start, uses):
    values = [(start + sum(uses[:count])) % 100_000 for count in range(len(uses) + 1)]
    outlier_index = data.draw(st.integers(1, len(uses) - 1))
    values[outlier_index] = (values[outlier_index] + data.draw(st.integers(1000, 99_000))) % 100_000
    outcomes = compute_daily_history(values, order=data.draw(st.permutations(range(len(values)))))
    assert list(get_flags(outcomes)) == [outlier_index]
    assert sum_consumption_by_unit(outcomes.values()) == {"m3": sum(uses)}
