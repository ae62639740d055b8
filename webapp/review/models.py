"""Models for review decisions and unsaved drafts."""

from django.db import models
from django.utils.translation import gettext_lazy as _

from webapp.accounts.models import User
from webapp.core.models import AppendOnly
from webapp.jobs.models import Job
from webapp.submissions.models import Run, Submission


def get_detected_blurs(submission: Submission) -> list[list[float]] | None:
    """Return the boxes that screening found, or None while there is no screened picture to publish."""
    job = submission.jobs.filter(task=Job.Task.SCREEN, state=Job.State.DONE).order_by("pk").last()
    return job.result if job and submission.photo.working_copy else None


def merge_blurs(blurs: list[list[float]], additional_blurs: list[list[float]]) -> list[list[float]]:
    """Return `blurs`, followed by those of `additional_blurs` that it lacks."""
    return [*blurs, *(box for box in additional_blurs if box not in blurs)]


class RejectionReason(models.TextChoices):
    """Reasons for a rejection. Reporters see the labels, so none asks for another photo."""

    NOT_SHOWN = "not_shown", _("It does not show what was reported")
    ELSEWHERE = "elsewhere", _("It is from another place or time")
    DUPLICATE = "duplicate", _("It was already reported")
    PRIVATE = "private", _("It shows something private or offensive")
    UNUSABLE = "unusable", _("It could not be checked")


class Review(AppendOnly):
    """One reviewer action. An acceptance, correction or rejection is complete, so undo reverts to `replaces`."""

    class Decision(models.TextChoices):
        ACCEPTED = "accepted"
        CORRECTED = "corrected"  # accepted with a correction
        REJECTED = "rejected"
        IMPORTED = "imported"  # imported from a file, with no photo to verify
        # These are audit records only.
        UNDONE = "undone"
        RECEDED = "receded", "Marked as receded"
        STANDING = "standing", "Marked as not receded"

    ACCEPTING_DECISIONS = (Decision.ACCEPTED, Decision.CORRECTED)
    DECIDING = (*ACCEPTING_DECISIONS, Decision.REJECTED)

    submission = models.ForeignKey(Submission, models.CASCADE, related_name="reviews")
    run = models.ForeignKey(Run, models.RESTRICT, null=True, blank=True)  # the run that the reviewer saw
    replaces = models.ForeignKey("self", models.RESTRICT, null=True, blank=True, related_name="+")
    reviewer = models.ForeignKey(User, models.PROTECT)
    decision = models.CharField(max_length=16, choices=Decision)
    reason = models.CharField(max_length=16, choices=RejectionReason, blank=True)
    comment = models.TextField(blank=True)  # visible only to staff
    # A correction: the observation as edited, if it was, and the measurement that follows.
    observation = models.JSONField(null=True, blank=True)
    measurement = models.JSONField(null=True, blank=True)
    shows_picture = models.BooleanField(default=False)  # whether the blurred photo is public
    blurs = models.JSONField(default=list, blank=True)  # boxes, in fractions of the photo's width and height
    publish_requested = models.BooleanField(null=True, blank=True)  # False: withheld. None: no choice was made
    is_screened = models.BooleanField(default=False)  # whether `blurs` accounts for the screening result
    correction = models.JSONField(default=dict, blank=True)  # the draft's, so that undoing can restore it
    request_hash = models.CharField(max_length=64, blank=True)  # identifies a repeated POST

    def __str__(self) -> str:
        return f"{self.decision} by {self.reviewer}"

    @property
    def is_accepted(self) -> bool:
        return self.decision in self.ACCEPTING_DECISIONS

    @property
    def is_corrected(self) -> bool:
        return self.decision == self.Decision.CORRECTED

    @property
    def is_rejected(self) -> bool:
        return self.decision == self.Decision.REJECTED

    @property
    def awaits_screening(self) -> bool:
        return self.is_accepted and bool(self.publish_requested) and not self.is_screened

    def apply_screening(self) -> None:
        """Publish a picture that was requested before screening ended. The caller locks the submission.

        This is the only update of a stored review: it fills in the columns that were deferred.
        """
        if self.awaits_screening and (detected_blurs := get_detected_blurs(self.submission)) is not None:
            self.blurs, self.is_screened, self.shows_picture = merge_blurs(detected_blurs, self.blurs), True, True
            Review.objects.filter(pk=self.pk).update(blurs=self.blurs, is_screened=True, shows_picture=True)


class ReviewDraft(models.Model):
    """One reviewer's edits of a submission that no decision has saved yet."""

    submission = models.ForeignKey(Submission, models.CASCADE, related_name="drafts", db_index=False)
    reviewer = models.ForeignKey(User, models.CASCADE, related_name="+")
    added_blurs = models.JSONField(default=list, blank=True)
    removed_blurs = models.JSONField(default=list, blank=True)
    publish = models.BooleanField(null=True, blank=True)  # None: unchanged
    # The edited fields of `CorrectionForm`, and the `observation_hash` that they refer to.
    correction = models.JSONField(default=dict, blank=True)
    comment = models.TextField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["submission", "reviewer"], name="unique_review_draft")]

    def __str__(self) -> str:
        return f"draft by {self.reviewer}"

    @property
    def is_empty(self) -> bool:
        return self.publish is None and not (self.added_blurs or self.removed_blurs or self.correction or self.comment)
