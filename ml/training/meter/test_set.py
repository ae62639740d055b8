"""Parameters of the generated test set. They were fixed before any training, and must never be made easier."""

from ml.training.held_out_fonts import TEST_SET_FONTS
from ml.training.meter.scene_config import MeterRanges

SEED = 20270105
# Cycled by scene index.
STYLES = ("dials", "drum", "dials", "lcd", "dials", "needle", "dials", "drum", "dials", "blank")
COUNT = 400
SIZE_PX = (960, 720)
WIDTH_FRACTION = (0.5, 1.1)  # the canvas's size relative to the photo's shorter side
FULL_ROTATION_PROBABILITY = 0.3  # other scenes are within about 8 degrees of upright
RANGES = MeterRanges(
    fonts=TEST_SET_FONTS,
    stroked_digit_fraction=0,
    background_seeds=(1_000_000, 1_000_040),
    max_tilt_deg=35,
    augmentation_strength=0.7,
)
