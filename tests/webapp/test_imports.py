"""Tests for CSV imports of readings and sites."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from tests.factories.sites import create_site, get_json, import_table
from webapp.submissions.models import Reading

CLEAN_CSV = "site,time,value\nCañada,2024-05-13 09:30,1234.5\nCañada,2024-06-01 09:30,1240\n"
EXPECTED_READINGS = [("2024-05-13T07:30:00+00:00", 1234.5, None), ("2024-06-01T07:30:00+00:00", 1240, 5.5)]


@pytest.fixture(autouse=True)
def site(analyst_client):
    return create_site(analyst_client, "Cañada", "meter", time_zone="Europe/Madrid", settings={"unit": "m3"})


def list_stored_readings():
    """Return (ISO time, value, consumption) for every reading, oldest first."""
    return [
        (reading.taken_at.isoformat(), reading.value, reading.used) for reading in Reading.objects.order_by("taken_at")
    ]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN_CSV, {}),
        (
            "\ufeffsep=;\r\nMeter;Date;Time;Reading;\r\nCAÑADA;13/05/2024;09:30;1.234,5;\r\ncanada;01/06/2024;9:30;1.240;\r\n;;;;",
            {},
        ),
        ('Readings 2024\n\nSite,Time,Value\nCañada,5/13/24 9:30 AM,"1,234.5 m³"\nCañada,6/1/24 9:30 AM,"1,240"', {}),
        (
            "site\ttime\tvalue\nCañada\t45425.395833\t1234.5\nCañada\t45444.395833\t1240".encode("utf-16"),
            {"encoding": "utf-16"},
        ),
        (CLEAN_CSV.replace("\n", "\r").encode("cp1252"), {"encoding": "cp1252"}),
    ],
)
def test_spreadsheet_csv_dialects_import_like_clean_csv(analyst_client, content, options):
    assert get_json(import_table(analyst_client, "readings", content, **options))["faults"] == []
    assert list_stored_readings() == EXPECTED_READINGS
    assert get_json(import_table(analyst_client, "readings", CLEAN_CSV))["known"] == 2


@pytest.mark.parametrize(
    ("row", "expected_message"),
    [
        ("Cañada,03/04/2024,5", "day or its month"),
        ('Cañada,2024-01-01,"1,234"', "decimals or thousands"),
        ("Elsewhere,2024-01-01,5", "No site of yours"),
        ("Cañada,2999-01-01,5", "in the future"),
        ("Cañada,2024-01-01,5 kWh", "counts in m3"),
    ],
)
def test_ambiguous_or_invalid_row_is_reported_and_skipped(analyst_client, row, expected_message):
    (error,) = get_json(import_table(analyst_client, "readings", f"site,time,value\n{row}\nCañada,2023-01-01,1"))[
        "faults"
    ]
    assert (error["line"], Reading.objects.count()) == (2, 1)
    assert expected_message in error["fault"]


def test_preview_stores_nothing_and_import_can_be_reverted(analyst_client):
    url = analyst_client.post(
        "/imports/", {"holds": "readings", "file": SimpleUploadedFile("a.csv", CLEAN_CSV.encode("cp1252"))}
    ).url
    assert "was not saved as CSV UTF-8" in analyst_client.get(url).text
    url += "?encoding=cp1252"
    assert "Import 2 readings" in analyst_client.get(url).text
    assert list_stored_readings() == []
    analyst_client.post(url, {"import": ""})
    assert list_stored_readings() == EXPECTED_READINGS
    analyst_client.post(url, {"remove": ""})
    assert list_stored_readings() == []


def test_serial_number_in_scientific_notation_is_rejected(analyst_client):
    result = get_json(import_table(analyst_client, "sites", 'name,kind,serial\nA,meter,1.23457E+11\nB,meter,="0042"'))
    assert "Make that column text" in result["faults"][0]["fault"]
    assert result["first"][0]["serial"] == "0042"
