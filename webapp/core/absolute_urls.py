"""Builds absolute URLs."""

from django.conf import settings
from django.http import HttpRequest


def get_root_url(request: HttpRequest | None = None) -> str:
    """Return the origin for absolute URLs: PUBLIC_URL, else that of `request`, else LOCAL_URL."""
    fallback_url = request.build_absolute_uri("/").rstrip("/") if request else settings.LOCAL_URL
    return str(settings.PUBLIC_URL or fallback_url)
