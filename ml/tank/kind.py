"""The tank kind's entry in `ml.kinds.KINDS`."""

from ml.kind_definition import Kind
from ml.measurement import Measurement, format_summary
from ml.tank import correction
from ml.tank.schema import TankObservation
from ml.tank.site import TankSite
from ml.tank.solve import solve


def _format_text(measurement: Measurement) -> str:
    """Return the summary with a photo's level and volume, or a recording's alarm state."""
    details = measurement.details
    suffix = "".join(
        f", {details[name]:g} {unit}"
        for name, unit in (("level_cm", "cm"), ("litres", "litres"))
        if details.get(name) is not None
    )
    if alarm := details.get("alarm"):
        suffix += f", alarm {alarm['state']}"
    return format_summary(measurement, suffix=suffix, omit_empty_interval=True)


TANK = Kind(
    subject="a tank",
    observer_path="ml.tank.observe:TankObserver",
    solve=solve,
    corrector=correction,
    observation_class=TankObservation,
    site_class=TankSite,
    format_text=_format_text,
    derived_detail_keys=("level_cm", "litres"),
)
