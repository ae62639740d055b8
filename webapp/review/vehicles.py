"""Numbers a flood photo's vehicles for the desk. A number does not change when another vehicle is chosen."""

from typing import Any

from ml.flood.correction import get_main_vehicle_index
from ml.flood.schema import FloodObservation
from ml.flood.solve import select_usable_vehicles, solve
from ml.overlay import Shape


def list_vehicles(observation: FloodObservation) -> list[dict[str, Any]]:
    """Describe the vehicles in the order of their numbers. `index` is the position in `observation.vehicles`."""
    rows = []
    for index in _rank_vehicles(observation):
        vehicle, result = observation.vehicles[index], solve(_isolate_vehicle(observation, index))
        depth_text = next((shape.text for shape in result.overlay if shape.layer == "label"), "no depth")
        rows.append({"index": index, "box": vehicle.box, "body": vehicle.body, "depth_text": depth_text})
    return rows


def build_numbered_overlay(observation: FloodObservation, *, is_typed: bool) -> list[Shape]:
    """Draw every vehicle with its number. With `is_typed`, omit the waterlines and depths that the value overrides."""
    main_index, shapes = get_main_vehicle_index(observation), []
    for number, index in enumerate(_rank_vehicles(observation), 1):
        for shape in solve(_isolate_vehicle(observation, index)).overlay:
            if not (is_typed and shape.layer == "waterline"):
                label = str(number) if is_typed else f"{number}: {shape.text}"
                text = label if shape.layer == "label" else shape.text
                shapes.append(shape.model_copy(update={"main": index == main_index, "text": text}))
    return sorted(shapes, key=lambda shape: shape.main)  # the main vehicle is drawn over the others


def _rank_vehicles(observation: FloodObservation) -> list[int]:
    """Return indexes in the model's own order, followed by those of the vehicles that it skipped."""
    usable = select_usable_vehicles(observation.model_copy(update={"chosen": None}))
    indexes = [observation.vehicles.index(vehicle) for vehicle in usable]
    return list(dict.fromkeys([*indexes, *range(len(observation.vehicles))]))


def _isolate_vehicle(observation: FloodObservation, index: int) -> FloodObservation:
    """Return a copy of `observation` that contains only the vehicle at `index`."""
    return observation.model_copy(update={"vehicles": [observation.vehicles[index]], "chosen": 0})
