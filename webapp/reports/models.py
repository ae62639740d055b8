"""Models for citizens' reports and discarded uploads."""

import math
import secrets
import uuid

from django.db import models
from django.urls import reverse
from django.utils.translation import gettext_lazy as _

from webapp.submissions.models import Submission

GRID_STEP_DEG = 0.005  # of latitude: 556 m


class DepthEstimate(models.TextChoices):
    """A reporter's estimate of the water depth, by body height."""

    ANKLE = "ankle", _("Ankle")
    KNEE = "knee", _("Knee")
    WAIST = "waist", _("Waist")
    CHEST = "chest", _("Chest")


# Used only for the map color and the review priority, and never displayed as a measurement.
ESTIMATE_CM: dict[str, float] = {
    DepthEstimate.ANKLE: 10,
    DepthEstimate.KNEE: 50,
    DepthEstimate.WAIST: 100,
    DepthEstimate.CHEST: 130,
}


def generate_report_key() -> str:
    """Return a random 128-bit key for a private link, as hex."""
    return secrets.token_hex(16)


def snap_to_grid(latitude: float, longitude: float) -> tuple[float, float]:
    """Return the (latitude, longitude) center of the fixed grid cell that contains a location.

    Unlike random noise, this cannot be averaged out over several reports.
    """
    center_latitude = (math.floor(min(latitude, 89.999) / GRID_STEP_DEG) + 0.5) * GRID_STEP_DEG
    longitude_step = 360 / max(math.floor(360 * math.cos(math.radians(center_latitude)) / GRID_STEP_DEG), 1)
    return round(center_latitude, 5), round(
        (math.floor((longitude + 180) % 360 / longitude_step) + 0.5) * longitude_step - 180, 5
    )


class Report(models.Model):
    """The citizen-specific fields of a flood submission."""

    submission = models.OneToOneField(Submission, models.CASCADE, primary_key=True)
    key = models.CharField(
        max_length=32, unique=True, default=generate_report_key
    )  # in the private link; hidden from staff
    public_id = models.UUIDField(unique=True, default=uuid.uuid4)
    exact = models.BooleanField(default=False)  # whether the exact location may be published
    estimate = models.CharField(max_length=8, choices=DepthEstimate, blank=True)  # of the depth, by the reporter
    # Visible only to reviewers, as either may contain a name or an address.
    whereabouts = models.CharField(max_length=200, blank=True)  # the location as free text
    note = models.TextField(blank=True)
    discard_key_hash = models.CharField(max_length=64, blank=True, db_index=True)  # see discard.py

    def __str__(self) -> str:
        return f"report {self.public_id}"

    def get_absolute_url(self) -> str:
        return reverse("own_report", args=[self.key])

    @property
    def estimate_cm(self) -> float | None:
        return ESTIMATE_CM.get(self.estimate)

    def get_public_location(self) -> tuple[float, float] | None:
        """Return the (latitude, longitude) to publish, snapped to the grid unless `exact`, or None if unknown."""
        latitude, longitude = self.submission.latitude, self.submission.longitude
        if latitude is None or longitude is None:
            return None
        return (latitude, longitude) if self.exact else snap_to_grid(latitude, longitude)


class DiscardedKey(models.Model):
    """The tombstone of a discarded report. An upload with the same key is not stored."""

    key_hash = models.CharField(max_length=64, primary_key=True)
    created_at = models.DateTimeField(auto_now_add=True, db_index=True)

    def __str__(self) -> str:
        return f"key discarded at {self.created_at}"
