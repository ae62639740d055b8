"""Tests that editing a site preserves its data and recomputes only the affected readings."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.factories.common import encode_image, make_noise_image
from tests.factories.gauge import E_TYPE_MARKS
from tests.factories.reports import make_unique_photo
from tests.factories.sites import (
    JSON_CONTENT_TYPE,
    build_site_form,
    create_reading,
    create_site,
    format_hours_ago,
    get_json,
    make_gauge_showing,
    post_photo,
    run_jobs_with_observations,
)
from webapp.jobs.models import Job
from webapp.sites.models import Site, SiteVersion
from webapp.submissions.models import Reading, Submission

METER_FORM = {"name": "House", "replacements-TOTAL_FORMS": 1, "replacements-INITIAL_FORMS": 0}


def add_period(client, site, day, base_elevation):
    """Add a settings version that is valid from `day`, run the resulting jobs and return the SiteVersion."""
    settings = {"staffs": [{"base_elevation": base_elevation, "highest": 1}]}
    get_json(client.patch(f"/api/sites/{site}", {"valid_from": day, "settings": settings}, JSON_CONTENT_TYPE))
    run_jobs_with_observations()
    return SiteVersion.objects.latest("pk")


def get_base_elevations():
    return [period.settings["staffs"][0]["base_elevation"] for period in Site.objects.get().list_periods()]


def test_a_reference_photo_with_no_marks_needs_confirmation(analyst_client):
    photos = [
        get_json(post_photo(analyst_client, content=encode_image(make_noise_image(1200, 1200 + n)), kind="gauge"))["id"]
        for n in (0, 1)
    ]
    run_jobs_with_observations(gauge=make_gauge_showing(0.4))
    analyst_client.post(f"/sites/new/?photo={photos[0]}", build_site_form(marks=E_TYPE_MARKS))
    site = Site.objects.get()
    url = f"/sites/{site.pk}/edit/?photo={photos[1]}"
    response = analyst_client.post(url, build_site_form())
    assert (response.status_code, len(site.get_latest_version().settings["marks"])) == (422, len(E_TYPE_MARKS))
    assert 'name="remove_marks"' in response.text
    assert analyst_client.post(url, build_site_form(remove_marks="on")).status_code == 302
    assert site.get_latest_version().settings["marks"] == []


def test_an_accepted_photo_is_the_first_reading_of_the_site_set_up_from_it(analyst_client):
    photo = get_json(post_photo(analyst_client, kind="gauge"))["id"]
    run_jobs_with_observations(gauge=make_gauge_showing(0.4))
    analyst_client.post(f"/review/{photo}/", {"action": "accept", "state": Reading.objects.get().state_token})
    analyst_client.post(f"/sites/new/?photo={photo}", build_site_form([{"base_elevation": 20, "highest": 1}]))
    reading = Reading.objects.get()
    assert (reading.site, reading.decision) == (Site.objects.get(), "accepted")
    assert reading.elevation == pytest.approx(20.4, abs=0.02)


@pytest.fixture
def stored_photo(analyst_client):
    """Return the bytes of a photo at the site Weir, and the key of another site, Mill."""
    content = make_unique_photo()
    post_photo(analyst_client, content=content, site=create_site(analyst_client))
    run_jobs_with_observations(gauge=make_gauge_showing(0.4))
    return content, create_site(analyst_client, "Mill")


def get_site_name():
    """Run the queued jobs and return the site name of the only reading."""
    run_jobs_with_observations(gauge=make_gauge_showing(0.4))
    return Reading.objects.get().site.name


def test_the_upload_page_asks_before_moving_a_photo(analyst_client, upload_photo, stored_photo):
    content, mill = stored_photo
    assert upload_photo(content, subject="flood").status_code == 422
    assert "Move it to Mill" in upload_photo(content, subject=mill).text
    assert get_site_name() == "Weir"
    analyst_client.post(f"{Submission.objects.get().get_absolute_url()}move/", {"subject": mill})
    assert get_site_name() == "Mill"


def test_the_api_leaves_a_resent_photo_at_its_site(analyst_client, stored_photo):
    content, mill = stored_photo
    assert "already at Weir" in get_json(post_photo(analyst_client, content=content, site=mill))["warning"]
    assert get_site_name() == "Weir"


def test_a_batch_asks_before_moving_photos(analyst_client, stored_photo):
    content, mill = stored_photo
    batch = get_json(analyst_client.post("/api/batches", {"name": "Card", "site": mill}, JSON_CONTENT_TYPE))
    get_json(post_photo(analyst_client, content=content, url=f"/api/batches/{batch['id']}/files"))
    assert "Move to Mill" in analyst_client.get(f"{batch['page']}progress/").text
    assert get_site_name() == "Weir"
    assert get_json(analyst_client.post(f"/api/batches/{batch['id']}/move"))["progress"]["at_another_site"] == 0
    assert get_site_name() == "Mill"


def test_edit_form_opens_and_names_current_period(analyst_client):
    site = create_site(analyst_client)
    future = add_period(analyst_client, site, "2062-05-01", 30)
    assert "apply from the start until 1 May 2062" in analyst_client.get(f"/sites/{site}/edit/").text
    analyst_client.post(f"/sites/{site}/edit/", build_site_form([{"base_elevation": 21}]))
    url = f"/sites/{site}/edit/?period={future.pk}"
    assert "apply from 1 May 2062 on" in analyst_client.get(url).text
    for base_elevation in (31, 32):  # the second from a page that names a superseded version
        analyst_client.post(url, build_site_form([{"base_elevation": base_elevation}]))
    assert get_base_elevations() == [21, 32]


def test_removing_a_period_restores_the_one_before_it(analyst_client, create_user_client):
    site = create_site(analyst_client)
    first, period = SiteVersion.objects.get(), add_period(analyst_client, site, "2024-05-01", 30)
    create_reading(analyst_client, site, 0.4, format_hours_ago(1))
    assert (
        create_user_client("stranger", "analyst").post(f"/sites/{site}/periods/{period.pk}/remove/").status_code == 404
    )
    for version in (period, period, first):
        assert analyst_client.post(f"/sites/{site}/periods/{version.pk}/remove/").status_code == 302
    run_jobs_with_observations()
    assert get_base_elevations() == [20]
    assert Reading.objects.get().elevation == pytest.approx(20.4, abs=0.02)


def test_removing_a_meters_period_keeps_its_replacements(analyst_client):
    site = create_site(analyst_client, "House", "meter")
    change = {"valid_from": "2062-05-01", "settings": {"replacements": [{"time": "2024-05-02T09:00:00Z"}]}}
    get_json(analyst_client.patch(f"/api/sites/{site}", change, JSON_CONTENT_TYPE))
    assert analyst_client.delete(f"/api/sites/{site}/periods/2062-05-02").status_code == 404
    (period,) = get_json(analyst_client.delete(f"/api/sites/{site}/periods/2062-05-01"))["periods"]
    assert len(period["settings"]["replacements"]) == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"settings": {"serial": "12\x003"}}, "NUL"),
        ({"settings": {"unit": "m\ud800"}}, "invalid character"),
        ({"settings": {"replacements": [{"time": "0001-01-01T00:00:00+02:00"}]}}, "from 1900 on"),
        ({"valid_from": "9999-12-31"}, "too far"),
    ],
)
def test_the_api_refuses_unstorable_settings(analyst_client, change, cause):
    site = create_site(analyst_client, "House", "meter")
    response = analyst_client.patch(f"/api/sites/{site}", change, JSON_CONTENT_TYPE)
    assert (response.status_code, SiteVersion.objects.count()) == (422, 1)
    assert cause in response.text


def test_a_replacement_in_year_one_is_refused_and_a_stored_one_can_be_edited(analyst_client):
    site = create_site(analyst_client, "House", "meter", time_zone="America/New_York")
    response = analyst_client.post(f"/sites/{site}/edit/", METER_FORM | {"replacements-0-time": "0001-01-01T00:00"})
    assert (response.status_code, "from 1900 on" in response.text) == (422, True)
    stored = SiteVersion.objects.get().settings | {"replacements": [{"time": "0001-01-01T00:00:00Z"}]}
    SiteVersion.objects.update(settings=stored)
    assert [analyst_client.get(f"/sites/{site}/{page}").status_code for page in ("", "edit/")] == [200, 200]


def test_listing_sites_takes_a_constant_number_of_queries(analyst_client):
    query_counts = []
    for names in ("A", "BCDE"):
        for name in names:
            create_site(analyst_client, name)
        with CaptureQueriesContext(connection) as queries:
            get_json(analyst_client.get("/api/sites"))
        query_counts.append(len(queries))
    assert query_counts[0] == query_counts[1]


def test_changing_a_meters_code_recomputes_nothing(analyst_client):
    form = METER_FORM | {"replacements-0-time": "2024-05-02T09:00", "time_zone": "Europe/Madrid", "serial": "123"}
    analyst_client.post("/sites/new/?kind=meter", form)
    site = Site.objects.get()
    assert analyst_client.post(f"/sites/{site.pk}/edit/", form | {"code": "H1"}).status_code == 302
    get_json(analyst_client.patch(f"/api/sites/{site.pk}", {"code": "H2"}, JSON_CONTENT_TYPE))
    assert (Job.objects.count(), SiteVersion.objects.count()) == (0, 1)
    assert site.keys.filter(text="h2").exists()


def test_the_sites_list_shows_the_latest_dated_reading(analyst_client):
    site = create_site(analyst_client)
    dated = create_reading(analyst_client, site, 0.4, format_hours_ago(5))
    post_photo(analyst_client, site=site)
    run_jobs_with_observations(gauge=make_gauge_showing(0.7))
    assert analyst_client.get("/sites/").context["rows"][0][1] == dated
