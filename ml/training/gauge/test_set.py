"""The parameters of the synthetic test set. They were fixed before any training and must not be made easier."""

from ml.training.gauge.scene_config import SceneRanges
from ml.training.held_out_fonts import TEST_SET_FONTS

SEED = 20270104
COUNT = 240  # cycling through the six conditions
SIZE_PX = (960, 720)
TEXTURES = ("planks", "boulders")  # held out from training
RANGES = SceneRanges(
    styles=("cn_e", "cn_e", "cn_e", "cn_e_board", "bar_cm", "tick_5cm", "us_decimal_ft", "us_tenths_ft", "draft_m"),
    fonts=TEST_SET_FONTS,
    stroke_typeface_probability=0,
    textures=(*TEXTURES, "plaster", "foliage", "masonry", "gravel"),
    texture_seeds=(1_000_000, 1_000_040),
    numeral_px=(8, 36),
    elevation_deg=(3, 50),
    yaw_deg=18,
    roll_deg=4,
    above_water_cm=(30, 130),
    mud_cm=(3, 27),
    clarity_cm=(10, 60),
    dry_neighbor_probability=0.15,
)
