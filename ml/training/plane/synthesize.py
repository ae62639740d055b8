"""Writes synthetic boards as a dataset that `evaluate` and `train plane-objects` can read."""

import json
from functools import partial
from pathlib import Path

from ml.training.output_directory import open_scene_writer
from ml.training.parallel import map_in_processes
from ml.training.plane import test_set
from ml.training.plane.scene import generate_scene

CLASS_NAMES = ("corner", "robot", "cart")


def write_planes(output_directory: Path, seed: int, count: int, processes: int | None = None) -> None:
    """Write `count` scenes with labels.csv, YOLO annotations, classes.txt and site.json."""
    with open_scene_writer(output_directory, ("value", "unit", "places_cm")) as save:
        for scene in map_in_processes(partial(generate_scene, seed), range(count), "Drawing boards", processes):
            path = save(
                scene.image,
                [len(scene.positions), "objects", " ".join(f"{value:.2f}" for value in scene.positions.ravel())],
            )
            normalized_boxes = (
                (name, box.scale_by(*(1 / side for side in scene.image.shape[1::-1]))) for name, box in scene.boxes
            )
            lines = (
                "{} {:.5f} {:.5f} {:.5f} {:.5f}\n".format(CLASS_NAMES.index(name), *box.center, box.width, box.height)
                for name, box in normalized_boxes
            )
            path.with_suffix(".txt").write_text("".join(lines))
    (output_directory / "classes.txt").write_text("\n".join(CLASS_NAMES) + "\n")
    site = {"kind": "plane", "width_cm": test_set.AREA_CM[0], "height_cm": test_set.AREA_CM[1]}
    (output_directory / "site.json").write_text(json.dumps(site) + "\n")
