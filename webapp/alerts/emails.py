"""Composes the e-mail for one alert, or for a burst of one rule's flood alerts."""

import hashlib
from datetime import datetime
from typing import Any

from django.core.mail import EmailMessage
from django.template.loader import render_to_string
from django.utils.text import Truncator

from webapp.alerts.floods import get_announced_cm
from webapp.alerts.models import Alert, Delivery

MAX_SUBJECT_LENGTH = 200


def compose_email(deliveries: list[Delivery]) -> EmailMessage:
    """Return one message that lists the alerts of `deliveries`, deepest first. They share a rule and an address."""
    alerts = sorted((delivery.alert for delivery in deliveries), key=get_announced_cm, reverse=True)
    first, rule = deliveries[0], alerts[0].rule
    message_id, summary = f"{first.alert_id}.{first.pk}", str(alerts[0])
    if len(alerts) > 1:
        message_id = (
            hashlib.sha256(repr(sorted(alert.pk for alert in alerts)).encode()).hexdigest()[:32] + f".{first.pk}"
        )
        summary = f"{len(alerts)} flood alerts. The deepest: {summary}"
    subject = Truncator(" ".join(f"{rule.name}: {summary}".split())).chars(MAX_SUBJECT_LENGTH + len(rule.name))
    body = render_to_string("alerts/email.txt", {"rule": rule, "entries": [_create_entry(alert) for alert in alerts]})
    headers = {"Message-ID": f"<{message_id}@waterline>", "Auto-Submitted": "auto-generated"}
    return EmailMessage(subject, body, to=[first.email], headers=headers)


def _create_entry(alert: Alert) -> dict[str, Any]:
    """Return the template context for one alert, with its capture time in the alert's time zone."""
    entry: dict[str, Any] = dict(alert.message)
    if taken_at := (entry["reading"] or {}).get("taken_at"):
        time = datetime.fromisoformat(taken_at).astimezone(alert.zone)
        entry["capture_time"] = f"{time:%Y-%m-%d %H:%M %Z} ({time.tzinfo})"
    return entry
