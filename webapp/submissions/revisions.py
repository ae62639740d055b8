"""Recomputes a result from its stored observation when its site's settings change."""

from typing import Any

from ml.errors import BadInputError
from ml.kinds import KINDS, apply_site
from ml.measurement import Measurement, SiteSettings, Status
from webapp.core.kind_registry import get_plugin
from webapp.jobs.models import Priority
from webapp.jobs.queue import enqueue_job
from webapp.submissions.models import Reading, Revision


def revise_reading(reading: Reading, *, source_changed: bool = False) -> None:
    """Set the `version` and `revision` of `reading` for the site's effective settings, without saving it.

    If the settings invalidate an unreviewed observation, enqueue a remeasurement. `source_changed` forces the
    recomputation, after the run or the review has changed.
    """
    submission, run, review = reading.submission, reading.run, reading.review
    version = reading.site.get_effective_version(submission.listed_at) if reading.site else None
    if version == reading.version and not source_changed:
        return
    reading.version, reading.revision = version, None
    review_measurement = review.measurement if review else None
    base_measurement = review_measurement or (run and run.measurement)
    if (
        not base_measurement
        or base_measurement["kind"] != submission.kind
        or base_measurement["kind"] not in KINDS
        or submission.tracks
    ):
        return  # a separate job reclassifies a recording
    if run and version == run.version and not (review_measurement and version):
        return
    try:
        settings = submission.merge_settings(version)
        is_observation_stale = run and _get_observation_settings(settings) != _get_observation_settings(
            submission.merge_settings(run.version)
        )
    except BadInputError:  # the setup conflicts with these settings; remeasurement reports the error
        settings, is_observation_stale = None, True
    result = Measurement.model_validate(base_measurement)
    if not result.details.get("typed") and not is_observation_stale:
        kind = KINDS[result.kind]
        solved = kind.solve(kind.observation_class.model_validate(reading.observation), settings)
        if not review_measurement:
            result = solved
        elif solved.value is not None:
            result = solved.as_verified() if result.status is Status.MEASURED else solved
    elif review or not is_observation_stale:
        result = apply_site(result, settings)
    elif submission.photo.original and not submission.jobs.filter_queued().exists():
        enqueue_job(submission, Priority.BULK, run.job.tap if run else None)
    if (revised := result.model_dump(mode="json")) != base_measurement:
        latest_revision = submission.revisions.order_by("pk").last()
        is_unchanged = latest_revision and latest_revision.measurement == revised
        reading.revision = (
            latest_revision
            if is_unchanged
            else Revision.objects.create(submission=submission, version=version, measurement=revised)
        )


def list_previous_values(reading: Reading) -> list[dict[str, Any]]:
    """Return the values of the runs, revisions and corrections that differ from the current one, newest first."""
    submission = reading.submission
    records: list[Any] = [
        *submission.runs.all(),
        *submission.revisions.all(),
        *submission.reviews.filter(measurement__isnull=False),
    ]
    values = [
        {"at": record.created_at, "source": record._meta.model_name}
        | {name: record.measurement[name] for name in ("value", "unit", "status")}
        | get_plugin(record.measurement["kind"]).get_history_details(record.measurement["details"])
        for record in records
        if record.measurement != reading.measurement
    ]
    return sorted(values, key=lambda value: value["at"], reverse=True)


def _get_observation_settings(settings: SiteSettings | None) -> object:
    """Return the subset of `settings` that an observation depends on, or None."""
    return settings and settings.get_observation_inputs()
