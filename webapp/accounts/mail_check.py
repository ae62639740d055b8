"""Checks the mail server without naming a recipient, so the result reveals nothing about any account."""

import logging
import smtplib
from threading import BoundedSemaphore

from django.conf import settings
from django.core.mail import mailers

logger = logging.getLogger(__name__)

# The check runs on anonymous requests, and a server that does not answer blocks it until the timeout.
_check_slots = BoundedSemaphore(2)


def is_mail_server_available() -> bool:
    """Return whether the server accepts a connection, the credentials and the sender address."""
    if not _check_slots.acquire(timeout=1):
        return False
    try:
        with mailers.default as mailer:
            if connection := getattr(mailer, "connection", None):
                connection.ehlo_or_helo_if_needed()
                code, reply = connection.mail(settings.DEFAULT_FROM_EMAIL)
                if code != 250:
                    raise smtplib.SMTPSenderRefused(code, reply, settings.DEFAULT_FROM_EMAIL)
    except (OSError, UnicodeError) as error:
        logger.error("The mail server is unavailable for password resets: %s", error)
        return False
    finally:
        _check_slots.release()
    return True
