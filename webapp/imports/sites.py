"""Imports and updates sites from a table."""

import copy
import re
import unicodedata
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from django.db.models import F

from ml.errors import BadInputError
from ml.kinds import KINDS
from ml.measurement import SiteSettings
from ml.parsing.quantities import DecimalMark, normalize_number_text, parse_quantity_in_unit
from ml.parsing.table_headers import parse_header_unit
from webapp.accounts.models import Team, User
from webapp.core.kind_registry import get_plugin, list_site_kinds
from webapp.imports.columns import STAFF_FIELDS, ColumnSchema
from webapp.imports.models import Sheet
from webapp.imports.preview import ImportOptions, ImportPreview, load_columns, normalize_number, resolve_decimal_mark
from webapp.imports.transactions import write_in_short_transactions
from webapp.sites.models import Site, list_time_zone_choices
from webapp.submissions.site_updates import save_site, validate_settings

MAX_ROWS = 5000
SCHEMA = ColumnSchema(
    {
        "name": "name site site_name station_name station standort bezeichnung nombre",
        "kind": "kind type art typ tipo",
        "code": "code id site_code codigo",
        "latitude": "latitude lat breitengrad latitud",
        "longitude": "longitude lon lng long langengrad longitud",
        "time_zone": "time_zone timezone zeitzone zona_horaria",
        "unit": "unit units einheit unidad",
        "base_elevation": "base_elevation datum pegelnullpunkt",
        "lowest": "lowest",
        "highest": "highest",
        "serial": "serial serial_number serial_no zahlernummer seriennummer numero_de_serie",
        "digits": "digits",
        "decimals": "decimals",
        "most_per_day": "most_per_day",
        "shape": "shape",
        "width_cm": "width",
        "length_cm": "length",
        "height_cm": "height",
    },
    required=(("name",),),
)
_LENGTH_FIELDS = ("width_cm", "length_cm", "height_cm")
_NUMERIC_FIELDS = ("latitude", "longitude", "digits", "decimals", "most_per_day", *STAFF_FIELDS, *_LENGTH_FIELDS)
_SITE_FIELDS = ("name", "code", "latitude", "longitude", "time_zone")
_CHANGED_DURING_IMPORT = "{} was edited during the import. Check the preview, and import again."


@dataclass(frozen=True)
class ImportedSite:
    """The unsaved site and settings that one row describes."""

    site: Site
    settings: SiteSettings
    previous: ImportedSite | None = None  # the stored site that this one updates
    differences: list[str] = field(default_factory=list)

    def to_preview_row(self) -> dict[str, Any]:
        """Return the fields that the import preview displays."""
        row = {name: getattr(self.site, name) for name in ("name", "kind", *_SITE_FIELDS[1:])}
        staffs = getattr(self.settings, "staffs", [])
        row |= {name: getattr(self.settings, name, None) for name in ("unit", "serial")}
        return row | {"base_elevation": staffs[0].base_elevation if staffs else None}

    def get_fields(self) -> dict[str, Any]:
        """Return every value that a row can set, by field."""
        settings = self.settings.model_dump()
        settings |= settings["staffs"][0] if "staffs" in settings else {}
        values = settings | {name: getattr(self.site, name) for name in _SITE_FIELDS}
        values["time_zone"] = self.site.stated_time_zone
        return {name: values.get(name) for name in SCHEMA.header_names}

    def list_differences(self, other: ImportedSite) -> list[str]:
        """Describe each field in which this site differs from `other`, as 'field: other's value -> this value'."""
        old, new = other.get_fields(), self.get_fields()
        return [
            f"{name}: {_format_value(old[name])} → {_format_value(new[name])}" for name in new if old[name] != new[name]
        ]


def build_preview(sheet: Sheet, options: ImportOptions) -> ImportPreview[ImportedSite]:
    """Parse `sheet`, and classify each row as new, changed, already stored or invalid."""
    mapping = load_columns(sheet, options, SCHEMA, MAX_ROWS)
    result = ImportPreview[ImportedSite](mapping)
    header_units = {name: parse_header_unit(label, lengths_only=True) for name, label in mapping.labels.items()}
    parser = _RowParser(sheet, options, resolve_decimal_mark(mapping, _NUMERIC_FIELDS, options), header_units)
    first_rows: dict[str, tuple[int, ImportedSite]] = {}
    for line, entry in result.parse_rows(parser.parse_row):
        first_line, first_entry = first_rows.setdefault(entry.site.name, (line, entry))
        if first_entry.site.kind != entry.site.kind or (differences := entry.list_differences(first_entry)):
            cause = "; ".join(differences) if first_entry.site.kind == entry.site.kind else "another kind"
            result.errors.append((line, f"Line {first_line} has another site called {entry.site} ({cause})."))
        elif line != first_line or (entry.previous and not entry.differences):
            result.existing_count += 1
        elif not entry.previous:
            result.new_entries.append(entry)
        elif options.update:
            result.changed.append(entry)
        else:
            cause = f"{entry.site} is already here with other values ({'; '.join(entry.differences)})."
            result.errors.append((line, f"{cause} Choose to update existing sites to apply them."))
    result.errors.sort()
    return result


def store_entries(sheet: Sheet, result: ImportPreview[ImportedSite], author: User) -> None:
    """Store the new and changed sites, in short transactions."""
    write_in_short_transactions([*result.new_entries, *result.changed], partial(_store_site, sheet, author))


def _store_site(sheet: Sheet, author: User, entry: ImportedSite) -> None:
    """Save `entry` unless it is already stored. Raise BadInputError if its site was edited since the preview."""
    # The team's row serializes simultaneous imports, as a site that does not exist yet has no row to lock.
    Team.objects.select_for_update(no_key=True).get(pk=sheet.team_id)
    stored = Site.objects.select_for_update(no_key=True).filter(team=sheet.team, name=entry.site.name).first()
    if entry.previous:
        current = stored and _load_site(stored)
        if current and not entry.list_differences(current):
            return
        if not current or current.settings != entry.previous.settings or current.list_differences(entry.previous):
            raise BadInputError(_CHANGED_DURING_IMPORT.format(entry.site))
    elif stored:
        return
    save_site(entry.site, entry.settings, author)
    Sheet.objects.filter(pk=sheet.pk).update(imported=F("imported") + 1)


def _load_site(site: Site) -> ImportedSite:
    """Return the stored `site` with its latest settings, for comparison with a row."""
    return ImportedSite(site, site.plugin.add_site_wide_settings(site, site.list_periods()[-1].parsed_settings))


def _normalize_name(name: str) -> str:
    """Remove invisible differences: no-break and repeated spaces, and decomposed accents."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def _format_value(value: object) -> str:
    return "empty" if value in (None, "") else f"{value:.15g}" if isinstance(value, float) else str(value)


class _RowParser:
    """Parses rows of sites, and merges each over the existing site of the same name."""

    def __init__(
        self, sheet: Sheet, options: ImportOptions, decimal_mark: DecimalMark, header_units: dict[str, str | None]
    ) -> None:
        self._team, self._default_kind, self._decimal_mark, self._header_units = (
            sheet.team,
            options.kind,
            decimal_mark,
            header_units,
        )
        self._zones = {name.lower(): name for name, _ in list_time_zone_choices()}
        self._stored = {_normalize_name(site.name): site for site in sheet.team.sites.prefetch_related("versions")}

    def parse_row(self, cells: dict[str, str]) -> ImportedSite:
        """Return the site in one row's `cells`. An empty cell leaves an existing site's value unchanged."""
        cells = {key: cell for key, cell in cells.items() if cell}
        stored = self._stored.get(name := _normalize_name(cells.get("name", "")))
        cells["name"] = stored.name if stored else name
        kind = cells.pop("kind", self._default_kind or (stored.kind if stored else "")).lower()
        if kind not in list_site_kinds():
            raise BadInputError(f"Give its kind, as one of: {', '.join(list_site_kinds())}.")
        if stored and stored.kind != kind:
            raise BadInputError(f"Your team already has a {stored.kind} called {stored.name}.")
        previous = _load_site(stored) if stored else None
        settings = previous.settings.model_dump() if previous else {}
        cells = get_plugin(kind).complete_imported_cells(cells, settings, self._header_units)
        values = {name: self._parse_cell(name, cell, cells.get("unit", "")) for name, cell in cells.items()}
        site = copy.copy(stored) if stored else Site(team=self._team, kind=kind)
        self._set_site_fields(site, {name: values.pop(name) for name in _SITE_FIELDS if name in values})
        entry = ImportedSite(site, _merge_site_settings(kind, values, settings), previous)
        validate_settings(entry.settings)
        entry.differences.extend(entry.list_differences(previous) if previous else ())
        return entry

    def _set_site_fields(self, site: Site, values: dict[str, Any]) -> None:
        """Assign `values` to `site`, and validate it."""
        if zone := values.pop("time_zone", ""):
            if zone.lower() not in self._zones:
                raise BadInputError(f"'{zone}' is not a time zone. Write it as Europe/Madrid.")
            site.state_zone(self._zones[zone.lower()])
        for name, value in values.items():
            setattr(site, name, value)
        site.clean_fields(exclude=["team", "time_zone"])
        site.clean()

    def _parse_cell(self, name: str, text: str, gauge_unit: str) -> Any:
        """Parse the field `name`. Staff levels are converted to `gauge_unit`, and lengths to cm."""
        if name in ("serial", "code") and re.fullmatch(r"\d[.,]?\d*E\+\d+", text, re.IGNORECASE):
            raise BadInputError(
                f"The spreadsheet has cut the {name} down to {text}. Make that column text, and type it again."
            )
        if name in ("latitude", "longitude"):  # coordinates have no thousands separators
            return parse_quantity_in_unit(normalize_number_text(text.removesuffix("°").replace(",", "."), "."), "")[0]
        if name not in _NUMERIC_FIELDS:
            return str(text)
        number, unit = normalize_number(text, self._decimal_mark), "cm" if name in _LENGTH_FIELDS else ""
        unit = gauge_unit if name in STAFF_FIELDS else unit
        suffix = self._header_units[name] if unit and number[-1].isdigit() else None
        return parse_quantity_in_unit(f"{number} {suffix}" if suffix else number, unit)[0]


def _merge_site_settings(kind: str, overrides: dict[str, Any], stored: dict[str, Any]) -> SiteSettings:
    """Return the `stored` settings, which are empty for a new site, with a row's `overrides` applied."""
    overrides = get_plugin(kind).build_imported_settings(overrides, stored)
    if extra := [name for name in overrides if name not in KINDS[kind].site_class.model_fields]:
        raise BadInputError(f"A {kind} has no {extra[0]}. Leave that cell empty.")
    overrides |= {"shape": overrides["shape"].lower()} if "shape" in overrides else {}
    return KINDS[kind].site_class.model_validate(stored | overrides)
