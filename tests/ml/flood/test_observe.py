"""End-to-end tests of flood measurement with the real models."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from ml.file_measurement import measure_file
from ml.flood.candidates import select_candidates
from ml.geometry import Box
from ml.media.image import load_photo
from ml.networks.coco_detector import Detection
from ml.training.flood.metrics import score_floods
from ml.training.labels import read_labels
from tests.factories.common import ROOT, SAMPLE, SAMPLES, TRUE_CM
from tests.harness.server import build_clean_environment


@pytest.fixture
def measure_flood(pipeline):
    """Return a function that measures the photo at a path as a flood."""
    return lambda path: measure_file(pipeline, str(path), "flood").measurement


@pytest.mark.parametrize("name", TRUE_CM)
def test_sample_depth_is_within_tolerance(measure_flood, name):
    result = measure_flood(SAMPLES / name)
    assert result.status == "measured"
    assert result.value == pytest.approx(TRUE_CM[name], abs=12)
    assert {"detector", "outliner", "embedder", "gallery"} <= set(result.models)


def test_offsetting_gallery_depths_offsets_result(measure_flood, flood_observer, monkeypatch):
    before = measure_flood(SAMPLE).value
    deeper = flood_observer.index.renders + np.float32([0, 0, 0, 0, 30])
    monkeypatch.setattr(flood_observer, "index", replace(flood_observer.index, renders=deeper))
    assert measure_flood(SAMPLE).value == pytest.approx(before + 30, abs=0.11)


def test_coordinates_are_in_upright_original_pixels(measure_flood, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(SAMPLE).resize((5120, 3840)).rotate(90, expand=True).save(tmp_path / "large.jpg", exif=exif)
    small, large = (measure_flood(path).details["vehicles"][0] for path in (SAMPLE, tmp_path / "large.jpg"))
    assert Box(*large["box"]).compute_iou(Box(*small["box"]).scale_by(8, 8)) > 0.85


@pytest.mark.parametrize("size", [(640, 480), (1, 1), (3000, 3), (3, 3000)])  # the extreme aspect ratio that loads
def test_blank_image_is_refused(measure_flood, tmp_path, size):
    Image.new("RGB", size, "tan").save(tmp_path / "blank.png")
    assert "No vehicle" in measure_flood(tmp_path / "blank.png").reason


def test_box_enclosing_other_detections_is_dropped():
    left, right = Detection(Box(0, 0, 50, 30), 0.99, 0.99), Detection(Box(60, 0, 120, 30), 0.9, 0.9)
    assert list(select_candidates([left, Detection(Box(0, 0, 125, 40), 0.8, 0.8), right])) == [right, left]


@pytest.mark.models
def test_measure_command_needs_no_renderer_database_or_training_code(tmp_path):
    script = (
        "import sys; sys.modules['embreex'] = None; from webapp.cli import main; main();"
        "assert not any(name.startswith('ml.training') for name in sys.modules)"
    )
    command = [sys.executable, "-c", script, "measure", SAMPLE]
    process = subprocess.run(
        command, cwd=tmp_path, env=build_clean_environment(PYTHONPATH=ROOT), capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    assert "cm (90% interval" in process.stdout
    assert not list(tmp_path.iterdir())


def test_accuracy_on_real_photos_does_not_regress(measure_flood, real_data_directory):
    """The probes were fitted on these photos, so this detects regressions but overstates the accuracy."""
    labels = read_labels(real_data_directory / "flood")
    scores = score_floods(labels, [measure_flood(label.path) for label in labels])
    assert scores["answered"] >= 0.95
    assert scores["measured"] >= 0.8
    assert scores["mean_error_cm"] <= 7.5
    assert scores["measured_over_30_cm_off"] <= 0.02
    assert 0.85 <= scores["interval_coverage"] <= 0.96
    assert scores["median_interval_width_cm"] <= 32
    assert min(scores["dry_right"], scores["no_vehicle_refused"]) >= 0.9


@pytest.mark.parametrize(
    "name", ["flood/road_image_105.jpg", "meter/toloka_0708.jpg", "plane/*/chocclusion_original.jpg"]
)
def test_lookalike_objects_are_not_detected_as_vehicles(measure_flood, real_data_directory, name):
    assert "No vehicle" in measure_flood(next(real_data_directory.glob(name))).reason


def test_reflection_is_not_detected_as_second_vehicle(measure_flood, real_data_directory):
    assert measure_flood(real_data_directory / "flood" / "road_image_107.jpg").details["deepest_cm"] < 15


def test_dry_car_occluded_by_hedge_is_not_measured_as_flooded(pipeline, real_data_directory):
    photo = load_photo(real_data_directory / "flood" / "dry_8.jpg")
    observation, unoccluded_result = pipeline.run(photo, "flood")
    assert (unoccluded_result.status, unoccluded_result.value) == ("measured", 0)
    box = photo.box_from_original(observation.vehicles[0].box)
    rows, columns = box._replace(y0=box.y0 + 0.7 * box.height).expand_by(2).to_slices()
    park = Image.open(real_data_directory / "flood" / "dry_77.jpg")
    hedge = park.crop(Box(0.74, 0.5, 1, 0.85).scale_by(*park.size))
    photo.image[rows, columns] = hedge.resize(photo.image[rows, columns].shape[1::-1])
    assert (pipeline.run(photo, "flood")[1].value or 0) <= 5


@pytest.mark.parametrize("name", ["flood/road_image_282.jpg", "flood/road_image_432.jpg", "flood_india/india_092.jpg"])
def test_a_flooded_street_is_never_measured_as_dry(measure_flood, real_data_directory, name):
    result = measure_flood(real_data_directory / name)
    assert result.status == "unsure" or result.value > 5
