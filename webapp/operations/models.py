"""Scheduler heartbeats and dismissed job failures."""

from django.db import models
from django.db.models.functions import Now

from webapp.jobs.models import LEASE_DURATION, Job


class Scheduler(models.Model):
    """The heartbeat of a process that runs maintenance and sends alerts."""

    host = models.CharField(max_length=200, primary_key=True)
    seen_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.host

    @classmethod
    def get_alive(cls) -> models.QuerySet[Scheduler]:
        """Return the schedulers with a recent heartbeat."""
        return cls.objects.filter(seen_at__gt=Now() - LEASE_DURATION, seen_at__lt=Now() + LEASE_DURATION)


class JobDismissal(models.Model):
    """Removes a failed job from the operations page and its metric. The job's submission still shows the failure."""

    job = models.OneToOneField(Job, models.CASCADE, primary_key=True, related_name="dismissal")

    def __str__(self) -> str:
        return f"dismissal of job {self.job_id}"
