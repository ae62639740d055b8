"""The web plugin of the gauge kind."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from ml.errors import BadInputError
from ml.gauge.schema import GaugeDetails
from ml.gauge.site import GaugeSite
from ml.measurement import Measurement, SiteSettings
from ml.parsing.quantities import CM_PER_UNIT, convert_length, parse_length_unit
from webapp.alerts.models import LEVEL_ALERT_TYPES, AlertType
from webapp.core.kind_registry import Chart, Details, KindLabels, KindPlugin, ManualLimits
from webapp.imports.columns import STAFF_FIELDS
from webapp.kinds.gauge.forms import GaugeSiteForm
from webapp.kinds.gauge.imported_values import validate_stage
from webapp.submissions.models import Reading


class GaugePlugin(KindPlugin):
    """The water level on a staff gauge, with the elevation and discharge that the site's settings give."""

    name = "gauge"
    labels = KindLabels(
        subject="A staff gauge",
        quantity="Water level",
        no_value="No reading",
        decimals=3,
        progress="Finding the staff and where the water meets it.",
        layers={"outline": "Staff", "label": "Numerals", "scale": "Scale", "waterline": "Waterline"},
    )
    manual_limits = ManualLimits(("m", "ft"), -1e4, 1e5)
    urlconf = "webapp.kinds.gauge.urls"
    site_form = GaugeSiteForm
    alert_types = (*LEVEL_ALERT_TYPES, AlertType.SILENT)
    needs_staff_range = True
    zooms_review_page = True

    def populate_reading(self, reading: Reading) -> None:
        details = cast(GaugeDetails, reading.details)
        reading.elevation, reading.discharge = details.get("elevation"), details.get("discharge")
        reading.discharge_low, reading.discharge_high = details.get("discharge_low"), details.get("discharge_high")
        reading.discharge_unit, reading.flag = details.get("discharge_unit", ""), details.get("discharge_flag") or ""

    def build_manual_details(self, text: str, value: float, unit: str, previous: Measurement | None) -> Details:
        return {"staff": cast(GaugeDetails, previous.details).get("staff") if previous else None}

    def build_export_labels(self, reading: Reading) -> dict[str, Any]:
        run_details = reading.run.measurement["details"] if reading.run else {}
        return {
            "style": cast(GaugeDetails, reading.details).get("style") or cast(GaugeDetails, run_details).get("style")
        }

    def get_history_details(self, details: Details) -> dict[str, Any]:
        """Return the elevation, the discharge and its unit from `details`. Each is None if absent."""
        gauge_details = cast(GaugeDetails, details)
        return {
            "elevation": gauge_details.get("elevation"),
            "discharge": gauge_details.get("discharge"),
            "discharge_unit": gauge_details.get("discharge_unit"),
        }

    def list_charts(self, rows: Sequence[Mapping[str, Any]]) -> list[Chart]:
        """Return the default charts, plus elevation and discharge charts if any of `rows` has those values."""
        charts = super().list_charts(rows)
        if unit := next((row["unit"] for row in rows if row["elevation"] is not None), ""):
            charts.append(Chart("Elevation", unit, "elevation", {"unit": unit}))
        if unit := next((row["discharge_unit"] for row in rows if row["discharge_unit"]), ""):
            charts.append(Chart("Discharge", unit, "discharge", {"discharge_unit": unit}))
        return charts

    def convert_imported_value(self, value: float, unit: str, settings: SiteSettings) -> tuple[float, str]:
        """Return (stage, unit) in the site's unit. Raise BadInputError for an invalid `unit` or stage."""
        site = cast(GaugeSite, settings)
        if unit and unit not in CM_PER_UNIT:
            raise BadInputError(f"It is in {unit}, but the site measures in {site.unit}.")
        converted = convert_length(value, unit, site.unit) if unit else value
        validate_stage(value, converted, site)
        return converted, site.unit

    def complete_imported_cells(
        self, cells: dict[str, str], stored: dict[str, Any], header_units: dict[str, Any]
    ) -> dict[str, str]:
        """Set `unit` from the row, the `stored` settings or a header, in that order, or else to "m"."""
        header_unit = next((text for text in map(header_units.get, STAFF_FIELDS) if text in ("m", "ft")), "")
        unit: str = cells.get("unit") or stored.get("unit") or header_unit or "m"
        return cells | {"unit": parse_length_unit(unit) or unit}

    def build_imported_settings(self, values: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
        """Nest the staff's columns in `staffs`. Raise BadInputError if the site has several staffs."""
        if not (staff := {name: values[name] for name in STAFF_FIELDS if name in values}):
            return values
        stored_staff, *other_staffs = stored.get("staffs", [{}])
        if other_staffs:
            raise BadInputError(
                f"The site has several staffs. Leave {next(iter(staff))} empty, and edit it on its page."
            )
        return {name: value for name, value in values.items() if name not in staff} | {"staffs": [stored_staff | staff]}
