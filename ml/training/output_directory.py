"""Writes generated scenes and their labels to a directory."""

import csv
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from ml.arrays import ImageArray
from ml.errors import BadInputError
from ml.media.image import encode_jpeg


@contextmanager
def open_scene_writer(
    output_directory: Path, columns: Sequence[str]
) -> Iterator[Callable[[ImageArray, Sequence[object]], Path]]:
    """Yield a function that saves an image, appends its row to labels.csv and returns the image's path.

    Raises BadInputError if `output_directory` is not empty.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    if any(output_directory.iterdir()):
        raise BadInputError(
            f"{output_directory} is not empty, and its files would be overwritten. Choose another with --out."
        )
    with (output_directory / "labels.csv").open("w", newline="") as file:
        writer, indices = csv.writer(file, lineterminator="\n"), count()
        writer.writerow(["file", *columns])

        def save_scene(image: ImageArray, row: Sequence[object]) -> Path:
            path = output_directory / f"scene-{next(indices):04}.jpg"
            path.write_bytes(encode_jpeg(image, quality=92))
            writer.writerow([path.name, *row])
            return path

        yield save_scene
