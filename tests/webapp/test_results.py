"""Tests for the submission result page, its images and its access control."""

import io

import numpy as np
import pytest
from PIL import Image

from tests.factories.common import SAMPLE, encode_image, make_exif
from webapp.submissions.models import Reading, Run, Submission


@pytest.fixture
def result_url(upload_photo, run_jobs):
    """Upload and measure a photo that has GPS tags and trailing video bytes, and return its page URL."""
    exif = make_exif(gps={1: "N", 2: (51, 0, 0), 3: "E", 4: (3, 0, 0)})
    url = upload_photo(encode_image(Image.open(SAMPLE), exif=exif) + b"the video").url
    run_jobs()
    return url


@pytest.fixture
def submission_urls(result_url):
    """Return the submission's page, outcome and original URLs, followed by its image URLs."""
    run = Run.objects.get()
    match_id = run.result.details["vehicles"][0]["matches"][0]["id"]
    image_paths = ["photo.jpg", "thumbnail.jpg", f"runs/{run.pk}/overlay.jpg", f"runs/{run.pk}/matches/{match_id}.jpg"]
    return [result_url + suffix for suffix in ["", "outcome/", "original/", *image_paths]]


def test_result_page_shows_depth_interval_and_matches(result_url, analyst_client):
    reading, page = Reading.objects.get(), analyst_client.get(result_url).text
    assert f">{int(reading.value + 0.5)} <span>cm" in page
    assert "90% interval" in page
    assert page.count("/matches/") == 8
    assert (reading.latitude, reading.published) == (51, False)


def test_served_images_have_no_metadata_or_trailing_data(submission_urls, analyst_client):
    for url in submission_urls[3:]:
        content = analyst_client.get(url).getvalue()
        assert b"the video" not in content
        assert not Image.open(io.BytesIO(content)).getexif()


def test_overlay_download_omits_hidden_layers(submission_urls, analyst_client):
    def count_cyan_pixels(query):
        image = np.asarray(Image.open(io.BytesIO(analyst_client.get(submission_urls[5] + query).content)), int)
        return (np.abs(image - (0x22, 0xD3, 0xEE)).sum(axis=2) < 90).sum()

    assert count_cyan_pixels("") > 300
    assert count_cyan_pixels("?hide=waterline") == 0


def test_submission_access_depends_on_team_and_role(submission_urls, client, django_user_model, analyst):
    def get_status_codes():
        return {client.get(url).status_code for url in submission_urls}

    client.logout()
    assert get_status_codes() == {302}
    client.force_login(django_user_model.objects.create_user("outsider", role="reviewer"))
    assert get_status_codes() == {404}
    assert "street.jpg" not in client.get("/").text
    client.force_login(django_user_model.objects.create_user("colleague", team=analyst.team))
    assert get_status_codes() == {200}
    Submission.objects.update(origin="citizen", team=None)
    assert get_status_codes() == {404}
    client.force_login(django_user_model.objects.get(username="outsider"))
    assert get_status_codes() == {200}


def test_run_is_immutable(result_url):
    with pytest.raises(TypeError, match="never changed"):
        Run.objects.get().save()
