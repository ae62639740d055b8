"""Tests for review drafts, image publication and repeated decision requests."""

import json
import re

import pytest
from django.test import Client

from ml.privacy.blur import blur_regions
from tests.factories.reports import (
    FACE_BOX,
    create_measured_report,
    create_report,
    get_map_features,
    get_reading,
    post_amendment,
    post_decision,
)
from tests.factories.review import ADDED_BLUR, finish_measuring, finish_screening, get_desk_fields, post_bulk, post_desk
from webapp.reports import public_images
from webapp.review.models import Review, ReviewDraft

pytestmark = pytest.mark.django_db
EDITS = {"blurs": [FACE_BOX, ADDED_BLUR], "picture": "", "value": "70", "comment": "A house number"}


def select_edits(fields):
    return {name: fields[name] for name in EDITS}


@pytest.fixture
def get_public_blurs(monkeypatch):
    """Return the boxes with which the only published report's picture is rendered, or None if it has no picture."""
    calls = []
    monkeypatch.setattr(
        public_images, "blur_regions", lambda image, boxes: calls.append(boxes) or blur_regions(image, boxes)
    )

    def get_public_blurs():
        (feature,) = get_map_features()
        if feature["picture"] is None:
            return None
        public_images.render_public_jpeg.cache_clear()
        assert Client().get(feature["picture"]).status_code == 200
        return [list(box) for box in calls[-1]]

    return get_public_blurs


@pytest.mark.parametrize("action", ["receded/", "preview/", "retry/"])
def test_edits_survive_secondary_action_and_are_then_accepted(reviewer_client, action):
    report = create_measured_report(50)
    post_desk(reviewer_client, report, get_desk_fields(reviewer_client, report), action, **EDITS)
    fields = get_desk_fields(reviewer_client, report)
    assert select_edits(fields) == EDITS
    post_desk(reviewer_client, report, fields)
    assert [(feature["depth_cm"], feature["picture"]) for feature in get_map_features()] == [(70, None)]
    assert (get_reading(report).review.blurs, ReviewDraft.objects.count()) == (EDITS["blurs"], 0)


def test_unsaved_edits_survive_undo(reviewer_client):
    report = create_measured_report(50)
    post_decision(reviewer_client, report)
    post_desk(reviewer_client, report, get_desk_fields(reviewer_client, report), "undo/", **EDITS)
    assert (get_reading(report).review, select_edits(get_desk_fields(reviewer_client, report))) == (None, EDITS)


@pytest.mark.parametrize("was_published", [False, True])
def test_undoing_decision_restores_its_draft(reviewer_client, was_published):
    report = create_measured_report(50)
    if was_published:
        post_decision(reviewer_client, report)
    post_desk(reviewer_client, report, get_desk_fields(reviewer_client, report), **EDITS)
    reviewer_client.post(f"/review/{report.pk}/undo/", {"state": get_reading(report).state_token, "restore_draft": 1})
    assert (get_reading(report).value, select_edits(get_desk_fields(reviewer_client, report))) == (50, EDITS)
    notice = re.search(r'id="unsaved"[^>]*>', reviewer_client.get(f"/review/{report.pk}/").text)
    assert bool(notice and "hidden" not in notice[0]) == was_published


def test_a_report_rejected_as_private_reopens_with_its_edits_and_is_not_published(reviewer_client, create_user_client):
    report = create_measured_report(50)
    post_desk(
        reviewer_client, report, get_desk_fields(reviewer_client, report), **EDITS | {"picture": "on"}, reject="private"
    )
    assert select_edits(get_desk_fields(reviewer_client, report)) == EDITS | {"comment": ""}
    post_amendment(reviewer_client, report, "undo")
    fields = get_desk_fields(create_user_client("other", "reviewer"), report)
    assert (fields["blurs"], fields["picture"]) == (EDITS["blurs"], "")


@pytest.mark.parametrize(
    ("first", "second"), [([FACE_BOX], [FACE_BOX, ADDED_BLUR]), ([FACE_BOX, ADDED_BLUR], []), ([], [FACE_BOX])]
)
def test_review_page_displays_public_blurs_after_each_decision_and_undo(
    reviewer_client, get_public_blurs, first, second
):
    report = create_measured_report(50)
    for blurs in (first, second):
        post_desk(reviewer_client, report, get_desk_fields(reviewer_client, report), blurs=blurs)
        assert get_desk_fields(reviewer_client, report)["blurs"] == get_public_blurs() == blurs
    post_desk(reviewer_client, report, get_desk_fields(reviewer_client, report), "undo/")
    assert get_desk_fields(reviewer_client, report)["blurs"] == get_public_blurs() == first


def test_a_conflict_retains_the_draft_and_merges_the_other_reviewers_blurs(reviewer_client, create_user_client):
    report, other_blur = create_measured_report(50), [0.0, 0.0, 0.1, 0.1]
    fields = get_desk_fields(reviewer_client, report)
    post_decision(create_user_client("other", "reviewer"), report, blurs=[FACE_BOX, other_blur])
    assert post_desk(reviewer_client, report, fields, **EDITS).status_code == 409
    assert select_edits(get_desk_fields(reviewer_client, report)) == EDITS | {
        "blurs": [FACE_BOX, other_blur, ADDED_BLUR]
    }


def test_an_autosave_that_arrives_after_the_decision_is_ignored(reviewer_client):
    report = create_measured_report(50)
    fields = get_desk_fields(reviewer_client, report)
    post_desk(reviewer_client, report, fields, value="70")
    post_desk(reviewer_client, report, fields, "preview/", value="7")
    assert not ReviewDraft.objects.exists()


def test_a_dragged_handle_is_dropped_with_a_notice_when_the_observation_changes(reviewer_client):
    report = create_measured_report(50)
    handles = json.dumps({"waterline": [50, 25]})
    post_desk(reviewer_client, report, get_desk_fields(reviewer_client, report), "preview/", handles=handles)
    assert get_desk_fields(reviewer_client, report)["handles"] == handles
    report.submission.jobs.create(priority=10)
    finish_measuring(report, 20)
    assert "handles" not in get_desk_fields(reviewer_client, report)
    assert "no longer applies" in reviewer_client.get(f"/review/{report.pk}/").text


@pytest.mark.parametrize(("typed_value", "expected"), [("", (64, "model")), ("90", (90, "reviewer"))])
def test_a_report_accepted_before_measuring_gets_its_result(reviewer_client, typed_value, expected):
    report = create_report()
    post_desk(reviewer_client, report, get_desk_fields(reviewer_client, report), value=typed_value)
    finish_measuring(report, 64)
    finish_screening(report)
    (feature,) = get_map_features()
    assert (feature["depth_cm"], feature["depth_from"]) == expected
    assert (get_reading(report).run.result.value, feature["picture"]) == (64, None)
    assert get_desk_fields(reviewer_client, report)["blurs"] == [FACE_BOX]


@pytest.mark.parametrize("is_screened_first", [False, True])
@pytest.mark.parametrize("is_bulk", [False, True])
def test_image_accepted_early_is_published_after_screening(
    reviewer_client, get_public_blurs, is_bulk, is_screened_first
):
    report, expected_blurs = create_report(), [FACE_BOX] if is_bulk else [FACE_BOX, ADDED_BLUR]
    if is_bulk:
        post_bulk(reviewer_client, "accept", [report], pictures="on")
    else:
        post_desk(reviewer_client, report, get_desk_fields(reviewer_client, report), picture="on", blurs=[ADDED_BLUR])
    steps = [lambda: finish_measuring(report, 64), lambda: finish_screening(report)]
    for step in reversed(steps) if is_screened_first else steps:
        assert get_public_blurs() is None
        step()
    assert get_public_blurs() == get_desk_fields(reviewer_client, report)["blurs"] == expected_blurs


def test_a_page_rendered_before_screening_cannot_drop_the_detected_blurs(reviewer_client, get_public_blurs):
    report = create_report()
    finish_measuring(report, 64)
    fields = get_desk_fields(reviewer_client, report)
    finish_screening(report)
    post_desk(reviewer_client, report, fields, blurs=[ADDED_BLUR])
    assert get_public_blurs() == [FACE_BOX, ADDED_BLUR]


def test_bulk_accept_leaves_published_image_unchanged(reviewer_client, get_public_blurs):
    report = create_measured_report(50)
    post_decision(reviewer_client, report, blurs=[FACE_BOX, ADDED_BLUR], value="70")
    post_bulk(reviewer_client, "accept", [report])
    assert (get_public_blurs(), get_reading(report).value) == ([FACE_BOX, ADDED_BLUR], 70)


def test_bulk_accept_publishes_no_withheld_image_and_skips_unsaved_correction(reviewer_client):
    withheld, private, blurred_report, corrected, bulk_accepted = reports = [
        create_measured_report(depth_cm) for depth_cm in range(10, 60, 10)
    ]
    post_decision(reviewer_client, withheld, picture="")
    post_bulk(reviewer_client, "reject", [private], reason="private")
    post_desk(
        reviewer_client,
        blurred_report,
        get_desk_fields(reviewer_client, blurred_report),
        "preview/",
        blurs=EDITS["blurs"],
    )
    post_desk(reviewer_client, corrected, get_desk_fields(reviewer_client, corrected), "preview/", value="99")
    post_bulk(reviewer_client, "accept", [bulk_accepted])
    page = post_bulk(reviewer_client, "accept", reports, pictures="on").text
    has_picture = {feature["depth_cm"]: bool(feature["picture"]) for feature in get_map_features()}
    assert has_picture == {10: False, 20: False, 30: True, 50: True}
    assert get_reading(blurred_report).review.blurs == EDITS["blurs"]
    assert all(text in page for text in ("4 accepted", "withheld them: 2", "unsaved correction at the desk: 1"))


@pytest.mark.parametrize("action", ["", "receded/"])
def test_a_repeated_post_is_applied_once_without_an_error(reviewer_client, action):
    report = create_measured_report(50)
    fields = get_desk_fields(reviewer_client, report)
    first, second = (post_desk(reviewer_client, report, fields, action, value="70") for _ in range(2))
    assert (second.status_code, second["Location"], Review.objects.count()) == (302, first["Location"], 1)
    assert "was not saved" not in reviewer_client.get(second["Location"]).text


def test_a_repeated_bulk_post_is_applied_once_without_an_error(reviewer_client):
    report = create_measured_report(50)
    data = {"chosen": f"{report.pk} {get_reading(report).state_token}", "action": "accept"}
    page = [reviewer_client.post("/review/", data, follow=True).text for _ in range(2)][-1]
    assert ("1 accepted" in page, "changed after" in page, Review.objects.count()) == (True, False, 1)
