"""Tests for citizen flood reports: submission, the private page, translation, deletion and rate limits."""

import re
from datetime import UTC, datetime, timedelta
from math import cos, hypot, radians

import polib
import pytest
from django.conf import settings
from django.core.files.storage import default_storage
from django.test import Client
from django.utils import timezone
from django.utils.translation.template import templatize
from hypothesis import given
from hypothesis import strategies as st

from tasks.handlers.measure_photo import store_image_copies
from tasks.local_files import load_stored_photo
from tests.factories.common import ROOT, make_exif
from tests.factories.reports import (
    LOCATION_FIELDS,
    create_measured_report,
    create_report,
    get_map_features,
    get_reading,
    make_unique_photo,
    post_decision,
    post_report,
)
from webapp.core.models import RateLimitCounter
from webapp.jobs.models import Job, Priority
from webapp.options.models import Options
from webapp.options.templatetags.depth_format import format_length
from webapp.reports.models import Report, snap_to_grid
from webapp.submissions.models import Submission

pytestmark = pytest.mark.django_db
IDEMPOTENCY_TOKEN = "a token of some length"
OLD_PHOTO_EXIF = make_exif(
    {0x9003: "2024:05:04 10:30:00", 0x9011: "+02:00"}, {1: "N", 2: (51, 30, 0), 3: "W", 4: (0, 6, 0)}
)


def get_private_page(report, **headers):
    """Return the HTML of the report's private page, with non-breaking spaces replaced by spaces."""
    return Client().get(report.get_absolute_url(), headers=headers).text.replace("\xa0", " ")


def test_report_has_citizen_priority_and_is_idempotent_by_token():
    photo = make_unique_photo()
    links = {post_report(photo, token=IDEMPOTENCY_TOKEN).json()["link"] for _ in range(2)}
    assert links == {Report.objects.get().get_absolute_url()}
    assert Job.objects.filter_queued().first().priority == Priority.CITIZEN
    for token in ("", "", "1", "1"):  # A guessable token must not return another report's private link.
        links.add(post_report(photo, token=token).json()["link"])
    assert len(links) == 5


def test_exif_time_and_location_override_form_for_old_photo(reviewer_client):
    report = create_measured_report(50, photo=make_unique_photo(exif=OLD_PHOTO_EXIF), latitude="", longitude="")
    submission = report.submission
    assert submission.taken_at == datetime(2024, 5, 4, 8, 30, tzinfo=UTC)
    assert (submission.latitude, submission.longitude, submission.place_source) == (51.5, -0.1, "photo")
    assert "old when it was sent" in reviewer_client.get(f"/review/{report.pk}/").text
    post_decision(reviewer_client, report)
    assert (len(get_map_features()), len(get_map_features(hours=0))) == (0, 1)


@pytest.mark.parametrize(
    ("fields", "utc", "source"),
    [
        ({"photo_time": "2025-01-02T10:00:00-05:00"}, "2025-01-02 15:00", "offset_tag"),
        ({"photo_time": "2025-01-02T10:00:00", "zone": "Europe/Madrid"}, "2025-01-02 09:00", "browser_zone"),
        ({"when": "earlier", "taken_at": "2025-07-02T10:00", "zone": "Europe/Madrid"}, "2025-07-02 08:00", "typed"),
        ({"answered_at": "2025-01-02T10:00:00.000Z"}, "2025-01-02 10:00", "just_taken"),
        ({"photo_time": "2999-01-01T00:00:00", "answered_at": "2025-01-02T10:00Z"}, "2025-01-02 10:00", "just_taken"),
    ],
)
def test_capture_time_of_resized_photo_comes_from_form_fields(fields, utc, source):
    submission = create_report(**fields).submission
    assert (f"{submission.taken_at:%Y-%m-%d %H:%M}", submission.time_source) == (utc, source)


def test_missing_time_and_location_are_requested_after_submission_without_javascript(reviewer_client):
    link = post_report(accept="text/html")["Location"]
    report, client = Report.objects.get(), Client(enforce_csrf_checks=True)
    assert report.submission.taken_at is None
    assert "When was the photo taken?" in get_private_page(report)
    assert "taken then" in client.post(link, {"when": "earlier", "taken_at": "2999-01-01T00:00"}).text
    client.post(link, {"when": "now", "whereabouts": "40.4168, -3.7038"})
    assert (get_reading(report).latitude, get_reading(report).taken_at) == (40.4168, report.submission.created_at)
    assert "When was the photo taken?" not in get_private_page(report)
    post_decision(reviewer_client, report)
    assert client.post(link, {"whereabouts": "10.0, 10.0", "estimate": "chest"}).status_code == 422
    assert (get_reading(report).latitude, get_map_features()[0]["depth_from"]) == (40.4168, "unknown")


def test_report_without_depth_asks_for_reporter_estimate(reviewer_client):
    report = create_measured_report()
    page = get_private_page(report)
    assert all(
        text in page for text in ("Thank you", "Flooding, depth unknown", "your own estimate", "Stay out of the water")
    )
    assert not re.search(
        "closer|retake|again|another photo|a fifth of the frame", page.partition("<main")[2], re.IGNORECASE
    )
    Client().post(report.get_absolute_url(), {"estimate": "knee"})
    assert "Your estimate: knee" in get_private_page(report)
    post_decision(reviewer_client, report)
    assert [(feature["depth_cm"], feature["depth_from"], feature["estimate"]) for feature in get_map_features()] == [
        (None, "reporter", "knee")
    ]
    assert "Reporter's estimate: knee" in Client().get("/map/list/").text


def test_private_page_shows_review_status_in_spanish_and_feet(reviewer_client):
    report = create_measured_report(46, note="<b>Hola</b>")
    assert "46 cm" in get_private_page(report)
    assert "&lt;b&gt;Hola" in get_private_page(report)
    post_decision(reviewer_client, report, reject="duplicate", comment="only for staff")
    page = get_private_page(report, **{"Accept-Language": "es-MX"})
    assert "Ya se había avisado de esto" in page
    assert "only for staff" not in page
    assert "46 cm" not in page
    post_decision(reviewer_client, report)
    client = Client()
    assert client.get("/report/choose/?units=ft&language=es&next=//example.org")["Location"] == "/report/"
    assert "1\xa0pie\xa06\xa0pulg." in client.get(report.get_absolute_url()).text
    assert "40.41678" in reviewer_client.get(f"/review/{report.pk}/", headers={"Accept-Language": "es"}).text


@pytest.mark.parametrize(
    ("depth_cm", "expected"), [(0, "0 in"), (15, "6 in"), (30, "1 ft"), (60.5, "2 ft"), (100, "3 ft 3 in")]
)
def test_depth_is_formatted_in_feet_and_inches(depth_cm, expected):
    assert format_length(depth_cm, "ft").split() == expected.split()


def test_every_public_string_is_translated_and_compiled():
    catalog_path = ROOT / "webapp" / "locale" / "es" / "LC_MESSAGES" / "django.po"
    spanish, compiled = (
        {entry.msgid: entry.msgstr_plural or entry.msgstr for entry in entries}
        for entries in (polib.pofile(catalog_path), polib.mofile(catalog_path.with_suffix(".mo")))
    )
    assert spanish == compiled
    sources = [templatize(path.read_text()) for path in (ROOT / "templates").rglob("*.html")]
    sources += [path.read_text() for path in (ROOT / "webapp").rglob("*.py")]
    call_pattern = re.compile(r"""\b(?:n?gettext|_)\(u?(["'])(.+?)\1[),]""")
    source_strings = {text for source in sources for _, text in call_pattern.findall(source)}
    assert source_strings == set(spanish)


@pytest.mark.django_db(transaction=True)
def test_deleting_report_removes_rows_files_and_database_residue(reviewer_client):
    report, other = create_measured_report(50, note="a note that must vanish", exact="true"), create_measured_report(20)
    post_decision(reviewer_client, report, value="60")
    post_decision(reviewer_client, report, value="70")
    media, image_url = report.submission.photo, get_map_features()[0]["picture"]
    file_names = [media.original.name, media.working_copy.name, media.thumbnail.name]
    assert Client().get(image_url).status_code == 200
    assert "is deleted" in Client().post(report.get_absolute_url(), {"delete": ""}).text
    assert not any(map(default_storage.exists, file_names))
    assert list(Submission.objects.all()) == [other.submission]
    assert [Client().get(url).status_code for url in (image_url, report.get_absolute_url())] == [404, 404]
    assert not any(b"must vanish" in path.read_bytes() for path in settings.DATA.glob("tests.sqlite3*"))


def test_worker_stores_no_copies_for_deleted_report():
    report = create_report()
    media = report.submission.photo
    photo = load_stored_photo(media.original.name)
    Client().post(report.get_absolute_url(), {"delete": ""})
    store_image_copies(media, photo)
    assert not list(settings.MEDIA_ROOT.rglob(f"*{report.pk}*"))


def test_invalid_file_shows_error_and_preserves_form_input():
    response = post_report(b"%PDF-1.7", accept="text/html", note="by the school")
    assert response.status_code == 422
    assert "This is a PDF" in response.text
    assert "by the school" in response.text
    assert post_report(**LOCATION_FIELDS | {"latitude": "nan"}).status_code == 422
    assert not Submission.objects.exists()


def create_device_client():
    """Return a client that has its own device cookie."""
    client = Client()
    client.get("/report/")
    return client


def test_rate_limits_apply_per_device_and_per_ip_address():
    Options.objects.create(reports_a_device=2, reports_an_address=6)
    limited_client = create_device_client()
    assert [post_report(client=limited_client).status_code for _ in range(10)] == [201] * 2 + [429] * 8
    assert [post_report().status_code for _ in range(3)] == [201, 201, 429]  # with no cookie
    assert [post_report(client=create_device_client()).status_code for _ in range(3)] == [201, 201, 429]
    assert int(post_report(client=create_device_client())["Retry-After"]) <= 60
    assert post_report(client=create_device_client(), address="192.0.2.2").status_code == 201
    RateLimitCounter.objects.filter(expires_at__lt=timezone.now() + timedelta(minutes=1)).update(
        expires_at=timezone.now()
    )
    assert [post_report(client=client).status_code for client in (create_device_client(), limited_client)] == [201, 429]
    assert [post_report(address=f"2001:db8::{index}").status_code for index in range(3)] == [201, 201, 429]


@given(st.floats(-85, 85), st.floats(-180, 180))
def test_coarse_location_is_center_of_500_m_grid_cell(latitude, longitude):
    y, x = snap_to_grid(latitude, longitude)
    longitude_offset = (x - longitude + 180) % 360 - 180
    assert 111_200 * hypot(y - latitude, longitude_offset * cos(radians(y))) < 400
    assert {snap_to_grid(y + offset, x + offset) for offset in (-0.002, 0, 0.002)} == {(y, x)}
