"""Tests of the gallery's renders, index and generated vehicles."""

import csv
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ml.errors import SetupError
from ml.flood.gallery import compute_waterline_table, list_gallery_renders, render_gallery_entry
from ml.flood.index import GalleryIndex
from ml.flood.observe import FloodObserver
from ml.flood.vehicles.body_types import BODY_TYPES
from ml.flood.vehicles.generator import build_car
from ml.settings import ModelSettings
from ml.training.flood.render_gallery import write_gallery


@pytest.fixture(scope="module")
def renders():
    return list_gallery_renders()


@pytest.mark.slow
def test_gallery_has_6912_renders_from_offset_camera_layers(renders):
    cameras = Counter((render.elevation_deg, render.azimuth_deg) for render in renders)
    assert (len(renders), len(cameras), set(cameras.values())) == (6912, 8 * 72, {12})
    assert len({azimuth for _, azimuth in cameras}) == 8 * 72
    assert {render.body for render in renders} == set(BODY_TYPES)


def test_shipped_index_matches_gallery_parameters(renders, flood_observer: FloodObserver):
    assert [flood_observer.index.get_render(row) for row in range(len(flood_observer.index.renders))] == renders


def test_rendering_is_deterministic_and_reproduces_shipped_embeddings(renders, flood_observer, tmp_path):
    subset, file_contents = renders[5::600], []
    for processes in (1, 2):
        output_directory = tmp_path / str(processes)
        index_path = write_gallery(subset, output_directory, ModelSettings(device="cpu"), processes)
        file_contents.append({path.name: path.read_bytes() for path in output_directory.rglob("*.*")})
    assert file_contents[0] == file_contents[1]
    rows = csv.DictReader((output_directory / "gallery.csv").read_text().splitlines())
    assert [(output_directory / row["file"]).exists() for row in rows] == [True] * len(subset)
    embeddings = GalleryIndex.load(index_path, flood_observer.embedder.fingerprint).embeddings
    assert np.abs(embeddings - flood_observer.index.embeddings[5::600]).mean() < 0.02


def test_index_with_different_embedder_fingerprint_is_rejected():
    with pytest.raises(SetupError, match="another embedder"):
        GalleryIndex.load(ModelSettings().flood_index, "something else")


@pytest.mark.slow
@given(st.integers(0, 6911))
@settings(max_examples=15)
def test_render_shows_only_vehicle_parts_above_water(renders, render_id):
    view = render_gallery_entry(renders[render_id])
    lowest_cm = 100 * view.height_m[view.object_ids == 0].min()
    assert renders[render_id].depth_cm - 2 < lowest_cm < renders[render_id].depth_cm + 25


@given(st.integers(0, 6911))
@settings(max_examples=15)
def test_waterline_table_is_monotonic(renders, render_id):
    shifts, changes_cm = compute_waterline_table(renders[render_id]).T
    assert (np.diff(shifts) >= -1e-6).all()
    assert (np.diff(changes_cm) <= 0).all()


@pytest.mark.parametrize(
    ("body", "lowest_m", "highest_m"), [("hatchback", 1.4, 1.55), ("suv", 1.6, 1.9), ("van", 1.85, 2.6)]
)
def test_generated_cars_have_realistic_heights_and_touch_the_ground(body, lowest_m, highest_m):
    for seed in range(4):
        car = build_car(body, seed)
        assert lowest_m <= car.height_m <= highest_m
        assert car.mesh.corners[..., 2].min() == pytest.approx(0, abs=0.02)
