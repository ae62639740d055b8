import json

import numpy as np
import pytest
from django.core.management import CommandError, call_command
from hypothesis import given
from hypothesis import strategies as st

from ml.errors import BadInputError
from ml.optics.calibrate import BoardView, calibrate_camera
from ml.optics.chessboard import build_grid, parse_board_size
from ml.optics.lens import Lens
from ml.training.plane.scene import SyntheticCamera
from ml.training.random_sampler import RandomSampler
from tests.factories.common import SAMPLE
from tests.factories.plane import BARREL_LENS

GRID = build_grid((9, 6), 8, 5)
FISHEYE = Lens(model="fisheye", width=800, height=600, fx=190, fy=190, cx=395, cy=303, distortion=[0.02])


def generate_board_views(lens, count=8):
    def sample_corners(sampler):
        close_pose = np.r_[sampler.rng.normal(0, 0.4, 3), sampler.rng.normal((-4, -2.5, 4), (3, 2, 0.3))]
        camera = (
            SyntheticCamera(lens, close_pose)
            if lens.model == "fisheye"
            else SyntheticCamera.sample_facing(lens, np.array([8, 5]), 0.7, sampler)
        )
        return camera.project_points(GRID) + sampler.rng.normal(0, 0.1, GRID.shape)

    return [BoardView(sample_corners(RandomSampler(seed)), (800, 600), 1) for seed in range(count)]


@pytest.mark.slow
def test_the_command_prints_a_lens_file_and_reports_skipped_photos(board_photos, capsys):
    call_command("calibrate", "--board", "9x6", *board_photos, SAMPLE)
    stdout, stderr = capsys.readouterr()
    lens = Lens.model_validate(json.loads(stdout))
    points = np.array([(150, 120), (400, 300), (650, 480)])
    assert np.ptp(lens.project_rays(BARREL_LENS.unproject_pixels(points)) - points, axis=0).max() < 6
    assert (lens.photos, lens.error_px < 0.2) == (len(board_photos), True)
    assert f"{SAMPLE} is left out. No whole chessboard" in stderr


@pytest.mark.slow
def test_a_board_size_in_squares_raises_an_explanatory_error(board_photos):
    with pytest.raises(CommandError, match="Count the corners"):
        call_command("calibrate", "--board", "10x7", *board_photos[:3])


def test_the_fisheye_model_is_selected_for_a_fisheye_lens():
    lens = calibrate_camera(generate_board_views(FISHEYE), (9, 6))
    assert (lens.model, lens.fx) == ("fisheye", pytest.approx(190, rel=0.01))


def test_portrait_photos_are_accepted_and_an_outlier_is_dropped():
    first, second, third, *rest = generate_board_views(BARREL_LENS)
    portrait = BoardView(np.column_stack([600 - second.corners[:, 1], second.corners[:, 0]]), (600, 800), 6)
    outlier = BoardView(third.corners + 3 * np.sin(GRID * 2), (800, 600), 1)
    lens = calibrate_camera([first, portrait, outlier, *rest], (9, 6))
    assert (lens.photos, lens.width, lens.fx) == (7, 800, pytest.approx(600, rel=0.02))


@pytest.mark.parametrize(
    ("views", "message"),
    [
        (generate_board_views(BARREL_LENS, 1) * 5, "found in 1 different photos"),
        ([*generate_board_views(BARREL_LENS, 3), BoardView(GRID * 40, (640, 480), 1)], "different sizes"),
        ([BoardView(GRID * 40 + shift, (800, 600), 1) for shift in (50, 90, 130, 200)], "too much alike"),
    ],
)
def test_photos_that_do_not_determine_a_lens_are_rejected(views, message):
    with pytest.raises(BadInputError, match=message):
        calibrate_camera(views, (9, 6))


@given(st.integers(3, 30), st.integers(3, 30), st.sampled_from(["x", "X", " x ", "\N{MULTIPLICATION SIGN}"]))
def test_board_size_accepts_common_separators(columns, rows, separator):
    assert parse_board_size(f" {columns}{separator}{rows}") == (columns, rows)
