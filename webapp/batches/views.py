"""Views for uploading a batch and polling its progress."""

from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_safe

from ml.media.image_header import MAX_FILE_BYTES, TOO_LARGE_MESSAGE
from webapp.batches.models import Batch
from webapp.batches.progress import compute_progress, get_failed_items
from webapp.submissions.forms import SubjectForm
from webapp.submissions.permissions import get_current_user

RECENT_BATCH_COUNT, MAX_DISPLAYED_ERRORS = 20, 200


def get_team_batch(request: HttpRequest, pk: int) -> Batch:
    """Return batch `pk` of the current user's team, or raise Http404."""
    return get_object_or_404(get_current_user(request).team.batches, pk=pk)


@require_safe
def show_batch(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    """Render the upload form with batch `pk`, or with the team's recent batches if `pk` is None."""
    team = get_current_user(request).team
    form = SubjectForm(team, initial={"subject": request.GET.get("subject")})
    form.fields["subject"].label = "The photos show"
    context = {"form": form, "max_file_bytes": MAX_FILE_BYTES, "too_large_message": TOO_LARGE_MESSAGE}
    recent_batches = (
        team.batches.select_related("author").annotate(files=Count("items")).order_by("-pk")[:RECENT_BATCH_COUNT]
    )
    return render(
        request,
        "batches/batch.html",
        context | ({"batch": get_team_batch(request, pk)} if pk else {"recent_batches": recent_batches}),
    )


@require_safe
def show_batch_progress(request: HttpRequest, pk: int) -> HttpResponse:
    """Render the HTML fragment with a batch's progress and its failed items."""
    batch = get_team_batch(request, pk)
    progress = compute_progress(batch)
    context = {
        "batch": batch,
        "progress": progress,
        "photo_count": progress.files - progress.unusable - progress.duplicates,
    }
    return render(
        request, "batches/progress.html", context | {"failed_items": get_failed_items(batch)[:MAX_DISPLAYED_ERRORS]}
    )
