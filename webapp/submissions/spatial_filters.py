"""Database filters for locations inside a bounding box or a polygon."""

from functools import reduce

import numpy as np
from django.db.models import BooleanField, Q, QuerySet
from django.db.models.expressions import RawSQL

from ml.geometry import Box, Point
from webapp.submissions.models import Reading


def build_box_filter(box: Box, longitude_field: str, latitude_field: str) -> Q:
    """Return a filter for locations inside `box`, in degrees.

    For a box that crosses the antimeridian, the west edge may exceed the east edge, or an edge may exceed 180.
    """
    latitude_filter = Q((f"{latitude_field}__range", (box.y0, box.y1)))
    if box.x1 - box.x0 >= 360:
        return latitude_filter
    west, east = (edge if abs(edge) <= 180 else (edge + 180) % 360 - 180 for edge in (box.x0, box.x1))
    from_west, to_east = Q((f"{longitude_field}__gte", west)), Q((f"{longitude_field}__lte", east))
    return latitude_filter & (from_west & to_east if west <= east else from_west | to_east)


def filter_by_area(readings: QuerySet[Reading], polygon: list[Point]) -> QuerySet[Reading]:
    """Filter `readings` to those inside `polygon`, a list of (longitude, latitude) vertices."""
    return readings.filter(
        build_box_filter(Box.from_points(np.array(polygon)), "longitude", "latitude"), _build_polygon_filter(polygon)
    )


def _build_polygon_filter(polygon: list[Point]) -> RawSQL:
    """Return a SQL point-in-polygon test: whether an odd number of edges lie east of a reading.

    A binary search over the vertices' latitudes limits the edges to test. The SQL is raw, with only numbers
    interpolated, because the ORM took longer to build the expression than the database takes to run it.
    """
    x, y = (f"{Reading._meta.db_table}.{column}" for column in ("longitude", "latitude"))
    edges = [(a, b) for a, b in zip(polygon, polygon[1:] + polygon[:1], strict=True) if abs(a[1] - b[1]) > 1e-9]

    def build_edge_test(start: Point, end: Point) -> str:
        slope = (end[0] - start[0]) / (end[1] - start[1])
        return f"({x} < {y} * {slope:.17g} + {start[0] - slope * start[1]:.17g})"

    def build_band_test(latitudes: list[float]) -> str:
        if len(latitudes) > 2:
            split_index = len(latitudes) // 2
            south, north = build_band_test(latitudes[: split_index + 1]), build_band_test(latitudes[split_index:])
            return f"CASE WHEN {y} < {latitudes[split_index]:.17g} THEN {south} ELSE {north} END"
        center_latitude = sum(latitudes) / 2
        edge_tests = (build_edge_test(a, b) for a, b in edges if (a[1] < center_latitude) != (b[1] < center_latitude))
        return reduce("({} <> {})".format, edge_tests, "FALSE")

    return RawSQL(build_band_test(sorted({point[1] for point in polygon})), (), BooleanField())
