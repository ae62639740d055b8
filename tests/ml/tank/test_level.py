import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml.media.image import load_photo
from ml.optics.lens import Lens
from ml.optics.plane_map import PlaneMap
from ml.tank.schema import Level
from ml.tank.site import TankSite
from ml.tank.solve import compute_fill_fraction
from ml.training.random_sampler import RandomSampler
from ml.training.tank.synthesize import generate_scene
from ml.training.tank.vessel import Vessel
from tests.factories.common import SAMPLE
from tests.factories.tank import AQUARIUM, AQUARIUM_PERCENT
from tests.harness.plane_measurement import build_photo

AQUARIUM_CORNERS = generate_scene(1, 84).corners


def measure_tank(pipeline, photo=None, **site):
    return pipeline.run(photo or load_photo(AQUARIUM), "tank", TankSite(**site))[1]


def test_a_photo_without_a_site_gives_the_fill_percentage_and_fish_count(pipeline):
    result = measure_tank(pipeline)
    assert (result.status, result.value, result.unit) == ("measured", pytest.approx(AQUARIUM_PERCENT, abs=1.5), "%")
    assert result.low < AQUARIUM_PERCENT < result.high
    assert 2 <= result.details["fish"] <= 4
    assert (result.details["level_cm"], result.details["litres"]) == (None, None)


@pytest.mark.parametrize(("size", "litres_full"), [({"length_cm": 20}, 40), ({"shape": "cylinder"}, 78.54)])
def test_tank_dimensions_give_the_level_in_cm_and_the_volume(pipeline, size, litres_full):
    result = measure_tank(pipeline, width_cm=50, height_cm=40, **size)
    assert result.details["level_cm"] == pytest.approx(0.4 * result.value, abs=0.03)
    assert result.details["litres"] == pytest.approx(litres_full * result.value / 100, rel=0.002)


def test_site_corners_are_used_and_a_camera_shift_gives_a_warning(pipeline):
    assert measure_tank(pipeline, corners=AQUARIUM_CORNERS.tolist()).value == pytest.approx(AQUARIUM_PERCENT, abs=0.8)
    assert "camera may have moved" in measure_tank(pipeline, corners=(AQUARIUM_CORNERS - (0, 18)).tolist()).reason


def test_truncated_empty_and_missing_vessels_are_refused(pipeline):
    truncated = build_photo(load_photo(AQUARIUM).image[: round(AQUARIUM_CORNERS[:, 1].mean())])
    empty = build_photo(generate_scene(1, 10).image)
    assert [measure_tank(pipeline, photo).status for photo in (truncated, empty, load_photo(SAMPLE))] == ["refused"] * 3


@given(st.integers(0, 1000), st.floats(0.02, 0.98))
def test_wall_corners_correct_for_perspective(seed, fraction):
    vessel = Vessel.sample_random(RandomSampler(seed), "box", 40).apply_homography(np.diag([900, 900, 1]))
    wall = PlaneMap.from_corners(Lens.create_default(800, 600), vessel.project_front_corners(), 1, 1)
    lines = {
        name: vessel.project_ring(height)[:12].tolist()
        for name, height in (("rim", 1), ("liquid", fraction), ("foot", 0))
    }
    assert compute_fill_fraction(Level(**lines, wall=wall, skew=0, certainty=1, disagreement=0)) == pytest.approx(
        fraction, abs=1e-4
    )


def test_real_glassware_is_read_and_an_aquarium_with_no_level_is_not(pipeline, real_data_directory):
    directory = real_data_directory / "tank" / "level"
    assert measure_tank(pipeline, load_photo(directory / "glass_IMG_3294.JPG")).value == pytest.approx(28, abs=3)
    assert measure_tank(pipeline, load_photo(directory / "aquarium_side0.png")).status == "refused"
