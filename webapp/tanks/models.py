"""Models for resumable video uploads and for classifier training runs."""

import uuid

from django.db import models

from webapp.accounts.models import User
from webapp.jobs.models import Job
from webapp.sites.models import Site


class Upload(models.Model):
    """A resumable video upload. The length of its file is the only record of the number of bytes received."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    author = models.ForeignKey(User, models.CASCADE)
    name = models.CharField(max_length=255)
    size = models.PositiveBigIntegerField()  # the declared total, in bytes
    fingerprint = models.CharField(max_length=64)  # computed by the client, to resume an interrupted upload
    touched_at = models.DateTimeField(auto_now=True, db_index=True)  # when the last chunk was received

    def __str__(self) -> str:
        return self.name

    @property
    def stored_name(self) -> str:
        return f"originals/clips/{self.pk}"


class Training(models.Model):
    """A training run of a site's behavior classifier. The site uses the latest run that produced a classifier."""

    site = models.ForeignKey(Site, models.CASCADE, related_name="trainings")
    author = models.ForeignKey(User, models.PROTECT, related_name="+")
    job = models.OneToOneField(Job, models.PROTECT)
    classifier = models.JSONField(null=True, blank=True)
    report = models.JSONField(null=True, blank=True)  # evaluation results and feature weights
    in_use = models.BooleanField(default=True)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"training {self.pk}"
