"""Template filters that format times and ages."""

from datetime import datetime, timedelta

from django import template
from django.utils import timezone
from django.utils.formats import date_format
from django.utils.timesince import timesince
from django.utils.translation import gettext as _

register = template.Library()


@register.filter(expects_localtime=True)
def format_time(time: datetime) -> str:
    """Format `time` in the active zone, with the zone's abbreviation, which Django's "T" omits in a repeated hour."""
    return f"{date_format(time, 'j M Y, H:i')} {time.tzname()}"


@register.filter
def format_age(time: datetime) -> str:
    """Return the duration since `time`, such as "5 minutes"."""
    return _("less than a minute") if timezone.now() - time < timedelta(minutes=1) else timesince(time)
