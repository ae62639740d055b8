"""Job handler that recomputes a site's readings after its settings change. It runs no model inference."""

from datetime import datetime
from typing import cast
from uuid import UUID

from django.db import transaction

from ml.pipeline import Pipeline
from tasks.time_slice import TimeSlice
from webapp.jobs.models import Job
from webapp.jobs.queue import Claim
from webapp.sites.models import Site
from webapp.submissions.capture_time import reinterpret_capture_time
from webapp.submissions.models import SITE_FIELDS, Reading
from webapp.submissions.readings import lock_reading, save_reading

BATCH_SIZE = 40


def recompute_readings(job: Job, claim: Claim, _: Pipeline) -> None:
    """Recompute the readings in the checkpoint's period in batches, until done or the time slice ends."""
    site, period, time_slice = cast(Site, job.site), job.checkpoint, TimeSlice(job, claim)
    readings = Reading.objects.filter(site=site).order_by("listed_at", "pk")
    if period["until"]:
        readings = readings.filter(listed_at__lt=period["until"])
    reread_clocks = period.get("reread_clocks", True)
    while True:
        remaining = readings.filter(listed_at__gte=period["from"])
        if "after" in period:
            remaining = remaining.exclude(listed_at=period["from"], pk__lte=period["after"])
        if not (batch := list(remaining.values_list("pk", "listed_at")[:BATCH_SIZE])):
            claim.finish_job()
            return
        times = [time for pk, listed_at in batch for time in (listed_at, _recompute_reading(pk, reread_clocks))]
        with transaction.atomic():
            locked_site = Site.objects.select_for_update(no_key=True).get(pk=site.pk)
            site.plugin.handle_readings_changed(locked_site, min(times), max(times))
        period |= {"from": batch[-1][1].isoformat(), "after": str(batch[-1][0])}
        if not time_slice.should_continue(0):
            claim.pause_job(period)
            return


@transaction.atomic
def _recompute_reading(pk: UUID, reread_clocks: bool) -> datetime:
    """Recompute one reading, and its capture time if `reread_clocks`. Return its new `listed_at`."""
    reading = lock_reading(pk)
    if reread_clocks and reinterpret_capture_time(reading.submission):
        reading.submission.save(update_fields=SITE_FIELDS)
    save_reading(reading, update_neighbors=False)
    return reading.listed_at
