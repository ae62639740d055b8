"""The web plugin of the meter kind."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime, tzinfo
from typing import Any, cast

from ml.errors import BadInputError
from ml.measurement import Measurement, SiteSettings
from ml.meter.schema import CounterDetails, MeterDetails, NeedleDetails
from ml.meter.site import MeterSite
from ml.meter.units import COUNTER_UNITS, parse_unit
from webapp.alerts.models import LEVEL_ALERT_TYPES, AlertType
from webapp.core.kind_registry import Chart, Details, KindLabels, KindPlugin, ManualLimits
from webapp.core.validation import SUPPORTED_YEARS
from webapp.kinds.meter.consumption import compute_total_consumption, recompute_consumption
from webapp.kinds.meter.forms import MeterSiteForm
from webapp.kinds.meter.imported_values import convert_count, validate_count
from webapp.kinds.meter.replacements import convert_replacement_zone, get_replacements, list_replacement_rows
from webapp.sites.models import Site
from webapp.submissions.models import Reading


class MeterPlugin(KindPlugin):
    """A counter or a needle gauge. A counter's site tracks its consumption."""

    name = "meter"
    labels = KindLabels(
        subject="A meter or a needle gauge",
        quantity="Meter reading",
        no_value="No reading",
        decimals=None,
        progress="Finding the counter or the dial, and reading it.",
        layers={"outline": "Outlines", "label": "Digits", "confidence": "Confidence", "needle": "Needle"},
    )
    manual_limits = ManualLimits((), -1e15, 1e15)
    urlconf = "webapp.kinds.meter.urls"
    site_form = MeterSiteForm
    has_site_wide_settings = True  # its replacements
    alert_types = (AlertType.LEAK, *LEVEL_ALERT_TYPES, AlertType.SILENT)
    zooms_review_page = True
    table_cell_template = "submissions/meter/table_cell.html"

    def populate_reading(self, reading: Reading) -> None:
        text = self.get_display_text(reading.details)
        if reading.site_id and reading.taken_at and text and _get_style(reading.details) != "needle":
            reading.step = 10.0 ** -len(text.partition(".")[2])

    def handle_readings_changed(self, site: Site, start: datetime, end: datetime) -> None:
        recompute_consumption(site, start, end)

    def get_serial(self, details: Details) -> str | None:
        return cast(MeterDetails, details).get("serial")

    def is_value_suspect(self, reading: Reading) -> bool:
        return bool(reading.flag)

    def build_manual_details(self, text: str, value: float, unit: str, previous: Measurement | None) -> Details:
        """Return the `style` and display `text` of a typed value. Raise BadInputError if a counter's is negative."""
        style = _get_style(previous.details) if previous else None
        is_counter = parse_unit(unit) in COUNTER_UNITS or unit in COUNTER_UNITS or style not in (None, "needle", "lcd")
        if value < 0 and is_counter:  # other meters, such as vacuum gauges, can read below zero
            raise BadInputError(f"{value:g} {unit} is negative, and a counter can't be.")
        digits = text.replace(",", ".")
        return {"style": style, "text": digits if re.fullmatch(r"-?\d+(\.\d+)?", digits) else f"{value:.15g}"}

    def build_export_labels(self, reading: Reading) -> dict[str, Any]:
        """Return the `style` label and, for a measured needle, a `tolerance` of half the model's interval width."""
        measurement = reading.run.measurement if reading.run else {}
        style = _get_style(reading.details) or _get_style(measurement.get("details", {}))
        if style == "needle" and measurement.get("value") is not None:
            return {"style": style, "tolerance": round((measurement["high"] - measurement["low"]) / 2, 6)}
        return {"style": style}

    def validate_site_settings(self, settings: SiteSettings) -> None:
        """Raise BadInputError if a replacement is dated outside SUPPORTED_YEARS."""
        for replacement in cast(MeterSite, settings).replacements:
            if replacement.time.year not in SUPPORTED_YEARS:
                raise BadInputError(
                    f"A replacement is dated in the year {replacement.time.year}. Give a year from 1900 on."
                )

    def add_site_wide_settings(self, site: Site, settings: SiteSettings) -> SiteSettings:
        return settings.model_copy(update={"replacements": get_replacements(site)})

    def convert_settings_zone(self, site: Site, settings: SiteSettings, old_zone: tzinfo) -> SiteSettings:
        return convert_replacement_zone(site, cast(MeterSite, settings), old_zone)

    def get_display_text(self, details: Details) -> str | None:
        return cast(MeterDetails, details).get("text")

    def get_site_context(self, site: Site) -> dict[str, Any]:
        return {"replacements": list_replacement_rows(site), "totals": compute_total_consumption(site)}

    def list_charts(self, rows: Sequence[Mapping[str, Any]]) -> list[Chart]:
        unit = next((row["unit"] for row in rows if row["unit"]), "")
        consumption_charts = [Chart("Consumption", unit, "used")] if any(row["step"] for row in rows) else []
        return [Chart("Reading", unit, filters={"flag": ""}), *consumption_charts] if rows else []

    def convert_imported_value(self, value: float, unit: str, settings: SiteSettings) -> tuple[float, str]:
        site = cast(MeterSite, settings)
        value, unit = convert_count(value, unit, site), site.unit or unit[:16]
        validate_count(value, unit, site)
        return value, unit

    def build_imported_details(self, text: str) -> Details:
        return {"text": text}


def _get_style(details: Details) -> str | None:
    """Return the counter's style or "needle", or None if the meter was not recognized."""
    return cast("CounterDetails | NeedleDetails", details).get("style")
