"""Tests for photo uploads through the web form."""

import subprocess
import sys

import pytest
from django.conf import settings
from django.utils import timezone
from PIL import ImageFile

from tests.factories.common import ROOT, encode_image, make_exif, make_noise_image
from webapp.jobs.models import Job, Worker
from webapp.submissions.models import Submission

NOON_EXIF_TAGS = {0x9003: "2024:05:01 12:00:00"}


def test_upload_is_stored_unmodified_and_queued(upload_photo, analyst_client):
    content = encode_image(exif=make_exif(orientation=6)) + b"a motion photo's video"
    response = upload_photo(content)
    submission = Submission.objects.get()
    assert response.url == submission.get_absolute_url()
    assert analyst_client.get(f"{response.url}original/").getvalue() == content
    assert (submission.photo.width, submission.photo.height, Job.objects.get().state) == (48, 64, "queued")
    assert "Your photo is saved" in analyst_client.get(response.url).text


@pytest.mark.slow
@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF"])
def test_web_process_does_not_decode_images(upload_photo, monkeypatch, format):
    content = encode_image(format=format)
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("decoded"))
    assert upload_photo(content).status_code == 302


@pytest.mark.slow
def test_web_process_does_not_import_torch():
    script = "import sys, webapp.wsgi, webapp.urls; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0


@pytest.mark.parametrize(
    ("content", "expected_message"), [(b"", "The file is empty"), (b"%PDF-1.4 ...", "This is a PDF")]
)
def test_non_image_file_is_rejected_and_not_stored(upload_photo, content, expected_message):
    files_before = set(settings.MEDIA_ROOT.rglob("*"))
    response = upload_photo(content)
    assert (response.status_code, Submission.objects.count()) == (422, 0)
    assert expected_message in response.text
    assert set(settings.MEDIA_ROOT.rglob("*")) == files_before


def test_upload_is_idempotent_for_identical_content(upload_photo):
    first, repeated, other = (
        upload_photo(content) for content in (encode_image(), encode_image(), encode_image(make_noise_image(9, 9)))
    )
    assert first.url == repeated.url != other.url
    assert Job.objects.count() == 2


def test_upload_is_queued_when_broker_is_unavailable(
    upload_photo, monkeypatch, django_capture_on_commit_callbacks, caplog
):
    Worker.objects.create(name="idle", seen_at=timezone.now(), versions={})
    monkeypatch.setattr("webapp.jobs.broker.app.send_task", lambda _: 1 / 0)
    with django_capture_on_commit_callbacks(execute=True):
        assert upload_photo(encode_image()).status_code == 302
    assert "broker can't be reached" in caplog.text
    assert Job.objects.filter_queued().count() == 1


@pytest.mark.parametrize(
    ("tags", "zone", "time", "source"),
    [
        (NOON_EXIF_TAGS | {0x9011: "+02:00"}, "Asia/Tokyo", "12:00:00+02:00", "offset_tag"),
        (NOON_EXIF_TAGS, "Asia/Tokyo", "12:00:00+09:00", "browser_zone"),
        (NOON_EXIF_TAGS, "Not/AZone", "12:00:00+00:00", "server_zone"),
    ],
)
def test_capture_time_is_stored_with_time_zone_source(upload_photo, tags, zone, time, source):
    upload_photo(encode_image(exif=make_exif(tags)), zone=zone)
    submission = Submission.objects.get()
    assert (submission.local_time.isoformat(), submission.time_source) == (f"2024-05-01T{time}", source)


def test_missing_time_and_location_can_be_entered(upload_photo, analyst_client, settings):
    settings.TIME_ZONE = "Europe/Brussels"
    url = upload_photo(encode_image()).url + "time-and-place/"
    assert "both a latitude and a longitude" in analyst_client.post(url, {"latitude": 51}).text
    analyst_client.post(url, {"latitude": 51, "longitude": 3.7, "taken_at": "2024-05-01T12:00"})
    submission = Submission.objects.get()
    assert (submission.longitude, submission.place_source, submission.taken_at.hour, submission.time_source) == (
        3.7,
        "pin",
        10,
        "typed",
    )


def test_file_name_is_escaped_in_html_and_headers(upload_photo, analyst_client):
    url = upload_photo(encode_image(), name='<b onclick="x">straße.jpg').url
    for page_url in (url, "/"):
        assert "&lt;b onclick" in analyst_client.get(page_url).text
    assert "stra%C3%9Fe.jpg" in analyst_client.get(f"{url}original/")["Content-Disposition"]


def test_sample_submission_has_sample_origin_and_rejects_other_files(analyst_client):
    assert analyst_client.post("/sample/", {"sample": "doors.jpg"}).status_code == 302
    assert analyst_client.post("/sample/", {"sample": "labels.csv"}).status_code == 404
    assert Submission.objects.get().origin == "sample"
