"""Exempts the health and metrics endpoints from host validation.

Request latency metrics, request logging and log redaction.
"""

import logging
import re
import time
from collections.abc import Callable

from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.utils.deprecation import MiddlewareMixin
from prometheus_client import Histogram


class ProbeHostMiddleware(MiddlewareMixin):
    """Overrides the Host header of probes, which use a container address that is not in ALLOWED_HOSTS."""

    def process_request(self, request: HttpRequest) -> None:
        if request.path in ("/healthz", "/readyz", "/metrics"):
            request.META["HTTP_HOST"] = "localhost"


logger = logging.getLogger(__name__)

SLOW_REQUEST_SECONDS = 1
_PRIVATE_LINK = re.compile(r"(/report/own/|/password/reset/[^/\s]+/)[\w-]{20,}")
_LATENCY_HISTOGRAM = Histogram("waterline_request_seconds", "Time to a response's first byte", ["route", "status"])


class RequestLoggingMiddleware:
    """Records each request's latency, and logs those that modify data, fail or are slow."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        start_time, response = time.perf_counter(), self._get_response(request)
        seconds, match, status = time.perf_counter() - start_time, request.resolver_match, response.status_code
        _LATENCY_HISTOGRAM.labels(f"/{match.route}" if match else "other", f"{status // 100}xx").observe(seconds)
        if request.method not in ("GET", "HEAD") or (status >= 400 and match) or seconds > SLOW_REQUEST_SECONDS:
            logger.info("%s %r %d in %.0f ms", request.method, request.path[:200], status, 1000 * seconds)
        return response


class RedactPrivateLinksFilter(logging.Filter):
    """Redacts the tokens in reporters' links and password reset links, which act as credentials."""

    def filter(self, record: logging.LogRecord) -> bool:
        if _PRIVATE_LINK.search(message := record.getMessage()):
            record.msg, record.args = _PRIVATE_LINK.sub(r"\1…", message), ()
        return True
