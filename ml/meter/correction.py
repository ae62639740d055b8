"""Reviewer corrections for a needle gauge: the needle's tip can be dragged."""

from ml.affine_frame import angle_to_vector, vector_to_angle
from ml.geometry import Point
from ml.meter.schema import MeterObservation
from ml.meter.site import MeterSite


def get_handles(observation: MeterObservation, site: MeterSite | None) -> dict[str, Point]:
    """Return the needle tip in photo pixels under the key "needle", or {} if there is no needle."""
    if observation.pointer is None:
        return {}
    x, y = observation.pointer.frame.to_image(angle_to_vector(observation.pointer.needle))
    return {"needle": (x, y)}


def apply_handles(
    observation: MeterObservation, site: MeterSite | None, handle_positions: dict[str, Point]
) -> MeterObservation:
    """Return a copy of `observation` whose needle points at the dragged tip, clamped to the scale's span."""
    pointer = observation.pointer
    assert pointer
    angle_revolutions = (float(vector_to_angle(pointer.frame.to_local(handle_positions["needle"]))) + 0.5) % 1 - 0.5
    update = {"needle": min(max(angle_revolutions, pointer.span[0]), pointer.span[1]), "needle_chance": 1}
    return observation.model_copy(update={"pointer": pointer.model_copy(update=update)})
