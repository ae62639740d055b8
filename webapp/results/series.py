"""Builds the time series for a site's charts. A long series is aggregated into buckets that preserve its extremes."""

from datetime import datetime
from typing import Any

from django.db.models import Avg, Count, F, FloatField, Func, Max, Min, QuerySet, Sum
from django.db.models.functions import Floor

from webapp.core.kind_registry import Chart
from webapp.sites.models import Site
from webapp.submissions.models import Reading

MAX_POINTS, BUCKET_COUNT = 2000, 600
INITIAL_READING_COUNT = 20_000  # charts initially show this many of the newest readings
_CHART_DETECTION_ROW_COUNT = 200  # this many of the newest readings determine which charts a site has


class Epoch(Func):
    """A SQL function that converts a timestamp to Unix time in seconds."""

    template, output_field = "CAST(EXTRACT(EPOCH FROM %(expressions)s) AS double precision)", FloatField()

    def as_sqlite(self, compiler: Any, connection: Any, **_: Any) -> Any:
        # A Julian day has a floating-point error of tens of microseconds, which would display 01:30 as 01:29.
        return self.as_sql(compiler, connection, template="ROUND((julianday(%(expressions)s) - 2440587.5) * 86400, 3)")


def list_charts(site: Site) -> list[Chart]:
    """Return the charts for which the site's newest readings have data."""
    newest = _get_dated_readings(site).filter(value__isnull=False).order_by("-listed_at")[:_CHART_DETECTION_ROW_COUNT]
    rows = list(newest.values("unit", "modulo", "elevation", "discharge_unit", "step"))
    return site.plugin.list_charts(rows)


def get_initial_start_time(site: Site) -> datetime | None:
    """Return the time at which the charts initially start, or None if they can show every reading."""
    times = Reading.objects.filter(site=site).order_by("-listed_at").values_list("listed_at", flat=True)
    return next(iter(times[INITIAL_READING_COUNT : INITIAL_READING_COUNT + 1]), None)


def build_series(site: Site, chart: Chart, since: datetime | None, until: datetime | None) -> dict[str, Any]:
    """Return the chart's data as {column: values}, with Unix times in seconds. Aggregate it above MAX_POINTS."""
    bounds = {column: time for column, time in (("listed_at__gte", since), ("listed_at__lte", until)) if time}
    column, readings = chart.column, _get_dated_readings(site).filter(**bounds, **chart.filters)
    readings = readings.filter(**{f"{column}__isnull": False}).order_by("listed_at")
    if readings.values("pk")[MAX_POINTS : MAX_POINTS + 1].exists():
        return _aggregate_series(readings, column)
    interval_bounds: dict[str, Any] = {
        "value": (F("low"), F("high")),
        "elevation": (F("elevation") - F("value") + F("low"), F("elevation") - F("value") + F("high")),
        "discharge": (F("discharge_low"), F("discharge_high")),
        "used": (F("used"), F("used")),
    }
    rows = readings.values_list(Epoch("listed_at"), column, *interval_bounds[column], "status", "decision", "pk")
    return _transpose_rows(("time", "value", "low", "high", "status", "review", "id"), list(rows))


def _aggregate_series(readings: QuerySet[Reading], column: str) -> dict[str, Any]:
    """Return the mean, minimum, maximum and count of `column` per time bucket. Consumption is summed instead.

    `first` and `last` are the times of a bucket's first and last readings, and `time` is midway between them.
    """
    times = readings.values_list("listed_at", flat=True)
    first, last = times[0].timestamp(), times.reverse()[0].timestamp()
    bucket_seconds = max((last - first) / BUCKET_COUNT, 1)
    # Exclude unsure readings: a bucket cannot show their status, so they would look like real peaks.
    trusted = readings if column == "used" else readings.filter(status="measured")
    buckets: Any = trusted.order_by().values(span=Floor((Epoch("listed_at") - first) / bucket_seconds))
    aggregates: list[Any] = [Sum(column)] * 3 if column == "used" else [Avg(column), Min(column), Max(column)]
    aggregates += [Count("*"), Epoch(Min("listed_at")), Epoch(Max("listed_at"))]
    aliases = {f"aggregate_{index}": aggregate for index, aggregate in enumerate(aggregates)}
    rows = sorted(((row[-2] + row[-1]) / 2, *row) for row in buckets.annotate(**aliases).values_list(*aliases))
    return _transpose_rows(("time", "value", "low", "high", "count", "first", "last"), rows) | {"span": bucket_seconds}


def _transpose_rows(names: tuple[str, ...], rows: list[Any]) -> dict[str, Any]:
    """Convert `rows` to {column name: values}."""
    return {name: [row[index] for row in rows] for index, name in enumerate(names)}


def _get_dated_readings(site: Site) -> QuerySet[Reading]:
    """Return the site's readings that have a capture time."""
    return Reading.objects.filter(site=site, taken_at__isnull=False)
