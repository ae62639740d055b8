"""Tests for result exports, pagination, recomputation and chart series."""

import io
import json
from zipfile import ZipFile

import pytest
from PIL import Image

from tests.factories.reports import post_decision, read_body
from tests.factories.sites import (
    JSON_CONTENT_TYPE,
    SINGLE_STAFF_SETTINGS,
    create_reading,
    create_site,
    get_json,
    import_table,
    parse_csv_response,
    run_jobs_with_observations,
)
from webapp.submissions.models import Reading, Run

RATING = {"table": [[0.2, 1], [0.6, 9]]}


def test_export_formats_agree_and_csv_escapes_formulas(analyst_client):
    site = create_site(analyst_client, "=cmd()", time_zone="Europe/Madrid", latitude=40.5, longitude=-3.5)
    reviewed_reading = create_reading(analyst_client, site, 0.43, "2024-05-01T12:00+02:00")
    create_reading(analyst_client, site, 0.55, "2024-05-02T12:00+02:00")
    post_decision(analyst_client, reviewed_reading)
    (row,) = parse_csv_response(analyst_client.get("/results/results.csv?checked=yes"))
    expected = {"site": "'=cmd()", "value": "0.43", "unit": "m", "status": "measured", "checked": "True"}
    expected |= {"taken_at": "2024-05-01T12:00:00+02:00", "time_zone": "Europe/Madrid", "longitude": "-3.5"}
    assert row.items() >= expected.items()
    (feature,) = json.loads(read_body(analyst_client.get("/results/results.geojson?last=2024-05-01")))["features"]
    assert feature["geometry"]["coordinates"] == [-3.5, 40.5]
    assert [feature["properties"]] == get_json(analyst_client.get("/api/readings?checked=true"))["items"]
    with ZipFile(io.BytesIO(read_body(analyst_client.get(f"/results/overlays.zip?site={site}")))) as archive:
        *image_names, csv_name = archive.namelist()
        assert [Image.open(archive.open(name)).format for name in image_names] == ["JPEG"] * 2
        assert all(name.encode() in archive.read(csv_name) for name in image_names)
    for url in ("/results/", "/results/?gallery=1", f"/sites/{site}/", "/sites/", "/"):
        assert "0.550 m" in analyst_client.get(url).text


def test_pagination_returns_each_reading_once_with_equal_timestamps(analyst_client):
    for name in "ABCDEFG":
        create_site(analyst_client, name)
    import_table(
        analyst_client, "readings", "site,time,value\n" + "\n".join(f"{name},2024-05-01,0.5" for name in "ABCDEFG")
    )
    sites, cursor = [], {}
    while (page := get_json(analyst_client.get("/api/readings", {"limit": 3} | cursor)))["next"]:
        sites, cursor = sites + [reading["site"] for reading in page["items"]], {"after": page["next"]}
    assert sorted(sites + [reading["site"] for reading in page["items"]]) == list("ABCDEFG")
    assert analyst_client.get("/results/?after=nonsense").status_code == 422


def test_settings_change_recomputes_only_its_period_without_inference_and_keeps_history(analyst_client):
    site = create_site(analyst_client, settings=SINGLE_STAFF_SETTINGS | {"rating": RATING})
    readings = [
        create_reading(analyst_client, site, level, f"2024-0{month}-15T12:00Z")
        for month, level in ((1, 0.4), (2, 0.4), (3, 0.7))
    ]

    def update_settings(day, **settings):
        get_json(
            analyst_client.patch(f"/api/sites/{site}", {"valid_from": day, "settings": settings}, JSON_CONTENT_TYPE)
        )
        run_jobs_with_observations()  # No stub observations: a job that ran a model would fail.
        return [
            Reading.objects.values_list("elevation", "discharge", "flag").get(pk=reading.pk) for reading in readings
        ]

    above_table_flag = "The level is above the rating table."
    assert update_settings("2024-03-01", staffs=[{"base_elevation": 30, "highest": 1}]) == [
        (20.4, 5, ""),
        (20.4, 5, ""),
        (30.7, None, above_table_flag),
    ]
    assert update_settings("2024-02-01", rating={"table": [[0, 0], [1, 100]]}) == [
        (20.4, 5, ""),
        (20.4, 40, ""),
        (30.7, None, above_table_flag),
    ]
    assert Run.objects.count() == 3
    assert "elevation 20.700" in analyst_client.get(readings[2].submission.get_absolute_url()).text
    assert get_json(analyst_client.get(f"/results/sites/{site}/charts/2/"))["value"] == [5, 40]


@pytest.mark.slow
def test_long_series_is_downsampled_and_keeps_maximum(analyst_client):
    site = create_site(analyst_client)
    rows = (f"{45000 + index / 96:.6f},{0.9 if index == 1234 else 0.3}" for index in range(2500))
    import_table(analyst_client, "readings", "\n".join(["time,value", *rows]), site=site)
    series = get_json(analyst_client.get(f"/results/sites/{site}/charts/0/"))
    assert (sum(series["count"]), max(series["high"])) == (2500, 0.9)
    assert len(series["time"]) <= 601


def test_period_export_has_one_row_per_meter_including_unread(analyst_client):
    kitchen, _ = (
        create_site(analyst_client, name, "meter", settings={"serial": f"00{len(name)}12"})
        for name in ("Kitchen", "Shed")
    )
    import_table(analyst_client, "readings", "serial,date,reading\n712,2024-04-20,100\n")
    create_reading(analyst_client, kitchen, "00104.500", "2024-05-10T12:00Z")
    post_decision(analyst_client, create_reading(analyst_client, kitchen, "00110.250", "2024-05-31T23:00Z"))
    create_reading(analyst_client, kitchen, "00120.000", "2024-06-01T01:00Z")
    rows = parse_csv_response(analyst_client.get("/results/period/?first=2024-05-01&last=2024-05-31"))
    columns = ("serial", "state", "previous_value", "current_value", "consumption", "current_review")
    assert [[row[name] for name in columns] for row in rows] == [
        ["00712", "read", "100.0", "110.25", "10.25", "accepted"],
        ["00412", "not read", "", "", "", ""],
    ]


@pytest.mark.parametrize("settings", [{"reference": "originals/x.jpg"}, {"kind": "meter"}, {"unit": "yard"}])
def test_site_settings_reject_file_paths_and_invalid_values(analyst_client, settings):
    assert (
        analyst_client.post(
            "/api/sites", {"name": "A", "kind": "gauge", "settings": settings}, JSON_CONTENT_TYPE
        ).status_code
        == 422
    )
