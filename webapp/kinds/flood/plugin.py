"""The web plugin of the flood kind."""

from typing import Any

from ml.flood.correction import get_main_vehicle_index
from ml.flood.schema import FloodObservation
from webapp.core.kind_registry import KindLabels, KindPlugin, ManualLimits
from webapp.submissions.models import Reading


class FloodPlugin(KindPlugin):
    """Flood depth from the vehicles in a photo. It has no sites."""

    name = "flood"
    labels = KindLabels(
        subject="Vehicles in a flood",
        quantity="Flood depth",
        no_value="No depth",
        decimals=0,
        progress="Finding the vehicles and matching them against rendered cars.",
        layers={"outline": "Outlines", "waterline": "Waterlines", "label": "Depths"},
    )
    manual_limits = ManualLimits(("cm",), 0, 1000)
    urlconf = "webapp.kinds.flood.urls"
    detects_near_duplicates = True
    default_priority_depth_cm = 30
    zooms_result_page = False
    interval_template = "submissions/flood/interval_bar.html"

    def get_priority_depth_cm(self, reading: Reading) -> float | None:
        return reading.value

    def build_export_labels(self, reading: Reading) -> dict[str, Any]:
        """Return the `style` label and, if the reading has a depth, the main vehicle's `box` in pixels."""
        if reading.value is None:
            return {"style": "no_vehicle"}
        observation = FloodObservation.model_validate(reading.observation) if reading.observation else None
        box = (
            observation.vehicles[get_main_vehicle_index(observation)].box
            if observation and observation.vehicles
            else ()
        )
        return {"style": "photo", "box": " ".join(f"{edge:.0f}" for edge in box)}
