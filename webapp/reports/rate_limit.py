"""Fixed-window rate limits for anonymous uploads.

Many users may share one IP address, so the address limit is high and resets each minute. Requests over a device's limit
do not count toward the address limit, so one client cannot block the others.
"""

import secrets
from datetime import timedelta
from ipaddress import IPv6Address, ip_address, ip_network

from django.db import transaction
from django.http import HttpRequest, HttpResponse

from webapp.core.rate_limit import enforce_rate_limit
from webapp.options.language import YEAR_SECONDS
from webapp.options.models import Options

DEVICE_COOKIE = "device"
BYTES_PER_REPORT = 5 << 20  # a larger upload counts as several reports toward the address limit


def set_device_cookie(request: HttpRequest, response: HttpResponse) -> None:
    """Set a signed cookie with a random device ID, unless the request has one."""
    if not request.get_signed_cookie(DEVICE_COOKIE, None):
        response.set_signed_cookie(
            DEVICE_COOKIE, secrets.token_hex(8), max_age=YEAR_SECONDS, httponly=True, samesite="Lax"
        )


@transaction.atomic
def enforce_report_limits(request: HttpRequest, size_bytes: int) -> None:
    """Count an upload toward the device and address limits, or raise RateLimitError.

    Clients with no cookie count as one device per address.
    """
    options, address = Options.get_current(), _get_client_address(request)
    device = request.get_signed_cookie(DEVICE_COOKIE, None) or address
    enforce_rate_limit(f"device {device}", 1, options.reports_a_device, timedelta(hours=1))
    enforce_rate_limit(
        f"address {address}", 1 + size_bytes // BYTES_PER_REPORT, options.reports_an_address, timedelta(minutes=1)
    )


def enforce_discard_limit(request: HttpRequest) -> None:
    """Count a discard request toward its address limit, or raise RateLimitError."""
    enforce_rate_limit(
        f"discard {_get_client_address(request)}", 1, Options.get_current().reports_an_address, timedelta(minutes=1)
    )


def _get_client_address(request: HttpRequest) -> str:
    """Return the client's IPv4 address, or its IPv6 /64 network, as a subscriber controls an entire /64."""
    try:
        address = ip_address(request.META.get("REMOTE_ADDR", ""))
    except ValueError:
        return "unknown"
    if isinstance(address, IPv6Address):
        return str(address.ipv4_mapped or ip_network((address, 64), strict=False))
    return str(address)
