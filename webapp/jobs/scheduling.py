"""Selects the next job by smooth weighted round-robin over the priority classes, so that no class starves."""

from django.db.models import Count

from webapp.jobs.models import Job, Priority, RoundRobinState

# While several classes have queued jobs, each gets a share of the claims in proportion to its weight. The first two
# outweigh the rest together, so a job that arrives in either is claimed within a few jobs.
WEIGHTS: dict[int, int] = {
    Priority.MONITORED: 32,
    Priority.URGENT: 32,
    Priority.CITIZEN: 16,
    Priority.NORMAL: 6,
    Priority.SCREENING: 2,
    Priority.BULK: 2,
    Priority.RECORDING: 1,
}


def select_next_job(state: RoundRobinState) -> Job | None:
    """Return the queued job to claim next, and update `state` in memory. Within a class the oldest job is first."""
    queued = Job.objects.filter_queued()
    # A class with an empty queue loses its credit.
    credits = {
        priority: state.credits.get(priority.name, 0) + WEIGHTS[priority]
        for priority in Priority
        if queued.filter(priority=priority).exists()
    }
    if not credits:
        return None
    selected = max(credits, key=credits.__getitem__)
    credits[selected] -= sum(WEIGHTS[priority] for priority in credits)
    state.credits = {priority.name: credit for priority, credit in credits.items()}
    if selected == Priority.MONITORED:
        return _select_monitored_job(state)
    return queued.filter(priority=selected).first()


def _select_monitored_job(state: RoundRobinState) -> Job | None:
    """Rotate through the sites, so that one camera's backlog does not delay another camera."""
    jobs = Job.objects.filter_queued().filter(priority=Priority.MONITORED).select_related("submission")
    jobs = jobs.order_by("submission__site", "pk")
    # A photo that has since been removed from its site would never be reached by the rotation.
    if job := jobs.filter(submission__site=None).first():
        return job
    job = jobs.filter(submission__site__gt=state.last_site_id).first() or jobs.first()
    if job and job.submission:
        state.last_site_id = job.submission.site_id or 0
    return job


def estimate_jobs_ahead(job: Job) -> int:
    """Return the approximate number of queued jobs that will be claimed before `job`."""
    queued = Job.objects.filter_queued()
    class_index = queued.filter(priority=job.priority, pk__lt=job.pk).count()
    other_counts = queued.exclude(priority=job.priority).order_by().values_list("priority").annotate(Count("pk"))
    return class_index + sum(
        min(job_count, (class_index + 1) * WEIGHTS[priority] // WEIGHTS[job.priority])
        for priority, job_count in other_counts
    )
