"""Parameter ranges of the meter generator."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class MeterRanges:
    """The generator settings that differ between training and the test set."""

    fonts: tuple[Path, ...]
    stroked_digit_fraction: float  # of meters whose digits are procedural strokes rather than a font
    background_seeds: tuple[int, int]
    max_tilt_deg: float  # between the camera's axis and the face's normal
    augmentation_strength: float  # of glare, fog, dirt and blur; at 1 some meters can't be read
