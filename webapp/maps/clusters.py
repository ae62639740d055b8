"""Aggregates reports into grid cells, so that the response size depends on the viewport, not the report count."""

import math
from typing import Any

from django.db.models import Avg, Count, F, IntegerField, Max, Min
from django.db.models.functions import Cast, Floor
from django.utils import timezone

from webapp.maps.filters import MapFilter, StaffFilter

CELL_SIZE_PX = 72
MAX_CELLS_PER_AXIS = 48


def compute_clusters(map_filter: MapFilter) -> list[dict[str, Any]]:
    """Return each non-empty grid cell's report count, centroid, highest severity level (`shade`) and bounds."""
    (west, south), (east, north) = map_filter.cleaned_data["bbox"] or [(-180, -85), (180, 85)]
    longitude_field = map_filter.LONGITUDE_FIELD
    latitude_field = map_filter.LATITUDE_FIELD
    span = min(max(east - west if east >= west else 360, north - south), 360)
    cell_width = max(360 / 2 ** (map_filter.cleaned_data["zoom"] or 0) * CELL_SIZE_PX / 256, span / MAX_CELLS_PER_AXIS)
    # Cells are square on screen. The latitude is rounded so that small pans do not change the grid.
    cell_height = cell_width * max(math.cos(math.radians(round((south + north) / 2, -1))), 0.2)
    column_count = math.ceil(360 / cell_width) + 1
    cells: Any = map_filter.get_readings().values(
        cell=Floor((F(latitude_field) + 90) / cell_height) * column_count
        + Floor((F(longitude_field) + 180) / cell_width)
    )
    aggregates: dict[str, Any] = {
        "count": Count("*"),
        "x": Avg(longitude_field),
        "y": Avg(latitude_field),
        # The highest severity level, with the flags of a report that has it in the two lowest bits.
        "deepest": Max(4 * F("shade") + 2 * _cast_to_integer("is_lower_bound") + _cast_to_integer("is_uncertain")),
        "newest": Max("taken_at"),
    }
    if isinstance(map_filter, StaffFilter):
        aggregates["least_decided"] = Min("decision")
    now, results = timezone.now(), []
    for cell in cells.annotate(**aggregates):
        row, column = divmod(int(cell["cell"]), column_count)
        results.append(
            {
                "count": cell["count"],
                "latitude": round(cell["y"], 6),
                "longitude": round(cell["x"], 6),
                "shade": cell["deepest"] >> 2,
                "is_lower_bound": bool(cell["deepest"] & 2),
                "is_uncertain": bool(cell["deepest"] & 1),
                "hours_old": cell["newest"] and round((now - cell["newest"]).total_seconds() / 3600, 1),
                "unreviewed": cell.get("least_decided") == "",
                "bbox": [
                    column * cell_width - 180,
                    row * cell_height - 90,
                    (column + 1) * cell_width - 180,
                    (row + 1) * cell_height - 90,
                ],
            }
        )
    return results


def _cast_to_integer(field_name: str) -> Cast:
    return Cast(field_name, IntegerField())


def compute_extent(map_filter: MapFilter) -> list[float] | None:
    """Return the [west, south, east, north] bounds of the filtered reports in degrees, or None if there are none."""
    longitude_field, latitude_field = map_filter.LONGITUDE_FIELD, map_filter.LATITUDE_FIELD
    bounds = map_filter.get_readings().aggregate(
        west=Min(longitude_field), south=Min(latitude_field), east=Max(longitude_field), north=Max(latitude_field)
    )
    return None if bounds["west"] is None else list(bounds.values())
