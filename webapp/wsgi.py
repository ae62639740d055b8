"""The WSGI entry point."""

import os
from collections.abc import Iterable
from typing import Any

from django.conf import settings
from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "webapp.settings")
_django_application = get_wsgi_application()


def application(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
    """Call Django, treating the request as HTTPS if the public URL uses HTTPS."""
    if settings.HTTPS:  # the proxy terminates TLS, and need not send X-Forwarded-Proto
        environ["wsgi.url_scheme"] = "https"
    return _django_application(environ, start_response)
