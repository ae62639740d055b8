"""API endpoints that list and export readings."""

from datetime import date
from typing import Any

from django.http import HttpRequest, StreamingHttpResponse
from ninja import Query, Router

from webapp.api.schemas import Page, PageSize, describe_file_response
from webapp.core.absolute_urls import get_root_url
from webapp.kinds.meter.period_export import export_period
from webapp.results.exports import ExportFormat, export_readings
from webapp.results.query import ReadingQuery, get_page
from webapp.results.serializers import ReadingRow, serialize_readings
from webapp.submissions.permissions import get_current_user

router = Router(tags=["readings"])


@router.get("/readings", response=Page[ReadingRow])
def list_readings(
    request: HttpRequest, query: Query[ReadingQuery], after: str | None = None, limit: PageSize = 100
) -> dict[str, Any]:
    """List readings, newest first."""
    page, next_cursor = get_page(query.get_readings(get_current_user(request).team), after, limit)
    return {"items": serialize_readings(page, get_root_url(request)), "next": next_cursor}


@router.get(
    "/readings.{form}", openapi_extra=describe_file_response("text/csv", "application/geo+json", "application/zip")
)
def download_readings(request: HttpRequest, form: ExportFormat, query: Query[ReadingQuery]) -> StreamingHttpResponse:
    """Export readings in the format `form`. The ZIP contains the CSV and the overlay images."""
    return export_readings(query.get_readings(get_current_user(request).team), form, get_root_url(request))


@router.get("/meters.csv", openapi_extra=describe_file_response("text/csv"))
def download_meter_consumption(request: HttpRequest, first: date, last: date) -> StreamingHttpResponse:
    """Export each meter's consumption from the start of day `first` to the end of day `last`."""
    return export_period(get_current_user(request).team, first, last, get_root_url(request))
