"""Derives a tank's baseline and classifier from its labeled recordings, and schedules reclassification."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any, cast

from django.db import transaction
from django.utils import timezone

from ml.errors import BadInputError
from ml.tank.alarm import compute_baseline, is_baseline_sufficient, select_labeled_windows
from ml.tank.behavior_features import FEATURES
from ml.tank.classifier_training import LabeledClip, validate_training_data
from ml.tank.schema import Recording, TankObservation
from ml.tank.site import Baseline, Classifier, LabeledRange, TankSite
from webapp.jobs.models import Job, Priority
from webapp.jobs.queue import enqueue_job
from webapp.sites.models import Site
from webapp.submissions.models import REJECTED, Submission
from webapp.submissions.reprocessing import enqueue_tracking
from webapp.tanks.models import Training


def get_tank_settings(recording: Submission) -> TankSite:
    """Return the recording's merged site settings and setup, or the default settings if it has neither."""
    return cast(TankSite, recording.get_settings() or TankSite())


def get_current_settings(site: Site) -> TankSite:
    """Return the site's settings in effect now, or the default settings if it has none."""
    return cast(TankSite, site.get_effective_settings(timezone.now()) or TankSite())


def get_classification_settings(submission: Submission, observation: TankObservation) -> TankSite:
    """Return the submission's settings, with the baseline and the classifier of its site added.

    The baseline comes from recordings with the same `measure` as this one or, failing that, the newest that has one.
    """
    settings, site, recording = get_tank_settings(submission), submission.site, observation.recording
    if site is None or recording is None:
        return settings
    labeled_recordings = [(recording, settings.ranges), *_iter_labeled_recordings(site, exclude=submission)]
    baseline = _find_first_baseline(labeled_recordings)
    return settings.model_copy(update={"baseline": baseline, "classifier": _load_classifier(site)})


def get_baseline_and_classifier(site: Site) -> dict[str, Baseline | Classifier | None]:
    """Return the site's "baseline" and "classifier". The baseline uses the most recent `measure` that yields one."""
    baseline = _find_first_baseline(list(_iter_labeled_recordings(site)))
    return {"baseline": baseline, "classifier": _load_classifier(site)}


def load_labeled_recordings(site: Site) -> tuple[list[LabeledClip], str]:
    """Return the training clips whose `measure` equals that of the newest labeled recording, and that `measure`."""
    labeled_recordings = list(_iter_labeled_recordings(site))
    measure = labeled_recordings[0][0].measure if labeled_recordings else ""
    comparable = (pair for pair in labeled_recordings if pair[0].measure == measure)
    return [
        LabeledClip(select_labeled_windows(*pair, "baseline", "normal"), select_labeled_windows(*pair, "abnormal"))
        for pair in comparable
    ], measure


def build_monitoring_context(site: Site) -> dict[str, Any]:
    """Return the template context for a site's baseline, its classifier and the state of its training."""
    clips, training_error, active_training = load_labeled_recordings(site)[0], None, _get_active_training(site)
    try:
        validate_training_data(clips)
    except BadInputError as error:
        training_error = str(error)
    baseline, settings = get_baseline_and_classifier(site)["baseline"], get_current_settings(site)
    weights = active_training.report["weights"] if active_training and active_training.report else {}
    return {
        "baseline": baseline if isinstance(baseline, Baseline) and is_baseline_sufficient(baseline, settings) else None,
        "training_error": training_error,
        "active_training": active_training,
        "weights": [(FEATURES[name][0], weight) for name, weight in weights.items()],
        "latest_training": site.trainings.select_related("job").order_by("pk").last(),
    }


@transaction.atomic
def update_setup(recording: Submission, changes: dict[str, Any]) -> None:
    """Merge `changes` into the recording's setup, and enqueue the jobs that they require.

    A change to `ranges` needs only reclassification; any other needs tracking again. Raises BadInputError, saving
    nothing, if the result is invalid.
    """
    recording.setup = previous_setup = Submission.objects.select_for_update().get(pk=recording.pk).setup
    recording.setup = previous_setup | changes
    recording.get_settings()
    recording.save(update_fields=["setup"])
    if any(previous_setup.get(name) != value for name, value in changes.items() if name != "ranges"):
        enqueue_tracking(recording)
    elif recording.setup != previous_setup:
        enqueue_classification(recording, Priority.URGENT)
        if recording.site:
            reclassify_recordings(recording.site, exclude=recording)


def enqueue_classification(recording: Submission, priority: Priority) -> None:
    """Enqueue a classification job, unless one of at least this priority is queued or tracking has not succeeded.

    A running tracking job classifies when it ends, and a failed one must remain the displayed outcome.
    """
    tracking_job = recording.jobs.filter(task=Job.Task.TRACK).order_by("pk").last()
    if (
        tracking_job
        and tracking_job.state == Job.State.DONE
        and not recording.jobs.filter_queued().filter(priority__lte=priority).exists()
    ):
        enqueue_job(recording, priority, task=Job.Task.JUDGE)


def reclassify_recordings(site: Site, exclude: Submission | None = None) -> None:
    """Enqueue classification of each tracked recording of `site`, optionally excluding one."""
    for recording in site.submission_set.filter(tracks__gt="").exclude(pk__in=[exclude.pk] if exclude else []):
        enqueue_classification(recording, Priority.BULK)


def _iter_labeled_recordings(
    site: Site, exclude: Submission | None = None
) -> Iterator[tuple[Recording, list[LabeledRange]]]:
    """Yield (recording, ranges) for the site's labeled recordings that are not rejected, newest first."""
    recordings = site.submission_set.filter(tracks__gt="", setup__has_key="ranges").exclude(
        pk__in=[exclude.pk] if exclude else []
    )
    columns = ("created_at", "reading__site", "reading__status", "reading__run__observation__recording", "setup")
    for _, site_pk, status, recording_data, setup in sorted(
        recordings.values_list(*columns), key=itemgetter(0), reverse=True
    ):
        if site_pk == site.pk and status != REJECTED and recording_data and setup["ranges"]:
            yield (
                Recording.model_validate(recording_data),
                [LabeledRange.model_validate(time_range) for time_range in setup["ranges"]],
            )


def _find_first_baseline(labeled_recordings: list[tuple[Recording, list[LabeledRange]]]) -> Baseline | None:
    """Return the baseline of the first `measure` in `labeled_recordings` that yields one, or None."""
    measures = dict.fromkeys(recording.measure for recording, _ in labeled_recordings)
    return next(filter(None, (_compute_site_baseline(labeled_recordings, measure) for measure in measures)), None)


def _compute_site_baseline(
    labeled_recordings: list[tuple[Recording, list[LabeledRange]]], measure: str
) -> Baseline | None:
    """Return the baseline of the "baseline" windows in the recordings with this `measure`, or None if too few."""
    return compute_baseline(
        [
            window
            for pair in labeled_recordings
            if pair[0].measure == measure
            for window in select_labeled_windows(*pair, "baseline")
        ],
        measure,
    )


def _get_active_training(site: Site) -> Training | None:
    """Return the latest training run that produced a classifier, or None if there is none or it is disabled."""
    latest = site.trainings.filter(classifier__isnull=False).order_by("pk").last()
    return latest if latest and latest.in_use else None


def _load_classifier(site: Site) -> Classifier | None:
    """Return the site's active classifier, or None."""
    training = _get_active_training(site)
    return Classifier.model_validate(training.classifier) if training else None
