"""Views that list, show and edit a team's sites."""

from typing import Any
from uuid import UUID

from django.contrib import messages
from django.core.paginator import Paginator
from django.db import transaction
from django.db.models import OuterRef, Q, Subquery, UUIDField
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_list_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from ml.errors import BadInputError
from webapp.core.kind_registry import list_site_kinds
from webapp.results.query import ReadingQuery
from webapp.results.series import get_initial_start_time, list_charts
from webapp.results.views import build_page_context
from webapp.sites.models import Site, SiteVersion, find_effective_version
from webapp.sites.name_matching import build_serial_key
from webapp.submissions.models import Media, Reading, Submission, TimeSource
from webapp.submissions.permissions import get_current_user, get_team_site
from webapp.submissions.site_assignment import move_photo
from webapp.submissions.site_updates import remove_period

PAGE_SIZE = 50


@require_safe
def list_sites(request: HttpRequest) -> HttpResponse:
    """Render a page of the team's sites that match the query parameter `q`, each with its newest reading."""
    sites = get_current_user(request).team.sites.order_by("name")
    search_text = request.GET.get("q", "").replace("\0", "").strip()
    if search_text:
        key_matches = sites.filter(keys__text__contains=build_serial_key(search_text) or search_text).values("pk")
        sites = sites.filter(Q(name__icontains=search_text) | Q(pk__in=key_matches))
    newest = Reading.objects.filter(site=OuterRef("pk"), taken_at__isnull=False).order_by("-listed_at").values("pk")[:1]
    page: Any = Paginator(sites.annotate(newest=Subquery(newest, UUIDField())), PAGE_SIZE).get_page(
        request.GET.get("page")
    )
    readings = Reading.objects.select_related("submission", "site").in_bulk(
        [site.newest for site in page if site.newest]
    )
    context = {"page": page, "rows": [(site, readings.get(site.newest)) for site in page], "search_text": search_text}
    return render(request, "sites/list.html", context | {"kinds": list_site_kinds()})


@require_safe
def show_site(request: HttpRequest, pk: int) -> HttpResponse:
    """Render a site's settings, charts and newest readings."""
    site = get_team_site(request, pk)
    periods, initial_start_time = site.list_periods(), get_initial_start_time(site)
    context: dict[str, Any] = {
        "site": site,
        "version": find_effective_version(periods, timezone.now()),
        "periods": periods,
    }
    context |= {"charts": list_charts(site), "camera_offset": _get_camera_offset(site)}
    context |= {
        "initial_start_timestamp": initial_start_time and initial_start_time.timestamp(),
        "is_recomputing": site.jobs.filter_unfinished().exists(),
    }
    context |= build_page_context(ReadingQuery(site=site.pk).get_readings(site.team), None)
    context |= site.plugin.get_site_context(site)
    return render(request, "sites/site.html", context)


@require_http_methods(["GET", "HEAD", "POST"])
def edit_site(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    """Create a site, or edit site `pk`. The query parameter `photo` names a submission to assign to it."""
    user = get_current_user(request)
    site = (
        get_team_site(request, pk) if pk else Site(team=user.team, kind=request.GET.get("kind", list_site_kinds()[0]))
    )
    if site.kind not in list_site_kinds() or not (form_class := site.plugin.site_form):
        raise Http404
    photo = _get_selected_photo(request)
    if photo and photo.submission.is_recording and not site.plugin.accepts_recordings:
        raise Http404
    period = _get_period(site, request.GET["period"]) if pk and "period" in request.GET else None
    form = form_class(site, photo, request.POST if request.method == "POST" else None, period)
    form.files = request.FILES
    if not form.is_valid():
        return render(request, "sites/edit.html", {"site": site, "form": form}, status=422 if form.errors else 200)
    with transaction.atomic():
        form.save_site_version(user)
        if photo and not move_photo(photo.submission, site.kind, site):
            messages.error(
                request, f"{site} is saved without this photo. Undo the decision on it, and measure it again."
            )
    return redirect(photo.submission if photo else site)


@require_POST
def delete_period(request: HttpRequest, pk: int, version_pk: int) -> HttpResponse:
    """Remove the period that the version `version_pk` belongs to, and redirect to the site."""
    site = get_team_site(request, pk)
    if version := site.versions.filter(pk=version_pk).first():  # after a double click it is already removed
        try:
            remove_period(site, version.valid_from, get_current_user(request))
        except BadInputError as error:
            messages.error(request, str(error))
        else:
            messages.success(request, "The period was removed. The settings before it apply to its readings.")
    return redirect(site)


def _get_period(site: Site, version_pk: str) -> SiteVersion:
    """Return the current version of the period that `version_pk` belongs to, even if it has been corrected since."""
    start = next((version.valid_from for version in site.versions.all() if str(version.pk) == version_pk), None)
    if start is None:
        raise Http404
    return find_effective_version(site.list_periods(), start)


def _get_camera_offset(site: Site) -> str:
    """Return the offset inferred for the site's latest frame, such as UTC-08:00, or "" if none was."""
    latest = Submission.objects.filter(site=site).order_by("-created_at").first()
    is_inferred = latest and latest.time_source == TimeSource.ARRIVAL_ZONE
    return str(latest.local_time.tzinfo) if latest and latest.local_time and is_inferred else ""


def _get_selected_photo(request: HttpRequest) -> Media | None:
    """Return the media of the submission in the query parameter `photo`, or None if the parameter is absent."""
    if "photo" not in request.GET:
        return None
    try:
        submission_pk = UUID(request.GET["photo"])
    except ValueError:
        raise Http404 from None
    decoded_media = Media.objects.exclude(working_copy="")
    return get_list_or_404(decoded_media, submission=submission_pk, submission__team=get_current_user(request).team)[0]
