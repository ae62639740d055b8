"""Scale fitting and strip rectification."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml.gauge.level import CONFIDENT_AGREEMENT, MIN_AGREEMENT
from ml.gauge.scale import Scale, fit_graduations, fit_marks
from ml.gauge.strip import BAND_COLUMNS, COLUMNS, OUTSIDE_COLOR, Axis, Strip

# Up to 14 tenths, the longest section of a staff that is read.
scales = st.builds(
    Scale, middle=st.just(200), value=st.floats(-5, 5), rate=st.floats(-1 / 28, -1 / 45), bend=st.floats(-1e-3, 1e-3)
)


@given(scales, st.floats(0, 400))
def test_find_position_inverts_scale(scale, position):
    assert scale.find_position(scale(position)) == pytest.approx(position, abs=1e-6)


@given(scales)
def test_three_marks_determine_perspective(scale):
    positions = np.array([20.0, 170, 380])
    assert fit_marks(positions, scale(positions))(450.0) == pytest.approx(scale(450.0), abs=0.01)


@given(scales, st.floats(0.85, 1.15), st.integers(0, 80))
def test_graduation_fit_is_robust_to_noise_and_confident_outliers(scale, spacing_error_factor, outlier_start):
    positions, rng = np.arange(0.0, 400, 4), np.random.default_rng(outlier_start)
    phase = 20 * np.exp(2j * np.pi * (scale(positions) + rng.normal(0, 0.02, len(positions))))
    phase[outlier_start : outlier_start + 12] *= 3 * np.exp(2j)
    tenth_px = spacing_error_factor / np.array([scale.compute_local_rate(position) for position in positions])
    fitted, agreement = fit_graduations(positions, phase, tenth_px, 400)
    residuals = fitted(positions) - scale(positions)
    is_accurate = np.abs(residuals - round(residuals[50]))[50:].max() < 0.06  # in the half nearest the water
    # Outliers at the waterline can distort the scale, and the agreement must then be too low to trust.
    assert is_accurate or (outlier_start > 70 and agreement < CONFIDENT_AGREEMENT)
    assert agreement > MIN_AGREEMENT


def test_random_phases_give_low_agreement():
    positions, rng = np.arange(0.0, 400, 4), np.random.default_rng(0)
    assert fit_graduations(positions, 20 * np.exp(2j * np.pi * rng.random(100)), np.full(100, 30.0), 400)[1] < 0.5


@pytest.mark.slow
@given(st.floats(-60, 60), st.floats(15, 120), st.floats(0.8, 1.25), st.integers(30, 130))
def test_strip_pixels_match_their_image_coordinates(bottom_offset, width, taper, row):
    strip = Strip(Axis((250, 60), (250 + bottom_offset, 540), width, width * taper), 160)
    x, y = strip.to_image_points(np.array(row + 0.5), COLUMNS / 2 + 0.5)
    columns, rows = np.meshgrid(np.arange(500) + 0.5, np.arange(600) + 0.5)
    gradient_image = (
        np.dstack([128 + 4 * (columns - x), 128 + 4 * (rows - y), 0 * rows]).clip(0, 255).round().astype(np.uint8)
    )
    assert strip.extract_image(gradient_image)[row, COLUMNS // 2, :2].tolist() == pytest.approx([128, 128], abs=2)


def test_strip_is_padded_outside_image():
    strip_image = Strip(Axis((50, 50), (50, 150), BAND_COLUMNS, BAND_COLUMNS), 100).extract_image(
        np.zeros((100, 100, 3), np.uint8)
    )
    assert (strip_image[:49] == 0).all()
    assert (strip_image[51:] == OUTSIDE_COLOR).all()
