"""Exports one CSV row per meter: its readings before and at the end of a period, and the consumption between them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import batched
from typing import Any, cast

from django.db.models import Case, Exists, OuterRef, Q, Subquery, Sum, UUIDField, Value, When
from django.db.models.fields.json import KeyTextTransform, KeyTransform
from django.http import StreamingHttpResponse

from ml.errors import BadInputError
from ml.meter.consumption import Flag
from ml.meter.site import MeterSite
from webapp.accounts.models import Team
from webapp.core.streaming import build_streaming_response, stream_csv
from webapp.results.serializers import serialize_readings
from webapp.sites.models import Site, find_effective_version
from webapp.sites.name_matching import is_other_serial
from webapp.submissions.models import Reading
from webapp.submissions.site_updates import get_day_start

_READING_FIELDS = ("value", "taken_at", "status", "checked", "review")
COLUMNS = (
    *("site", "site_code", "serial", "state", "consumption", "unit", "time_zone"),
    *(f"{prefix}_{name}" for prefix in ("previous", "current") for name in _READING_FIELDS),
    *("note", "page"),
)
READ, NOT_READ, FLAGGED = "read", "not read", "flagged"
SITES_PER_BATCH = 5000  # each batch takes a fixed number of queries
_NULLS = (None, "null")  # SQLite extracts a JSON null as text
_COUNTED_FILTER = Q(step__isnull=False, flag__in=["", Flag.RESTART])


@dataclass(frozen=True)
class _CountedReading:
    """A reading that counts toward consumption, with the serial number that it shows."""

    result: dict[str, Any]
    time: datetime
    serial: str


def export_period(team: Team, first: date, last: date, root_url: str) -> StreamingHttpResponse:
    """Return the team's meters as a streaming CSV, for the days `first` to `last` inclusive in each site's zone."""
    if not date(1900, 1, 1) <= first <= last < date(9000, 1, 1):
        raise BadInputError("Give a first day from 1900 on, and a last day that is not before it.")
    rows = _iterate_rows(team, first, last, root_url)
    lines = stream_csv(COLUMNS, ([row.get(name) for name in COLUMNS] for row in rows))
    return build_streaming_response(lines, "text/csv; charset=utf-8", f"meters-{first}-to-{last}.csv")


def _iterate_rows(team: Team, first: date, last: date, base_url: str) -> Iterator[dict[str, Any]]:
    """Yield a row for each of the team's meter sites in name order, loading SITES_PER_BATCH sites at a time."""
    site_pks = list(team.sites.filter(kind="meter").order_by("name").values_list("pk", flat=True))
    for batch in batched(site_pks, SITES_PER_BATCH, strict=False):
        sites = _load_sites(batch, first, last + timedelta(days=1))
        readings, uncounted = _load_counted_readings(sites), _load_uncounted_readings(sites)
        for site in sites:
            yield _build_row(site, readings, uncounted[site.pk], base_url)


def _load_sites(pks: tuple[int, ...], first: date, end: date) -> list[Any]:
    """Load sites, annotated with the period's bounds in their zones, its boundary readings and its total use."""
    sites = Site.objects.filter(pk__in=pks)
    zones = list(sites.values_list("time_zone", flat=True).distinct())

    def build_bound(day: date) -> Case:
        return Case(*(When(time_zone=zone, then=Value(get_day_start(day, Site(time_zone=zone)))) for zone in zones))

    counted = Reading.objects.filter(_COUNTED_FILTER, site=OuterRef("pk"))
    before = counted.filter(listed_at__lt=OuterRef("start"))
    inside = counted.filter(listed_at__gte=OuterRef("start"), listed_at__lt=OuterRef("end"))
    annotated = sites.annotate(start=build_bound(first), end=build_bound(end)).annotate(
        previous_pk=Subquery(before.order_by("-listed_at", "-pk").values("pk")[:1], UUIDField()),
        earliest_pk=Subquery(inside.order_by("listed_at", "pk").values("pk")[:1], UUIDField()),
        current_pk=Subquery(inside.order_by("-listed_at", "-pk").values("pk")[:1], UUIDField()),
        total_used=Subquery(inside.values("site").annotate(total=Sum("used")).values("total")),
        has_restart=Exists(inside.filter(flag=Flag.RESTART)),
    )
    return list(annotated.filter(start__isnull=False).prefetch_related("versions").order_by("name"))


def _load_counted_readings(sites: list[Any]) -> dict[Any, _CountedReading]:
    """Load the readings at the start and at the end of each site's period, keyed by primary key."""
    pks = {pk for site in sites for pk in (site.previous_pk or site.earliest_pk, site.current_pk) if pk}
    readings = Reading.objects.filter(pk__in=pks)
    results = {result["id"]: dict(result) for result in serialize_readings(readings)}
    # A correction may have no serial number. In that case the run's applies.
    serials = [
        KeyTextTransform("serial", KeyTransform("details", f"{name}__measurement")) for name in ("review", "run")
    ]
    return {
        pk: _CountedReading(results[str(pk)], time, next((text for text in texts if text not in _NULLS), ""))
        for pk, time, *texts in readings.values_list("pk", "listed_at", *serials)
        if str(pk) in results
    }


def _load_uncounted_readings(sites: list[Any]) -> dict[int, list[tuple[datetime, str]]]:
    """Load, by site, the time and the flag of each reading in the period that does not count."""
    uncounted = defaultdict[int, list[tuple[datetime, str]]](list)
    if sites:
        time_range = min(site.start for site in sites), max(site.end for site in sites)
        readings = Reading.objects.filter(site__in=sites, listed_at__range=time_range).exclude(_COUNTED_FILTER)
        for site_pk, time, flag in readings.values_list("site", "listed_at", "flag"):
            uncounted[site_pk].append((time, flag))
    return uncounted


def _build_row(
    site: Any, readings: dict[Any, _CountedReading], uncounted: list[tuple[datetime, str]], base_url: str
) -> dict[str, Any]:
    """Return a site's CSV row, with its boundary readings, consumption, state and notes."""
    previous, current = readings.get(site.previous_pk), readings.get(site.current_pk)
    settings = _get_settings(site, site.end - timedelta(seconds=1))
    row: dict[str, Any] = {"site": site.name, "site_code": site.code, "serial": settings.serial}
    row |= {"time_zone": str(site.zone), "page": base_url + site.get_absolute_url()}
    consumption, notes, warnings = site.total_used or 0, list[str](), list[str]()
    if not previous and site.earliest_pk != site.current_pk and (previous := readings.get(site.earliest_pk)):
        consumption -= previous.result["used"] or 0
        notes.append("There is no reading before the period, so this counts from the first one in it.")
    for prefix, reading in (("previous", previous), ("current", current)):
        if reading:
            row |= {f"{prefix}_{name}": reading.result[name] for name in _READING_FIELDS}
            row["unit"] = settings.unit or reading.result["unit"]
            if current and _has_other_serial(site, reading):
                # In a photo, a serial number of a different length is more likely a model number than another meter's.
                is_warning = reading.result["review"] == "imported" or len(reading.serial) == len(settings.serial)
                message = f"The {prefix} reading's serial number, {reading.serial}, is not the site's."
                (warnings if is_warning else notes).append(message)
    if current and not previous:
        notes.append("This is the meter's first reading.")
    elif current and site.has_restart:
        warnings.append(Flag.RESTART)
    elif current and round(consumption, 6) < 0:
        warnings.append("The current reading is lower than the previous one.")
    elif current:
        row["consumption"] = round(consumption, 6) + 0
    flags = [flag for time, flag in uncounted if (current.time if current else site.start) <= time < site.end]
    if flags:
        notes.append(
            f"{len(flags)} {'later ' if current else ''}photo(s) are flagged, refused, rejected or have no time."
        )
    notes += sorted(set(filter(None, flags)))
    state = NOT_READ if not current else FLAGGED if warnings or any(flags) else READ
    return row | {"state": state, "note": " ".join([*warnings, *notes])}


def _get_settings(site: Site, time: datetime) -> MeterSite:
    """Return the meter's settings in effect at `time`."""
    return cast(MeterSite, find_effective_version(site.list_periods(), time).parsed_settings)


def _has_other_serial(site: Any, reading: _CountedReading) -> bool:
    """Return whether the serial number of `reading` differs from the site's.

    Always False if the meter was replaced after `reading`, because the site may no longer store the old number.
    """
    is_replaced = any(replacement.time > reading.time for replacement in _get_settings(site, site.end).replacements)
    return not is_replaced and is_other_serial(reading.serial, _get_settings(site, reading.time).serial)
