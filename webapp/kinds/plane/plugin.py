"""The web plugin of the plane kind."""

from typing import Any, cast

from ml.measurement import Measurement
from ml.plane.schema import PlaneDetails
from webapp.alerts.models import AlertType
from webapp.core.kind_registry import Details, KindLabels, KindPlugin, ManualLimits
from webapp.kinds.plane.forms import PlaneSetupForm, PlaneSiteForm
from webapp.planes.views.rectified import build_rectified_overlay
from webapp.submissions.models import Reading


class PlanePlugin(KindPlugin):
    """Positions and sizes of objects on a flat area."""

    name = "plane"
    labels = KindLabels(
        subject="Objects on a flat area",
        quantity="On the plane",
        no_value="No measurement",
        decimals=None,
        progress="Finding the area's corners, and the objects on it.",
        layers={"scale": "Area", "outline": "Objects", "label": "Numbers", "waterline": "Points"},
    )
    manual_limits = ManualLimits(("cm", "objects"), 0, 1e7)
    site_form = PlaneSiteForm
    setup_form = PlaneSetupForm
    alert_types = (AlertType.SILENT,)
    chart_titles = {"objects": "Objects", "cm": "Distance"}

    def get_partial_label(self, details: Details) -> str:
        """Return a label if the plane is registered, so the ruler works, though its objects were not segmented."""
        return "distances only" if cast(PlaneDetails, details).get("marks") else ""

    def get_result_context(self, reading: Reading, result: Measurement | None, *, is_pending: bool) -> dict[str, Any]:
        return {"rectified": build_rectified_overlay(reading)}
