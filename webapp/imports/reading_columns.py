"""The columns of a table of readings, and the unit and time zone that its header or preamble states."""

import re
from dataclasses import dataclass
from datetime import UTC

from ml.errors import BadInputError
from ml.parsing.table_headers import list_header_annotations, parse_header_unit, parse_header_zone
from ml.parsing.table_timestamps import parse_zone
from webapp.imports.columns import ColumnError, ColumnMapping, ColumnSchema
from webapp.imports.preview import ImportOptions

SCHEMA = ColumnSchema(
    {
        "site": "site name meter gauge station site_name code site_code station_name standort estacion sitio",
        "serial": "serial serial_number serial_no zahlernummer zaehlernummer seriennummer numero_de_serie",
        "date": "date day datum ablesedatum fecha reading_date read_date date_read",
        "time": "iso_8601 time taken_at datetime date_time timestamp date_and_time last_changed zeitstempel zeitpunkt "
        "datum_uhrzeit datum_zeit uhrzeit zeit fecha_hora fecha_y_hora hora date_heure heure",
        "value": "value reading level stage count meter_reading water_level gage_height gauge_height sensor_depth "
        "wert messwert zahlerstand zaehlerstand wasserstand pegelstand stand valor lectura nivel valeur state",
        "unit": "unit units unit_of_measure unit_of_measurement einheit unidad unite",
        "time_zone": "time_zone timezone tz tz_cd utc_offset zeitzone zona_horaria",
    },
    required=(("value",), ("time", "date")),
)
# Columns in which an export identifies its series in the source's own terms.
_SERIES_SCHEMA = ColumnSchema(
    {"site": "site_no monitoring_location_id entity_id measure station_id site_id meter_id messstelle pegel zahler"}, ()
)
_PREAMBLE_UNIT = re.compile(r"#?\s*(?:value )?(?:units?|einheit|unidad)\s*[:= ]\s*(\S.*)", re.IGNORECASE)
_PREAMBLE_ZONE = re.compile(r"#?\s*(?:time ?zone|utc offset|zeitzone)\s*[:= ]\s*(\S.*)", re.IGNORECASE)


@dataclass(frozen=True)
class TableDefaults:
    """For rows that state no unit or zone of their own. Empty means the site's."""

    unit: str
    zone: str


def map_series_column(mapping: ColumnMapping, options: ImportOptions) -> None:
    """Use a series identifier as the site, unless the file has one series and the user has chosen its site."""
    if options.site_column or not mapping.labels.keys().isdisjoint(("site", "serial")):
        return
    for label in _SERIES_SCHEMA.detect_columns(mapping.list_unused_columns(), "site")[:1]:
        if options.site is None or len(set(mapping.list_values(label))) > 1:
            mapping.labels["site"] = label


def find_table_defaults(mapping: ColumnMapping, options: ImportOptions) -> TableDefaults:
    """Return the table's default unit and time zone, and remove any row of units from `mapping.table`."""
    row_unit, row_zone = _pop_units_row(mapping)
    unit = options.unit or row_unit or _find_unit(mapping)
    return TableDefaults(unit, options.time_zone or row_zone or _find_zone(mapping))


def _pop_units_row(mapping: ColumnMapping) -> tuple[str, str]:
    """Return the unit and the zone in the first row, if that row has a unit in place of a value and has no date."""
    cells = mapping.get_cells(mapping.table.rows[0][1]) if mapping.table.rows else {}
    unit, time_text = cells.get("value", "").strip("()[] "), f"{cells.get('date', '')} {cells.get('time', '')}"
    if not re.match(r"[^\W\d]|%", unit) or re.search(r"\d{4}|\d[-./]\d", time_text):
        return "", ""
    del mapping.table.rows[0]
    return unit, parse_header_zone(time_text) or ""


def _find_unit(mapping: ColumnMapping) -> str:
    """Return the unit in the value column's header or the preamble, or "". Raise ColumnError for an unknown one."""
    label = mapping.labels["value"]
    if unit := parse_header_unit(label) or _search_preamble(mapping, _PREAMBLE_UNIT):
        return unit
    annotations = [text for text in list_header_annotations(label) if not text.startswith("column ")]
    if annotations and "unit" not in mapping.labels:
        raise ColumnError(f"'{annotations[0]}' in the header '{label}' is not a known unit. Give the unit.", mapping)
    return ""


def _find_zone(mapping: ColumnMapping) -> str:
    """Return the time zone in the time columns' headers or the preamble, or ""."""
    labels = [mapping.labels[name] for name in ("time", "date") if name in mapping.labels]
    if zone := next(filter(None, map(parse_header_zone, labels)), None):
        return zone
    for text in (text for label in labels for text in list_header_annotations(label)):
        if _is_zone(text):
            return text
    return _search_preamble(mapping, _PREAMBLE_ZONE)


def _is_zone(text: str) -> bool:
    """Return whether `text` is a time zone, or an abbreviation that only a site's zone resolves, such as BST."""
    try:
        return bool(re.fullmatch(r"[A-Z]{1,3}[SD]T", text) or parse_zone(text, UTC, 2000))
    except BadInputError:
        return False


def _search_preamble(mapping: ColumnMapping, pattern: re.Pattern[str]) -> str:
    """Return group 1 of the first preamble line that matches `pattern`, or ""."""
    return next((match[1].strip() for line in mapping.table.preamble if (match := pattern.fullmatch(line))), "")
