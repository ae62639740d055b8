"""Tests for unlabeled photos, relabeling, and renaming and deleting studies."""

import pytest

from tests.factories.reports import create_measured_report
from webapp.studies.models import Label, Study
from webapp.submissions.models import Reading

pytestmark = pytest.mark.django_db


def create_study(owner, *participants):
    """Create a study of citizen reports for the given clients and return its URL."""
    people = [client.user.pk for client in (owner, *participants)]
    return owner.post("/studies/new/", {"name": "Spring", "source": "citizens", "count": 9, "people": people})[
        "Location"
    ]


def post_label(client, url, report, **fields):
    return client.post(f"{url}label/", {"photo": report.pk, "reference": "sedan", **fields}, follow=True)


def test_a_photo_that_nobody_could_label_stays_in_the_results(reviewer_client):
    unclear, dry = create_measured_report(50), create_measured_report(5)
    url = create_study(reviewer_client)
    post_label(reviewer_client, url, unclear, unclear=1)
    post_label(reviewer_client, url, dry, depth=0)
    response = reviewer_client.get(url)
    assert [(row["pk"], row["mean"], row["model"]) for row in response.context["rows"]] == [
        (dry.pk, 0, 5),
        (unclear.pk, None, 50),
    ]
    assert "1 of 2 photos, left out" in response.text


@pytest.mark.parametrize("results_path", ["", "labels.csv"])
def test_the_last_label_can_be_redone_until_the_results_are_seen(reviewer_client, results_path):
    report = create_measured_report(50)
    url = create_study(reviewer_client)
    page = post_label(reviewer_client, url, report, depth=10).text
    assert ("Redo the last" in page, "Agreement" in page) == (True, False)
    assert reviewer_client.get(f"{url}label/?back").context["submission"].pk == report.pk
    post_label(reviewer_client, url, report, depth=45)
    reviewer_client.get(url + results_path)
    post_label(reviewer_client, url, report, depth=50)
    assert reviewer_client.get(url).context["rows"][0]["mean"] == 45


def test_the_owner_but_not_a_participant_can_rename_and_delete_a_study(reviewer_client, create_user_client):
    report, participant = create_measured_report(50), create_user_client("participant", "reviewer")
    url = create_study(reviewer_client, participant)
    post_label(participant, url, report, depth=10)
    assert [participant.post(url + path, {"name": "X"}).status_code for path in ("rename/", "delete/")] == [404, 404]
    assert "was not renamed" in reviewer_client.post(f"{url}rename/", {"name": " "}, follow=True).text
    reviewer_client.post(f"{url}rename/", {"name": "Autumn"})
    assert Study.objects.get().name == "Autumn"
    reviewer_client.post(f"{url}delete/")
    assert (Study.objects.count(), Label.objects.count(), Reading.objects.count()) == (0, 0, 1)
