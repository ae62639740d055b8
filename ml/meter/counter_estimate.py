"""Assess a counter's value: refuse it, or list the warnings that make it unsure."""

import numpy as np

from ml.geometry import Box
from ml.measurement import RefusalReason
from ml.meter.carry import compute_legibility
from ml.meter.counter_decoding import CounterValue, estimate_counter_value
from ml.meter.estimate import MeterAssessment
from ml.meter.overlay import DIGIT_CONFIDENCE_THRESHOLD, build_counter_shapes
from ml.meter.refusal import CUT_OFF, ILLEGIBLE, TEST_SCREEN
from ml.meter.schema import Counter, DigitDetails, MeterObservation
from ml.meter.site import MeterSite
from ml.meter.units import COUNTER_UNITS

# Tuned on the real photos of docs/results.md.
CONFIDENT_PROBABILITY, MIN_PROBABILITY = 0.9, 0.3  # that the integer part is correct
_MAX_ILLEGIBLE_DIGITS = 2  # in the integer part
ORIENTATION_THRESHOLD = 0.9
GENUINE_THRESHOLD = 0.7
_MIN_EDGE_MARGIN = 0.75  # in pitches from an end digit's center: where a further digit would begin
_SAFE_EDGE_MARGIN = {"drum": 1.3, "lcd": 1.0, "dials": 1.0}  # a further digit would be detected
_TEST_SCREEN_PATTERN = "88888"


def assess_counter(counter: Counter, observation: MeterObservation, site: MeterSite) -> MeterAssessment | RefusalReason:
    """Return the counter's value with its warnings and overlay, or the reason to refuse it."""
    counter_value, printed_unit = (
        estimate_counter_value(counter, site),
        next((unit.text for unit in observation.units), ""),
    )
    cut_left, cut_right = _find_cropped_ends(counter, counter_value, observation, _MIN_EDGE_MARGIN)
    near_left, near_right = _find_cropped_ends(counter, counter_value, observation, _SAFE_EDGE_MARGIN[counter.style])
    near_edge = (
        near_left or (near_right and not counter_value.decimals)
    ) and site.digits != counter_value.integer_digit_count
    if counter_value.integer_digit_count != site.digits and (
        (cut_left and counter_value.digit_text[0] != "0") or (cut_right and not counter_value.decimals)
    ):
        return CUT_OFF
    illegible_mask = (
        compute_legibility(
            np.array([digit.positions for digit in counter_value.digits[: counter_value.integer_digit_count]])
        )
        < DIGIT_CONFIDENCE_THRESHOLD
    )
    if (
        counter_value.integer_probability * counter.right_way * counter.genuine < MIN_PROBABILITY
        or illegible_mask.sum() > _MAX_ILLEGIBLE_DIGITS
    ):
        return ILLEGIBLE
    if (
        counter.style == "lcd"
        and set(counter_value.digit_text) == {"8"}
        and _TEST_SCREEN_PATTERN in counter_value.digit_text
    ):
        return TEST_SCREEN
    leading_zeros_hidden = counter.style == "lcd" and counter_value.integer_digit_count < (site.digits or 0)
    warnings = {
        _describe_main_uncertainty(counter_value): counter_value.integer_probability < CONFIDENT_PROBABILITY,
        "It is not clear which way up the meter is, or which way its dials turn.": counter.right_way
        < ORIENTATION_THRESHOLD,
        "This may be a printed number, and not the counter.": counter.genuine < GENUINE_THRESHOLD,
        "The counter is so near the edge of the photo that a digit may be missing.": near_edge,
        f"The site has {site.digits} digits before the point, "
        f"and the photo shows {counter_value.integer_digit_count}.": (
            site.digits not in (None, counter_value.integer_digit_count) and not leading_zeros_hidden
        ),
        f"The site has {site.decimals} decimals, and the display shows {counter_value.decimals}.": (
            counter.style == "lcd" and site.decimals not in (None, counter_value.decimals)
        ),
        f"The display shows {printed_unit}, so this is not its total.": printed_unit not in ("", *COUNTER_UNITS),
        f"The meter says {printed_unit}, and the site {site.unit}.": printed_unit in COUNTER_UNITS
        and site.unit not in ("", printed_unit),
    }
    digits: list[DigitDetails] = [
        {
            "digit": int(character),
            "confidence": confidence,
            "doubtful": confidence < DIGIT_CONFIDENCE_THRESHOLD,
            "decimal": index >= counter_value.integer_digit_count,
        }
        for index, (character, confidence) in enumerate(
            zip(counter_value.digit_text, counter_value.confidences, strict=True)
        )
    ]
    unit = printed_unit or site.unit
    return MeterAssessment(
        counter_value.text,
        counter_value.low,
        counter_value.high,
        unit,
        [warning for warning, applies in warnings.items() if applies],
        {"style": counter.style, "digits": digits},
        build_counter_shapes(counter_value, counter.style, observation),
    )


def _describe_main_uncertainty(counter_value: CounterValue) -> str:
    """Return the warning that names the least confident integer digit, or else the uncertain layout."""
    confidences = counter_value.confidences[: counter_value.integer_digit_count]
    if np.prod(confidences) > CONFIDENT_PROBABILITY:
        return "It is not clear where the counter begins and ends, or where its decimal point is."
    index = int(np.argmin(confidences))
    return f"Digit {index + 1}, read as {counter_value.digit_text[index]}, is not clear."


def _find_cropped_ends(
    counter: Counter, counter_value: CounterValue, observation: MeterObservation, margin: float
) -> tuple[bool, bool]:
    """Return whether the image ends within `margin` pitches of the (first, last) digit's center."""
    image_bounds = Box(0, 0, observation.width, observation.height)
    margin *= 2 if counter.style == "dials" else 1  # their frames are in radii
    first, last = (
        counter_value.digits[0].frame.make_subframe((-margin, 0)),
        counter_value.digits[-1].frame.make_subframe((margin, 0)),
    )
    return not image_bounds.contains_point(first.center), not image_bounds.contains_point(last.center)
