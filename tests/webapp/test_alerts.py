"""Tests for alert rules and for delivery by webhook and email."""

import json
from datetime import timedelta
from ipaddress import ip_address, ip_network

import pytest
from django.utils import timezone
from standardwebhooks import Webhook

from ml.measurement import Measurement
from tasks.handlers.measure_photo import store_run
from tasks.job_recovery import run_maintenance
from tests.factories.alerts import MADRID_POLYGON, add_rule, list_alert_texts
from tests.factories.reports import create_measured_report, post_decision
from tests.factories.sites import (
    JSON_CONTENT_TYPE,
    create_reading,
    create_site,
    format_hours_ago,
    get_json,
    import_table,
    post_photo,
)
from tests.factories.tank import BASELINE_FEATURES, make_recording_observation
from tests.harness.mock_receivers import run_webhook_receiver
from webapp.alerts.delivery import send_due_deliveries
from webapp.alerts.models import Alert, Delivery, Rule
from webapp.alerts.webhook import is_allowed_address
from webapp.submissions.models import Submission


@pytest.fixture
def site(analyst_client):
    return create_site(analyst_client)


@pytest.fixture
def receiver(settings):
    """Run a webhook receiver on loopback and allow deliveries to it."""
    settings.WEBHOOK_NETWORKS = [ip_network("127.0.0.1")]
    with run_webhook_receiver() as receiver:
        yield receiver


def test_fluctuating_level_raises_one_alert_per_episode(analyst_client, site):
    add_rule(analyst_client, "above", site_id=site, threshold=0.5)
    for hours, level in [(5.5, 0.4), (5, 0.6), (4.8, 0.45), (4.6, 0.62), (4, 0.7)]:
        create_reading(analyst_client, site, level, format_hours_ago(hours))
    assert list_alert_texts() == ["The level at Weir is 0.6 m, above 0.5."]
    for hours, level in [(2, 0.3), (1, 0.8)]:
        create_reading(analyst_client, site, level, format_hours_ago(hours))
    assert len(list_alert_texts()) == 2


def test_stale_imported_and_single_unsure_readings_raise_no_alert(analyst_client, site):
    add_rule(analyst_client, "below", site_id=site, threshold=0.5)
    create_reading(analyst_client, site, 0.2, format_hours_ago(30))
    import_table(analyst_client, "readings", f"time,value\n{format_hours_ago(4)},0.1", site=site)
    create_reading(analyst_client, site, 0.6, format_hours_ago(3))
    assert create_reading(analyst_client, site, 0.2, format_hours_ago(2), is_confident=False).status == "unsure"
    assert list_alert_texts() == []
    create_reading(analyst_client, site, 0.2, format_hours_ago(1), is_confident=False)
    assert len(list_alert_texts()) == 1


def test_rise_rule_triggers_only_on_fast_rise(analyst_client, site):
    add_rule(analyst_client, "rise", site_id=site, threshold=0.2, hours=1)
    for hours, level in [(5, 0.1), (3, 0.4), (2.5, 0.5), (2, 0.75)]:
        create_reading(analyst_client, site, level, format_hours_ago(hours))
    assert list_alert_texts() == ["The level at Weir has risen from 0.5 to 0.75 m within 1 h."]


def test_leak_rule_triggers_on_consumption_far_above_baseline(analyst_client):
    meter = create_site(analyst_client, "Shed", "meter")
    add_rule(analyst_client, "leak")
    for days, text in [(60, "00100.000"), (30, "00130.000"), (2, "00160.000")]:
        create_reading(analyst_client, meter, text, format_hours_ago(24 * days))
    assert list_alert_texts() == []
    create_reading(analyst_client, meter, "00170.000", format_hours_ago(0))
    assert "5 m3 a day" in list_alert_texts()[0]


def test_fish_rule_triggers_only_when_tank_alarm_is_raised(analyst_client):
    tank = create_site(analyst_client, "Tank", "tank")
    add_rule(analyst_client, "fish")
    for hours, state in [(3, "quiet"), (2, "raised"), (1, "raised")]:
        photo = Submission.objects.get(
            pk=get_json(post_photo(analyst_client, site=tank, taken_at=format_hours_ago(hours)))["id"]
        )
        details = {"alarm": {"state": state}}
        result = Measurement(kind="tank", status="measured", value=4, unit="fish", details=details, models={})
        store_run(photo.jobs.get(), make_recording_observation(BASELINE_FEATURES), result, 1, photo.get_site_version())
        assert len(list_alert_texts()) == (state == "raised")


def test_silent_camera_alerts_once_and_next_photo_ends_alert(analyst_client, site):
    add_rule(analyst_client, "silent", site_id=site, hours=2)
    run_maintenance()
    assert list_alert_texts() == []
    Rule.objects.update(changed_at=timezone.now() - timedelta(hours=3))
    for _ in range(2):
        run_maintenance()
    assert list_alert_texts() == ["No photo has come from Weir for 2 h."]
    post_photo(analyst_client, site=site)
    run_maintenance()
    assert Alert.objects.get().ended_at


def test_flood_rule_alerts_before_review_with_coarse_location_only(reviewer_client, analyst_client):
    rule_fields = {"threshold": 40, "area": MADRID_POLYGON}
    assert (
        analyst_client.post("/api/rules", {"name": "A", "watch": "flood"} | rule_fields, JSON_CONTENT_TYPE).status_code
        == 422
    )
    add_rule(reviewer_client, "flood", **rule_fields)
    create_measured_report(20), create_measured_report(60, latitude=50), create_measured_report(60, hours_ago=30)
    assert list_alert_texts() == []
    false_report, _ = create_measured_report(60), create_measured_report(70)
    assert list_alert_texts() == ["A flood of at least 60 cm is reported (unreviewed) near 40.41750, -3.70074."]
    assert "40.4167" not in json.dumps(Alert.objects.get().message)
    post_decision(reviewer_client, false_report, reject="private")
    create_measured_report(80)
    assert len(list_alert_texts()) == 2


def test_webhook_is_signed_retried_and_not_redirected(analyst_client, site, receiver):
    rule = add_rule(analyst_client, "above", site_id=site, threshold=0.5, webhook=receiver.url)
    receiver.statuses += [500, 307]
    create_reading(analyst_client, site, 0.6, format_hours_ago(0))
    for _ in range(4):
        Delivery.objects.exclude(due_at=None).update(due_at=timezone.now() - timedelta(hours=1))
        send_due_deliveries()
    assert len(receiver.messages) == 3
    assert len({headers["webhook-id"] for headers, _ in receiver.messages}) == 1
    headers, content = receiver.messages[-1]
    assert Webhook(rule["secret"]).verify(content, dict(headers))["reading"]["value"] == 0.6


def test_private_webhook_address_is_rejected_on_save_and_on_send(analyst_client, receiver, settings):
    rule = add_rule(analyst_client, "fish", webhook=receiver.url.replace("127.0.0.1", "127.1"))
    settings.WEBHOOK_NETWORKS = []
    response = analyst_client.post(
        "/api/rules", {"name": "A", "watch": "fish", "webhook": receiver.url}, JSON_CONTENT_TYPE
    )
    assert "private address" in response.json()["detail"]
    analyst_client.post(f"/api/rules/{rule['id']}/test")
    Delivery.objects.update(due_at=timezone.now() - timedelta(hours=1))
    send_due_deliveries()
    assert not receiver.messages
    assert "private address" in analyst_client.get("/alerts/").text


@pytest.mark.parametrize(
    "address",
    [
        "10.1.2.3",
        "100.64.0.1",
        "169.254.1.1",
        "0.0.0.0",
        "::1",
        "::ffff:10.0.0.1",
        "64:ff9b::a00:1",
        "fd00::1",
        "224.0.0.1",
    ],
)
def test_private_addresses_are_not_allowed(address):
    assert not is_allowed_address(ip_address(address))


def test_site_name_cannot_inject_email_headers(analyst_client, settings, mailoutbox):
    settings.CAN_EMAIL = True
    site = create_site(analyst_client, "Weir\nBcc: other@example.org")
    add_rule(analyst_client, "above", site_id=site, threshold=0.5, emails=["duty@example.org"])
    create_reading(analyst_client, site, 0.6, format_hours_ago(0))
    Delivery.objects.update(due_at=timezone.now() - timedelta(hours=1))
    send_due_deliveries()
    (email,) = mailoutbox
    assert (email.recipients(), email.message()["Bcc"]) == (["duty@example.org"], None)
    assert "/submissions/" in email.body
