"""A linear scale under perspective, and its fit to graduations or to known marks."""

from typing import overload

import numpy as np
from pydantic import BaseModel
from scipy.optimize import minimize_scalar

from ml.arrays import FloatArray

# Bend times half the staff's length; the near end then appears 7 times as large as the far end.
MAX_FORESHORTENING = 0.45
_BEND_GRID_SIZE = 31
_RATE_GRID_FACTORS = np.exp(np.linspace(-0.35, 0.35, 101))
_MAX_SEARCH_ROWS = 128
_MAX_ROW_WEIGHT = 40  # so that no single section of the staff dominates the fit
# Lens distortion and plate joints deform a real scale, so weights fall with distance from the water.
_HALF_WEIGHT_TENTHS = 7


class Scale(BaseModel, frozen=True):
    """A callable mapping from axis position (pixels from the staff's top) to scale value."""

    middle: float  # the axis position of the scale's center
    value: float  # at `middle`
    rate: float  # value per pixel at `middle`; negative, because values increase upward
    bend: float = 0  # the perspective coefficient, in 1 / pixels

    @overload
    def __call__(self, position: float) -> float: ...
    @overload
    def __call__(self, position: FloatArray) -> FloatArray: ...
    def __call__(self, position: FloatArray | float) -> FloatArray | float:
        return self.value + self.rate * _remove_perspective(np.subtract(position, self.middle), self.bend)

    def find_position(self, value: float) -> float:
        """Return the axis position, in pixels, at which the scale has `value`."""
        return self.middle + float(_remove_perspective(np.array((value - self.value) / self.rate), -self.bend))

    def rescale_values(self, factor: float, offset: float) -> Scale:
        """Return a scale whose values are this scale's times `factor`, plus `offset`."""
        return self.model_copy(update={"value": self.value * factor + offset, "rate": self.rate * factor})

    def compute_local_rate(self, position: float) -> float:
        """Return the absolute change in value per pixel at `position`."""
        return abs(self(position + 0.5) - self(position - 0.5))


def _remove_perspective(offset: FloatArray, bend: FloatArray | float) -> FloatArray:
    """Return pixel `offset` from the center with the perspective `bend` removed. Negate `bend` to invert."""
    return offset / np.maximum(1 + bend * offset, 0.2)


def fit_marks(positions: FloatArray, values: FloatArray, bend: float = 0) -> Scale:
    """Return the least-squares scale through `values` at axis `positions` (pixels).

    Three or more marks determine the perspective. With two marks, `bend` is used.
    """
    center = float(positions.min() + positions.max()) / 2

    def fit_with_bend(bend: float) -> Scale:
        rate, value = np.polyfit(_remove_perspective(positions - center, bend), values, 1)
        return Scale(middle=center, value=value, rate=rate, bend=bend)

    if len(positions) > 2:
        max_bend = MAX_FORESHORTENING / (positions.max() - center)
        optimum = minimize_scalar(
            lambda fraction: np.square(fit_with_bend(fraction * max_bend)(positions) - values).sum(),
            bounds=(-1, 1),
            method="bounded",
        )
        bend = float(optimum.x * max_bend)
    return fit_with_bend(bend)


def fit_graduations(
    positions: FloatArray, phase: np.ndarray, tenth_px: FloatArray, waterline_position: float
) -> tuple[Scale, float]:
    """Return a scale in tenths from an arbitrary origin, and its agreement with `phase` (1 is a perfect fit).

    The arrays have one element per row. `phase` is complex: its angle is the row's position within its tenth, and its
    magnitude is the confidence. `tenth_px` is the predicted height of a tenth.
    """
    weights = np.minimum(np.abs(phase), _MAX_ROW_WEIGHT)
    unit_phasors = phase / np.maximum(np.abs(phase), 1e-9)
    scale = _grid_search_scale(positions, unit_phasors, weights, tenth_px)
    half_length = max(float(np.abs(positions - scale.middle).max()), 1)
    span_tenths = np.ptp(scale(positions)) + 1e-9
    proximity = 1 / (1 + (np.abs(scale(positions) - scale(waterline_position)) / _HALF_WEIGHT_TENTHS) ** 2)
    for _ in range(6):  # Gauss-Newton, with Cauchy weights that suppress outlier rows
        residuals = np.angle(unit_phasors * np.exp(-2j * np.pi * scale(positions))) / (2 * np.pi)
        robust_weights = weights * proximity / (1 + (residuals / 0.06) ** 2)
        rectified = _remove_perspective(positions - scale.middle, scale.bend)
        jacobian = np.column_stack([np.ones_like(positions), rectified, -scale.rate * rectified**2])
        # A short staff does not constrain the perspective, so regularize the bend toward zero.
        prior = np.diag([0, 0, robust_weights.sum() * (half_length / span_tenths * 0.25) ** 2]) + 1e-9 * np.eye(3)
        step = np.linalg.solve(
            jacobian.T * robust_weights @ jacobian + prior,
            jacobian.T @ (robust_weights * residuals) - prior[2] * scale.bend,
        )
        bend = float(np.clip(scale.bend + step[2], -MAX_FORESHORTENING / half_length, MAX_FORESHORTENING / half_length))
        scale = Scale(middle=scale.middle, value=scale.value + step[0], rate=scale.rate + step[1], bend=bend)
    return scale, float(
        np.average((unit_phasors * np.exp(-2j * np.pi * scale(positions))).real, weights=weights + 1e-9)
    )


def _grid_search_scale(
    positions: FloatArray, unit_phasors: np.ndarray, weights: FloatArray, tenth_px: FloatArray
) -> Scale:
    """Return the best scale on a grid of spacings and perspectives.

    A local fit alone could converge to a solution that is off by one tenth.
    """
    center, half_length = float(positions.min() + positions.max()) / 2, max(float(np.ptp(positions)) / 2, 1)
    subsample = np.s_[:: len(positions) // _MAX_SEARCH_ROWS + 1]
    positions = positions[subsample]
    unit_phasors = unit_phasors[subsample]
    weights = np.sqrt(weights[subsample]).astype(np.float32)
    bends = np.linspace(-1, 1, _BEND_GRID_SIZE) * MAX_FORESHORTENING / half_length
    rectified = _remove_perspective(positions - center, bends[:, None]).astype(np.float32)
    expected_rates = np.trapezoid(1 / tenth_px[subsample], positions) / (rectified[:, -1] - rectified[:, 0] + 1e-9)
    rates = -(expected_rates[:, None] * _RATE_GRID_FACTORS).astype(np.float32)
    residuals = (
        np.angle(unit_phasors).astype(np.float32) - np.float32(2 * np.pi) * rates[..., None] * rectified[:, None]
    )
    offsets = np.arctan2(np.sin(residuals) @ weights, np.cos(residuals) @ weights)
    # The kernel is sharper than a cosine, so an exact fit to most marks beats an approximate fit to all.
    support = np.exp(3 * np.cos(residuals - offsets[..., None])) @ weights
    prior = 1 - 0.05 * np.abs(bends * half_length)[:, None] - 0.05 * np.abs(np.log(_RATE_GRID_FACTORS))
    best_index = np.unravel_index((support * prior).argmax(), support.shape)
    return Scale(
        middle=center, value=offsets[best_index] / (2 * np.pi), rate=rates[best_index], bend=bends[best_index[0]]
    )
