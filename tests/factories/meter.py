"""Synthetic meter observations and sample photos for tests."""

import numpy as np

from ml.affine_frame import Frame, angle_to_vector
from ml.arrays import wrap_to_period
from ml.meter.schema import POSITION_BINS, Counter, Digit, MeterObservation, NeedleGauge, Numeral, TextRegion
from tests.factories.common import ROOT

METER_SAMPLES = ROOT / "static" / "samples" / "meter"
DRUMS = METER_SAMPLES / "drums.jpg"
DRUMS_TEXT, DRUMS_POSITION = "00444.040", (548, 435)
PLACEHOLDER_FRAME = Frame.from_size((50, 50), 40, 20)


def make_drum_distribution(position):
    """Return a drum's distribution over STEPS positions, peaked at `position` (0 to 10).

    None gives a uniform distribution.
    """
    if position is None:
        return np.full(POSITION_BINS, 1 / POSITION_BINS)
    weights = np.exp(-0.5 * (wrap_to_period(np.arange(POSITION_BINS) * 10 / POSITION_BINS - position, 10) / 0.1) ** 2)
    return weights / weights.sum()


def make_counter_observation(
    positions, decimals=0, style="drum", left=200, units=(), serial=None, present=(), decimal_log_odds=8, **changes
):
    """Return an observation of a counter with drums at `positions`, of which the last `decimals` are decimals.

    `present` holds (drum index, log odds that the drum exists) pairs, which override the default.
    """
    digits = [
        Digit(
            frame=Frame.from_size((left + 40 * index, 300), 40, 40),
            positions=make_drum_distribution(position).tolist(),
            present=dict(present).get(index, 8),
            decimal=decimal_log_odds if index >= len(positions) - decimals else -8,
        )
        for index, position in enumerate(positions)
    ]
    observed_counter = Counter(**{"style": style, "digits": digits, "genuine": 1, "right_way": 1} | changes)
    return make_meter_observation(
        units, counter=observed_counter, serial=serial and TextRegion(frame=PLACEHOLDER_FRAME, text=serial, score=1)
    )


def make_numeral_ring(texts, radius=0.75, span=(-0.375, 0.375)):
    """Return numerals with `texts`, evenly spaced over `span` (in revolutions) on a dial. None is a hidden numeral."""
    dial = Frame.from_size((400, 300), 200, 200)
    return [
        Numeral(
            frame=dial.make_subframe(tuple(angle_to_vector(tick) * radius), 0.2, 0.1),
            text=text,
            score=1,
            tick=tick,
            radius=radius,
        )
        for text, tick in zip(texts, np.linspace(*span, len(texts)), strict=True)
        if text is not None
    ]


def make_needle_observation(needle, numerals, units=(), needle_probability=1):
    """Return an observation of a dial with `numerals` and its needle at the angle `needle`, in revolutions."""
    dial = Frame.from_size((400, 300), 200, 200)
    observed_needle = NeedleGauge(
        frame=dial, needle=needle, needle_chance=needle_probability, span=(-0.375, 0.375), numerals=numerals
    )
    return make_meter_observation(units, pointer=observed_needle)


def make_meter_observation(units=(), **fields):
    """Return an 800 x 600 px meter observation with the unit labels `units` and other `fields`."""
    units = [TextRegion(frame=PLACEHOLDER_FRAME, text=unit, score=1) for unit in units]
    return MeterObservation(width=800, height=600, models={}, units=units, **fields)
