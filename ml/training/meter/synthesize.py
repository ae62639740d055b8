"""Generate meter photos and write them as a dataset directory for `evaluate`."""

import math
from functools import partial
from pathlib import Path

import numpy as np

from ml.affine_frame import Frame
from ml.arrays import ImageArray
from ml.training.camera_effects import sample_tilt_homography, simulate_exposure
from ml.training.meter import test_set
from ml.training.meter.background import composite_on_background
from ml.training.meter.ground_truth import MeterTruth
from ml.training.meter.housings import METER_GENERATORS
from ml.training.output_directory import open_scene_writer
from ml.training.parallel import map_in_processes
from ml.training.random_sampler import RandomSampler

_DETAIL_PX = 20  # in canvas pixels


def write_meters(output_directory: Path, seed: int, count: int, processes: int | None = None) -> None:
    """Write `count` generated photos and their labels.csv to `output_directory`."""
    with open_scene_writer(output_directory, ("value", "tolerance", "unit", "style")) as save:
        scenes = map_in_processes(partial(generate_scene, seed), range(count), "Drawing meters", processes)
        for index, (image, truth) in enumerate(scenes):
            save(
                image, [truth.text, f"{truth.tolerance:g}", truth.unit, get_scene_style(index).replace("blank", "lcd")]
            )


def get_scene_style(index: int) -> str:
    return test_set.STYLES[index % len(test_set.STYLES)]


def generate_scene(seed: int, index: int) -> tuple[ImageArray, MeterTruth]:
    """Return the RGB photo and the ground truth of the scene determined by `seed` and `index`."""
    sampler, ranges, size = RandomSampler(seed, index), test_set.RANGES, np.array(test_set.SIZE_PX)
    canvas, truth = METER_GENERATORS[get_scene_style(index)](ranges, sampler)
    canvas_size = len(canvas.image)
    zoom = sampler.uniform(*test_set.WIDTH_FRACTION) * size.min() / canvas_size
    angle = sampler.uniform(0, 2 * math.pi) if sampler(test_set.FULL_ROTATION_PROBABILITY) else sampler.normal(0.07)
    x, y = size / 2 + sampler.rng.uniform(-1, 1, 2) * np.maximum(size - canvas_size * zoom, 0) / 2
    from_canvas = Frame.from_size((-canvas_size / 2, -canvas_size / 2), 1, 1).matrix
    view = Frame.from_size((x, y), zoom, zoom).make_subframe(angle=angle).matrix @ sample_tilt_homography(
        ranges.max_tilt_deg, 3 * canvas_size, sampler
    )
    image = composite_on_background(canvas, view @ from_canvas, test_set.SIZE_PX, ranges, sampler)
    return simulate_exposure(image, _DETAIL_PX * zoom, ranges.augmentation_strength, sampler), truth
