"""Saves a site's settings and propagates the change to its readings. All changes to settings go through here."""

from datetime import UTC, date, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from django.db import transaction
from django.db.models import Exists, OuterRef

from ml.errors import BadInputError
from ml.measurement import SiteSettings
from webapp.accounts.models import User
from webapp.core.kind_registry import get_plugin
from webapp.core.validation import SUPPORTED_YEARS, require_storable_text
from webapp.jobs.models import Job, Priority
from webapp.jobs.queue import enqueue_job
from webapp.sites.models import Site, SiteKey, SiteVersion
from webapp.sites.name_matching import build_name_key, build_serial_key
from webapp.submissions.capture_time import reinterpret_capture_time
from webapp.submissions.models import TIME_FIELDS, Reading, Submission

EARLIEST_TIME = datetime(1900, 1, 1, tzinfo=UTC)  # no photo can be dated earlier
_CLOCK_FIELDS = ("time_zone", "time_zone_is_default", "date_order")


def get_day_start(day: date, site: Site) -> datetime:
    """Return the midnight that starts `day` in the site's zone. Raise BadInputError for too late a year."""
    if day.year >= SUPPORTED_YEARS.stop:
        raise BadInputError(f"The date {day} is too far in the future.")
    return max(datetime.combine(day, datetime.min.time(), site.zone), EARLIEST_TIME)


def validate_settings(settings: SiteSettings) -> None:
    """Raise BadInputError for values that a site file allows, but a database or a page can't hold."""
    require_storable_text(settings.model_dump())
    get_plugin(settings.kind).validate_site_settings(settings)


@transaction.atomic
def save_site(site: Site, settings: SiteSettings, author: User | None, valid_from: datetime | None = None) -> None:
    """Save `site` with `settings` from `valid_from`, and enqueue a job that revises the affected readings.

    With no `valid_from`, the latest period is corrected. If the zone has changed, periods and times that came with no
    offset keep their wall-clock time in the new zone.
    """
    stored_site = Site.objects.select_for_update(no_key=True).filter(pk=site.pk).first()
    site.save()
    if stored_site and stored_site.time_zone != site.time_zone:
        new_starts = _move_periods(site, stored_site.zone)
        valid_from = valid_from and new_starts.get(valid_from, valid_from)
        settings = site.plugin.convert_settings_zone(site, settings, stored_site.zone)
    latest = site.get_latest_version()
    start = (valid_from or latest.valid_from) if latest else EARLIEST_TIME
    if has_new_settings := _differs_from_stored(site, settings, start):
        if author:  # an automatic zone change must not fail on settings that are already stored
            validate_settings(settings)
        _add_version(site, settings, author, start)
    _rebuild_site_keys(site)
    if stored_site and any(getattr(stored_site, name) != getattr(site, name) for name in _CLOCK_FIELDS):
        _reinterpret_unmeasured_times(site)
        _revise_readings(site, EARLIEST_TIME, is_clock_changed=True)
    elif stored_site and has_new_settings:
        _revise_readings(site, start)


@transaction.atomic
def change_default_zone(site_pk: int, zone: ZoneInfo) -> None:
    """Move a site to the town's new `zone`, unless it has been given its own meanwhile."""
    site = Site.objects.select_for_update(no_key=True).filter(pk=site_pk, time_zone_is_default=True).first()
    if site and (latest := site.get_latest_version()):
        site.time_zone = zone.key
        save_site(site, site.plugin.add_site_wide_settings(site, latest.parsed_settings), None)


@transaction.atomic
def remove_period(site: Site, valid_from: datetime, author: User) -> None:
    """Remove the period that starts at `valid_from`, so that the one before it goes on. Its versions stay stored."""
    Site.objects.select_for_update(no_key=True).get(pk=site.pk)
    first = site.list_periods()[0]
    if valid_from == first.valid_from:
        raise BadInputError("A site's first period can't be removed.")
    # The removed period may hold the only copy of the site-wide settings.
    settings = site.plugin.add_site_wide_settings(site, first.parsed_settings)
    if site.versions.filter(valid_from=valid_from).update(is_removed=True):
        if _differs_from_stored(site, settings, first.valid_from):
            _add_version(site, settings, author, first.valid_from)
        _rebuild_site_keys(site)
        _revise_readings(site, valid_from)


def get_wall_time(time: datetime, zone: tzinfo) -> datetime:
    """Return `time` in `zone`, naive. A year outside SUPPORTED_YEARS is not converted, as that could overflow."""
    return (time.astimezone(zone) if time.year in SUPPORTED_YEARS else time).replace(tzinfo=None)


def _differs_from_stored(site: Site, settings: SiteSettings, start: datetime) -> bool:
    """Return whether `settings` differ from the current version of the period that begins at `start`."""
    stored = site.versions.filter(valid_from=start).order_by("pk").last()
    return (
        stored is None
        or site.plugin.add_site_wide_settings(site, stored.parsed_settings).model_dump() != settings.model_dump()
    )


def _add_version(site: Site, settings: SiteSettings, author: User | None, start: datetime) -> None:
    SiteVersion.objects.create(site=site, valid_from=start, settings=settings.model_dump(mode="json"), author=author)


def _move_periods(site: Site, old_zone: tzinfo) -> dict[datetime, datetime]:
    """Start each period at the same date's midnight in `site.zone`. Return the new start for each old one."""
    starts = [period.valid_from for period in site.list_periods()[1:]]
    # Rounded to the nearest midnight, in case the period was saved under a still earlier zone.
    new_starts = {
        start: get_day_start((get_wall_time(start, old_zone) + timedelta(hours=12)).date(), site) for start in starts
    }
    for pk, start in site.versions.filter(valid_from__in=starts).values_list("pk", "valid_from"):
        site.versions.filter(pk=pk).update(valid_from=new_starts[start])
    return new_starts


def _reinterpret_unmeasured_times(site: Site) -> None:
    """Reinterpret the capture times that the REVISE job misses: those of submissions with no reading at `site`."""
    unmeasured = Submission.objects.filter(~Exists(Reading.objects.filter(pk=OuterRef("pk"), site=site)), site=site)
    # A worker that holds one of these rows is waiting for the site's, to store a reading that the job will find.
    for submission in unmeasured.select_for_update(skip_locked=True):
        submission.site = site
        if reinterpret_capture_time(submission):
            submission.save(update_fields=TIME_FIELDS)


def _revise_readings(site: Site, start: datetime, *, is_clock_changed: bool = False) -> None:
    """Enqueue a REVISE job for the period from `start`, or for all time for site-wide settings or a clock change."""
    end = site.versions.filter(valid_from__gt=start).order_by("valid_from").values_list("valid_from", flat=True).first()
    if site.plugin.has_site_wide_settings or is_clock_changed:
        start, end = EARLIEST_TIME, None  # neither belongs to a period
    period = {"from": start.isoformat(), "until": end and end.isoformat(), "reread_clocks": is_clock_changed}
    enqueue_job(None, Priority.BULK, task=Job.Task.REVISE, site=site, checkpoint=period)
    site.plugin.handle_site_changed(site)


def _rebuild_site_keys(site: Site) -> None:
    """Replace the site's lookup keys with those of its name, its code and each period's serial number."""
    keys = {(build_name_key(name), False) for name in (site.name, site.code)}
    keys |= {(build_serial_key(version.settings.get("serial", "")), True) for version in site.list_periods()}
    site.keys.all().delete()
    SiteKey.objects.bulk_create(SiteKey(site=site, text=text, is_serial=is_serial) for text, is_serial in keys if text)
