"""The review queue and its bulk actions."""

import re
from collections import Counter
from collections.abc import Iterable
from datetime import timedelta
from enum import Enum, auto
from uuid import UUID

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls.converters import UUIDConverter
from django.utils import timezone
from django.views.decorators.http import require_http_methods

from ml.kinds import KINDS
from ml.measurement import Status
from webapp.accounts.models import User
from webapp.core.form_fields import build_optional_choice_field
from webapp.options.models import Hours
from webapp.review import decisions, drafts
from webapp.review.models import RejectionReason, Review, ReviewDraft
from webapp.review.statuses import FAILED, annotate_failure
from webapp.submissions.models import NO_RESULT, Reading
from webapp.submissions.permissions import get_current_user

PAGE_SIZE = 30
STUDY_SELECTION_KEY = "ticked for a study"  # the session key of the readings that are selected for a new study
REVIEW_LOCK_DURATION = timedelta(seconds=60)  # how long other reviewers skip a reading after one opens it


class BulkOutcome(Enum):
    """The outcome of a bulk action for one reading."""

    DONE = auto()
    PICTURE_WITHHELD = auto()  # accepted without its picture
    STALE = auto()
    HAS_UNSAVED_CORRECTION = auto()
    NOT_A_FLOOD = auto()
    ALREADY_RECEDED = auto()


_OUTCOME_MESSAGES = {
    BulkOutcome.PICTURE_WITHHELD: "Pictures not published, because a reviewer withheld them: {}.",
    BulkOutcome.STALE: "{} changed after this page was drawn, and stayed as they were.",
    BulkOutcome.HAS_UNSAVED_CORRECTION: "Not accepted, because you have an unsaved correction at the desk: {}.",
    BulkOutcome.NOT_A_FLOOD: "Skipped, because only a flood can recede: {}.",
    BulkOutcome.ALREADY_RECEDED: "Already marked as receded: {}.",
}


class QueueFilter(forms.Form):
    """The queue's filter, from the query string. By default it selects unreviewed readings."""

    decision = build_optional_choice_field("To review", ["accepted", "corrected", "rejected"])
    source = build_optional_choice_field("Anyone", ["citizens", "team"])
    kind = build_optional_choice_field("Any kind", list(KINDS))
    status = build_optional_choice_field("Any status", [*Status, NO_RESULT, FAILED])
    hours = forms.TypedChoiceField(label="Photos from", choices=sorted(Hours.choices), coerce=int, required=False)

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request.GET, label_suffix="")
        self._user = get_current_user(request)
        self.is_valid()  # an invalid value is treated as omitted

    def get_query_params(self) -> dict[str, str]:
        """Return the valid, non-empty filter values, for use in URLs."""
        return {name: value for name, value in self.cleaned_data.items() if value}

    def get_readings(self) -> QuerySet[Reading]:
        """Return the matching readings that the user can access, highest priority first."""
        params = self.get_query_params()
        readings: QuerySet[Reading] = Reading.objects.filter_visible_to(self._user).filter(
            decision=params.get("decision", "")
        )
        if params.get("status") in (NO_RESULT, FAILED):
            readings = annotate_failure(readings).filter(Q(status=NO_RESULT, has_failed=params.pop("status") == FAILED))
        readings = readings.filter(**{name: params[name] for name in ("kind", "status") if name in params})
        if "source" in params:
            readings = readings.filter(team__isnull=params["source"] == "citizens")
        if "hours" in params:
            readings = readings.filter(taken_at__gte=timezone.now() - timedelta(hours=int(params["hours"])))
        return readings.order_by("-urgency", "-taken_at", "submission")

    def find_next_reading_id(self, reading: Reading | None = None) -> UUID | None:
        """Return the ID of the highest-priority reading, other than `reading`, that no reviewer has open.

        With no `reading`, those that this user has open count too. Returns None if there is none.
        """
        is_unlocked = Q(viewed_at=None) | Q(viewed_at__lt=timezone.now() - REVIEW_LOCK_DURATION)
        available = self.get_readings().filter(is_unlocked if reading else is_unlocked | Q(viewer=self._user))
        return available.exclude(pk=reading.pk if reading else None).values_list("pk", flat=True).first()


@require_http_methods(["GET", "HEAD", "POST"])
def show_queue(request: HttpRequest) -> HttpResponse:
    """Render the queue, or on POST apply a bulk action."""
    return (
        _apply_bulk_action(request, get_current_user(request)) if request.method == "POST" else _render_queue(request)
    )


def _render_queue(request: HttpRequest, selected_pks: Iterable[UUID] = (), status: int = 200) -> HttpResponse:
    """Render one page of the queue, with `selected_pks` checked."""
    queue_filter = QueueFilter(request)
    page = Paginator(queue_filter.get_readings().values_list("pk", flat=True), PAGE_SIZE).get_page(
        request.GET.get("page")
    )
    # A selected row stays on the page, even if newer reports have displaced it.
    pks = list(dict.fromkeys([*page, *selected_pks]))
    readings_by_pk = (
        Reading.objects.select_related("submission__report", "submission__site", "viewer")
        .prefetch_related("submission__media")
        .in_bulk(pks)
    )
    user_drafts = ReviewDraft.objects.filter(reviewer=get_current_user(request), submission__in=pks)
    context = {
        "filter": queue_filter,
        "page": page,
        "readings": [readings_by_pk[pk] for pk in pks if pk in readings_by_pk],
    }
    context |= {
        "reasons": RejectionReason.choices,
        "lock_cutoff_time": timezone.now() - REVIEW_LOCK_DURATION,
        "selected_pks": selected_pks,
    }
    context |= {"edited_pks": set(user_drafts.values_list("submission", flat=True))}
    return render(request, "review/queue.html", context, status=status)


def _apply_bulk_action(request: HttpRequest, user: User) -> HttpResponse:
    """Apply the posted action to the selected readings, and report the count of each outcome as a message."""
    state_tokens = dict(selection.partition(" ")[::2] for selection in request.POST.getlist("chosen")[: 2 * PAGE_SIZE])
    pks = [UUID(key) for key in state_tokens if re.fullmatch(UUIDConverter.regex, key)]
    visible_pks = list(
        Reading.objects.filter_visible_to(user).filter(pk__in=pks, submission__sheet=None).values_list("pk", flat=True)
    )
    action, reason = request.POST.get("action"), request.POST.get("reason", "")
    if not state_tokens or (action == "reject" and reason not in RejectionReason.values):
        messages.error(request, "Choose a reason for rejecting them." if state_tokens else "Tick at least one first.")
        return _render_queue(request, visible_pks, status=422)
    if action == "study":
        request.session[STUDY_SELECTION_KEY] = [str(pk) for pk in visible_pks]
        return redirect("new_study")
    if action in ("accept", "reject", "recede"):
        outcomes = Counter(_apply_action(request, pk, state_tokens[str(pk)], action) for pk in visible_pks)
        outcomes[BulkOutcome.STALE] += len(state_tokens) - len(visible_pks)
        action_label = {"accept": "accepted", "reject": "rejected", "recede": "marked as receded"}[action]
        messages.success(
            request, f"{outcomes[BulkOutcome.DONE] + outcomes[BulkOutcome.PICTURE_WITHHELD]} {action_label}."
        )
        for outcome, message in _OUTCOME_MESSAGES.items():
            if outcomes[outcome]:
                messages.error(request, message.format(outcomes[outcome]))
        unmapped = Reading.objects.filter(
            pk__in=visible_pks, team=None, published=False, decision__in=Review.ACCEPTING_DECISIONS
        )
        if action == "accept" and (unmapped_count := unmapped.count()):
            messages.error(request, f"Off the public map until they have coordinates and a time: {unmapped_count}.")
    return redirect(request.get_full_path())


def _apply_action(request: HttpRequest, pk: UUID, state_token: str, action: str) -> BulkOutcome:
    """Accept, reject or mark as receded the reading `pk`, if it still has `state_token`."""
    user = get_current_user(request)
    request_hash = decisions.hash_request(user, request.path, dict(request.POST.lists()))
    try:
        with decisions.lock_unchanged_reading(
            pk, state_token, request_hash, for_decision=action != "recede"
        ) as reading:
            if action == "accept":
                return _accept_from_queue(reading, user, request_hash, publish_picture="pictures" in request.POST)
            if action == "reject":
                draft = drafts.get_draft(reading, user)
                picture = drafts.apply_draft(draft, drafts.get_picture_settings(reading))
                _save_decision(reading, draft, picture, request_hash, request.POST["reason"])
            elif not decisions.mark_receded(reading, user, request_hash, receded=True):
                return BulkOutcome.ALREADY_RECEDED if reading.kind == "flood" else BulkOutcome.NOT_A_FLOOD
    except decisions.DuplicateRequestError:
        pass
    except decisions.StaleReadingError:
        return BulkOutcome.STALE
    return BulkOutcome.DONE


def _accept_from_queue(reading: Reading, user: User, request_hash: str, *, publish_picture: bool) -> BulkOutcome:
    """Accept `reading`.

    A published photo stays published and a withheld one withheld, whatever `publish_picture` is.
    """
    draft, review = drafts.get_draft(reading, user), reading.review
    if draft.correction:  # the queue does not display the corrected value
        return BulkOutcome.HAS_UNSAVED_CORRECTION
    picture = drafts.apply_draft(draft, drafts.get_picture_settings(reading))
    is_withheld = picture.publish is False and reading.submission.team_id is None
    if not is_withheld:
        is_published = review and review.is_accepted and review.publish_requested
        picture = picture.model_copy(update={"publish": True if publish_picture or is_published else None})
    _save_decision(reading, draft, picture, request_hash)
    return BulkOutcome.PICTURE_WITHHELD if is_withheld and publish_picture else BulkOutcome.DONE


def _save_decision(
    reading: Reading, draft: ReviewDraft, picture: drafts.PictureSettings, request_hash: str, rejection_reason: str = ""
) -> None:
    """Record an acceptance, or a rejection if `rejection_reason` is set, and clear `draft`."""
    review = decisions.decide_with_picture(
        reading, draft.reviewer, picture, rejection_reason, comment=draft.comment, request_hash=request_hash
    )
    drafts.clear_draft(draft, review)
