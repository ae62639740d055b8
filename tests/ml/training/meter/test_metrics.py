from pathlib import Path

from ml.measurement import Measurement
from ml.training.labels import GroundTruthLabel
from ml.training.meter.metrics import score_meters


def make_pair(expected, predicted, style="drum", status="measured", tolerance=0.001, units=("m3", "m3")):
    """Return a label of `expected` and a measurement of `predicted`, which is refused if that is None."""
    status = "refused" if predicted is None else status
    result = Measurement(kind="meter", status=status, reason="why", value=predicted, unit=units[1], models={})
    return GroundTruthLabel(Path("a.jpg"), expected, units[0], "group", style, None, 2, tolerance), result


def score_pairs(*pairs):
    return score_meters(*zip(*pairs, strict=True))


def test_refusal_and_missed_decimal_point_count_as_incorrect():
    metrics = score_pairs(
        make_pair(12.345, 12.346),
        make_pair(12.345, 12.9),
        make_pair(12.3, 123, status="unsure"),
        make_pair(12.345, None),
    )
    names = ("integer_part_right", "whole_reading_right", "measured", "integer_right_of_measured")
    assert [metrics[name] for name in names] == [0.5, 0.25, 0.5, 1]


def test_an_illegible_meter_may_be_unsure_but_not_measured():
    assert (
        score_pairs(make_pair(None, 5), make_pair(None, 5, status="unsure"), make_pair(None, None), make_pair(None, 1))[
            "illegible_not_measured"
        ]
        == 0.5
    )


def test_needle_metrics_cover_raw_converted_and_constant_baseline():
    needle = {"style": "needle", "tolerance": 0.02}
    metrics = score_pairs(
        make_pair(0.5, 5, units=("mpa", "bar"), **needle),
        make_pair(0.54, 0.52, units=("mpa", ""), **needle),
        make_pair(0.8, 0.5, units=("mpa", "MPa"), **needle),
        make_pair(0.1, None, **needle),
    )
    assert [metrics[name] for name in ("needles_right", "needles_right_converted", "needle_constant_guess")] == [
        0.25,
        0.5,
        0.5,
    ]
