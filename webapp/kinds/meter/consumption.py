"""Keeps each meter reading's `used` and `flag` consistent with its neighboring readings."""

from dataclasses import replace
from datetime import datetime
from typing import Any, cast

from django.db.models import Sum

from ml.meter.consumption import MAX_SKIPPED, HistoryEntry, compute_consumption
from ml.meter.site import MeterSite
from webapp.kinds.meter.replacements import get_replacements
from webapp.review.models import Review
from webapp.sites.models import Site, find_effective_version
from webapp.submissions.models import Reading, ReadingQuerySet

_COLUMNS = ("pk", "listed_at", "value", "status", "unit", "step", "decision", "used", "flag")


def get_counter_readings(site: Site) -> ReadingQuerySet:
    """Return the site's counter readings in time order, excluding needle gauges and those without a time or value."""
    return Reading.objects.filter(site=site, step__isnull=False).order_by("listed_at", "pk")


def compute_total_consumption(site: Site) -> dict[str, float]:
    """Return the site's total consumption per unit, because a replacement meter may use a different unit."""
    totals = Reading.objects.filter(site=site, used__isnull=False).values_list("unit").annotate(total=Sum("used"))
    return {unit: round(total, 6) for unit, total in totals}


def recompute_consumption(site: Site, start: datetime, end: datetime) -> None:
    """Recompute `used` and `flag` after a change to the readings from `start` to `end`. The caller must lock `site`.

    A reading affects up to MAX_SKIPPED neighbors on each side, and as many again are loaded to evaluate those.
    """
    rows = get_counter_readings(site).values_list(*_COLUMNS, named=True)
    before = list(rows.filter(listed_at__lt=start).reverse()[: 2 * MAX_SKIPPED])[::-1]
    after = list(rows.filter(listed_at__gt=end)[: 2 * MAX_SKIPPED])
    changed: list[Any] = list(rows.filter(listed_at__range=(start, end)))
    loaded_rows, periods = [*before, *changed, *after], site.list_periods()
    replacements = [
        replacement
        for replacement in get_replacements(site)
        if (len(before) < 2 * MAX_SKIPPED or replacement.time > loaded_rows[0].listed_at)
        and (len(after) < 2 * MAX_SKIPPED or replacement.time <= loaded_rows[-1].listed_at)
    ]

    def get_settings(time: datetime) -> MeterSite:
        return cast(MeterSite, find_effective_version(periods, time).parsed_settings)

    outcomes = compute_consumption(map(_build_entry, loaded_rows), replacements, get_settings)
    # Add an old meter's consumption after its last photo to the new meter's first reading.
    for replacement in replacements:
        final_consumption = outcomes[replacement].used if replacement in outcomes else None
        counted_pks = (
            row.pk for row in loaded_rows if row.listed_at >= replacement.time and outcomes[row.pk].used is not None
        )
        if final_consumption and (pk := next(counted_pks, None)):
            outcomes[pk] = replace(outcomes[pk], used=round((outcomes[pk].used or 0) + final_consumption, 6))
    for row in (*before[-MAX_SKIPPED:], *changed, *after[:MAX_SKIPPED]):
        if (outcome := outcomes[row.pk]).used != row.used or (outcome.flag or "") != row.flag:
            Reading.objects.filter(pk=row.pk).update(used=outcome.used, flag=outcome.flag or "")


def _build_entry(row: Any) -> HistoryEntry:
    """Convert a reading's row to a history entry. A corrected reading has the status "typed"."""
    status = "typed" if row.decision == Review.Decision.CORRECTED else row.status
    return HistoryEntry(row.pk, row.listed_at, row.value, status, row.unit, row.step)
