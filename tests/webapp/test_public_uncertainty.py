"""Tests that public pages and feeds mark unsure depths, reporter estimates and lower bounds."""

import csv
import io
from importlib import import_module

import pytest
from django.apps import apps
from django.test import Client
from django.utils.html import strip_tags

from ml.flood.schema import Water
from tests.factories.common import make_flood_observation, make_vehicle
from tests.factories.reports import create_measured_report, get_map_features, post_decision, read_body
from webapp.submissions.models import Reading
from webapp.submissions.severity import FIRST_DEPTH_LEVEL, UNKNOWN_LEVEL

pytestmark = pytest.mark.django_db
UNSURE = {"expected_error_cm": 12}
DRY = {"water": Water(at_foot=0.02, nearby=0.05)}
AFLOAT = {"tilt_chance": 0.9}


def create_report(depth_cm, vehicle_changes=None, **fields):
    return create_measured_report(
        flood_observation=make_flood_observation(make_vehicle(depth_cm, **vehicle_changes or {})), **fields
    )


def get_text(url, client=None):
    return (client or Client()).get(url).text.replace("\xa0", " ")


def get_cluster():
    """Return (severity level, is_uncertain, is_lower_bound) of the only cluster on the public map."""
    (cluster,) = Client().get("/map/clusters/").json()["clusters"]
    return cluster["shade"], cluster["is_uncertain"], cluster["is_lower_bound"]


def test_unsure_zero_with_waist_estimate_shows_both_everywhere(reviewer_client):
    report = create_report(0, UNSURE, estimate="waist")
    post_decision(reviewer_client, report)
    assert get_cluster() == (6, True, False)
    for url in ("/map/list/", "/map/list/?popup=1", report.get_absolute_url()):
        assert "This depth is uncertain" in get_text(url)
        assert "estimate: waist" in get_text(url)
    (feature,) = get_map_features()
    assert [feature[name] for name in ("depth_cm", "status", "is_uncertain", "estimate")] == [
        0,
        "unsure",
        True,
        "waist",
    ]


@pytest.mark.parametrize(
    ("depth_cm", "vehicle_changes", "estimate", "expected_severity", "is_uncertain"),
    [
        (0, UNSURE, "", UNKNOWN_LEVEL, True),
        (0, UNSURE, "ankle", FIRST_DEPTH_LEVEL, True),
        (45, UNSURE, "", 4, True),
        (45, UNSURE, "ankle", 4, True),
        (0, DRY, "knee", 4, True),
        (0, DRY, "", FIRST_DEPTH_LEVEL, False),
        (25, {}, "knee", 3, False),
    ],
)
def test_cluster_severity_and_uncertainty(
    reviewer_client, depth_cm, vehicle_changes, estimate, expected_severity, is_uncertain
):
    post_decision(reviewer_client, create_report(depth_cm, vehicle_changes, estimate=estimate))
    assert get_cluster() == (expected_severity, is_uncertain, False)
    assert ("This depth is uncertain" in get_text("/map/list/")) == is_uncertain


def test_typed_depth_overrules_estimate_and_lower_bound(reviewer_client):
    post_decision(reviewer_client, create_report(45, UNSURE | AFLOAT, estimate="chest"), value="10")
    assert get_cluster() == (FIRST_DEPTH_LEVEL, False, False)


def test_lower_bound_is_marked_on_public_and_staff_pages(reviewer_client):
    report = create_report(45, AFLOAT)
    post_decision(reviewer_client, report)
    assert get_cluster() == (4, False, True)
    for url in ("/map/list/", "/map/list/?popup=1", report.get_absolute_url(), "/review/map/list/"):
        assert "at least 45 cm" in strip_tags(get_text(url, reviewer_client))
        assert "cm, or more." in get_text(url, reviewer_client)
    assert "cm or more</strong>" in get_text(report.submission.get_absolute_url(), reviewer_client)
    assert (
        get_map_features()[0]["is_lower_bound"]
        is get_map_features(reviewer_client, "/review/map/reports.geojson")[0]["is_lower_bound"]
        is True
    )
    header, row = csv.reader(io.StringIO(read_body(Client().get("/map/reports.csv")).decode("utf-8-sig")))
    assert header[11:] == ["picture", "WKT", "status", "is_uncertain", "is_lower_bound"]
    assert row[13:] == ["measured", "False", "True"]


def test_cluster_has_qualifiers_of_its_deepest_report(reviewer_client):
    for report in (create_report(20, UNSURE), create_report(65, AFLOAT)):
        post_decision(reviewer_client, report)
    assert get_cluster() == (5, False, True)


def test_migration_classifies_stored_readings(reviewer_client):
    for report in (
        create_report(0, UNSURE, estimate="waist"),
        create_report(45, AFLOAT),
        create_measured_report(estimate="knee"),
    ):
        post_decision(reviewer_client, report)
    post_decision(reviewer_client, create_report(45, AFLOAT, estimate="chest"), value="10")
    post_decision(reviewer_client, create_report(45, AFLOAT), reject="private")
    classes = Reading.objects.order_by("pk").values_list("shade", "is_uncertain", "is_lower_bound")
    expected = list(classes.all())
    Reading.objects.update(shade=FIRST_DEPTH_LEVEL, is_uncertain=False, is_lower_bound=False)
    import_module("webapp.reports.migrations.0003_classify_depths").classify_stored_readings(apps, None)
    assert list(classes.all()) == expected
