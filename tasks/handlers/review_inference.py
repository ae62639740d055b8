"""Job handlers that run model inference for the review of citizens' reports."""

from typing import cast

from django.db import transaction

from ml.geometry import Box
from ml.pipeline import Pipeline
from tasks.local_files import load_stored_photo
from webapp.jobs.models import Job
from webapp.jobs.queue import Claim
from webapp.submissions.models import Submission
from webapp.submissions.readings import lock_reading


def detect_blur_regions(job: Job, claim: Claim, pipeline: Pipeline) -> None:
    """Detect the regions of a report's photo that must be blurred, and store them as the job's result."""
    media = cast(Submission, job.submission).photo
    photo = load_stored_photo((media.working_copy or media.original).name)
    regions = pipeline.load_flood_observer().find_private_regions(photo)
    with transaction.atomic():
        reading = lock_reading(media.submission_id)
        if claim.finish_job([[round(coordinate, 4) for coordinate in region] for region in regions]) and reading.review:
            reading.review.apply_screening()


def measure_boxed_vehicle(job: Job, claim: Claim, pipeline: Pipeline) -> None:
    """Measure the vehicle in the reviewer's bounding box (`job.tap`), and store it as the job's result."""
    photo = load_stored_photo(cast(Submission, job.submission).photo.original.name)
    claim.finish_job(pipeline.load_flood_observer().observe_box(photo, Box(*job.tap or ())).model_dump(mode="json"))
