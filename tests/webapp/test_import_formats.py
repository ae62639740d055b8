"""Tests for importing readings in the export formats of loggers, agencies and spreadsheets."""

import io
from datetime import datetime, time

import openpyxl
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from tests.factories.sites import create_site, get_json, import_table
from webapp.submissions.models import Reading

RDB_HEADER = "# A gage\n#\nagency_cd\tsite_no\tdatetime\ttz_cd\t12_00060\t34_00065\t34_00065_cd\n"
RDB_HEADER += "5s\t15s\t20d\t6s\t14n\t14n\t10s\n"
# The clocks in New York go back at 02:00 on this day. Each value is the reading's hour in UTC.
REPEATED_HOUR = [("00:30", 4.5), ("01:00", 5), ("01:30", 5.5), ("01:00", 6), ("01:30", 6.5), ("02:00", 7)]


@pytest.fixture
def site(analyst_client):
    return create_site(analyst_client, time_zone="America/New_York", settings={"staffs": [{"highest": 10}]})


def list_stored():
    return [(f"{row.taken_at:%Y-%m-%d %H:%M}", row.value) for row in Reading.objects.order_by("taken_at")]


def build_workbook(**rows_by_title):
    """Return the bytes of an XLSX workbook with one worksheet per keyword argument."""
    workbook = openpyxl.Workbook()
    for title, rows in rows_by_title.items():
        worksheet = workbook.create_sheet(title)
        for row in rows:
            worksheet.append(row)
    workbook.save(output := io.BytesIO())
    return output.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        "measure,dateTime,date,value\nhttp://example.org/m,2024-07-24T12:00:00,2024-07-24,1.524",
        "date,time,value\n45497,12:00,1.524",
        "date,time,value\n45497,0.5,1.524",
        "date,time,value\n24/07/2024 00:00,12:00 PM,1.524",
        "date,time,value\n20240724,1200,1.524",
        "time,value,unit_of_measure\n2024-07-24T16:00:00+00:00,5,ft",
        "time,value,unit\n2024-07-24 12:00,5,Feet",
        "site_no,dateTime,value,tz_cd\n01,2024-07-24 16:00:00,1.524,UTC",
        "time,value,timezone\n2024-07-24 18:00,1.524,Europe/Madrid",
        "time,value\n2024-07-24 12:00 EDT,1.524",
        "time,value\n1721836800,1.524",
        "time,value (cm)\n2024-07-24 12:00,152.4",
        "time,value\nUTC,[cm]\n2024-07-24 16:00,152.4",
        "time_utc,level_mm\n2024-07-24 16:00,1524",
        "Datum;Uhrzeit;Wasserstand [cm]\n24.07.2024;12:00 Uhr;152,4",
        "# Value units: mm\n# \nISO 8601 UTC, Timestamp (UTC+12:00), Value\n"
        "2024-07-24T16:00:00Z,2024-07-25 04:00:00,1524",
        "# Value units: mm\nTimestamp (UTC+12:00),Value\n2024-07-25 04:00:00,1524",
        "entity_id,state,last_changed\nsensor.level,1.524,2024-07-24T16:00:00.000Z",
        '"Plot Title: Creek"\n"#","Date Time, GMT-05:00","Abs Pres, psi","Sensor Depth, feet (LGR S/N: 1)"\n'
        "1,07/24/24 11:00:00 AM,13.8,5",
        RDB_HEADER + "USGS\t01\t2024-07-24 10:00\tCST\t3040\t5\tA",
        build_workbook(Data=[["Levels"], ["Time", "Value"], [datetime.fromisoformat("2024-07-24 12:00"), 1.524]]),
        build_workbook(Data=[["Datum", "Uhrzeit", "Wert"], [datetime.fromisoformat("2024-07-24"), time(12), 1.524]]),
    ],
    ids=lambda content: "xlsx" if isinstance(content, bytes) else content[:40],
)
def test_an_export_is_converted_to_the_sites_unit_at_the_right_time(analyst_client, site, content):
    assert get_json(import_table(analyst_client, "readings", content, site=site))["faults"] == []
    assert list_stored() == [("2024-07-24 16:00", 1.524)]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("Wann;Oben;Unten\n24.07.2024 12:00;9,1;1,5240", {"time_column": "Wann", "value_column": "unten"}),
        ("2024-07-24 16:00,152.4", {"time_column": "1", "value_column": "2", "unit": "cm", "time_zone": "UTC"}),
        ("name,time,value\nA. Reader,2024-07-24 12:00,1.524", {"site_column": "-"}),
        ("time,value (mAOD)\n2024-07-24 12:00,1.524", {"unit": "m"}),
        ("time,value,value\n2024-07-24 12:00,9,1.524", {"value_column": "3"}),
        ("time,value\nwhen,level\n2024-07-24 12:00,1.524", {"header_line": 2, "time_column": "when"}),
        (
            build_workbook(Notes=[["x", "y"]], Data=[["time", "value"], ["2024-07-24 12:00", 1.524]]),
            {"worksheet": "Data"},
        ),
    ],
    ids=range(7),
)
def test_explicit_options_import_otherwise_rejected_file(analyst_client, site, content, options):
    if "header_line" not in options:
        import_table(analyst_client, "readings", content, site=site)
        assert list_stored() == []
    assert get_json(import_table(analyst_client, "readings", content, site=site, **options))["faults"] == []
    assert list_stored() == [("2024-07-24 16:00", 1.524)]


def test_the_page_offers_the_columns_and_reopens_with_the_choice(analyst_client, site):
    file = SimpleUploadedFile("a.csv", b"Wann,Oben\n2024-07-24 12:00,1.524")
    url = analyst_client.post("/imports/", {"holds": "readings", "file": file}).url
    page = analyst_client.get(url).text
    assert "Choose the column that holds the value" in page
    assert '<option value="Oben">Oben</option>' in page
    analyst_client.post(f"{url}?site={site}&time_column=Wann&value_column=Oben", {"import": ""})
    assert list_stored() == [("2024-07-24 16:00", 1.524)]
    assert "1 already here" in analyst_client.get(url).text


@pytest.mark.parametrize("rows", [REPEATED_HOUR, REPEATED_HOUR[::-1], sorted(REPEATED_HOUR)])
def test_the_repeated_hour_is_resolved_by_the_order_of_the_rows(analyst_client, site, rows):
    content = "time,value\n" + "\n".join(f"2024-11-03 {clock},{value}" for clock, value in rows)
    assert get_json(import_table(analyst_client, "readings", content, site=site))["new"] == 6
    assert list_stored() == [(f"2024-11-03 0{int(hour)}:{hour % 1 * 60:02.0f}", hour) for _, hour in REPEATED_HOUR]
    assert get_json(import_table(analyst_client, "readings", content, site=site))["known"] == 6


@pytest.mark.parametrize(
    ("row", "expected_message"),
    [
        ("Weir,2024-01-10,-999999", "beyond the staff"),
        ("Weir,2024-01-10,966", "beyond the staff"),
        ("Open,2024-01-10,-9999 mm", "no data"),
        ("Open,2024-01-10,1e9", "beyond the staff"),
        ("Meter,2024-01-10,-5", "beyond the counter"),
        ("Meter,2024-01-10,100000", "beyond the counter"),
        ("Weir,2024-01-10,5 cfs", "It is in ft3/s"),
        ("Weir,2024-03-10 02:30,1", "does not exist"),
        ("Weir,2024-01-10 09:00 IST,1", "several meanings"),
        ("Weir,2024-01-10 09:00-24,1", "over 14 hours"),
        ("Weir,2024-01-10 2024-01-10T09:00,1", "is not a date"),
        ("Weir,24-05-13 09:00,1", "day or its month"),
        ("Weir,0001-01-01 00:00+05:00,1", "before 1900"),
        ("Weir,2024-01-10,1,5", "more cells"),
    ],
)
def test_invalid_row_is_listed_as_error(analyst_client, site, row, expected_message):
    create_site(analyst_client, "Open", settings={})
    create_site(analyst_client, "Meter", "meter", settings={"digits": 5})
    result = get_json(import_table(analyst_client, "readings", f"site,time,value\n{row}\nOpen,2023-01-01,-0.1"))
    (error,) = result["faults"]
    assert (error["line"], result["new"]) == (2, 1)
    assert expected_message in error["fault"]


def test_meter_liters_are_converted_to_cubic_meters(analyst_client):
    meter = create_site(analyst_client, "Meter", "meter", settings={"unit": "m3"})
    get_json(
        import_table(analyst_client, "readings", "date,reading (L)\n2024-01-01,812400\n2024-01-02,812650", site=meter)
    )
    assert list(Reading.objects.order_by("taken_at").values_list("value", "used")) == [(812.4, None), (812.65, 0.25)]


def test_several_series_in_one_file_are_not_merged_into_the_chosen_site(analyst_client, site):
    content = "entity_id,state,last_changed\nweir,1,2024-07-24T16:00Z\nsensor.other,2,2024-07-24T17:00Z"
    assert len(get_json(import_table(analyst_client, "readings", content, site=site))["faults"]) == 1
    assert list_stored() == [("2024-07-24 16:00", 1)]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"PK\x03\x04 truncated", "is damaged"),
        ('time,value,note\n2024-01-01,1,"open\n2024-01-02,2,x', "never closed"),
        (
            RDB_HEADER + "USGS\t01\t2024-07-24 10:00\tEDT\t1\t5\tA\n" + RDB_HEADER.replace("12_", "9_"),
            "different columns",
        ),
        ("time,value\n" + "2024-01-01,1\n" * 20_001, "20,000"),
        ("\n,,\n", "0 columns"),
    ],
    ids=range(5),
)
def test_an_unreadable_file_is_rejected_with_its_cause(analyst_client, site, content, expected_message):
    response = import_table(analyst_client, "readings", content, site=site)
    assert (response.status_code, list_stored()) == (422, [])
    assert expected_message in response.text
