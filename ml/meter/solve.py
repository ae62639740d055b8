"""Compute a meter's measurement from its observation and site settings."""

from ml.measurement import Measurement, RefusalReason, Status
from ml.meter.counter_estimate import assess_counter
from ml.meter.estimate import MeterAssessment
from ml.meter.needle_estimate import assess_needle
from ml.meter.overlay import build_outline, build_refusal_shapes
from ml.meter.refusal import BLANK, NOT_AT_TAP, NOT_FOUND
from ml.meter.schema import MeterDetails, MeterObservation
from ml.meter.site import MeterSite

ADVICE = "Check it against the photo. For a surer reading, wipe the glass and photograph it square on, without glare."


def solve(observation: MeterObservation, site: MeterSite | None = None) -> Measurement:
    """Return the measurement: refused with a reason, unsure if any warning applies, and otherwise measured."""
    site = site or MeterSite()
    assessment, serial = _assess_observation(observation, site), observation.serial
    details: MeterDetails = {"text": None, "serial": serial.text if serial else None}
    if isinstance(assessment, RefusalReason):
        return Measurement(
            kind="meter",
            status=Status.REFUSED,
            **assessment._asdict(),
            unit=site.unit,
            details=dict(details),
            overlay=build_refusal_shapes(observation),
            models=observation.models,
        )
    warnings = list(assessment.warnings)
    # A number of another length is more likely a model or batch number than another meter's serial number.
    if serial and len(serial.text) == len(site.serial) and serial.text != site.serial:
        warnings.append(f"Its serial number reads {serial.text}, and the site's is {site.serial}.")
    return Measurement(
        kind="meter",
        status=Status.UNSURE if warnings else Status.MEASURED,
        reason=" ".join(warnings) or None,
        advice=ADVICE if warnings else None,
        value=float(assessment.text),
        unit=assessment.unit,
        low=assessment.low,
        high=assessment.high,
        details={**details, **assessment.details, "text": assessment.text},
        overlay=assessment.overlay + [build_outline(region.frame) for region in (*observation.units, serial) if region],
        models=observation.models,
    )


def _assess_observation(observation: MeterObservation, site: MeterSite) -> MeterAssessment | RefusalReason:
    """Return the assessment of the observed counter or gauge, or the reason to refuse the photo."""
    if observation.counter:
        return assess_counter(observation.counter, observation, site)
    if observation.pointer:
        return assess_needle(observation.pointer, observation, site)
    return BLANK if observation.blank else NOT_AT_TAP if observation.tap else NOT_FOUND
