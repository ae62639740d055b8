"""JSON endpoints that the review page's script calls during editing. None records a decision."""

from typing import Any, cast
from uuid import UUID

from django.db import transaction
from django.forms import ValidationError
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404
from django.template.loader import render_to_string
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from ml.errors import BadInputError
from ml.flood.correction import get_main_vehicle_index
from ml.flood.schema import FloodDetails, FloodObservation
from ml.geometry import Box
from webapp.jobs.models import Job, Priority
from webapp.jobs.queue import enqueue_job
from webapp.review.corrections import CorrectionForm, NormalizedBoxes, ValidatedJsonField
from webapp.review.drafts import get_picture_settings, save_posted_draft
from webapp.review.models import get_detected_blurs
from webapp.review.vehicles import build_numbered_overlay, list_vehicles
from webapp.review.views.reference_vehicles import get_matched_pose
from webapp.submissions.models import Reading, Submission
from webapp.submissions.permissions import get_current_user, get_visible_reading
from webapp.submissions.templatetags.overlay_tags import format_reading, render_overlay_shapes


def serialize_draft(reading: Reading, form: CorrectionForm) -> dict[str, Any]:
    """Return the value, handles, vehicles and overlay SVG of the correction in `form`, or {"error": message}."""
    try:
        draft = form.build_draft()
    except BadInputError as error:
        return {"error": str(error)}
    result, observation = draft.measurement, draft.observation
    overlay = result.overlay if result else []
    vehicle_details = cast(FloodDetails, result.details).get("vehicles", []) if result else []
    is_lower_bound = any(vehicle["lower_bound"] for vehicle in vehicle_details[:1])
    qualifier = "at least " if is_lower_bound else ""
    payload: dict[str, Any] = {
        "text": f"{qualifier}{format_reading(result)} {result.unit}" if result and result.value is not None else "",
        "value": result and result.value,
        "changed": draft.is_changed,
        "handles": draft.handles,
    }
    if isinstance(observation, FloodObservation) and observation.vehicles:
        vehicles = list_vehicles(observation)
        payload |= {
            "vehicles": vehicles,
            "main": get_main_vehicle_index(observation),
            "pose": get_matched_pose(observation),
        }
        if len(vehicles) > 1:
            overlay = build_numbered_overlay(observation, is_typed=bool(result and result.details.get("typed")))
    shapes = render_to_string("submissions/shapes.html", render_overlay_shapes(overlay, reading.submission.photo))
    return payload | {"shapes": shapes}


def format_version(reading: Reading, failed_tasks: list[str]) -> str:
    """Return a token that changes when the reading's state or its failed tasks change."""
    return " ".join([reading.state_token, *failed_tasks])


def get_progress(reading: Reading) -> dict[str, Any]:
    """Return what the desk polls for. It reloads when `version` changes, and merges `blurs` once they are not None."""
    submission = reading.submission
    jobs = submission.jobs.filter(task__in=[Job.Task.MEASURE, Job.Task.SCREEN])
    job_states = dict(jobs.order_by("pk").values_list("task", "state"))  # of the last job of each task
    failed_tasks = sorted(task for task, state in job_states.items() if state == Job.State.FAILED)
    pending_tasks = [task for task, state in job_states.items() if state in (Job.State.QUEUED, Job.State.RUNNING)]
    is_screened = get_detected_blurs(submission) is not None
    # Queried after the jobs: a job that has ended is committed together with its result.
    current_reading = Reading.objects.filter(pk=reading.pk).first() or reading
    return {
        "version": format_version(current_reading, failed_tasks),
        "pending_tasks": pending_tasks,
        "failed_tasks": failed_tasks,
        "blurs": get_picture_settings(reading).blurs if is_screened else None,
    }


@require_POST
def preview_correction(request: HttpRequest, pk: UUID) -> HttpResponse:
    """Solve the posted correction. If the whole desk form is posted, also store it as the reviewer's draft."""
    try:
        reading = get_visible_reading(request, pk)
        draft = save_posted_draft(reading, get_current_user(request), request.POST) if "blurs" in request.POST else None
    except Http404, Submission.DoesNotExist:
        return JsonResponse({"error": "This report has been deleted."}, status=404)
    except BadInputError as error:
        return JsonResponse({"error": str(error)})
    has_edits = draft is not None and not draft.is_empty
    return JsonResponse(serialize_draft(reading, CorrectionForm(reading, request.POST)) | {"has_edits": has_edits})


@require_POST
@transaction.atomic
def enqueue_box_job(request: HttpRequest, pk: UUID) -> HttpResponse:
    """Queue a job that observes the vehicle in the posted box, and respond with its ID and polling URL."""
    reading = get_visible_reading(request, pk)
    try:
        (edges,) = ValidatedJsonField(NormalizedBoxes).clean(request.POST.get("box")) or []
    except ValidationError, ValueError:
        edges = (0, 0, 0, 0)
    box = Box(*edges).scale_by(reading.submission.photo.width, reading.submission.photo.height)
    if reading.kind != "flood" or min(box.width, box.height) < 4:
        return JsonResponse({"error": "Draw a box round the whole of a vehicle."}, status=422)
    job = enqueue_job(reading.submission, Priority.URGENT, box, task=Job.Task.BOX)
    return JsonResponse({"job": job.pk, "progress": reverse("boxed", args=[pk, job.pk])}, status=202)


@never_cache
@require_safe
def get_box_job_status(request: HttpRequest, pk: UUID, job_pk: int) -> HttpResponse:
    """Respond with whether the job `job_pk` has finished."""
    job = get_object_or_404(get_visible_reading(request, pk).submission.jobs, pk=job_pk)
    return JsonResponse({"done": not job.is_unfinished})


@never_cache
@require_safe
def get_detected_blur_regions(request: HttpRequest, pk: UUID) -> HttpResponse:
    """Respond with the submission's job progress, and its blur regions once it is screened."""
    return JsonResponse(get_progress(get_visible_reading(request, pk)))
