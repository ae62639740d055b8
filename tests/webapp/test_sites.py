"""Tests for gauge sites: staffs, datums, reference marks and access control."""

import pytest
from PIL import Image

from tests.factories.common import encode_image, make_exif
from tests.factories.gauge import E_TYPE, E_TYPE_MARKS, TRUE_LEVELS
from tests.factories.sites import build_site_form
from webapp.jobs.models import Job
from webapp.review.models import Review
from webapp.sites.models import Site
from webapp.submissions.models import Reading, Run

TRUE_LEVEL = TRUE_LEVELS[E_TYPE.name]
STEPPED_STAFFS = [
    {"name": "P1", "base_elevation": 20, "highest": 1},
    {"name": "<b>P2", "base_elevation": 21, "highest": 1},
]


@pytest.fixture
def make_site(analyst_client):
    """Return a function that creates a gauge site through the form and returns it."""

    def make_site(*rows, **fields):
        assert analyst_client.post("/sites/new/", build_site_form(*rows, **fields)).status_code == 302
        return Site.objects.latest("pk")

    return make_site


@pytest.fixture
def measure_gauge_photo(upload_photo, run_jobs):
    """Return a function that uploads and measures the sample gauge photo and returns its page URL."""

    def measure_gauge_photo(subject="gauge", exif_time="2024:05:01 12:00:00"):
        url = upload_photo(
            encode_image(Image.open(E_TYPE), quality=95, exif=make_exif({0x9003: exif_time})), subject=subject
        ).url
        run_jobs()
        return url

    return measure_gauge_photo


def get_latest_elevation():
    """Return the water elevation of the most recently submitted reading."""
    return Reading.objects.latest("submission__created_at").measurement["details"]["elevation"]


def test_ambiguous_integer_part_prompts_user_and_answer_can_be_undone(make_site, measure_gauge_photo, analyst_client):
    url = measure_gauge_photo(make_site(STEPPED_STAFFS).pk)
    page, run = analyst_client.get(url).text, Run.objects.get()
    assert (Reading.objects.get().status, Reading.objects.get().modulo) == ("unsure", 1)
    assert "Which is it?" in page
    assert "&lt;b&gt;P2" in page

    analyst_client.post(url + "answer/", {"run": run.pk, "staff": "<b>P2", "whole": 0})
    analyst_client.post(
        url + "answer/", {"run": run.pk, "staff": "P1", "whole": 0}
    )  # A stale page's answer is ignored.
    analyst_client.post(url + "again/", {"subject": "flood"})
    assert (Reading.objects.get().status, Reading.objects.get().modulo) == ("measured", None)
    assert get_latest_elevation() == pytest.approx(21 + TRUE_LEVEL, abs=0.01)
    assert (Job.objects.count(), Run.objects.get().result.status) == (1, "unsure")
    assert f"{get_latest_elevation():.3f} m" in analyst_client.get(Site.objects.get().get_absolute_url()).text

    analyst_client.post(url.replace("submissions", "review") + "undo/", {"state": Reading.objects.get().state_token})
    assert (Reading.objects.get().status, get_latest_elevation()) == ("unsure", None)
    assert list(Review.objects.order_by("pk").values_list("decision", flat=True)) == ["corrected", "undone"]


def test_new_datum_applies_from_its_date_and_after_time_correction(
    make_site, measure_gauge_photo, analyst_client, run_jobs
):
    site = make_site(STEPPED_STAFFS[:1])
    analyst_client.post(f"/sites/{site.pk}/edit/", build_site_form(STEPPED_STAFFS[1:], valid_from="2024-06-01"))
    url = measure_gauge_photo(site.pk)
    assert get_latest_elevation() == pytest.approx(20 + TRUE_LEVEL, abs=0.01)
    analyst_client.post(url + "time-and-place/", {"taken_at": "2024-07-01T09:00"})
    run_jobs()
    assert get_latest_elevation() == pytest.approx(21 + TRUE_LEVEL, abs=0.01)


def test_reference_marks_apply_to_later_frames_and_prefill_edit_form(measure_gauge_photo, analyst_client, run_jobs):
    submission_id = measure_gauge_photo().split("/")[2]
    analyst_client.post(f"/sites/new/?photo={submission_id}", build_site_form([{"base_elevation": 7}], E_TYPE_MARKS))
    site = Site.objects.get()
    form = analyst_client.get(f"/sites/{site.pk}/edit/").context["form"]
    assert [row.initial["value"] for row in form.marks] == [mark["value"] for mark in E_TYPE_MARKS]
    assert "from the site's marks" in analyst_client.get(measure_gauge_photo(site.pk)).text
    assert get_latest_elevation() == pytest.approx(7 + TRUE_LEVEL, abs=0.01)


@pytest.mark.parametrize(
    ("form", "expected_message"),
    [
        (build_site_form(name="Taken"), "already has a site of this name"),
        (build_site_form([{"lowest": 2, "highest": 1}]), "must be above its lowest"),
        (build_site_form([{"highest": "tall"}]), "Enter a number"),
        (build_site_form([{"highest": 1}, {"highest": 2}]), "a name of its own"),
        (build_site_form([], E_TYPE_MARKS), "both a reference photo and marks"),
        ({"name": "No rows", "unit": "m"}, "ManagementForm"),
    ],
)
def test_invalid_site_shows_error_and_is_not_saved(make_site, analyst_client, form, expected_message):
    make_site(name="Taken")
    response = analyst_client.post("/sites/new/", form)
    assert (response.status_code, Site.objects.count()) == (422, 1)
    assert expected_message in response.text


def test_other_team_cannot_access_site_or_its_photos(
    make_site, measure_gauge_photo, client, django_user_model, upload_photo
):
    site = make_site(STEPPED_STAFFS, name="Secret weir")
    url = measure_gauge_photo(site.pk)
    client.force_login(django_user_model.objects.create_user("stranger"))
    for page_url in (site.get_absolute_url(), f"/sites/{site.pk}/edit/", f"/sites/new/?photo={url.split('/')[2]}"):
        assert client.get(page_url).status_code == 404
    assert {client.post(url + action).status_code for action in ("answer/", "undo/", "again/")} == {404}
    assert "Secret weir" not in client.get("/").text + client.get("/sites/").text
    assert upload_photo(E_TYPE.read_bytes(), subject=site.pk).status_code == 422


def test_photo_with_wrong_kind_can_be_remeasured_as_gauge(measure_gauge_photo, analyst_client, run_jobs):
    url = measure_gauge_photo("flood")
    assert analyst_client.post(url + "again/", {"subject": "gauge", "x": 5000, "y": 5}).status_code == 422
    analyst_client.post(url + "again/", {"subject": "gauge"})
    run_jobs()
    reading = Reading.objects.get()
    assert (reading.kind, Run.objects.count()) == ("gauge", 2)
    assert reading.value == pytest.approx(TRUE_LEVEL, abs=0.01)
    assert analyst_client.get(f"{url}runs/{reading.run_id}/overlay.jpg").status_code == 200
