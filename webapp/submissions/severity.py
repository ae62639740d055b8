"""Maps flood depths to severity levels (`shade`), which set the map colors. A cluster takes its highest level."""

from bisect import bisect_right
from typing import Any, NamedTuple

from ml.flood.schema import FloodDetails
from ml.measurement import Status

RECEDED_LEVEL, UNKNOWN_LEVEL, FIRST_DEPTH_LEVEL = 0, 1, 2
LEVEL_THRESHOLDS_CM = (15, 30, 60, 100)
# Estimates are 30 to 50 cm apart, so one that exceeds the interval by more than this is not a rounding difference.
ESTIMATE_TOLERANCE_CM = 30


class DepthClass(NamedTuple):
    """How a map displays one depth."""

    shade: int  # the severity level
    is_uncertain: bool
    is_lower_bound: bool


def classify_depth(
    measurement: dict[str, Any], estimate_cm: float | None, *, is_corrected: bool, is_receded: bool
) -> DepthClass:
    """Return how the maps display `measurement`, a serialized Measurement that may have no value.

    The depth is uncertain if its status is unsure, or if `estimate_cm` replaces or contradicts it. It then takes the
    level of the deeper of the two, and FIRST_DEPTH_LEVEL only if the estimate agrees. A reviewer's correction overrides
    the estimate.
    """
    depth_cm = measurement.get("value")
    if measurement.get("kind") != "flood":
        return DepthClass(
            compute_severity_level(depth_cm, receded=is_receded), is_uncertain=False, is_lower_bound=False
        )
    if depth_cm is None:
        severity_level = compute_severity_level(estimate_cm, receded=is_receded)
        return DepthClass(severity_level, is_uncertain=estimate_cm is not None, is_lower_bound=False)
    details: FloodDetails = measurement.get("details", {})
    vehicles = details.get("vehicles")
    is_lower_bound = bool(vehicles and vehicles[0].get("lower_bound"))
    max_consistent_cm = (measurement.get("high") or depth_cm) + ESTIMATE_TOLERANCE_CM
    is_contradicted = not is_corrected and (estimate_cm or 0) > max_consistent_cm
    is_uncertain = measurement["status"] == Status.UNSURE or is_contradicted
    severity_level = compute_severity_level(
        max(depth_cm, estimate_cm or 0) if is_uncertain else depth_cm, receded=is_receded
    )
    if is_uncertain and severity_level == FIRST_DEPTH_LEVEL and estimate_cm is None:
        severity_level = UNKNOWN_LEVEL
    return DepthClass(severity_level, is_uncertain, is_lower_bound)


def compute_severity_level(depth_cm: float | None, *, receded: bool) -> int:
    """Return RECEDED_LEVEL, UNKNOWN_LEVEL, or the level of the depth band that contains `depth_cm`."""
    if receded:
        return RECEDED_LEVEL
    return UNKNOWN_LEVEL if depth_cm is None else FIRST_DEPTH_LEVEL + bisect_right(LEVEL_THRESHOLDS_CM, round(depth_cm))


def build_legend() -> list[tuple[int, int | None, int | None]]:
    """Return (severity level, lower bound, upper bound) for each depth band, in cm. An open bound is None."""
    bounds = (None, *LEVEL_THRESHOLDS_CM, None)
    return [
        (FIRST_DEPTH_LEVEL + index, bounds[index], bounds[index + 1]) for index in range(len(LEVEL_THRESHOLDS_CM) + 1)
    ]
