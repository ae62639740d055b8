"""Serializes readings to the flat rows that the table, the exports, the API and the alerts share."""

from datetime import datetime, timedelta, timezone
from typing import Annotated, Any, TypedDict
from uuid import UUID

from django.db.models import Q, QuerySet
from django.urls import reverse
from pydantic import Field

from webapp.sites.models import get_time_zone
from webapp.submissions.models import UNREVIEWED_DECISIONS, Origin, Reading

_PLACEHOLDER_ID = str(UUID(int=0))
# The negation of `Reading.is_reviewed`, for queries.
UNCHECKED_FILTER = Q(decision__in=UNREVIEWED_DECISIONS) | Q(decision="accepted", review__run=None)


class ReadingRow(TypedDict):
    id: str
    file: Annotated[str, Field(description="With its folders. Of an imported reading, the table's.")]
    kind: str
    site_id: int | None
    site: str | None
    site_code: str | None
    taken_at: Annotated[str | None, Field(description="ISO 8601, by the clock where it was taken, with its offset.")]
    time_zone: str | None
    time_source: str | None
    value: float | None
    unit: str
    low: Annotated[float | None, Field(description="With `high`, the 90% interval.")]
    high: float | None
    modulo: Annotated[int | None, Field(description="1 where a staff's whole metres or feet are not known.")]
    status: str
    reason: str | None
    checked: Annotated[bool, Field(description="Whether a person has checked it.")]
    review: str
    elevation: float | None
    discharge: float | None
    discharge_low: float | None
    discharge_high: float | None
    discharge_unit: str | None
    used: Annotated[float | None, Field(description="By a meter, since the last reading that counts.")]
    flag: Annotated[str | None, Field(description="Why a use or a discharge is not given.")]
    latitude: Annotated[float | None, Field(description="The photo's, or else the site's.")]
    longitude: float | None
    page: str | None
    is_lower_bound: Annotated[bool, Field(description="Whether the water may be deeper, as the vehicle may float.")]
    time_warning: Annotated[str | None, Field(description="Why the file's own time is not used.")]


COLUMNS = tuple(ReadingRow.__annotations__)
_COPIED_FIELDS = ("kind", "site_id", "value", "unit", "low", "high", "modulo", "status", "elevation", "used")
_COPIED_FIELDS += ("discharge", "discharge_low", "discharge_high", "is_lower_bound")  # type: ignore[assignment]
_EMPTY_AS_NULL_FIELDS = (
    "reason",
    "discharge_unit",
    "flag",
    "site__code",
    "submission__time_source",
    "submission__time_warning",
)
_OTHER_FIELDS = ("pk", "taken_at", "decision", "latitude", "longitude")
_SITE_FIELDS = tuple(f"site__{name}" for name in ("name", "time_zone", "latitude", "longitude"))
_SUBMISSION_FIELDS = tuple(f"submission__{name}" for name in ("path", "origin", "utc_offset_minutes"))


def serialize_readings(readings: QuerySet[Reading], base_url: str = "") -> list[ReadingRow]:
    """Return a row for each of `readings`, in one query. `base_url` is prepended to each row's `page`."""
    # `reverse` is called once, because it is slower than all the rest of a row's serialization.
    url_template = base_url + reverse("submission", args=[_PLACEHOLDER_ID])
    rows = readings.values(
        *_COPIED_FIELDS,
        *_EMPTY_AS_NULL_FIELDS,
        *_OTHER_FIELDS,
        *_SITE_FIELDS,
        *_SUBMISSION_FIELDS,
        is_unchecked=UNCHECKED_FILTER,
    )
    return [_serialize_row(row, url_template) for row in rows]


def _serialize_row(row: Any, url_template: str) -> Any:
    """Convert a `values()` row to a ReadingRow. A reading without coordinates gets its site's."""
    zone, pk = timezone(timedelta(minutes=row["submission__utc_offset_minutes"])), str(row["pk"])
    time = row["taken_at"] and row["taken_at"].astimezone(zone)
    location_prefix = "site__" if row["latitude"] is None else ""
    in_site_zone = time and row["site__time_zone"] and time.utcoffset() == _get_utc_offset(time, row["site__time_zone"])
    row |= {name: row[name] or None for name in _EMPTY_AS_NULL_FIELDS}
    row |= {
        "id": pk,
        "file": row["submission__path"],
        "site": row["site__name"],
        "site_code": row["site__code"],
        "taken_at": time and time.isoformat(timespec="seconds"),
        "time_zone": row["site__time_zone"] if in_site_zone else time and str(zone),
        "time_source": row["submission__time_source"],
        "time_warning": row["submission__time_warning"],
        "checked": not row["is_unchecked"],
        "review": row["decision"] or "unreviewed",
        "latitude": row[f"{location_prefix}latitude"],
        "longitude": row[f"{location_prefix}longitude"],
        "page": None if row["submission__origin"] == Origin.TABLE else url_template.replace(_PLACEHOLDER_ID, pk),
    }
    return {name: row[name] for name in COLUMNS}


def _get_utc_offset(time: datetime, zone_name: str) -> timedelta | None:
    """Return the UTC offset of the zone `zone_name` at `time`."""
    return time.astimezone(get_time_zone(zone_name)).utcoffset()
