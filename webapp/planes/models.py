"""The model for a lens calibration."""

from django.db import models

from webapp.accounts.models import Team
from webapp.jobs.models import Job


class Calibration(models.Model):
    """A team's lens parameters, fitted by a job or uploaded as a file. A site that selects them stores a copy."""

    team = models.ForeignKey(Team, models.PROTECT, related_name="calibrations")
    name = models.CharField(max_length=200)
    board = models.CharField(max_length=8, blank=True)  # the chessboard's inner corners, such as "9x6"
    photos = models.JSONField(default=list, blank=True)  # file names only; the files are deleted when the job ends
    job = models.OneToOneField(Job, models.PROTECT, null=True, blank=True)
    lens = models.JSONField(null=True, blank=True)
    left_out = models.JSONField(default=list, blank=True)  # "name: reason" for each photo that the fit excluded
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name
