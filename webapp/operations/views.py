"""The operations page. It shows no file or site names, because an admin may not see other teams' uploads."""

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.db.models import F
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from webapp.jobs.broker import wake_worker
from webapp.jobs.models import Job, Worker
from webapp.jobs.queue import MAX_ATTEMPTS_MESSAGE, generate_workspace_path
from webapp.operations.metrics import collect_counts, get_failed_jobs, get_queue_stats
from webapp.operations.models import JobDismissal

PAGE_SIZE = 30


@require_http_methods(["GET", "HEAD", "POST"])
def show_operations(request: HttpRequest) -> HttpResponse:
    """Render the queue, the workers and the failed jobs. On POST, retry or dismiss failed jobs. Admins only."""
    if not request.user.is_staff:
        raise PermissionDenied
    if "dismiss" in request.POST:
        messages.success(request, f"{_dismiss_jobs(request.POST['dismiss'].split(','))} dismissed.")
        return redirect(request.get_full_path())
    if request.method == "POST":
        retry_target = request.POST.get("retry", "")
        filters = (
            {"pk": int(retry_target[:18])}
            if retry_target.isdecimal()
            else {"failure": MAX_ATTEMPTS_MESSAGE if retry_target == "all" else ""}
        )
        messages.success(request, f"{sum(map(_retry_job, get_failed_jobs().filter(**filters)))} back in the queue.")
        wake_worker()
        return redirect(request.get_full_path())
    running_job_by_worker = {job.worker: job for job in Job.objects.filter(state=Job.State.RUNNING)}
    failures = get_failed_jobs().select_related("submission__team").order_by("-pk")
    context = {
        "queue_stats": get_queue_stats(),
        "counts": {name: count for name, (_, count) in collect_counts().items()},
        "workers": [
            (worker, running_job_by_worker.get(worker.name))
            for worker in Worker.objects.filter_alive().order_by("name")
        ],
        "page": Paginator(failures, PAGE_SIZE).get_page(request.GET.get("page")),
        "interrupted_count": failures.filter(failure=MAX_ATTEMPTS_MESSAGE).count(),
    }
    return render(request, "operations/dashboard.html", context)


def _dismiss_jobs(job_ids: list[str]) -> int:
    """Dismiss the failed jobs among `job_ids`, and return their count."""
    jobs = get_failed_jobs().filter(pk__in=[int(job_id[:18]) for job_id in job_ids[:PAGE_SIZE] if job_id.isdecimal()])
    return len(JobDismissal.objects.bulk_create([JobDismissal(job=job) for job in jobs], ignore_conflicts=True))


def _retry_job(job: Job) -> int:
    """Requeue a failed `job` with a full retry budget. Return 1 if it was requeued, and otherwise 0."""
    if job.task == Job.Task.CALIBRATE:
        return 0  # its photos were deleted with its workspace
    reset_fields = (
        {"workspace": generate_workspace_path(), "checkpoint": {}, "progress": 0} if job.task == Job.Task.TRACK else {}
    )
    still_failed = Job.objects.filter(pk=job.pk, state=Job.State.FAILED)
    return still_failed.update(
        state=Job.State.QUEUED, excused=F("attempt") - F("paused_at"), failure="", finished_at=None, **reset_fields
    )
