"""Tests for batch uploads: kind detection, progress, cancellation and job priority."""

import pytest

from tasks.dispatch import run_job
from tests.factories.common import SAMPLE, SAMPLES
from tests.factories.gauge import E_TYPE
from tests.factories.meter import DRUMS
from tests.factories.plane import BOARD
from tests.factories.reports import create_report, make_unique_photo
from tests.factories.sites import (
    JSON_CONTENT_TYPE,
    get_json,
    make_gauge_showing,
    post_photo,
    run_jobs_with_observations,
)
from webapp.jobs.models import Job
from webapp.jobs.queue import claim_next_job
from webapp.submissions.models import Reading, Submission


@pytest.fixture
def create_batch(analyst_client):
    """Return a function that creates a batch and returns its API URL."""
    return lambda **fields: "/api/batches/{id}".format_map(
        get_json(analyst_client.post("/api/batches", {"name": "May"} | fields, JSON_CONTENT_TYPE))
    )


def get_progress_counts(client, batch_url):
    """Return the batch's nonzero progress counters by name."""
    return {name: count for name, count in get_json(client.get(batch_url))["progress"].items() if count}


def test_batch_detects_kinds_deduplicates_and_isolates_invalid_files(
    analyst_client, create_batch, run_jobs, unknown_kind_photo
):
    photos = {
        "gauge": E_TYPE,
        "meter": DRUMS,
        "flood": SAMPLE,
        "plane": BOARD,
        "tank": SAMPLES / "../tank/aquarium.jpg",
    }
    files = {f"{kind}.jpg": path.read_bytes() for kind, path in photos.items()} | {"unknown.jpg": unknown_kind_photo}
    files |= {"copy/gauge.jpg": E_TYPE.read_bytes(), "notes.txt": b"notes", "half.jpg": SAMPLE.read_bytes()[:20000]}
    url = create_batch()
    for path, content in [*files.items()] * 2:
        get_json(post_photo(analyst_client, content=content, url=f"{url}/files", path=path))
    run_jobs()
    assert dict(Reading.objects.values_list("submission__path", "kind")) == {
        f"{kind}.jpg": kind for kind in (*photos, "unknown")
    }
    counts = get_progress_counts(analyst_client, url)
    assert [counts[name] for name in ("files", "done", "duplicates", "unusable", "failed")] == [9, 6, 1, 1, 1]
    page = analyst_client.get(url.removeprefix("/api") + "/progress/").text
    assert "cut short" in page
    assert "notes.txt" in page

    unknown = Submission.objects.get(path="unknown.jpg")
    assert "does not seem to show" in analyst_client.get(unknown.get_absolute_url()).text
    get_json(analyst_client.post(f"/api/photos/{unknown.pk}/again", {"kind": "meter"}, JSON_CONTENT_TYPE))
    run_jobs()
    assert Reading.objects.get(pk=unknown.pk).kind == "meter"


def test_cancelled_batch_keeps_photos_and_resumes_on_retry(analyst_client, create_batch):
    url = create_batch(kind="gauge")
    for name in "abc":
        post_photo(analyst_client, f"{name}.jpg", url=f"{url}/files")
    run_job(claim_next_job("worker"), None)
    analyst_client.post(f"{url}/cancel")
    assert claim_next_job("worker") is None
    assert post_photo(analyst_client, url=f"{url}/files").status_code == 409
    assert get_progress_counts(analyst_client, url)["cancelled"] == 3
    for _ in range(2):
        analyst_client.post(f"{url}/retry")
    assert Job.objects.filter_queued().count() == 3
    run_jobs_with_observations(gauge=make_gauge_showing(0.4))
    assert get_progress_counts(analyst_client, url)["done"] == 3


def test_citizen_report_is_claimed_before_queued_batch_jobs(analyst_client, create_batch):
    url = create_batch()
    for index in range(5):
        post_photo(analyst_client, f"{index}.jpg", make_unique_photo(), url=f"{url}/files")
    claim_next_job("worker")
    report = create_report()
    assert Job.objects.get(pk=claim_next_job("worker").job_id).submission == report.submission
