"""Tests that no timestamp or rule suppresses another alert, and that a rule that cannot trigger shows a warning."""

import math
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from tasks import job_recovery
from tests.factories.alerts import MADRID_POLYGON, add_rule, list_alert_texts
from tests.factories.common import make_exif
from tests.factories.reports import create_measured_report, make_unique_photo
from tests.factories.sites import (
    JSON_CONTENT_TYPE,
    create_reading,
    create_site,
    format_hours_ago,
    get_json,
    make_gauge_showing,
    post_photo,
    run_jobs_with_observations,
)
from webapp.alerts.conditions import CONDITIONS
from webapp.alerts.models import Alert, Rule
from webapp.submissions.models import Reading, Submission

FUTURE = datetime(2055, 1, 1, tzinfo=UTC)
NO_RANGE = {"staffs": [{}]}
DATE_TIME_ORIGINAL = 0x9003


def post_frame(client, site, level, camera_time):
    """Upload a frame whose EXIF time is `camera_time` and measure it as `level` with a stub model."""
    content = make_unique_photo(exif=make_exif({DATE_TIME_ORIGINAL: f"{camera_time:%Y:%m:%d %H:%M:%S}"}))
    get_json(post_photo(client, content=content, site=site))
    run_jobs_with_observations(gauge=make_gauge_showing(level))


def get_warnings(client, rule):
    return " ".join(get_json(client.get(f"/api/rules/{rule['id']}"))["warnings"])


def post_rule_form(client, site, url="/alerts/rules/new/?watch=above", **fields):
    defaults = {"name": "High", "site": site, "quantity": "value", "threshold": 0.5, "active": "on"}
    return client.post(url, defaults | fields)


def test_future_dated_frame_does_not_suppress_site_alerts(analyst_client):
    site = create_site(analyst_client)
    add_rule(analyst_client, "above", site_id=site, threshold=0.5)
    post_frame(analyst_client, site, 0.2, FUTURE)
    create_reading(analyst_client, site, 0.7, format_hours_ago(0))
    assert len(list_alert_texts()) == 1


def test_stored_future_time_does_not_suppress_alerts_or_next_episode(analyst_client):
    site = create_site(analyst_client)
    add_rule(analyst_client, "above", site_id=site, threshold=0.5)
    create_reading(analyst_client, site, 0.7, format_hours_ago(5))
    Submission.objects.update(taken_at=FUTURE)
    Reading.objects.update(taken_at=FUTURE, listed_at=FUTURE)
    Alert.objects.update(last_at=FUTURE, raised_at=timezone.now() - timedelta(hours=5))
    create_reading(analyst_client, site, 0.2, format_hours_ago(2))
    create_reading(analyst_client, site, 0.8, format_hours_ago(1))
    assert len(list_alert_texts()) == 2


@pytest.mark.parametrize("camera_time", [FUTURE, datetime(1970, 1, 1, 0, 5, tzinfo=UTC)])
def test_a_camera_with_an_impossible_clock_still_alerts(analyst_client, camera_time):
    site = create_site(analyst_client)
    add_rule(analyst_client, "above", site_id=site, threshold=0.5)
    post_frame(analyst_client, site, 0.7, camera_time)
    assert len(list_alert_texts()) == 1


def test_a_pacific_camera_alerts_at_a_site_with_the_default_zone(analyst_client):
    site = create_site(analyst_client)
    add_rule(analyst_client, "above", site_id=site, threshold=0.5)
    post_frame(analyst_client, site, 0.7, datetime.now(ZoneInfo("America/Los_Angeles")))
    assert len(list_alert_texts()) == 1


def test_a_pacific_time_in_a_file_name_alerts_at_a_site_with_the_default_zone(analyst_client):
    site, camera_time = create_site(analyst_client), datetime.now(ZoneInfo("America/Los_Angeles"))
    add_rule(analyst_client, "above", site_id=site, threshold=0.5)
    get_json(post_photo(analyst_client, f"cam_{camera_time:%Y%m%d_%H%M%S}.jpg", site=site))
    run_jobs_with_observations(gauge=make_gauge_showing(0.7))
    assert (Submission.objects.get().time_source, len(list_alert_texts())) == ("file_name", 1)


def test_late_frames_at_a_site_with_a_stated_zone_are_reported_on_the_rule(analyst_client):
    site = create_site(analyst_client, time_zone="UTC")
    rule = add_rule(analyst_client, "above", site_id=site, threshold=0.5)
    post_frame(analyst_client, site, 0.7, timezone.now() - timedelta(hours=8))
    assert list_alert_texts() == []
    assert "arrived 8 h after its capture time" in get_warnings(analyst_client, rule)


def test_alert_for_unsure_level_states_uncertainty(analyst_client):
    site = create_site(analyst_client)
    add_rule(analyst_client, "above", site_id=site, threshold=0.5)
    *_, reading = (
        create_reading(analyst_client, site, 0.7, format_hours_ago(hours), is_confident=False) for hours in (2, 1)
    )
    assert list_alert_texts()[0].endswith(f"The reading is unsure: {reading.reason}")


@pytest.mark.parametrize("number", ["NaN", "Infinity", "-Infinity", "1e999"])
@pytest.mark.parametrize(
    "fields", ['"hours": {}, "threshold": 1', '"hours": 1, "threshold": {}', '"area": [[{}, 1], [2, 2], [3, 0]]']
)
def test_the_api_refuses_numbers_that_are_not_finite(analyst_client, fields, number):
    body = f'{{"name": "A", "watch": "rise", "site_id": {create_site(analyst_client)}, {fields.format(number)}}}'
    assert analyst_client.post("/api/rules", body, JSON_CONTENT_TYPE).status_code == 400
    assert not Rule.objects.exists()


@pytest.mark.parametrize("hours", [math.nan, math.inf])
def test_stored_invalid_rule_is_reported_and_does_not_block_other_rules(analyst_client, hours):
    site = create_site(analyst_client)
    invalid_rules = [
        add_rule(analyst_client, watch, site_id=site, threshold=0.1, hours=1) for watch in ("silent", "rise")
    ]
    Rule.objects.update(hours=hours)
    add_rule(analyst_client, "silent", site_id=site, hours=2)
    add_rule(analyst_client, "above", site_id=site, threshold=0.5)
    Rule.objects.update(changed_at=timezone.now() - timedelta(hours=3))
    job_recovery.run_maintenance()
    create_reading(analyst_client, site, 0.7, format_hours_ago(0))
    assert list_alert_texts() == ["No photo has come from Weir for 2 h.", "The level at Weir is 0.7 m, above 0.5."]
    assert all("cannot fire. Hours" in get_warnings(analyst_client, rule) for rule in invalid_rules)
    assert [rule["hours"] for rule in get_json(analyst_client.get("/api/rules"))["items"]] == [None, None, 2, None]
    assert analyst_client.get("/alerts/").text.count("cannot fire. Hours") == 2


def test_a_rule_that_raises_an_exception_loses_neither_the_reading_nor_other_alerts(analyst_client, monkeypatch):
    site = create_site(analyst_client)
    failing_rule = add_rule(analyst_client, "below", site_id=site, threshold=0.1)
    add_rule(analyst_client, "above", site_id=site, threshold=0.5)
    with monkeypatch.context() as patch:
        patch.setitem(CONDITIONS, "below", lambda *_: 1 / 0)
        assert create_reading(analyst_client, site, 0.7, format_hours_ago(1)).value == 0.7
    assert len(list_alert_texts()) == 1
    assert "failed when it was last evaluated" in get_warnings(analyst_client, failing_rule)
    create_reading(analyst_client, site, 0.7, format_hours_ago(0))
    assert get_warnings(analyst_client, failing_rule) == ""


def test_failing_maintenance_step_does_not_stop_alerts(analyst_client, monkeypatch):
    add_rule(analyst_client, "silent", site_id=create_site(analyst_client), hours=2)
    Rule.objects.update(changed_at=timezone.now() - timedelta(hours=3))
    monkeypatch.setattr(job_recovery, "release_expired_claims", lambda: 1 / 0)
    job_recovery.run_maintenance()
    assert len(list_alert_texts()) == 1


def test_level_rule_warns_when_staff_integer_part_is_unknown(analyst_client):
    site = create_site(analyst_client, settings=NO_RANGE)
    rule = add_rule(analyst_client, "above", site_id=site, threshold=0.5)
    assert "cannot fire if its staff shows no whole metres" in rule["warnings"][0]
    assert create_reading(analyst_client, site, 0.7, format_hours_ago(0)).modulo
    response = post_rule_form(analyst_client, site)
    assert (response.status_code, Rule.objects.count()) == (422, 1)
    pages = [
        response.text,
        analyst_client.get("/alerts/").text,
        analyst_client.get(f"/alerts/rules/{rule['id']}/").text,
    ]
    for text in (*pages, get_warnings(analyst_client, rule)):
        assert "cannot fire: the staff shows no whole metres" in text
        assert "lowest and highest reading" in text


@pytest.mark.parametrize(
    ("watch", "fields", "can_fire"),
    [
        ("above", {"threshold": 50}, False),
        ("above", {"threshold": 0.5}, True),
        ("below", {"threshold": 0}, False),
        ("below", {"threshold": 0.5, "quantity": "elevation"}, False),
        ("above", {"threshold": 20.5, "quantity": "elevation"}, True),
        ("rise", {"threshold": 20, "hours": 1}, False),
    ],
)
def test_threshold_outside_staff_range_is_reported(analyst_client, watch, fields, can_fire):
    warnings = add_rule(analyst_client, watch, site_id=create_site(analyst_client), **fields)["warnings"]
    assert ["values run from" in warning for warning in warnings] == ([] if can_fire else [True])


def test_flood_rule_warns_when_author_has_lost_access(reviewer_client, create_user_client):
    colleague = create_user_client("colleague", "reviewer", team=reviewer_client.user.team)
    rule = add_rule(reviewer_client, "flood", threshold=30, area=MADRID_POLYGON)
    reviewer_client.user.is_active = False
    reviewer_client.user.save()
    create_measured_report(60)
    assert list_alert_texts() == []
    assert "no longer an active reviewer" in get_warnings(colleague, rule)


def test_degenerate_polygon_is_rejected(reviewer_client):
    rule = {"name": "A", "watch": "flood", "threshold": 30, "area": [[0, 0], [1, 1], [2, 2]]}
    assert "one line" in reviewer_client.post("/api/rules", rule, JSON_CONTENT_TYPE).json()["detail"]


@pytest.mark.parametrize("url", ["/api/rules", "/alerts/"])
def test_listing_rules_takes_a_constant_number_of_queries(analyst_client, url):
    query_counts = []
    for index in range(3):
        site = create_site(analyst_client, f"Weir {index}")
        add_rule(analyst_client, "above", site_id=site, threshold=0.5)
        create_reading(analyst_client, site, 0.7, format_hours_ago(0))
        with CaptureQueriesContext(connection) as queries:
            analyst_client.get(url)
        query_counts.append(len(queries))
    assert len(set(query_counts)) == 1


def test_rule_save_test_and_delete_are_idempotent(analyst_client):
    site = create_site(analyst_client)
    assert [post_rule_form(analyst_client, site, test="").status_code for _ in range(2)] == [302, 302]
    assert (Rule.objects.count(), Alert.objects.count()) == (1, 1)
    post_rule_form(analyst_client, site, threshold=0.8)
    assert Rule.objects.count() == 2
    url = Rule.objects.earliest("pk").get_absolute_url()
    assert [post_rule_form(analyst_client, site, url, delete="").status_code for _ in range(2)] == [302, 302]
    assert Rule.objects.get().threshold == 0.8


def test_flood_rule_save_is_idempotent(reviewer_client):
    fields = {"name": "Town", "threshold": 30, "area": "-4,40.1,-3,40,-3.5,41", "active": "on"}
    for _ in range(2):
        reviewer_client.post("/alerts/rules/new/?watch=flood", fields)
    assert Rule.objects.count() == 1
