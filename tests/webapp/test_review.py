"""Tests for the review queue, corrections, concurrent decisions and labeled exports."""

import io
import json
import re
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from django.core.management import call_command
from django.db import connection
from django.test import Client
from PIL import Image, ImageDraw, ImageFont

from ml.flood.schema import Water
from ml.flood.solve import solve
from ml.geometry import Box
from ml.site_loader import read_site_file
from ml.training.labels import read_labels
from tasks.handlers.measure_photo import store_run
from tests.factories.common import ROOT, SAMPLE, TRUE_CM, encode_image, make_flood_observation, make_vehicle
from tests.factories.gauge import E_TYPE
from tests.factories.meter import DRUMS
from tests.factories.reports import (
    FACE_BOX,
    create_measured_report,
    create_report,
    get_map_features,
    get_reading,
    make_unique_photo,
    post_amendment,
    post_decision,
    read_body,
)
from webapp.jobs.models import Job, Priority
from webapp.review.models import Review
from webapp.submissions.models import Reading, Submission

pytestmark = pytest.mark.django_db
SAMPLES = ROOT / "static" / "samples"


def list_queue_ids(client, **query):
    """Return the primary keys of the readings in the review queue, in display order."""
    return [reading.pk for reading in client.get("/review/", query).context["readings"]]


def post_preview(client, target, **fields):
    """Post a draft correction for `target` (a report or a reading) and return the preview JSON."""
    fields = {name: json.dumps(value) if isinstance(value, dict) else value for name, value in fields.items()}
    return client.post(f"/review/{target.pk}/preview/", fields).json()


def test_queue_prioritizes_deep_and_disputed_reports_and_applies_filters(reviewer_client):
    shallow, old, deep, refused = (
        create_measured_report(10),
        create_measured_report(120, hours_ago=48),
        create_measured_report(100),
        create_measured_report(),
    )
    disputed, pending = create_measured_report(5, estimate="chest"), create_report(estimate="knee")
    assert list_queue_ids(reviewer_client) == [report.pk for report in (disputed, deep, pending, refused, shallow, old)]
    assert list_queue_ids(reviewer_client, status="refused") == [refused.pk]
    assert old.pk not in list_queue_ids(reviewer_client, hours=24)
    assert list_queue_ids(reviewer_client, source="team") == list_queue_ids(reviewer_client, kind="gauge") == []
    assert post_decision(reviewer_client, disputed)["Location"].startswith(f"/review/{deep.pk}/")
    assert list_queue_ids(reviewer_client, decision="accepted") == [disputed.pk]


def test_exact_and_recompressed_duplicates_are_flagged(reviewer_client):
    first = create_measured_report(50, photo=SAMPLE.read_bytes())
    other = create_measured_report(50, photo=(SAMPLE.parent / "wheels.jpg").read_bytes())
    exact_copy = create_report(SAMPLE.read_bytes(), latitude=10)
    recompressed_copy = create_measured_report(
        50, photo=encode_image(Image.open(SAMPLE).resize((320, 240)), quality=40), latitude=20
    )
    duplicate_of = dict(Submission.objects.values_list("pk", "twin"))
    assert duplicate_of == {first.pk: None, other.pk: None, exact_copy.pk: first.pk, recompressed_copy.pk: first.pk}
    assert reviewer_client.get("/review/").text.count("seen before") == 2
    assert [reading.pk for reading in reviewer_client.get(f"/review/{first.pk}/").context["nearby_readings"]] == [
        other.pk
    ]


def test_reviewers_get_different_reports_and_stale_decision_conflicts(reviewer_client, create_user_client):
    other, deep, shallow = (
        create_user_client("other", "reviewer"),
        create_measured_report(90),
        create_measured_report(20),
    )
    pages = [client.get("/review/next/", follow=True) for client in (reviewer_client, other)]
    assert [page.context["reading"].pk for page in pages] == [deep.pk, shallow.pk]
    assert "reviewer opened this a moment ago" in other.get(f"/review/{deep.pk}/").text
    stale_state = get_reading(deep).state_token
    post_decision(reviewer_client, deep, value="70")
    stale_response = post_decision(other, deep, state=stale_state, reject="unusable")
    other.post(f"/review/{deep.pk}/undo/", {"state": stale_state})
    assert (stale_response.status_code, get_reading(deep).value, Review.objects.count()) == (409, 70, 1)
    assert "Corrected by reviewer since you opened it" in stale_response.text


@pytest.mark.django_db(transaction=True)
def test_exactly_one_concurrent_decision_succeeds(create_user_client):
    report, clients = (
        create_measured_report(50),
        [create_user_client(f"reviewer {index}", "reviewer") for index in range(4)],
    )
    initial_state = get_reading(report).state_token

    def decide_in_thread(index):
        try:
            return post_decision(clients[index], report, state=initial_state, value=str(index)).status_code
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        statuses = list(pool.map(decide_in_thread, range(4)))
    assert sorted(statuses) == [302, 409, 409, 409]
    assert get_reading(report).value == statuses.index(302)


def test_correction_preserves_model_result_survives_new_run_and_is_undone_stepwise(reviewer_client):
    report = create_measured_report(50)
    x, y = post_preview(reviewer_client, report)["handles"]["waterline"]
    post_decision(reviewer_client, report, handles={"waterline": [x, y - 5]})
    assert (get_reading(report).value, get_reading(report).run.result.value) == (70, 50)
    assert "The model said 50 cm" in reviewer_client.get(f"/submissions/{report.pk}/").text
    post_decision(reviewer_client, report, picture="")  # Withholding the image keeps the correction.
    assert [(feature["depth_cm"], feature["depth_from"], feature["picture"]) for feature in get_map_features()] == [
        (70, "reviewer", None)
    ]
    post_decision(reviewer_client, report, reject="elsewhere")
    new_observation = make_flood_observation(make_vehicle(33))
    store_run(
        Job.objects.create(submission=report.submission, priority=Priority.URGENT),
        new_observation,
        solve(new_observation),
        1,
    )
    values = [get_reading(report).value]
    for _ in range(3):
        post_amendment(reviewer_client, report, "undo")
        values.append((get_reading(report).value, len(get_map_features())))
    assert values == [None, (70, 1), (70, 1), (33, 0)]
    assert re.search(
        r"Corrected</strong> to 70 cm by reviewer,\s+<time", reviewer_client.get(f"/review/{report.pk}/").text
    )


def test_reviewer_can_select_vehicle_that_model_skipped(reviewer_client):
    skipped_vehicle = make_vehicle(80, box=Box(0, 0, 20, 10), water=Water(at_foot=0.1, nearby=0.1))
    report = create_measured_report(flood_observation=make_flood_observation(make_vehicle(30), skipped_vehicle))
    assert "no such vehicle" in post_preview(reviewer_client, report, vehicle=2)["error"]
    post_decision(reviewer_client, report, vehicle=1)
    assert (get_reading(report).value, get_reading(report).status) == (80, "measured")


@pytest.mark.parametrize(
    ("input_text", "expected"),
    [
        ("45", 45),
        (" 45,5 ", 45.5),
        ("0", 0),
        ("45 cm", 45),
        ("2 ft", 60.96),
        ("0.4m", 40),
        ("-3", "between"),
        ("1e999", "between"),
        ("1,200", "thousands"),
        ("deep", "not a number"),
        ("4 kg", "the unit is cm"),
    ],
)
def test_manual_value_for_refused_photo_is_parsed_and_validated(reviewer_client, input_text, expected):
    report = create_measured_report()
    response = post_decision(reviewer_client, report, value=input_text)
    if isinstance(expected, str):
        assert (response.status_code, expected in response.text, get_reading(report).review) == (422, True, None)
    else:
        assert get_map_features()[0]["depth_cm"] == expected
        assert "The model said nothing" in reviewer_client.get(f"/submissions/{report.pk}/").text


def test_damaged_or_unscreened_photo_is_accepted_without_public_image(reviewer_client, run_jobs):
    damaged, pending = create_report(SAMPLE.read_bytes()[:9000], estimate="waist"), create_report()
    Job.objects.filter(submission=pending.pk).update(state="running")
    run_jobs()
    assert "cut short" in reviewer_client.get(f"/review/{damaged.pk}/").text
    post_decision(reviewer_client, damaged, value="90")
    post_decision(reviewer_client, pending, blurs=[])
    assert {(feature["depth_cm"], feature["picture"]) for feature in get_map_features()} == {(90, None), (None, None)}
    assert [reviewer_client.get(f"/submissions/{report.pk}/").status_code for report in (damaged, pending)] == [
        200,
        200,
    ]


def test_public_image_is_blurred_in_detected_and_manual_regions(reviewer_client):
    report = create_measured_report(50)
    post_decision(reviewer_client, report, blurs=[FACE_BOX, [0.75, 0, 1, 0.5]])
    grayscale = np.asarray(
        Image.open(io.BytesIO(Client().get(get_map_features()[0]["picture"]).content)).convert("L"), float
    )
    face_gradient, manual_gradient, unblurred_gradient = (
        np.abs(np.diff(region)).mean() for region in (grayscale[13:23, 17:31], grayscale[:23, 49:], grayscale[26:])
    )
    assert max(face_gradient, manual_gradient) < unblurred_gradient / 5


def test_bulk_decision_skips_readings_changed_since_page_load(reviewer_client, create_user_client):
    reports = [create_measured_report(depth_cm) for depth_cm in (20, 40, 60)]
    selected = [f"{report.pk} {get_reading(report).state_token}" for report in reports]
    post_decision(create_user_client("other", "reviewer"), reports[0], reject="private")
    assert (
        "Choose a reason"
        in reviewer_client.post("/review/", {"chosen": selected, "action": "reject"}, follow=True).text
    )
    page = reviewer_client.post("/review/", {"chosen": [*selected, "junk"], "action": "accept"}, follow=True).text
    assert "2 accepted" in page
    assert "2 changed after this page was drawn" in page
    assert {(feature["depth_cm"], feature["picture"]) for feature in get_map_features()} == {(40, None), (60, None)}


def test_worker_measures_boxed_vehicle_and_detects_text_to_blur(reviewer_client, run_jobs):
    photo = Image.open(SAMPLE)
    ImageDraw.Draw(photo).rectangle((30, 420, 150, 450), "white")
    ImageDraw.Draw(photo).text((40, 424), "4821 KXT", "black", ImageFont.load_default(22))
    report = create_report(encode_image(photo, quality=95))
    run_jobs()
    blurs = reviewer_client.get(f"/review/{report.pk}/blurs/").json()["blurs"]
    assert any(Box(42, 428, 135, 446).compute_fraction_inside(Box(*blur).scale_by(640, 480)) == 1 for blur in blurs)
    box = Box(*post_preview(reviewer_client, report)["vehicles"][0]["box"]).scale_by(1 / 640, 1 / 480)
    assert reviewer_client.post(f"/review/{report.pk}/box/", {"box": "[[0.5, 0.5, 0.5, 0.5]]"}).status_code == 422
    job_id = reviewer_client.post(f"/review/{report.pk}/box/", {"box": json.dumps([box])}).json()["job"]
    run_jobs()
    assert get_reading(report).decision == ""
    post_decision(reviewer_client, report, boxed=job_id)
    assert get_reading(report).value == pytest.approx(TRUE_CM[SAMPLE.name], abs=12)
    match_url = re.search(r'src="(\S+/matches/\S+)"', reviewer_client.get(f"/submissions/{report.pk}/").text)[1]
    assert reviewer_client.get(match_url).status_code == 200


@pytest.mark.parametrize(
    ("sample", "handle_name", "offset", "should_increase"),
    [
        ("e-type.jpg", "waterline", (0, -20), True),
        ("needle.jpg", "needle", None, True),
        ("aquarium.jpg", "liquid", (0, 20), False),
        ("board.jpg", "corner 3", (60, 60), None),
    ],
)
def test_dragging_handle_corrects_each_kind(analyst_client, run_jobs, sample, handle_name, offset, should_increase):
    analyst_client.post("/sample/", {"sample": sample})
    run_jobs()
    reading = Reading.objects.get()
    handles = post_preview(analyst_client, reading)["handles"]
    assert post_preview(analyst_client, reading, handles=handles)["value"] == pytest.approx(reading.value, abs=0.002)
    if offset is None:  # Rotate the needle slightly clockwise.
        x, y = np.subtract(handles[handle_name], reading.observation["pointer"]["frame"][0])
        offset = (-0.2 * y, 0.2 * x)
    post_decision(
        analyst_client, reading, handles=handles | {handle_name: np.add(handles[handle_name], offset).tolist()}
    )
    corrected = Reading.objects.get()
    if should_increase is None:
        assert np.max(corrected.details["distances_cm"]) > np.max(reading.details["distances_cm"]) + 1
    else:
        assert corrected.value > reading.value if should_increase else corrected.value < reading.value
    assert "Corrected by analyst" in analyst_client.get(f"/submissions/{reading.pk}/").text
    assert "error" in post_preview(analyst_client, reading, handles={"nose": [1, 2]})


def test_accuracy_page_compares_model_with_reviewed_values(reviewer_client):
    for depth_cm, fields in ((50, {}), (50, {"value": "80"}), (40, {"value": "37"}), (90, {"reject": "unusable"})):
        post_decision(reviewer_client, create_measured_report(depth_cm), **fields)
    post_decision(reviewer_client, create_measured_report(), value="25")
    (row,) = reviewer_client.get("/review/accuracy/").context["rows"]
    metrics = [
        row[name]
        for name in (
            "compared",
            "corrected",
            "refused",
            "error",
            "error_if_corrected",
            "bias",
            "interval_coverage_percent",
        )
    ]
    assert metrics == [3, 2, 1, "11", "16.5", "-9", "66.7"]


def extract_export(client, kind, output_directory):
    """Download the labeled export for `kind` and extract it into `output_directory`."""
    zipfile.ZipFile(io.BytesIO(read_body(client.get(f"/review/export/{kind}.zip")))).extractall(output_directory)


def test_accepted_photos_export_as_labeled_directory(reviewer_client, tmp_path):
    photo, _ = make_unique_photo(), create_measured_report(10)
    post_decision(reviewer_client, create_measured_report(50, photo=photo), value="62")
    post_decision(reviewer_client, create_measured_report())
    post_decision(reviewer_client, create_measured_report(70), reject="elsewhere")
    extract_export(reviewer_client, "flood", tmp_path)
    labels = {label.value: label for label in read_labels(tmp_path / "flood")}
    assert set(labels) == {62, None}
    assert (labels[62].path.read_bytes(), labels[62].box, labels[62].unit) == (photo, Box(10, 10, 50, 30), "cm")


def test_export_has_directory_per_site_and_is_valid_evaluate_input(
    analyst_client, upload_photo, run_jobs, tmp_path, capsys
):
    upload_photo(E_TYPE.read_bytes(), subject="gauge")
    upload_photo(DRUMS.read_bytes(), subject="meter")
    upload_photo((SAMPLES / "tank" / "aquarium.jpg").read_bytes(), subject="tank")
    Submission.objects.filter(kind="tank").update(setup={"kind": "tank", "height_cm": 40})
    run_jobs()
    for reading in Reading.objects.all():
        post_decision(analyst_client, reading, **{"value": "0012,50", "unit": "m³"} if reading.kind == "meter" else {})
        extract_export(analyst_client, reading.kind, tmp_path)
    assert Reading.objects.get(kind="meter").details["text"] == "0012.50"
    assert [label.value for label in read_labels(tmp_path / "meter")] == [12.5]
    assert read_labels(tmp_path / "gauge")[0].modulo
    assert read_site_file(tmp_path / "tank-site-1" / "site.json").height_cm == 40
    call_command(
        "evaluate", "tank", tmp_path / "tank-site-1", "--site", tmp_path / "tank-site-1" / "site.json", "--json"
    )
    assert json.loads(capsys.readouterr().out)["mean_error"] == 0
