"""Shared inputs for plane tests."""

import numpy as np

from ml.media.image import encode_jpeg
from ml.optics.lens import Lens
from ml.training.plane.scene import render_chessboard
from ml.training.random_sampler import RandomSampler
from tests.factories.common import ROOT

BOARD = ROOT / "static" / "samples" / "plane" / "board.jpg"
BOARD_SITE = {"kind": "plane", "width_cm": 207, "height_cm": 171}
BOARD_POSITIONS = np.array([
    (68.08, 15.36), (141.81, 31.7), (78.82, 144.98), (137.24, 118.23), (45.01, 54.16), (184.95, 129.76),
    (115.73, 136.74), (121.84, 54.26), (90.32, 110.87), (50.61, 112.75), (151.17, 138.02), (22.85, 120.84),
])  # fmt: skip
BARREL_LENS = Lens(width=800, height=600, fx=600, fy=600, cx=408, cy=295, distortion=[-0.3, 0.1])


def write_board_photos(output_directory):
    """Write nine synthetic chessboard photos with the distortion of BARREL_LENS, and return their paths."""
    paths = [output_directory / f"board-{index}.jpg" for index in range(9)]
    for index, path in enumerate(paths):
        path.write_bytes(encode_jpeg(render_chessboard(BARREL_LENS, (9, 6), RandomSampler(5, index))[0]))
    return paths
