"""Inter-rater agreement statistics. Each takes one sequence of raters' values per photo."""

from collections.abc import Sequence
from itertools import combinations
from statistics import fmean, variance
from typing import Any


def compute_mean_difference(ratings: Sequence[Sequence[float]]) -> float | None:
    """Return the mean absolute difference over all pairs of values for one photo, or None if there are no pairs."""
    differences = [abs(first - second) for values in ratings for first, second in combinations(values, 2)]
    return fmean(differences) if differences else None


def compute_agreement_fraction(ratings: Sequence[Sequence[Any]]) -> float | None:
    """Return the fraction of pairs of values for one photo that are equal, or None if there are no pairs."""
    matches = [first == second for values in ratings for first, second in combinations(values, 2)]
    return fmean(matches) if matches else None


def compute_krippendorff_alpha(ratings: Sequence[Sequence[float]]) -> float | None:
    """Return Krippendorff's alpha for interval data (1: full agreement, 0: chance), or None if it is undefined.

    Raters may skip photos.
    """
    paired = [values for values in ratings if len(values) > 1]
    all_values = [value for values in paired for value in values]
    if len(paired) < 2 or not variance(all_values):
        return None
    return 1 - sum(len(values) * variance(values) for values in paired) / len(all_values) / variance(all_values)
