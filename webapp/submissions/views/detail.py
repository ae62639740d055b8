"""Views for a submission's page, which polls for its result."""

from typing import Any
from uuid import UUID

from django.db import transaction
from django.forms import BaseForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from ml.measurement import Measurement
from webapp.core.kind_registry import get_plugin
from webapp.jobs.models import Job, Worker
from webapp.jobs.scheduling import estimate_jobs_ahead
from webapp.submissions.forms import RemeasureForm, TimeAndLocationForm
from webapp.submissions.models import Origin, Reading, Submission
from webapp.submissions.permissions import get_visible_submission
from webapp.submissions.readings import sync_reading_metadata
from webapp.submissions.reprocessing import enqueue_remeasurement
from webapp.submissions.revisions import list_previous_values
from webapp.submissions.samples import load_samples


@require_safe
def show_submission(request: HttpRequest, pk: UUID) -> HttpResponse:
    """Render a submission's page."""
    return _render_submission_page(request, get_visible_submission(request, pk))


@require_safe
def show_outcome(request: HttpRequest, pk: UUID) -> HttpResponse:
    """Render the result fragment that htmx polls. Return 204 if the progress text equals the parameter `shown`."""
    context = _build_outcome_context(get_visible_submission(request, pk))
    if context["progress"] and context["progress"] == request.GET.get("shown"):
        return HttpResponse(status=204)  # htmx leaves the page as it is
    response = render(request, "submissions/outcome.html", context)
    if not context["progress"]:
        response["HX-Trigger"] = "outcome:finished"  # measuring can change the kind, the site and the time
    return response


@require_POST
def update_time_and_location(request: HttpRequest, pk: UUID) -> HttpResponse:
    """Save the submission's edited time and location, and update its reading."""
    submission = get_visible_submission(request, pk)
    form = TimeAndLocationForm(submission, request.POST)
    if not form.is_valid():
        return _render_submission_page(request, submission, form=form)
    form.apply_changes()
    with transaction.atomic():
        submission.save(update_fields=form.UPDATED_FIELDS)
        sync_reading_metadata(submission)
    return redirect(submission)


@require_POST
def remeasure_submission(request: HttpRequest, pk: UUID) -> HttpResponse:
    """Enqueue a remeasurement with the posted kind, site and point."""
    submission = get_visible_submission(request, pk)
    form = RemeasureForm(submission, request.POST)
    if not form.is_valid():
        return _render_submission_page(request, submission, again_form=form)
    enqueue_remeasurement(submission, *form.resolve_kind_and_site(), form.tap)
    return redirect(submission)


def _render_submission_page(request: HttpRequest, submission: Submission, **invalid_forms: BaseForm) -> HttpResponse:
    """Render the submission's page. Any `invalid_forms` replace the unbound ones, and set the status to 422."""
    context = _build_outcome_context(submission) | {"form": TimeAndLocationForm(submission)} | invalid_forms
    return render(request, "submissions/submission.html", context, status=422 if invalid_forms else 200)


def _build_outcome_context(submission: Submission) -> dict[str, Any]:
    """Return the template context for the submission's result, or for its job's progress."""
    job = submission.jobs.get_latest_measurement_job()  # query before the reading, which is stored when the job ends
    reading = Reading.objects.filter(submission=submission).select_related("run", "review__reviewer").first()
    result = Measurement.model_validate(reading.measurement) if reading and reading.measurement else None
    progress = _describe_progress(submission, job)
    plugin = get_plugin(result.kind) if result else submission.plugin
    sample = load_samples().get(submission.photo.name) if submission.origin == Origin.SAMPLE else None
    return {
        "submission": submission,
        "photo": submission.photo,
        "job": job,
        "progress": progress,
        "run": reading and reading.run,
        "review": reading and reading.review,
        "reading": reading,
        "result": result,
        "plugin": plugin,
        "kind_labels": plugin.labels,
        "sample": sample if sample and result and sample.kind == result.kind else None,
        "previous_values": list_previous_values(reading) if reading and not progress else [],
        "layers": _get_overlay_layers(result) if result else {},
        "site_settings": submission.get_site_settings(),
        "again_form": RemeasureForm(submission),
    } | (reading.plugin.get_result_context(reading, result, is_pending=bool(progress)) if reading else {})


def _get_overlay_layers(result: Measurement) -> dict[str, str]:
    """Return {layer: label} for the overlay layers that `result` uses."""
    used_layers = {shape.layer for shape in result.overlay}
    return {layer: label for layer, label in get_plugin(result.kind).labels.layers.items() if layer in used_layers}


def _describe_progress(submission: Submission, job: Job) -> str:
    """Return the progress message for `job`, or "" if it has finished."""
    if not job.is_unfinished:
        return ""
    prefix = f"Your {'recording' if submission.is_recording else 'photo'} is saved"
    if job.state == Job.State.QUEUED and not Worker.objects.filter_alive().exists():
        return f"{prefix}. It will be measured as soon as a worker has loaded its models."
    if job.state == Job.State.QUEUED and not job.paused_at:
        jobs_ahead = estimate_jobs_ahead(job)
        return f"{prefix}, with about {jobs_ahead} ahead of it." if jobs_ahead else f"{prefix}, and is next."
    if job.task == Job.Task.JUDGE:
        return "Comparing the fishes' behaviour with the tank's usual."
    return f"Following the fish: {job.progress:.0%}." if submission.is_recording else submission.plugin.labels.progress
