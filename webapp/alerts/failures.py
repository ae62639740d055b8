"""Describes a failed delivery in a sentence that an analyst can act on."""

import smtplib
import socket
import ssl
from http.client import HTTPException

from ml.errors import BadInputError


def describe_failure(error: BaseException, *, is_email: bool) -> str:
    """Return a user-facing description of the delivery `error`.

    An SMTP reply is quoted. A webhook's response never is, as a rule could then be used to read from that URL.
    """
    peer = "The mail server" if is_email else "The webhook's server"
    match error:
        case BadInputError():
            return str(error)
        case smtplib.SMTPRecipientsRefused(recipients=recipients):
            return f"{peer} refused this address{_format_reply(*next(iter(recipients.values())))}."
        case smtplib.SMTPAuthenticationError():
            return f"{peer} refused the user name or the password in WATERLINE_EMAIL_URL."
        case smtplib.SMTPSenderRefused(smtp_code=code, smtp_error=reply):
            return f"{peer} refused the sender, WATERLINE_EMAIL_FROM{_format_reply(code, reply)}."
        case smtplib.SMTPResponseException(smtp_code=code, smtp_error=reply):
            return f"{peer} refused the message{_format_reply(code, reply)}."
        case smtplib.SMTPNotSupportedError():
            return f"{peer} does not support the encryption, the sign-in or the address that this message needs."
        case socket.gaierror():
            return f"{peer} could not be found by its host name."
        case ssl.SSLCertVerificationError():
            return f"{peer} has a certificate that is not trusted."
        case ssl.SSLError():
            return f"{peer} did not complete an encrypted connection."
        case TimeoutError():
            return f"{peer} did not answer in time."
        case ConnectionRefusedError():
            return f"{peer} refused the connection."
        case smtplib.SMTPServerDisconnected() | ConnectionError():
            return f"{peer} closed the connection, or did not answer in time."
        case HTTPException():
            return "It did not answer in HTTP."
        case OSError():
            return f"{peer} could not be reached."
    return "The message could not be prepared. The server's log says why."


def _format_reply(code: int, reply: bytes | str) -> str:
    text = reply.decode(errors="replace") if isinstance(reply, bytes) else reply
    return f" ({code} {' '.join(text.replace('\0', ' ').split())[:200]})"
