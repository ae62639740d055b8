"""Manual correction of a flood photo: a reviewer drags the main vehicle's waterline."""

import numpy as np

from ml.flood.schema import FloodObservation, FloodSite, Vehicle
from ml.flood.solve import select_usable_vehicles
from ml.geometry import Point


def get_handles(observation: FloodObservation, site: FloodSite | None) -> dict[str, Point]:
    """Return the position of the waterline handle in original pixels, or {} if there is no vehicle."""
    if not observation.vehicles:
        return {}
    vehicle = observation.vehicles[get_main_vehicle_index(observation)]
    x, y = _get_waterline_midpoint(vehicle)
    return {"waterline": (x, y + vehicle.waterline_shift_px)}


def apply_handles(
    observation: FloodObservation, site: FloodSite | None, handle_positions: dict[str, Point]
) -> FloodObservation:
    """Return `observation` with the main vehicle selected and its waterline moved to the handle's new y.

    The shift is clipped to the range of the vehicle's `waterline_table`.
    """
    vehicle_index, vehicles = get_main_vehicle_index(observation), list(observation.vehicles)
    shifts_px = [shift_px for shift_px, _ in vehicles[vehicle_index].waterline_table]
    shift_px = np.clip(
        handle_positions["waterline"][1] - _get_waterline_midpoint(vehicles[vehicle_index])[1],
        min(shifts_px),
        max(shifts_px),
    )
    vehicles[vehicle_index] = vehicles[vehicle_index].model_copy(
        update={"waterline_shift_px": round(float(shift_px), 1)}
    )
    return observation.model_copy(update={"vehicles": vehicles, "chosen": vehicle_index})


def get_main_vehicle_index(observation: FloodObservation) -> int:
    """Return the index of the vehicle that determines the photo's depth, or 0 if none is usable."""
    return next(map(observation.vehicles.index, select_usable_vehicles(observation)), 0)


def _get_waterline_midpoint(vehicle: Vehicle) -> Point:
    """Return the center vertex of the waterline, or the center of the box if there is no waterline."""
    return vehicle.waterline[len(vehicle.waterline) // 2] if vehicle.waterline else vehicle.box.center
