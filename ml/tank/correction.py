"""Manual correction of a tank's level by dragging its rim, liquid and base lines."""

import numpy as np

from ml.errors import BadInputError
from ml.geometry import Box, Point
from ml.overlay import round_points
from ml.tank.schema import Level, TankObservation
from ml.tank.site import TankSite


def get_handles(observation: TankObservation, site: TankSite | None) -> dict[str, Point]:
    """Return the pixel position of each line's handle, by field name. The site's corners fix the rim and the base."""
    if observation.recording:
        return {}
    level = _get_level_or_default(observation)
    lines = {name: getattr(level, name) for name in (("liquid",) if level.wall else ("rim", "liquid", "foot"))}
    return {name: line[len(line) // 2] for name, line in lines.items()}


def apply_handles(
    observation: TankObservation, site: TankSite | None, handle_positions: dict[str, Point]
) -> TankObservation:
    """Return `observation` with each line moved vertically to its handle, and with full certainty."""
    level = _get_level_or_default(observation)
    if not level.wall and not (
        handle_positions["rim"][1] <= handle_positions["liquid"][1] <= handle_positions["foot"][1]
        and handle_positions["rim"][1] < handle_positions["foot"][1]
    ):
        raise BadInputError("The liquid must lie between the rim, above, and the foot, below.")
    lines = {
        name: round_points(np.add(getattr(level, name), (0, handle_positions[name][1] - y)))
        for name, (_, y) in get_handles(observation, site).items()
    }
    return observation.model_copy(
        update={"level": level.model_copy(update=lines | {"certainty": 1, "disagreement": 0})}
    )


def _get_level_or_default(observation: TankObservation) -> Level:
    """Return the observed level, or else three horizontal lines as a starting point."""
    box = observation.vessel or Box(0, 0, observation.width, observation.height).expand_by(0.6)
    rim, liquid, base = ([(x, y) for x in (box.x0, box.center[0], box.x1)] for y in (box.y0, box.center[1], box.y1))
    return observation.level or Level(rim=rim, liquid=liquid, foot=base, skew=0, certainty=0, disagreement=0)
