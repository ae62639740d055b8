"""The plane kind's entry in `ml.kinds.KINDS`."""

from ml.kind_definition import Kind
from ml.measurement import Measurement, format_summary
from ml.plane import correction
from ml.plane.schema import ObjectDetails, PlaneObservation
from ml.plane.site import PlaneSite
from ml.plane.solve import solve


def _format_text(measurement: Measurement) -> str:
    """Return the summary, followed by a line for each detected object."""
    summary = format_summary(measurement, omit_empty_interval=True)
    return "\n".join([summary, *map(_format_object, measurement.details.get("objects", []))])


def _format_object(detected_object: ObjectDetails) -> str:
    """Return the summary line of one object on a plane."""
    geometry_text = "at {x_cm:g}, {y_cm:g} cm; {length_cm:g} x {breadth_cm:g} cm".format_map(detected_object)
    return f"  {detected_object['number']} {detected_object['name'] or 'object'} {geometry_text}"


PLANE = Kind(
    subject="a marked flat area",
    subject_order=1,
    observer_path="ml.plane.observe:PlaneObserver",
    solve=solve,
    corrector=correction,
    observation_class=PlaneObservation,
    site_class=PlaneSite,
    format_text=_format_text,
    has_fiducials=lambda observation: observation.marked,
)
