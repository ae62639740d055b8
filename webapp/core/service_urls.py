"""Parses the settings that contain a password. No error message or traceback includes any part of their values."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured
from environ import Env


def parse_database_url(url: str) -> dict[str, Any]:
    """Return the Django database settings for `url`."""
    with _redact_errors("WATERLINE_DATABASE_URL", "postgres://user:password@host:5432/name"):
        # django-environ escapes these three characters itself.
        _validate_credentials(re.sub(r"[#\[\]](?=.*@)", "_", url))
        return dict(Env.db_url_config(url))


def parse_email_url(url: str) -> dict[str, Any]:
    """Return the Django e-mail settings for `url`."""
    with _redact_errors("WATERLINE_EMAIL_URL", "smtp+tls://user:password@host:587"):
        _validate_credentials(url)
        return dict(Env.email_url_config(url))


def validate_broker_url(url: str) -> None:
    """Raise ImproperlyConfigured if `url`, or any failover URL in it, is malformed."""
    with _redact_errors("WATERLINE_BROKER_URL", "redis://:password@host:6379/0"):
        for failover_url in re.split(r";(?=[\w+]+://)", url):
            _validate_credentials(failover_url)
            urlsplit(failover_url).port  # noqa: B018 (raises ValueError if it is not a port number)


def _validate_credentials(url: str) -> None:
    """Raise ValueError if the credentials in `url` contain an unescaped delimiter.

    Such a delimiter ends the authority early, and part of the password is then parsed as the port or path.
    """
    parts = urlsplit(url)
    if "@" in parts.path + parts.fragment + parts.query.partition("=")[0]:
        raise ValueError("'@' follows the authority")


@contextmanager
def _redact_errors(variable: str, example: str) -> Iterator[None]:
    """Replace a parsing error with one that names `variable` and omits its value."""
    try:
        yield
    except ValueError, ImproperlyConfigured:
        raise ImproperlyConfigured(
            f"{variable} must look like {example}. Percent-encode special characters in the user name and password: "
            "/ as %2F, # as %23, ? as %3F, [ as %5B, ] as %5D and % as %25."
        ) from None
