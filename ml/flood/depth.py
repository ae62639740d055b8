"""Estimate the depth at one vehicle, with its 90% interval and warnings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ml.flood.schema import Match, Vehicle
from ml.flood.vehicles.body_types import BodyType, get_sill_height_m

REFERENCE_HEIGHT_CM = 145.7  # the nine flood levels are tenths of a car this tall
DISTANCE_OFFSET = 0.1  # added to a distance, so that no single match takes all the weight
# A sealed car displaces its own weight with about this much of its cabin under water.
FLOAT_DEPTH_ABOVE_SILL_CM = 40
LIKELY_PROBABILITY, UNLIKELY_PROBABILITY = 0.5, 0.3
CONFIDENT_WATER_PROBABILITY = 0.9  # on real photos, wet asphalt seldom reached this, and 19 floods in 20 passed it
# With no water at its base, a vehicle that matches up to this depth is on a dry road; above it, it is occluded.
MAX_DRY_MATCH_DEPTH_CM = 15
ZERO_DEPTH_CM = 1  # a depth below this reports the street as dry

# The embedder predicts only its error on renders. Real photos add this constant error.
REAL_PHOTO_ERROR_CM = 3
# The 90% quantile of error / uncertainty on real photos; benchmarks/flood_accuracy.py refits it.
INTERVAL_MULTIPLIER = 2.02
MAX_CONFIDENT_UNCERTAINTY_CM = 10  # exceeded by 10% of real photos, and by most of those with a 25 cm error
MAX_USABLE_UNCERTAINTY_CM = 20  # the interval would span half a car

CUT_OFF_WARNING = "The edge of the photo cuts off the bottom of the vehicle, so the water may be shallower."
WEAK_MATCH_WARNING = (
    "The vehicle matches renders of quite different depths: it is small, blurred, partly hidden or unusual."
)
NO_WATER_WARNING = "Something other than water may hide the bottom of the vehicle, so the water may be shallower."
TILTED_WARNING = "The vehicle is tilted and may be afloat, so the water may be deeper than this."
AFLOAT_WARNING = "A vehicle of this kind can float at this depth, so the water may be deeper than this."


@dataclass(frozen=True)
class DepthEstimate:
    """The water depth at one vehicle. `low` and `high` bound its 90% interval, in cm."""

    depth_cm: float
    low: float
    high: float
    body: BodyType
    level: int  # 1 to 9, in tenths of REFERENCE_HEIGHT_CM
    lower_bound: str | None  # why the water may be deeper
    warning: str | None  # why the estimate is unsure


def estimate_depth(vehicle: Vehicle, interval_multiplier: float) -> DepthEstimate:
    """Return the depth at `vehicle`, with an interval of +/- `interval_multiplier` times its uncertainty."""
    depth, uncertainty_cm, body = compute_corrected_depth_cm(vehicle), compute_uncertainty_cm(vehicle), vehicle.body
    return DepthEstimate(
        round(depth, 1),
        round(max(depth - interval_multiplier * uncertainty_cm, 0), 1),
        round(depth + interval_multiplier * uncertainty_cm, 1),
        body,
        int(np.clip(round(10 * depth / REFERENCE_HEIGHT_CM), 1, 9)),
        _get_lower_bound_reason(vehicle, body, depth),
        _get_warning(vehicle, uncertainty_cm),
    )


def compute_corrected_depth_cm(vehicle: Vehicle) -> float:
    """Return the mean depth of the vehicle's matches, adjusted for a reviewer's waterline shift."""
    shifts_px, changes_cm = zip(*vehicle.waterline_table, strict=True)
    correction_cm = np.interp(vehicle.waterline_shift_px, shifts_px, changes_cm) if vehicle.waterline_shift_px else 0
    return max(compute_mean_depth_cm(vehicle.matches) + float(correction_cm), 0)


def compute_mean_depth_cm(matches: Sequence[Match]) -> float:
    """Return the mean depth of the matched renders, weighted by inverse embedding distance."""
    weights = [1 / (match.distance + DISTANCE_OFFSET) for match in matches]
    return float(np.average([match.render.depth_cm for match in matches], weights=weights))


def compute_uncertainty_cm(vehicle: Vehicle) -> float:
    """Return the expected depth error: the norm of REAL_PHOTO_ERROR_CM, `expected_error_cm` and `disagreement_cm`."""
    return float(np.linalg.norm([REAL_PHOTO_ERROR_CM, vehicle.expected_error_cm, vehicle.disagreement_cm]))


def is_occluded(vehicle: Vehicle) -> bool:
    """Return whether something other than water hides the lower part of `vehicle`."""
    water = vehicle.water
    return (
        _is_water_missing(vehicle)
        and (water.at_foot or 0) < UNLIKELY_PROBABILITY
        and water.nearby < CONFIDENT_WATER_PROBABILITY
    )


def is_unreadable(vehicle: Vehicle) -> bool:
    """Return whether the uncertainty is too large to report a depth."""
    return compute_uncertainty_cm(vehicle) > MAX_USABLE_UNCERTAINTY_CM


def is_on_dry_ground(vehicle: Vehicle) -> bool:
    """Return whether every match of `vehicle` is a render of a dry road."""
    return compute_mean_depth_cm(vehicle.matches) == 0


def is_clearly_flooded(vehicle: Vehicle) -> bool:
    """Return whether both the water probe and the matches show that `vehicle` stands in water."""
    return (vehicle.water.at_foot or 0) > CONFIDENT_WATER_PROBABILITY and compute_mean_depth_cm(
        vehicle.matches
    ) > MAX_DRY_MATCH_DEPTH_CM


def _is_water_missing(vehicle: Vehicle) -> bool:
    """Return whether `vehicle` matches flooded renders although no water was detected at its base."""
    return (vehicle.water.at_foot or 0) < LIKELY_PROBABILITY and not is_on_dry_ground(vehicle)


def _get_lower_bound_reason(vehicle: Vehicle, body: BodyType, depth_cm: float) -> str | None:
    """Return why the vehicle may be afloat, which makes `depth_cm` a lower bound, or None."""
    if (vehicle.cut_off_below or _is_water_missing(vehicle)) and not vehicle.waterline_shift_px:
        return None  # the water may be shallower, as the warning says
    sill_cm = 100 * get_sill_height_m(body)
    if vehicle.tilt_chance > LIKELY_PROBABILITY and depth_cm > sill_cm:
        return TILTED_WARNING
    return AFLOAT_WARNING if depth_cm > sill_cm + FLOAT_DEPTH_ABOVE_SILL_CM else None


def _get_warning(vehicle: Vehicle, uncertainty_cm: float) -> str | None:
    """Return the most important reason to mark the depth as unsure, or None."""
    if vehicle.cut_off_below:
        return CUT_OFF_WARNING
    if _is_water_missing(vehicle):
        return NO_WATER_WARNING
    return WEAK_MATCH_WARNING if uncertainty_cm > MAX_CONFIDENT_UNCERTAINTY_CM else None
