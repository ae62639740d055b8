"""Absolute numbering of a scale by a vote of all numerals, so that one misread numeral cannot shift it."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from ml.gauge.scale import Scale
from ml.gauge.schema import NO_DIGIT, Numeral, Staff
from ml.gauge.styles import STYLES, TENTHS_PER_UNIT, Style

MISREAD_PROBABILITY = 0.01  # a lower bound, regardless of the reader's confidence in a digit
UNORDERED_PRIOR = 0.02  # the prior probability that the numerals do not belong to a staff
CONFIDENT_VOTE_PROBABILITY = 0.7
MIN_INTEGER_PROBABILITY = 0.9
OCR_POSITION_TOLERANCE = 0.07  # in meters or feet: the maximum distance of a text from the value that it states
OCR_LIKELIHOOD_RATIO = 20_000  # for the integer part that a clear text states, against each of the other candidates
_INTEGER_CANDIDATES = np.arange(100)  # all values of up to two digits


@dataclass(frozen=True)
class Numbering:
    """A staff's scale after its numerals have determined the offset."""

    scale: Scale  # in the staff's unit
    probability: float  # that the tenths digit is correct
    has_integer_part: bool  # if false, the scale is valid only modulo one meter or foot
    numerals: list[tuple[Numeral, str, bool]]  # each numeral, its recognized text, and whether it agrees with the scale


def resolve_numbering(staff: Staff) -> Numbering:
    """Return the scale of `staff` in its unit, with the offset that most numerals and OCR values support."""
    nominal_tenths = [
        _compute_nominal_tenths(STYLES[staff.style], staff.tenths(numeral.along)) for numeral in staff.numerals
    ]
    tenth_indices = np.floor(nominal_tenths).astype(int)
    shift, probability = _vote_tenths_offset(staff, tenth_indices)
    scale = staff.tenths.rescale_values(1 / TENTHS_PER_UNIT, shift / TENTHS_PER_UNIT)
    integer_offset = (
        _vote_integer_offset(staff, scale, tenth_indices + shift) if STYLES[staff.style].shows_integer_part else None
    )
    scale = scale.rescale_values(1, integer_offset or 0)
    numerals = [
        _format_numeral(staff, numeral, scale(numeral.along), integer_offset is not None) for numeral in staff.numerals
    ]
    return Numbering(scale, probability, integer_offset is not None, numerals)


def _vote_tenths_offset(staff: Staff, tenth_indices: np.ndarray) -> tuple[int, float]:
    """Return the number of tenths (0 to 9) to add to the scale, and the probability that it is correct."""
    distributions = [
        np.roll(numeral.tenths[:NO_DIGIT], -tenth_index)
        for numeral, tenth_index in zip(staff.numerals, tenth_indices, strict=True)
    ]
    for ocr_value in staff.written:
        offset = ocr_value.value * TENTHS_PER_UNIT - staff.tenths(ocr_value.along)
        # A board's elevation is printed above its line.
        if abs(offset - round(offset)) < 0.25 and staff.style != "cn_e_board":
            distributions.append(
                np.eye(TENTHS_PER_UNIT)[round(offset) % TENTHS_PER_UNIT] * ocr_value.weight
                + (1 - ocr_value.weight) / TENTHS_PER_UNIT
            )
    distribution_matrix = np.reshape(distributions, (-1, TENTHS_PER_UNIT))
    votes = np.log((distribution_matrix + MISREAD_PROBABILITY) * TENTHS_PER_UNIT).sum(axis=0)
    probabilities = softmax([*(votes - math.log(TENTHS_PER_UNIT)), math.log(UNORDERED_PRIOR)])[:-1]
    shift, support_counts = int(probabilities.argmax()), (distribution_matrix > CONFIDENT_VOTE_PROBABILITY).sum(axis=0)
    # The reader extrapolates illegible numerals from a guess, so two runs of numerals may contradict each other.
    runner_up_count = np.delete(support_counts, shift).max()
    return shift, 0 if runner_up_count > 1 and support_counts[shift] < 2 * runner_up_count else float(
        probabilities[shift]
    )


def _get_tenths_digit(numeral: Numeral) -> int:
    """Return the most probable tenths digit of `numeral`."""
    return int(np.argmax(numeral.tenths[:NO_DIGIT]))


def _compute_nominal_tenths(style: Style, tenths: float) -> float:
    """Return the value, in tenths, denoted by a numeral whose center is at the height `tenths`."""
    step = min(style.numeral_step, 1)
    return round((tenths - style.numeral_offset) / step) * step


def _vote_integer_offset(staff: Staff, scale: Scale, tenth_indices: np.ndarray) -> int | None:
    """Return the meters or feet to add to `scale`, by a vote of multi-digit numerals and OCR values.

    Return None if no candidate is probable enough.
    """
    candidates = _INTEGER_CANDIDATES - min(tenth_indices, default=0) // TENTHS_PER_UNIT
    votes = np.zeros(len(candidates))
    for numeral, tenth_index in zip(staff.numerals, tenth_indices, strict=True):
        printed_integers = candidates + tenth_index // TENTHS_PER_UNIT
        ones = np.array(numeral.ones)
        tens = np.array(numeral.tens)
        tens_probabilities = tens[np.where(printed_integers < 10, NO_DIGIT, printed_integers // 10 % 10)]
        votes += np.log(
            ones[printed_integers % 10] * tens_probabilities
            + (ones[NO_DIGIT] + 5 * MISREAD_PROBABILITY) / len(candidates)
        )
    # The reader's errors are correlated across numerals, so many numerals count for little more than one.
    votes /= max(sum(numeral.has_integer_part for numeral in staff.numerals), 1) ** 0.8
    scores = dict(zip(candidates.tolist(), votes.tolist(), strict=True))
    for ocr_value in staff.written:
        offset = ocr_value.value - scale(ocr_value.along)
        if abs(offset - round(offset)) < OCR_POSITION_TOLERANCE:
            scores[round(offset)] = scores.get(round(offset), votes.min()) + ocr_value.weight * math.log(
                OCR_LIKELIHOOD_RATIO
            )
    probabilities = softmax(list(scores.values()))
    return list(scores)[int(probabilities.argmax())] if probabilities.max() > MIN_INTEGER_PROBABILITY else None


def _format_numeral(staff: Staff, numeral: Numeral, value: float, has_integer_part: bool) -> tuple[Numeral, str, bool]:
    """Return `numeral`, its recognized text, and whether that agrees with `value`, the scale at its position."""
    style, tenths = STYLES[staff.style], _get_tenths_digit(numeral)
    tenth_index, half = divmod(round(2 * _compute_nominal_tenths(style, value * TENTHS_PER_UNIT)), 2)
    integer_text = "".join(str(digit) for digit in np.argmax([numeral.tens, numeral.ones], axis=1) if digit != NO_DIGIT)
    for ocr_match in (ocr_value for ocr_value in staff.written if ocr_value.along == numeral.along):
        integer_part, tenths = divmod(
            math.floor(round(ocr_match.value * TENTHS_PER_UNIT - style.numeral_offset, 1)), TENTHS_PER_UNIT
        )
        integer_text = str(integer_part)
    agrees = tenths == tenth_index % TENTHS_PER_UNIT
    if staff.style in ("bar_cm", "tick_5cm"):
        return numeral, str(10 * tenths + 5 * half), agrees
    if not integer_text or not style.shows_integer_part or staff.style == "cn_e_board":
        return numeral, str(tenths), agrees
    text = (
        f"{integer_text}M"
        if staff.style == "draft_m"
        else f"{integer_text}.{tenths}{'0' * (staff.style == 'us_decimal_ft')}"
    )
    return numeral, text, agrees and (not has_integer_part or int(integer_text) == tenth_index // TENTHS_PER_UNIT)
