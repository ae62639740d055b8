"""Generates small and large input files of each kind, from a seed that was not used for training or tuning."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from ml.geometry import Box
from ml.training.flood.synthesize import FloodDatasetConfig, generate_scenes, write_scenes
from ml.training.gauge.synthesize import write_gauge_dataset
from ml.training.labels import read_labels
from ml.training.meter.synthesize import write_meters
from ml.training.plane.synthesize import write_planes
from ml.training.random_sampler import RandomSampler
from ml.training.tank.synthesize import write_tanks
from ml.training.tank.videos import VideoRenderer, simulate_trajectories, write_clip

SEED = 4242
PIXEL_COUNTS = {"VGA.jpg": 640 * 480, "12 MP.jpg": 12e6, "48 MP.heic": 48e6}
CAR_COLUMNS, CAR_ROWS = 5, 4
CLIP_SECONDS, CLIP_FPS, FISH_COUNT = 600, 25, 6


@dataclass(frozen=True)
class InputFile:
    """A file to measure, with its kind and its site settings (empty if it needs no site)."""

    kind: str
    path: Path
    site: dict[str, Any]

    def __str__(self) -> str:
        return f"{self.kind}, {self.path.name}"


def load_inputs(directory: Path) -> list[InputFile]:
    """Return the inputs in `directory`, by kind and file size. The first call generates them, which takes minutes."""
    if not (completion_marker := directory / "done").exists():
        _generate_inputs(directory)
        completion_marker.touch()
    plane_settings = json.loads((directory / "plane" / "scenes" / "site.json").read_text())
    paths = sorted(directory.glob("*/*.*"), key=lambda path: (path.parent, path.stat().st_size))
    return [InputFile(path.parent.name, path, plane_settings if path.parent.name == "plane" else {}) for path in paths]


def _generate_inputs(directory: Path) -> None:
    """Write each kind's photo in every size of PIXEL_COUNTS, a photo with 20 cars, and a 10-minute tank clip."""
    write_scenes(
        generate_scenes(FloodDatasetConfig(SEED, CAR_COLUMNS * CAR_ROWS, None), None), directory / "flood" / "scenes"
    )
    for kind, write in {
        "gauge": write_gauge_dataset,
        "meter": write_meters,
        "plane": write_planes,
        "tank": write_tanks,
    }.items():
        write(directory / kind / "scenes", SEED, 1)
    for scenes_directory in directory.glob("*/scenes"):
        image = Image.open(read_labels(scenes_directory)[0].path)
        for name, pixel_count in PIXEL_COUNTS.items():
            size = np.multiply(image.size, (pixel_count / image.width / image.height) ** 0.5).round().astype(int)
            heic_options: dict[str, Any] = (
                {"tile_size": 512, "enc_params": {"preset": "ultrafast"}} if name.endswith("heic") else {}
            )
            image.resize((size[0], size[1])).save(
                scenes_directory.parent / name, quality=60 if heic_options else 90, **heic_options
            )
    _write_car_mosaic(directory / "flood")
    times = np.arange(0, CLIP_SECONDS, 1 / CLIP_FPS)
    trajectories = simulate_trajectories(RandomSampler(SEED), FISH_COUNT, CLIP_SECONDS, [CLIP_SECONDS] * FISH_COUNT)
    write_clip(
        directory / "tank" / "10 minutes.mp4",
        VideoRenderer("top", (640, 480)).render_frames(trajectories, times, SEED),
        times,
    )


def _write_car_mosaic(directory: Path) -> None:
    """Write one image with the cars of 20 scenes in a grid."""
    mosaic = Image.new("RGB", (400 * CAR_COLUMNS, 300 * CAR_ROWS))
    for index, label in enumerate(read_labels(directory / "scenes")):
        scene, (row, column) = Image.open(label.path), divmod(index, CAR_COLUMNS)
        car = scene.crop(label.box.expand_by(1.4).clip_to(Box(0, 0, *scene.size))) if label.box else scene
        mosaic.paste(ImageOps.fit(car, (400, 300)), (400 * column, 300 * row))
    mosaic.save(directory / "20 cars.jpg", quality=90)
