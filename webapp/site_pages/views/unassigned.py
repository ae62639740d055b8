"""Lists the photos that matched no site, and assigns them in bulk."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from webapp.site_pages.forms import UnassignedPhotoFilter
from webapp.sites.models import Site
from webapp.submissions.models import Submission
from webapp.submissions.permissions import get_current_user
from webapp.submissions.site_assignment import assign_site, get_unassigned_submissions, rematch_submissions

PAGE_SIZE = 60
MAX_PHOTOS_PER_REQUEST = 2000


@require_http_methods(["GET", "HEAD", "POST"])
def list_unassigned_photos(request: HttpRequest) -> HttpResponse:
    """List the team's unassigned photos. On POST, assign or rematch the selected ones."""
    team, filter_form = get_current_user(request).team, UnassignedPhotoFilter(request.GET, label_suffix="")
    filter_form.is_valid()  # populates `cleaned_data`; an invalid value is ignored
    filters = {"kind": filter_form.cleaned_data.get("kind"), "path__icontains": filter_form.cleaned_data.get("path")}
    photos = get_unassigned_submissions(team).filter(**{name: value for name, value in filters.items() if value})
    photos, sites = photos.order_by("-site_doubt", "path"), {site.pk: site for site in team.sites.order_by("name")}
    if request.method == "POST":
        _apply_bulk_action(request, photos, {str(pk): site for pk, site in sites.items()})
        return redirect(request.get_full_path())
    page = Paginator(photos.select_related("reading__run"), PAGE_SIZE).get_page(request.GET.get("page"))
    rows = [(photo, [sites[pk] for pk in photo.candidates if pk in sites]) for photo in page]
    return render(
        request, "sites/unassigned.html", {"filter": filter_form, "page": page, "rows": rows, "sites": sites.values()}
    )


def _apply_bulk_action(request: HttpRequest, photos: QuerySet[Submission], sites: dict[str, Site]) -> None:
    """Assign or rematch the `photos` that the POST data selects, and report the counts in flash messages."""
    single_pk, _, suggested_site = request.POST.get("one", "").partition(" ")
    target_site = suggested_site or request.POST.get("site", "")
    selected_pks = {single_pk} if single_pk else set(request.POST.getlist("chosen"))
    pks = list(photos.values_list("pk", flat=True))
    if single_pk or not {"all", "again"} & request.POST.keys():
        pks = [pk for pk in pks if str(pk) in selected_pks]
    pks, remaining_count = pks[:MAX_PHOTOS_PER_REQUEST], len(pks) - MAX_PHOTOS_PER_REQUEST
    if "again" in request.POST:
        messages.success(request, f"{rematch_submissions(pks)} of {len(pks)} found a site.")
    elif not pks or target_site not in (*sites, "none"):
        messages.error(request, "Choose a site." if pks else "Tick at least one photo first.")
    else:
        assigned_count = assign_site(pks, sites.get(target_site))
        messages.success(request, f"{assigned_count} put at {sites.get(target_site, 'no site')}.")
        if assigned_count < len(pks):
            messages.error(request, f"{len(pks) - assigned_count} are of another kind than that site, and stay here.")
    if remaining_count > 0:
        messages.error(request, f"It takes {MAX_PHOTOS_PER_REQUEST:,} at a time, so {remaining_count:,} are left.")
