"""The staff gauge kind's entry in `ml.kinds.KINDS`."""

from ml.gauge import correction
from ml.gauge.schema import GaugeObservation
from ml.gauge.site import GaugeSite
from ml.gauge.solve import solve
from ml.kind_definition import Kind
from ml.measurement import Measurement, format_summary


def _format_text(measurement: Measurement) -> str:
    """Return the summary with the elevation, the discharge and any warning that the rating does not apply."""
    details = measurement.details
    suffix = " above a whole one that the staff does not show" if measurement.modulo else ""
    if (elevation := details.get("elevation")) is not None:
        suffix += f", elevation {elevation:g} {measurement.unit}"
    if (discharge := details.get("discharge")) is not None:
        suffix += f", {discharge:g} {details['discharge_unit']}"
    summary = format_summary(measurement, suffix=suffix)
    return f"{summary} {flag}" if (flag := details.get("discharge_flag")) else summary


GAUGE = Kind(
    subject="a staff gauge",
    observer_path="ml.gauge.observe:GaugeObserver",
    solve=solve,
    corrector=correction,
    observation_class=GaugeObservation,
    site_class=GaugeSite,
    accepts_tap=True,
    format_text=_format_text,
    derived_detail_keys=(
        "elevation",
        "discharge",
        "discharge_low",
        "discharge_high",
        "discharge_unit",
        "discharge_flag",
    ),
    has_fiducials=lambda observation: bool(observation.marked),
)
