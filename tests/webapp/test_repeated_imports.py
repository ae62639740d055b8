"""Tests for repeating an import after a time zone change, after a failure, and with corrected sites."""

import importlib
import sqlite3
import threading
import time

import pytest
from django.apps import apps
from django.db import connection

from tests.factories.sites import JSON_CONTENT_TYPE, create_site, get_json, import_table, run_jobs_with_observations
from webapp.imports import readings
from webapp.imports.transactions import write_in_short_transactions
from webapp.sites.models import Site
from webapp.submissions.models import Reading, Submission

HOURLY = "time,value\n" + "\n".join(f"2024-07-01 {hour:02}:00,0.{hour:02}" for hour in range(12))
recount_migration = importlib.import_module("webapp.imports.migrations.0003_recount_meters")


def get_hours_by_value():
    return {reading.value: reading.taken_at.hour for reading in Reading.objects.all()}


def get_staff(name):
    return Site.objects.get(name=name).get_latest_version().parsed_settings.staffs[0]


def test_imported_times_follow_a_changed_zone_and_are_not_imported_twice(analyst_client):
    site = create_site(analyst_client, time_zone="UTC")
    import_table(analyst_client, "readings", HOURLY, site=site)
    import_table(analyst_client, "readings", "time,value\n2024-07-02T20:00:00Z,0.9", site=site)
    get_json(analyst_client.patch(f"/api/sites/{site}", {"time_zone": "America/New_York"}, JSON_CONTENT_TYPE))
    for _ in ("before the worker has run", "after it"):
        result = get_json(import_table(analyst_client, "readings", HOURLY, site=site))
        assert (result["new"], result["known"], result["faults"]) == (0, 12, [])
        run_jobs_with_observations()
    assert get_hours_by_value() == {hour / 100: hour + 4 for hour in range(12)} | {0.9: 20}
    assert (
        get_json(import_table(analyst_client, "readings", "time,value\n2024-07-01T00:00Z,0.5", site=site))["new"] == 1
    )
    assert Reading.objects.count() == 14


def test_an_upgrade_recounts_a_meter_with_a_stored_dropout(analyst_client):
    site = create_site(analyst_client, kind="meter")
    import_table(analyst_client, "readings", "date,value\n2024-01-01,9512\n2024-01-02,0\n2024-01-03,9513", site=site)
    Reading.objects.filter(value=9513).update(used=9513)
    recount_migration.queue_meter_recounts(apps, None)
    run_jobs_with_observations()
    assert Reading.objects.get(value=9513).used == 1


def test_an_import_that_failed_is_completed_by_repeating_it(analyst_client, monkeypatch):
    site = create_site(analyst_client, kind="meter")
    content = "time,value\n" + "\n".join(f"{45000 + day},{day + 1}" for day in range(250))
    original_fill = readings.populate_reading

    def fail_on_last_row(reading):
        original_fill(reading)
        if reading.value == 250:
            raise RuntimeError("interrupted")

    with monkeypatch.context() as patch:
        patch.setattr(readings, "populate_reading", fail_on_last_row)
        patch.setattr("webapp.imports.transactions.TARGET_TRANSACTION_SECONDS", 0)
        with pytest.raises(RuntimeError):
            import_table(analyst_client, "readings", content, site=site)
    result = get_json(import_table(analyst_client, "readings", content, site=site))
    assert (result["known"], result["new"], Submission.objects.count()) == (200, 50, 250)
    assert list(Reading.objects.order_by("taken_at").values_list("used", flat=True)) == [None] + [1] * 249


@pytest.mark.django_db(transaction=True)
def test_a_waiting_writer_gets_the_sqlite_lock_between_transactions():
    if connection.vendor != "sqlite":
        return  # PostgreSQL has no database-wide write lock
    written_items, counts_at_lock, database_path = [], [], connection.settings_dict["NAME"]

    def acquire_write_lock():
        other_connection = sqlite3.connect(database_path, timeout=30)
        other_connection.execute("BEGIN IMMEDIATE")
        counts_at_lock.append(len(written_items))
        other_connection.close()

    writer = threading.Thread(target=acquire_write_lock)

    def write_item(item):
        if item == 0:
            writer.start()
        time.sleep(0.07)
        written_items.append(item)

    write_in_short_transactions(range(12), write_item)
    writer.join()
    assert counts_at_lock[0] <= 3


def test_a_site_name_may_start_with_a_hash(analyst_client):
    get_json(import_table(analyst_client, "sites", "# Our pumps\nname,kind\n# 4 Pump,meter\n#5,meter"))
    assert sorted(Site.objects.values_list("name", flat=True)) == ["# 4 Pump", "#5"]
    assert (
        get_json(import_table(analyst_client, "readings", "site,date,value\n# a comment\n# 4 Pump,2024-01-01,5"))["new"]
        == 1
    )


def test_invisible_name_differences_create_no_duplicate_site(analyst_client):
    create_site(analyst_client, "Caño Weir")
    content = "name,kind\nCan\N{COMBINING TILDE}o\N{NO-BREAK SPACE} Weir,gauge"
    assert (get_json(import_table(analyst_client, "sites", content))["known"], Site.objects.count()) == (1, 1)


def test_duplicate_site_with_different_settings_is_error(analyst_client):
    result = get_json(
        import_table(analyst_client, "sites", "name,kind,datum\nWeir,gauge,20\nWeir,gauge,20\nWeir,gauge,21")
    )
    (error,) = result["faults"]
    assert (result["new"], result["known"], error["line"], get_staff("Weir").base_elevation) == (1, 1, 4, 20)
    assert "base_elevation: 20 → 21" in error["fault"]


def test_a_corrected_file_shows_the_difference_and_updates_on_request(analyst_client):
    create_site(analyst_client, code="w1", settings={"unit": "ft", "staffs": [{"base_elevation": 20, "highest": 3}]})
    import_table(analyst_client, "readings", "site,date,value\nWeir,2024-01-01,0.5")
    corrected = "name,kind,code,base_elevation\nWeir,gauge,,21"
    (error,) = get_json(import_table(analyst_client, "sites", corrected))["faults"]
    assert "(base_elevation: 20 → 21)" in error["fault"]
    assert get_staff("Weir").base_elevation == 20
    assert get_json(import_table(analyst_client, "sites", corrected, update=True))["changed"] == 1
    run_jobs_with_observations()
    assert (get_staff("Weir").highest, Site.objects.get().code, Reading.objects.get().elevation) == (3, "w1", 21.5)
    assert get_json(import_table(analyst_client, "sites", corrected, update=True))["known"] == 1


def test_a_unit_in_a_sites_header_is_converted(analyst_client):
    get_json(
        import_table(
            analyst_client, "sites", "Titel,unit,Datum (ft),highest (cm)\nWeir,m,100,250", kind="gauge", name_column="1"
        )
    )
    assert (get_staff("Weir").base_elevation, get_staff("Weir").highest) == (30.48, 2.5)
