"""Tests for the job queue: priorities, leases, retries and worker wake-ups."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from tasks import job_recovery
from tasks.dispatch import run_job
from tests.factories.common import SAMPLE, encode_image
from webapp.jobs.models import Job, Priority, Worker
from webapp.jobs.queue import claim_next_job, enqueue_job
from webapp.submissions.models import Reading, Run, Submission


@pytest.fixture
def wake_messages(monkeypatch):
    """Return a list that collects the wake-up messages sent to the broker."""
    messages = []
    monkeypatch.setattr("webapp.jobs.broker.app.send_task", messages.append)
    return messages


@pytest.fixture
def submission(upload_photo, wake_messages):
    upload_photo(SAMPLE.read_bytes())
    return Submission.objects.get()


def expire_leases():
    """Expire every job's lease and run the maintenance pass that recovers such jobs."""
    Job.objects.update(lease_until=timezone.now() - timedelta(seconds=1))
    job_recovery.run_maintenance()


def test_upload_wakes_worker_only_if_idle(upload_photo, wake_messages, django_capture_on_commit_callbacks):
    Worker.objects.create(name="only", seen_at=timezone.now(), versions={})
    for index in range(3):
        with django_capture_on_commit_callbacks(execute=True):
            upload_photo(encode_image() + bytes(index))
        claim_next_job("only")
    assert len(wake_messages) == 1


def test_jobs_are_claimed_by_priority_then_age(submission):
    first = Job.objects.get()
    bulk, second, citizen = (
        enqueue_job(submission, priority) for priority in (Priority.BULK, Priority.NORMAL, Priority.CITIZEN)
    )
    assert [claim_next_job("worker").job_id for _ in range(4)] == [citizen.pk, first.pk, second.pk, bulk.pk]
    assert claim_next_job("worker") is None


@pytest.mark.django_db(transaction=True)
def test_concurrent_workers_never_claim_same_job(submission):
    for _ in range(59):
        enqueue_job(submission, Priority.BULK)

    def claim_all(worker_name):
        claimed_ids = [claim.job_id for claim in iter(lambda: claim_next_job(worker_name), None)]
        connection.close()
        return claimed_ids

    with ThreadPoolExecutor(4) as pool:
        claimed_ids = [job_id for job_ids in pool.map(claim_all, "abcd") for job_id in job_ids]
    assert sorted(claimed_ids) == sorted(Job.objects.values_list("pk", flat=True))


def test_renewed_lease_is_not_recovered(submission):
    claim = claim_next_job("worker")
    Job.objects.update(lease_until=timezone.now() - timedelta(seconds=1))
    assert claim.renew_lease()
    job_recovery.run_maintenance()
    assert Job.objects.get().state == "running"


def test_worker_with_expired_claim_writes_nothing(submission, pipeline):
    expired_claim = claim_next_job("slow")
    expire_leases()
    current_claim = claim_next_job("quick")
    run_job(expired_claim, pipeline)
    assert not Run.objects.exists()
    for _ in range(2):
        run_job(current_claim, pipeline)
    assert Reading.objects.get().run == Run.objects.get()


def test_three_expired_claims_fail_job_with_reason(submission, analyst_client):
    for _ in range(3):
        assert claim_next_job("doomed")
        expire_leases()
    assert claim_next_job("worker") is None
    assert "interrupted 3 times" in analyst_client.get(submission.get_absolute_url()).text


def test_transient_error_is_retried(submission, pipeline):
    run_job(claim_next_job("worker"), None)
    run_job(claim_next_job("worker"), pipeline)
    assert (Job.objects.get().attempt, Run.objects.count()) == (2, 1)


def test_truncated_jpeg_fails_without_retry_and_shows_reason(upload_photo, analyst_client, pipeline):
    url = upload_photo(SAMPLE.read_bytes()[:20000]).url
    run_job(claim_next_job("worker"), pipeline)
    assert (Job.objects.get().state, Job.objects.get().attempt) == ("failed", 1)
    assert "cut short" in analyst_client.get(url).text


def test_maintenance_wakes_idle_worker_after_lost_message(upload_photo, wake_messages):
    for _ in range(3):
        upload_photo(encode_image())
    job_recovery.run_maintenance()
    assert not wake_messages
    Worker.objects.create(name="idle", seen_at=timezone.now(), versions={})
    job_recovery.run_maintenance()
    assert len(wake_messages) == 1
