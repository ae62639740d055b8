"""Permanently deletes a citizen's report and its files."""

from contextlib import suppress
from uuid import UUID

from django.db import OperationalError, connection, transaction

from webapp.reports.public_images import render_public_jpeg
from webapp.submissions.models import Media, Submission


def delete_report(pk: UUID) -> None:
    """Delete the submission `pk`, its files and its cached public image.

    Files are deleted first: after an interruption the private link still works, so the deletion can be repeated.
    """
    with transaction.atomic():
        for media in Media.objects.select_for_update().filter(submission=pk):
            media.delete_files()
        Submission.objects.filter(pk=pk).delete()
    render_public_jpeg.cache_clear()
    if connection.vendor == "sqlite":
        _truncate_write_ahead_log()


def _truncate_write_ahead_log() -> None:
    """Checkpoint and truncate SQLite's write-ahead log, which still contains the deleted pages.

    A long read, such as an export, can block this. Later writes then overwrite the pages.
    """
    with connection.cursor() as cursor, suppress(OperationalError):
        (timeout_ms,) = cursor.execute("PRAGMA busy_timeout").fetchone()
        cursor.execute("PRAGMA busy_timeout=500")
        try:
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            cursor.execute(f"PRAGMA busy_timeout={timeout_ms}")
