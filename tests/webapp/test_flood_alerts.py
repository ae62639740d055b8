"""Tests that flood rules alert per location, on escalation, and on a reporter's estimate."""

import json
from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from tasks.job_recovery import run_maintenance
from tests.factories.alerts import MADRID_POLYGON, add_rule, list_alert_texts
from tests.factories.common import make_flood_observation, make_vehicle
from tests.factories.reports import (
    create_measured_report,
    create_report,
    get_reading,
    make_unique_photo,
    post_amendment,
    post_decision,
)
from webapp.alerts.delivery import DIGEST_INTERVAL, send_due_deliveries
from webapp.alerts.models import Alert, Delivery, Rule
from webapp.options.models import Options
from webapp.submissions.models import Reading, Submission
from webapp.submissions.readings import sync_reading_metadata


@pytest.fixture
def rule(reviewer_client, settings):
    """Create a flood rule for depths above 30 cm in MADRID_POLYGON that notifies by email."""
    settings.CAN_EMAIL = True
    return add_rule(reviewer_client, "flood", threshold=30, area=MADRID_POLYGON, emails=["duty@example.org"])


def get_location(north_m):
    return {"latitude": 40.3 + north_m / 111_200, "longitude": -3.5}


def create_unsure_report(depth_cm, **fields):
    return create_measured_report(
        flood_observation=make_flood_observation(make_vehicle(depth_cm, cut_off_below=True)), **fields
    )


def get_announced_depths():
    return [alert.message["reading"]["value"] for alert in Alert.objects.order_by("raised_at")]


def test_each_location_raises_an_alert_that_names_it(rule):
    reports = [
        create_measured_report(depth, **get_location(700 * index)) for index, depth in enumerate((68, 137, 108, 100))
    ]
    assert get_announced_depths() == [68, 137, 108, 100]
    for report, text in zip(reports, list_alert_texts(), strict=True):
        assert "near {:.5f}, {:.5f}".format(*report.get_public_location()) in text


def test_locations_are_distinct_at_street_distance_but_not_within_gps_error(rule):
    for north_m in (0, 40, -50, 120):
        create_measured_report(60, **get_location(north_m))
    assert len(list_alert_texts()) == 2


def test_a_location_alerts_again_only_when_markedly_deeper(rule):
    for depth in (40, 50, 35, 58, 62, 70, 45):
        create_measured_report(depth)
    assert get_announced_depths() == [40, 62]
    assert "deeper than the 40 cm reported here before" in list_alert_texts()[1]


def test_a_second_peak_alerts_after_the_water_had_fallen(rule):
    for hours_ago, depth in [(5.9, 120), (3, 40)]:
        create_measured_report(depth, hours_ago=hours_ago)
    Alert.objects.update(last_at=F("last_at") - timedelta(hours=1))
    create_measured_report(110)
    assert get_announced_depths() == [120, 110]


def test_only_the_public_location_is_sent_and_staff_also_see_the_street(rule, reviewer_client):
    create_measured_report(60, whereabouts="12 Olive Street")
    create_measured_report(60, exact="on", latitude=40.312345, longitude=-3.5)
    coarse_message = json.dumps(Alert.objects.earliest("raised_at").message)
    assert "Olive" not in coarse_message
    assert "40.4167" not in coarse_message
    assert "at 40.3123" in list_alert_texts()[1]
    assert "12 Olive Street" in reviewer_client.get("/alerts/").text


@pytest.mark.parametrize(
    ("depths", "estimate", "expected"),
    [
        ((), "chest", "Water is chest-deep by the reporter's estimate"),
        ((10,), "chest", "The photo measures 10 cm."),
        ((55,), "knee", "A flood of 55 cm"),
        ((), "ankle", None),
        ((25,), "knee", None),
    ],
)
def test_an_estimate_alerts_unless_a_measurement_agrees_with_it(rule, depths, estimate, expected):
    create_measured_report(*depths, estimate=estimate)
    assert [expected in text for text in list_alert_texts()] == ([True] if expected else [])


def test_an_estimate_is_marked_in_the_payload_and_is_announced_once(rule, reviewer_client):
    report = create_unsure_report(0, estimate="waist")
    post_decision(reviewer_client, report)
    run_maintenance()
    message = Alert.objects.get().message
    assert (message["flood"]["basis"], message["flood"]["estimate"]) == ("estimate", "waist")
    assert {"id", "type", "timestamp", "text", "rule", "site", "reading", "page"} < set(message)


def test_an_estimate_does_not_wait_for_an_unavailable_worker(rule):
    report = create_report(estimate="chest")
    run_maintenance()
    assert list_alert_texts() == []
    Rule.objects.update(changed_at=F("changed_at") - timedelta(minutes=1))
    Submission.objects.filter(pk=report.pk).update(created_at=F("created_at") - timedelta(seconds=21))
    for _ in range(2):
        run_maintenance()
    (text,) = list_alert_texts()
    assert "reporter's estimate" in text


def test_estimate_suppresses_similar_estimate_but_not_measurement(rule):
    for depths, estimate in [((), "waist"), ((), "waist"), ((), "knee"), ((60,), ""), ((), "chest")]:
        create_measured_report(*depths, estimate=estimate)
    bases = [alert.message["flood"]["basis"] for alert in Alert.objects.order_by("raised_at")]
    assert bases == ["estimate", "measurement", "estimate"]


def test_the_text_states_a_lower_bound(rule):
    create_measured_report(120)
    assert "A flood of at least 120 cm" in list_alert_texts()[0]
    assert Alert.objects.get().message["flood"]["is_lower_bound"]


def test_unsure_reports_corroborate_each_other_and_alert_states_uncertainty(rule):
    first = create_unsure_report(50, **get_location(0))
    run_maintenance()
    assert list_alert_texts() == []
    create_unsure_report(55, **get_location(500))
    for _ in range(2):
        run_maintenance()
    assert get_announced_depths() == [55, 50]
    assert all(f"unsure: {get_reading(first).reason}" in text for text in list_alert_texts())


def test_duplicate_unsure_photo_is_not_corroboration(rule):
    photo = make_unique_photo()
    for _ in range(2):
        create_unsure_report(50, photo=photo)
    run_maintenance()
    assert list_alert_texts() == []


def test_a_rejected_report_does_not_suppress_one_that_arrived_before_the_rejection(rule, reviewer_client):
    false_report, true_report = create_measured_report(150), create_measured_report(60)
    post_decision(reviewer_client, false_report, reject="not_shown")
    post_decision(reviewer_client, true_report)
    assert get_announced_depths() == [150, 60]


def test_a_location_that_floods_again_after_receding_alerts_again(rule, reviewer_client):
    create_measured_report(60)
    later_report = create_measured_report(65)
    post_decision(reviewer_client, later_report)
    post_amendment(reviewer_client, later_report, "receded")
    assert Reading.objects.get(pk=later_report.pk).receded_at
    assert Alert.objects.get().ended_at
    create_measured_report(60)
    assert len(list_alert_texts()) == 2


def test_corrected_location_alerts_and_ends_suppression_at_old_location(rule):
    submission = create_measured_report(60, **get_location(0)).submission
    submission.latitude = get_location(900)["latitude"]
    submission.save()
    with transaction.atomic():
        sync_reading_metadata(submission)
    create_measured_report(60, **get_location(0))
    assert [bool(alert.ended_at) for alert in Alert.objects.order_by("raised_at")] == [True, False, False]


def test_an_area_may_cross_the_antimeridian(reviewer_client):
    add_rule(reviewer_client, "flood", threshold=30, area=[[179, -17], [181, -17], [181, -16], [179, -16]])
    for longitude in (179.5, -179.5, -178):
        create_measured_report(60, latitude=-16.5, longitude=longitude)
    assert len(list_alert_texts()) == 2


def test_alert_burst_sends_one_immediate_email_and_one_digest(rule, mailoutbox):
    create_measured_report(50, **get_location(0))
    send_due_deliveries()
    for index, depth in enumerate((45, 137, 55), 1):
        create_measured_report(depth, **get_location(700 * index))
        send_due_deliveries()
    assert len(mailoutbox) == 1
    Delivery.objects.update(due_at=F("due_at") - DIGEST_INTERVAL)
    send_due_deliveries()
    _, digest = mailoutbox
    assert "3 flood alerts. The deepest: A flood of at least 137 cm" in digest.subject
    assert digest.body.index("137 cm") < digest.body.index("55 cm") < digest.body.index("45 cm")
    assert digest.body.count("/submissions/") == 3
    assert not Delivery.objects.filter(sent_at=None).exists()


def test_times_are_in_the_towns_zone(rule, reviewer_client, mailoutbox):
    Options.objects.update_or_create(pk=1, defaults={"time_zone": "Asia/Tokyo"})
    capture_time = timezone.now() - timedelta(hours=1)
    create_measured_report(50, photo_time=capture_time.isoformat())
    send_due_deliveries()
    assert f"Taken: {capture_time + timedelta(hours=9):%Y-%m-%d %H:%M} JST (Asia/Tokyo)" in mailoutbox[0].body
    assert "JST" in reviewer_client.get("/alerts/").text


def test_an_alert_from_before_the_upgrade_suppresses_only_its_own_location(rule):
    create_measured_report(60)
    Alert.objects.update(latitude=None, longitude=None, depth_cm=None)
    import_module("webapp.alerts.migrations.0003_fill_flood_locations").fill_flood_locations(apps, None)
    create_measured_report(62), create_measured_report(64, **get_location(0))
    assert get_announced_depths() == [60, 64]
