"""The meter kind's entry in `ml.kinds.KINDS`."""

from ml.kind_definition import Kind
from ml.measurement import Measurement, format_summary
from ml.meter import correction
from ml.meter.schema import MeterObservation
from ml.meter.site import MeterSite
from ml.meter.solve import solve


def _format_text(measurement: Measurement) -> str:
    """Return the summary with the reading as displayed, including leading zeros, and the serial number."""
    suffix = f", serial number {serial}" if (serial := measurement.details.get("serial")) else ""
    return format_summary(measurement, value_text=measurement.details.get("text"), suffix=suffix)


METER = Kind(
    subject="a meter",
    observer_path="ml.meter.observe:MeterObserver",
    solve=solve,
    corrector=correction,
    observation_class=MeterObservation,
    site_class=MeterSite,
    accepts_tap=True,
    format_text=_format_text,
)
