"""Tests for decisions that precede a report's measurement, and for the uncertainty that reviewers see."""

import pytest

from tests.factories.alerts import MADRID_POLYGON, add_rule, list_alert_texts
from tests.factories.reports import create_measured_report, create_report, get_map_features, get_reading, post_decision
from tests.factories.review import finish_measuring, finish_screening, get_desk_fields, post_bulk, post_desk
from webapp.results.serializers import UNCHECKED_FILTER, serialize_readings
from webapp.submissions.models import Reading

pytestmark = pytest.mark.django_db


def get_checked_states(report):
    """Return whether `report` counts as checked for the model, for exports and for filters."""
    readings = Reading.objects.filter(pk=report.pk)
    (row,) = serialize_readings(readings)
    return {readings.get().is_reviewed, row["checked"], readings.filter(~UNCHECKED_FILTER).exists()}


def test_the_publish_box_stays_unchecked_when_the_picture_arrives(reviewer_client):
    report = create_report()
    assert get_desk_fields(reviewer_client, report)["picture"] == ""
    finish_measuring(report, 50)
    finish_screening(report)
    fields = get_desk_fields(reviewer_client, report)
    assert fields["picture"] == ""
    post_desk(reviewer_client, report, fields)
    assert [(feature["depth_cm"], feature["picture"]) for feature in get_map_features()] == [(50, None)]


@pytest.mark.parametrize(("typed_value", "expected_cm", "is_checked"), [("", 50, False), ("70", 70, True)])
def test_an_acceptance_succeeds_as_the_first_result_arrives(reviewer_client, typed_value, expected_cm, is_checked):
    report = create_report()
    fields = get_desk_fields(reviewer_client, report)
    finish_measuring(report, 50)
    finish_screening(report)
    for _ in range(2):
        assert post_desk(reviewer_client, report, fields, value=typed_value).status_code == 302
    assert [(feature["depth_cm"], feature["picture"]) for feature in get_map_features()] == [(expected_cm, None)]
    assert (get_checked_states(report), report.submission.reviews.count()) == ({is_checked}, 1)


def test_another_decision_still_conflicts_after_the_first_result(reviewer_client):
    report = create_report()
    fields = get_desk_fields(reviewer_client, report)
    finish_measuring(report, 50)
    post_decision(reviewer_client, report, value="80")
    assert post_desk(reviewer_client, report, fields).status_code == 409
    assert get_reading(report).value == 80


def test_a_depth_that_follows_the_acceptance_is_unchecked_until_accepted_again(reviewer_client):
    add_rule(reviewer_client, "flood", threshold=30, area=MADRID_POLYGON)
    report = create_report()
    post_decision(reviewer_client, report)
    finish_measuring(report, 50)
    assert ["accepted before it was measured, and unchecked" in text for text in list_alert_texts()] == [True]
    assert get_checked_states(report) == {False}
    assert 'id="unchecked"' in reviewer_client.get(f"/review/{report.pk}/").text
    post_decision(reviewer_client, report)
    assert get_checked_states(report) == {True}


@pytest.mark.parametrize(("estimate", "is_uncertain"), [("chest", True), ("knee", False)])
def test_reviewers_see_the_same_uncertainty_as_the_public(reviewer_client, estimate, is_uncertain):
    report = create_measured_report(27, estimate=estimate)
    pages = [reviewer_client.get(url).text for url in ("/review/", f"/review/{report.pk}/")]
    pages.append(reviewer_client.get(post_decision(reviewer_client, report).url).text)
    assert ["uncertain" in page for page in pages] == [is_uncertain] * 3
    assert [feature["is_uncertain"] for feature in get_map_features()] == [is_uncertain]


def test_accepting_a_report_without_coordinates_says_that_it_is_off_the_map(reviewer_client):
    first, second = (
        create_measured_report(48, latitude="", longitude="", place_source="", whereabouts="Olive Street")
        for _ in range(2)
    )
    assert "stays off the public map" in reviewer_client.get(post_decision(reviewer_client, first).url).text
    assert "Off the public map until they have coordinates" in post_bulk(reviewer_client, "accept", [second]).text
