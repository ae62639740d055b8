"""Fit a needle gauge's scales to its OCR numerals, some of which are misread."""

import re
from dataclasses import dataclass

import numpy as np

from ml.arrays import FloatArray
from ml.meter.schema import Numeral

_NUMBER = re.compile(r"(-?)(\d+)(?:\.(\d+))?")
_ROUND_NUMBER = re.compile(r"0{0,3}\d{1,2}5?0{0,4}")  # no dial is marked 777
_ROUND_STEPS = np.outer(10.0 ** np.arange(-4, 5), (1, 2, 2.5, 4, 5)).ravel()
_MAX_RESIDUAL = 0.017  # revolutions
_MAX_NONLINEAR_RESIDUAL = 0.045  # revolutions, for a nonlinear scale
_MAX_RADIUS_GAP = 0.13
_MIN_TICK_SPACING = 0.03
_CORRECTED_WEIGHT = 0.55  # weight of a numeral whose decimal point or sign had to be corrected


@dataclass(frozen=True)
class DialScale:
    """A mapping from needle angle to value. `support` approximates the number of numerals that agree with it."""

    numerals: list[Numeral]  # clockwise
    values: FloatArray
    support: float

    @property
    def ticks(self) -> FloatArray:
        return np.array([numeral.tick for numeral in self.numerals])

    @property
    def value_per_revolution(self) -> float:
        return float(np.polyfit(self.ticks, self.values, 1)[0])

    @property
    def radius(self) -> float:
        return float(np.mean([numeral.radius for numeral in self.numerals]))

    def __call__(self, angle_revolutions: float) -> float:
        """Return the value at an angle. Interpolating between the nearest numerals removes residual perspective."""
        return (
            float(np.interp(angle_revolutions, self.ticks, self.values - self.value_per_revolution * self.ticks))
            + self.value_per_revolution * angle_revolutions
        )


def fit_scales(numerals: list[Numeral]) -> list[DialScale]:
    """Return the best scale, then a second one at another radius if there is one. Empty if none fits."""
    best = _fit_best_scale(numerals)
    if best is None:
        return []
    other = _fit_best_scale([numeral for numeral in numerals if abs(numeral.radius - best.radius) > _MAX_RADIUS_GAP])
    return [best, other] if other and len(other.numerals) > 2 else [best]


def _list_candidate_values(numeral: Numeral) -> dict[float, float]:
    """Return {value: weight} for each value that the OCR text may represent.

    OCR often misses decimal points and minus signs, and mistakes ticks for them.
    """
    match = _NUMBER.search(numeral.text)
    if match is None or not _ROUND_NUMBER.fullmatch(match[2] + (match[3] or "")):
        return {}
    sign, integer_part, fraction_part = match.groups("")
    magnitudes = {float(f"{integer_part}.{fraction_part}"): 1.0}
    if not fraction_part and len(integer_part) > 1 and integer_part[0] == "0":
        magnitudes = {float(f"0.{integer_part[1:]}"): 1}
    elif not fraction_part and len(integer_part) == 2:
        magnitudes[int(integer_part) / 10] = _CORRECTED_WEIGHT
    flipped = {magnitude * (1 if sign else -1): weight * _CORRECTED_WEIGHT for magnitude, weight in magnitudes.items()}
    candidates = flipped | {magnitude * (-1 if sign else 1): weight for magnitude, weight in magnitudes.items()}
    return {value: weight * (0.3 + 0.7 * numeral.score) for value, weight in candidates.items()}


def _find_largest_step(values: FloatArray) -> FloatArray:
    """Return the largest round step that divides each value. Dials are labeled at coarse steps."""
    quotients = values[:, None] / _ROUND_STEPS
    return np.asarray((_ROUND_STEPS * (np.abs(quotients - quotients.round()) < 1e-6)).max(axis=1))


def _fit_best_scale(numerals: list[Numeral]) -> DialScale | None:
    """Try the line through each pair of candidate values, and return the scale with most support, or None."""
    numerals = sorted(numerals, key=lambda numeral: numeral.tick)
    rows = [
        (index, numeral.tick, numeral.radius, value, weight)
        for index, numeral in enumerate(numerals)
        for value, weight in _list_candidate_values(numeral).items()
    ]
    numeral_index, tick, radius, value, weight = np.array(rows).reshape(-1, 5).T
    same_ring = np.abs(radius - radius[:, None]) < _MAX_RADIUS_GAP
    first, second = np.nonzero((tick - tick[:, None] > _MIN_TICK_SPACING) & (value > value[:, None]) & same_ring)
    if not len(first):
        return None
    slope = (tick[second] - tick[first]) / (value[second] - value[first])
    residuals = np.abs(tick[first, None] + slope[:, None] * (value - value[first, None]) - tick)
    ring_mask = np.abs(radius - (radius[first, None] + radius[second, None]) / 2) < _MAX_RADIUS_GAP
    roundness = (_find_largest_step(value) * slope[:, None] / _MIN_TICK_SPACING).clip(max=1)
    scores = weight * roundness * ring_mask * (1 - 0.5 * (residuals / _MAX_RESIDUAL) ** 2) * (residuals < _MAX_RESIDUAL)
    totals = np.maximum.reduceat(scores, np.unique(numeral_index, return_index=True)[1], axis=1).sum(axis=1)
    best_line = totals.argmax()
    inliers = list[int]()
    nonlinear_mask = (
        ring_mask[best_line] & (residuals[best_line] < _MAX_NONLINEAR_RESIDUAL) & (weight * roundness[best_line] > 0.9)
    )
    for row in np.argsort(-scores[best_line] - 1e-3 * nonlinear_mask):
        is_monotonic = all((tick[row] - tick[other]) * np.sign(value[row] - value[other]) > 0.01 for other in inliers)
        if is_monotonic and (scores[best_line, row] or nonlinear_mask[row]):
            inliers.append(int(row))
    inliers.sort()
    if len(inliers) < 2:
        return None
    return DialScale(
        [numerals[int(index)] for index in numeral_index[inliers]], value[inliers] + 0, float(totals[best_line])
    )
