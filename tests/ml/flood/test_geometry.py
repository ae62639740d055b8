"""Tests of camera projection, cropping and waterline extraction."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml.flood.crop import compute_crop_window, crop_box, crop_vehicle
from ml.flood.render.camera import OrbitCamera
from ml.flood.waterline import extract_waterline, remove_reflection
from ml.geometry import Box
from ml.networks.dinov2_input import HEIGHT_PX, WIDTH_PX

boxes = st.builds(
    lambda x, y, width, height: Box(x, y, x + width, y + height), *[st.integers(0, 99)] * 2, *[st.integers(20, 500)] * 2
)


@given(st.floats(0, 360), st.floats(0, 80), st.floats(-10, 10), st.floats(3, 40))
def test_projection_inverts_ray_generation(azimuth, elevation, roll, distance):
    camera = OrbitCamera.from_orbit(0.7, distance, azimuth, elevation, roll)
    points = camera.position + distance * camera.generate_rays(Box(0.1, -0.2, 0.3, 0), 2, 1)
    assert camera.project_points(points) == pytest.approx(np.array([[0.15, -0.1], [0.25, -0.1]]), abs=1e-4)


@pytest.mark.slow
@given(boxes)
def test_crop_contains_entire_vehicle_and_aligned_mask(box):
    image = np.zeros((600, 600, 3), np.uint8)
    image[box.to_slices()] = 255
    crop = crop_box(image, box)
    assert box.compute_fraction_inside(compute_crop_window(box)) == pytest.approx(1)
    assert crop.vehicle_coverage.mean() == pytest.approx(box.area / compute_crop_window(box).area, rel=0.06)
    inside = crop.frame_coverage == 1
    assert crop.image[..., 0][inside] / 255 == pytest.approx(crop.vehicle_coverage[inside], abs=0.02)
    assert crop.image.shape == (HEIGHT_PX, WIDTH_PX, 3)


@given(st.integers(-40, 40))
def test_the_waterline_follows_the_lower_edge_of_the_mask(rise):
    corners = np.array([(50, 20), (250, 20), (250, 100 + rise), (50, 100)])
    line = np.array(extract_waterline(cv2.fillPoly(np.zeros((200, 300), np.uint8), [corners], 1) > 0))
    assert line[[0, -1], 0] == pytest.approx([50, 250], abs=3)
    assert line[:, 1] == pytest.approx(100 + rise * (line[:, 0] - 50) / 200, abs=2)


def test_reflection_is_removed_from_mask():
    mask, car = np.zeros((2, 200, 300), bool)
    mask[40:160, 50:250] = car[40:110, 50:250] = True
    body_probability = crop_vehicle(np.dstack([car * np.uint8(255)] * 3), mask).image[..., 0] / np.float32(255)
    assert Box.from_mask(remove_reflection(mask, body_probability)) == pytest.approx(Box.from_mask(car), abs=1)
