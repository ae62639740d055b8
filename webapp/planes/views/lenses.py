"""Views that list, create and download a team's lens calibrations."""

from django.core.files.storage import default_storage
from django.db import transaction
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_http_methods, require_safe

from webapp.jobs.models import Job, Priority
from webapp.jobs.queue import enqueue_job, generate_workspace_path
from webapp.planes.forms import CalibrationForm
from webapp.planes.models import Calibration
from webapp.submissions.permissions import get_current_user


@require_http_methods(["GET", "HEAD", "POST"])
def manage_lenses(request: HttpRequest) -> HttpResponse:
    """List the team's lenses. On POST, store a lens file, or store the photos and enqueue a calibration job."""
    team = get_current_user(request).team
    form = CalibrationForm(*(request.POST, request.FILES) if request.method == "POST" else ())
    if not form.is_valid():
        calibrations = list(team.calibrations.select_related("job").order_by("-pk"))
        context = {
            "form": form,
            "lenses": calibrations,
            "is_calibrating": any(calibration.job and calibration.job.is_unfinished for calibration in calibrations),
        }
        return render(request, "planes/lenses.html", context, status=422 if form.errors else 200)
    cleaned_data, workspace = form.cleaned_data, generate_workspace_path()
    calibration = Calibration(
        team=team, name=cleaned_data["name"], lens=form.lens and form.lens.model_dump(mode="json")
    )
    for index, photo in enumerate(() if form.lens else cleaned_data["photos"]):
        default_storage.save(f"{workspace}/{index}", photo)
        calibration.photos.append(photo.name)
    with transaction.atomic():
        if not form.lens:
            calibration.board = cleaned_data["board"]
            calibration.job = enqueue_job(None, Priority.BULK, task=Job.Task.CALIBRATE, workspace=workspace)
        calibration.save()
    return redirect("lenses")


@require_safe
def download_lens_file(request: HttpRequest, pk: int) -> JsonResponse:
    """Return a calibration's lens parameters as a JSON attachment."""
    lens = get_object_or_404(get_current_user(request).team.calibrations, pk=pk, lens__isnull=False).lens
    disposition = content_disposition_header(True, "lens.json")
    return JsonResponse(lens, json_dumps_params={"indent": 2}, headers={"Content-Disposition": disposition})
