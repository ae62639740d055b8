"""End-to-end gauge measurement with the bundled models."""

import cv2
import numpy as np
import pytest
from PIL import Image

from ml.errors import BadInputError
from ml.file_measurement import measure_file
from ml.gauge.site import GaugeSite
from ml.geometry import apply_homography
from ml.media.image import load_photo
from ml.site_loader import read_site_file
from ml.training.gauge.metrics import score_gauges
from ml.training.labels import read_labels
from tests.factories.common import SAMPLE
from tests.factories.gauge import E_TYPE, E_TYPE_MARKS, TRUE_LEVELS

EXPECTED_LEVEL = TRUE_LEVELS[E_TYPE.name]
SITE = GaugeSite(reference=E_TYPE, marks=E_TYPE_MARKS)
MARK_POINTS = np.array([(mark["x"], mark["y"]) for mark in E_TYPE_MARKS])


@pytest.fixture
def measure(pipeline, tmp_path):
    """Return a function that saves an image as a JPEG and returns its (observation, measurement)."""

    def measure_image(image, site=None, tap=None):
        Image.fromarray(image).save(tmp_path / "frame.jpg", quality=92)
        return pipeline.run(load_photo(tmp_path / "frame.jpg"), "gauge", site, tap)

    return measure_image


@pytest.fixture
def image():
    return load_photo(E_TYPE).image


def test_staff_is_read_without_site_and_numerals_are_reported(measure, image):
    _, result = measure(image)
    assert (result.status, result.modulo, result.details["style"]) == ("measured", 1, "cn_e")
    assert result.low < EXPECTED_LEVEL < result.high
    assert "987654" in "".join(numeral["text"] for numeral in result.details["numerals"])


def test_coordinates_are_in_original_pixels_after_downscaling(measure, image):
    small, large = (measure(cv2.resize(image, None, fx=factor, fy=factor))[1] for factor in (1, 5))
    assert large.value == pytest.approx(small.value, abs=0.005)
    assert large.details["waterline"] == pytest.approx(np.multiply(small.details["waterline"], 5), abs=15)


def test_tap_reads_staff_that_detector_misses(measure, image, pipeline, monkeypatch):
    monkeypatch.setattr(pipeline.load("gauge").search.detector, "detect_staffs", lambda *_: [])
    assert "No staff gauge" in measure(image)[1].reason
    assert measure(image, tap=tuple(MARK_POINTS[1] + (18, 0)))[1].value == pytest.approx(EXPECTED_LEVEL, abs=0.01)
    assert measure(image, tap=(100, 100))[1].status == "refused"


def test_waterline_outside_image_is_refused(measure, image):
    _, result = measure(image[: int(MARK_POINTS[1, 1])])
    assert result.status == "refused"
    assert "outside the photo" in result.reason


@pytest.mark.parametrize("size", [(1, 1), (2000, 2), (2, 2000), (640, 480)])
@pytest.mark.parametrize("site", [None, SITE])
def test_blank_image_of_any_size_is_refused(measure, size, site):
    assert measure(np.full((*size, 3), 90, np.uint8), site)[1].status == "refused"


@pytest.mark.parametrize("size", [(3000, 2), (2, 3000)])
def test_image_beyond_max_aspect_ratio_raises_error(measure, size):
    with pytest.raises(BadInputError, match="too narrow"):
        measure(np.full((*size, 3), 90, np.uint8))


def test_photo_without_staff_is_refused(measure):
    assert measure(load_photo(SAMPLE).image)[1].status == "refused"


@pytest.mark.parametrize(
    ("shift", "degrees", "zoom"), [((0, 0), 0, 1), ((2, -3), 0.3, 1), ((-40, -66), 0, 1), ((-90, -30), 9, 0.8)]
)
def test_infrared_frame_is_registered_after_camera_motion(measure, image, shift, degrees, zoom):
    motion = np.vstack([cv2.getRotationMatrix2D((480, 360), degrees, zoom), [0, 0, 1]])
    motion[:2, 2] += shift
    infrared_image = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) * 0.5).astype(np.uint8)
    observation, result = measure(cv2.warpPerspective(infrared_image, motion, (960, 720)), SITE)
    registered_points = apply_homography(np.array(observation.camera.from_reference), MARK_POINTS)
    assert registered_points == pytest.approx(apply_homography(motion, MARK_POINTS), abs=1)
    assert result.value == pytest.approx(EXPECTED_LEVEL, abs=0.01)
    assert (result.modulo, result.details["numerals"]) == (None, [])


def test_numerals_detect_registration_error_of_one_tenth(measure, image, monkeypatch):
    step = (MARK_POINTS[1] - MARK_POINTS[0]) / (10 * (E_TYPE_MARKS[0]["value"] - E_TYPE_MARKS[1]["value"]))
    wrong_homography = np.array([[1, 0, step[0]], [0, 1, step[1]], [0, 0, 1]])
    monkeypatch.setattr("ml.gauge.registration.Registration.estimate_homography", lambda *_: wrong_homography)
    _, result = measure(image, SITE)
    assert (result.status, result.details["camera_moved"]) == ("unsure", True)


def test_unrelated_frame_sets_camera_moved(measure):
    _, result = measure(load_photo(SAMPLE).image, SITE)
    assert (result.status, result.details["camera_moved"]) == ("refused", True)


def test_mark_outside_reference_raises_error(measure, image):
    marks = [E_TYPE_MARKS[0], {"x": 700, "y": 3000, "value": -3}]
    with pytest.raises(BadInputError, match="outside its reference photo"):
        measure(image, GaugeSite(reference=E_TYPE, marks=marks))


def evaluate_labels(pipeline, labels, site=None):
    """Measure each labeled photo and return the scores."""
    return score_gauges(
        labels, [measure_file(pipeline, str(label.path), "gauge", site).measurement for label in labels]
    )


def test_accuracy_on_real_photos_without_site(pipeline, real_data_directory):
    scores = evaluate_labels(pipeline, read_labels(real_data_directory / "gauge"))
    assert scores["right_over_groups"] >= 0.75
    assert scores["measured_over_5_cm_off"] <= 0.03


def test_accuracy_on_real_fixed_camera_day_and_night(pipeline, real_data_directory):
    site = read_site_file(real_data_directory / "gauge" / "nc_marsh.site.json")
    frames = [
        label
        for label in read_labels(real_data_directory / "gauge")
        if label.group == "nc_marsh" and label.path != site.reference
    ]
    scores = evaluate_labels(pipeline, frames, site)
    assert scores["within_1_cm"] >= 0.95
    assert scores["mean_error_cm"] <= 0.4
