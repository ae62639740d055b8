"""Score meter readings against a labels.csv."""

import math
from collections.abc import Sequence
from typing import Any

from ml.measurement import Measurement, Status
from ml.meter.units import convert_unit, parse_unit
from ml.training.labels import GroundTruthLabel
from ml.training.metrics import compute_mean

Pair = tuple[GroundTruthLabel, Measurement | None]
_EPSILON = 1e-7


def score_meters(labels: Sequence[GroundTruthLabel], results: Sequence[Measurement | None]) -> dict[str, Any]:
    """Return counts and accuracy fractions for counters, needles and clock dials, by metric name.

    A result of None is an unreadable file. A label with no style is scored under the detected style.
    """
    pairs = list(zip(labels, results, strict=True))
    legible = [pair for pair in pairs if pair[0].value is not None]
    needles, dials = ([pair for pair in legible if _get_style(*pair) == style] for style in ("needle", "dials"))
    counters = [pair for pair in legible if _get_style(*pair) not in ("needle", "dials")]
    illegible = [result for label, result in pairs if label.value is None]
    with_unit = [(label, result) for label, result in legible if label.unit and result and result.unit]
    return {
        "counters": len(counters),
        "integer_part_right": compute_mean([is_integer_part_correct(*pair) for pair in counters]),
        "whole_reading_right": compute_mean([is_correct(*pair) for pair in counters]),
        "measured": compute_mean([_is_measured(result) for _, result in counters]),
        "integer_right_of_measured": compute_mean(
            [is_integer_part_correct(*pair) for pair in counters if _is_measured(pair[1])]
        ),
        "counter_constant_guess": _score_best_constant(counters),
        "illegible": len(illegible),
        "illegible_not_measured": compute_mean(
            [result is not None and not _is_measured(result) for result in illegible]
        ),
        "needles": len(needles),
        "needles_right": compute_mean([is_correct(*pair) for pair in needles]),
        "needles_right_converted": compute_mean([is_correct(*pair, convert=True) for pair in needles]),
        "needles_measured": compute_mean([_is_measured(result) for _, result in needles]),
        "needles_right_of_measured": compute_mean(
            [is_correct(*pair, convert=True) for pair in needles if _is_measured(pair[1])]
        ),
        "needle_constant_guess": _score_best_constant(needles),
        "dials": len(dials),
        "dials_right": compute_mean([is_correct(*pair) for pair in dials]),
        "dials_constant_guess": _score_best_constant(dials),
        "unit_given": len(with_unit) / len(legible) if legible else None,
        "unit_right_of_given": compute_mean([parse_unit(label.unit) == result.unit for label, result in with_unit]),
    }


def is_correct(label: GroundTruthLabel, result: Measurement | None, convert: bool = False) -> bool:
    """Return whether the result is within the label's tolerance.

    A dial with two scales has two correct values, so `convert` first converts a pressure to the label's unit.
    """
    if result is None or result.value is None or label.value is None:
        return False
    value = convert_unit(result.value, result.unit, parse_unit(label.unit) or "") if convert else None
    return _is_within_tolerance(result.value if value is None else value, label)


def is_integer_part_correct(label: GroundTruthLabel, result: Measurement | None) -> bool:
    """Return whether the result and the label have the same integer part. A refusal is incorrect."""
    if result is None or result.value is None or label.value is None:
        return False
    return math.floor(result.value) == math.floor(label.value)


def _is_within_tolerance(value: float, label: GroundTruthLabel) -> bool:
    return abs(value - (label.value or 0)) <= (label.tolerance or 0) + _EPSILON


def _is_measured(result: Measurement | None) -> bool:
    return result is not None and result.status is Status.MEASURED


def _get_style(label: GroundTruthLabel, result: Measurement | None) -> str:
    return label.style or (result.details.get("style", "") if result else "")


def _score_best_constant(pairs: list[Pair]) -> float | None:
    """Return the accuracy of the best constant prediction, as a baseline. None if `pairs` is empty."""
    guesses = {(label.value or 0) + (label.tolerance or 0) for label, _ in pairs}
    return max(
        (sum(_is_within_tolerance(guess, label) for label, _ in pairs) / len(pairs) for guess in guesses), default=None
    )
