"""Tests that slow or failing receivers delay no other delivery, and that failures have readable messages."""

import smtplib
import socket
import threading
from datetime import timedelta

import pytest
from django.core.mail import EmailMessage
from django.db import connection
from django.db.models import F
from django.utils import timezone

from tests.factories.alerts import add_rule
from tests.factories.sites import create_reading, create_site
from tests.harness.server import wait_until
from webapp.alerts import webhook
from webapp.alerts.delivery import send_due_deliveries
from webapp.alerts.models import Delivery, Rule
from webapp.alerts.services import send_test_alert

ADDRESS = "duty@example.org"


@pytest.fixture(autouse=True)
def enable_email(settings):
    settings.CAN_EMAIL = True


def queue_test_alert(client, **fields):
    return send_test_alert(Rule.objects.get(pk=add_rule(client, "leak", **fields)["id"]))


def replace_mail_server(monkeypatch, error):
    """Make every attempt to send an email raise `error`."""

    def send_email(_):
        raise error

    monkeypatch.setattr(EmailMessage, "send", send_email)


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_an_email_and_a_healthy_webhook_do_not_wait_for_slow_webhooks(analyst_client, mailoutbox, monkeypatch):
    release, posted_urls = threading.Event(), []

    def post_webhook(url, *_):
        posted_urls.append(url)
        if "slow" in url:
            release.wait(60)

    def run_sender():
        send_due_deliveries()
        connection.close()

    monkeypatch.setattr(webhook, "post_webhook", post_webhook)
    for index in range(49):
        queue_test_alert(analyst_client, webhook=f"https://slow.invalid/{index}")
    for _ in range(20):  # more than there are free threads
        send_test_alert(Rule.objects.earliest("pk"))
    (sender := threading.Thread(target=run_sender)).start()
    try:
        wait_until(lambda: len(posted_urls) >= 49, 20)
        queue_test_alert(analyst_client, emails=[ADDRESS], webhook="https://healthy.invalid/")
        wait_until(lambda: mailoutbox and "https://healthy.invalid/" in posted_urls, 10)
    finally:
        release.set()
        sender.join()
    assert (len(posted_urls), Delivery.objects.filter(sent_at=None).count()) == (70, 0)


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (smtplib.SMTPRecipientsRefused({ADDRESS: (550, b"No such\nuser")}), "refused this address (550 No such user)."),
        (smtplib.SMTPAuthenticationError(535, b"no"), "refused the user name or the password in WATERLINE_EMAIL_URL."),
        (smtplib.SMTPSenderRefused(553, b"No", "a@b"), "refused the sender, WATERLINE_EMAIL_FROM (553 No)."),
        (smtplib.SMTPDataError(554, b"Spam"), "refused the message (554 Spam)."),
        (ConnectionRefusedError(111, "Connection refused"), "refused the connection."),
        (socket.gaierror(-2, "Name or service not known"), "could not be found by its host name."),
        (TimeoutError("timed out"), "did not answer in time."),
    ],
)
def test_rejected_email_has_readable_error_message(analyst_client, monkeypatch, error, expected):
    replace_mail_server(monkeypatch, error)
    queue_test_alert(analyst_client, emails=[ADDRESS])
    send_due_deliveries()
    assert f"The mail server {expected}" in analyst_client.get("/alerts/").text


def test_an_unexpected_exception_fails_only_its_own_delivery(analyst_client, mailoutbox, monkeypatch):
    monkeypatch.setattr(webhook, "post_webhook", lambda *_: 1 / 0)
    queue_test_alert(analyst_client, webhook="https://broken.invalid/")
    queue_test_alert(analyst_client, emails=[ADDRESS])
    send_due_deliveries()
    assert Delivery.objects.get(email=ADDRESS).sent_at
    assert "log says why" in Delivery.objects.get(email="").failure


@pytest.mark.parametrize("previous_attempts", [0, 1, 20])
def test_retries_resume_after_the_clock_steps_back(analyst_client, monkeypatch, previous_attempts):
    replace_mail_server(monkeypatch, ConnectionRefusedError())
    queue_test_alert(analyst_client, emails=[ADDRESS])
    Delivery.objects.update(attempts=previous_attempts, due_at=F("due_at") + timedelta(hours=2))
    for _ in range(2):  # the second call must respect the backoff
        send_due_deliveries()
    assert Delivery.objects.get().attempts == previous_attempts + 1


def test_site_alert_time_uses_site_time_zone(analyst_client, mailoutbox):
    site, capture_time = create_site(analyst_client, time_zone="Asia/Kolkata"), timezone.now()
    add_rule(analyst_client, "above", site_id=site, threshold=0.5, emails=[ADDRESS])
    create_reading(analyst_client, site, 0.7, capture_time.isoformat())
    send_due_deliveries()
    assert f"Taken: {capture_time + timedelta(hours=5.5):%Y-%m-%d %H:%M} IST (Asia/Kolkata)" in mailoutbox[0].body
    assert "IST" in analyst_client.get("/alerts/").text
