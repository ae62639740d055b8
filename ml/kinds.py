"""The registry of measurement kinds. Importing it loads no PyTorch."""

from ml.flood.kind import FLOOD
from ml.gauge.kind import GAUGE
from ml.kind_definition import Kind
from ml.measurement import Measurement, SiteSettings
from ml.meter.kind import METER
from ml.plane.kind import PLANE
from ml.tank.kind import TANK

KINDS: dict[str, Kind] = {
    "flood": FLOOD,
    "gauge": GAUGE,
    "meter": METER,
    "plane": PLANE,
    "tank": TANK,
}
UNKNOWN_KIND = "unknown"  # for a photo that matches no kind
VIDEO_KIND = "tank"


def apply_site(measurement: Measurement, site: SiteSettings | None) -> Measurement:
    """Return `measurement` with the same value and with its site-derived details recomputed for `site`."""
    if measurement.value is None or measurement.modulo:
        return measurement
    derived_keys = KINDS[measurement.kind].derived_detail_keys
    retained = {name: detail for name, detail in measurement.details.items() if name not in derived_keys}
    derived = site.compute_derived_details(measurement.value, measurement.unit, measurement.details) if site else {}
    return measurement.model_copy(update={"details": retained | derived})
