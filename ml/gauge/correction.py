"""Reviewer corrections for gauge photos: a draggable handle at the waterline."""

import numpy as np

from ml.arrays import FloatArray
from ml.gauge.level import StaffLevel
from ml.gauge.overlay import get_homography_to_photo
from ml.gauge.schema import GaugeObservation, WaterlineEstimate
from ml.gauge.site import GaugeSite
from ml.gauge.solve import compute_levels, select_best_level
from ml.geometry import Point, apply_homography

_DRAG_ERROR_PX = 2


def get_handles(observation: GaugeObservation, site: GaugeSite | None) -> dict[str, Point]:
    """Return the waterline handle in original photo pixels, or no handles if no staff has a readable scale."""
    levels = compute_levels(observation, site, include_dry=True)
    if not levels:
        return {}
    level = select_best_level([level for level in compute_levels(observation, site) if level.is_usable] or levels)
    x, y = apply_homography(
        get_homography_to_photo(level, observation), np.array(level.axis.get_point(level.waterline.along))
    )
    return {"waterline": (x, y)}


def apply_handles(
    observation: GaugeObservation, site: GaugeSite | None, handle_positions: dict[str, Point]
) -> GaugeObservation:
    """Return `observation` with the waterline at the handle, keeping only the staff nearest to the handle."""

    def locate_handle(level: StaffLevel) -> FloatArray:
        """Return the handle's (x, y) in the coordinate system of `level.axis`."""
        return apply_homography(
            np.linalg.inv(get_homography_to_photo(level, observation)), np.array(handle_positions["waterline"])
        )

    def compute_distance_in_widths(level: StaffLevel) -> int:
        """Return the handle's lateral distance from the staff, rounded down to band widths."""
        return int(abs(level.axis.compute_lateral_offsets(locate_handle(level))) / level.axis.width)

    level = min(compute_levels(observation, site, include_dry=True), key=compute_distance_in_widths)
    axis = level.axis
    position = float(axis.project_points(locate_handle(level)).clip(-axis.length, 2 * axis.length))
    update = {"foot": WaterlineEstimate(water=1, ground=0, along=position, above=_DRAG_ERROR_PX, below=_DRAG_ERROR_PX)}
    staffs = [staff.model_copy(update=update) for staff in observation.staffs if staff.axis == axis]
    marked = [staff.model_copy(update=update) for staff in observation.marked if staff.axis == axis]
    return observation.model_copy(update={"staffs": staffs, "marked": marked})
