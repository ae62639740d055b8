"""Views that train a tank site's classifier and export its site file."""

from django.db import transaction
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_POST, require_safe

from webapp.jobs.models import Job, Priority
from webapp.jobs.queue import enqueue_job
from webapp.submissions.permissions import get_current_user, get_team_site
from webapp.tanks.baselines import get_baseline_and_classifier, get_current_settings, reclassify_recordings


@require_POST
@transaction.atomic
def start_training(request: HttpRequest, pk: int) -> HttpResponse:
    """Enqueue a training job unless one is queued. With `stop` in the POST data, disable the classifier instead."""
    site = get_team_site(request, pk, kind="tank")
    if "stop" in request.POST:
        site.trainings.update(in_use=False)
        reclassify_recordings(site)
    elif not site.trainings.filter(job__state=Job.State.QUEUED).exists():
        site.trainings.create(
            author=get_current_user(request), job=enqueue_job(None, Priority.BULK, task=Job.Task.TRAIN)
        )
    return redirect(site)


@require_safe
def download_site_file(request: HttpRequest, pk: int) -> JsonResponse:
    """Return the site file with its baseline and classifier, so that `measure` classifies as the site does."""
    site = get_team_site(request, pk, kind="tank")
    settings = get_current_settings(site).model_copy(update=get_baseline_and_classifier(site))
    disposition = content_disposition_header(True, "site.json")
    return JsonResponse(
        settings.model_dump(mode="json", exclude_none=True), headers={"Content-Disposition": disposition}
    )
