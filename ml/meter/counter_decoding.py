"""Estimate a counter's value, marginalizing over its extent, its decimal point and its digits."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np
from scipy.special import softmax

from ml.meter.carry import DecodedNumbers, decode_positions
from ml.meter.schema import Counter, Digit
from ml.meter.site import MeterSite

_MIN_DIGITS = 2
_MAX_DECIMALS = 4
_MIN_LAYOUT_PROBABILITY = 0.003
_SITE_LOG_ODDS, _SITE_LCD_LOG_ODDS = 9.0, 3.0  # that the site's settings are correct
_UNMARKED_DECIMALS_PROBABILITY = 0.02  # prior for decimals that no color marks
_MAX_LOG_ODDS = 7.0  # caps the evidence from one digit
# Typical decimal counts by number of drums. Other counts get _ATYPICAL_LOG_ODDS.
_TYPICAL_DECIMALS = {4: (0,), 5: (0, 1), 6: (0, 1), 7: (1, 2, 3), 8: (3,), 9: (3, 4)}
_ATYPICAL_LOG_ODDS = -2.0


@dataclass(frozen=True)
class CounterValue:
    """The most probable value of a counter, with per-digit confidences and a 90% interval."""

    digits: list[Digit]
    digit_text: str  # one character per digit
    decimals: int
    confidences: list[float]
    integer_probability: float  # that the integer part is correct; for clock dials, to within one
    low: float
    high: float

    @property
    def integer_digit_count(self) -> int:
        return len(self.digit_text) - self.decimals

    @property
    def text(self) -> str:
        return f"{self.digit_text[: self.integer_digit_count]}.{self.digit_text[self.integer_digit_count :]}".rstrip(
            "."
        )


def estimate_counter_value(counter: Counter, site: MeterSite) -> CounterValue:
    """Return the best number under the most probable layout, with its uncertainty over all layouts."""

    @cache
    def decode_range(start: int, end: int) -> DecodedNumbers:
        return decode_positions(np.array([digit.positions for digit in counter.digits[start:end]]), counter.style)

    layouts = _compute_layout_probabilities(counter, site)
    probability_by_value = defaultdict[float, float](float)
    for (start, end, decimals), layout_probability in layouts.items():
        for number, probability in zip(*decode_range(start, end)[:2], strict=True):
            probability_by_value[number / 10**decimals] += layout_probability * probability
    values, probabilities = np.array(sorted(probability_by_value.items(), key=lambda item: -item[1])).T
    start, end, decimals = max(layouts, key=lambda layout: layouts[layout])
    numbers, number_probabilities, _ = decode_range(start, end)
    value, powers = numbers[0] / 10**decimals, 10 ** np.arange(end - start)[::-1]
    digit_values = numbers[:, None] // powers % 10
    credible_values = np.append(values[: np.searchsorted(probabilities.cumsum(), 0.9) + 1], value)
    return CounterValue(
        digits=counter.digits[start:end],
        digit_text="".join(map(str, digit_values[0])),
        decimals=decimals,
        confidences=(number_probabilities @ (digit_values == digit_values[0])).round(2).clip(max=0.99).tolist(),
        integer_probability=float(probabilities[np.abs(values // 1 - value // 1) <= (counter.style == "dials")].sum()),
        low=float(credible_values.min()),
        high=float(credible_values.max()),
    )


def _compute_layout_probabilities(counter: Counter, site: MeterSite) -> dict[tuple[int, int, int], float]:
    """Return the probability of each plausible (start index, end index, decimal count) of the digits."""
    present, decimal = np.clip(
        [(digit.present, digit.decimal) for digit in counter.digits], -_MAX_LOG_ODDS, _MAX_LOG_ODDS
    ).T
    log_odds = {}
    for start, end in combinations(range(len(present) + 1), 2):
        if end - start < _MIN_DIGITS:
            continue
        decimal_counts = np.arange(min(_MAX_DECIMALS, end - start - 1) + 1)
        if site.decimals is not None:
            decimal_counts = np.union1d(decimal_counts, [min(site.decimals, end - start - 1)])
        marking_log_odds = np.array([decimal[end - count : end].sum() for count in decimal_counts])
        if counter.style == "drum":
            marking_log_odds += _ATYPICAL_LOG_ODDS * ~np.isin(decimal_counts, _TYPICAL_DECIMALS.get(end - start, ()))
        for count, probability in zip(decimal_counts.tolist(), softmax(marking_log_odds), strict=True):
            log_odds[start, end, count] = present[start:end].sum() + _score_decimal_count(
                probability, end - start, count, counter, site
            )
    probabilities = softmax(list(log_odds.values()))
    return {
        layout: layout_probability
        for layout, layout_probability in zip(log_odds, probabilities, strict=True)
        if layout_probability >= min(_MIN_LAYOUT_PROBABILITY, max(probabilities))
    }


def _score_decimal_count(
    probability: float, digit_count: int, decimal_count: int, counter: Counter, site: MeterSite
) -> float:
    """Return the log-odds of `decimal_count`, combining the observed `probability` with the site's settings."""
    if counter.style == "lcd":  # an LCD omits leading zeros, and another point position means another screen
        return math.log(probability + 1e-12) + _SITE_LCD_LOG_ODDS * (decimal_count == site.decimals)
    site_match_count = (decimal_count == site.decimals) + (digit_count - decimal_count == site.digits)
    return (
        math.log(probability + (_UNMARKED_DECIMALS_PROBABILITY if site_match_count else 1e-12))
        + _SITE_LOG_ODDS * site_match_count
    )
