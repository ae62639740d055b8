"""Compute a photo's flood depth from its observed vehicles."""

from itertools import dropwhile
from typing import Any

from ml.flood.depth import (
    INTERVAL_MULTIPLIER,
    LIKELY_PROBABILITY,
    ZERO_DEPTH_CM,
    DepthEstimate,
    estimate_depth,
    is_clearly_flooded,
    is_occluded,
    is_on_dry_ground,
    is_unreadable,
)
from ml.flood.schema import FloodDetails, FloodObservation, FloodSite, MatchDetails, Vehicle, VehicleDetails
from ml.measurement import Measurement, Status
from ml.overlay import Shape

NO_VEHICLE_REASON = (
    "No vehicle was found in the photo. The depth is read from a car, van or lorry that stands in the water."
)
TOO_SMALL_REASON = "The vehicles in the photo are too small or too far away to read a depth from."
OCCLUDED_REASON = "No water was seen to meet a vehicle: something else, or the edge of the photo, hides its lower part."
UNREADABLE_REASON = "What may be a vehicle is too unclear, or too unlike the rendered cars, to read a depth from."
NOT_LARGEST_WARNING = "The largest vehicle is hidden, unclear or out of the water, so the depth is from a smaller one."
WATER_IN_VIEW_WARNING = (
    "The vehicle seems to stand on dry ground, but there is water in view, so the street may be flooded."
)
# 13 of 17 real dry streets are below this. It is set low, as a false "dry" costs more than a false warning.
MIN_SCENE_WATER_FRACTION = 0.02
ADVICE = "Use a photo that shows a whole vehicle, from its roof to the water, across a fifth of the frame or more."
LABEL_MARGIN_FRACTION = 0.045  # of the photo's longer side


def solve(
    observation: FloodObservation, site: FloodSite | None = None, interval_multiplier: float = INTERVAL_MULTIPLIER
) -> Measurement:
    """Return the flood depth in cm at the main vehicle, or a refusal if no vehicle is usable."""
    common_fields: dict[str, Any] = {"kind": "flood", "unit": "cm", "models": observation.models}
    usable = select_usable_vehicles(observation)
    if not usable:
        reason = _get_refusal_reason(observation)
        details: FloodDetails = {"vehicles": []}
        return Measurement(status=Status.REFUSED, reason=reason, advice=ADVICE, details=dict(details), **common_fields)
    estimates = [(vehicle, estimate_depth(vehicle, interval_multiplier)) for vehicle in usable]
    main_estimate = estimates[0][1]
    warning = main_estimate.warning or (NOT_LARGEST_WARNING if usable[0] is not observation.vehicles[0] else None)
    if main_estimate.depth_cm < ZERO_DEPTH_CM and _is_water_in_view(observation, usable[0]):
        warning = WATER_IN_VIEW_WARNING
    details = {
        "vehicles": [_build_vehicle_details(*pair) for pair in estimates],
        "shallowest_cm": min(depth.depth_cm for _, depth in estimates),
        "deepest_cm": max(depth.depth_cm for _, depth in estimates),
    }
    return Measurement(
        status=Status.UNSURE if warning else Status.MEASURED,
        reason=warning,
        advice=ADVICE if warning else None,
        value=main_estimate.depth_cm,
        low=main_estimate.low,
        high=main_estimate.high,
        details=dict(details),
        # The main vehicle is drawn last, over the others.
        overlay=[
            shape
            for rank in reversed(range(len(estimates)))
            for shape in _build_overlay_shapes(observation, *estimates[rank], rank, len(estimates))
        ],
        **common_fields,
    )


def select_usable_vehicles(observation: FloodObservation) -> list[Vehicle]:
    """Return the vehicles that a depth can be read from. The first determines the photo's depth.

    A vehicle that a reviewer selected comes first, whether or not it is usable.
    """
    usable = [vehicle for vehicle in observation.vehicles if not is_occluded(vehicle) and not is_unreadable(vehicle)]
    if any(map(is_clearly_flooded, usable)):
        # A lorry on the bank must not turn a flood into 0 cm.
        usable = list(dropwhile(is_on_dry_ground, usable))
    if observation.chosen is None:
        return usable
    selected = observation.vehicles[observation.chosen]
    return [selected, *(vehicle for vehicle in usable if vehicle is not selected)]


def _is_water_in_view(observation: FloodObservation, main_vehicle: Vehicle) -> bool:
    """Return whether the probe found water in the scene as a whole, beside `main_vehicle`, or at any vehicle's base."""
    return (
        (observation.water_fraction or 0) >= MIN_SCENE_WATER_FRACTION
        or main_vehicle.water.nearby >= LIKELY_PROBABILITY
        or any((vehicle.water.at_foot or 0) >= LIKELY_PROBABILITY for vehicle in observation.vehicles)
    )


def _get_refusal_reason(observation: FloodObservation) -> str:
    """Return why `observation` has no usable vehicle."""
    if observation.vehicles:
        return OCCLUDED_REASON if is_occluded(observation.vehicles[0]) else UNREADABLE_REASON
    return TOO_SMALL_REASON if observation.too_small else NO_VEHICLE_REASON


def _build_vehicle_details(vehicle: Vehicle, depth: DepthEstimate) -> VehicleDetails:
    """Return the entry of `vehicle` in `Measurement.details`."""
    matches: list[MatchDetails] = [
        {
            "id": match.render.id,
            "body": match.render.body,
            "depth_cm": match.render.depth_cm,
            "distance": match.distance,
        }
        for match in vehicle.matches
    ]
    return {
        "box": list(vehicle.box),
        "depth_cm": depth.depth_cm,
        "low": depth.low,
        "high": depth.high,
        "body": depth.body,
        "level": depth.level,
        "lower_bound": depth.lower_bound,
        "doubt": depth.warning,
        "matches": matches,
    }


def _build_overlay_shapes(
    observation: FloodObservation, vehicle: Vehicle, depth: DepthEstimate, rank: int, vehicle_count: int
) -> list[Shape]:
    """Return the outline, waterline and depth label of `vehicle`. `rank` 0 is the main vehicle."""
    is_main, margin_px = rank == 0, LABEL_MARGIN_FRACTION * max(observation.width, observation.height)
    waterline = [(x, y + vehicle.waterline_shift_px) for x, y in vehicle.waterline]
    number, qualifier = f"{rank + 1}: " if vehicle_count > 1 else "", "at least " if depth.lower_bound else ""
    text = f"{number}{qualifier}{depth.depth_cm:.0f} cm"
    x = min(max(vehicle.box.center[0], 2 * margin_px), observation.width - 2 * margin_px)
    return [
        *(Shape(layer="outline", form="polygon", points=ring, main=is_main) for ring in vehicle.outline),
        Shape(layer="waterline", form="line", points=waterline, main=is_main),
        Shape(
            layer="label",
            form="text",
            points=[(x, max(vehicle.box.y0 - margin_px / 5, margin_px))],
            text=text,
            main=is_main,
        ),
    ]
