"""Refusal reasons and advice for gauge photos that give no reading."""

from ml.gauge.level import compute_level, is_wet
from ml.gauge.overlay import build_staff_outline
from ml.gauge.schema import GaugeDetails, GaugeObservation
from ml.gauge.site import GaugeSite
from ml.measurement import Measurement, RefusalReason, Status

NO_STAFF = RefusalReason(
    "No staff gauge was found in the photo.",
    "Point the staff out, or use a photo in which it is upright and its numerals can be read.",
)
NO_STAFF_AT_TAP = RefusalReason(
    "No legible staff was found at that spot.", "Point at the graduations, or use a photo taken nearer to the staff."
)
ILLEGIBLE = RefusalReason(
    "A staff was found, but its numerals or graduations can't be read.",
    "Go nearer or zoom in, clean the staff, or set a fixed camera up as a site, which needs no numerals.",
)
DRY = RefusalReason("The staff does not stand in water.", "Photograph the staff that the water has reached.")
OUT_OF_VIEW = RefusalReason(
    "No water was seen to meet the staff: it is dry, or its foot is hidden or outside the photo.",
    "Take in the staff down to the water, with some water below it.",
)
NO_WATERLINE = RefusalReason(
    "The waterline can't be told from dirt, glare or reflections on the staff.",
    "Clean the staff, or photograph it from another side.",
)
CAMERA_MOVED = RefusalReason(
    "The frame does not match the site's reference photo: the camera has moved, or its view is blocked.",
    "If it has moved for good, mark a new reference photo.",
)


def build_refusal(
    observation: GaugeObservation, site: GaugeSite | None, refusal_reason: RefusalReason | None
) -> Measurement:
    """Return a refused measurement. If `refusal_reason` is None, infer it from `observation`."""
    reason, advice = refusal_reason or _infer_refusal_reason(observation)
    return Measurement(
        kind="gauge",
        status=Status.REFUSED,
        reason=reason,
        advice=advice,
        unit=site.unit if site else "m",
        details=dict(GaugeDetails(camera_moved=observation.camera_moved)),
        overlay=[build_staff_outline(staff) for staff in observation.staffs],
        models=observation.models,
    )


def _infer_refusal_reason(observation: GaugeObservation) -> RefusalReason:
    """Return the most specific reason why `observation` has no readable staff in water."""
    if observation.camera_moved:
        return CAMERA_MOVED
    waterlines = [staff.foot for staff in observation.marked] + [
        staff.foot for staff in observation.staffs if compute_level(staff)
    ]
    if waterlines and not any(is_wet(staff.foot) and len(staff.numerals) > 1 for staff in observation.staffs):
        return DRY if any(waterline.ground > 0.5 for waterline in waterlines) else OUT_OF_VIEW
    if observation.staffs:
        return ILLEGIBLE
    return NO_STAFF_AT_TAP if observation.tap else NO_STAFF
