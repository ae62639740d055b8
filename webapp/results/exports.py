"""Exports readings as CSV, as GeoJSON, or as a ZIP of overlays."""

from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import Any, Literal

from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from django.utils.text import slugify

from ml.errors import BadInputError
from ml.overlay import Shape
from webapp.core.streaming import build_streaming_response, stream_csv, stream_geojson, stream_zip
from webapp.results.query import MAX_COUNT, count_up_to_limit, iter_pages
from webapp.results.serializers import COLUMNS, serialize_readings
from webapp.submissions.models import REJECTED, Reading
from webapp.submissions.views.media import render_overlay_jpeg

ExportFormat = Literal["csv", "geojson", "zip"]
_OVERLAY_PAGE_SIZE = 50


def export_readings(readings: QuerySet[Reading], export_format: ExportFormat, base_url: str) -> StreamingHttpResponse:
    """Return a streaming download of `readings`. Raise BadInputError if a ZIP would exceed MAX_COUNT overlays."""
    rows: Iterator[Any] = (row for page in iter_pages(readings) for row in serialize_readings(page, base_url))
    if export_format == "csv":
        return build_streaming_response(
            stream_csv(COLUMNS, (row.values() for row in rows)), "text/csv; charset=utf-8", "results.csv"
        )
    if export_format == "geojson":
        return build_streaming_response(stream_geojson(rows), "application/geo+json", "results.geojson")
    if count_up_to_limit(readings) > MAX_COUNT:  # a ZIP's central directory stays in memory until the archive ends
        raise BadInputError(f"A ZIP holds at most {MAX_COUNT:,} overlays. Choose a site or a shorter period.")
    return build_streaming_response(
        stream_zip(_iter_zip_entries(readings, base_url)), "application/zip", "overlays.zip"
    )


def _iter_zip_entries(readings: QuerySet[Reading], base_url: str) -> Iterator[tuple[str, Iterable[bytes]]]:
    """Yield (file name, chunks) for each reading's overlay JPEG, and then for results.csv."""
    csv_rows = []
    for page in iter_pages(readings, _OVERLAY_PAGE_SIZE):
        prefetched = page.select_related("run", "review", "revision", "submission").prefetch_related(
            "submission__media"
        )
        readings_by_id = {str(reading.pk): reading for reading in prefetched}
        for row in serialize_readings(page, base_url):
            reading, name = readings_by_id.get(row["id"]), None
            if reading and row["page"] and reading.submission.photo.working_copy:
                stem = slugify(PurePath(row["file"]).stem)[:80]
                name = f"{slugify(row['site'] or '')[:80] or row['kind']}/{stem}-{row['id'][:8]}.jpg"
                shapes = [] if reading.status == REJECTED else reading.measurement.get("overlay", [])
                yield (
                    name,
                    [render_overlay_jpeg(reading.submission.photo, [Shape.model_validate(shape) for shape in shapes])],
                )
            csv_rows.append([name, *row.values()])
    yield "results.csv", (lines.encode() for lines in stream_csv(["overlay", *COLUMNS], csv_rows))
