"""Keeps a Reading consistent with its submission. Call these functions in the transaction that changes it."""

from typing import TYPE_CHECKING, Any
from uuid import UUID

from django.dispatch import Signal

from ml.kinds import UNKNOWN_KIND
from webapp.jobs.models import Job
from webapp.sites.models import Site
from webapp.submissions.models import NO_RESULT, REJECTED, Reading, Run, Submission
from webapp.submissions.review_priority import compute_review_priority
from webapp.submissions.revisions import revise_reading
from webapp.submissions.severity import classify_depth

if TYPE_CHECKING:
    from webapp.reports.models import Report
    from webapp.review.models import Review

_MEASUREMENT_FIELDS = ("kind", "status", "value", "unit", "low", "high", "modulo")
# The columns that only a plugin's `populate_reading` and `handle_readings_changed` set.
_PLUGIN_FIELDS = ("elevation", "discharge", "discharge_low", "discharge_high", "discharge_unit", "step", "used", "flag")

# Sent with `reading` inside the transaction that saved it, so an exception in a receiver rolls the save back.
reading_saved = Signal()


def lock_reading(pk: UUID) -> Reading:
    """Lock the submission's row, which serializes all writers, and return its reading or a new unsaved one."""
    submission = Submission.objects.select_for_update().get(pk=pk)
    reading = Reading.objects.filter(pk=pk).first() or Reading()
    reading.submission = submission
    return reading


def apply_run(run: Run) -> None:
    """Make `run` the source of its submission's reading, unless a review or a later job's run supersedes it."""
    reading = lock_reading(run.submission_id)
    is_decided = reading.review_id and reading.run_id  # a decision that preceded the first run gets that run's result
    if is_decided and not (run.job.task == Job.Task.JUDGE and run.observation == reading.observation):
        return  # remeasurement never overrides a review, but accepted tracks can still be reclassified
    if Run.objects.filter(submission=run.submission_id, job__gt=run.job_id).exists():
        return  # another worker already completed a later job
    site = reading.submission.site
    reading.run, reading.site = run, site if site and site.kind == run.measurement["kind"] else None
    save_reading(reading, source_changed=True)


def apply_review(reading: Reading, review: Review | None) -> None:
    """Apply `review` to `reading` and save it. None reverts the reading to the latest run."""
    reading.review = review
    if review is None or reading.run_id is None:
        reading.run = reading.submission.runs.order_by("job").last()
        reading.site_id = reading.submission.site_id
    save_reading(reading, source_changed=True)


def sync_reading_metadata(submission: Submission) -> None:
    """Update the reading after a change to the time or location of `submission`."""
    reading = lock_reading(submission.pk)
    if reading.run_id or submission.team_id is None:  # a citizen's report counts before it is measured
        save_reading(reading)


def save_reading(reading: Reading, *, source_changed: bool = False, update_neighbors: bool = True) -> None:
    """Revise `reading` for its site's settings, save it, update its neighbors, and send `reading_saved`.

    `source_changed` means that its run or review has changed. `update_neighbors=False` leaves calling the plugin's
    `handle_readings_changed` to the caller.
    """
    previous = Reading.objects.filter(pk=reading.pk).values_list("site", "listed_at").first()
    site_pks = [pk for pk in (reading.site_id, previous[0] if previous else None) if pk]
    sites = {
        site.pk: site for site in Site.objects.select_for_update(no_key=True).filter(pk__in=site_pks).order_by("pk")
    }
    revise_reading(reading, source_changed=source_changed)
    if reading.review:
        reading.review.apply_screening()
    populate_reading(reading, _load_report(reading.submission))
    if previous and reading.step:
        reading.refresh_from_db(fields=["used", "flag"])  # saving a neighboring reading may have changed them
    reading.save(force_insert=not previous)
    for pk, time in (
        {(reading.site_id, reading.listed_at), previous or (None, reading.listed_at)} if update_neighbors else ()
    ):
        if pk:
            sites[pk].plugin.handle_readings_changed(sites[pk], time, time)
    reading_saved.send(Reading, reading=reading)


def _load_report(submission: Submission) -> Report | None:
    """Return the citizen's report of `submission` from the database, as a cached one may be stale, or None."""
    if submission.team_id:
        return None
    return getattr(Submission.objects.select_related("report").get(pk=submission.pk), "report", None)


def populate_reading(reading: Reading, report: Report | None = None) -> None:
    """Set each column of `reading` that derives from its submission, measurement, review and `report`."""
    submission, review = reading.submission, reading.review
    measurement: dict[str, Any] = {
        "kind": submission.kind or UNKNOWN_KIND,
        "status": NO_RESULT,
        "unit": "",
    } | reading.measurement
    if review and review.is_rejected:
        measurement = {"kind": measurement["kind"], "status": REJECTED, "unit": ""}
    for name in _MEASUREMENT_FIELDS:
        setattr(reading, name, measurement.get(name))
    for name in ("team_id", "taken_at", "listed_at", "latitude", "longitude"):
        setattr(reading, name, getattr(submission, name))
    reading.reason = measurement.get("reason") or ""
    for name in _PLUGIN_FIELDS:
        setattr(reading, name, "" if name in ("discharge_unit", "flag") else None)
    reading.plugin.populate_reading(reading)
    public_location = (
        report.get_public_location() if report and reading.taken_at and review and review.is_accepted else None
    )
    reading.published = public_location is not None
    reading.public_latitude, reading.public_longitude = public_location or (None, None)
    estimate_cm = report.estimate_cm if report else None
    reading.decision = review.decision if review else ""
    reading.shade, reading.is_uncertain, reading.is_lower_bound = classify_depth(
        measurement,
        estimate_cm,
        is_corrected=bool(review and review.is_corrected),
        is_receded=bool(reading.receded_at),
    )
    reading.urgency = compute_review_priority(reading, estimate_cm)
