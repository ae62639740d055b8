"""Evaluation of gauge readings against a labels.csv."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ml.arrays import wrap_to_period
from ml.measurement import Measurement, Status
from ml.parsing.quantities import CM_PER_UNIT
from ml.training.labels import GroundTruthLabel
from ml.training.metrics import compute_mean, get_cm_per_unit

MIN_TOLERANCE_CM = 1
GROSS_ERROR_CM = 5
_ROUNDING_CM = 1e-6


@dataclass(frozen=True)
class _Outcome:
    """The comparison of one result with its label. `is_covered` means that the interval includes the label."""

    error_cm: float | None  # None for a refusal
    is_correct: bool
    is_measured: bool
    is_covered: bool


def get_true_level_cm(label: GroundTruthLabel) -> float | None:
    """Return the labeled level in cm, or None for a dry staff."""
    factor = get_cm_per_unit(label, "m")
    return None if label.value is None else label.value * factor


def score_gauges(labels: Sequence[GroundTruthLabel], results: Sequence[Measurement | None]) -> dict[str, Any]:
    """Return accuracy metrics, overall and per group, as fractions, counts and errors in cm.

    A result of None is an unreadable file, which counts as neither an answer nor a refusal.
    """
    pairs = list(zip(labels, results, strict=True))
    wet_outcomes = [(label, _compare_with_label(label, result)) for label, result in pairs if label.value is not None]
    dry_results = [result for label, result in pairs if label.value is None]
    group_names = dict.fromkeys(label.group for label, _ in wet_outcomes)
    groups = {
        name: _summarize_outcomes([outcome for label, outcome in wet_outcomes if label.group == name])
        for name in group_names
    }
    outcomes = [outcome for _, outcome in wet_outcomes]
    gross_errors = [(outcome.error_cm or 0) > GROSS_ERROR_CM for outcome in outcomes if outcome.is_measured]
    gross_errors += [True for result in dry_results if result and result.status is Status.MEASURED]
    return _summarize_outcomes(outcomes) | {
        "right_over_groups": compute_mean([group["right"] for group in groups.values()]),
        "measured": compute_mean([outcome.is_measured for outcome in outcomes]),
        "measured_over_5_cm_off": compute_mean(gross_errors),
        "interval_coverage": compute_mean([outcome.is_covered for outcome in outcomes if outcome.error_cm is not None]),
        "dry_photos": len(dry_results),
        "dry_refused": compute_mean([result is not None and result.status is Status.REFUSED for result in dry_results]),
        "constant_guess_error_cm": _compute_constant_baseline_error([label for label, _ in wet_outcomes]),
        "groups": groups if len(groups) < len(wet_outcomes) else {},
    }


def _summarize_outcomes(outcomes: list[_Outcome]) -> dict[str, Any]:
    """Return the count, answer rate, accuracy and mean error of `outcomes`."""
    return {
        "photos": len(outcomes),
        "answered": compute_mean([outcome.error_cm is not None for outcome in outcomes]),
        "right": compute_mean([outcome.is_correct for outcome in outcomes]),
        "within_1_cm": compute_mean(
            [outcome.error_cm is not None and outcome.error_cm <= 1 + _ROUNDING_CM for outcome in outcomes]
        ),
        "mean_error_cm": compute_mean([outcome.error_cm for outcome in outcomes if outcome.error_cm is not None]),
    }


def _compare_with_label(label: GroundTruthLabel, result: Measurement | None) -> _Outcome:
    """Return the outcome of `result`, compared modulo one meter or foot if either value lacks an integer part."""
    if result is None or result.value is None or result.low is None or result.high is None:
        return _Outcome(None, is_correct=False, is_measured=False, is_covered=False)
    cm_per_result_unit = CM_PER_UNIT[result.unit]
    error_cm = (get_true_level_cm(label) or 0) - result.value * cm_per_result_unit
    if label.modulo or result.modulo:
        error_cm = float(wrap_to_period(error_cm, _get_period_cm(label) if label.modulo else cm_per_result_unit))
    tolerance = max((label.tolerance or 0) * get_cm_per_unit(label, "m"), MIN_TOLERANCE_CM)
    return _Outcome(
        abs(error_cm),
        is_correct=abs(error_cm) <= tolerance + _ROUNDING_CM and (label.modulo or not result.modulo),
        is_measured=result.status is Status.MEASURED,
        is_covered=result.low <= result.value + error_cm / cm_per_result_unit <= result.high,
    )


def _get_period_cm(label: GroundTruthLabel) -> float:
    """Return one foot or one meter in cm, according to the label's unit."""
    return CM_PER_UNIT["ft" if label.unit in ("ft", "in") else "m"]


def _compute_constant_baseline_error(labels: list[GroundTruthLabel]) -> float | None:
    """Return the mean error in cm of the best constant prediction, ignoring whole meters or feet."""
    if not labels:
        return None
    truths, periods = np.array([(get_true_level_cm(label), _get_period_cm(label)) for label in labels]).T
    return min(float(np.abs(wrap_to_period(truths - guess, periods)).mean()) for guess in range(100))
