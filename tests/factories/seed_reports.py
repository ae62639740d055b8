"""Seeds the database with many flood reports. Only rows are written: no photo is stored and no model runs."""

import uuid
from datetime import timedelta

import numpy as np
from django.db import transaction
from django.utils import timezone

from webapp.accounts.models import User
from webapp.jobs.models import Job, Priority
from webapp.reports.models import Report
from webapp.review.models import Review
from webapp.submissions.models import Media, Origin, Reading, Submission
from webapp.submissions.review_priority import compute_review_priority
from webapp.submissions.severity import compute_severity_level

CENTER = (39.45, -0.4)
POSITION_STD_DEG = 0.04
MAX_AGE_HOURS = 20


@transaction.atomic
def seed_reports(count: int, reviewer: User, accepted: float = 0.6) -> None:
    """Insert `count` reports, of which the fraction `accepted` is accepted by `reviewer`.

    All are within one day and one city, so the map's default view contains all of them.
    """
    rng, now = np.random.default_rng(7), timezone.now()
    cluster_centers = rng.normal(CENTER, POSITION_STD_DEG, (40, 2))
    coordinates = (
        cluster_centers[rng.integers(len(cluster_centers), size=count)]
        + rng.normal(0, POSITION_STD_DEG / 4, (count, 2))
    ).round(6)
    reports, reviews, readings = [], [], []
    for latitude, longitude in coordinates.tolist():
        taken_at = now - timedelta(hours=rng.uniform(0, MAX_AGE_HOURS))
        depth_cm = round(rng.gamma(1.6, 18), 1)
        decision_draw = rng.random()
        context = {"kind": "flood", "taken_at": taken_at, "latitude": latitude, "longitude": longitude}
        submission = Submission(origin=Origin.CITIZEN, idempotency_key=uuid.uuid4().hex, created_at=now, **context)
        report = Report(submission=submission, exact=rng.random() < 0.5)
        reading = Reading(
            submission=submission,
            listed_at=taken_at,
            status="measured",
            value=depth_cm,
            low=0.7 * depth_cm,
            high=depth_cm + 12,
            unit="cm",
            **context,
        )
        reading.shade, reading.urgency = (
            compute_severity_level(depth_cm, receded=False),
            compute_review_priority(reading, None),
        )
        if decision_draw < accepted or decision_draw > 1 - accepted * (1 - accepted) / 5:
            reading.published = decision_draw < accepted
            reading.decision = "accepted" if reading.published else "rejected"
            reading.review = Review(submission=submission, reviewer=reviewer, decision=reading.decision)
            reviews.append(reading.review)
        if reading.published:
            reading.public_latitude, reading.public_longitude = report.get_public_location() or (None, None)
        reports.append(report)
        readings.append(reading)
    submissions = Submission.objects.bulk_create(report.submission for report in reports)
    Media.objects.bulk_create(
        Media(submission=submission, sha256=submission.idempotency_key, width=1600, height=1200)
        for submission in submissions
    )
    Job.objects.bulk_create(
        Job(submission=submission, priority=Priority.CITIZEN, state=Job.State.DONE) for submission in submissions
    )
    Report.objects.bulk_create(reports)
    Review.objects.bulk_create(reviews)
    Reading.objects.bulk_create(readings)
