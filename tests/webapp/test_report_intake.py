"""Tests for typed coordinates, discarded uploads and the rate limiter's clock."""

from datetime import timedelta

import pytest
from django.conf import settings
from django.db.models import F
from django.test import Client

from tests.factories.reports import create_report, make_unique_photo, post_report
from webapp.core.models import RateLimitCounter
from webapp.options.models import Options
from webapp.reports.models import Report
from webapp.reports.views import submit

pytestmark = pytest.mark.django_db
DISCARD_KEY = "a discard key of some length"


def post_discard(discard_key=DISCARD_KEY):
    return Client(enforce_csrf_checks=True).post("/report/discard/", {"discard_key": discard_key}).status_code


def get_position(whereabouts):
    """Submit a report whose only location is the text `whereabouts` and return its (latitude, longitude)."""
    submission = create_report(latitude="", longitude="", whereabouts=whereabouts).submission
    return submission.latitude, submission.longitude


@pytest.mark.parametrize(
    "text",
    [
        "39,4699, -0,3763",
        "39,4699 -0,3763",
        "39,4699;-0,3763",
        "39,4699,-0,3763",
        "(39.4699°, \N{MINUS SIGN}0.3763°)",
        "39,4699 N, 0,3763 O",
        "39°28'11.6\"N 0°22'34.7\"W",
    ],
)
def test_typed_coordinates_are_parsed(text):
    assert get_position(text) == pytest.approx((39.4699, -0.3763), abs=2e-5)


@pytest.mark.parametrize("text", ["39,46", "12, 14", "12,14,16", "Calle 9, 14,5", "5 N 12 W", "95,5 10,5"])
def test_other_text_is_a_street_name(text):
    assert get_position(text) == (None, None)


def test_discard_after_upload_erases_only_that_report():
    report, other_report = create_report(discard_key=DISCARD_KEY), create_report()
    assert [post_discard(key) for key in ("", "short", "another key of some length")] == [422, 422, 204]
    assert Report.objects.count() == 2
    assert [post_discard(), post_discard()] == [204, 204]
    assert list(Report.objects.all()) == [other_report]
    assert not list(settings.MEDIA_ROOT.rglob(f"*{report.pk}*"))


def test_upload_after_discard_is_refused():
    post_discard()
    assert post_report(discard_key=DISCARD_KEY).status_code == 410
    assert not Report.objects.exists()


def test_discard_during_upload_erases_the_report(monkeypatch):
    ingest = submit.ingest_photo

    def ingest_after_discard(*arguments, **options):
        post_discard()
        return ingest(*arguments, **options)

    monkeypatch.setattr(submit, "ingest_photo", ingest_after_discard)
    assert post_report(discard_key=DISCARD_KEY).status_code == 410
    assert not Report.objects.exists()


def test_retry_of_an_upload_with_a_discard_key_is_stored_once():
    photo = make_unique_photo()
    assert create_report(photo, token=DISCARD_KEY, discard_key=DISCARD_KEY) == create_report(
        photo, token=DISCARD_KEY, discard_key=DISCARD_KEY
    )


def test_rate_limit_recovers_when_the_clock_steps_back():
    Options.objects.create(reports_an_address=1)
    assert [post_report().status_code for _ in range(2)] == [201, 429]
    RateLimitCounter.objects.update(expires_at=F("expires_at") + timedelta(hours=2))
    assert post_report().status_code == 201
    assert int(post_report()["Retry-After"]) <= 60
