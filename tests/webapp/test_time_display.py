"""Tests for the times that tables and charts display."""

from datetime import UTC, datetime, timedelta

import pytest
from django.template.loader import render_to_string
from django.utils import timezone, translation

from tests.factories.sites import create_site, import_table
from webapp.options.templatetags.time_format import format_age
from webapp.results import series
from webapp.sites.models import Site

TIMES = [datetime(2024, 11, 3, 5, tzinfo=UTC) + timedelta(minutes=30 * index) for index in range(5)]
LOCAL_TIMES = ["01:00 EDT", "01:30 EDT", "01:00 EST", "01:30 EST", "02:00 EST"]


@pytest.fixture
def site(analyst_client):
    """Return a gauge site with a reading at each of TIMES, which span New York's repeated hour."""
    pk = create_site(analyst_client, time_zone="America/New_York")
    rows = "".join(f"{time.isoformat()},0.{index + 1}\n" for index, time in enumerate(TIMES))
    import_table(analyst_client, "readings", "time,value\n" + rows, site=pk)
    return Site.objects.get(pk=pk)


def build_site_series(site):
    return series.build_series(site, series.list_charts(site)[0], None, None)


def test_a_table_names_the_zone_in_the_repeated_hour(analyst_client, site):
    page = analyst_client.get(site.get_absolute_url()).text
    assert [text for text in LOCAL_TIMES if f"3 Nov 2024, {text}" in page] == LOCAL_TIMES


def test_a_time_element_keeps_its_instant_in_the_repeated_hour():
    with timezone.override("America/New_York"):
        html = render_to_string("time.html", {"time": TIMES[3]})
    assert 'datetime="2024-11-03T01:30:00-05:00"' in html
    assert "01:30 EST" in html


def test_chart_times_are_exact(site):
    assert build_site_series(site)["time"] == [time.timestamp() for time in TIMES]


def test_a_bucket_spans_the_times_of_its_readings(site, monkeypatch):
    monkeypatch.setattr(series, "MAX_POINTS", 2)
    monkeypatch.setattr(series, "BUCKET_COUNT", 1.5)
    columns, seconds = build_site_series(site), [time.timestamp() for time in TIMES]
    assert (columns["first"], columns["last"]) == ([seconds[0], seconds[3]], [seconds[2], seconds[4]])
    assert (columns["time"][0], columns["count"]) == (seconds[1], [3, 2])


@pytest.mark.parametrize(("language", "expected"), [("en", "less than a minute"), ("es", "menos de un minuto")])
def test_an_age_under_a_minute_is_not_zero(language, expected):
    with translation.override(language):
        assert format_age(timezone.now()) == expected
