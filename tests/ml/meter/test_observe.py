"""Tests of the shipped meter models on generated photos."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

from ml.media.image import load_photo
from ml.training.labels import read_labels
from ml.training.meter.metrics import score_meters
from ml.training.meter.synthesize import generate_scene
from tests.factories.common import SAMPLE, make_noise_image
from tests.factories.meter import DRUMS, DRUMS_POSITION, DRUMS_TEXT, METER_SAMPLES


@pytest.fixture
def measure_image(pipeline, tmp_path):
    def measure(image, tap=None):
        image.save(tmp_path / "photo.jpg", quality=95)
        return pipeline.run(load_photo(tmp_path / "photo.jpg"), "meter", None, tap)[1]

    return measure


@pytest.mark.parametrize("degrees", [0, 90, 137, 180])
def test_drums_and_serial_number_are_read_at_any_rotation(measure_image, degrees):
    result = measure_image(Image.open(DRUMS).rotate(degrees, Image.Resampling.BICUBIC, expand=True))
    assert (result.status, result.details["text"][:-1]) == ("measured", DRUMS_TEXT[:-1])
    assert (result.unit, result.details["serial"]) == ("m3", "623811217")


@pytest.mark.parametrize("degrees", [0, 180])
def test_clock_dials_and_needle_are_read_upright_and_upside_down(measure_image, degrees):
    for label in read_labels(METER_SAMPLES)[1:]:
        result = measure_image(Image.open(label.path).rotate(degrees))
        assert (result.details["style"], result.value) == (label.style, pytest.approx(label.value, abs=label.tolerance))


def test_an_lcd_is_read_with_its_point_and_a_blank_one_is_refused(measure_image):
    image, truth = generate_scene(3, 33)
    assert measure_image(Image.fromarray(image)).details["text"] == truth.text == "8447963.0"
    image, truth = generate_scene(3, 9)
    assert truth.blank
    assert "blank" in measure_image(Image.fromarray(image)).reason


def test_overlay_of_large_photo_uses_original_coordinates(measure_image):
    result = measure_image(Image.open(DRUMS).resize((3840, 2880)))
    corners = np.concatenate([shape.points for shape in result.overlay if shape.layer == "outline" and shape.main])
    assert corners.mean(axis=0) == pytest.approx(np.multiply(DRUMS_POSITION, 4), abs=40)


def test_tap_selects_a_meter_even_without_detections(measure_image, pipeline, monkeypatch):
    two_meters = Image.new("RGB", (1920, 720))
    two_meters.paste(Image.open(METER_SAMPLES / "dials.jpg"))
    two_meters.paste(Image.open(DRUMS), (960, 0))
    on_drums = (960 + DRUMS_POSITION[0] + 40, DRUMS_POSITION[1] - 10)
    assert measure_image(two_meters, on_drums).details["text"][:6] == DRUMS_TEXT[:6]
    assert measure_image(two_meters, (400, 320)).details["style"] == "dials"
    assert "at that spot" in measure_image(two_meters, (1880, 690)).reason
    monkeypatch.setattr(pipeline.load("meter").search.finder, "detect_parts", lambda *_: [])
    assert measure_image(two_meters, on_drums).details["text"][:6] == DRUMS_TEXT[:6]


def test_illegible_photos_are_refused_with_advice(measure_image):
    drums, covered, (x, y) = Image.open(DRUMS), Image.open(DRUMS), DRUMS_POSITION
    ImageDraw.Draw(covered).ellipse((x - 170, y - 70, x + 170, y + 70), "silver")  # which leaves the serial number
    cut_off = drums.crop((x - 65, 0, 960, 720))
    for image in (
        drums.filter(ImageFilter.GaussianBlur(9)),
        covered,
        cut_off,
        Image.open(SAMPLE),
        make_noise_image(1, 900),
        make_noise_image(),
    ):
        result = measure_image(image)
        assert (result.status, result.value) == ("refused", None)
        assert result.advice


def test_real_photos_keep_their_scores(pipeline, real_data_directory):
    labels = read_labels(real_data_directory / "meter")[::6]
    scores = score_meters(labels, [pipeline.run(load_photo(label.path), "meter")[1] for label in labels])
    assert scores["integer_part_right"] >= 0.88
    assert scores["whole_reading_right"] >= 0.78
    assert scores["integer_right_of_measured"] >= 0.97
    assert scores["illegible_not_measured"] == 1
