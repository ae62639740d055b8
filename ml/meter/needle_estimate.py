"""Convert a needle's angle to a value on one of the dial's scales, and assess its reliability."""

import math
from itertools import permutations

import numpy as np

from ml.measurement import RefusalReason
from ml.meter.dial_scale import DialScale, fit_scales
from ml.meter.estimate import MeterAssessment
from ml.meter.overlay import build_needle_shapes
from ml.meter.refusal import NO_NEEDLE, NO_SCALE
from ml.meter.schema import MeterObservation, NeedleDetails, NeedleGauge
from ml.meter.site import MeterSite
from ml.meter.units import KPA_PER_UNIT, convert_unit

# Tuned on the real photos of docs/results.md.
CONFIDENT_NEEDLE_PROBABILITY, MIN_NEEDLE_PROBABILITY = 0.8, 0.25
CONFIDENT_SUPPORT, MIN_SUPPORT = 3.2, 1.9  # about the count of numerals that agree
_ERROR_REVOLUTIONS = 0.012
_MAX_OVERSHOOT = 0.03  # revolutions past the graduations
_MAX_NUMERAL_DISTANCE = 0.17  # revolutions from the nearest numeral


def assess_needle(
    gauge: NeedleGauge, observation: MeterObservation, site: MeterSite
) -> MeterAssessment | RefusalReason:
    """Return the needle's value, in the site's unit if convertible, or the reason to refuse it."""
    scales, needle = fit_scales(gauge.numerals), gauge.needle
    if not scales or scales[0].support < MIN_SUPPORT:
        return NO_SCALE
    if (
        gauge.needle_chance < MIN_NEEDLE_PROBABILITY
        or not gauge.span[0] - _MAX_OVERSHOOT < needle < gauge.span[1] + _MAX_OVERSHOOT
    ):
        return NO_NEEDLE
    scales_with_units = list(zip(scales, _assign_units(scales, [unit.text for unit in observation.units]), strict=True))
    # Prefer the scale in the site's unit, then the outer scale, which is longer and so more precise.
    if all(scale.support > CONFIDENT_SUPPORT for scale in scales):
        scales_with_units.sort(key=lambda pair: -pair[0].radius)
    scales_with_units.sort(key=lambda pair: not site.unit or pair[1] != site.unit)
    (scale, printed_unit), others = scales_with_units[0], scales_with_units[1:]
    factor = convert_unit(1, printed_unit, site.unit) if site.unit and printed_unit else 1
    unit = printed_unit if factor is None else site.unit or printed_unit
    warnings = {
        "The needle is hard to tell from the marks and shadows round it.": gauge.needle_chance
        < CONFIDENT_NEEDLE_PROBABILITY,
        "Few of the dial's numerals could be read.": scale.support < CONFIDENT_SUPPORT,
        "No numeral near the needle could be read.": np.abs(scale.ticks - needle).min() > _MAX_NUMERAL_DISTANCE,
        f"The dial says {printed_unit}, and the site {site.unit}.": factor is None,
        f"The dial has two scales, and it is not clear that this one is in {site.unit}.": (
            site.unit and not printed_unit and (others or len({unit.text for unit in observation.units}) > 1)
        ),
    }
    value, half_width = scale(needle) * (factor or 1), _compute_half_width(scale) * (factor or 1)
    text, low, high = (_format_value(value + offset, half_width) for offset in (0, -half_width, half_width))
    details: NeedleDetails = {
        "style": "needle",
        "scale": scale.values.tolist(),
        "scale_unit": printed_unit,
        "other_scales": [
            {"value": float(_format_value(other_scale(needle), _compute_half_width(other_scale))), "unit": other_unit}
            for other_scale, other_unit in others
        ],
    }
    shapes = build_needle_shapes(gauge, scale, f"{text} {unit}", observation)
    return MeterAssessment(
        text,
        float(low),
        float(high),
        unit,
        [warning for warning, applies in warnings.items() if applies],
        details,
        shapes,
    )


def _compute_half_width(scale: DialScale) -> float:
    """Return the half-width of the uncertainty interval, in the scale's unit."""
    return _ERROR_REVOLUTIONS * scale.value_per_revolution


def _format_value(value: float, half_width: float) -> str:
    """Format `value` with as many decimals as the uncertainty `half_width` justifies."""
    decimals = max(math.ceil(-math.log10(half_width / 1.5)), 0)
    return f"{round(value, decimals) + 0:.{decimals}f}"


def _assign_units(scales: list[DialScale], printed_units: list[str]) -> list[str]:
    """Return each scale's unit, or "" if unknown. Two scales are identified by the ratio of their slopes."""
    if len(scales) == 1:
        return printed_units[:1] if len(set(printed_units)) == 1 else [""]
    ratio = scales[0].value_per_revolution / scales[1].value_per_revolution
    ratios = {
        (first, second): KPA_PER_UNIT[second] / KPA_PER_UNIT[first] for first, second in permutations(KPA_PER_UNIT, 2)
    }
    ratios |= {("°F", "°C"): 1.8, ("°C", "°F"): 1 / 1.8}
    matching_pairs = [pair for pair, expected in ratios.items() if abs(math.log(ratio / expected)) < 0.08]
    best = max(matching_pairs, key=lambda pair: len({*pair} & {*printed_units}), default=("", ""))
    return list(best) if {*best} & {*printed_units} else ["", ""]
