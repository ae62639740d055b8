"""Creates alert rules and lists the alerts that they raise."""

from tests.factories.sites import (
    JSON_CONTENT_TYPE,
    get_json,
)
from webapp.alerts.models import Alert

MADRID_POLYGON = [[-4, 40], [-3, 40], [-3.5, 41]]


def add_rule(client, alert_type, **rule_fields):
    """Create an alert rule through the API and return its JSON."""
    return get_json(client.post("/api/rules", {"name": "Watch", "watch": alert_type} | rule_fields, JSON_CONTENT_TYPE))


def list_alert_texts():
    """Return the text of every alert, oldest first."""
    return [str(alert) for alert in Alert.objects.order_by("raised_at")]
