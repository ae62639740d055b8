"""Manual correction of a plane by dragging its four corners."""

import numpy as np

from ml.errors import BadInputError
from ml.geometry import Point
from ml.optics.lens import Lens
from ml.optics.plane_map import PlaneMap, build_rectangle, validate_corner_order
from ml.overlay import round_points
from ml.plane.schema import PlaneObservation, Registration
from ml.plane.site import PlaneSite

_HANDLE_NAMES = ("corner 1", "corner 2", "corner 3", "corner 4")


def get_handles(observation: PlaneObservation, site: PlaneSite | None) -> dict[str, Point]:
    """Return the pixel position of each corner handle, by name.

    With no registration, no objects were detected, so handles are offered only if the site has points to measure.
    """
    if site is None or not (observation.registration or site.points):
        return {}
    inset = (0.2 + 0.6 * build_rectangle(1, 1)) * (observation.width, observation.height)
    corners = observation.registration.map.project_corners() if observation.registration else inset
    return dict(zip(_HANDLE_NAMES, round_points(corners), strict=True))


def apply_handles(
    observation: PlaneObservation, site: PlaneSite | None, handle_positions: dict[str, Point]
) -> PlaneObservation:
    """Return `observation` registered to `handle_positions`, without objects beyond the new plane's horizon."""
    assert site
    previous, corners = observation.registration, [handle_positions[name] for name in _HANDLE_NAMES]
    try:
        validate_corner_order(corners)
    except ValueError as error:
        raise BadInputError(f"{str(error).capitalize()}.") from error
    lens = previous.map.lens if previous else Lens.create_default(observation.width, observation.height)
    plane = PlaneMap.from_corners(lens, corners, site.width_cm, site.height_cm)
    registration = Registration(
        source="given", marks=corners, map=plane, corrected_by=previous.corrected_by if previous else None
    )
    objects = [
        plane_object
        for plane_object in observation.things
        if np.isfinite(plane.to_plane(np.array(plane_object.outline))).all()
    ]
    return observation.model_copy(update={"registration": registration, "things": objects})
