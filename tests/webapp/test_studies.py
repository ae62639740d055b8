"""Tests for blind labeling studies and inter-rater agreement."""

import pytest

from tests.factories.reports import create_measured_report, get_reading, read_body
from webapp.studies.agreement import compute_krippendorff_alpha
from webapp.studies.models import Study

pytestmark = pytest.mark.django_db


def post_study(client, *participants):
    """Create a study of citizen reports for `participants` (clients) and return the response."""
    return client.post(
        "/studies/new/",
        {
            "name": "Spring",
            "source": "citizens",
            "count": 9,
            "people": [participant.user.pk for participant in participants],
        },
    )


def label_all(client, url, depths):
    """Label every remaining photo of the study at `url`; `depths` maps submission IDs to centimeters."""
    while (page := client.get(f"{url}label/")).status_code == 200:
        submission_id = page.context["submission"].pk
        client.post(f"{url}label/", {"photo": submission_id, "reference": "sedan", "depth": depths[submission_id]})


def test_agreement_is_hidden_until_participant_finishes_labeling(reviewer_client, create_user_client):
    other, reports = create_user_client("other", "reviewer"), [create_measured_report(137), create_measured_report(20)]
    url = post_study(reviewer_client, reviewer_client, other)["Location"]
    label_all(reviewer_client, url, {reports[0].pk: 130, reports[1].pk: 24})
    unfinished_response = other.get(url)
    assert "reviewer: 2 of 2" in unfinished_response.text
    assert "rows" not in unfinished_response.context
    assert other.get(f"{url}labels.csv").status_code == 404
    assert other.post(f"{url}label/", {"photo": reports[0].pk}).status_code == 422
    label_all(other, url, {reports[0].pk: 140, reports[1].pk: 22})
    results = other.get(url).context
    assert (results["mean_difference_cm"], results["model_difference_cm"], results["body_agreement_percent"]) == (
        6,
        2.5,
        100,
    )
    assert read_body(other.get(f"{url}labels.csv")).count(b"sedan") == 4
    # Labels are locked once the results have been viewed.
    other.post(f"{url}label/", {"photo": reports[0].pk, "reference": "sedan", "depth": 130})
    assert (other.get(url).context["mean_difference_cm"], get_reading(reports[0]).decision) == (6, "")


def test_labeling_page_hides_model_result(reviewer_client):
    report = create_measured_report(137)
    page = reviewer_client.get(f"{post_study(reviewer_client, reviewer_client)['Location']}label/")
    assert page.context["submission"].pk == report.pk
    assert "137 cm" not in page.text
    assert 'id="draft"' not in page.text
    assert 'class="waterline' not in page.text


def test_participant_needs_access_to_all_study_photos(reviewer_client, create_user_client):
    create_measured_report(50)
    teammate = create_user_client("teammate", "analyst", team=reviewer_client.user.team)
    assert "teammate may not see all of those photos" in post_study(reviewer_client, teammate).text
    assert not Study.objects.exists()


def test_alpha_matches_krippendorff_published_example():
    units = [
        [1, 1, 1],
        [2, 2, 3, 2],
        [3, 3, 3, 3],
        [3, 3, 3, 3],
        [2, 2, 2, 2],
        [1, 2, 3, 4],
        [4, 4, 4, 4],
        [1, 1, 2, 1],
        [2, 2, 2, 2],
        [5, 5, 5],
        [1, 1],
        [3],
    ]
    assert compute_krippendorff_alpha(units) == pytest.approx(0.849, abs=0.001)
