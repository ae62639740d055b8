"""Tests that no priority class starves under load and that interactive jobs have a bounded wait."""

from collections import Counter
from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from tasks.job_recovery import run_maintenance
from tests.factories.alerts import add_rule
from tests.factories.reports import create_report
from tests.factories.sites import create_site, format_hours_ago, get_json, post_photo
from webapp.jobs.models import Job, Priority, Worker
from webapp.jobs.queue import claim_next_job, enqueue_job, expedite_jobs
from webapp.jobs.scheduling import WEIGHTS, estimate_jobs_ahead

pytestmark = pytest.mark.django_db
BACKGROUND_CLASSES = (Priority.CITIZEN, Priority.NORMAL, Priority.SCREENING, Priority.BULK, Priority.RECORDING)


def create_backlog(priorities, job_count=200):
    Job.objects.bulk_create(Job(priority=priority) for priority in priorities for _ in range(job_count))


def claim_job():
    return Job.objects.get(pk=claim_next_job("worker").job_id)


def count_claims_before(job):
    return next(index for index, claimed in enumerate(iter(claim_job, None)) if claimed == job)


def post_frame(client, site, hours_ago=0):
    return Job.objects.get(
        submission=get_json(post_photo(client, site=site, taken_at=format_hours_ago(hours_ago)))["id"]
    )


def add_monitored_site(client, name="Weir"):
    """Create a gauge site that has an alert rule and return its ID."""
    site = create_site(client, name)
    add_rule(client, "above", site_id=site, threshold=0.5)
    return site


def test_every_priority_class_gets_its_fraction_of_claims():
    create_backlog(Priority, 40)
    assert Counter(claim_job().priority for _ in range(sum(WEIGHTS.values()))) == WEIGHTS


@pytest.mark.slow
def test_an_edit_and_a_monitored_frame_wait_for_at_most_three_jobs(analyst_client):
    site = add_monitored_site(analyst_client)
    create_backlog(BACKGROUND_CLASSES)
    for gap in range(12):
        for _ in range(gap):
            claim_job()
        expected_jobs = {post_frame(analyst_client, site), enqueue_job(None, Priority.URGENT, task=Job.Task.BOX)}
        assert expected_jobs <= {claim_job() for _ in range(4)}


def test_an_edit_does_not_wait_for_the_screening_of_reports():
    for _ in range(8):
        report = create_report()
    assert count_claims_before(enqueue_job(report.submission, Priority.URGENT, task=Job.Task.BOX)) <= 1


def test_a_continuous_stream_of_edits_does_not_starve_a_batch():
    batch_job, claimed_jobs = enqueue_job(None, Priority.BULK), []
    for _ in range(20):
        enqueue_job(None, Priority.URGENT)
        claimed_jobs.append(claim_job())
    assert batch_job in claimed_jobs


def test_one_cameras_backlog_does_not_delay_another_camera(analyst_client):
    busy_site, other_site = (add_monitored_site(analyst_client, name) for name in ("Busy", "Other"))
    backlog = [post_frame(analyst_client, busy_site) for _ in range(4)]
    frame = post_frame(analyst_client, other_site)
    assert [claim_job() for _ in range(5)] == [backlog[0], frame, *backlog[1:]]


def test_only_a_photo_that_can_raise_an_alert_is_monitored(analyst_client):
    site = add_monitored_site(analyst_client)
    jobs = [
        post_frame(analyst_client, site),
        post_frame(analyst_client, site, 30),
        post_frame(analyst_client, create_site(analyst_client, "B")),
    ]
    assert [job.priority for job in jobs] == [Priority.MONITORED, Priority.NORMAL, Priority.NORMAL]


def test_a_report_that_a_reviewer_opens_is_measured_and_screened_next():
    *_, report = (create_report() for _ in range(6))
    expedite_jobs(report.submission)
    assert set(report.submission.jobs.all()) <= {claim_job() for _ in range(3)}


@pytest.mark.parametrize("priority", [Priority.URGENT, Priority.NORMAL, Priority.BULK])
def test_the_queue_position_estimate_follows_the_schedule(priority):
    create_backlog([Priority.CITIZEN])
    create_backlog([priority], 5)
    job = enqueue_job(None, priority)
    assert estimate_jobs_ahead(job) == pytest.approx(count_claims_before(job), abs=4)


def test_dead_worker_job_is_requeued_after_clock_steps_back():
    job = enqueue_job(None, Priority.NORMAL)
    for _ in range(4):  # more than the attempt limit, which must not apply
        claim_next_job("dead")
        Worker.objects.create(name="dead", seen_at=timezone.now() + timedelta(hours=2), versions={})
        Job.objects.update(lease_until=F("lease_until") + timedelta(hours=2))
        run_maintenance()
        assert not Worker.objects.exists()
    assert claim_job() == job


def test_a_lease_that_is_renewed_after_the_clock_steps_back_is_kept():
    enqueue_job(None, Priority.NORMAL)
    claim = claim_next_job("alive")
    Job.objects.update(lease_until=F("lease_until") + timedelta(hours=2))
    claim.renew_lease()
    run_maintenance()
    assert claim.finish_job()
