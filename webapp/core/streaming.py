"""Streaming CSV, GeoJSON and ZIP responses that use constant memory."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from contextvars import Context, copy_context
from datetime import tzinfo
from itertools import chain, islice
from typing import Any
from zipfile import ZipFile, ZipInfo

from django.http import StreamingHttpResponse
from django.utils import timezone
from django.utils.http import content_disposition_header

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r", "\n")
_ROWS_PER_CHUNK = 200


def build_streaming_response(
    parts: Iterator[str] | Iterator[bytes], content_type: str, name: str = ""
) -> StreamingHttpResponse:
    """Return a response that streams `parts`, as an attachment if the file `name` is not empty.

    `parts` may resume on another thread, so it must keep no database cursor or transaction open across a yield.
    """
    chunks = _iterate_in_context(parts, copy_context(), timezone.get_current_timezone())
    response = StreamingHttpResponse(chunks, content_type=content_type)
    if name:
        response["Content-Disposition"] = str(content_disposition_header(True, name))
    return response


def _iterate_in_context(parts: Iterator[str | bytes], context: Context, zone: tzinfo) -> Iterator[str | bytes]:
    """Advance `parts` with the request's `context` and `zone`, which the middleware resets before the body is sent."""

    def get_next_part() -> str | bytes | None:
        with timezone.override(zone):
            return next(parts, None)

    while (part := context.run(get_next_part)) is not None:
        yield part


def stream_csv(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> Iterator[str]:
    """Yield CSV text in chunks, starting with the byte order mark that Excel needs to detect UTF-8."""
    yield "\N{BYTE ORDER MARK}"
    lines = chain([header], rows)
    while batch := list(islice(lines, _ROWS_PER_CHUNK)):
        text = io.StringIO()
        csv.writer(text).writerows(map(_escape_formula, row) for row in batch)
        yield text.getvalue()


def _escape_formula(cell: Any) -> Any:
    """Prefix a quote to a text cell that a spreadsheet would evaluate as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_PREFIXES) else cell


def stream_geojson(rows: Iterable[dict[str, Any]]) -> Iterator[str]:
    """Yield a GeoJSON FeatureCollection with one point feature per row. A row with no latitude has no geometry."""
    yield '{"type": "FeatureCollection", "features": ['
    for index, row in enumerate(rows):
        point = {"type": "Point", "coordinates": [row["longitude"], row["latitude"]]}
        feature = {"type": "Feature", "geometry": None if row["latitude"] is None else point, "properties": row}
        yield ",\n"[not index :] + json.dumps(feature)
    yield "\n]}\n"


class _ChunkBuffer(io.RawIOBase):
    """An unseekable output stream that buffers writes until they are drained."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def write(self, data: Any) -> int:
        self._chunks.append(bytes(data))
        return len(data)

    def drain(self) -> bytes:
        """Return the buffered bytes, and clear the buffer."""
        chunks, self._chunks = self._chunks, []
        return b"".join(chunks)


def stream_zip(files: Iterable[tuple[str, Iterable[bytes]]]) -> Iterator[bytes]:
    """Yield the bytes of an uncompressed ZIP archive of `files`, each a name and its content in chunks."""
    buffer = _ChunkBuffer()
    with ZipFile(buffer, "w") as archive:
        for name, chunks in files:
            with archive.open(ZipInfo(name, timezone.localtime().timetuple()[:6]), "w") as entry:
                for chunk in chunks:
                    entry.write(chunk)
                    yield buffer.drain()
    yield buffer.drain()
