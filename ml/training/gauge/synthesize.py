"""Generation of full gauge scenes with exact levels, as a dataset directory that `evaluate` can read."""

from functools import partial
from pathlib import Path

import numpy as np

from ml.arrays import FloatArray
from ml.gauge.site import GaugeSite, Mark
from ml.gauge.styles import CM_PER_UNIT, STYLES
from ml.geometry import Box, get_image_box
from ml.training.gauge import test_set
from ml.training.gauge.scene import GaugeScene, PostGroundTruth, generate_scene
from ml.training.gauge.scene_config import CONDITIONS
from ml.training.output_directory import open_scene_writer
from ml.training.parallel import map_in_processes
from ml.training.random_sampler import RandomSampler

_COLUMNS = ("value", "unit", "modulo", "group", "style", "box")
_BOARD_TEXT_HEIGHT_CM = 12  # the height that an elevation's text needs above its line
_MARGIN_PX = 12


def write_gauge_dataset(output_directory: Path, seed: int, count: int, processes: int | None = None) -> None:
    """Write `count` scenes and their labels.csv to `output_directory`."""
    with open_scene_writer(output_directory, _COLUMNS) as save:
        scenes = map_in_processes(partial(generate_test_scene, seed), range(count), "Rendering scenes", processes)
        for index, scene in enumerate(scenes):
            save(scene.image, _build_label_row(scene, CONDITIONS[index % len(CONDITIONS)]))


def generate_test_scene(seed: int, index: int, size_px: tuple[int, int] = test_set.SIZE_PX) -> GaugeScene:
    """Return scene `index` of the test set for `seed`. `size_px` is (width, height)."""
    return generate_scene(
        test_set.RANGES,
        CONDITIONS[index % len(CONDITIONS)],
        partial(_sample_window, size_px),
        RandomSampler(seed, index),
    )


def build_site(scene: GaugeScene, reference: Path) -> GaugeSite:
    """Return a fixed-camera site with two exact marks, for `scene` saved at `reference`."""
    truth, z = scene.posts[0], _sample_visible_heights(scene.posts[0])
    unit = STYLES[truth.design.style].unit if truth.design else "m"
    mark_heights = np.array([0.9, 0.15]) * z.max()
    values = (mark_heights + truth.level_cm) / CM_PER_UNIT[unit]
    marks = [
        Mark(x=x, y=y, value=value) for (x, y), value in zip(truth.project_center(mark_heights), values, strict=True)
    ]
    return GaugeSite(unit=unit, reference=reference, marks=marks)


def _sample_visible_heights(truth: PostGroundTruth) -> FloatArray:
    """Return evenly spaced heights above the water, in cm, at which the staff is inside the image."""
    z = np.linspace(0, truth.top_cm, 200)
    return z[truth.project_center(z)[:, 1] > _MARGIN_PX]


def _sample_window(size_px: tuple[int, int], truth: PostGroundTruth, sampler: RandomSampler) -> Box:
    """Return a window with the waterline in its lower half, and as much of the staff as fits."""
    (top_x, top_y), (x, y) = truth.project_center(np.array([truth.top_cm, 0])).tolist()
    width, height = size_px
    water_height_px = sampler.uniform(0.1, max(0.12, min(0.5, 1 - (y - top_y) / height))) * height
    left = (x + top_x) / 2 - width * sampler.uniform(0.25, 0.75)
    return Box(0, 0, width, height).translate_by(round(left), round(y + water_height_px - height))


def _build_label_row(scene: GaugeScene, condition: str) -> list[object]:
    """Return the main staff's values for `_COLUMNS`."""
    truth = scene.posts[0]
    assert truth.design
    unit, z = STYLES[truth.design.style].unit, _sample_visible_heights(truth)
    points, half_width = truth.project_center(z), truth.compute_band_width(z).mean() / 2
    (x0, y0), (x1, y1) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    box = Box(x0 - half_width, y0, x1 + half_width, y1)
    value, has_integer_part = truth.level_cm / CM_PER_UNIT[unit], _shows_integer_part(truth, float(z.max()))
    edges = " ".join(f"{edge:.0f}" for edge in box.clip_to(get_image_box(scene.image)))
    return [
        round(value if has_integer_part else value % 1, 4),
        unit,
        "" if has_integer_part else 1,
        condition,
        truth.design.style,
        edges,
    ]


def _shows_integer_part(truth: PostGroundTruth, visible_height_cm: float) -> bool:
    """Return whether a whole meter or foot is printed within `visible_height_cm` above the water."""
    if truth.design and truth.design.style == "cn_e_board":
        return -truth.level_cm % 100 < visible_height_cm - _BOARD_TEXT_HEIGHT_CM
    return any(
        numeral.ones is not None and 0 < numeral.height_cm - truth.level_cm < visible_height_cm
        for numeral in truth.numerals
    )
