"""Reports the models' error against the values that reviewers accepted or corrected."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any
from uuid import UUID

from django.db.models.fields.json import KeyTransform
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from ml.kinds import KINDS
from ml.parsing.quantities import CM_PER_UNIT
from webapp.review.models import Review
from webapp.submissions.models import Origin, Reading
from webapp.submissions.permissions import get_current_user

MAX_READINGS_PER_KIND = 2000
PLOT_RANGE_CM = 200
_MODEL_FIELDS = ("value", "low", "high", "unit", "modulo", "status")


@dataclass(frozen=True)
class Comparison:
    """The model's value for one reading, compared with the reviewed value, in the reading's unit."""

    pk: UUID
    reviewed: float
    error: float  # the model's value minus the reviewed value
    is_within_interval: bool  # whether the model's interval contains the reviewed value
    corrected: bool
    is_confident: bool  # whether the model's status was "measured"

    @property
    def model(self) -> float:
        return self.reviewed + self.error


@require_safe
def show_accuracy(request: HttpRequest) -> HttpResponse:
    """Render error statistics by kind and unit for the latest accepted readings, and a scatter plot for floods."""
    accepted = Reading.objects.filter_visible_to(get_current_user(request)).filter(
        decision__in=Review.ACCEPTING_DECISIONS
    )
    # An acceptance that preceded the measurement did not check its value.
    accepted = accepted.exclude(decision=Review.Decision.ACCEPTED, review__run=None)
    model_fields = {f"model_{name}": KeyTransform(name, "run__measurement") for name in _MODEL_FIELDS}
    groups = defaultdict[tuple[str, str], list[Comparison]](list)
    refusal_counts = defaultdict[tuple[str, str], int](int)
    for kind in KINDS:
        latest = accepted.filter(kind=kind).order_by("-taken_at").values_list("pk", flat=True)[:MAX_READINGS_PER_KIND]
        compared = Reading.objects.filter(pk__in=latest, value__isnull=False, run__isnull=False)
        for row in compared.exclude(submission__origin=Origin.SAMPLE).values(
            "pk", "value", "unit", "modulo", "decision", **model_fields
        ):
            comparison, key = _compare_with_model(row), (kind, row["unit"])
            groups[key] += [comparison] if comparison else []
            refusal_counts[key] += comparison is None
    floods = groups.get(("flood", "cm"), [])
    context = {
        "rows": [_summarize_errors(*key, comparisons, refusal_counts[key]) for key, comparisons in groups.items()],
        "scatter_points": [
            (
                round(min(comparison.reviewed, PLOT_RANGE_CM)),
                round(PLOT_RANGE_CM - min(comparison.model, PLOT_RANGE_CM)),
                comparison.corrected,
            )
            for comparison in floods
        ],
        "ticks": [(cm, PLOT_RANGE_CM - cm) for cm in range(0, PLOT_RANGE_CM + 1, 50)],
        "largest_errors": sorted(
            (comparison for comparison in floods if comparison.error), key=lambda comparison: -abs(comparison.error)
        )[:10],
        "max_readings_per_kind": MAX_READINGS_PER_KIND,
        "kinds": KINDS,
    }
    return render(request, "review/accuracy.html", context)


def _compare_with_model(row: Mapping[str, Any]) -> Comparison | None:
    """Return the comparison for a reading's `row`, or None if the model gave no value."""
    if row["model_value"] is None:
        return None
    units = (row["model_unit"], row["unit"])
    factor = CM_PER_UNIT[units[0]] / CM_PER_UNIT[units[1]] if set(units) <= set(CM_PER_UNIT) else 1
    value, low, high = (
        factor * (row["model_value"] if row[key] is None else row[key])
        for key in ("model_value", "model_low", "model_high")
    )
    error = value - row["value"]
    if row["model_modulo"] or row["modulo"]:  # the model read only the fractional part, so wrap the error
        error = (error + 0.5) % 1 - 0.5
    is_corrected = row["decision"] == Review.Decision.CORRECTED
    return Comparison(
        row["pk"], row["value"], error, low <= value - error <= high, is_corrected, row["model_status"] == "measured"
    )


def _summarize_errors(kind: str, unit: str, comparisons: list[Comparison], refusal_count: int) -> dict[str, Any]:
    """Return the table row of error statistics for one kind and unit."""

    def format_mean(values: list[float]) -> str:
        return f"{fmean(values):.3g}" if values else "\N{EN DASH}"

    return {
        "kind": kind,
        "unit": unit,
        "compared": len(comparisons),
        "corrected": sum(comparison.corrected for comparison in comparisons),
        "refused": refusal_count,
        "error": format_mean([abs(comparison.error) for comparison in comparisons]),
        "error_if_corrected": format_mean(
            [abs(comparison.error) for comparison in comparisons if comparison.corrected]
        ),
        "error_if_confident": format_mean(
            [abs(comparison.error) for comparison in comparisons if comparison.is_confident]
        ),
        "bias": format_mean([comparison.error for comparison in comparisons]),
        "interval_coverage_percent": format_mean([100 * comparison.is_within_interval for comparison in comparisons]),
    }
