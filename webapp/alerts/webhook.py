"""Posts messages with a Standard Webhooks signature, only to public or explicitly allowed IP addresses."""

import base64
import hmac
import socket
import ssl
import threading
import time
from contextlib import closing, suppress
from http.client import HTTPConnection
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit, urlunsplit

from django.conf import settings

from ml.errors import BadInputError

TIMEOUT_SECONDS = 10
_PRIVATE_ADDRESS_MESSAGE = "{} is a private address. The operator can allow it with WATERLINE_WEBHOOK_NETWORKS."
_NAT64, _GLOBAL_UNICAST = ip_network("64:ff9b::/96"), ip_network("2000::/3")


def is_allowed_address(address: IPv4Address | IPv6Address) -> bool:
    """Return whether `address`, or the IPv4 address that it embeds, is public unicast or in WEBHOOK_NETWORKS."""
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        if embedded_ipv4 := address.ipv4_mapped or address.sixtofour or translated:
            return is_allowed_address(embedded_ipv4)
    is_unicast = address in _GLOBAL_UNICAST if address.version == 6 else not address.is_multicast
    is_public = address.is_global and is_unicast
    return is_public or any(address in network for network in settings.WEBHOOK_NETWORKS)


def validate_webhook_url(url: str) -> None:
    """Raise BadInputError if `url` is malformed or names a disallowed IP address.

    A host name is resolved only when a message is sent, as its DNS records may change.
    """
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.username
    except ValueError:
        is_valid = False
    if not is_valid or not url.isascii() or not url.isprintable() or " " in url:
        raise BadInputError("Give an address such as https://example.org/hook, in ASCII and with no user name.")
    try:
        address = ip_address("127.0.0.1" if parts.hostname == "localhost" else str(parts.hostname))
    except ValueError:
        return
    if not is_allowed_address(address):
        raise BadInputError(_PRIVATE_ADDRESS_MESSAGE.format(parts.hostname))


def compute_signature(secret: str, message_id: str, timestamp: int, body: bytes) -> str:
    """Return the value of the webhook-signature header: an HMAC-SHA256 of the ID, the timestamp and `body`."""
    key = base64.b64decode(secret.removeprefix("whsec_"))
    return "v1," + base64.b64encode(hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")).decode()


def post_webhook(url: str, secret: str, message_id: str, body: bytes) -> None:
    """POST the signed `body` to `url`, without following redirects.

    Raise OSError, HTTPException or BadInputError unless a 2xx response arrives within TIMEOUT_SECONDS.
    """
    parts, now = urlsplit(url), int(time.time())
    headers = {"Host": parts.netloc, "Content-Type": "application/json", "User-Agent": "Waterline"}
    headers |= {"webhook-id": message_id, "webhook-timestamp": str(now)}
    headers["webhook-signature"] = compute_signature(secret, message_id, now, body)
    host, is_https = str(parts.hostname), parts.scheme == "https"
    with (
        _connect_to_allowed_address(host, parts.port or (443 if is_https else 80)) as tcp_socket,
        tcp_socket.dup() as duplicate_socket,
    ):
        timer = threading.Timer(
            TIMEOUT_SECONDS, _shut_down_socket, [duplicate_socket]
        )  # a socket timeout restarts on every byte
        timer.start()
        try:
            with closing(HTTPConnection(host)) as connection:
                connection.sock = (
                    ssl.create_default_context().wrap_socket(tcp_socket, server_hostname=host)
                    if is_https
                    else tcp_socket
                )
                connection.request("POST", urlunsplit(("", "", parts.path or "/", parts.query, "")), body, headers)
                with connection.getresponse() as response:
                    status = response.status
        finally:
            timer.cancel()
    if not 200 <= status < 300:
        raise BadInputError(f"It answered with status {status}.")


def _connect_to_allowed_address(host: str, port: int) -> socket.socket:
    """Resolve `host` once, validate its addresses, and connect to one of them. This prevents DNS rebinding."""
    *others, last = [
        str(address_info[4][0]) for address_info in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    ][:3]
    if not all(is_allowed_address(ip_address(address)) for address in (*others, last)):
        raise BadInputError(_PRIVATE_ADDRESS_MESSAGE.format(host))
    for address in others:
        with suppress(OSError):
            return socket.create_connection((address, port), TIMEOUT_SECONDS / 2)
    return socket.create_connection((last, port), TIMEOUT_SECONDS)


def _shut_down_socket(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
