"""The scene distribution for training, which excludes the test set's fonts and held-out backgrounds."""

from dataclasses import replace
from pathlib import Path

from ml.gauge.styles import StyleName
from ml.training.fonts import list_font_files
from ml.training.gauge import test_set
from ml.training.gauge.scene import GaugeScene, WindowSelector, generate_scene
from ml.training.gauge.scene_config import Condition, SceneRanges
from ml.training.held_out_fonts import HELD_OUT_FONT_FAMILIES
from ml.training.random_sampler import RandomSampler
from ml.training.textures import TEXTURE_GENERATORS

_STYLE_WEIGHTS: dict[StyleName | None, int] = {
    "cn_e": 12,
    "cn_e_board": 3,
    "cn_e_alternating": 1,
    "bar_cm": 5,
    "tick_5cm": 4,
    "us_decimal_ft": 4,
    "us_tenths_ft": 4,
    "draft_m": 4,
    None: 3,
}
_CONDITIONS: tuple[Condition, ...] = (
    "day",
    "day",
    "day",
    "day",
    "day",
    "infrared",
    "infrared",
    "glare",
    "clear_water",
    "clear_water",
    "rain",
    "dirt",
)


def build_training_ranges(font_directory: Path, numeral_px: tuple[float, float]) -> SceneRanges:
    """Return the training ranges, with numeral heights in `numeral_px` and fonts from `font_directory`."""
    return replace(
        test_set.RANGES,
        styles=tuple(style for style, weight in _STYLE_WEIGHTS.items() for _ in range(weight)),
        fonts=tuple(list_font_files(font_directory, excluded_names=HELD_OUT_FONT_FAMILIES)),
        stroke_typeface_probability=0.35,
        textures=tuple(name for name in TEXTURE_GENERATORS if name not in test_set.TEXTURES),
        texture_seeds=(0, 150),
        numeral_px=numeral_px,
        elevation_deg=(2, 55),
        above_water_cm=(25, 140),
        mud_cm=(2, 32),
        clarity_cm=(4, 80),
        dry_probability=0.11,
        shuffled_probability=0.15,
        extra_condition_probability=0.07,
    )


def generate_training_scene(
    ranges: SceneRanges, select_window: WindowSelector, sampler: RandomSampler, crowded: bool
) -> GaugeScene:
    """Return a random scene under a random condition. With `crowded`, it may include other posts."""
    if sampler(0.15):  # high water, where a short staff's entire reflection is visible
        ranges = replace(ranges, above_water_cm=(11, 35))
    return generate_scene(ranges, sampler.choice(_CONDITIONS), select_window, sampler, crowded)
