"""Template tags and filters that format depths, distances and map bounds."""

from django import template
from django.utils.formats import number_format
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from webapp.options.models import Units

METERS_PER_FOOT = 0.3048

register = template.Library()


@register.filter
def format_length(cm: float, units: str) -> str:
    """Format a length of `cm` in centimeters, or in feet and inches, with non-breaking spaces."""
    feet, inches = divmod(round(cm / 2.54), 12)
    if units != Units.FEET:
        parts = [f"{cm:.0f} cm"]
    else:
        parts = [_format_feet(feet)] if feet else []
        parts += [_("%(inches)d in") % {"inches": inches}] if inches or not feet else []
    return " ".join(parts).replace(" ", "\N{NO-BREAK SPACE}")


@register.simple_tag
def format_depth(depth_cm: float, units: str, is_lower_bound: bool) -> str:
    """Format `depth_cm` in `units`, prefixed with "at least" if `is_lower_bound`."""
    text = format_length(depth_cm, units)
    return _("at least %(depth)s") % {"depth": text} if is_lower_bound else text


@register.filter
def format_distance(meters: int, units: str) -> str:
    """Format an approximate distance. Feet are rounded to the nearest 100."""
    text = _format_feet(100 * round(meters / METERS_PER_FOOT / 100)) if units == Units.FEET else f"{meters} m"
    return text.replace(" ", "\N{NO-BREAK SPACE}")


def _format_feet(feet: int) -> str:
    return ngettext("%(feet)s ft", "%(feet)s ft", feet) % {"feet": number_format(feet, force_grouping=True)}


@register.filter
def format_surrounding_bbox(longitude: float, latitude: float) -> str:
    """Return "west,south,east,north", in degrees, for a neighborhood-sized box around the point."""
    return f"{longitude - 0.01:.4f},{latitude - 0.007:.4f},{longitude + 0.01:.4f},{latitude + 0.007:.4f}"
