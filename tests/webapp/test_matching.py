"""Tests for matching photos to sites by path, location and serial number."""

import pytest

from tests.factories.common import encode_image, make_exif
from tests.factories.sites import (
    JSON_CONTENT_TYPE,
    create_site,
    get_json,
    import_table,
    make_gauge_showing,
    make_meter_showing,
    post_photo,
    run_jobs_with_observations,
)
from webapp.sites.models import Site
from webapp.submissions.models import Reading, Submission


def make_location(index):
    """Return location fields that are 0.01 degrees of latitude apart for consecutive `index` values."""
    return {"latitude": 40 + index / 100, "longitude": -3.5}


@pytest.fixture
def submit_and_measure(analyst_client):
    """Return a function that uploads a photo, measures it with stub models and returns its submission.

    A `path` that contains a slash is uploaded as part of a batch.
    """
    batch = get_json(analyst_client.post("/api/batches", {"name": "May", "kind": "gauge"}, JSON_CONTENT_TYPE))["id"]

    def submit_and_measure(path="photo.jpg", serial=None, content=None, **fields):
        if "/" in path:
            pk = get_json(post_photo(analyst_client, content=content, url=f"/api/batches/{batch}/files", path=path))[
                "photo"
            ]
        else:
            pk = get_json(post_photo(analyst_client, path, content, kind="meter" if serial else "gauge", **fields))[
                "id"
            ]
        run_jobs_with_observations(gauge=make_gauge_showing(0.4), meter=make_meter_showing("00100.000", serial))
        return Submission.objects.get(pk=pk)

    return submit_and_measure


@pytest.mark.slow
def test_photos_match_by_path_code_location_and_serial_among_540_sites(analyst_client, submit_and_measure):
    gauges = [
        f"Gauge {number};gauge;G{number};{str(make_location(number)['latitude']).replace('.', ',')};-3,5;"
        for number in range(1, 41)
    ]
    meters = [f"House {number};meter;;;;{number:08}" for number in range(1, 501)]
    table = "\r\n".join(["\ufeffName;Kind;Code;Lat;Lon;Serial number", *gauges, *meters])
    assert get_json(import_table(analyst_client, "sites", table))["new"] == 540
    assert Site.objects.get(name="House 7").get_latest_version().settings["serial"] == "00000007"
    for number in range(1, 41):
        upload_variants = [
            {"path": f"May/gauge_{number}/IMG_0012.jpg"},
            {"path": f"g{number}-2024-05-01_1200.jpg"},
            make_location(number),
        ]
        assert submit_and_measure(**upload_variants[number % 3]).site.name == f"Gauge {number}"
    for number in range(1, 501, 23):
        photo = submit_and_measure(serial=f"{number:08}")
        assert (photo.site.name, photo.site_source, photo.reading.site) == (f"House {number}", "serial", photo.site)
    assert "House 123<" in analyst_client.get("/sites/?q=00000123").text


def test_ambiguous_photos_stay_unassigned_until_bulk_assignment(analyst_client, submit_and_measure, create_user_client):
    north, south = (create_site(analyst_client, name, **make_location(0)) for name in ("Mill Weir", "Mill Weir South"))
    assert submit_and_measure("2024/Mill-Weir south/1.jpg").site_id == south
    ambiguous = [
        submit_and_measure(**make_location(0)),
        submit_and_measure("mill weir.jpg", **make_location(50)),
        submit_and_measure(),
    ]
    assert [submission.site for submission in ambiguous] == [None] * 3
    assert sorted(ambiguous[0].candidates) == [north, south]
    assert len(get_json(analyst_client.get("/api/photos/waiting"))["items"]) == 3
    assert "near more than one site" in analyst_client.get("/sites/waiting/").text

    other_team_client = create_user_client("stranger", "analyst")
    payload = {"photos": [submission.pk for submission in ambiguous], "site": create_site(other_team_client)}
    assert get_json(other_team_client.post("/api/photos/assign", payload, JSON_CONTENT_TYPE)) == {"moved": 0}
    analyst_client.post("/sites/waiting/", {"site": north, "chosen": [submission.pk for submission in ambiguous[:2]]})
    assert list(Reading.objects.filter(site=north).values_list("elevation", flat=True)) == [pytest.approx(20.4)] * 2
    analyst_client.post("/sites/waiting/", {"site": "none", "all": ""})
    assert get_json(analyst_client.get("/api/photos/waiting"))["items"] == []


def test_rematching_assigns_earlier_photo_and_applies_site_time_zone(analyst_client, submit_and_measure):
    photo = submit_and_measure("Ebro/cam_20240501_120000.jpg")
    create_site(analyst_client, "Ebro", time_zone="Europe/Madrid")
    analyst_client.post("/sites/waiting/", {"again": ""})
    photo.refresh_from_db()
    assert (photo.local_time.isoformat(), photo.time_source) == ("2024-05-01T12:00:00+02:00", "file_name")
    exif_photo = submit_and_measure(
        "Ebro/20240501_120000.jpg", content=encode_image(exif=make_exif({0x9003: "2024:01:02 03:04:05"}))
    )
    assert exif_photo.local_time.isoformat() == "2024-01-02T03:04:05+01:00"
