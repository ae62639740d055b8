"""Jobs, the scheduling state and worker heartbeats."""

from datetime import timedelta

from django.db import models
from django.db.models.functions import Now

# A worker renews its lease and its heartbeat five times in this span. Times come from the database's clock.
LEASE_DURATION = timedelta(seconds=15)
CANCELLED_MESSAGE = "Its batch was cancelled."


class Priority(models.IntegerChoices):
    """A job's scheduling class. A lower value preempts time slices; scheduling.py has each class's share of claims."""

    CITIZEN = 0
    MONITORED = 5  # a live photo from a site with an alert rule
    URGENT = 10  # someone is waiting on an edit
    NORMAL = 20
    SCREENING = 25  # a report that no reviewer has opened yet
    BULK = 30
    RECORDING = 40


class JobQuerySet(models.QuerySet["Job"]):
    def filter_queued(self) -> JobQuerySet:
        """Return the queued jobs, ordered by priority and then by age."""
        return self.filter(state=Job.State.QUEUED).order_by("priority", "pk")

    def filter_unfinished(self) -> JobQuerySet:
        return self.filter(state__in=[Job.State.QUEUED, Job.State.RUNNING])

    def get_latest_measurement_job(self) -> Job:
        """Return the newest job that is not a SCREEN or BOX job."""
        return self.exclude(task__in=[Job.Task.SCREEN, Job.Task.BOX]).latest("pk")

    def filter_ahead_of_job(self, job: Job) -> JobQuerySet:
        """Return the queued jobs that are more urgent than `job`, or equally urgent and older."""
        return self.filter_queued().filter(
            models.Q(priority__lt=job.priority) | models.Q(priority=job.priority, pk__lt=job.pk)
        )


class Job(models.Model):
    """A unit of background work, with its state, lease and checkpoint."""

    class State(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"

    class Task(models.TextChoices):
        MEASURE = "measure"
        TRACK = "track"
        JUDGE = "judge"  # reclassifies a recording with a new baseline or classifier
        TRAIN = "train"
        CALIBRATE = "calibrate"
        REVISE = "revise"  # recomputes a site's readings after its settings changed
        SCREEN = "screen"  # detects the regions to blur in a citizen's photo
        BOX = "box"  # measures the vehicle in a reviewer's bounding box

    task = models.CharField(max_length=16, choices=Task, default=Task.MEASURE)
    submission = models.ForeignKey("submissions.Submission", models.CASCADE, null=True, blank=True, related_name="jobs")
    site = models.ForeignKey("sites.Site", models.CASCADE, null=True, blank=True, related_name="jobs")
    priority = models.SmallIntegerField(choices=Priority)
    tap = models.JSONField(null=True, blank=True)  # a user's point [x, y] or bounding box
    result = models.JSONField(null=True, blank=True)  # of a task that creates no Run
    state = models.CharField(max_length=16, choices=State, default=State.QUEUED)
    attempt = models.PositiveIntegerField(default=0)  # the number of claims so far
    paused_at = models.PositiveIntegerField(default=0)  # an attempt number, not a time: that of the last pause
    excused = models.PositiveIntegerField(default=0)  # attempts since the last pause that are not counted
    progress = models.FloatField(default=0)
    checkpoint = models.JSONField(default=dict, blank=True)  # where the next slice starts
    workspace = models.CharField(max_length=64, blank=True, db_index=True)  # the storage prefix of temporary files
    worker = models.CharField(max_length=200, blank=True)
    lease_until = models.DateTimeField(null=True, blank=True)
    failure = models.TextField(blank=True)
    created_at = models.DateTimeField(auto_now_add=True)
    finished_at = models.DateTimeField(null=True, blank=True)

    objects = JobQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["state", "priority", "id"]), models.Index(fields=["state", "finished_at"])]

    def __str__(self) -> str:
        return f"job {self.pk}"

    @property
    def is_unfinished(self) -> bool:
        return self.state in (Job.State.QUEUED, Job.State.RUNNING)


class RoundRobinState(models.Model):
    """The single row that all workers lock and update when they claim a job."""

    credits = models.JSONField(default=dict)  # keyed by Priority name
    last_site_id = models.BigIntegerField(default=0)  # of the last MONITORED job that was claimed

    def __str__(self) -> str:
        return f"credits {self.credits}"


class WorkerQuerySet(models.QuerySet["Worker"]):
    def filter_alive(self) -> WorkerQuerySet:
        """Return the workers with a recent heartbeat. One in the future predates a clock change, and is ignored."""
        return self.filter(seen_at__gt=Now() - LEASE_DURATION, seen_at__lt=Now() + LEASE_DURATION)

    def filter_by_host(self, host: str) -> WorkerQuerySet:
        return self.filter(name__startswith=f"{host}:")

    def filter_idle(self) -> WorkerQuerySet:
        """Return the live workers that have no running job."""
        return self.filter_alive().exclude(name__in=Job.objects.filter(state=Job.State.RUNNING).values("worker"))


class Worker(models.Model):
    """The heartbeat of a process that has its models loaded. SQLite's transport has no `celery inspect`."""

    name = models.CharField(max_length=200, primary_key=True)
    seen_at = models.DateTimeField()
    versions = models.JSONField()

    objects = WorkerQuerySet.as_manager()

    def __str__(self) -> str:
        return self.name
