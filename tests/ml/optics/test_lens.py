import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml.arrays import normalize_vectors
from ml.errors import BadInputError
from ml.optics.lens import Lens
from ml.optics.plane_map import PlaneMap, build_rectangle
from ml.training.plane.scene import SyntheticCamera
from ml.training.random_sampler import RandomSampler
from tests.factories.plane import BARREL_LENS

lenses = st.builds(
    lambda model, k1, k2, p1, p2: BARREL_LENS.model_copy(update={"model": model, "distortion": [k1, k2, p1, p2]}),
    st.sampled_from(["pinhole", "fisheye"]),
    st.floats(-0.2, 0.2),
    st.floats(0, 0.1),
    *[st.floats(-0.003, 0.003)] * 2,
)
pixels = st.tuples(st.floats(80, 720), st.floats(60, 540)).map(np.array)
RAYS = normalize_vectors(np.random.default_rng(0).uniform((-0.6, -0.5, 1), (0.6, 0.5, 1), (50, 3)))


@given(lenses, pixels)
def test_unprojection_and_projection_round_trip(lens, pixel):
    assert lens.project_rays(lens.unproject_pixels(pixel)) == pytest.approx(pixel, abs=1e-4)


def test_distortion_coefficients_match_opencv():
    matrix, zero_vector = np.array([(600.0, 0, 408), (0, 600, 295), (0, 0, 1)]), np.zeros(3)
    coefficients = [-0.3, 0.1, 0.002, -0.001, 0.02, 0.05, -0.01, 0.004]
    expected = cv2.projectPoints(RAYS, zero_vector, zero_vector, matrix, np.array(coefficients))[0].reshape(-1, 2)
    assert BARREL_LENS.model_copy(update={"distortion": coefficients}).project_rays(RAYS) == pytest.approx(expected)
    expected = cv2.fisheye.projectPoints(
        RAYS[None], zero_vector, zero_vector, matrix, np.array([0.05, -0.02, 0.01, 0])
    )[0]
    fisheye = BARREL_LENS.model_copy(update={"model": "fisheye", "distortion": [0.05, -0.02, 0, 0, 0.01]})
    assert fisheye.project_rays(RAYS) == pytest.approx(expected.reshape(-1, 2))


@given(lenses, pixels)
def test_a_lens_adapts_to_a_rotated_and_downscaled_image(lens, pixel):
    x, y, z = lens.unproject_pixels(pixel)
    clockwise = lens.adapt_to_image(300, 400, orientation=6).unproject_pixels(np.array([600 - pixel[1], pixel[0]]) / 2)
    counterclockwise = lens.adapt_to_image(600, 800, orientation=8).unproject_pixels(
        np.array([pixel[1], 800 - pixel[0]])
    )
    assert [*clockwise, *counterclockwise] == pytest.approx([-y, x, z, y, -x, z], abs=1e-6)


def test_a_lens_rejects_an_image_with_another_aspect_ratio():
    with pytest.raises(BadInputError, match="800 x 600 pictures, and this one is 1920 x 1080"):
        BARREL_LENS.adapt_to_image(1920, 1080)


def test_rays_are_nan_where_the_distortion_is_not_invertible():
    assert np.isnan(
        Lens.create_default(800, 600).model_copy(update={"distortion": [-0.9]}).unproject_pixels(np.zeros(2))
    ).all()


@given(lenses, st.integers(0, 1000), st.floats(5, 200))
def test_four_corners_determine_plane_coordinates_and_the_camera_position(lens, seed, height):
    size, sampler = np.array([60, height]), RandomSampler(seed)
    camera, plane_points = SyntheticCamera.sample_facing(lens, size, 0.8, sampler), sampler.rng.uniform(0, size, (5, 2))
    plane = PlaneMap.from_corners(lens, camera.project_points(build_rectangle(*size)), *size)
    assert plane.to_plane(camera.project_points(plane_points)) == pytest.approx(plane_points, abs=1e-4)
    camera_position, shape_error = plane.estimate_camera()
    assert camera_position == pytest.approx(-cv2.Rodrigues(camera.pose[:3])[0].T @ camera.pose[3:], abs=0.05)
    assert shape_error < 1e-4
