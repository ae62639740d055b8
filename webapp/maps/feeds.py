"""Streams report rows as GeoJSON (RFC 7946) or CSV."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from django.http import HttpRequest, StreamingHttpResponse

from webapp.core.absolute_urls import get_root_url
from webapp.core.streaming import build_streaming_response, stream_csv, stream_geojson
from webapp.maps.serializers import Row

_URL_COLUMNS = ("picture", "page")


def build_feed_response(
    request: HttpRequest, rows: Iterator[Row], columns: Sequence[str], file_format: str
) -> StreamingHttpResponse:
    """Return a streaming response of `rows` with absolute URLs. `file_format` is "geojson" or "csv"."""
    base_url, fields = get_root_url(request), [name for name in columns if name != "WKT"]
    serialized_rows = (
        {
            name: base_url + row[name] if name in _URL_COLUMNS and row[name] else _serialize_value(row[name])
            for name in fields
        }
        for row in rows
    )
    if file_format == "geojson":
        return build_streaming_response(stream_geojson(serialized_rows), "application/geo+json")
    # GDAL treats a column named WKT as the geometry, so QGIS loads the file without configuration.
    rows_with_geometry = (
        row | {"WKT": f"POINT ({row['longitude']:.6f} {row['latitude']:.6f})"} for row in serialized_rows
    )
    table = ([row[name] for name in columns] for row in rows_with_geometry)
    return build_streaming_response(stream_csv(list(columns), table), "text/csv; charset=utf-8", "flood-reports.csv")


def _serialize_value(value: Any) -> Any:
    """Convert a UTC datetime or a UUID to a string. Return other values unchanged."""
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%dT%H:%M:%SZ}"
    return str(value) if isinstance(value, UUID) else value
