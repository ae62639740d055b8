"""Tests for the precedence of town and site time zones, and for the effects of changing a zone."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.models import F
from django.test import Client
from django.utils import timezone

from ml.media.exif import CaptureMetadata
from tests.factories.common import encode_image, make_exif, make_noise_image
from tests.factories.sites import (
    JSON_CONTENT_TYPE,
    build_site_form,
    create_reading,
    create_site,
    get_json,
    import_table,
    make_gauge_showing,
    post_photo,
    run_jobs_with_observations,
)
from webapp.options.time_zones import get_town_zone
from webapp.sites.models import Site
from webapp.submissions.capture_time import apply_capture_metadata
from webapp.submissions.models import Reading, Submission

NEW_YORK, PACIFIC = "America/New_York", ZoneInfo("America/Los_Angeles")
NEW_DATUM = {"staffs": [{"base_elevation": 30, "highest": 1}]}


def make_photo(clock, tags=(), gps=()):
    """Return a JPEG that differs from every other, with `clock` as its DateTimeOriginal."""
    text = clock if isinstance(clock, str) else f"{clock:%Y:%m:%d %H:%M:%S}"
    return encode_image(
        make_noise_image(64 + Submission.objects.count()), exif=make_exif({0x9003: text} | dict(tags), gps)
    )


def send_photo(client, site, clock, tags=(), gps=(), **fields):
    """Upload a photo whose EXIF time is `clock`, measure it with a stub model and return its submission."""
    pk = get_json(post_photo(client, content=make_photo(clock, tags, gps), site=site, **fields))["id"]
    run_jobs_with_observations(gauge=make_gauge_showing(0.4))
    return Submission.objects.get(pk=pk)


def change_site(client, site, **changes):
    """Patch the site with `changes`, run the resulting jobs and return the site's JSON."""
    state = get_json(client.patch(f"/api/sites/{site}", changes, JSON_CONTENT_TYPE))
    run_jobs_with_observations()
    return state


def get_local_times():
    return [submission.local_time.isoformat() for submission in Submission.objects.order_by("created_at")]


@pytest.fixture
def connect_camera(analyst_client):
    """Return a function that connects a camera to a site, and returns the function that posts its frames."""

    def connect_camera(site):
        secret = get_json(analyst_client.post("/api/tokens", {"name": "Camera", "site": site}, JSON_CONTENT_TYPE))[
            "secret"
        ]
        camera = Client(headers={"Authorization": f"Bearer {secret}"})

        def post_frame(clock, **fields):
            pk = get_json(post_photo(camera, content=make_photo(clock), **fields))["id"]
            run_jobs_with_observations(gauge=make_gauge_showing(0.8))
            return Submission.objects.get(pk=pk)

        return post_frame

    return connect_camera


def add_level_rule(client, site):
    rule = {"name": "High", "watch": "above", "threshold": 0.5, "site_id": site}
    get_json(client.post("/api/rules", rule, JSON_CONTENT_TYPE))


def test_only_the_first_signed_in_browser_sets_the_town_zone(client, create_user_client):
    client.cookies["time_zone"] = "Asia/Tokyo"
    client.get("/report/")
    assert get_town_zone().key == "UTC"
    for name, cookie in (("a", "../etc/passwd"), ("b", "America%2FNew_York"), ("c", "Asia%2FTokyo")):
        browser = create_user_client(name, "analyst")
        browser.cookies["time_zone"] = cookie
        page = browser.get("/sites/new/")
    assert get_town_zone().key == NEW_YORK
    assert f"{NEW_YORK} (default)" in page.text


def test_a_configured_zone_overrules_the_browser(analyst_client, settings, upload_photo):
    settings.TIME_ZONE, analyst_client.cookies["time_zone"] = "Europe/Madrid", "Asia%2FTokyo"
    upload_photo(make_photo("2024:05:01 12:00:00"), zone="Asia/Tokyo")
    assert get_local_times() == ["2024-05-01T12:00:00+02:00"]


def test_a_datum_starts_at_local_midnight_at_a_default_site(analyst_client, upload_photo):
    analyst_client.cookies["time_zone"] = "America%2FNew_York"
    analyst_client.post("/sites/new/", build_site_form([{"base_elevation": 20, "highest": 1}]))
    site = Site.objects.get()
    for clock in ("01 20:00", "01 23:00", "02 00:30"):
        upload_photo(make_photo(f"2024:11:{clock}:00"), subject=site.pk, zone=NEW_YORK)
    run_jobs_with_observations(gauge=make_gauge_showing(0.4))
    change_site(analyst_client, site.pk, settings=NEW_DATUM, valid_from="2024-11-02")
    elevations = Reading.objects.order_by("listed_at").values_list("elevation", flat=True)
    assert list(elevations) == pytest.approx([20.4, 20.4, 30.4], abs=0.02)
    page = analyst_client.get(site.get_absolute_url()).text
    assert f'data-zone="{NEW_YORK}"' in page
    assert "1 Nov 2024, 23:00 EDT" in page


def test_times_and_periods_follow_a_zone_change_unless_they_had_an_offset(analyst_client):
    site = create_site(analyst_client)
    change_site(analyst_client, site, settings=NEW_DATUM, valid_from="2024-11-02")
    send_photo(analyst_client, site, "2024:11:01 23:00:00")
    send_photo(analyst_client, site, "2024:11:02 01:00:00", {0x9011: "+00:00"})
    typed = send_photo(analyst_client, site, "")
    analyst_client.post(f"{typed.get_absolute_url()}time-and-place/", {"taken_at": "2024-11-02T08:00"})
    post_photo(analyst_client, content=make_photo("2024:11:02 09:00:00"), site=site)  # still queued
    state = get_json(analyst_client.patch(f"/api/sites/{site}", {"time_zone": NEW_YORK}, JSON_CONTENT_TYPE))
    run_jobs_with_observations(gauge=make_gauge_showing(0.4))
    assert state["periods"][1]["valid_from"] == "2024-11-02T04:00:00Z"
    assert get_local_times() == [
        "2024-11-01T23:00:00-04:00",
        "2024-11-02T01:00:00+00:00",
        "2024-11-02T08:00:00-04:00",
        "2024-11-02T09:00:00-04:00",
    ]
    elevations = Reading.objects.order_by("submission__created_at").values_list("elevation", flat=True)
    assert list(elevations) == pytest.approx([20.4, 20.4, 30.4, 30.4], abs=0.02)


def test_correcting_a_period_together_with_the_zone_adds_no_period(analyst_client):
    site = create_site(analyst_client)
    change_site(analyst_client, site, settings=NEW_DATUM, valid_from="2024-11-02")
    analyst_client.post(f"/sites/{site}/edit/", build_site_form([{"base_elevation": 31}], time_zone="Pacific/Auckland"))
    _, period = Site.objects.get().list_periods()
    assert period.valid_from == datetime(2024, 11, 2, tzinfo=ZoneInfo("Pacific/Auckland"))
    assert period.settings["staffs"][0]["base_elevation"] == 31


def test_replacements_follow_a_zone_change(analyst_client):
    site = create_site(analyst_client, "House", "meter", settings={"replacements": [{"time": "2024-05-02T09:00:00Z"}]})
    state = change_site(analyst_client, site, time_zone=NEW_YORK)
    assert state["periods"][0]["settings"]["replacements"][0]["time"] == "2024-05-02T09:00:00-04:00"


def test_default_sites_follow_the_zone_that_an_admin_sets(analyst_client, create_user_client):
    default, stated = create_site(analyst_client), create_site(analyst_client, "Mill", time_zone="UTC")
    for site in (default, stated):
        send_photo(analyst_client, site, "2024:05:01 12:00:00")
    admin = create_user_client("admin", "admin")
    page = admin.get("/admin/options/options/", follow=True)
    assert "time zone is now UTC" in page.text
    fields = {name: value for name, value in page.context["adminform"].form.initial.items() if value is not None}
    assert admin.post(page.request["PATH_INFO"], fields | {"time_zone": NEW_YORK}).status_code == 302
    run_jobs_with_observations()
    assert get_local_times() == ["2024-05-01T12:00:00-04:00", "2024-05-01T12:00:00+00:00"]
    state = get_json(analyst_client.get(f"/api/sites/{default}"))
    assert (state["time_zone"], state["effective_time_zone"]) == ("", NEW_YORK)


@pytest.mark.django_db(transaction=True)
def test_default_sites_follow_a_changed_variable_at_the_next_start(analyst_client, settings):
    create_site(analyst_client)
    settings.TIME_ZONE = NEW_YORK
    call_command("migrate", verbosity=0)
    assert Site.objects.get().zone.key == NEW_YORK


def test_a_detected_town_zone_moves_no_stored_time(analyst_client):
    send_photo(analyst_client, create_site(analyst_client), "2024:05:01 12:00:00")
    create_site(analyst_client, "Unused")
    analyst_client.cookies["time_zone"] = "America%2FNew_York"
    analyst_client.get("/")
    assert dict(Site.objects.values_list("name", "time_zone")) == {"Weir": "UTC", "Unused": NEW_YORK}


def test_the_date_filter_keeps_the_days_that_the_rows_show(analyst_client, settings):
    settings.TIME_ZONE = "Europe/Madrid"
    for name, zone_name in (("East", "Asia/Tokyo"), ("West", NEW_YORK), ("Town", "")):
        site = create_site(analyst_client, name, time_zone=zone_name)
        for clock in ("05-30T23:30", "05-31T00:30", "05-31T23:30", "06-01T00:30"):
            time = datetime.fromisoformat(f"2024-{clock}").replace(tzinfo=ZoneInfo(zone_name or "Europe/Madrid"))
            create_reading(analyst_client, site, 0.4, time.astimezone(UTC).isoformat())
    page = analyst_client.get("/results/?first=2024-05-31&last=2024-05-31")
    assert len(page.context["readings"]) == page.text.count("31 May 2024, ") == 6


def test_a_typed_time_is_in_the_named_zone_of_the_site(analyst_client, settings):
    settings.TIME_ZONE = "Europe/Madrid"  # where 02:30 on this day does not exist
    url = send_photo(analyst_client, create_site(analyst_client, time_zone=NEW_YORK), "").get_absolute_url()
    assert f"Taken at, in {NEW_YORK}" in analyst_client.get(url).text
    analyst_client.post(f"{url}time-and-place/", {"taken_at": "2024-03-31T02:30", "zone": "Asia/Tokyo"})
    assert get_local_times() == ["2024-03-31T02:30:00-04:00"]


@pytest.mark.parametrize(
    ("tags", "gps"),
    [({0x9010: "-07:00"}, {}), *(({}, {29: "2024:05:31", 7: time}) for time in ((13, 12, 0), (14, 30, 0), (9, 30, 0)))],
)
def test_an_inferred_zone_never_overrules_the_site(analyst_client, tags, gps):
    send_photo(analyst_client, create_site(analyst_client, time_zone="Europe/London"), "2024:05:31 14:30:00", tags, gps)
    assert get_local_times() == ["2024-05-31T14:30:00+01:00"]


def test_an_inferred_zone_applies_until_one_is_stated(analyst_client):
    site = create_site(analyst_client)
    send_photo(analyst_client, site, "2024:05:31 14:30:00", gps={29: "2024:05:31", 7: (9, 30, 0)})
    assert get_local_times() == ["2024-05-31T14:30:00+05:00"]
    change_site(analyst_client, site, time_zone="Europe/London")
    assert get_local_times() == ["2024-05-31T14:30:00+01:00"]


def test_a_clips_creation_time_is_local_unless_that_is_in_the_future(db):
    now = timezone.now()
    for creation_time, expected in (
        (datetime(2024, 5, 31, 14, 30, tzinfo=UTC), datetime(2024, 5, 31, 18, 30, tzinfo=UTC)),
        (now, now),
    ):
        recording = Submission(site=Site(time_zone=NEW_YORK))
        apply_capture_metadata(recording, CaptureMetadata(creation_time, "offset_tag", is_zone_inferred=True), None)
        assert recording.taken_at == expected


def test_the_time_zone_parameter_applies_only_at_a_default_site(analyst_client, settings):
    settings.TIME_ZONE = "Europe/Madrid"
    for site in (create_site(analyst_client), create_site(analyst_client, "Mill", time_zone="Europe/Madrid")):
        send_photo(analyst_client, site, "2024:05:01 12:00:00", time_zone="Asia/Tokyo")
    assert get_local_times() == ["2024-05-01T12:00:00+09:00", "2024-05-01T12:00:00+02:00"]


@pytest.mark.parametrize(
    ("clock", "name", "cause"),
    [
        ("2055:05:31 14:30:00", "a.jpg", "in the future"),
        ("1970:01:01 00:00:05", "a.jpg", "never set"),
        ("", "20991231_235959.jpg", "in the future"),
    ],
)
def test_an_impossible_time_is_flagged_and_not_used(analyst_client, clock, name, cause):
    photo = send_photo(analyst_client, create_site(analyst_client), clock, name=name)
    state = get_json(analyst_client.get(f"/api/photos/{photo.pk}"))
    assert state["reading"]["taken_at"] is None
    assert cause in state["reading"]["time_warning"]
    assert cause in analyst_client.get(photo.get_absolute_url()).text
    assert "impossible time" in analyst_client.get("/results/").text


def test_a_time_that_was_in_the_future_only_in_the_wrong_zone_is_repaired(analyst_client):
    site, tokyo_time = (
        create_site(analyst_client),
        timezone.now().astimezone(ZoneInfo("Asia/Tokyo")).replace(microsecond=0),
    )
    assert send_photo(analyst_client, site, tokyo_time).taken_at is None
    change_site(analyst_client, site, time_zone="Asia/Tokyo")
    assert (Reading.objects.get().taken_at, Submission.objects.get().time_warning) == (tokyo_time, "")


@pytest.mark.parametrize("clock", ["2055:05:31 14:30:00", "1970:01:01 00:00:05"])
def test_a_camera_frame_with_an_impossible_time_alerts_at_its_arrival(analyst_client, connect_camera, clock):
    site = create_site(analyst_client, time_zone="UTC")
    add_level_rule(analyst_client, site)
    frame = connect_camera(site)(clock)
    assert (frame.time_source, bool(frame.time_warning)) == ("arrival", True)
    assert len(get_json(analyst_client.get("/api/alerts"))["items"]) == 1


@pytest.mark.parametrize("taken_at", ["2055-05-31T14:30:00Z", "1970-01-01T00:00:05Z"])
def test_a_camera_that_states_an_impossible_time_is_flagged(analyst_client, connect_camera, taken_at):
    frame = connect_camera(create_site(analyst_client))("", taken_at=taken_at)
    assert (frame.time_source, taken_at[:10] in frame.time_warning) == ("arrival", True)


def test_a_live_camera_that_resets_to_an_earlier_year_is_flagged(analyst_client, connect_camera):
    post_frame = connect_camera(create_site(analyst_client, time_zone="UTC"))
    assert post_frame("2015:01:01 00:00:00").time_source == "site_zone"  # The frame could be from an archive.
    post_frame(timezone.now())
    assert [post_frame(f"2015:01:01 00:0{minute}:00").time_source for minute in (1, 2)] == ["arrival"] * 2


def test_a_pacific_camera_at_a_default_site_alerts(analyst_client, connect_camera):
    site, now = create_site(analyst_client), timezone.now().replace(microsecond=0)
    add_level_rule(analyst_client, site)
    post_frame = connect_camera(site)
    assert post_frame(now.astimezone(PACIFIC)).taken_at == now
    assert len(get_json(analyst_client.get("/api/alerts"))["items"]) == 1
    delayed = now - timedelta(hours=1)
    assert post_frame(delayed.astimezone(PACIFIC)).taken_at == delayed
    assert "clock appears to be on UTC-0" in analyst_client.get(f"/sites/{site}/").text


def test_in_a_known_town_a_camera_offset_needs_confirmation(analyst_client, connect_camera, settings):
    settings.TIME_ZONE = "Asia/Tokyo"
    post_frame, now = connect_camera(create_site(analyst_client)), timezone.now().replace(microsecond=0)
    assert post_frame(now.astimezone(PACIFIC)).time_source == "site_zone"  # The frame could be from a backlog.
    half_hour = timedelta(minutes=30)
    Submission.objects.update(created_at=F("created_at") - half_hour, taken_at=F("taken_at") - half_hour)
    assert post_frame(now.astimezone(PACIFIC)).taken_at == now


def test_a_late_frame_at_a_stated_zone_keeps_its_time(analyst_client, connect_camera):
    time = timezone.now().replace(microsecond=0) - timedelta(hours=8)
    assert connect_camera(create_site(analyst_client, time_zone="UTC"))(time).taken_at == time


@pytest.mark.django_db(transaction=True)
def test_the_migration_gives_zones_without_moving_possible_times(analyst_client):
    browser_site, server_site, unused_site = (
        create_site(analyst_client, name) for name in ("Browser", "Server", "Unused")
    )
    change_site(analyst_client, browser_site, settings=NEW_DATUM, valid_from="2024-11-02")
    sites = (browser_site, server_site, server_site)
    photos = [send_photo(analyst_client, site, "2024:11:02 00:00:00") for site in sites]
    get_json(import_table(analyst_client, "readings", "site,time,value\nServer,2024-05-01 08:30,0.5\n"))
    get_json(import_table(analyst_client, "readings", "site,time,value\nServer,2024-05-02T08:30Z,0.5\n"))
    # The rows as the previous release stored them.
    Site.objects.update(time_zone="", time_zone_is_default=False)
    Submission.objects.update(wall_clock="")
    stored = [Submission.objects.filter(pk=photo.pk) for photo in photos]
    stored[0].update(browser_zone=NEW_YORK, time_source="browser_zone", utc_offset_minutes=-240)
    stored[1].update(time_source="server_zone")
    stored[2].update(time_source="server_zone", taken_at=datetime(2099, 1, 1, tzinfo=UTC))

    executor = MigrationExecutor(connection)
    target = ("submissions", "0009_definite_zones")
    migrate_times = executor.loader.graph.nodes[target].operations[0].code
    migrate_times(executor.loader.project_state().apps, None)
    run_jobs_with_observations()

    zones = dict(Site.objects.values_list("pk", "time_zone"))
    assert (zones, get_town_zone().key) == (
        {browser_site: NEW_YORK, server_site: "UTC", unused_site: NEW_YORK},
        NEW_YORK,
    )
    readings = [Reading.objects.get(pk=photo.pk) for photo in photos]
    assert [reading.taken_at for reading in readings] == [datetime(2024, 11, 2, tzinfo=UTC)] * 2 + [None]
    assert readings[0].elevation == pytest.approx(20.4, abs=0.02)  # 1 November, 20:00 in New York
    assert "in the future" in stored[2].get().time_warning
    rows = Submission.objects.filter(origin="table").order_by("taken_at")
    assert list(rows.values_list("wall_clock", flat=True)) == ["2024-05-01T08:30:00", ""]
