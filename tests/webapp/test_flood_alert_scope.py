"""Tests for town-wide flood rules, and for alerts whose flood turns out not to have ended."""

import pytest
from django.db import transaction

from tests.factories.alerts import MADRID_POLYGON, add_rule, list_alert_texts
from tests.factories.reports import create_measured_report, post_amendment, post_decision
from webapp.alerts.models import Alert
from webapp.submissions.readings import sync_reading_metadata

pytestmark = pytest.mark.django_db


def create_street_report(depth_cm, street):
    return create_measured_report(depth_cm, latitude="", longitude="", place_source="", whereabouts=street)


def list_open_states():
    return [alert.ended_at is None for alert in Alert.objects.order_by("raised_at")]


@pytest.mark.parametrize("marked_index", [0, 1])
def test_retracting_a_receded_mark_reopens_the_alert(reviewer_client, marked_index):
    add_rule(reviewer_client, "flood", threshold=30, area=MADRID_POLYGON)
    report = [create_measured_report(60), create_measured_report(55)][marked_index]
    for expected in (False, True, False, True):
        post_amendment(reviewer_client, report, "receded")
        assert list_open_states() == [expected]
    post_decision(reviewer_client, report)
    assert list_open_states() == [True]


def test_a_depth_that_is_corrected_back_over_the_threshold_alerts_again(reviewer_client):
    add_rule(reviewer_client, "flood", threshold=30, area=MADRID_POLYGON)
    report = create_measured_report(40)
    for value in ("25", "35"):
        post_decision(reviewer_client, report, value=value)
    assert list_open_states() == [False, True]


def test_a_rule_without_an_area_covers_the_town_and_typed_streets(reviewer_client):
    form = {"name": "Town", "threshold": 30, "active": "on"}
    page = reviewer_client.post("/alerts/rules/new/?watch=flood", form, follow=True).text
    assert "A flood deeper than: 30 cm" in page
    assert "The whole town" in page
    create_measured_report(60)
    for depth_cm, street in [(60, "Olive Street"), (65, "olive  street"), (60, "Mill Lane"), (20, "High Road")]:
        create_street_report(depth_cm, street)
    assert list_open_states() == [True] * 3
    assert "Olive" not in "".join(list_alert_texts())


def test_a_rule_with_an_area_ignores_typed_streets(reviewer_client):
    add_rule(reviewer_client, "flood", threshold=30, area=MADRID_POLYGON)
    create_street_report(60, "Olive Street")
    assert list_alert_texts() == []


def test_an_alert_for_a_street_follows_its_report(reviewer_client):
    add_rule(reviewer_client, "flood", threshold=30)
    located, receded = create_street_report(60, "Olive Street"), create_street_report(60, "Mill Lane")
    located.submission.latitude, located.submission.longitude = 40.3, -3.5
    with transaction.atomic():
        located.submission.save()
        sync_reading_metadata(located.submission)
    create_measured_report(60, latitude=40.3, longitude=-3.5)
    post_amendment(reviewer_client, receded, "receded")
    assert list_open_states() == [True, False]
