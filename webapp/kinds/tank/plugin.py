"""The web plugin of the tank kind."""

from typing import Any, cast

from ml.errors import BadInputError
from ml.measurement import Measurement, SiteSettings
from ml.tank.schema import RecordingDetails
from webapp.alerts.models import LEVEL_ALERT_TYPES, AlertType
from webapp.core.kind_registry import Details, KindLabels, KindPlugin, ManualLimits
from webapp.kinds.tank.forms import VIEWS, TankSetupForm, TankSiteForm
from webapp.sites.models import Site
from webapp.submissions.models import Reading
from webapp.tanks.baselines import build_monitoring_context, reclassify_recordings
from webapp.tanks.presenters import build_behavior_context


class TankPlugin(KindPlugin):
    """A tank's liquid level from a photo, and its fish and their behavior from a recording."""

    name = "tank"
    labels = KindLabels(
        subject="A tank",
        quantity="In the tank",
        no_value="No reading",
        decimals=None,
        progress="Finding the vessel, its liquid and its fish.",
        layers={"outline": "Vessel", "waterline": "Level", "label": "Fish"},
    )
    manual_limits = ManualLimits(("%",), 0, 100)
    site_form = TankSiteForm
    setup_form = TankSetupForm
    nested_setup_keys = VIEWS
    alert_types = (*LEVEL_ALERT_TYPES, AlertType.FISH, AlertType.SILENT)
    level_range = (0, 100, "%")
    table_cell_template = "submissions/tank/table_cell.html"
    chart_titles = {"%": "Level", "fish": "Fish"}

    def get_alarm_state(self, details: Details) -> str | None:
        alarm = cast(RecordingDetails, details).get("alarm")
        return alarm["state"] if alarm else None

    def get_manual_limits(self, reading: Reading) -> ManualLimits:
        return ManualLimits(("fish",), 0, 1000) if reading.submission.is_recording else self.manual_limits

    def handle_site_changed(self, site: Site) -> None:
        reclassify_recordings(site)

    def get_result_context(self, reading: Reading, result: Measurement | None, *, is_pending: bool) -> dict[str, Any]:
        if result and reading.submission.is_recording and not is_pending:
            return {"behavior": build_behavior_context(reading.submission, result)}
        return {}

    def get_site_context(self, site: Site) -> dict[str, Any]:
        return build_monitoring_context(site)

    def convert_imported_value(self, value: float, unit: str, settings: SiteSettings) -> tuple[float, str]:
        """Return (`value`, "%"). Raise BadInputError unless it is a percentage from 0 to 100."""
        if unit not in ("", "%"):
            raise BadInputError(f"It is in {unit}, but a tank's level is in %.")
        if not 0 <= value <= 100:
            raise BadInputError(f"{value:g} % is out of range.")
        return value, "%"
