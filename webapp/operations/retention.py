"""Deletes reports and media files that are older than the configured retention periods."""

import logging
from contextlib import suppress
from datetime import timedelta
from itertools import batched
from pathlib import PurePosixPath
from uuid import UUID

from django.conf import settings
from django.core.files.storage import default_storage
from django.db.models import Exists, OuterRef
from django.db.models.fields.json import KT
from django.utils import timezone

from webapp.jobs.models import Job
from webapp.reports.deletion import delete_report
from webapp.sites.models import SiteVersion
from webapp.submissions.models import Media, Origin, Submission
from webapp.submissions.storage import walk_storage

logger = logging.getLogger(__name__)

RETENTION_INTERVAL_SECONDS = 3600
_BATCH_SIZE = 500


def apply_retention() -> None:
    """Apply KEEP_REPORTS_DAYS and KEEP_PHOTOS_DAYS. Ages are measured from the upload time."""
    now = timezone.now()
    if days := settings.KEEP_REPORTS_DAYS:
        expired = Submission.objects.filter(team=None, origin=Origin.CITIZEN, created_at__lt=now - timedelta(days))
        while batch := list(expired.values_list("pk", flat=True)[:_BATCH_SIZE]):
            for pk in batch:
                delete_report(pk)
            logger.info("Erased %d reports that are over %d days old", len(batch), days)
    if days := settings.KEEP_PHOTOS_DAYS:
        _delete_expired_media(days)
        for age_days in range(days + 1, days + 4):
            _delete_orphaned_files(f"originals/{now - timedelta(age_days):%Y/%m/%d}")


def _delete_expired_media(days: int) -> None:
    """Delete media files older than `days`, except reference photos and those with an unfinished job."""
    references = SiteVersion.objects.annotate(name=KT("settings__reference")).values_list("name", flat=True)
    unfinished_jobs = Job.objects.filter_unfinished().filter(submission=OuterRef("submission"))
    expired = Media.objects.filter(
        ~Exists(unfinished_jobs), submission__created_at__lt=timezone.now() - timedelta(days)
    )
    expired = expired.exclude(original="").exclude(original__in=set(filter(None, references)))
    while batch := list(expired[:_BATCH_SIZE]):
        for media in batch:
            media.delete_files()  # first, so that an interrupted run leaves no orphaned file
            Media.objects.filter(pk=media.pk).update(original="", preview="", working_copy="", thumbnail="")
        logger.info("Deleted the pictures of %d files that are over %d days old", len(batch), days)


def _delete_orphaned_files(directory: str) -> None:
    """Delete the files in `directory` that have no submission, which interrupted uploads leave behind."""
    for names in batched(walk_storage(directory), _BATCH_SIZE, strict=False):
        name_by_pk = {}
        for name in names:
            with suppress(ValueError):
                name_by_pk[UUID(PurePosixPath(name).stem)] = name
        for pk in name_by_pk.keys() - set(Submission.objects.filter(pk__in=name_by_pk).values_list("pk", flat=True)):
            default_storage.delete(name_by_pk[pk])
