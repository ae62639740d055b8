"""Configures the Waitress web server."""

from argparse import ArgumentParser
from typing import Any

import waitress
from django.conf import settings
from waitress.server import BaseWSGIServer

from ml.errors import SetupError
from ml.media.image_header import MAX_FILE_BYTES
from tasks.http_channel import NonBlockingChannel, run_application

THREAD_COUNT = 8
IDLE_TIMEOUT_SECONDS = 120
MAX_CONNECTIONS = 300  # each may use three file descriptors, and the usual process limit is 1,024


def add_address_arguments(parser: ArgumentParser) -> None:
    """Add --host and --port to `parser`."""
    parser.add_argument("--host", default="127.0.0.1", help="anything else needs WATERLINE_PUBLIC_URL")
    parser.add_argument("--port", type=int, default=8000)


def create_web_server(host: str, port: int) -> Any:
    """Return a Waitress server that is bound to `host` and `port`. Raise SetupError if binding fails."""
    dispatchers: dict[int, Any] = {}
    try:
        server = waitress.create_server(
            run_application,
            map=dispatchers,
            host=host,
            port=port,
            threads=THREAD_COUNT,
            connection_limit=MAX_CONNECTIONS,
            asyncore_use_poll=True,
            recv_bytes=1 << 18,
            channel_timeout=IDLE_TIMEOUT_SECONDS,
            outbuf_high_watermark=1 << 19,  # an output buffer is released after this many bytes
            outbuf_overflow=MAX_FILE_BYTES,  # no response needs the temporary directory
            trusted_proxy=settings.TRUSTED_PROXY or None,
            trusted_proxy_headers={"x-forwarded-for"} if settings.TRUSTED_PROXY else set(),
            # Up to this size the upload page rejects an oversized file. Above it, Waitress returns a plain 413.
            max_request_body_size=2 * MAX_FILE_BYTES,
        )
    except (OSError, ValueError) as error:
        raise SetupError(f"Can't listen on {host}:{port} ({error}). Choose another with PORT= or --port.") from error
    for dispatcher in dispatchers.values():  # one server for each address of `host`
        if isinstance(dispatcher, BaseWSGIServer):
            dispatcher.channel_class = NonBlockingChannel
    return server
