"""The review page (the desk), on which a reviewer checks, corrects and decides on one submission."""

import math
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import wraps
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django import forms
from django.contrib import messages
from django.db import transaction
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from ml.errors import BadInputError
from webapp.accounts.models import Role
from webapp.jobs.models import Job, Priority
from webapp.jobs.queue import enqueue_job, expedite_jobs
from webapp.review import decisions, drafts
from webapp.review.corrections import CorrectionForm, get_initial_unit
from webapp.review.models import RejectionReason
from webapp.review.views.editor import format_version, get_progress, serialize_draft
from webapp.review.views.queue import REVIEW_LOCK_DURATION, QueueFilter
from webapp.review.views.reference_vehicles import list_reference_vehicles
from webapp.submissions.models import Reading, Submission
from webapp.submissions.permissions import get_current_user, get_visible_reading
from webapp.submissions.readings import lock_reading
from webapp.submissions.review_priority import STALE_REPORT_AGE

_NEARBY_DISTANCE_DEG, _NEARBY_TIME_WINDOW = 0.0005, timedelta(hours=2)  # 55 m


class DecisionForm(forms.Form):
    """The reading's state token as displayed, and a rejection reason, which is empty for an acceptance."""

    state = forms.CharField()
    reject = forms.ChoiceField(choices=RejectionReason.choices, required=False)


def handle_deleted_report(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Replace the generic 404 page with one that says that the report `pk` was deleted."""

    @wraps(view)
    def wrapper(request: HttpRequest, pk: UUID, **kwargs: Any) -> HttpResponse:
        try:
            return view(request, pk, **kwargs)
        except Http404, Submission.DoesNotExist:
            if get_current_user(request).role == Role.ANALYST or Submission.objects.filter(pk=pk).exists():
                raise
            return render(
                request,
                "review/deleted.html",
                {"query": urlencode(QueueFilter(request).get_query_params())},
                status=404,
            )

    return wrapper


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
@handle_deleted_report
def review_reading(request: HttpRequest, pk: UUID) -> HttpResponse:
    """Render the review page, or on POST save the decision and redirect to the next reading in the queue."""
    reading, queue_filter = get_visible_reading(request, pk), QueueFilter(request)
    if request.method != "POST":
        return _render_review_page(request, reading, queue_filter)
    try:
        with suppress(decisions.DuplicateRequestError):
            _save_posted_decision(request, pk)
    except (decisions.StaleReadingError, BadInputError) as error:
        with suppress(BadInputError):
            _save_draft(request, reading)
        status = 422 if isinstance(error, BadInputError) else 409
        return _render_review_page(request, get_visible_reading(request, pk), queue_filter, str(error), status)
    next_pk = None if "decision" in queue_filter.get_query_params() else queue_filter.find_next_reading_id(reading)
    return _redirect_to_reading(next_pk, queue_filter, last=str(pk))


@require_safe
def redirect_to_next_reading(request: HttpRequest, pk: UUID | None = None) -> HttpResponse:
    """Redirect to the next available reading other than `pk`, or to the queue if there is none."""
    queue_filter, skipped = (
        QueueFilter(request),
        Reading.objects.filter_visible_to(get_current_user(request)).filter(pk=pk).first(),
    )
    return _redirect_to_reading(queue_filter.find_next_reading_id(skipped), queue_filter)


@require_POST
@handle_deleted_report
def amend_review(request: HttpRequest, pk: UUID, action: str) -> HttpResponse:
    """Undo the current decision if `action` is "undo", or else toggle the flood's receded state."""
    reading, user, request_hash = get_visible_reading(request, pk), get_current_user(request), _hash_request(request)
    try:
        _save_draft(request, reading)
        with decisions.lock_unchanged_reading(pk, request.POST.get("state", ""), request_hash) as reading:
            if action != "undo":
                decisions.mark_receded(reading, user, request_hash, receded=not reading.receded_at)
            elif undone_review := reading.review:
                decisions.undo_review(reading, user, request_hash)
                if "restore_draft" in request.POST and undone_review.reviewer == user:
                    drafts.restore_draft(reading, undone_review)
    except decisions.DuplicateRequestError:
        pass
    except (decisions.StaleReadingError, BadInputError) as error:
        messages.error(request, str(error))
    return redirect(reading.submission) if "result" in request.POST else _redirect_to_reading(pk, QueueFilter(request))


@require_POST
@handle_deleted_report
def retry_failed_jobs(request: HttpRequest, pk: UUID) -> HttpResponse:
    """Save the posted draft, and requeue the submission's failed measurement and screening jobs."""
    reading = get_visible_reading(request, pk)
    with suppress(BadInputError):
        _save_draft(request, reading)
    with transaction.atomic():
        for task in get_progress(lock_reading(pk))["failed_tasks"]:
            failed_job = reading.submission.jobs.filter(task=task).latest("pk")
            enqueue_job(reading.submission, Priority.URGENT, failed_job.tap, task=task)
    return _redirect_to_reading(pk, QueueFilter(request))


def _save_draft(request: HttpRequest, reading: Reading) -> None:
    if "blurs" in request.POST:  # the undo forms of other pages post no draft
        drafts.save_posted_draft(reading, get_current_user(request), request.POST)


def _hash_request(request: HttpRequest) -> str:
    return decisions.hash_request(get_current_user(request), request.path, request.POST.dict())


def _redirect_to_reading(pk: UUID | None, queue_filter: QueueFilter, **extra_params: str) -> HttpResponse:
    """Redirect to the review page of `pk`, or to the queue if it is None, preserving the filter."""
    path = reverse("desk", args=[pk]) if pk else reverse("queue")
    return redirect(f"{path}?{urlencode(queue_filter.get_query_params() | extra_params)}")


def _save_posted_decision(request: HttpRequest, pk: UUID) -> None:
    """Validate and record the posted acceptance or rejection, and clear the reviewer's draft."""
    form, user = DecisionForm(request.POST), get_current_user(request)
    if not form.is_valid():
        raise BadInputError(" ".join(f"{name}: {error}" for name, errors in form.errors.items() for error in errors))
    reason, request_hash = form.cleaned_data["reject"], _hash_request(request)
    with decisions.lock_unchanged_reading(pk, form.cleaned_data["state"], request_hash, for_decision=True) as reading:
        draft = drafts.parse_draft(reading, user, request.POST)
        picture = drafts.apply_draft(draft, drafts.get_picture_settings(reading))
        fields = {} if reason else CorrectionForm(reading, request.POST).build_draft().to_review_fields()
        fields |= {"comment": draft.comment, "correction": draft.correction, "request_hash": request_hash}
        drafts.clear_draft(draft, decisions.decide_with_picture(reading, user, picture, reason, **fields))
        if not reason:
            expedite_jobs(reading.submission)


def _render_review_page(
    request: HttpRequest, reading: Reading, queue_filter: QueueFilter, error: str = "", status: int = 200
) -> HttpResponse:
    """Render the review page, mark the reading as open by this user, and expedite a citizen report's jobs."""
    user, submission, now = get_current_user(request), reading.submission, timezone.now()
    is_open_elsewhere = reading.viewed_at and reading.viewed_at > now - REVIEW_LOCK_DURATION and reading.viewer != user
    Reading.objects.filter(pk=reading.pk).update(viewer=user, viewed_at=now)
    if submission.team_id is None:
        expedite_jobs(submission)
    progress, baseline = get_progress(reading), drafts.get_baseline(reading)
    if baseline.picture.publish is None:
        drafts.pin_unpublished_default(reading, user)
    draft = drafts.get_draft(reading, user)
    picture = drafts.apply_draft(draft, baseline.picture)
    edited_fields = drafts.get_applicable_correction(draft, reading)
    correction, initial_unit = CorrectionForm(reading, {}), get_initial_unit(reading)
    context: dict[str, Any] = {
        "reading": reading,
        "submission": submission,
        "photo": submission.photo,
        "report": getattr(submission, "report", None),
        "model": reading.run and reading.run.result,
        "kind_labels": reading.plugin.labels,
        "draft": serialize_draft(reading, correction),
        "typed_units": correction.units,
        "references": list_reference_vehicles() if reading.kind == "flood" else None,
        "blurs": picture.blurs,
        "publishes_picture": picture.publish,
        "baseline": baseline.model_dump_json(),
        "progress": progress,
        "version": format_version(reading, progress["failed_tasks"]),
        "screening": Job.Task.SCREEN in progress["pending_tasks"],
        "has_edits": not draft.is_empty,
        "is_correction_outdated": edited_fields != draft.correction,
        "initial_unit": initial_unit,
        "failure": not reading.run_id and submission.jobs.get_latest_measurement_job().failure,
        "history": submission.reviews.select_related("reviewer").order_by("-pk")[:20],
        "is_stale": submission.taken_at and submission.created_at - submission.taken_at > STALE_REPORT_AGE,
        "nearby_readings": _find_nearby_floods(Reading.objects.filter_visible_to(user), reading),
        "other_viewer": reading.viewer if is_open_elsewhere else None,
        "reasons": RejectionReason.choices,
        "query": urlencode(queue_filter.get_query_params()),
        "form_values": {"unit": initial_unit, "comment": draft.comment} | edited_fields,
        "error": error,
    }
    return render(request, "review/detail.html", context, status=status)


def _find_nearby_floods(visible_readings: QuerySet[Reading], reading: Reading) -> list[Reading]:
    """Return up to five other flood readings that are close to `reading` in location and time."""
    latitude, longitude, time = reading.latitude, reading.longitude, reading.taken_at
    if reading.kind != "flood" or latitude is None or longitude is None or time is None:
        return []
    longitude_margin = _NEARBY_DISTANCE_DEG / max(math.cos(math.radians(latitude)), 0.01)
    nearby = visible_readings.filter(
        kind="flood",
        latitude__range=(latitude - _NEARBY_DISTANCE_DEG, latitude + _NEARBY_DISTANCE_DEG),
        longitude__range=(longitude - longitude_margin, longitude + longitude_margin),
        taken_at__range=(time - _NEARBY_TIME_WINDOW, time + _NEARBY_TIME_WINDOW),
    )
    return list(nearby.exclude(pk=reading.pk)[:5])
