"""Tests of the flood metrics."""

from pathlib import Path

import pytest

from ml.measurement import Measurement
from ml.training.flood.metrics import score_floods
from ml.training.labels import GroundTruthLabel


def make_labeled_result(truth, value, status="measured", style="photo"):
    """Return a (label, measurement) pair. The measurement's interval is `value` +/- 10 cm."""
    label = GroundTruthLabel(Path(), truth, "cm", "group", style, None, 2)
    bounds = {} if value is None else {"low": value - 10, "high": value + 10}
    return label, Measurement(kind="flood", status=status, reason="why", value=value, unit="cm", models={}, **bounds)


def test_each_metric_uses_only_its_applicable_rows():
    rows = [
        make_labeled_result(50, 54),
        make_labeled_result(10, 50),
        make_labeled_result(100, 93, "unsure"),
        make_labeled_result(30, None, "refused"),
        make_labeled_result(0, 5, style="dry"),
        make_labeled_result(0, 6, style="dry"),
        make_labeled_result(0, None, "refused", "dry"),
        make_labeled_result(None, 20, "unsure", "no_vehicle"),
        make_labeled_result(None, None, "refused", "no_vehicle"),
    ]
    assert score_floods(*zip(*rows, strict=True)) == pytest.approx(
        {
            "photos": 4,
            "answered": 3 / 4,
            "measured": 2 / 4,
            "mean_error_cm": 17,
            "measured_over_30_cm_off": 1 / 2,
            "interval_coverage": 2 / 3,
            "median_interval_width_cm": 20,
            "dry_photos": 3,
            "dry_right": 2 / 3,
            "no_vehicle_photos": 2,
            "no_vehicle_refused": 1 / 2,
            "constant_guess_error_cm": 27.5,
        }
    )


def test_unreadable_file_does_not_count_as_correct_refusal():
    assert score_floods([make_labeled_result(None, 0)[0]], [None])["no_vehicle_refused"] == 0
