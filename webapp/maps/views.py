"""Views that serve both maps. The URL pattern's `staff` argument selects the filter and the row serializer."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.views.decorators.cache import cache_control
from django.views.decorators.gzip import gzip_page
from django.views.decorators.http import require_safe

from webapp.maps.clusters import compute_clusters, compute_extent
from webapp.maps.feeds import build_feed_response
from webapp.maps.filters import MAX_POLYGON_VERTICES, MapFilter, PublicFilter, StaffFilter
from webapp.maps.serializers import PUBLIC_COLUMNS, STAFF_COLUMNS, serialize_public_rows, serialize_staff_rows
from webapp.options.language import View
from webapp.options.models import Options
from webapp.reports.models import DepthEstimate
from webapp.submissions.models import Reading
from webapp.submissions.permissions import get_current_user
from webapp.submissions.severity import build_legend

PAGE_SIZE, POPUP_PAGE_SIZE = 24, 5


def with_map_filter(view: Callable[..., HttpResponseBase]) -> View:
    """Decorate `view` to receive a validated MapFilter. An invalid query gets a 400 response."""

    @require_safe
    @wraps(view)
    def wrapper(request: HttpRequest, staff: bool = False, **arguments: Any) -> HttpResponseBase:
        query = request.GET.dict()
        map_filter = StaffFilter(query, get_current_user(request)) if staff else PublicFilter(query)
        if not map_filter.is_valid():
            messages = (f"{name}: {error}\n" for name, errors in map_filter.errors.items() for error in errors)
            return HttpResponse(messages, "text/plain; charset=utf-8", status=400)
        return view(request, map_filter, **arguments)

    return wrapper


def _build_base_context(map_filter: MapFilter) -> dict[str, Any]:
    is_staff = isinstance(map_filter, StaffFilter)
    return {"filter": map_filter, "is_staff": is_staff, "base_template": "base.html" if is_staff else "public.html"}


@with_map_filter
def show_map(request: HttpRequest, map_filter: MapFilter) -> HttpResponse:
    """Render the map, fitted to the requested area, or to the reports if no default center is configured."""
    points = map_filter.cleaned_data["bbox"] or map_filter.cleaned_data.get("area")
    if points:
        xs, ys = zip(*points, strict=True)
        initial_bounds: list[float] | None = [min(xs), min(ys), max(xs), max(ys)]
    else:
        initial_bounds = compute_extent(map_filter) if Options.get_current().latitude is None else None
    context = {"legend": build_legend(), "initial_bounds": initial_bounds, "max_vertex_count": MAX_POLYGON_VERTICES}
    return render(request, "maps/map.html", _build_base_context(map_filter) | context)


@gzip_page
@with_map_filter
def get_map_clusters(request: HttpRequest, map_filter: MapFilter) -> HttpResponse:
    """Return the report clusters in the viewport as JSON."""
    return JsonResponse({"clusters": compute_clusters(map_filter)})


@with_map_filter
def list_map_reports(request: HttpRequest, map_filter: MapFilter) -> HttpResponse:
    """Render one page of reports, newest first, as a list or as a marker's popup."""
    is_popup, is_staff = "popup" in request.GET, isinstance(map_filter, StaffFilter)
    reading_pks = map_filter.get_readings().order_by("-taken_at").values_list("pk", flat=True)
    page = Paginator(reading_pks, POPUP_PAGE_SIZE if is_popup else PAGE_SIZE).get_page(request.GET.get("page"))
    rows = (serialize_staff_rows if is_staff else serialize_public_rows)(Reading.objects.filter(pk__in=list(page)))
    displayed_rows = [row | {"estimate": row["estimate"] and DepthEstimate(row["estimate"]).label} for row in rows]
    return render(
        request,
        f"maps/{'popup' if is_popup else 'list'}.html",
        _build_base_context(map_filter) | {"page": page, "rows": displayed_rows},
    )


@gzip_page
@with_map_filter
def download_map_feed(request: HttpRequest, map_filter: MapFilter, export_format: str) -> HttpResponseBase:
    """Stream the filtered reports in `export_format`. The public feed allows cross-origin requests."""
    readings = map_filter.get_readings()
    if isinstance(map_filter, StaffFilter):
        return build_feed_response(request, serialize_staff_rows(readings), STAFF_COLUMNS, export_format)
    response = build_feed_response(request, serialize_public_rows(readings), PUBLIC_COLUMNS, export_format)
    response["Access-Control-Allow-Origin"] = "*"
    return response


@require_safe
@gzip_page
@cache_control(max_age=600)
def get_outlines(request: HttpRequest) -> HttpResponse:
    """Return the configured map outlines as GeoJSON."""
    return JsonResponse(Options.get_current().outlines or {"type": "FeatureCollection", "features": []})
