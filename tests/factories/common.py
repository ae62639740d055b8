"""Shared images and flood observations for tests."""

import csv
import io
from pathlib import Path

import numpy as np
from PIL import Image

from ml.flood.schema import FloodObservation, Match, Render, Vehicle, Water
from ml.geometry import Box

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "static" / "samples" / "flood"
SAMPLE = SAMPLES / "doors.jpg"
TRUE_CM = {row["file"]: float(row["value"]) for row in csv.DictReader((SAMPLES / "labels.csv").read_text().split())}


def make_noise_image(width=64, height=48):
    """Return a deterministic RGB noise image."""
    return Image.fromarray(np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8))


def encode_image(image=None, format="JPEG", **options):
    """Return the bytes of `image`, or of a noise image, in `format`. `options` go to Pillow's encoder."""
    buffer = io.BytesIO()
    (image or make_noise_image()).save(buffer, format, **options)
    return buffer.getvalue()


def make_exif(tags=(), gps=(), orientation=1):
    """Return EXIF data with `tags` in the Exif IFD and `gps` in the GPS IFD."""
    exif = Image.Exif()
    exif[0x0112] = orientation
    exif.get_ifd(0x8769).update(tags)
    exif.get_ifd(0x8825).update(gps)
    return exif


def make_vehicle(depth_cm=50, body="sedan", **changes):
    """Return a confidently observed vehicle in `depth_cm` of water, with `changes` applied."""
    render = Render(id=1, body=body, car_seed=0, azimuth_deg=40, elevation_deg=9, depth_cm=depth_cm)
    fields = {
        "box": Box(10, 10, 50, 30),
        "outline": [[(10, 10), (50, 10), (50, 30), (10, 30)]],
        "waterline": [(10, 30), (50, 30)],
        "body": body,
        "matches": [Match(render=render, distance=0.2)],
        "waterline_table": [(-10, 40), (0, 0), (10, -40)],
        "expected_error_cm": 4,
        "disagreement_cm": 1,
        "tilt_chance": 0.01,
        "water": Water(at_foot=0.99, nearby=0.99),
        "cut_off_below": False,
    }
    return Vehicle(**fields | changes)


def make_flood_observation(*vehicles, **changes):
    """Return a 64 x 48 px flood observation of `vehicles`."""
    return FloodObservation(width=64, height=48, models={"detector": "one@1"}, vehicles=vehicles, **changes)
