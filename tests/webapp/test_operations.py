"""Tests for health checks, metrics, failure handling, retention and backups."""

import errno
import subprocess
import sys
import threading
from datetime import timedelta

import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import OperationalError, connection
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from tasks.dispatch import run_job
from tests.factories.gauge import E_TYPE_MARKS
from tests.factories.reports import create_measured_report, create_report, get_map_features, post_decision, read_body
from tests.factories.sites import (
    JSON_CONTENT_TYPE,
    StubPipeline,
    create_reading,
    create_site,
    format_hours_ago,
    get_json,
    make_gauge_showing,
    post_photo,
    run_jobs_with_observations,
)
from tests.harness.server import build_clean_environment
from webapp.accounts.models import Team
from webapp.jobs.models import Job
from webapp.jobs.queue import claim_next_job
from webapp.operations import database_dump
from webapp.operations.retention import apply_retention
from webapp.submissions.models import Media, Submission
from webapp.submissions.storage import walk_storage


class FailingPipeline:
    """Pipeline stub whose `run` raises each of `errors` in order; `cpu_pipeline` is its CPU fallback."""

    def __init__(self, *errors, cpu_pipeline=None):
        self.errors, self.cpu_fallback = list(errors), cpu_pipeline

    def run(self, *_):
        raise self.errors.pop(0)


@pytest.mark.slow
@pytest.mark.parametrize("public_url", ["", "https://floods.example.org"])
def test_deployment_check_reports_no_issues(tmp_path, public_url):
    command = [sys.executable, "-m", "webapp", "check", "--deploy", "--fail-level=WARNING"]
    environment = build_clean_environment(WATERLINE_DATA=tmp_path, WATERLINE_PUBLIC_URL=public_url)
    assert "no issues" in subprocess.check_output(command, env=environment, text=True)


def test_health_checks_accept_any_host_and_metrics_require_token(client, settings, analyst_client):
    post_photo(analyst_client)
    assert [client.get(url, headers={"Host": "10.0.0.7:8000"}).status_code for url in ("/healthz", "/readyz")] == [
        200
    ] * 2
    assert client.get("/metrics", headers={"Authorization": "Bearer "}).status_code == 401
    settings.METRICS_TOKEN = "scraper"
    text = client.get("/metrics", headers={"Authorization": "Bearer scraper"}).text
    samples_by_name = {family.name: family.samples for family in text_string_to_metric_families(text)}
    assert {sample.labels["priority"]: sample.value for sample in samples_by_name["waterline_jobs_waiting"]}[
        "normal"
    ] == 1
    assert any(sample.labels["route"] == "/api/photos" for sample in samples_by_name["waterline_request_seconds"])


def test_admin_can_retry_interrupted_job(analyst_client, create_user_client):
    post_photo(analyst_client, kind="gauge")
    while claim := claim_next_job("worker"):
        run_job(claim, None)
    assert analyst_client.post("/operations/", {"retry": "all"}).status_code == 403
    admin = create_user_client("operator", "admin")
    assert "Retry the 1 interrupted" in admin.get("/operations/").text
    admin.post("/operations/", {"retry": "all"})
    run_job(claim_next_job("worker"), None)
    run_jobs_with_observations(gauge=make_gauge_showing(0.4))
    assert Submission.objects.get().reading.value == 0.4


@pytest.mark.django_db(transaction=True)
def test_outage_does_not_count_toward_retry_limit(analyst_client, monkeypatch):
    monkeypatch.setattr("tasks.dispatch.REQUEUE_DELAY_SECONDS", 0)
    post_photo(analyst_client, kind="gauge")
    failing_pipeline = FailingPipeline(*[OperationalError(), OSError(errno.ENOSPC, "No space")] * 3)
    while failing_pipeline.errors:
        run_job(claim_next_job("worker"), failing_pipeline)
    run_jobs_with_observations(gauge=make_gauge_showing(0.4))
    assert Job.objects.get().state == "done"


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(
    ("error", "state"), [(OperationalError("too many SQL variables"), "failed"), (OSError(errno.ENOSPC, ""), "queued")]
)
def test_persistent_database_error_fails_job_but_full_disk_requeues_it(analyst_client, monkeypatch, error, state):
    monkeypatch.setattr("tasks.dispatch.REQUEUE_DELAY_SECONDS", 0)
    post_photo(analyst_client, kind="gauge")
    failing_pipeline = FailingPipeline(*[error] * 30)
    while failing_pipeline.errors and (claim := claim_next_job("worker")):
        run_job(claim, failing_pipeline)
    assert Job.objects.get().state == state


@pytest.mark.slow
def test_gpu_out_of_memory_falls_back_to_cpu(analyst_client):
    import torch

    post_photo(analyst_client, kind="gauge")
    oom_errors = [torch.OutOfMemoryError("CUDA out of memory."), RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")]
    run_job(
        claim_next_job("worker"), FailingPipeline(*oom_errors, cpu_pipeline=StubPipeline(gauge=make_gauge_showing(0.4)))
    )
    assert (Job.objects.get().attempt, Submission.objects.get().reading.value) == (1, 0.4)


def test_full_disk_returns_507_and_leaves_no_partial_file(analyst_client, monkeypatch):
    def raise_disk_full(descriptor, mode):
        raise OSError(errno.ENOSPC, "No space left on device")

    files_before = set(walk_storage())
    monkeypatch.setattr("django.core.files.storage.filesystem.os.fdopen", raise_disk_full)
    response = post_photo(analyst_client)
    assert (response.status_code, set(walk_storage()), Submission.objects.count()) == (507, files_before, 0)
    assert "disk is full" in response.json()["detail"]


def test_private_report_key_is_redacted_from_logs(client, db, caplog):
    report = create_report()
    client.post(report.get_absolute_url())
    assert "POST '/report/own/…/'" in caplog.text
    assert report.key not in caplog.text


def test_retention_deletes_old_images_and_reports_but_keeps_values_and_reference_photos(
    analyst_client, reviewer_client, settings
):
    site = create_site(analyst_client)
    old, reference, report = (
        create_reading(analyst_client, site, 0.4, format_hours_ago(1)),
        create_reading(analyst_client, site, 0.5, format_hours_ago(2)),
        create_measured_report(50),
    )
    marks = [mark | {"x": 5, "y": 10 * index} for index, mark in enumerate(E_TYPE_MARKS)]
    create_site(analyst_client, "Fixed", reference_photo=str(reference.pk), settings={"marks": marks})
    post_decision(reviewer_client, report)
    Submission.objects.update(created_at=timezone.now() - timedelta(days=31))
    recent, files = (
        create_reading(analyst_client, site, 0.6, format_hours_ago(0)),
        [media.original.name for media in Media.objects.all()],
    )
    orphan_file = default_storage.save(
        f"originals/{timezone.now() - timedelta(days=31):%Y/%m/%d}/{'1' * 32}.jpeg", ContentFile(b"x")
    )
    apply_retention()
    assert list(map(default_storage.exists, [*files, orphan_file])) == [True] * 5

    settings.KEEP_PHOTOS_DAYS = 30
    apply_retention()
    assert list(map(default_storage.exists, [*files, orphan_file])) == [False, True, False, True, False]
    assert [(feature["depth_cm"], feature["picture"]) for feature in get_map_features()] == [(50, None)]
    page = old.submission.get_absolute_url()
    assert "pictures were deleted" in analyst_client.get(page).text
    assert {
        analyst_client.get(page + file).status_code
        for file in ("original/", "photo.jpg", f"runs/{old.run_id}/overlay.jpg")
    } == {404}
    assert read_body(analyst_client.get("/results/overlays.zip"))
    assert (
        analyst_client.get(f"/review/{old.pk}/").status_code
        == reviewer_client.get(f"/review/{report.pk}/").status_code
        == 200
    )
    get_json(analyst_client.post(f"/api/photos/{old.pk}/again", {}, JSON_CONTENT_TYPE))
    run_jobs_with_observations()
    assert "pictures were deleted" in get_json(analyst_client.get(f"/api/photos/{old.pk}"))["failure"]

    settings.KEEP_REPORTS_DAYS = 30
    apply_retention()
    assert set(Submission.objects.values_list("pk", flat=True)) == {old.pk, reference.pk, recent.pk}


@pytest.mark.django_db(transaction=True)
def test_backup_is_consistent_snapshot_and_does_not_block_writers():
    def create_team():
        Team.objects.create(name="Meanwhile")
        connection.close()

    lines = database_dump.dump_database()
    next(lines)
    (writer := threading.Thread(target=create_team)).start()
    writer.join(10)
    assert not writer.is_alive()
    assert "Meanwhile" not in "".join(lines)
    assert "Meanwhile" in "".join(database_dump.dump_database())
