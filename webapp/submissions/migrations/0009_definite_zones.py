"""Gives the town and each stored site a zone, and stops using impossible capture times. No possible time moves."""

import os
import re
from collections import Counter, defaultdict
from datetime import UTC, datetime, time, timedelta, timezone
from typing import Any
from zoneinfo import ZoneInfo

from django.conf import settings
from django.db import migrations
from django.db.models import Count, F, Q

from ml.media.exif import find_time_error

FIRST_PERIOD_START = datetime(1900, 1, 1, tzinfo=UTC)
BULK_PRIORITY = 30
STATED_OFFSET = re.compile(rb"\d:\d\d(?:[.,]\d+)? ?(?:Z|UTC|GMT|[-+]\d\d)")
ZONE_DEPENDENT_SOURCES = ("site_zone", "browser_zone", "server_zone")


def assign_zones(apps: Any) -> None:
    """A site with no zone takes the one in which most of its photos were read."""
    photos = apps.get_model("submissions", "Submission").objects.filter(origin="staff")
    photos = photos.filter(time_source__in=("browser_zone", "server_zone", "file_name"))
    site_counts, browser_counts = defaultdict[int, Counter[str]](Counter), Counter[str]()
    for site_pk, zone_name, photo_count in photos.values_list("site", "browser_zone").annotate(Count("pk")):
        site_counts[site_pk][zone_name or settings.TIME_ZONE] += photo_count
        if zone_name:
            browser_counts[zone_name] += photo_count
    if browser_counts:
        options_model = apps.get_model("options", "Options")
        options = options_model.objects.first() or options_model(pk=1)
        options.detected_time_zone = browser_counts.most_common(1)[0][0]
        options.save()
    sites = apps.get_model("sites", "Site").objects
    for site in sites.filter(time_zone="", pk__in=photos.values("site")):
        site.time_zone = site_counts[site.pk].most_common(1)[0][0]
        site.time_zone_is_default = site.time_zone == settings.TIME_ZONE
        site.save()
    is_detected = browser_counts and settings.TIME_ZONE == "UTC" and not os.environ.get("WATERLINE_TIME_ZONE")
    town_zone_name = browser_counts.most_common(1)[0][0] if is_detected else settings.TIME_ZONE
    sites.filter(time_zone="").update(time_zone=town_zone_name, time_zone_is_default=True)


def move_periods(apps: Any) -> set[int]:
    """Move each period that starts at the server's midnight to its site's. Return the sites that changed."""
    versions = apps.get_model("sites", "SiteVersion").objects.filter(valid_from__gt=FIRST_PERIOD_START)
    site_pks = set()
    for version in versions.select_related("site"):
        server_time = version.valid_from.astimezone(ZoneInfo(settings.TIME_ZONE))
        start = datetime.combine(server_time.date(), time.min, ZoneInfo(version.site.time_zone))
        if server_time.time() == time.min and start != version.valid_from and version.valid_from.year < 9999:
            versions.filter(pk=version.pk).update(valid_from=start)
            site_pks.add(version.site_id)
    return site_pks


def clear_impossible_times(apps: Any) -> set[int]:
    """Flag teams' photos that are dated in the future or by an unset clock. Return the sites that changed."""
    photos = apps.get_model("submissions", "Submission").objects.filter(origin="staff").exclude(time_source="typed")
    suspects = Q(taken_at__gt=F("created_at") + timedelta(hours=1)) | Q(taken_at__lt=datetime(2000, 2, 2, tzinfo=UTC))
    site_pks = set()
    for photo in photos.filter(suspects):
        local_time = get_local_time(photo)
        if warning := find_time_error(local_time, photo.created_at):
            if photo.time_source in ZONE_DEPENDENT_SOURCES:  # the right zone may yet make it possible
                photo.wall_clock = local_time.replace(tzinfo=None).isoformat()
            photo.taken_at, photo.time_source, photo.time_warning = None, "", warning
            photo.save()
            readings = apps.get_model("submissions", "Reading").objects.filter(submission=photo)
            readings.update(taken_at=None, listed_at=photo.created_at, step=None, used=None)
            site_pks.add(photo.site_id)
    return site_pks - {None}


def record_imported_wall_clocks(apps: Any) -> None:
    """Let the rows of each imported table that states no offset follow their site's zone from now on."""
    submissions = apps.get_model("submissions", "Submission").objects
    for sheet in apps.get_model("sheets", "Sheet").objects.filter(holds="readings").iterator(1):
        if not STATED_OFFSET.search(bytes(sheet.content).replace(b"\0", b"")):  # UTF-16 has a NUL in each character
            rows = list(submissions.filter(sheet=sheet).only("taken_at", "utc_offset_minutes"))
            for row in rows:
                row.wall_clock = get_local_time(row).replace(tzinfo=None).isoformat()
            submissions.bulk_update(rows, ["wall_clock"], batch_size=200)


def get_local_time(submission: Any) -> datetime:
    local_time: datetime = submission.taken_at.astimezone(timezone(timedelta(minutes=submission.utc_offset_minutes)))
    return local_time


def migrate_times(apps: Any, _: Any) -> None:
    record_imported_wall_clocks(apps)
    assign_zones(apps)
    checkpoint = {"from": FIRST_PERIOD_START.isoformat(), "until": None, "reread_clocks": False}
    for site_pk in move_periods(apps) | clear_impossible_times(apps):
        jobs = apps.get_model("jobs", "Job").objects
        jobs.create(task="revise", site_id=site_pk, priority=BULK_PRIORITY, checkpoint=checkpoint)


class Migration(migrations.Migration):
    dependencies = [
        ("submissions", "0008_reading_doubt"),
        ("sites", "0003_time_zones"),
        ("options", "0002_time_zones"),
        ("sheets", "0001_initial"),
        ("jobs", "0008_round_robin"),
    ]
    operations = [migrations.RunPython(migrate_times, migrations.RunPython.noop)]
