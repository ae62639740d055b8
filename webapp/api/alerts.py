"""API endpoints for alert rules and the alerts that they raised."""

import math
from datetime import datetime
from typing import Annotated, Any
from uuid import UUID

from django.db.models import Q
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Query, Router, Status
from pydantic import BaseModel, Field, StrictBool, StrictFloat, field_validator

from webapp.alerts.diagnostics import get_rule_warnings
from webapp.alerts.models import MAX_EMAILS, Alert, AlertQuantity, AlertType, Rule
from webapp.alerts.services import save_rule, send_test_alert
from webapp.alerts.views import get_visible_alerts, get_visible_rule
from webapp.api.schemas import Page, PageSize, PaginationQuery, PathId, RequestSchema
from webapp.core.validation import JsonId, NulFreeText, convert_validation_errors
from webapp.maps.filters import MAX_POLYGON_VERTICES
from webapp.submissions.permissions import get_current_user, get_team_site

router = Router(tags=["alerts"])
PolygonVertex = tuple[Annotated[StrictFloat, Field(ge=-360, le=360)], Annotated[StrictFloat, Field(ge=-90, le=90)]]


class RuleRequest(RequestSchema, allow_inf_nan=False):
    """The writable fields of an alert rule. `watch` is the alert type."""

    name: NulFreeText = Field(min_length=1, max_length=200)
    watch: AlertType
    site_id: JsonId | None = None
    quantity: AlertQuantity = AlertQuantity.READING
    threshold: StrictFloat | None = Field(None, description="In cm for a flood, or else in the site's unit.")
    hours: StrictFloat | None = None
    area: list[PolygonVertex] = Field(
        [], max_length=MAX_POLYGON_VERTICES, description="Polygon vertices, as [longitude, latitude]."
    )
    emails: list[NulFreeText] = Field([], max_length=MAX_EMAILS)
    webhook: NulFreeText = Field("", max_length=500)
    active: StrictBool = True


class RuleResponse(RuleRequest, from_attributes=True):
    """A stored alert rule."""

    id: int
    secret: str = Field(description="The key that signs webhook payloads.")
    warnings: list[str] = Field([], description="Why it cannot fire, or may not. Empty if no reason is known.")

    @field_validator("threshold", "hours", mode="before")
    @classmethod
    def _replace_non_finite(cls, value: float | None) -> float | None:
        """Replace a stored NaN or infinity with None, because JSON cannot represent it."""
        return value if value is None or math.isfinite(value) else None


class DeliveryResponse(BaseModel, from_attributes=True):
    """The delivery status of an alert for one email address or the webhook."""

    email: str = Field(description="Empty for the webhook.")
    attempts: int
    sent_at: datetime | None
    due_at: datetime | None = Field(description="The time of the next attempt.")
    failure: str


class AlertResponse(BaseModel):
    """A raised alert and its deliveries."""

    id: UUID
    message: dict[str, Any] = Field(description="The webhook payload.")
    raised_at: datetime
    ended_at: datetime | None
    deliveries: list[DeliveryResponse]


@router.get("/rules", response=Page[RuleResponse])
def list_rules(request: HttpRequest, pagination: Query[PaginationQuery]) -> dict[str, Any]:
    """List the rules that the user can access, oldest first."""
    page = pagination.paginate_rows(Rule.objects.filter_visible_to(get_current_user(request)), lambda rule: rule)
    return page | {"items": _serialize_rules(page["items"])}


@router.post("/rules", response=RuleResponse)
def create_rule(request: HttpRequest, payload: RuleRequest) -> RuleResponse:
    """Create an alert rule for the user's team."""
    return _validate_and_save_rule(request, Rule(team=get_current_user(request).team), payload)


@router.get("/rules/{int:pk}", response=RuleResponse)
def get_rule(request: HttpRequest, pk: PathId) -> RuleResponse:
    """Return one rule."""
    return _serialize_rules([get_visible_rule(request, pk)])[0]


@router.put("/rules/{int:pk}", response=RuleResponse)
def replace_rule(request: HttpRequest, pk: PathId, payload: RuleRequest) -> RuleResponse:
    """Replace all writable fields of a rule."""
    return _validate_and_save_rule(request, get_visible_rule(request, pk), payload)


@router.delete("/rules/{int:pk}", response={204: None})
def delete_rule(request: HttpRequest, pk: PathId) -> Status[None]:
    """Delete a rule."""
    get_visible_rule(request, pk).delete()
    return Status(204, None)


@router.post("/rules/{int:pk}/test", response=AlertResponse)
def send_rule_test_alert(request: HttpRequest, pk: PathId) -> AlertResponse:
    """Send an alert that is labeled as a test to the rule's recipients."""
    return _serialize_alert(send_test_alert(get_visible_rule(request, pk)))


@router.get("/alerts", response=Page[AlertResponse])
def list_alerts(request: HttpRequest, after: UUID | None = None, limit: PageSize = 100) -> dict[str, Any]:
    """List alerts, newest first."""
    alerts = get_visible_alerts(get_current_user(request)).order_by("-raised_at", "-pk")
    if after:
        cursor_time = get_object_or_404(alerts, pk=after).raised_at
        alerts = alerts.filter(Q(raised_at__lt=cursor_time) | Q(raised_at=cursor_time, pk__lt=after))
    rows = list(alerts[: limit + 1])
    return {"items": list(map(_serialize_alert, rows[:limit])), "next": str(rows[-2].pk) if len(rows) > limit else None}


def _validate_and_save_rule(request: HttpRequest, rule: Rule, payload: RuleRequest) -> RuleResponse:
    """Copy `payload` onto `rule`, validate and save it, and return its response."""
    for name, value in payload.model_dump(mode="json", exclude={"site_id"}).items():
        setattr(rule, name, value)
    rule.author, rule.site = (
        get_current_user(request),
        get_team_site(request, payload.site_id) if payload.site_id else None,
    )
    with convert_validation_errors():
        rule.full_clean()
    save_rule(rule)
    return _serialize_rules([rule])[0]


def _serialize_rules(rules: list[Rule]) -> list[RuleResponse]:
    """Return a response for each of `rules`, with its configuration warnings."""
    warnings = get_rule_warnings(Rule.objects.filter(pk__in=[rule.pk for rule in rules]))
    return [
        RuleResponse.model_validate(rule).model_copy(update={"warnings": warnings.get(rule.pk, [])}) for rule in rules
    ]


def _serialize_alert(alert: Alert) -> AlertResponse:
    fields = {name: getattr(alert, name) for name in ("id", "message", "raised_at", "ended_at")}
    return AlertResponse(
        **fields, deliveries=[DeliveryResponse.model_validate(delivery) for delivery in alert.deliveries.all()]
    )
