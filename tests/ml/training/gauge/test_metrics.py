"""Gauge evaluation metrics."""

from pathlib import Path

import pytest

from ml.measurement import Measurement
from ml.training.gauge.metrics import score_gauges
from ml.training.labels import GroundTruthLabel


def make_label(value, unit="m", group="site", **fields):
    """Return a label. A `value` of None is a dry staff."""
    return GroundTruthLabel(Path("photo.jpg"), value, unit, group, "", None, 2, **fields)


def make_result(value, unit="m", modulo=None):
    """Return a measurement with an interval of 0.01 on each side, or a refusal if `value` is None."""
    if value is None:
        return Measurement(kind="gauge", status="refused", reason="none", unit=unit, models={})
    reading = {"value": value, "low": value - 0.01, "high": value + 0.01, "modulo": modulo}
    return Measurement(kind="gauge", status="measured", unit=unit, models={}, **reading)


@pytest.mark.parametrize(
    ("truth", "prediction", "is_correct"),
    [
        (make_label(0.43), make_result(0.44), True),
        (make_label(0.43), make_result(0.441), False),
        (make_label(0.43, tolerance=0.03), make_result(0.455), True),
        (make_label(0.998, modulo=True), make_result(0.004, modulo=1), True),
        (make_label(0.43, modulo=True), make_result(26.43), True),
        (make_label(0.43), make_result(0.43, modulo=1), False),
        (make_label(26.43), make_result(27.43), False),
        (make_label(1.0, "ft"), make_result(1.03, "ft"), True),
        (make_label(1.0, "ft"), make_result(1.04, "ft"), False),
        (make_label(1.0, "ft"), make_result(0.305), True),
        (make_label(0.43), make_result(None), False),
        (make_label(0.43), None, False),
    ],
)
def test_correctness_respects_tolerance_units_and_modulo(truth, prediction, is_correct):
    assert score_gauges([truth], [prediction])["right"] == is_correct


def test_groups_are_weighted_equally_and_measured_dry_staff_is_gross_error():
    labels = [make_label(0.4), make_label(0.4), make_label(0.4), make_label(0.4, group="other"), make_label(None)]
    scores = score_gauges(labels, [make_result(value) for value in (0.4, 0.4, 0.4, 0.5, 0.1)])
    assert (scores["right_over_groups"], scores["measured_over_5_cm_off"], scores["dry_refused"]) == (0.5, 0.4, 0)
