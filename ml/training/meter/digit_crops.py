"""Compose counters from real photos of single digits."""

import csv
import io
import zipfile
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from ml.affine_frame import Frame
from ml.arrays import ImageArray
from ml.errors import BadInputError
from ml.geometry import Point, resize_image
from ml.meter.schema import CounterStyle
from ml.training.meter.canvas import Canvas
from ml.training.meter.drums import PITCH_PX
from ml.training.meter.ground_truth import DigitRow
from ml.training.random_sampler import RandomSampler

_DIGIT_HEIGHT_FRACTION = 0.6  # of a crop's height


class DigitCrops:
    """Digit photos from a ZIP archive whose labels.csv has file, label (position, 0 to 9.9), group and style."""

    def __init__(self, path: Path) -> None:
        groups = defaultdict[tuple[str, CounterStyle], list[tuple[ImageArray, float]]](list)
        try:
            with zipfile.ZipFile(path) as archive:
                for row in csv.DictReader(io.TextIOWrapper(archive.open("labels.csv"), "utf-8-sig")):
                    image = cv2.imdecode(np.frombuffer(archive.read(row["file"]), np.uint8), cv2.IMREAD_COLOR_RGB)
                    style: CounterStyle = "lcd" if row["style"] == "lcd" else "drum"
                    groups[row["group"], style].append((np.asarray(image, np.uint8), float(row["label"])))
        except (OSError, zipfile.BadZipFile, KeyError, ValueError, TypeError) as error:
            raise BadInputError(f"{path} is not a ZIP of digit crops with a labels.csv: {error}.") from error
        # Groups are sampled in proportion to the square root of their size.
        self._groups = [(style, crops) for (_, style), crops in groups.items() for _ in range(int(len(crops) ** 0.5))]

    def draw_row(self, canvas: Canvas, center: Point, sampler: RandomSampler) -> DigitRow:
        """Paste a row of random crops from one group at `center`, and return its ground truth."""
        (style, crops), count = sampler.choice(self._groups), sampler.randint(6, 9)
        width = round(PITCH_PX * (1 if style == "lcd" else sampler.uniform(0.7, 1)))
        height = round(width * sampler.uniform(1.5, 2))
        xs = center[0] + (np.arange(count) - (count - 1) / 2) * PITCH_PX
        selected = [sampler.choice(crops) for _ in range(count)]
        for x, (crop, _) in zip(xs, selected, strict=True):
            image = cv2.cvtColor(resize_image(crop, width, height), cv2.COLOR_RGB2RGBA)
            canvas.paste(image, (x, center[1]), np.ones((height, width), np.float32))
        return DigitRow(
            style,
            Frame.from_size(center, PITCH_PX, height * _DIGIT_HEIGHT_FRACTION),
            xs,
            np.array([position for _, position in selected]),
        )
