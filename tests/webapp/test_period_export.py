"""Tests for the export of meter consumption over a period."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.factories.reports import post_decision
from tests.factories.sites import (
    create_site,
    get_json,
    import_table,
    make_meter_showing,
    parse_csv_response,
    post_photo,
    run_jobs_with_observations,
)
from webapp.submissions.models import Reading


def export_december(client):
    return parse_csv_response(client.get("/results/period/?first=2024-12-01&last=2024-12-31"))


def test_day_boundaries_use_each_site_time_zone(analyst_client):
    for name, zone in (("East", "Asia/Tokyo"), ("West", "America/New_York")):
        site = create_site(analyst_client, name, "meter", time_zone=zone)
        content = "time,value\n2024-11-30 23:30,100\n2024-12-31 20:30,110\n2025-01-01 00:30,120"
        import_table(analyst_client, "readings", content, site=site)
    summary = [(row["state"], row["previous_value"], row["consumption"]) for row in export_december(analyst_client)]
    assert summary == [("read", "100.0", "10.0")] * 2


@pytest.mark.parametrize(
    ("rows", "expected_state", "expected_consumption", "expected_note"),
    [
        ("2024-11-20,100,\n2024-12-20,99,", "flagged", "", "lower than the previous"),
        ("2024-11-20,100,\n2024-12-20,50,", "not read", "", "lower than the reading before"),
        ("2024-11-20,100,\n2024-12-10,105,\n2024-12-20,50,", "flagged", "5.0", "lower than the reading before"),
        ("2024-11-20,100,\n2024-12-20,110,77777", "flagged", "10.0", "77777, is not the site's"),
        ("2024-11-20,100,12345\n2024-12-10,0,\n2024-12-20,110,12-345", "read", "10.0", ""),
        ("2024-12-02,100,\n2024-12-20,110,", "read", "10.0", "counts from the first one"),
    ],
)
def test_unreliable_period_is_flagged(analyst_client, rows, expected_state, expected_consumption, expected_note):
    create_site(analyst_client, "Kitchen", "meter", settings={"serial": "0012345"})
    content = "site,date,value,serial\n" + "\n".join(f"Kitchen,{row}" for row in rows.splitlines())
    assert get_json(import_table(analyst_client, "readings", content))["faults"] == []
    (row,) = export_december(analyst_client)
    assert (row["state"], row["consumption"], bool(row["note"])) == (
        expected_state,
        expected_consumption,
        bool(expected_note),
    )
    assert expected_note in row["note"]


@pytest.mark.parametrize(
    ("serial", "expected_state"), [("0099999", "flagged"), ("0012345", "read"), ("4064", "read"), (None, "read")]
)
def test_a_photo_of_another_meter_is_flagged_even_once_accepted(analyst_client, serial, expected_state):
    site = create_site(analyst_client, "Kitchen", "meter", settings={"serial": "0012345"})
    get_json(post_photo(analyst_client, site=site, taken_at="2024-12-10T12:00Z"))
    run_jobs_with_observations(meter=make_meter_showing("00104.500", serial))
    assert export_december(analyst_client)[0]["state"] == expected_state
    post_decision(analyst_client, Reading.objects.get())
    assert export_december(analyst_client)[0]["state"] == expected_state


def test_the_query_count_does_not_depend_on_the_meter_count(analyst_client):
    query_counts = []
    for names in ("A", "BCDEFGHI"):
        import_table(analyst_client, "sites", "\n".join(["name", *names]), kind="meter")
        rows = (f"{name},2024-11-20,100\n{name},2024-12-20,110" for name in names)
        import_table(analyst_client, "readings", "\n".join(["site,date,value", *rows]))
        with CaptureQueriesContext(connection) as queries:
            assert {row["consumption"] for row in export_december(analyst_client)} == {"10.0"}
        query_counts.append(len(queries))
    assert query_counts[0] == query_counts[1]
