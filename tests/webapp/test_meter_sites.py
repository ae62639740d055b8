"""Tests for meter sites: consumption, outliers, replacements and settings."""

import re

import pytest

from tasks.dispatch import run_job
from tests.factories.common import encode_image, make_exif
from tests.factories.sites import StubPipeline, make_meter_showing
from webapp.jobs.queue import claim_next_job
from webapp.sites.models import Site
from webapp.submissions.models import Reading

DEFAULT_SITE_FIELDS = {
    "name": "Kitchen",
    "digits": 5,
    "decimals": 3,
    "unit": "m³",
    "most_per_day": 2,
    "time_zone": "Europe/Madrid",
}


def build_site_form(*replacements, **fields):
    """Return POST data for the meter site form, with one formset row per item of `replacements`."""
    form = (
        DEFAULT_SITE_FIELDS | fields | {"replacements-TOTAL_FORMS": len(replacements), "replacements-INITIAL_FORMS": 0}
    )
    return form | {
        f"replacements-{index}-{name}": value for index, row in enumerate(replacements) for name, value in row.items()
    }


@pytest.fixture
def site(analyst_client):
    assert analyst_client.post("/sites/new/?kind=meter", build_site_form()).status_code == 302
    return Site.objects.get()


@pytest.fixture
def submit_meter_photo(upload_photo):
    """Return a function that measures a stubbed photo reading `text` on `day` of May 2024 and returns its URL."""

    def submit_meter_photo(text, day, subject):
        exif = make_exif({0x9003: f"2024:05:{day:02} 12:00:00"} if day else {})
        url = upload_photo(encode_image(exif=exif), subject=subject).url
        run_job(claim_next_job("worker"), StubPipeline(meter=make_meter_showing(text, "0012345")))
        return url

    return submit_meter_photo


def get_total_consumption(signed_in, site):
    """Return the total consumption text from the site's page."""
    return re.search(r'id="total"><strong>(.*?)<', signed_in.get(site.get_absolute_url()).text)[1]


def test_consumption_ignores_upload_order_and_outlier_is_flagged_but_kept(site, submit_meter_photo, analyst_client):
    latest_url, outlier_url = submit_meter_photo("00001.500", 4, site.pk), submit_meter_photo("70000.000", 3, site.pk)
    submit_meter_photo("99998.250", 1, site.pk)
    submit_meter_photo("99999.000", 2, site.pk)
    submit_meter_photo("00555.000", None, site.pk)
    assert get_total_consumption(analyst_client, site) == "3.25 m3"
    assert "Add its time" in analyst_client.get(site.get_absolute_url()).text
    assert "2.5 m3 since the last reading" in analyst_client.get(latest_url).text
    page = analyst_client.get(outlier_url).text
    assert "flags this reading" in page
    assert "70000.000" in page
    assert Reading.objects.filter(value=70000, status="measured").exists()


def test_consumption_spans_meter_replacement_and_replacement_is_editable(
    site, submit_meter_photo, analyst_client, run_jobs
):
    submit_meter_photo("00500.000", 1, site.pk)
    submit_meter_photo("00501.000", 2, site.pk)
    new_meter_url = submit_meter_photo("00000.750", 3, site.pk)
    assert "lower than the reading before" in analyst_client.get(new_meter_url).text
    edit_url = f"/sites/{site.pk}/edit/"
    analyst_client.post(edit_url, build_site_form({"time": "2024-05-03T13:00", "last_reading": 501.5}))
    run_jobs()
    assert "lower than the reading before" in analyst_client.get(new_meter_url).text
    analyst_client.post(edit_url, build_site_form({"time": "2024-05-03T00:30", "last_reading": 501.5}))
    run_jobs()
    assert get_total_consumption(analyst_client, site) == "2.25 m3"
    assert 'value="2024-05-03T00:30"' in analyst_client.get(edit_url).text
    assert "3 May 2024, 00:30" in analyst_client.get(site.get_absolute_url()).text


def test_site_form_is_prefilled_from_photo(submit_meter_photo, analyst_client):
    page = analyst_client.get(submit_meter_photo("00500.125", 1, "meter")).text
    link = re.search(r'href="([^"]*)">Set up a site', page)[1].replace("&amp;", "&")
    initial = analyst_client.get(link).context["form"].initial
    assert [initial[name] for name in ("digits", "decimals", "unit", "serial")] == [5, 3, "m3", "0012345"]


@pytest.mark.parametrize(
    ("form", "expected_message"),
    [
        (build_site_form(digits=0), "Digits: Input should be greater"),
        (build_site_form(most_per_day=-1), "Most per day"),
        (build_site_form({"last_reading": 5}), "need correcting"),
        (build_site_form({"time": "2024-05-03T00:30"}, {"time": "2024-05-03T00:30"}), "same time"),
    ],
)
def test_invalid_settings_show_error_and_are_not_saved(analyst_client, form, expected_message):
    response = analyst_client.post("/sites/new/?kind=meter", form)
    assert (response.status_code, Site.objects.count()) == (422, 0)
    assert expected_message in response.text
