"""The sampling ranges of synthetic gauge scenes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from ml.gauge.styles import StyleName

Condition = Literal["day", "infrared", "glare", "clear_water", "rain", "dirt"]
CONDITIONS: tuple[Condition, ...] = get_args(Condition)


@dataclass(frozen=True)
class SceneRanges:
    """The distributions of scene parameters. Each pair of numbers is a minimum and a maximum."""

    styles: tuple[StyleName | None, ...]  # None is a post with no scale; repeat an entry to sample it more often
    fonts: tuple[Path, ...]
    stroke_typeface_probability: float
    textures: tuple[str, ...]
    texture_seeds: tuple[int, int]
    numeral_px: tuple[float, float]
    elevation_deg: tuple[float, float]
    yaw_deg: float  # this and `roll_deg` are standard deviations
    roll_deg: float
    above_water_cm: tuple[float, float]
    mud_cm: tuple[float, float]
    clarity_cm: tuple[float, float]  # the visibility depth of clear water
    dry_neighbor_probability: float
    dry_probability: float = 0
    shuffled_probability: float = 0
    extra_condition_probability: float = 0
