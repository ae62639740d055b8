"""Tests for the public and staff flood maps: clustering, filters, exports and options."""

import csv
import io

import cv2
import numpy as np
import pytest
from django.test import Client

from tests.factories.reports import (
    LOCATION_FIELDS,
    create_measured_report,
    get_map_features,
    post_amendment,
    post_decision,
    read_body,
)
from tests.factories.seed_reports import seed_reports
from webapp.reports.models import snap_to_grid
from webapp.submissions.models import Reading

pytestmark = pytest.mark.django_db
STAFF_GEOJSON_URL = "/review/map/reports.geojson"


def get_clusters(client=None, url="/map/clusters/", **query):
    """Return the map clusters for `query`, as an anonymous user unless `client` is given."""
    return (client or Client()).get(url, query).json()["clusters"]


def test_clusters_depend_on_zoom_and_show_maximum_severity_and_receded_state(reviewer_client):
    reports = [
        create_measured_report(depth_cm, exact="true", longitude=-3.7 + index / 100, hours_ago=2 + index)
        for index, depth_cm in enumerate((10, 70, 120))
    ]
    for report in reports[:2]:
        post_decision(reviewer_client, report)
    viewport = {"bbox": "-3.8,40.3,-3.6,40.5"}
    assert [
        (cluster["count"], cluster["shade"], cluster["hours_old"]) for cluster in get_clusters(zoom=5, **viewport)
    ] == [(2, 5, 2)]
    assert [cluster["shade"] for cluster in get_clusters(zoom=15, **viewport)] == [2, 5]
    assert [
        (cluster["count"], cluster["shade"], cluster["unreviewed"])
        for cluster in get_clusters(reviewer_client, "/review/map/clusters/")
    ] == [(3, 6, True)]
    assert [feature["depth_cm"] for feature in get_map_features(hours=3)] == [10]
    post_amendment(reviewer_client, reports[1], "receded")
    assert [cluster["shade"] for cluster in get_clusters(zoom=15, **viewport)] == [2, 0]
    assert "Marked as receded" in Client().get("/map/list/").text


def test_filters_do_not_reveal_exact_location_of_coarse_report(reviewer_client):
    post_decision(reviewer_client, create_measured_report(50))
    exact_location = (LOCATION_FIELDS["latitude"], LOCATION_FIELDS["longitude"])
    public_location = snap_to_grid(LOCATION_FIELDS["latitude"], LOCATION_FIELDS["longitude"])
    for (y, x), expected_count in ((exact_location, 0), (public_location, 1)):
        bbox = f"{x - 1e-4},{y - 1e-4},{x + 1e-4},{y + 1e-4}"
        list_rows = Client().get("/map/list/", {"bbox": bbox}).context["rows"]
        assert [
            len(results) for results in (get_map_features(bbox=bbox), get_clusters(bbox=bbox, zoom=22), list_rows)
        ] == [expected_count] * 3
    assert [(item["latitude"], item["longitude"]) for item in (*get_map_features(), *get_clusters(zoom=22))] == [
        public_location
    ] * 2


def test_bbox_can_cross_antimeridian(reviewer_client):
    for longitude in (179.5, -179.5, 0.5):
        post_decision(reviewer_client, create_measured_report(50, longitude=longitude, exact="true"))
    for bbox in ("179,40,181,41", "-181,40,-179,41", "179,40,-179,41"):
        assert sorted(feature["longitude"] for feature in get_map_features(bbox=bbox)) == [-179.5, 179.5]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_polygon_filter_matches_opencv_point_in_polygon(reviewer_client, seed):
    seed_reports(300, reviewer_client.user)
    coordinates = np.array(Reading.objects.values_list("longitude", "latitude"))
    polygon = (
        np.random.default_rng(seed)
        .uniform(coordinates.min(axis=0), coordinates.max(axis=0), (3 + 5 * seed, 2))
        .round(4)
    )
    polygon_meters = ((polygon - polygon[0]) * 1e5).astype(np.float32)
    expected = {
        (x, y)
        for x, y in coordinates.tolist()
        if cv2.pointPolygonTest(polygon_meters, ((x, y) - polygon[0]) * 1e5, False) > 0
    }
    actual = {
        (feature["longitude"], feature["latitude"])
        for show in ("", "rejected")
        for feature in get_map_features(
            reviewer_client, STAFF_GEOJSON_URL, hours=0, show=show, area=",".join(map(str, polygon.ravel()))
        )
    }
    assert actual == expected != set()


@pytest.mark.parametrize(
    "query",
    [
        "bbox=1,2,3",
        "bbox=nan,0,1,1",
        "bbox=a,b,c,d",
        "hours=5",
        "zoom=99",
        "since=soon",
        "until=0001-01-01T00:00%2B05:00",
    ],
)
def test_invalid_filter_error_names_parameter(query):
    response = Client().get(f"/map/clusters/?{query}")
    assert (response.status_code, response.text.partition(":")[0]) == (400, query.partition("=")[0])


def test_csv_has_wkt_column_and_escapes_formulas(reviewer_client):
    post_decision(reviewer_client, create_measured_report(50, note='=HYPERLINK("x")\nñ', exact="true"))
    public_row, staff_row = (
        next(
            csv.DictReader(
                io.StringIO(read_body(reviewer_client.get(f"{url_prefix}/map/reports.csv")).decode("utf-8-sig"))
            )
        )
        for url_prefix in ("", "/review")
    )
    assert (public_row["WKT"], public_row["longitude"], public_row["depth_cm"]) == (
        "POINT (-3.703791 40.416775)",
        "-3.703791",
        "50.0",
    )
    assert staff_row["note"] == '\'=HYPERLINK("x")\nñ'


def test_admin_options_set_town_emergency_number_and_units(create_user_client):
    admin = create_user_client("boss", "admin")
    fields = {
        "town": "Río <Seco>",
        "emergency_number": "112",
        "units": "ft",
        "hours": 72,
        "zoom": 12,
        "reports_a_device": 5,
        "reports_an_address": 50,
    }
    url = admin.get("/admin/options/options/")["Location"]
    assert "FeatureCollection" in admin.post(url, fields | {"outlines": "[1]"}).text
    admin.post(url, fields | {"latitude": 40.5, "longitude": -3.5})
    page = Client().get("/map/", headers={"Accept-Language": "es"}).text
    assert all(
        fragment in page
        for fragment in ("Río &lt;Seco&gt;", 'href="tel:112"', "6\xa0pulg.", 'data-view="40.5,-3.5,12"')
    )
