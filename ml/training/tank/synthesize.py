"""Writes synthetic tank photos as a dataset that `evaluate` can read."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ml.arrays import FloatArray, ImageArray
from ml.geometry import Box
from ml.training.output_directory import open_scene_writer
from ml.training.parallel import map_in_processes
from ml.training.random_sampler import RandomSampler
from ml.training.tank import test_set
from ml.training.tank.scene import position_vessel, render_photo
from ml.training.tank.vessel import Vessel


@dataclass(frozen=True)
class TankScene:
    """A synthetic photo of a vessel, and its ground truth."""

    image: ImageArray
    shape: str
    level: float  # the fill fraction; 0 if the vessel is empty
    corners: FloatArray
    fish_boxes: list[Box]


def write_tanks(output_directory: Path, seed: int, count: int, processes: int | None = None) -> None:
    """Write `count` scenes and their labels.csv."""
    with open_scene_writer(output_directory, ("value", "unit", "style", "fish", "corners")) as save:
        for scene in map_in_processes(partial(generate_scene, seed), range(count), "Drawing tanks", processes):
            value = f"{100 * scene.level:.2f}" if scene.level else ""
            corners = " ".join(f"{coordinate:.1f}" for coordinate in scene.corners.ravel())
            save(scene.image, [value, "%", scene.shape, len(scene.fish_boxes), corners])


def generate_scene(seed: int, index: int) -> TankScene:
    """Return scene `index` of `seed`, with the test set's parameter ranges."""
    sampler, shape = RandomSampler(seed, index), test_set.SHAPES[index % len(test_set.SHAPES)]
    vessel = Vessel.sample_random(sampler, shape, test_set.MAX_ELEVATION_DEG)
    vessel = position_vessel(test_set.SIZE_PX, vessel, sampler.uniform(*test_set.FILL_FRACTIONS), sampler)
    level = sampler.uniform(*test_set.LEVELS) if (index + 1) % test_set.EMPTY_INTERVAL else 0
    image, renderer = render_photo(
        test_set.SIZE_PX, vessel, level, test_set.BACKGROUND_SEEDS, test_set.AUGMENTATION_STRENGTH, sampler
    )
    return TankScene(image, shape, level, vessel.project_front_corners(), renderer.fish_boxes)
