"""Tests for plane measurement setup, lens calibration and the points form field."""

import io

import pytest
from django import forms
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ml.settings import ModelSettings
from ml.training.plane.scene import render_chessboard
from ml.training.random_sampler import RandomSampler
from tests.factories.common import encode_image
from tests.factories.plane import BARREL_LENS, BOARD
from tests.factories.tank import AQUARIUM
from webapp.planes.models import Calibration
from webapp.sites.form_fields import PointsField
from webapp.sites.models import Site
from webapp.submissions.models import Submission

PLANE_SIZE = {"width_cm": 207, "height_cm": 171}


def make_uploaded_files(*paths):
    return [SimpleUploadedFile(path.name, path.read_bytes()) for path in paths]


def test_photo_without_plane_size_is_refused_until_setup(upload_photo, analyst_client, run_jobs, django_user_model):
    page_url = upload_photo(BOARD.read_bytes(), subject="plane")["Location"]
    run_jobs()
    assert "real size is not known" in analyst_client.get(page_url).text
    assert (
        "outside the picture"
        in analyst_client.post(f"{page_url}set-up/", PLANE_SIZE | {"corners": "0,0 9000,0 9,9 0,9"}).text
    )
    analyst_client.post(f"{page_url}set-up/", PLANE_SIZE)
    run_jobs()
    reading = Submission.objects.get().reading
    assert (reading.value, reading.unit) == (12, "objects")
    run_url = f"{page_url}runs/{reading.run_id}/"
    assert Image.open(io.BytesIO(analyst_client.get(f"{run_url}rectified.jpg").content)).size == (1400, 1157)
    origin = "{},{}".format(*reading.measurement["details"]["corners"][0])
    assert (
        analyst_client.get(f"{run_url}ruler/", {"places": "30,40", "pixels": origin})
        .json()["text"]
        .startswith(("50.0", "49.9"))
    )
    assert analyst_client.get(f"{run_url}ruler/", {"places": "nan,1"}).status_code == 422
    other_team_client = Client()
    other_team_client.force_login(django_user_model.objects.create_user("stranger"))
    assert {
        other_team_client.get(run_url + suffix).status_code for suffix in ("rectified.jpg", "ruler/?places=1,1")
    } == {404}


def test_calibrated_lens_and_corners_are_saved_to_site(upload_photo, analyst_client, run_jobs, board_photos):
    photos = [*make_uploaded_files(*board_photos), SimpleUploadedFile("<b>.jpg", encode_image())]
    analyst_client.post("/lenses/", {"name": "Webcam", "board": "9 X 6", "photos": photos})
    run_jobs()
    lens = Calibration.objects.get()
    assert analyst_client.get(f"/lenses/{lens.pk}/lens.json").json()["fx"] == pytest.approx(BARREL_LENS.fx, rel=0.02)
    assert "&lt;b&gt;.jpg: No whole chessboard" in analyst_client.get("/lenses/").text
    setup_fields = {"width_cm": 20, "height_cm": 12.5, "lens": lens.pk}
    analyst_client.post("/sites/new/?kind=plane", setup_fields | {"name": "Bench"})
    site = Site.objects.get()
    assert f'value="{lens.pk}" selected' in analyst_client.get(f"/sites/{site.pk}/edit/").text
    page_url = upload_photo(board_photos[0].read_bytes(), subject=site.pk)["Location"]
    corners = PointsField().prepare_value(
        render_chessboard(BARREL_LENS, (9, 6), RandomSampler(5, 0))[1][[0, 8, -1, -9]].tolist()
    )
    analyst_client.post(
        f"{page_url}set-up/", setup_fields | {"corners": corners, "points": " ".join(corners.split()[:2]), "keep": "on"}
    )
    run_jobs()
    submission = Submission.objects.get()
    assert (submission.reading.value, submission.setup) == (pytest.approx(20, abs=0.001), {})
    assert len(site.get_latest_version().settings["corners"]) == 4
    assert "20 cm" in analyst_client.get(site.get_absolute_url()).text.replace(".0", "")


def test_lens_file_is_accepted_and_invalid_uploads_show_errors(analyst_client, run_jobs):
    def post_lens_files(*files):
        return analyst_client.post(
            "/lenses/",
            {
                "name": "L",
                "board": "9x6",
                "photos": [SimpleUploadedFile(*name_and_content) for name_and_content in files],
            },
        )

    assert "not a lens file" in post_lens_files(("lens.json", b"{}")).text
    assert "Choose 3 to 60 photos" in post_lens_files(("a.jpg", encode_image())).text
    post_lens_files(("lens.json", BARREL_LENS.model_dump_json().encode()))
    post_lens_files(*[("a.jpg", encode_image())] * 3)
    run_jobs()
    assert all(text in analyst_client.get("/lenses/").text for text in ("Pinhole, 800", "found in 0 different photos"))


def test_site_accepts_only_valid_detector_file(upload_photo, analyst_client, run_jobs):
    form = PLANE_SIZE | {"name": "Floor"}
    assert (
        "not a file that"
        in analyst_client.post("/sites/new/?kind=plane", form | {"detector": make_uploaded_files(BOARD)}).text
    )
    analyst_client.post("/sites/new/?kind=plane", form | {"detector": make_uploaded_files(ModelSettings().tank_fish)})
    site = Site.objects.get()
    analyst_client.post(f"/sites/{site.pk}/edit/", form)
    upload_photo(BOARD.read_bytes(), subject=site.pk)
    run_jobs()
    assert "detector" in Submission.objects.get().reading.measurement["models"]


def test_tank_photo_setup_yields_volume_in_liters(upload_photo, analyst_client, run_jobs):
    page_url = upload_photo(AQUARIUM.read_bytes(), subject="tank")["Location"]
    analyst_client.post(f"{page_url}set-up/", {"shape": "box", "width_cm": 50, "length_cm": 50, "height_cm": 40})
    run_jobs()
    assert Submission.objects.get().reading.measurement["details"]["litres"] == pytest.approx(
        Submission.objects.get().reading.value, abs=0.06
    )
    assert "litres" in analyst_client.get(page_url).text


@given(
    st.lists(st.tuples(*[st.integers(-99999, 99999).map(lambda tenths: tenths / 10)] * 2)),
    st.sampled_from([" ", "; ", "\n"]),
)
def test_points_field_parses_formatted_and_typed_points(points, separator):
    field = PointsField(required=False)
    assert field.clean(field.prepare_value(points)) == points
    assert field.clean(separator.join(f"{x}, {y}" for x, y in points)) == points


@pytest.mark.parametrize("text", ["1,5,2,5", "1 2", "inf,1", "a,b"])
def test_points_field_rejects_ambiguous_input(text):
    with pytest.raises(forms.ValidationError):
        PointsField().clean(text)
