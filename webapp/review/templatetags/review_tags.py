"""Template tags and filters for the review pages."""

from contextlib import suppress
from typing import Any

from django import template
from django.core.exceptions import ValidationError

from ml.measurement import Measurement
from webapp.core.kind_registry import get_plugin
from webapp.review.statuses import get_status_label
from webapp.submissions.models import Reading

register = template.Library()
register.filter("status_label", get_status_label)


@register.filter
def get_partial_label(result: Measurement | None) -> str:
    """Return the label of a `result` that has no value but is still usable, or ""."""
    return get_plugin(result.kind).get_partial_label(result.details) if result else ""


@register.inclusion_tag("review/last_review.html", takes_context=True)
def render_last_decision(context: dict[str, Any]) -> dict[str, Any]:
    """Render the reviewer's decision on the reading in the `last` query parameter, with an undo button."""
    request, last_reading = context["request"], None
    with suppress(ValidationError):
        user_readings = Reading.objects.filter_visible_to(request.user).filter(review__reviewer=request.user)
        last_reading = user_readings.filter(pk=request.GET["last"]).first() if "last" in request.GET else None
    return {"last_reading": last_reading, "query": request.GET.urlencode()}
