"""Models for blind labeling studies."""

from django.db import models
from django.urls import reverse

from webapp.accounts.models import User
from webapp.core.models import AppendOnly
from webapp.submissions.models import Submission


class Study(models.Model):
    """A set of flood photos, and the participants who label them independently."""

    name = models.CharField(max_length=100)
    owner = models.ForeignKey(User, models.PROTECT, related_name="+")
    people = models.ManyToManyField(User, related_name="studies")  # the participants
    # Participants who have seen the results, and so can no longer change a label.
    unblinded_people = models.ManyToManyField(User, related_name="+", blank=True)
    photos = models.ManyToManyField(Submission, related_name="+")
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("study", args=[self.pk])


class Label(AppendOnly):
    """One participant's depth for one photo. Only their latest counts, and it does not change the reading."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="labels")
    submission = models.ForeignKey(Submission, models.CASCADE, related_name="+")
    person = models.ForeignKey(User, models.PROTECT, related_name="+")
    body = models.CharField(max_length=16, blank=True)  # the vehicle's body type
    depth_cm = models.FloatField(null=True, blank=True)  # None: the participant could not determine it

    def __str__(self) -> str:
        return f"{self.depth_cm} cm by {self.person}"
