"""Models for a batch upload and its files."""

from django.db import models
from django.urls import reverse

from webapp.accounts.models import Team, User
from webapp.sites.models import Site
from webapp.submissions.models import Submission


class Batch(models.Model):
    """A set of photos that were uploaded together, such as a directory."""

    team = models.ForeignKey(Team, models.PROTECT, related_name="batches")
    author = models.ForeignKey(User, models.SET_NULL, null=True, blank=True, related_name="+")
    name = models.CharField(max_length=200)
    kind = models.CharField(max_length=16, blank=True)  # the kind of all its photos, if the uploader specified one
    site = models.ForeignKey(Site, models.PROTECT, null=True, blank=True, related_name="+")
    cancelled = models.BooleanField(default=False)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("batch", args=[self.pk])


class Item(models.Model):
    """One uploaded file of a batch. Two copies of a photo are two items that share one submission."""

    batch = models.ForeignKey(Batch, models.CASCADE, related_name="items")
    path = models.CharField(max_length=500)
    size = models.PositiveBigIntegerField()
    submission = models.ForeignKey(Submission, models.CASCADE, null=True, blank=True, related_name="+")
    # Why no submission was created, or why the existing submission was not moved.
    failure = models.TextField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["batch", "path", "size"], name="a_file_once_in_a_batch")]

    def __str__(self) -> str:
        return self.path
