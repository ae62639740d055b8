"""Gauge observations for tests. The staff is vertical, with 40 px for each 0.1 m."""

import csv

from ml.gauge.scale import Scale
from ml.gauge.schema import NO_DIGIT, GaugeObservation, Numeral, Staff, WaterlineEstimate
from ml.gauge.strip import Axis
from ml.gauge.styles import STYLES
from tests.factories.common import SAMPLES

GAUGE_SAMPLES = SAMPLES.with_name("gauge")
TRUE_LEVELS = {
    row["file"]: float(row["value"]) for row in csv.DictReader((GAUGE_SAMPLES / "labels.csv").read_text().splitlines())
}
E_TYPE = GAUGE_SAMPLES / "e-type.jpg"
E_TYPE_MARKS = [{"x": 673.7, "y": 91.7, "value": 0.9}, {"x": 638.2, "y": 460.0, "value": 0.5}]
WATERLINE_PX = 400


def make_one_hot_digit(digit):
    """Return a probability distribution with all of its mass on `digit`."""
    return [float(digit == candidate) for candidate in range(NO_DIGIT + 1)]


def make_waterline(**changes):
    """Return a confident waterline estimate at WATERLINE_PX, with `changes` applied."""
    return WaterlineEstimate(**{"water": 0.99, "ground": 0, "along": WATERLINE_PX, "above": 2, "below": 2} | changes)


def make_staff(level=0.43, style="cn_e", misread=(), integer_parts=False, x=100, **changes):
    """Return a staff with eight numerals and the water at `level` meters.

    `misread` holds (index from the bottom, incorrect digit) pairs. With `integer_parts`, numerals include whole meters.
    """
    # The model determines the scale only modulo 0.1 m, so this scale has an arbitrary integer offset.
    scale = Scale(middle=WATERLINE_PX, value=level * 10 % 1 - 3, rate=-1 / 40)
    numerals, first_tenth = [], int(level * 10) + 1
    for index, tenth_count in enumerate(range(first_tenth, first_tenth + 8)):
        axial_position = WATERLINE_PX - 40 * (tenth_count + STYLES[style].numeral_offset - level * 10)
        ones, tens = (tenth_count // 10 % 10, tenth_count // 100 or NO_DIGIT) if integer_parts else (NO_DIGIT, NO_DIGIT)
        digit = dict(misread).get(index, tenth_count % 10)
        numerals.append(
            Numeral(
                along=axial_position,
                tenths=make_one_hot_digit(digit),
                ones=make_one_hot_digit(ones),
                tens=make_one_hot_digit(tens),
            )
        )
    fields = {
        "foot": make_waterline(),
        "tenths": scale,
        "agreement": 0.99,
        "clearness": 50,
        "marked": (0, WATERLINE_PX),
        "numerals": numerals,
    }
    return Staff(axis=Axis((x, 50), (x, 550), 36, 36), style=style, **fields | changes)


def make_gauge_observation(*staffs, **changes):
    """Return a 400 x 600 px gauge observation of `staffs`."""
    return GaugeObservation(width=400, height=600, models={"staff reader": "one@1"}, staffs=staffs, **changes)
