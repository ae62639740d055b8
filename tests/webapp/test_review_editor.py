"""Tests for the review page: overlays, unit changes, bulk actions, failed jobs and time zones."""

import csv
import io
import re
import zipfile
from datetime import UTC, datetime

import pytest
from django.db import transaction
from django.test import Client

from ml.flood.schema import Water
from ml.geometry import Box
from ml.kinds import KINDS
from ml.measurement import Measurement
from tests.factories.common import make_flood_observation, make_vehicle
from tests.factories.meter import make_counter_observation, make_needle_observation, make_numeral_ring
from tests.factories.reports import (
    create_measured_report,
    create_report,
    get_reading,
    make_unique_photo,
    post_decision,
    read_body,
)
from tests.factories.review import finish_measuring, get_desk_fields, post_bulk, post_desk, store_result
from webapp.jobs.models import Job
from webapp.options.models import Options
from webapp.submissions.models import Submission
from webapp.submissions.readings import apply_run

pytestmark = pytest.mark.django_db


@pytest.fixture
def create_meter(upload_photo):
    """Return a function that creates a meter submission with a given stored observation."""

    def create_meter(stored_observation):
        upload_photo(make_unique_photo(), subject="meter")
        submission = Submission.objects.latest("created_at")
        store_result(submission, stored_observation, KINDS["meter"].solve(stored_observation, None))
        return submission

    return create_meter


def list_overlay_labels(html):
    return re.findall(r'<text class="label[^>]*>([^<]*)<', html)


def test_vehicle_numbers_match_the_photo_whichever_is_chosen(reviewer_client):
    hidden = make_vehicle(45, box=Box(0, 0, 60, 40), water=Water(at_foot=0.1, nearby=0.1))
    report = create_measured_report(
        flood_observation=make_flood_observation(hidden, make_vehicle(30), make_vehicle(55, box=Box(0, 0, 20, 10)))
    )
    url = f"/review/{report.pk}/preview/"
    buttons = reviewer_client.post(url).json()["vehicles"]
    expected_labels = ["1: 30 cm", "2: 55 cm", "3: 45 cm"]
    for number, button in enumerate(buttons, 1):
        preview = reviewer_client.post(url, {"vehicle": button["index"]}).json()
        assert sorted(list_overlay_labels(preview["shapes"])) == expected_labels
        assert (f"{number}: {preview['text']}", preview["vehicles"]) == (expected_labels[number - 1], buttons)
    post_decision(reviewer_client, report, vehicle=buttons[1]["index"])
    assert (get_reading(report).value, reviewer_client.post(url).json()["vehicles"]) == (55, buttons)


@pytest.mark.parametrize("depth_cm", [20.5, 20.54, 21.5])
def test_overlay_and_text_round_depth_identically(reviewer_client, depth_cm):
    report = create_measured_report(depth_cm, 60)
    page = reviewer_client.get(f"/submissions/{report.pk}/").text
    label = min(list_overlay_labels(page)).removeprefix("1: ")
    assert re.search(r"Vehicle 1: (\d+ cm)", page)[1] == label
    assert re.search(r'id="value">(\d+)', page)[1] == label.split()[0]
    assert reviewer_client.post(f"/review/{report.pk}/preview/").json()["vehicles"][0]["depth_text"] == label


def test_changing_only_a_meters_unit_is_saved(analyst_client, create_meter):
    meter = create_meter(make_counter_observation([0, 0, 4, 9, 1], units=["m3"]))
    post_desk(analyst_client, meter, get_desk_fields(analyst_client, meter))
    assert (get_reading(meter).decision, get_reading(meter).unit) == ("accepted", "m3")
    post_desk(analyst_client, meter, get_desk_fields(analyst_client, meter), unit="kWh")
    reading = get_reading(meter)
    assert (reading.value, reading.unit, reading.details["text"]) == (491, "kWh", "00491")


def test_changing_only_a_gauges_unit_asks_for_the_value(analyst_client, upload_photo):
    upload_photo(make_unique_photo(), subject="gauge")
    gauge = Submission.objects.get()
    job = gauge.jobs.get()
    result = Measurement(kind="gauge", status="measured", value=1.2, unit="m", models={})
    run = gauge.runs.create(job=job, observation={}, measurement=result.model_dump(mode="json"), seconds=1)
    with transaction.atomic():
        apply_run(run)
    response = post_desk(analyst_client, gauge, get_desk_fields(analyst_client, gauge), unit="ft")
    assert (response.status_code, get_reading(gauge).review) == (422, None)
    assert "Type the value in ft too" in response.text
    assert "<option selected>ft</option>" in response.text


@pytest.mark.parametrize(
    ("style", "unit", "expected_status"),
    [("drum", "m3", 422), ("drum", "", 422), ("needle", "m³", 422), ("needle", "bar", 302)],
)
def test_a_negative_value_is_refused_for_a_counter_only(analyst_client, create_meter, style, unit, expected_status):
    stored_observation = (
        make_counter_observation([0, 0, 4, 9, 1])
        if style == "drum"
        else make_needle_observation(0, make_numeral_ring(["0", "2", "4", "6", "8"]))
    )
    response = post_decision(analyst_client, create_meter(stored_observation), value="-491", unit=unit)
    assert response.status_code == expected_status
    assert ("is negative" in response.text) == (expected_status == 422)


def test_the_export_labels_reports_that_were_accepted_before_measuring(reviewer_client):
    with_depth, without_vehicle, unmeasured, refused = (
        create_report(),
        create_report(),
        create_report(),
        create_measured_report(),
    )
    post_bulk(reviewer_client, "accept", [with_depth, without_vehicle, unmeasured, refused])
    finish_measuring(with_depth, 64)
    finish_measuring(without_vehicle)
    archive = zipfile.ZipFile(io.BytesIO(read_body(reviewer_client.get("/review/export/flood.zip"))))
    rows = csv.DictReader(io.StringIO(archive.read("flood/labels.csv").decode("utf-8-sig")))
    assert {(row["value"], row["style"], row["labelled_by"]) for row in rows} == {
        ("64.0", "photo", "model, unchecked"),
        ("", "no_vehicle", "model, accepted by a reviewer"),
    }
    assert reviewer_client.get("/review/accuracy/").context["rows"] == []


def test_bulk_receded_counts_only_what_changed(reviewer_client, analyst, create_meter):
    analyst.team = reviewer_client.user.team
    analyst.save()
    flood, receded, meter = (
        create_measured_report(50),
        create_measured_report(60),
        create_meter(make_counter_observation([1, 2, 3, 4, 5])),
    )
    post_bulk(reviewer_client, "recede", [receded])
    page = post_bulk(reviewer_client, "recede", [flood, receded, meter]).text
    assert all(text in page for text in (">1 marked as receded", "can recede: 1", "Already marked as receded: 1"))


def test_bulk_reject_without_a_reason_retains_the_selection(reviewer_client):
    selected, _ = create_measured_report(50), create_measured_report(60)
    page = post_bulk(reviewer_client, "reject", [selected]).text
    assert "Choose a reason" in page
    assert re.findall(r'name="chosen" value="(\S+) [^>]* checked>', page) == [str(selected.pk)]


def test_a_failed_job_is_displayed_as_failed_and_can_be_retried_or_rejected(reviewer_client):
    failed, waiting = create_report(), create_report()
    Job.objects.filter(submission=failed.pk).update(state=Job.State.FAILED, failure="The file is truncated.")

    def list_queue(status):
        response = reviewer_client.get("/review/", {"status": status})
        assert re.findall(r'<span class="badge \w+">(\w+)<', response.text) == [status] * len(
            response.context["readings"]
        )
        return {reading.pk for reading in response.context["readings"]}

    assert (list_queue("failed"), list_queue("waiting")) == ({failed.pk}, {waiting.pk})
    assert "Measuring failed" in reviewer_client.get(f"/review/{failed.pk}/").text
    for _ in range(2):
        reviewer_client.post(f"/review/{failed.pk}/retry/")
    assert sorted(failed.submission.jobs.filter_unfinished().values_list("task", flat=True)) == ["measure", "screen"]
    assert list_queue("failed") == set()
    Job.objects.filter(submission=failed.pk).update(state=Job.State.FAILED)
    post_decision(reviewer_client, failed, reject="unusable")
    assert list_queue("failed") == set()


@pytest.mark.parametrize("action", ["", "receded/", "undo/"])
def test_decision_on_deleted_report_shows_deletion_message(reviewer_client, action):
    report = create_measured_report(50)
    fields = get_desk_fields(reviewer_client, report)
    Client().post(report.get_absolute_url(), {"delete": ""})
    page = post_desk(reviewer_client, report, fields, action).text
    assert ("has been deleted" in page, "another team" in page) == (True, False)
    assert reviewer_client.get(f"/review/{report.pk}/next/").status_code == 302


def test_review_page_and_queue_use_submission_time_zone(reviewer_client):
    Options.objects.update_or_create(pk=1, defaults={"time_zone": "America/New_York"})
    report = create_measured_report(50)
    Submission.objects.filter(pk=report.pk).update(taken_at=datetime(2026, 1, 1, 1, 30, tzinfo=UTC))
    post_bulk(reviewer_client, "recede", [report])  # saves the reading with the new time
    for url in ("/review/", f"/review/{report.pk}/"):
        page = reviewer_client.get(url).text
        assert "31 Dec 2025, 20:30 EST" in page
        assert "js/local-time.js" not in page
