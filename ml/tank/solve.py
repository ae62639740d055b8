"""Computes a tank's level from its observation, or delegates to `solve_recording`."""

from typing import Any

import numpy as np
from scipy.special import expit, logit

from ml.geometry import Box
from ml.measurement import Measurement, RefusalReason, Status
from ml.optics.plane_map import build_rectangle
from ml.overlay import Shape, round_points
from ml.tank.schema import Level, LevelDetails, TankObservation
from ml.tank.site import TankSite
from ml.tank.solve_recording import solve_recording

NO_VESSEL = RefusalReason(
    "No see-through tank or vessel was found.",
    "Photograph all of it from the side. For a basin, or a fixed camera, click the corners of a wall.",
)
CUT_OFF = RefusalReason(
    "The vessel's rim or foot can't be seen, so its height is not known.",
    "Step back until all of it is in the photo, or click the corners of its wall.",
)
NO_LIQUID = RefusalReason(
    "No liquid's edge was seen. The vessel may be empty, full to the brim, or not see-through.",
    "Light it from the side or from behind, in front of a plain wall.",
)
ADVICE = (
    "Check the lines on the overlay. A plain background and a camera level with the liquid give the surest reading."
)
# These thresholds were tuned on generated photos outside the test set.
_MIN_CERTAINTY = 0.42
_CONFIDENT_CERTAINTY = 0.75
_CONFIDENT_DISAGREEMENT, _MAX_DISAGREEMENT = 0.015, 0.1


def solve(observation: TankObservation, site: TankSite | None = None) -> Measurement:
    """Return a photo's level as a percentage of the vessel's height, or a recording's fish count."""
    site = site or TankSite()
    if observation.recording:
        return solve_recording(observation.recording, observation.models, site)
    level, fish_shapes = observation.level, [_build_box_shape(box, "label") for box in observation.fish]
    fish_boxes = np.round(observation.fish, 1).tolist()
    details = LevelDetails(fish=len(fish_boxes), fish_boxes=fish_boxes, level_cm=None, litres=None)
    if level is None or level.certainty < _MIN_CERTAINTY or level.disagreement > _MAX_DISAGREEMENT:
        refusal = NO_VESSEL if observation.vessel is None else CUT_OFF if observation.cut_off else NO_LIQUID
        return Measurement(
            kind="tank",
            status=Status.REFUSED,
            **refusal._asdict(),
            unit="%",
            details=dict(details),
            overlay=fish_shapes + ([_build_box_shape(observation.vessel, "outline")] if observation.vessel else []),
            models=observation.models,
        )
    fraction, warnings = compute_fill_fraction(level), _list_warnings(level)
    error = (0.005 if level.wall else 0.011) + 1.5 * level.disagreement + 0.06 * (1 - level.certainty) ** 2
    return Measurement(
        kind="tank",
        status=Status.UNSURE if warnings else Status.MEASURED,
        reason=" ".join(warnings) or None,
        advice=ADVICE if warnings else None,
        value=round(100 * fraction, 1),
        unit="%",
        low=round(100 * max(fraction - error, 0), 1),
        high=round(100 * min(fraction + error, 1), 1),
        details=dict(details) | site.compute_derived_details(100 * fraction, "%", details),
        overlay=fish_shapes + _build_level_shapes(level, fraction),
        models=observation.models,
    )


def compute_fill_fraction(level: Level) -> float:
    """Return the liquid's height as a fraction of the vessel's, corrected for perspective."""
    if level.wall:
        return float(np.clip(1 - np.median(level.wall.to_plane(np.array(level.liquid))[:, 1]), 0, 1))
    liquid_heights, vessel_heights = (
        np.linalg.norm(np.subtract(line, level.foot), axis=1) for line in (level.liquid, level.rim)
    )
    return float(expit(logit(np.median(liquid_heights / vessel_heights).clip(0, 1)) + level.skew))


def _list_warnings(level: Level) -> list[str]:
    warnings = ["The tank is not where the site's corners say: the camera may have moved."] if level.moved else []
    if level.certainty < _CONFIDENT_CERTAINTY or level.disagreement > _CONFIDENT_DISAGREEMENT:
        warnings.append("The liquid's edge, the rim or the foot is faint, or could be another line.")
    return warnings


def _build_box_shape(box: Box, layer: Any) -> Shape:
    return Shape(
        layer=layer, form="polygon", points=round_points(build_rectangle(box.width, box.height) + box[:2]), main=False
    )


def _build_level_shapes(level: Level, fraction: float) -> list[Shape]:
    """Return overlay lines for the rim, base and liquid, labeled with the fill `fraction` as a percentage."""
    center_index = len(level.liquid) // 2
    return [
        Shape(layer="outline", form="line", points=level.rim),
        Shape(layer="outline", form="line", points=level.foot),
        Shape(layer="outline", form="line", points=[level.rim[center_index], level.foot[center_index]], main=False),
        Shape(layer="waterline", form="line", points=level.liquid),
        Shape(layer="waterline", form="text", points=level.liquid[-1:], text=f" {fraction:.0%}", side=1),
    ]
