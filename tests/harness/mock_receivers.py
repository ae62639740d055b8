"""A webhook receiver and an SMTP server on loopback, which record the messages that they receive."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from typing import Any

from aiosmtpd.controller import Controller

from tests.harness.server import find_free_port


@contextmanager
def run_webhook_receiver() -> Iterator[SimpleNamespace]:
    """Yield a namespace with the receiver's `url` and its `messages` as (headers, body).

    Requests are answered with the codes in its `statuses` list, in order, and then with 204.
    """
    receiver = SimpleNamespace(messages=[], statuses=[])

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_: Any) -> None:
            pass

        def do_POST(self) -> None:
            receiver.messages.append((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(receiver.statuses.pop(0) if receiver.statuses else 204)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        receiver.url = f"http://127.0.0.1:{server.server_port}/hook"
        yield receiver
        server.shutdown()


@contextmanager
def run_mail_server() -> Iterator[SimpleNamespace]:
    """Yield a namespace with the SMTP server's `port` and its parsed `messages`."""
    mailbox = SimpleNamespace(messages=[], port=find_free_port())

    async def store_message(_server: Any, _session: Any, envelope: Any) -> str:
        mailbox.messages.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    controller = Controller(SimpleNamespace(handle_DATA=store_message), hostname="127.0.0.1", port=mailbox.port)
    controller.start()
    yield mailbox
    controller.stop()
