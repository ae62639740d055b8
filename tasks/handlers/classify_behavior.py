"""Job handlers that train a tank's behavior classifier, and reclassify recordings that are already tracked."""

from typing import cast

from django.db import transaction

from ml.pipeline import Pipeline
from ml.tank import classifier_training
from ml.tank.schema import TankObservation
from ml.tank.solve import solve
from tasks.handlers.measure_photo import store_run
from webapp.jobs.models import Job
from webapp.jobs.queue import Claim
from webapp.submissions.models import Submission
from webapp.tanks.baselines import get_classification_settings, load_labeled_recordings, reclassify_recordings
from webapp.tanks.models import Training


def classify_behavior(job: Job, claim: Claim, _: Pipeline) -> None:
    """Reclassify a recording with its tank's current baseline or classifier. Store a run if the result changed."""
    recording = cast(Submission, job.submission)
    run = recording.runs.latest("job")
    observation = TankObservation.model_validate(run.observation)
    measurement = solve(observation, get_classification_settings(recording, observation))
    with transaction.atomic():
        if claim.finish_job() and measurement.model_dump(mode="json") != run.measurement:
            store_run(job, observation, measurement, run.seconds)


def train_site_classifier(job: Job, claim: Claim, _: Pipeline) -> None:
    """Train the site's classifier on its labeled recordings, and queue them all for reclassification."""
    training = Training.objects.get(job=job)
    classifier, report = classifier_training.train_classifier(*load_labeled_recordings(training.site))
    with transaction.atomic():
        if claim.finish_job():
            Training.objects.filter(pk=training.pk).update(classifier=classifier.model_dump(mode="json"), report=report)
            reclassify_recordings(training.site)
