"""Views for the results table, its exports and a site's chart data."""

from datetime import UTC, datetime
from typing import Any

from django.contrib import messages
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.gzip import gzip_page
from django.views.decorators.http import require_safe

from ml.errors import BadInputError
from webapp.core.absolute_urls import get_root_url
from webapp.options.time_zones import get_town_zone
from webapp.results.exports import ExportFormat, export_readings
from webapp.results.forms import ResultsFilter, SeriesForm
from webapp.results.query import (
    MAX_COUNT,
    count_up_to_limit,
    get_page,
)
from webapp.results.series import build_series, list_charts
from webapp.submissions.models import Reading
from webapp.submissions.permissions import get_team_site

PAGE_SIZE = 60


def build_page_context(readings: QuerySet[Reading], cursor: str | None) -> dict[str, Any]:
    """Return the template context for the page of `readings` after `cursor`."""
    page, next_cursor = get_page(readings, cursor, PAGE_SIZE)
    rows = page.select_related("submission", "site").prefetch_related("submission__media")
    return {"readings": list(rows), "next_cursor": next_cursor}


@require_safe
def list_results(request: HttpRequest) -> HttpResponse:
    """Render a page of the team's filtered readings, as a table or a gallery."""
    filter_form = ResultsFilter(request)
    context: dict[str, Any] = {"filter": filter_form, "gallery": "gallery" in request.GET, "max_count": MAX_COUNT}
    context["town_zone"] = get_town_zone()
    try:
        readings = filter_form.get_readings()
        context |= build_page_context(readings, after := request.GET.get("after"))
        context["count"] = count_up_to_limit(readings) if after or context["next_cursor"] else len(context["readings"])
    except BadInputError as error:
        return render(request, "results/results.html", context | {"error_message": error}, status=422)
    return render(request, "results/results.html", context)


@require_safe
def download_results(request: HttpRequest, export_format: ExportFormat) -> HttpResponseBase:
    """Stream the filtered readings in `export_format`. On invalid input, redirect with an error message."""
    try:
        return export_readings(ResultsFilter(request).get_readings(), export_format, get_root_url(request))
    except BadInputError as error:
        messages.error(request, str(error))
        return redirect("results")


@gzip_page
@require_safe
def get_chart_series(request: HttpRequest, pk: int, number: int) -> JsonResponse:
    """Return the data of the site's chart at index `number` as JSON."""
    site, form = get_team_site(request, pk), SeriesForm(request.GET)
    if number >= len(charts := list_charts(site)) or not form.is_valid():
        raise Http404
    since, until = (
        None if timestamp is None else datetime.fromtimestamp(timestamp, UTC)
        for timestamp in form.cleaned_data.values()
    )
    return JsonResponse(build_series(site, charts[number], since, until))
