"""Evaluation metrics and formatting that all measurement kinds share."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from ml.errors import BadInputError
from ml.measurement import Measurement, Status
from ml.parsing.quantities import CM_PER_UNIT
from ml.training.labels import GroundTruthLabel


def get_cm_per_unit(label: GroundTruthLabel, default_unit: str) -> float:
    """Return the centimeters per unit of `label`, using `default_unit` if it states none."""
    if (label.unit or default_unit) not in CM_PER_UNIT:
        raise BadInputError(f"labels.csv, line {label.line_number}: '{label.unit}' is not one of cm, mm, m, in and ft.")
    return CM_PER_UNIT[label.unit or default_unit]


def compute_mean(values: Sequence[float]) -> float | None:
    """Return the mean of `values`, or None if there are none."""
    return fmean(values) if values else None


def score_values(labels: Sequence[GroundTruthLabel], results: Sequence[Measurement | None]) -> dict[str, Any]:
    """Return the generic metrics of `results` against `labels`. Errors are in the results' unit."""
    pairs = [(label.value, result) for label, result in zip(labels, results, strict=True)]
    labeled = [(expected, result) for expected, result in pairs if expected is not None]
    answers = [(expected, result) for expected, result in labeled if result and result.value is not None]
    errors = [(abs((result.value or 0) - expected), result.status is Status.MEASURED) for expected, result in answers]
    return {
        "photos": len(labeled),
        "answered": len(answers) / len(labeled) if labeled else None,
        "measured": sum(is_measured for _, is_measured in errors) / len(labeled) if labeled else None,
        "mean_error": compute_mean([error for error, _ in errors]),
        "measured_mean_error": compute_mean([error for error, is_measured in errors if is_measured]),
        "inside_interval": compute_mean(
            [(result.low or 0) <= expected <= (result.high or 0) for expected, result in answers]
        ),
        "to_be_refused": len(pairs) - len(labeled),
        "refused": compute_mean([not result or result.value is None for expected, result in pairs if expected is None]),
    }


def format_scores(scores: Mapping[str, Any]) -> str:
    """Format `scores` as a text table, followed by one row per entry of `scores["groups"]`."""
    lines = [
        f"{name.replace('_', ' '):<28}{_format_score(name, value):>8}"
        for name, value in scores.items()
        if name != "groups"
    ]
    if groups := scores.get("groups"):
        names = list(next(iter(groups.values())))
        lines += ["", " " * 24 + "".join(f"{name.replace('_', ' '):>15}" for name in names)]
        lines += [
            f"{group[:23]:<24}" + "".join(f"{_format_score(name, row[name]):>15}" for name in names)
            for group, row in groups.items()
        ]
    return "\n".join(lines)


def _format_score(name: str, value: float | None) -> str:
    """Format a count as an integer, an error or duration with two decimals, and any other score as a percentage."""
    if value is None:
        return "-"
    if isinstance(value, int):
        return str(value)
    return f"{value:.2f}" if name.endswith(("error", "error_cm", "width_cm", "seconds")) else f"{value:.1%}"
