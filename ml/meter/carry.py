"""Decode drum or dial positions into numbers, using the carry from each digit's right neighbor."""

from typing import NamedTuple

import numpy as np

from ml.arrays import FloatArray, wrap_to_period
from ml.meter.schema import POSITION_BINS, CounterStyle

_BEAM_WIDTH = 2000
_TABLE_SIZE = 200  # positions in a likelihood table
_LIKELIHOOD_FLOOR = 2e-4  # no observation excludes a position entirely
# Standard deviation of an observed position, in digits.
_POSITION_SIGMA = {"drum": 0.14, "lcd": 0.2, "dials": 0.17}
_WORN_SIGMA, _WORN_FRACTION = 0.22, 0.04
# Parallax: drums lie behind their window, so from above or below all appear offset by the same amount.
_PARALLAX_OFFSETS, _PARALLAX_SIGMA = np.linspace(-0.4, 0.4, 5), 0.18
_AT_REST_WEIGHT = 3  # prior weight of an integer position, because the last drum often moves in steps
# The last position rounds up to the next digit within this distance of it, in digits.
_ROUND_UP_MARGIN = {"drum": 0.2, "lcd": 0, "dials": 0.1}


class DecodedNumbers(NamedTuple):
    """Candidate numbers for a counter, in descending probability."""

    numbers: np.ndarray  # all digits as one integer
    probabilities: FloatArray
    log_likelihood: float  # how well the positions agree with one another


def decode_positions(positions: FloatArray, style: CounterStyle) -> DecodedNumbers:
    """Return the candidate numbers, by beam search from the rightmost digit.

    `positions` holds each digit's position probabilities, shape (digits, POSITION_BINS), ordered left to right.
    """
    nominal, worn = (_tabulate_likelihoods(positions, sigma) for sigma in (_POSITION_SIGMA[style], _WORN_SIGMA))
    # The last position is unconstrained. Each hypothesis holds one value of it and the digits chosen so far.
    position = np.arange(10.0) if style == "lcd" else (np.arange(100) + 0.5) / 10
    position, parallax = (
        values.ravel() for values in np.meshgrid(position, _PARALLAX_OFFSETS if style == "drum" else [0.0])
    )
    numbers = (position + _ROUND_UP_MARGIN[style]).astype(np.int64)
    weights = _look_up_likelihood(nominal[-1], position + parallax) * np.exp(-0.5 * (parallax / _PARALLAX_SIGMA) ** 2)
    weights *= np.where((style == "drum") & (np.abs(wrap_to_period(position)) < 0.1), _AT_REST_WEIGHT, 1)
    for power in range(1, len(positions)):
        nominal_offset, worn_offset = _compute_carry_offsets(position, style)
        digits = np.arange(10)[:, None]
        likelihoods = (1 - _WORN_FRACTION) * _look_up_likelihood(
            nominal[-1 - power], digits + nominal_offset + parallax
        )
        likelihoods += _WORN_FRACTION * _look_up_likelihood(worn[-1 - power], digits + worn_offset + parallax)
        hypotheses = (
            weights * likelihoods,
            digits + nominal_offset,
            numbers + digits * 10**power,
            parallax + 0 * digits,
        )
        beam = np.argpartition(-hypotheses[0], min(_BEAM_WIDTH, likelihoods.size - 1), axis=None)[:_BEAM_WIDTH]
        weights, position, numbers, parallax = (values.ravel()[beam] for values in hypotheses)
    distinct, inverse = np.unique(numbers % 10 ** len(positions), return_inverse=True)
    probabilities = np.bincount(inverse, weights)
    order = np.argsort(-probabilities)
    return DecodedNumbers(
        distinct[order], probabilities[order] / probabilities.sum(), float(np.log(probabilities.sum()))
    )


def compute_legibility(positions: FloatArray) -> FloatArray:
    """Return, per digit, the largest probability mass within half a digit of any one position."""
    return np.asarray(
        (np.reshape(positions, (-1, POSITION_BINS)) @ (np.abs(_compute_bin_distances(POSITION_BINS)) <= 0.5)).max(
            axis=1
        )
    )


def _compute_bin_distances(count: int) -> FloatArray:
    """Return circular distances in digits from each position bin to `count` evenly spaced positions."""
    return wrap_to_period(np.arange(POSITION_BINS)[:, None] / POSITION_BINS - np.arange(count) / count) * 10


def _compute_carry_offsets(right_position: FloatArray, style: CounterStyle) -> tuple[FloatArray, FloatArray]:
    """Return the fraction of a digit by which a drum or dial has advanced, given `right_position` (0 to 10).

    The first array is for an ideal counter. The second is for a worn one, whose drums lead and lag.
    """
    if style == "dials":
        return right_position / 10, right_position / 10
    if style == "lcd":
        return right_position * 0, right_position * 0
    carry = (right_position - 9).clip(0)
    return carry, carry + 0.9 * ((right_position - carry) / 9 - 0.5) * (1 - 2 * carry)


def _tabulate_likelihoods(positions: FloatArray, sigma: float) -> FloatArray:
    """Return likelihoods of shape (digits, _TABLE_SIZE): `positions` blurred by a Gaussian of `sigma` digits."""
    return np.asarray(
        positions
        @ np.exp(-0.5 * (_compute_bin_distances(_TABLE_SIZE) / sigma) ** 2)
        * (_POSITION_SIGMA["drum"] / sigma)
        + _LIKELIHOOD_FLOOR
    )


def _look_up_likelihood(likelihoods: FloatArray, position: FloatArray) -> FloatArray:
    """Return the table entries nearest to `position`, which is in digits and wraps at 10."""
    return np.asarray(likelihoods[np.rint(position * _TABLE_SIZE / 10).astype(int) % _TABLE_SIZE])
