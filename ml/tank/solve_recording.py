"""Computes a tracked recording's measurement: the fish count, the behavioral features and the alarm."""

from typing import cast

from ml.measurement import Measurement, RefusalReason, Status
from ml.overlay import Shape
from ml.tank.alarm import WindowAssessment, evaluate_alarm, get_window_label
from ml.tank.schema import FeatureWindow, Recording, RecordingDetails, WindowDetails
from ml.tank.site import TankSite

NO_FISH = RefusalReason(
    "No fish could be followed.",
    "Fix the camera, light the tank evenly, and give it a plain ground that the fish stand out from.",
)
MOVING_CAMERA = RefusalReason(
    "The camera or the whole scene moves, so fish can't be told from it.", "Put the camera on a stand."
)
ADVICE = "Watch the clip with its tracks. Check the corners and the number of fish."
_MIN_TRACKED_FRACTION = 0.8
_MIN_PAIRED_FRACTION = 0.6


def solve_recording(recording: Recording, models: dict[str, str], site: TankSite) -> Measurement:
    """Return the fish count, with the windows and the alarm in `details`, or a refusal if no fish was tracked."""
    details = cast(RecordingDetails, recording.model_dump(mode="json", exclude={"windows", "trails", "camera_moved"}))
    if not recording.fish:
        refusal = MOVING_CAMERA if recording.camera_moved else NO_FISH
        return Measurement(
            kind="tank", status=Status.REFUSED, **refusal._asdict(), unit="fish", details=dict(details), models=models
        )
    details["alarm"], assessments, alarm_models = evaluate_alarm(recording, site)
    details["windows"] = [
        _describe_window(window, assessment, site)
        for window, assessment in zip(recording.windows, assessments, strict=True)
    ]
    warnings = _list_warnings(recording, site)
    return Measurement(
        kind="tank",
        status=Status.UNSURE if warnings else Status.MEASURED,
        reason=" ".join(warnings) or None,
        advice=ADVICE if warnings else None,
        value=recording.fish,
        unit="fish",
        low=recording.fish,
        high=recording.fish,
        details=dict(details),
        overlay=[Shape(layer="outline", form="line", points=trail) for trail in recording.trails if len(trail) > 1],
        models=models | alarm_models,
    )


def _describe_window(window: FeatureWindow, assessment: WindowAssessment | None, site: TankSite) -> WindowDetails:
    """Return the window's times, features and label, with its assessment if it has one."""
    label = get_window_label(window, site.ranges)
    details = WindowDetails(start_s=window.start_s, end_s=window.end_s, features=dict(window.features), label=label)
    if assessment:
        details.update({"abnormal": assessment.abnormal, "score": assessment.score, "pushes": assessment.pushes})
    return details


def _list_warnings(recording: Recording, site: TankSite) -> list[str]:
    """Return messages about missing fish, poor tracking, camera motion and unreliable stereo pairing."""
    warnings, pairing = [], recording.pairing
    if site.fish and site.fish != recording.fish:
        warnings.append(f"{recording.fish} of the {site.fish} fish were found.")
    if recording.tracked < _MIN_TRACKED_FRACTION:
        warnings.append(f"The fish were in sight for only {recording.tracked:.0%} of the time.")
    if recording.camera_moved:
        warnings.append("For part of the time the camera moved, or the light changed too much to follow the fish.")
    if pairing and pairing.share < _MIN_PAIRED_FRACTION:
        warnings.append(
            f"Only {pairing.share:.0%} of the top view's points fit one from the front: check corners and sizes."
        )
    if pairing and not pairing.delay_is_clear:
        warnings.append("The fish move too little to tell how much later one clip starts. State it.")
    if len(recording.views) > 1 and not pairing:
        warnings.append("Tracks in 3D need the tank's size and its corners in both clips.")
    return warnings
