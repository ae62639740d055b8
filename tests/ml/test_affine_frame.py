import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml.affine_frame import Frame, angle_to_vector, vector_to_angle
from ml.arrays import wrap_to_period

local_points = st.tuples(st.floats(-3, 3), st.floats(-3, 3))
frames = st.builds(
    Frame.from_size((300, 200), 1, 1).make_subframe, local_points, st.floats(5, 60), st.floats(5, 60), st.floats(-4, 4)
)


@given(frames, local_points)
def test_to_local_inverts_to_image(frame, point):
    assert frame.to_local(frame.to_image(point)) == pytest.approx(point, abs=1e-9)


@given(frames, frames, local_points)
def test_transforming_a_frame_transforms_its_points(frame: Frame, transform: Frame, point):
    assert frame.transform(transform.matrix).to_image(point) == pytest.approx(
        transform.to_image(frame.to_image(point)), abs=1e-6
    )


@given(st.floats(-2, 2))
def test_angles_increase_clockwise_from_the_top(angle_revolutions):
    assert angle_to_vector(0.25) == pytest.approx((1, 0))
    assert wrap_to_period(vector_to_angle(angle_to_vector(angle_revolutions)) - angle_revolutions) == pytest.approx(
        0, abs=1e-9
    )


@given(frames)
def test_crop_is_centered_on_its_frame_at_any_scale(frame):
    rows, columns = np.mgrid[:400, :600]
    x, y = np.moveaxis(frame.to_local(np.dstack([columns, rows])), 2, 0)
    blob = (255 * np.exp(-((x - 0.5) ** 2 + y**2) / 0.3)).astype(np.uint8)
    crop = frame.crop_image(np.dstack([blob] * 3), (8, 8), (33, 33))[..., 0].astype(float)
    centroid = [np.average(axis, weights=crop) for axis in np.mgrid[:33, :33]]
    assert centroid == pytest.approx((16, 20), abs=0.15)
