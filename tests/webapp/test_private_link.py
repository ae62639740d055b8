"""Tests for the measurement and the time that a report's private page displays."""

import re
from datetime import UTC, datetime

import pytest
from django.test import Client

from ml.flood.solve import solve
from tasks.handlers.measure_photo import store_run
from tests.factories.common import make_exif, make_flood_observation, make_vehicle
from tests.factories.reports import (
    LOCATION_FIELDS,
    create_measured_report,
    create_report,
    make_unique_photo,
    post_decision,
    post_report,
)
from webapp.jobs.models import Job
from webapp.options.models import Options
from webapp.reports.models import Report

pytestmark = pytest.mark.django_db


def get_page(report, client=None):
    return (client or Client()).get(report.get_absolute_url()).text.replace("\xa0", " ")


def get_overlay(report, client=None):
    """Return the path classes and the label texts of the SVG overlay on the report's private page."""
    (svg,) = re.findall("<svg.*</svg>", get_page(report, client), re.DOTALL)
    return re.findall(r'<path class="(\w+)', svg), re.findall(">([^<]+)</text>", svg)


def test_overlay_has_outline_waterline_and_depth_in_visitor_units():
    report, client = create_measured_report(46, 20), Client()
    assert get_overlay(report) == (["outline", "waterline"], ["46 cm"])
    client.get("/report/choose/?units=ft&language=es")
    assert get_overlay(report, client)[1] == ["1 pie 6 pulg."]
    response = client.get(re.findall('<image href="([^"]+)', get_page(report))[0])
    assert b"".join(response.streaming_content) == report.submission.photo.working_copy.read()


def test_overlay_follows_correction_and_rejection(reviewer_client):
    report = create_measured_report(46)
    post_decision(reviewer_client, report, value="70")
    assert get_overlay(report) == (["outline"], ["70 cm"])
    post_decision(reviewer_client, report, reject="duplicate")
    assert "<svg" not in get_page(report)


def test_failed_job_is_not_reported_as_photo_problem():
    report = create_report()
    report.submission.jobs.update(state=Job.State.FAILED, failure="Traceback")
    page = get_page(report)
    assert "problem on our side" in page
    assert not re.search("No depth could be measured|Measuring|Traceback", page)


def test_report_accepted_before_measurement_is_measuring_until_its_depth_arrives(reviewer_client):
    report, result = create_report(), make_flood_observation(make_vehicle(46))
    post_decision(reviewer_client, report)
    assert re.search("Measuring the depth.*Accepted", get_page(report), re.DOTALL)
    assert Client().get(report.get_absolute_url(), {"waiting": ""}).status_code == 204
    report.submission.jobs.filter(task=Job.Task.MEASURE).update(state=Job.State.DONE)
    store_run(report.submission.jobs.get_latest_measurement_job(), result, solve(result), 1)
    assert "46 cm" in get_page(report)


def test_time_typed_without_javascript_is_in_the_named_town_zone():
    Options.objects.create(time_zone="America/New_York")
    assert "America/New_York" in Client().get("/report/").text
    report = create_report(when="earlier", taken_at="2025-07-02T10:00")
    assert report.submission.taken_at == datetime(2025, 7, 2, 14, tzinfo=UTC)
    assert "2 Jul 2025, 10:00 EDT" in get_page(report)


def test_gps_only_time_is_shown_in_the_named_town_zone():
    Options.objects.create(time_zone="America/New_York")
    post_report(make_unique_photo(exif=make_exif(gps={7: (2, 30, 0), 29: "2025:03:01"})), **LOCATION_FIELDS)
    assert "28 Feb 2025, 21:30 EST" in get_page(Report.objects.get())


def test_reporter_answer_overrides_unset_camera_clock():
    submission = create_report(photo_time="1970-01-01T00:03:00").submission
    assert submission.taken_at == submission.created_at
