"""Tests for the time zone, language, units and filters of the public pages."""

import html
import re

import pytest
from django.test import Client

from tests.factories.reports import create_measured_report, get_map_features, post_decision
from webapp.maps import serializers
from webapp.options.models import Options

pytestmark = pytest.mark.django_db


def test_date_filters_match_the_times_that_rows_show(reviewer_client):
    Options.objects.create(time_zone="America/New_York")
    post_decision(reviewer_client, create_measured_report(50, photo_time="2025-01-01T01:30:45+00:00"))
    page = Client().get("/map/list/", {"since": "2024-12-31T20:30", "until": "2024-12-31T20:30"}).text
    assert "31 Dec 2024, 20:30 EST" in page
    assert "(America/New_York)" in page
    assert get_map_features(since="2024-12-31T20:31") == get_map_features(until="2024-12-31T20:29") == []
    assert [feature["taken_at"] for feature in get_map_features(since="2025-01-01T01:30Z")] == ["2025-01-01T01:30:00Z"]


def test_date_filter_includes_both_occurrences_of_a_repeated_hour(reviewer_client):
    Options.objects.create(time_zone="America/New_York")
    for offset in ("-04:00", "-05:00"):
        post_decision(reviewer_client, create_measured_report(50, photo_time=f"2025-11-02T01:30:00{offset}"))
    assert len(get_map_features(since="2025-11-02T01:15", until="2025-11-02T01:45")) == 2
    assert get_map_features(since="2025-03-09T02:30", until="2025-03-09T02:45") == []  # the skipped hour


def test_spanish_with_feet_has_no_english_or_metric_units_or_double_period(reviewer_client):
    report, client = create_measured_report(46), Client()
    post_decision(reviewer_client, report)
    client.get("/report/choose/?units=ft&language=es")
    for url, distance in (("/report/", 1600), (report.get_absolute_url(), 1600), ("/map/list/", 1300)):
        text = re.sub("<[^>]*>", "", client.get(url).text)
        assert not re.search(r"\d\s(ft|m|cm)\b|\.\.", text)
        assert re.search(rf"{distance // 1000}\D?{distance % 1000}\spies", text)


@pytest.mark.parametrize("url", ["/no-such-page/", "/map/pictures/00000000-0000-0000-0000-000000000000.jpg"])
def test_not_found_page_is_translated(url):
    response = Client().get(url, headers={"Accept-Language": "es"})
    assert response.status_code == 404
    assert "Esta página no existe" in response.text
    assert '<html lang="es">' in response.text


def test_area_filter_is_labeled_and_can_be_removed(reviewer_client):
    for longitude in (-3.7, 10.5):
        post_decision(reviewer_client, create_measured_report(50, longitude=longitude))
    response = Client().get("/map/list/", {"bbox": "-4,40,-3,41", "hours": 3})
    assert len(response.context["rows"]) == 1
    (url,) = re.findall('href="([^"]+)">Show all areas', response.text)
    response = Client().get(html.unescape(url))
    assert (url, len(response.context["rows"])) == ("/map/list/?hours=3", 2)
    assert "Show all areas" not in response.text


def test_feed_pages_hold_each_report_once_newest_first(reviewer_client, monkeypatch):
    monkeypatch.setattr(serializers, "QUERY_PAGE_SIZE", 2)
    days = [3, 2, 2, 2, 1]
    reports = [create_measured_report(photo_time=f"2025-01-0{day}T00:00Z") for day in days] + [
        create_measured_report(when="") for _ in range(3)
    ]
    feed = get_map_features(reviewer_client, "/review/map/reports.geojson", hours=0)
    assert {feature["id"] for feature in feed} == {str(report.pk) for report in reports}
    assert [feature["taken_at"] for feature in feed] == [f"2025-01-0{day}T00:00:00Z" for day in days] + [None] * 3
