"""The scene distribution for training the meter models."""

from pathlib import Path

from ml.errors import BadInputError
from ml.training.fonts import list_font_files
from ml.training.held_out_fonts import HELD_OUT_FONT_FAMILIES
from ml.training.meter.scene_config import MeterRanges


def build_training_ranges(font_directory: Path) -> MeterRanges:
    """Return generator settings that exclude the test set's fonts and backgrounds."""
    font_paths = list_font_files(font_directory, excluded_names=HELD_OUT_FONT_FAMILIES)
    if not font_paths:
        raise BadInputError(
            f"{font_directory} holds no upright font but the test set's. Install some, or give --fonts."
        )
    return MeterRanges(tuple(font_paths), 0.5, (0, 200), max_tilt_deg=48, augmentation_strength=1)
