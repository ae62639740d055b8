"""Tests for the review and study data migrations, on rows in the previous release's format."""

from importlib import import_module

import pytest
from django.apps import apps
from django.db import transaction

from tests.factories.reports import FACE_BOX, create_measured_report, get_reading
from tests.factories.review import ADDED_BLUR, get_desk_fields
from webapp.review.decisions import record_decision
from webapp.studies.models import Study

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    ("decision", "fields", "expected"),
    [
        ("accepted", {"shows_picture": True, "blurs": [ADDED_BLUR]}, ([ADDED_BLUR], "on")),
        ("accepted", {"shows_picture": True, "blurs": []}, ([], "on")),
        ("accepted", {"blurs": [FACE_BOX, ADDED_BLUR]}, ([FACE_BOX, ADDED_BLUR], "")),
        ("accepted", {}, ([FACE_BOX], "")),
        ("rejected", {"reason": "private"}, ([FACE_BOX], "")),
    ],
)
def test_stored_review_reopens_with_its_image_settings(reviewer_client, decision, fields, expected):
    report = create_measured_report(50)
    with transaction.atomic():
        record_decision(get_reading(report), reviewer_client.user, decision, **fields)
    import_module("webapp.review.migrations.0006_fill_picture_settings").fill_picture_settings(apps, None)
    desk_fields = get_desk_fields(reviewer_client, report)
    assert (desk_fields["blurs"], desk_fields["picture"]) == expected


def test_participants_who_finished_study_are_unblinded(reviewer_client, create_user_client):
    report, study = create_measured_report(50), Study.objects.create(name="Spring", owner=reviewer_client.user)
    study.people.set([reviewer_client.user, create_user_client("unfinished", "reviewer").user])
    study.photos.add(report.submission)
    study.labels.create(submission=report.submission, person=reviewer_client.user)
    import_module("webapp.studies.migrations.0003_fill_unblinded_people").fill_unblinded_people(apps, None)
    assert list(study.unblinded_people.all()) == [reviewer_client.user]
