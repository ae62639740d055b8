"""Evaluates rules, and opens and ends alerts. The rule's row is locked, so two workers cannot open the same alert."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Now
from django.urls import reverse
from django.utils import timezone

from ml.measurement import Status
from webapp.accounts.models import Role
from webapp.alerts import floods
from webapp.alerts.conditions import CONDITIONS, get_earlier_readings, is_confirmed
from webapp.alerts.delivery import create_deliveries
from webapp.alerts.models import Alert, AlertType, Rule
from webapp.alerts.timeliness import FUTURE_TOLERANCE, MAX_LEAK_UPLOAD_DELAY, MAX_UPLOAD_DELAY, is_timely
from webapp.core.absolute_urls import get_root_url
from webapp.core.unavailability import is_unavailability_error
from webapp.results.serializers import serialize_readings
from webapp.sites.models import Site
from webapp.submissions.models import REJECTED, Origin, Reading, Submission

logger = logging.getLogger(__name__)

MIN_CLEAR_DURATION = timedelta(hours=1)


def evaluate_rules(reading: Reading, **_: Any) -> None:
    """Receive `reading_saved`. Evaluate the rules that apply to `reading`, in the transaction that saved it."""
    submission = reading.submission
    if reading.kind == "flood":
        floods.reconcile_alerts(reading)
    if reading.status == REJECTED:  # a false or misread report must not suppress a real alert
        _filter_open_alerts(Alert.objects.filter(submission=submission)).update(ended_at=Now())
    elif reading.kind == "flood":
        if floods.get_evidence(reading) and is_timely(submission, MAX_UPLOAD_DELAY):
            rules = _get_flood_rules()
            for rule in rules.filter(team=reading.team_id) if reading.team_id else rules:
                with _isolate_failure(rule), transaction.atomic():
                    _evaluate_flood_rule(rule, reading)
    elif reading.site_id and reading.value is not None and is_timely(submission, MAX_LEAK_UPLOAD_DELAY):
        alert_types = [name for name in CONDITIONS if name in reading.plugin.alert_types]
        rules = get_site_rules(reading.team_id, reading.site_id).select_related("site")
        for rule in rules.filter(watch__in=alert_types):
            with _isolate_failure(rule), transaction.atomic():
                if not rule.get_condition_errors() and (
                    rule.watch == AlertType.LEAK or is_timely(submission, MAX_UPLOAD_DELAY)
                ):
                    # Reloaded, as its usage is computed after it is saved.
                    _evaluate_site_rule(rule, Reading.objects.get(pk=reading.pk))


def get_site_rules(team_id: int | None, site_id: int) -> QuerySet[Rule]:
    """Return the active rules for this site and for all of the team's sites, in the order in which they are locked."""
    return Rule.objects.filter(Q(site=site_id) | Q(site=None), team=team_id, active=True).order_by("pk")


def evaluate_camera_rules() -> None:
    """Open or end the alerts for cameras that send no photos. Use arrival times, as a camera's clock may be wrong."""
    arrivals = Submission.objects.filter(site=OuterRef("site"), sheet=None).order_by("-created_at")
    rules = Rule.objects.filter(watch=AlertType.SILENT, active=True).select_related("site")
    for rule in rules.annotate(
        arrival=Subquery(arrivals.values("created_at")[:1]),
        is_open=Exists(_filter_open_alerts(Alert.objects.filter(rule=OuterRef("pk")))),
    ):
        with _isolate_failure(rule):
            if rule.get_condition_errors():
                continue
            last_activity_time = max(rule.arrival or rule.changed_at, rule.changed_at)
            is_silent = timezone.now() - last_activity_time > timedelta(hours=rule.hours or 0)
            if is_silent != rule.is_open:
                with transaction.atomic():
                    if not (open_alert := _lock_open_alert(rule, rule.site)) and is_silent:
                        raise_alert(rule, f"No photo has come from {rule.site} for {rule.hours:g} h.", rule.site)
                    elif open_alert and not is_silent:
                        _end_alert(open_alert)


def watch_pending_floods() -> None:
    """Evaluate reports that can become alerts without changing: by a late measurement, or by another's support."""
    for rule in _get_flood_rules():
        with _isolate_failure(rule):
            for pk in [] if rule.get_condition_errors() else floods.find_unannounced_reports(rule):
                with transaction.atomic():
                    Submission.objects.select_for_update().filter(pk=pk).first()  # same lock order as `evaluate_rules`
                    if reading := Reading.objects.filter(pk=pk).first():
                        _evaluate_flood_rule(rule, reading)


def _get_flood_rules() -> QuerySet[Rule]:
    """Return the active flood rules whose authors may still see citizens' reports."""
    rules = Rule.objects.filter(active=True, watch=AlertType.FLOOD, author__is_active=True)
    return rules.exclude(author__role=Role.ANALYST).order_by("pk")


@contextmanager
def _isolate_failure(rule: Rule) -> Iterator[None]:
    """Record an exception in `rule.has_failed`, so that the reading is still saved and other rules still run."""
    has_failed = False
    try:
        yield
    except Exception as error:
        if is_unavailability_error(error):
            raise
        has_failed = True
        if not rule.has_failed:
            logger.exception("Rule %d could not be evaluated", rule.pk)
    if has_failed != rule.has_failed:
        Rule.objects.filter(pk=rule.pk).update(has_failed=has_failed)


@transaction.atomic
def raise_alert(
    rule: Rule,
    text: str,
    site: Site | None,
    reading: Reading | None = None,
    *,
    is_test: bool = False,
    flood: floods.Announcement | None = None,
) -> Alert:
    """Create an alert with the message `text`, queue its deliveries, and return it. A test alert ends immediately."""
    alert = Alert(rule=rule, site=site, submission=reading.submission if reading else None)
    alert.last_at, alert.ended_at = (
        reading.listed_at if reading else timezone.now(),
        timezone.now() if is_test else None,
    )
    result: Any = reading and serialize_readings(Reading.objects.filter(pk=reading.pk), get_root_url())[0]
    if reading and reading.submission.origin == Origin.CITIZEN:  # a sent message cannot be deleted later
        latitude, longitude = reading.submission.report.get_public_location() or (None, None)
        result |= {"latitude": latitude, "longitude": longitude}
    if flood and reading:
        alert.latitude, alert.longitude = reading.latitude, reading.longitude
        alert.depth_cm, alert.estimate_cm = flood.evidence.depth_cm, flood.evidence.estimate_cm
    alert.message = {
        "id": str(alert.pk),
        "type": "test" if is_test else rule.watch,
        "timestamp": timezone.now().isoformat(timespec="seconds"),
        "text": text,
        "rule": {"id": rule.pk, "name": rule.name},
        "site": site and {"id": site.pk, "name": site.name},
        "reading": result,
        "flood": flood and flood.payload,
        "page": result["page"] if result else get_root_url() + (site.get_absolute_url() if site else reverse("alerts")),
    }
    alert.save(force_insert=True)
    create_deliveries(alert)
    return alert


def _evaluate_flood_rule(rule: Rule, reading: Reading) -> None:
    """Raise an alert if `reading` is at a new location or markedly deeper, and extend the nearby alerts."""
    if rule.get_condition_errors() or not (evidence := floods.get_evidence_for_rule(rule, reading)):
        return
    _lock_rule(rule)
    nearby_alerts = floods.select_nearby_alerts(floods.get_recent_alerts(rule, reading), reading)
    if evidence.exceeds_all(nearby_alerts):
        announcement = floods.create_announcement(reading, evidence, nearby_alerts)
        raise_alert(rule, announcement.text, None, reading, flood=announcement)
    for alert in nearby_alerts:
        # An alert for water that has since fallen expires, so that a second peak is announced.
        if not alert.ended_at and evidence.max_cm > floods.get_announced_cm(alert) - floods.ESCALATION_STEP_CM:
            _extend_alert(alert, reading.listed_at)


def _evaluate_site_rule(rule: Rule, reading: Reading) -> None:
    """Open, extend or end the rule's alert for the reading's site.

    An uncertain reading opens an alert only if the previous reading also met the condition.
    """
    # A reading that is dated in the future is not evidence of the present level.
    newer_readings = Reading.objects.filter(
        site=reading.site_id, listed_at__gt=reading.listed_at, listed_at__lte=timezone.now()
    )
    if newer_readings.filter(status=Status.MEASURED, taken_at__isnull=False, unit=reading.unit, flag="").exists():
        return  # a newer reading has already been evaluated
    result, open_alert = CONDITIONS[rule.watch](rule, reading), _lock_open_alert(rule, reading.site)
    if open_alert and result.message:
        _extend_alert(open_alert, reading.listed_at)
    elif open_alert and result.is_cleared and is_confirmed(reading):
        # If the only reading that met the condition was corrected, the alert was a false positive.
        is_false_positive = open_alert.submission_id == reading.pk and open_alert.last_at == reading.listed_at
        if is_false_positive or reading.listed_at - open_alert.last_at >= MIN_CLEAR_DURATION:
            _end_alert(open_alert)
    elif not open_alert and result.message and not _has_alert_for_reading(rule, reading):
        previous_reading = get_earlier_readings(reading).filter(unit=reading.unit).first()
        if (is_confirmed(reading) and not result.is_uncertain) or (
            previous_reading and CONDITIONS[rule.watch](rule, previous_reading).message
        ):
            warning = "" if is_confirmed(reading) else f" The reading is unsure: {reading.reason}"
            raise_alert(rule, result.message + warning, reading.site, reading)


def _has_alert_for_reading(rule: Rule, reading: Reading) -> bool:
    return rule.alerts.filter(submission=reading.pk).exists()


def _filter_open_alerts(alerts: QuerySet[Alert]) -> QuerySet[Alert]:
    return alerts.filter(ended_at=None)


def _lock_rule(rule: Rule) -> None:
    Rule.objects.select_for_update(no_key=True).filter(pk=rule.pk).first()


def _lock_open_alert(rule: Rule, site: Site | None) -> Alert | None:
    """Lock `rule`, and return its open alert for `site`, or None. Reset a `last_at` that is in the future."""
    _lock_rule(rule)
    open_alert, now = _filter_open_alerts(rule.alerts.filter(site=site)).first(), timezone.now()
    if open_alert and open_alert.last_at > now + FUTURE_TOLERANCE:  # no reading could end it until that date
        open_alert.last_at = min(open_alert.raised_at, now)
        open_alert.save(update_fields=["last_at"])
    return open_alert


def _extend_alert(alert: Alert, time: datetime) -> None:
    """Advance the alert's `last_at` to `time`, unless it is already later."""
    Alert.objects.filter(pk=alert.pk, last_at__lt=time).update(last_at=time)


def _end_alert(alert: Alert) -> None:
    Alert.objects.filter(pk=alert.pk).update(ended_at=Now())


def end_inactive_flood_alerts() -> None:
    """End the flood alerts that no report has extended within the inactivity timeout and the upload delay."""
    expired = Alert.objects.filter(
        rule__watch=AlertType.FLOOD, last_at__lt=Now() - floods.FLOOD_INACTIVITY_TIMEOUT - MAX_UPLOAD_DELAY
    )
    _filter_open_alerts(expired).update(ended_at=Now())
