"""Generate flooded streets with exact depths, as a directory that `evaluate` and `train` can read."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
from PIL import Image

from ml.arrays import ImageArray, Mask
from ml.errors import BadInputError
from ml.flood.render.scene import SURFACE_ID, compute_visible_box
from ml.flood.vehicles.body_types import BodyType
from ml.flood.vehicles.generator import Car
from ml.geometry import Box
from ml.training.flood import test_set
from ml.training.flood.camera_effects import simulate_photo
from ml.training.flood.examples import sample_car
from ml.training.flood.meshes import MeshAsset, load_mesh_assets
from ml.training.flood.scene import Street, sample_street
from ml.training.output_directory import open_scene_writer
from ml.training.parallel import map_in_processes


@dataclass(frozen=True)
class FloodDatasetConfig:
    """The parameters that determine a set of generated scenes."""

    seed: int
    count: int
    mesh_directory: Path | None = None  # None: generated cars
    mesh_names: tuple[str, ...] = ()  # names of the meshes to use; empty for all

    @classmethod
    def for_test_set(cls, mesh_directory: Path) -> FloodDatasetConfig:
        """Return the configuration of the fixed test set."""
        return cls(test_set.SEED, test_set.SCENE_COUNT, mesh_directory, test_set.MESH_NAMES)


@dataclass(frozen=True)
class SceneImage:
    """A generated photo with its ground truth."""

    image: ImageArray
    vehicle_ids: ImageArray  # 1 on the main vehicle, 2 and up on the others, else 0
    water_mask: Mask
    depth_cm: float
    body: BodyType
    night: bool


def generate_scenes(config: FloodDatasetConfig, processes: int | None = None) -> Iterator[SceneImage]:
    """Return an iterator over the scenes of `config`, rendered in parallel."""
    _load_selected_meshes(config)  # validate the mesh directory before any rendering starts
    return map_in_processes(partial(generate_scene, config), range(config.count), "Rendering scenes", processes)


def generate_scene(config: FloodDatasetConfig, scene_index: int) -> SceneImage:
    """Return one scene, determined by `config` and `scene_index`."""
    rng, mesh_assets = np.random.default_rng([config.seed, scene_index]), _load_selected_meshes(config)

    def choose_car() -> Car:
        return mesh_assets[rng.integers(len(mesh_assets))].to_car() if mesh_assets else sample_car([], rng)

    street = sample_street(choose_car(), [choose_car() for _ in range(3)], test_set.RANGES, rng)
    view = simulate_photo(street, _sample_camera_window(street, rng), *test_set.SIZE_PX, rng)
    vehicle_ids = np.where(
        (view.object_ids >= 0) & (view.object_ids < street.neighbor_indices.stop), view.object_ids + 1, 0
    ).astype(np.uint8)
    water_mask = (view.object_ids == SURFACE_ID) & (street.depth_m > 0)
    return SceneImage(
        view.image, vehicle_ids, water_mask, round(100 * street.depth_m, 1), street.car.body, street.night
    )


def write_scenes(scenes: Iterable[SceneImage], output_directory: Path) -> None:
    """Write each scene's photo, vehicle mask and row of labels.csv to `output_directory`."""
    with open_scene_writer(output_directory, ["value", "unit", "box", "body"]) as save:
        for scene in scenes:
            box = " ".join(map(str, Box.from_mask(scene.vehicle_ids == 1)))
            path = save(scene.image, [scene.depth_cm, "cm", box, scene.body])
            Image.fromarray(scene.vehicle_ids).save(get_vehicle_mask_path(path))


def get_vehicle_mask_path(photo_path: Path) -> Path:
    return photo_path.with_suffix(".vehicles.png")


@cache
def _load_selected_meshes(config: FloodDatasetConfig) -> list[MeshAsset]:
    """Return the mesh assets that `config` selects. Raise BadInputError if a named one is missing."""
    mesh_assets = load_mesh_assets(config.mesh_directory) if config.mesh_directory else []
    if missing := set(config.mesh_names) - {mesh_asset.name for mesh_asset in mesh_assets}:
        raise BadInputError(f"{config.mesh_directory} lacks these meshes: {', '.join(sorted(missing))}.")
    return [mesh_asset for mesh_asset in mesh_assets if not config.mesh_names or mesh_asset.name in config.mesh_names]


def _sample_camera_window(street: Street, rng: np.random.Generator) -> Box:
    """Return a window on the image plane that contains the whole main vehicle at a random position and scale."""
    box = compute_visible_box(street.scene.solids[0], street.depth_m, street.camera)
    aspect = test_set.SIZE_PX[0] / test_set.SIZE_PX[1]
    width = max(box.width, box.height * aspect) / rng.uniform(*test_set.VEHICLE_FRAME_FRACTION)
    left = box.x0 - (width - box.width) * rng.uniform(0.1, 0.9)
    top = box.y0 - (width / aspect - box.height) * rng.uniform(0.2, 0.7)
    return Box(left, top, left + width, top + width / aspect)
