"""Compares a flood report with what a rule has already announced for its location, and describes it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone

from ml.measurement import Status
from webapp.alerts.conditions import is_confirmed
from webapp.alerts.models import Alert, AlertType, Rule
from webapp.alerts.timeliness import MAX_UPLOAD_DELAY, is_timely
from webapp.core.geodesy import METERS_PER_DEGREE, compute_distance_m
from webapp.reports.models import Report
from webapp.review.models import Review
from webapp.submissions.models import NO_RESULT, REJECTED, Reading
from webapp.submissions.spatial_filters import filter_by_area

FLOOD_INACTIVITY_TIMEOUT = timedelta(hours=6)
LOCATION_RADIUS_M = 75  # more than a phone's position error, and less than most city blocks
ESCALATION_STEP_CM = 20  # about the width of a typical 90% interval, so that noise alone does not repeat an alert
MEASUREMENT_TIMEOUT = timedelta(seconds=20)  # an estimate waits this long for the photo's measurement
_RADIUS_DEG = LOCATION_RADIUS_M / METERS_PER_DEGREE  # of latitude


@dataclass(frozen=True)
class Evidence:
    """A report's measured depth and its reporter's estimate. It is falsy if it has neither."""

    depth_cm: float | None = None
    estimate_cm: float | None = None

    def __bool__(self) -> bool:
        return self.depth_cm is not None or self.estimate_cm is not None

    @property
    def max_cm(self) -> float:
        """Return the greater of the depth and the estimate, or -inf if both are None."""
        return max((value for value in (self.depth_cm, self.estimate_cm) if value is not None), default=-math.inf)

    def exceeds_all(self, alerts: list[Alert]) -> bool:
        """Return whether the depth or the estimate exceeds each of `alerts` by at least ESCALATION_STEP_CM.

        The depth is compared only with measured depths, so an earlier estimate never suppresses a measurement.
        """
        return self.is_new_depth(alerts) or (
            self.estimate_cm is not None
            and all(self.estimate_cm >= get_announced_cm(alert) + ESCALATION_STEP_CM for alert in alerts)
        )

    def is_new_depth(self, alerts: list[Alert]) -> bool:
        """Return whether the depth exceeds each alert's measured depth by at least ESCALATION_STEP_CM."""
        return self.depth_cm is not None and all(
            alert.depth_cm is None or self.depth_cm >= alert.depth_cm + ESCALATION_STEP_CM for alert in alerts
        )


@dataclass(frozen=True)
class Announcement:
    """The content of a flood alert."""

    evidence: Evidence
    text: str
    payload: dict[str, Any]  # the message's `flood` field


def get_announced_cm(alert: Alert) -> float:
    """Return the greater of the alert's depth and estimate, in cm, or -inf if it has neither."""
    return Evidence(alert.depth_cm, alert.estimate_cm).max_cm


def get_evidence(reading: Reading) -> Evidence:
    """Return the depth, and the estimate if the depth is missing, unsure or contradicted by it."""
    if reading.status == REJECTED or reading.receded_at or (reading.latitude is None and not _get_street(reading)):
        return Evidence()
    if (
        reading.status == NO_RESULT
        and timedelta() <= timezone.now() - reading.submission.created_at < MEASUREMENT_TIMEOUT
    ):
        return Evidence()
    report = _get_report(reading)
    uses_estimate = reading.decision != Review.Decision.CORRECTED and reading.is_uncertain
    return Evidence(reading.value, report.estimate_cm if report and uses_estimate else None)


def get_evidence_for_rule(rule: Rule, reading: Reading) -> Evidence:
    """Return the reading's evidence that is inside the rule's area and over its threshold.

    An unconfirmed depth is dropped unless the reporter's estimate, or another recent reading in the area, is also over
    the threshold.
    """
    evidence = _apply_threshold(get_evidence(reading), rule)
    if not evidence or not _filter_by_area(rule, Q(pk=reading.pk)).exists():
        return Evidence()
    if is_confirmed(reading) or evidence.estimate_cm is not None:
        return evidence
    # A duplicate of the same photo is not independent support.
    others = Q(
        value__gt=rule.threshold, taken_at__gt=reading.listed_at - FLOOD_INACTIVITY_TIMEOUT, submission__twin=None
    )
    is_supported = not reading.submission.twin_id and _filter_by_area(rule, others & ~Q(pk=reading.pk)).exists()
    return evidence if is_supported else replace(evidence, depth_cm=None)


def get_recent_alerts(rule: Rule, reading: Reading) -> QuerySet[Alert]:
    """Return the rule's recently active alerts that may be for the location of `reading`."""
    alerts = rule.alerts.filter(last_at__gt=reading.listed_at - FLOOD_INACTIVITY_TIMEOUT)
    return _filter_by_latitude(alerts, reading)


def select_nearby_alerts(alerts: Iterable[Alert], reading: Reading) -> list[Alert]:
    """Return those of `alerts` for the reading's location that had not ended when it arrived."""
    arrival, now = reading.submission.created_at, timezone.now()
    return [
        alert
        for alert in alerts
        if _is_nearby(alert, reading)
        and alert.last_at > reading.listed_at - FLOOD_INACTIVITY_TIMEOUT
        and (alert.ended_at is None or alert.submission_id == reading.pk or arrival < alert.ended_at <= now)
    ]


def find_unannounced_reports(rule: Rule) -> list[UUID]:
    """Return the unmeasured and the unsure reports that now warrant an alert. This takes no lock."""
    oldest_time = timezone.now() - FLOOD_INACTIVITY_TIMEOUT - MAX_UPLOAD_DELAY
    is_pending = Q(status=NO_RESULT, submission__report__estimate__gt="")
    is_pending |= Q(status=Status.UNSURE, value__gt=rule.threshold)
    is_recent = Q(taken_at__gt=oldest_time, submission__created_at__gte=rule.changed_at)
    readings = list(_filter_by_area(rule, is_pending & is_recent).select_related("submission__report"))
    alerts = (
        list(rule.alerts.filter(last_at__gt=oldest_time - FLOOD_INACTIVITY_TIMEOUT).defer("message"))
        if readings
        else []
    )
    return [
        reading.pk
        for reading in sorted(readings, key=lambda reading: reading.listed_at)
        if _apply_threshold(get_evidence(reading), rule).exceeds_all(select_nearby_alerts(alerts, reading))
        and is_timely(reading.submission, MAX_UPLOAD_DELAY)
        and get_evidence_for_rule(rule, reading)
    ]


def reconcile_alerts(reading: Reading) -> None:
    """Update the alerts that a change to `reading` outdates, so that they suppress no later report."""
    if reading.receded_at:
        is_open = Q(ended_at=None, raised_at__lte=reading.receded_at)
        _find_location_alerts(reading, is_open).update(ended_at=reading.receded_at)
        return
    _reopen_receded_alerts(reading)
    for alert in Alert.objects.filter(submission=reading.pk, rule__watch=AlertType.FLOOD).select_related("rule"):
        if alert.latitude is None:  # a report with only a street may have been given coordinates
            alert.latitude, alert.longitude = reading.latitude, reading.longitude
        evidence = _apply_threshold(get_evidence(reading), alert.rule) if _is_nearby(alert, reading) else Evidence()
        if alert.depth_cm is not None:
            alert.depth_cm = None if evidence.depth_cm is None else min(alert.depth_cm, evidence.depth_cm)
        if alert.estimate_cm is not None:
            alert.estimate_cm = None if evidence.estimate_cm is None else min(alert.estimate_cm, evidence.estimate_cm)
        if not alert.ended_at and not evidence:
            alert.ended_at = timezone.now()
        alert.save(update_fields=["latitude", "longitude", "depth_cm", "estimate_cm", "ended_at"])


def _reopen_receded_alerts(reading: Reading) -> None:
    """If `reading` was marked as not receded, reopen its location's alerts that an earlier receded mark had ended."""
    retractions = Review.objects.filter(submission=reading.pk, decision=Review.Decision.STANDING)
    if reading.status == REJECTED or not (retraction := retractions.order_by("pk").last()):
        return
    # Such an alert's `ended_at` is exactly the `created_at` of the review that marked the flood as receded.
    receded_marks = Review.objects.filter(decision=Review.Decision.RECEDED, pk__lt=retraction.pk)
    is_receded = Q(ended_at__in=receded_marks.values("created_at"))
    is_recent = Q(last_at__gt=reading.listed_at - FLOOD_INACTIVITY_TIMEOUT, rule__active=True)
    _find_location_alerts(reading, is_receded & is_recent).update(ended_at=None)


def _find_location_alerts(reading: Reading, condition: Q) -> QuerySet[Alert]:
    """Return the flood alerts for the location of `reading` that meet `condition`. A team affects only its own."""
    alerts = Alert.objects.filter(condition, rule__watch=AlertType.FLOOD)
    alerts = _filter_by_latitude(alerts.filter(rule__team=reading.team_id) if reading.team_id else alerts, reading)
    return Alert.objects.filter(pk__in=[alert.pk for alert in alerts if _is_nearby(alert, reading)])


def create_announcement(reading: Reading, evidence: Evidence, nearby_alerts: list[Alert]) -> Announcement:
    """Describe `reading`, with no more of its location than its reporter has allowed to be public."""
    report, is_lower_bound = _get_report(reading), reading.is_lower_bound
    latitude, longitude = (report and report.get_public_location()) or (reading.latitude, reading.longitude)
    location = (
        "at a street that is named on the report's page"
        if latitude is None
        else f"{'near' if report and not report.exact else 'at'} {latitude:.5f}, {longitude:.5f}"
    )
    unchecked_state = "accepted before it was measured, and unchecked" if reading.decision else "unreviewed"
    state = "checked by a person" if reading.is_reviewed else unchecked_state
    depth = None if reading.value is None else f"{'at least ' if is_lower_bound else ''}{reading.value:.0f} cm"
    estimate = report.estimate if report and evidence.estimate_cm is not None else None
    is_measured = evidence.is_new_depth(nearby_alerts)
    if is_measured:
        sentences = [f"A flood of {depth} is reported ({state}) {location}."]
        sentences += [f"The reporter's estimate is {estimate}-deep."] if estimate else []
    else:
        sentences = [f"Water is {estimate}-deep by the reporter's estimate ({state}) {location}."]
        sentences += [f"The photo measures {depth}." if depth else "No depth has been measured."]
    previous_cm = max((alert.depth_cm for alert in nearby_alerts if alert.depth_cm is not None), default=None)
    if previous_cm is not None:
        sentences.append(f"It is deeper than the {previous_cm:.0f} cm reported here before.")
    if reading.status == Status.UNSURE:
        sentences.append(f"The measurement is unsure: {reading.reason}")
    payload = {
        "basis": "measurement" if is_measured else "estimate",
        "estimate": estimate,
        "is_lower_bound": is_lower_bound,
        "previous_depth_cm": previous_cm,
    }
    return Announcement(evidence, " ".join(sentences), payload)


def _get_report(reading: Reading) -> Report | None:
    """Return the citizen's report for `reading`, or None for a team's reading."""
    return None if reading.team_id else getattr(reading.submission, "report", None)


def _get_street(record: Reading | Alert) -> str:
    """Return the location that the reporter of `record` typed, normalized for comparison, or an empty string."""
    report = getattr(record.submission, "report", None)
    return " ".join(report.whereabouts.casefold().split()) if report else ""


def _apply_threshold(evidence: Evidence, rule: Rule) -> Evidence:
    """Return `evidence` without the values that do not exceed the rule's threshold."""
    values = (evidence.depth_cm, evidence.estimate_cm)
    return Evidence(*(value if value is not None and value > (rule.threshold or 0) else None for value in values))


def _filter_by_area(rule: Rule, condition: Q) -> QuerySet[Reading]:
    """Return the unreceded flood readings in the rule's area that meet `condition` and that its team may see."""
    readings = Reading.objects.filter(condition, Q(team=None) | Q(team=rule.team_id), kind="flood", receded_at=None)
    if not rule.area:  # the whole town
        return readings.filter(Q(latitude__isnull=False) | Q(submission__report__whereabouts__gt=""))
    # A map that was panned across the antimeridian gives longitudes beyond 180.
    longitudes = [longitude for longitude, _ in rule.area]
    revolutions = range(math.ceil((min(longitudes) - 180) / 360), math.floor((max(longitudes) + 180) / 360) + 1)
    inside = Reading.objects.none()
    for revolution in revolutions:
        inside |= filter_by_area(
            readings, [(longitude - 360 * revolution, latitude) for longitude, latitude in rule.area]
        )
    return inside


def _filter_by_latitude(alerts: QuerySet[Alert], reading: Reading) -> QuerySet[Alert]:
    """Return those of `alerts` in the latitude band around `reading`, or with no coordinates if it has none."""
    if reading.latitude is None:
        return alerts.filter(latitude=None).select_related("submission__report")
    return alerts.filter(latitude__range=(reading.latitude - _RADIUS_DEG, reading.latitude + _RADIUS_DEG))


def _is_nearby(alert: Alert, reading: Reading) -> bool:
    """Return whether `reading` is within LOCATION_RADIUS_M of `alert` or, if neither has coordinates, on its street."""
    if alert.latitude is None and reading.latitude is None:
        return _get_street(alert) == _get_street(reading) != ""
    if alert.latitude is None or alert.longitude is None or reading.latitude is None or reading.longitude is None:
        return False
    distance_m = compute_distance_m((alert.latitude, alert.longitude), (reading.latitude, reading.longitude))
    return distance_m <= LOCATION_RADIUS_M
