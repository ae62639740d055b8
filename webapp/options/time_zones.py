"""The town's time zone, in which everything that belongs to no site is read, filtered and displayed."""

import os
from collections.abc import Callable
from contextvars import ContextVar
from urllib.parse import unquote
from zoneinfo import ZoneInfo

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import transaction
from django.dispatch import Signal
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.utils import timezone

from webapp.options.models import Options, get_zone_choices

FALLBACK_ZONE = ZoneInfo("UTC")
_PROBE_PATHS = ("/healthz", "/readyz")  # these answer without the database
_request_zone: ContextVar[ZoneInfo | None] = ContextVar("request_zone", default=None)


ZONE_COOKIE = "time_zone"  # static/js/time-zone.js sets it on the staff pages
town_zone_changed = Signal()  # with `zone`, and `is_stated`: False if it was only detected


def get_stated_town_zone() -> ZoneInfo | None:
    """Return the admin's choice, else WATERLINE_TIME_ZONE, else None."""
    return _get_town_zones()[0]


def get_stated_or_detected_town_zone() -> ZoneInfo | None:
    """Return the stated zone, else the one detected from a staff browser, else None."""
    stated, detected = _get_town_zones()
    return stated or detected


def _get_town_zones() -> tuple[ZoneInfo | None, ZoneInfo | None]:
    """Return the stated zone and the detected zone. Either may be None."""
    selected, detected = Options.objects.values_list("time_zone", "detected_time_zone").first() or ("", "")
    is_configured = settings.TIME_ZONE != "UTC" or os.environ.get("WATERLINE_TIME_ZONE")
    stated = selected or (settings.TIME_ZONE if is_configured else "")
    return ZoneInfo(stated) if stated else None, ZoneInfo(detected) if detected else None


def detect_town_zone(zone_name: str) -> None:
    """Adopt a staff member's zone as the town's, unless one is known already or `zone_name` is no IANA name."""
    if (zone_name, zone_name) not in get_zone_choices() or get_stated_or_detected_town_zone():
        return
    with transaction.atomic():
        options = Options.objects.first() or Options.objects.get_or_create(pk=1)[0]
        if Options.objects.filter(pk=options.pk, detected_time_zone="").update(detected_time_zone=zone_name):
            town_zone_changed.send(Options, zone=ZoneInfo(zone_name), is_stated=False)


def get_town_zone() -> ZoneInfo:
    """Return the town's zone, or UTC while none is known. Within a request this costs no query."""
    return _request_zone.get() or get_stated_or_detected_town_zone() or FALLBACK_ZONE


class TownZoneMiddleware:
    """Activate the town's zone for each request. It must come after AuthenticationMiddleware."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        if request.path in _PROBE_PATHS:
            return self.get_response(request)
        try:
            zone = get_stated_or_detected_town_zone() or self._detect_zone(request)
        except DatabaseError:  # the view meets the same outage, and UnavailabilityMiddleware reports it
            return self.get_response(request)
        token = _request_zone.set(zone)
        try:
            with timezone.override(zone):
                return self.get_response(request)
        finally:
            _request_zone.reset(token)

    @staticmethod
    def _detect_zone(request: HttpRequest) -> ZoneInfo:
        if ZONE_COOKIE in request.COOKIES and request.user.is_authenticated:
            detect_town_zone(unquote(request.COOKIES[ZONE_COOKIE]))
            return get_town_zone()
        return FALLBACK_ZONE
