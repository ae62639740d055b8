import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
from django.core.management import CommandError, call_command
from pydantic import ValidationError
from scipy.spatial.distance import cdist, pdist

from ml.errors import BadInputError
from ml.media.image import load_photo
from ml.optics.chessboard import build_grid
from ml.optics.lens import Lens
from ml.optics.plane_map import build_rectangle
from ml.plane.site import PlaneSite
from ml.training.plane import test_set
from ml.training.plane.scene import SyntheticCamera, generate_scene, render_chessboard
from ml.training.random_sampler import RandomSampler
from ml.training.vector_canvas import VectorCanvas
from tests.factories.common import SAMPLE, make_noise_image
from tests.factories.plane import BARREL_LENS, BOARD, BOARD_POSITIONS, BOARD_SITE
from tests.harness.plane_measurement import build_photo, compute_distance_errors, measure_plane

A4 = {"width_cm": 21, "height_cm": 29.7}


def render_sheet_with_card(seed, paper=235.0, table=70.0):
    """Return a photo of a bank card on an A4 sheet, and its camera. `paper` and `table` are gray levels."""
    lens = Lens.create_default(1200, 900)
    camera = SyntheticCamera.sample_facing(lens, np.array([21, 29.7]), 0.9, RandomSampler(seed))
    canvas = VectorCanvas(np.zeros((2400, 3200, 3), "B"))
    canvas.image[:] = table
    canvas.fill_polygon(camera.project_points(build_rectangle(21, 29.7)) * 8 / 3, np.full(3, paper))
    canvas.fill_polygon(
        camera.project_points(build_rectangle(8.56, 5.4) @ [(0.8, 0.6), (-0.6, 0.8)] + (8, 10)) * 8 / 3,
        np.array([200.0, 40, 40]),
    )
    return build_photo(cv2.resize(canvas.image, (1200, 900), interpolation=cv2.INTER_AREA)), camera


@pytest.mark.parametrize("quarter_turns", range(4))
def test_printed_markers_locate_every_object_at_any_image_rotation(quarter_turns):
    result = measure_plane(build_photo(np.rot90(load_photo(BOARD).image, quarter_turns).copy()), **BOARD_SITE)
    assert (result.status, result.value, result.unit, result.details["marks"]) == ("measured", 12, "objects", "printed")
    points = np.array(result.details["points"])
    assert cdist(BOARD_POSITIONS, points).min(axis=1).max() < 0.6
    assert np.array(result.details["distances_cm"]) == pytest.approx(cdist(points, points), abs=0.01)


def test_nine_markers_correct_barrel_distortion_and_object_height_corrects_parallax():
    scene = generate_scene(1, 4, markers_per_side=3)
    without_height, with_height = (
        measure_plane(build_photo(scene.image), **BOARD_SITE, object_height_cm=height)
        for height in (0, scene.height_cm)
    )
    errors = [
        compute_distance_errors(np.array(result.details["points"]), scene.positions).mean()
        for result in (without_height, with_height)
    ]
    assert errors[1] < min(errors[0], 0.3)
    assert without_height.details["corrected_by"] == "marks"


def test_three_markers_are_refused_without_falling_back_to_the_board_outline():
    scene = generate_scene(1, 1)
    scene.image[scene.boxes[0][1].to_slices()] = 128
    assert measure_plane(build_photo(scene.image), **BOARD_SITE).reason.startswith("No printed marks")


def test_swapped_site_dimensions_give_an_unsure_result():
    result = measure_plane(load_photo(BOARD), width_cm=171, height_cm=207, lens=test_set.LENSES[1])
    assert result.status == "unsure"
    assert "sides may be swapped" in result.reason


@pytest.mark.parametrize(("seed", "paper", "table"), [(0, 235, 70), (1, 235, 170), (2, 40, 200)])
def test_a_sheets_edges_give_an_objects_size(seed, paper, table):
    result = measure_plane(render_sheet_with_card(seed, paper, table)[0], **A4)
    (card,) = result.details["objects"]
    assert (card["length_cm"], card["breadth_cm"]) == pytest.approx((8.56, 5.4), rel=0.015)


def test_a_sheet_of_other_proportions_and_a_photo_with_none_are_refused():
    assert measure_plane(render_sheet_with_card(0)[0], width_cm=10, height_cm=40).status == "refused"
    assert measure_plane(load_photo(SAMPLE), **A4).status == "refused"


def test_a_chessboard_is_found_from_its_size_alone_and_needs_no_lens():
    image, corners = render_chessboard(BARREL_LENS, (9, 6), RandomSampler(2))
    result = measure_plane(build_photo(image), width_cm=20, height_cm=12.5, points=corners.tolist())
    assert pdist(result.details["points"]) == pytest.approx(pdist(build_grid((9, 6), 20, 12.5)), abs=0.03)
    assert (result.value, result.unit) == (pytest.approx(2.5, abs=0.02), "cm")
    assert measure_plane(build_photo(image), width_cm=20, height_cm=12.5).reason.startswith("The area was found, but")


def test_nine_manual_marks_are_more_accurate_than_four():
    image, corners = render_chessboard(BARREL_LENS, (9, 5), RandomSampler(4))
    settings = {"width_cm": 8, "height_cm": 4, "points": corners.tolist()}
    grid = corners.reshape(5, 9, 2)
    four = measure_plane(build_photo(image), **settings, corners=corners[[0, 8, -1, -9]].tolist())
    nine = measure_plane(build_photo(image), **settings, corners=grid[::2, ::4].reshape(-1, 2).tolist(), grid="3x3")
    four_mark_error, nine_mark_error = (
        np.abs(result.details["points"] - build_grid((9, 5), 8, 4)).max() for result in (four, nine)
    )
    assert nine_mark_error < four_mark_error / 5


def test_a_point_far_outside_the_plane_gives_a_warning_and_one_outside_the_image_an_error():
    photo, corners = build_photo(np.array(make_noise_image(400, 300))), (build_rectangle(60, 60) + 150).tolist()
    assert "far outside" in measure_plane(photo, width_cm=5, height_cm=5, corners=corners, points=[(5, 5)]).reason
    with pytest.raises(BadInputError, match="point 500,5 is outside the picture"):
        measure_plane(photo, width_cm=5, height_cm=5, corners=corners, points=[(500, 5)])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"corners": [(0, 0), (9, 0), (0, 9), (9, 9)]}, "once round"),
        ({"corners": [(0, 0), (9, 0), (9, 9)]}, "four corners"),
        ({"width_cm": 0}, "greater than"),
        ({"marks": "detector"}, "need a detector"),
        ({"lens": "/etc/hostname"}, "valid dictionary"),
    ],
)
def test_invalid_site_settings_are_rejected(settings, message):
    with pytest.raises(ValidationError, match=message):
        PlaneSite(**A4 | settings)


@pytest.mark.slow
def test_a_lens_path_is_resolved_relative_to_the_site_file(tmp_path, board_photos, capsys):
    corners = render_chessboard(BARREL_LENS, (9, 6), RandomSampler(5, 0))[1]
    site = {"kind": "plane", "width_cm": 20, "height_cm": 12.5, "corners": corners[[0, 8, -1, -9]].tolist()}
    (tmp_path / "site.json").write_text(json.dumps(site | {"points": corners.tolist(), "lens": "lens.json"}))
    with pytest.raises(CommandError, match=r"lens\.json can't be read"):
        call_command("measure", "--site", tmp_path / "site.json", board_photos[0])
    (tmp_path / "lens.json").write_text(BARREL_LENS.model_dump_json(), encoding="utf-16")  # as PowerShell's > saves it
    call_command("measure", "--json", "--site", tmp_path / "site.json", board_photos[0])
    output = json.loads(capsys.readouterr().out)
    assert output["status"] == "measured"
    assert np.array(output["details"]["points"]) == pytest.approx(build_grid((9, 6), 20, 12.5), abs=0.001)


@pytest.mark.slow
def test_a_plane_with_no_detector_of_its_own_starts_without_pytorch():
    program = "import sys, ml.pipeline as p; p.Pipeline(p.ModelSettings()).load('plane'); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"
