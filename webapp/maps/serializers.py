"""Serializes reports for lists and feeds. The public receives only the fields that are selected here."""

from collections.abc import Iterator
from typing import Any

from django.db.models import F, Q, QuerySet
from django.urls import reverse

from webapp.review.models import Review
from webapp.submissions.models import Reading

QUERY_PAGE_SIZE = 1000
Row = dict[str, Any]
_COMMON_COLUMNS = (
    "taken_at",
    "latitude",
    "longitude",
    "depth_cm",
    "low_cm",
    "high_cm",
    "depth_from",
    "estimate",
    "receded_at",
)
_QUALIFIERS = ("is_uncertain", "is_lower_bound")
# In CSV order; append new ones, as programs may read by position. GeoJSON omits WKT.
PUBLIC_COLUMNS = ("id", *_COMMON_COLUMNS, "position", "picture", "WKT", "status", *_QUALIFIERS)
STAFF_COLUMNS = ("id", *_COMMON_COLUMNS, "status", "review", "whereabouts", "note", "page", "WKT", *_QUALIFIERS)


def serialize_public_rows(readings: QuerySet[Reading]) -> Iterator[Row]:
    """Yield the public fields of each reading, newest first, with the time truncated to the minute."""
    extra_fields = {
        "id": "submission__report__public_id",
        "exact": "submission__report__exact",
        "shown": "review__shows_picture",
        "stored": "submission__media__working_copy",
    }
    for row in _iterate_rows(readings, y="public_latitude", x="public_longitude", **extra_fields):
        yield {name: row[name] for name in (*_COMMON_COLUMNS, *_QUALIFIERS, "id", "shade", "status")} | {
            "taken_at": row["taken_at"].replace(second=0, microsecond=0),
            "position": "exact" if row["exact"] else "coarse",
            "picture": reverse("public_picture", args=[row["id"]]) if row["shown"] and row["stored"] else None,
        }


def serialize_staff_rows(readings: QuerySet[Reading]) -> Iterator[Row]:
    """Yield the staff fields of each reading, newest first, with exact coordinates and the reporter's text."""
    extra_fields = {
        "id": "submission",
        "whereabouts": "submission__report__whereabouts",
        "note": "submission__report__note",
    }
    for row in _iterate_rows(readings, y="latitude", x="longitude", **extra_fields):
        yield row | {"review": row["decision"] or "unreviewed", "page": reverse("desk", args=[row["id"]])}


def _iterate_rows(readings: QuerySet[Reading], **extra_fields: str) -> Iterator[Row]:
    """Yield the common fields of each reading. `extra_fields` maps keys to ORM lookups, and includes x and y."""
    expressions = {
        name: F(path) for name, path in (extra_fields | {"estimate": "submission__report__estimate"}).items()
    }
    columns = ("taken_at", "value", "low", "high", "status", "decision", "shade", "receded_at", *_QUALIFIERS)
    for row in _iterate_newest_first(readings.values("pk", *columns, **expressions)):
        source = "reviewer" if row["decision"] == Review.Decision.CORRECTED else "model"
        yield row | {
            "latitude": row["y"],
            "longitude": row["x"],
            "depth_cm": row["value"],
            "low_cm": row["low"],
            "high_cm": row["high"],
            "depth_from": source if row["value"] is not None else "reporter" if row["estimate"] else "unknown",
            "estimate": row["estimate"] or None,
        }


def _iterate_newest_first(rows: QuerySet[Reading, Any]) -> Iterator[Row]:
    """Yield `rows` by descending `taken_at`, undated ones last, in keyset pages: no cursor is open across a yield."""
    for is_undated in (False, True):
        ordered_rows, after_previous = rows.filter(taken_at__isnull=is_undated).order_by("-taken_at", "-pk"), Q()
        while True:
            page = list(ordered_rows.filter(after_previous)[:QUERY_PAGE_SIZE])
            yield from page
            if len(page) < QUERY_PAGE_SIZE:
                break
            time, after_previous = page[-1]["taken_at"], Q(pk__lt=page[-1]["pk"])
            if time:
                after_previous = Q(taken_at__lte=time) & (Q(taken_at__lt=time) | after_previous)
