"""Distances between nearby points on the Earth."""

import math

METERS_PER_DEGREE = 111_200  # of latitude


def compute_distance_m(origin: tuple[float, float], target: tuple[float, float]) -> float:
    """Return the distance in meters between two nearby (latitude, longitude) points, in degrees.

    It uses an equirectangular projection at the latitude of `origin`, and handles the antimeridian.
    """
    east_degrees = math.remainder(target[1] - origin[1], 360) * math.cos(math.radians(origin[0]))
    return METERS_PER_DEGREE * math.hypot(east_degrees, target[0] - origin[0])
