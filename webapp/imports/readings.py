"""Imports historical readings. Each becomes a submission with no photo."""

import uuid
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from itertools import batched, groupby
from typing import Any

from django.db.models import F, Q
from django.utils import timezone

from ml.errors import BadInputError
from ml.kinds import apply_site
from ml.measurement import Measurement, Status
from ml.parsing.table_timestamps import (
    USGS_ZONE_OFFSETS,
    assign_folds,
    infer_date_order,
    is_skipped_time,
    parse_timestamp,
    parse_zone,
)
from ml.parsing.timestamps import DateOrder
from webapp.accounts.models import User
from webapp.imports.columns import ColumnMapping
from webapp.imports.models import Sheet
from webapp.imports.preview import ImportOptions, ImportPreview, load_columns, normalize_number, resolve_decimal_mark
from webapp.imports.reading_columns import SCHEMA, TableDefaults, find_table_defaults, map_series_column
from webapp.imports.reading_values import parse_value
from webapp.imports.transactions import write_in_short_transactions
from webapp.review.models import Review
from webapp.sites.models import Site, SiteKey, SiteVersion, find_effective_version
from webapp.sites.name_matching import build_name_key, build_serial_key, is_other_serial
from webapp.submissions.models import Origin, Reading, SiteSource, Submission, TimeSource
from webapp.submissions.readings import populate_reading

MAX_ROWS = 20_000
MAX_CLOCK_SKEW = timedelta(hours=1)
MAX_ZONE_DIFFERENCE = timedelta(hours=26)
_WRITE_BATCH_SIZE = 100  # readings of one site that are written together

type StoredValues = defaultdict[tuple[int, datetime], list[float]]  # by site and time in UTC


@dataclass(frozen=True)
class ImportedReading:
    """One parsed row, with the site version in effect at its time. `text` is the value's digits as written."""

    version: SiteVersion
    site: Site
    time: datetime
    has_stated_zone: bool  # otherwise the time follows the site's zone
    value: float
    unit: str
    text: str
    other_serial: str  # the row's serial number, if it is not the site's

    @property
    def key(self) -> tuple[int, datetime]:
        return self.site.pk, self.time.astimezone(UTC)

    @property
    def reason(self) -> str | None:
        return f"Its serial number, {self.other_serial}, is not the site's." if self.other_serial else None

    def to_preview_row(self) -> dict[str, Any]:
        """Return the fields that the import preview displays."""
        row = {"site": self.site.name, "time": self.time.isoformat(" "), "value": self.value, "unit": self.unit}
        return row | {"note": self.reason}


def build_preview(sheet: Sheet, options: ImportOptions) -> ImportPreview[ImportedReading]:
    """Parse `sheet`, and classify each row as new, already imported or invalid."""
    mapping = load_columns(sheet, options, SCHEMA, MAX_ROWS)
    # A site's name may start with a hash too, but its row has a value.
    mapping.table.rows = [row for row in mapping.table.rows if any(row[1][1:]) or not row[1][0].startswith("#")]
    map_series_column(mapping, options)
    defaults = find_table_defaults(mapping, options)
    result = ImportPreview[ImportedReading](mapping, notes=_describe_defaults(defaults))
    rows = _resolve_repeated_hours(result.parse_rows(_RowParser(sheet, options, mapping, defaults).parse_row))
    times = [reading.key[1] for _, reading in rows] or [timezone.now()]
    time_range = Q(taken_at__range=(min(times) - MAX_ZONE_DIFFERENCE, max(times) + MAX_ZONE_DIFFERENCE))
    stored = _load_stored_values({reading.site for _, reading in rows}, time_range)
    for line, reading in rows:
        if not (values := stored[reading.key]):
            values.append(reading.value)
            result.new_entries.append(reading)
        elif reading.value in values:
            result.existing_count += 1
        else:
            result.errors.append((line, f"{reading.site} already has another value for that time, {values[0]:.15g}."))
    result.errors.sort()
    return result


def store_entries(sheet: Sheet, result: ImportPreview[ImportedReading], author: User) -> None:
    """Store the new readings in batches. After an interruption, importing again adds the rest."""
    groups = groupby(sorted(result.new_entries, key=lambda reading: reading.key), lambda reading: reading.site)
    batches = (batch for _, readings in groups for batch in batched(readings, _WRITE_BATCH_SIZE, strict=False))
    write_in_short_transactions(batches, partial(_store_batch, sheet, author))


def delete_imported_readings(sheet: Sheet) -> None:
    """Delete the readings that were imported from `sheet`, in batches."""
    rows = list(sheet.submissions.order_by("site", "taken_at").values_list("site", "taken_at", "pk"))
    groups = groupby(rows, lambda row: row[0])
    batches = (batch for _, site_rows in groups for batch in batched(site_rows, _WRITE_BATCH_SIZE, strict=False))
    write_in_short_transactions(batches, _remove_batch)


def _remove_batch(rows: tuple[Any, ...]) -> None:
    """Delete one site's submissions, given as time-ordered (site ID, time, submission ID) `rows`."""
    site_pks, times, pks = zip(*rows, strict=True)
    locked_pks = list(Submission.objects.select_for_update().filter(pk__in=pks).values_list("pk", flat=True))
    site = Site.objects.select_for_update(no_key=True).get(pk=site_pks[0])
    Submission.objects.filter(pk__in=locked_pks).delete()
    site.plugin.handle_readings_changed(site, times[0], times[-1])


def _store_batch(sheet: Sheet, author: User, rows: tuple[ImportedReading, ...]) -> None:
    """Store one site's time-ordered `rows`, skipping those that already exist."""
    site = rows[0].site
    if Site.objects.select_for_update(no_key=True).get(pk=site.pk).time_zone != site.time_zone:
        raise BadInputError(f"The time zone of {site} changed during the import. Import again to add the rest.")
    # Under the site's lock, so that a simultaneous import of the same rows adds nothing.
    stored, readings = _load_stored_values([site], Q(taken_at__in=[row.time for row in rows])), []
    for row in (row for row in rows if row.key not in stored):
        submission = Submission(origin=Origin.TABLE, kind=site.kind, team=site.team, author=author, sheet=sheet)
        submission.site, submission.site_source = site, SiteSource.CHOSEN
        submission.path, submission.idempotency_key = sheet.name, uuid.uuid4().hex
        submission.set_time(row.time if row.has_stated_zone else row.time.replace(tzinfo=None), TimeSource.TYPED)
        details: dict[str, Any] = {"typed": True} | site.plugin.build_imported_details(row.text)
        result = Measurement(
            kind=site.kind,
            status=Status.UNSURE if row.reason else Status.MEASURED,
            reason=row.reason,
            value=row.value,
            unit=row.unit,
            details=details | ({"serial": row.other_serial} if row.other_serial else {}),
            models={},
        )
        review = Review(submission=submission, reviewer=author, decision=Review.Decision.IMPORTED)
        review.measurement = apply_site(result, row.version.parsed_settings).model_dump(mode="json")
        readings.append(Reading(submission=submission, review=review, site=site, version=row.version))
    Submission.objects.bulk_create(reading.submission for reading in readings)
    Review.objects.bulk_create(reading.review for reading in readings if reading.review)
    for reading in readings:
        populate_reading(reading)
    Reading.objects.bulk_create(readings)
    Sheet.objects.filter(pk=sheet.pk).update(imported=F("imported") + len(readings))
    site.plugin.handle_readings_changed(site, rows[0].time, rows[-1].time)


def _load_stored_values(sites: Collection[Site], time_filter: Q) -> StoredValues:
    """Load imported values. Each is keyed by the time that it has once a change of its site's zone has been applied."""
    zones, stored = {site.pk: site.zone for site in sites}, defaultdict[tuple[int, datetime], list[float]](list)
    readings = Reading.objects.filter(time_filter, site__in=zones, decision=Review.Decision.IMPORTED)
    rows: Any = readings.order_by("listed_at").values_list("site", "taken_at", "submission__wall_clock", "value")
    for site_pk, taken_at, wall_clock, value in rows:
        if wall_clock:
            zoned = datetime.fromisoformat(wall_clock).replace(tzinfo=zones[site_pk])
            first_pass, second_pass = (zoned.replace(fold=fold).astimezone(UTC) for fold in (0, 1))
            if taken_at != second_pass:
                taken_at = second_pass if (site_pk, first_pass) in stored else first_pass
        stored[site_pk, taken_at].append(value)
    return stored


def _resolve_repeated_hours(rows: list[tuple[int, ImportedReading]]) -> list[tuple[int, ImportedReading]]:
    """Set `fold` on times in the hour that repeats when daylight saving time ends, from each site's row order."""
    indices_by_site, resolved = defaultdict[Site, list[int]](list), list(rows)
    for index, (_, reading) in enumerate(rows):
        indices_by_site[reading.site].append(index)
    for indices in indices_by_site.values():
        for index, time in zip(indices, assign_folds([rows[index][1].time for index in indices]), strict=True):
            if time.fold:
                resolved[index] = rows[index][0], replace(rows[index][1], time=time)
    return resolved


def _describe_defaults(defaults: TableDefaults) -> list[str]:
    unit = f"in {defaults.unit}" if defaults.unit else "in the site's unit"
    zone = f"in {defaults.zone}" if defaults.zone else "in the site's time zone"
    return [
        f"Values are read {unit}, unless a row states its unit.",
        f"Times are read {zone}, unless a row states its zone.",
    ]


class _RowParser:
    """Parses rows of readings with the table's decimal mark, date order, unit and time zone."""

    def __init__(self, sheet: Sheet, options: ImportOptions, mapping: ColumnMapping, defaults: TableDefaults) -> None:
        self._sites, self._defaults, self._get_periods = _SiteIndex(sheet, options), defaults, cache(Site.list_periods)
        self._decimal_mark = resolve_decimal_mark(mapping, ["value"], options)
        labels = [mapping.labels[name] for name in ("date", "time") if name in mapping.labels]
        texts = (text for label in labels for text in mapping.list_values(label))
        self._date_order: DateOrder = options.date_order or infer_date_order(texts)
        self._zone_aliases = USGS_ZONE_OFFSETS if mapping.labels.get("time_zone") == "tz_cd" else {}
        self._latest_time = timezone.now() + MAX_CLOCK_SKEW

    def parse_row(self, cells: dict[str, str]) -> ImportedReading:
        """Return the reading in one row's `cells`, which are keyed by field. Raise BadInputError if it is invalid."""
        serial = cells.get("serial", "")
        site = self._sites.find_site(cells.get("site", ""), serial)
        if not (cells.get("date") or cells.get("time")) or not cells["value"]:
            raise BadInputError(f"It has no {'time' if cells['value'] else 'value'}.")
        time, has_stated_zone = self._parse_time(cells, site)
        version = find_effective_version(self._get_periods(site), time)
        number = normalize_number(cells["value"], self._decimal_mark)
        value = parse_value(number, cells.get("unit") or self._defaults.unit, version.parsed_settings)
        other_serial = serial[:64] if is_other_serial(serial, version.settings.get("serial", "")) else ""
        return ImportedReading(version, site, time, has_stated_zone, *value, other_serial)

    def _parse_time(self, cells: dict[str, str], site: Site) -> tuple[datetime, bool]:
        """Return the aware time, and whether the file or the user stated its zone."""
        time = parse_timestamp(cells.get("date", ""), cells.get("time", ""), self._date_order, site.zone)
        if not time.tzinfo and (zone := cells.get("time_zone") or self._defaults.zone):
            time = time.replace(tzinfo=parse_zone(self._zone_aliases.get(zone, zone), site.zone, time.year))
        has_stated_zone, time = bool(time.tzinfo), time.replace(tzinfo=time.tzinfo or site.zone)
        if time > self._latest_time:
            raise BadInputError(f"{time:%Y-%m-%d %H:%M} is in the future, or before 1900.")
        # Some zones skip midnight, which also stands for a date with no time of day.
        if is_skipped_time(time) and (time.hour or time.minute):
            raise BadInputError(
                f"{time:%Y-%m-%d %H:%M} does not exist in {time.tzinfo}, where summer time skips it. "
                "If the logger stays on standard time, give its offset as the time zone."
            )
        return time, has_stated_zone


class _SiteIndex:
    """Looks up the team's sites by name, code or serial number."""

    def __init__(self, sheet: Sheet, options: ImportOptions) -> None:
        sites = {site.pk: site for site in sheet.team.sites.select_related("team").prefetch_related("versions")}
        self._default_site, self._by_name = sites.get(options.site or 0), {site.name: site for site in sites.values()}
        self._by_key = defaultdict[str, set[Site]](set)
        for pk, text in SiteKey.objects.filter(site__team=sheet.team).values_list("site", "text"):
            self._by_key[text].add(sites[pk])
            self._by_key[f"0 {text.lstrip('0')}"].add(sites[pk])  # a spreadsheet may have dropped its zeros

    def find_site(self, name: str, serial: str) -> Site:
        """Return the one site that matches, or the default site if both are empty. Otherwise raise BadInputError."""
        if not name and not serial:
            if self._default_site is None:
                raise BadInputError("It names no site. Choose one for such rows.")
            return self._default_site
        candidate_sets = [self._find_candidates(text) for text in (name, serial) if text]
        matches = set.intersection(*filter(None, candidate_sets)) if any(candidate_sets) else set()
        if len(matches) != 1:
            identifiers = " and ".join(filter(None, (name, serial)))
            raise BadInputError(
                f"More than one site fits {identifiers}."
                if any(candidate_sets)
                else f"No site of yours fits {identifiers}. Give a site that name, code or serial number or, "
                "for a file of one station, choose its site above."
            )
        return matches.pop()

    def _find_candidates(self, text: str) -> set[Site]:
        """Return the site whose exact name is `text`, or else the sites with a matching normalized key."""
        if text in self._by_name:
            return {self._by_name[text]}
        keys = (build_name_key(text), build_serial_key(text), f"0 {build_serial_key(text)}")
        return set(next((self._by_key[key] for key in keys if key in self._by_key), ()))
