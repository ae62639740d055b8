"""Compute accuracy metrics of flood depths against labels."""

from collections.abc import Sequence
from statistics import median

from ml.errors import BadInputError
from ml.measurement import Measurement, Status
from ml.training.labels import GroundTruthLabel
from ml.training.metrics import compute_mean, get_cm_per_unit

GROSS_ERROR_CM = 30
MAX_DRY_DEPTH_CM = 5


def get_true_depth_cm(label: GroundTruthLabel) -> float | None:
    """Return the label's depth in cm, or None if it has none. Raise BadInputError if it is negative."""
    factor = get_cm_per_unit(label, "cm")
    if label.value is not None and label.value < 0:
        raise BadInputError(f"labels.csv, line {label.line_number}: a depth can't be {label.value:g}.")
    return None if label.value is None else label.value * factor


def score_floods(labels: Sequence[GroundTruthLabel], results: Sequence[Measurement | None]) -> dict[str, float | None]:
    """Return the metrics of `results` by name. A metric that applies to no photo is None.

    A result of None is a file that could not be read, which counts as neither an answer nor a refusal.
    """
    rows = [(label, get_true_depth_cm(label), result) for label, result in zip(labels, results, strict=True)]
    floods = [(truth, result) for label, truth, result in rows if truth is not None and label.style != "dry"]
    dry = [result for label, _, result in rows if label.style == "dry"]
    no_vehicle = [result for label, truth, result in rows if truth is None and label.style != "dry"]
    answers = [
        (truth, result, abs(result.value - truth)) for truth, result in floods if result and result.value is not None
    ]
    measured_errors = [error for _, result, error in answers if result.status is Status.MEASURED]
    return {
        "photos": len(floods),
        "answered": len(answers) / len(floods) if floods else None,
        "measured": len(measured_errors) / len(floods) if floods else None,
        "mean_error_cm": compute_mean([error for _, _, error in answers]),
        "measured_over_30_cm_off": compute_mean([error > GROSS_ERROR_CM for error in measured_errors]),
        "interval_coverage": compute_mean(
            [(result.low or 0) <= truth <= (result.high or 0) for truth, result, _ in answers]
        ),
        "median_interval_width_cm": median((result.high or 0) - (result.low or 0) for _, result, _ in answers)
        if answers
        else None,
        "dry_photos": len(dry),
        "dry_right": compute_mean([result is not None and (result.value or 0) <= MAX_DRY_DEPTH_CM for result in dry]),
        "no_vehicle_photos": len(no_vehicle),
        "no_vehicle_refused": compute_mean(
            [result is not None and result.status is Status.REFUSED for result in no_vehicle]
        ),
        "constant_guess_error_cm": _compute_median_baseline_error([truth for truth, _ in floods]),
    }


def _compute_median_baseline_error(truths: list[float]) -> float | None:
    """Return the mean absolute error of always predicting the median of `truths`."""
    median_cm = median(truths) if truths else 0
    return compute_mean([abs(truth - median_cm) for truth in truths])
