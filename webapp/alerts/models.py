"""Alert rules, the alerts that they raise, and their deliveries."""

import base64
import math
import secrets
import uuid
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import models
from django.urls import reverse

from ml.errors import BadInputError
from webapp.accounts.models import Role, Team, User
from webapp.alerts.webhook import validate_webhook_url
from webapp.core.validation import build_range_validators
from webapp.options.time_zones import get_town_zone
from webapp.sites.models import Site
from webapp.submissions.models import Submission

MAX_EMAILS = 20


class AlertType(models.TextChoices):
    """The type of condition that a rule evaluates."""

    FLOOD = "flood", "A flood in an area"
    ABOVE = "above", "A level above"
    BELOW = "below", "A level below"
    RISE = "rise", "A fast rise"
    LEAK = "leak", "A meter that suggests a leak"
    FISH = "fish", "Abnormal fish"
    SILENT = "silent", "A camera gone silent"


class AlertQuantity(models.TextChoices):
    """The Reading field that a level rule compares with its threshold."""

    READING = "value", "The reading"
    ELEVATION = "elevation", "The elevation"
    DISCHARGE = "discharge", "The discharge"


LEVEL_ALERT_TYPES = (AlertType.ABOVE, AlertType.BELOW, AlertType.RISE)
REQUIRED_FIELDS: dict[str, tuple[str, ...]] = {
    AlertType.FLOOD: ("threshold",),  # an empty `area` is the whole town
    AlertType.ABOVE: ("site", "threshold"),
    AlertType.BELOW: ("site", "threshold"),
    AlertType.RISE: ("site", "threshold", "hours"),
    AlertType.LEAK: (),
    AlertType.FISH: (),
    AlertType.SILENT: ("site", "hours"),
}


def generate_webhook_secret() -> str:
    """Return a random signing secret in the Standard Webhooks format."""
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


class RuleQuerySet(models.QuerySet["Rule"]):
    def filter_visible_to(self, user: User) -> RuleQuerySet:
        """Return the team's rules. Analysts see no flood rules, as their alerts expose unreviewed reports."""
        team_rules = self.filter(team=user.team)
        return team_rules.exclude(watch=AlertType.FLOOD) if user.role == Role.ANALYST else team_rules


class Rule(models.Model):
    """A team's alert condition, and the recipients to notify when it is met."""

    team = models.ForeignKey(Team, models.PROTECT, related_name="rules")
    author = models.ForeignKey(User, models.PROTECT, related_name="+")
    name = models.CharField(max_length=200)
    watch = models.CharField(max_length=16, choices=AlertType)  # the alert type
    site = models.ForeignKey(Site, models.CASCADE, null=True, blank=True, related_name="rules")
    quantity = models.CharField(max_length=16, choices=AlertQuantity, default=AlertQuantity.READING)
    threshold = models.FloatField(null=True, blank=True, validators=build_range_validators(-1e15, 1e15))
    hours = models.FloatField(null=True, blank=True, validators=build_range_validators(0.01, 24 * 366))
    area = models.JSONField(default=list, blank=True)  # polygon vertices, each [longitude, latitude]
    emails = models.JSONField(default=list, blank=True)
    webhook = models.CharField(max_length=500, blank=True)
    secret = models.CharField(max_length=64, default=generate_webhook_secret)
    active = models.BooleanField(default=True)
    changed_at = models.DateTimeField(auto_now=True)
    has_failed = models.BooleanField(default=False, editable=False)  # its last evaluation raised an exception

    objects = RuleQuerySet.as_manager()

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("rule", args=[self.pk])

    def clean(self) -> None:
        """Raise ValidationError for an invalid condition, quantity or recipient, or an unauthorized author."""
        if self.watch == AlertType.FLOOD and self.author.role == Role.ANALYST:
            raise ValidationError("Only a reviewer can be told of citizens' reports.")
        errors = self.get_condition_errors() | self.get_recipient_errors()
        version = self.site.get_latest_version() if self.site else None
        if quantity_error := self.get_quantity_error(version.settings if version else {}):
            errors["quantity"] = quantity_error
        if errors:
            raise ValidationError(errors)

    def get_condition_errors(self) -> dict[str, str]:
        """Return, by field, why the condition cannot be evaluated. Fields that `watch` does not use are ignored."""
        required_fields = REQUIRED_FIELDS[self.watch]
        errors = {name: "This alert needs it." for name in required_fields if getattr(self, name) in (None, [])}
        for name in ("threshold", "hours"):
            is_used = name in required_fields or (name, self.watch) == ("threshold", AlertType.LEAK)
            if is_used and (value := getattr(self, name)) is not None and not math.isfinite(value):
                errors[name] = "It must be a finite number."
        if self.area and not _encloses_area(self.area):
            errors["area"] = "An area has at least 3 corners, which are not all on one line."
        if self.site and self.watch not in self.site.plugin.alert_types:
            errors["site"] = f"This alert can't watch a {self.site.kind}."
        if (
            self.watch in (AlertType.RISE, AlertType.LEAK, AlertType.FLOOD)
            and self.threshold is not None
            and self.threshold <= 0
        ):
            errors["threshold"] = "It must be more than 0."
        return errors

    def get_recipient_errors(self) -> dict[str, str]:
        """Return, by field, why the e-mail addresses or the webhook URL cannot be used."""
        errors = {}
        if self.emails and not settings.CAN_EMAIL:
            errors["emails"] = "This server sends no e-mail until its operator sets WATERLINE_EMAIL_URL."
        if len(self.emails) > MAX_EMAILS:
            errors["emails"] = f"Give at most {MAX_EMAILS}."
        for address in self.emails:
            try:
                validate_email(address)
            except ValidationError:
                errors["emails"] = f"{address} is not an e-mail address."
        try:
            if self.webhook:
                validate_webhook_url(self.webhook)
        except BadInputError as error:
            errors["webhook"] = str(error)
        return errors

    def get_quantity_error(self, site_settings: dict[str, Any]) -> str:
        """Return what `site_settings` lacks for `quantity` to be computed, or an empty string."""
        if self.quantity == AlertQuantity.READING:
            return ""
        if self.quantity == AlertQuantity.DISCHARGE:
            return "" if site_settings.get("rating") else "The site has no rating table."
        has_datum = any(staff["base_elevation"] is not None for staff in site_settings.get("staffs", []))
        return "" if has_datum else "The site has no staff with an elevation."


def _encloses_area(corners: list[list[float]]) -> bool:
    """Return whether `corners` are finite and not all collinear."""
    points = np.array(corners, float)
    return bool(np.isfinite(points).all() and np.linalg.matrix_rank(points - points[0], tol=1e-9) == 2)


class Alert(models.Model):
    """One period during which a rule's condition holds. Notifications are sent when it starts."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    rule = models.ForeignKey(Rule, models.CASCADE, related_name="alerts")
    site = models.ForeignKey(Site, models.CASCADE, null=True, blank=True, related_name="+")
    # Deleting a report also deletes the alerts that describe it.
    submission = models.ForeignKey(Submission, models.CASCADE, null=True, blank=True, related_name="+")
    message = models.JSONField()
    raised_at = models.DateTimeField(auto_now_add=True)
    last_at = models.DateTimeField()  # the time of the latest reading that met the condition
    ended_at = models.DateTimeField(null=True, blank=True)
    # What a flood alert has announced, which later reports are compared with. The exact location is never sent.
    latitude = models.FloatField(null=True, blank=True)
    longitude = models.FloatField(null=True, blank=True)
    depth_cm = models.FloatField(null=True, blank=True)
    estimate_cm = models.FloatField(null=True, blank=True)

    class Meta:
        indexes = [models.Index(fields=["rule", "site", "ended_at"]), models.Index(fields=["rule", "last_at"])]

    def __str__(self) -> str:
        return str(self.message["text"])

    @property
    def zone(self) -> ZoneInfo:
        return self.site.zone if self.site else get_town_zone()


class Delivery(models.Model):
    """One alert's notification to one recipient.

    It is created in the transaction that saves the reading, so a crash cannot lose it (transactional outbox).
    """

    alert = models.ForeignKey(Alert, models.CASCADE, related_name="deliveries")
    email = models.EmailField(blank=True)  # empty for the webhook
    attempts = models.PositiveIntegerField(default=0)
    # None once it is sent or has exhausted its attempts.
    due_at = models.DateTimeField(null=True, blank=True, db_index=True)
    sent_at = models.DateTimeField(null=True, blank=True)
    failure = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.email or "the webhook"
