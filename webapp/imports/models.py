"""The model for uploaded import files."""

from django.db import models
from django.urls import reverse

from webapp.accounts.models import Team, User


class Sheet(models.Model):
    """An uploaded CSV, RDB or .xlsx file of sites or readings."""

    class Holds(models.TextChoices):
        SITES = "sites"
        READINGS = "readings"

    team = models.ForeignKey(Team, models.PROTECT, related_name="sheets")
    author = models.ForeignKey(User, models.PROTECT, related_name="+")
    name = models.CharField(max_length=255)
    holds = models.CharField(max_length=16, choices=Holds)  # the content type
    content = models.BinaryField()
    imported = models.PositiveIntegerField(default=0)  # the number of imported rows
    options = models.JSONField(default=dict, blank=True)  # of the last import, with which its page reopens
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("sheet", args=[self.pk])
