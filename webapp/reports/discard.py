"""Discards a report whose upload may be in progress, or may have been stored without the phone receiving the response.

The upload and the discard request carry the same secret key, and can arrive in either order. Each commits its own row
and then looks for the other's, so at least one of them erases the report.
"""

import hashlib
from datetime import timedelta

from django.utils import timezone

from webapp.reports.deletion import delete_report
from webapp.reports.models import DiscardedKey, Report

KEY_RETENTION = timedelta(days=7)  # longer than any upload


def hash_discard_key(discard_key: str) -> str:
    """Return the SHA-256 digest of `discard_key`, or "" if it is empty."""
    return hashlib.sha256(discard_key.encode()).hexdigest() if discard_key else ""


def discard_report(key_hash: str) -> None:
    """Record a tombstone for `key_hash`, delete its reports, and purge expired tombstones."""
    DiscardedKey.objects.filter(created_at__lt=timezone.now() - KEY_RETENTION).delete()
    DiscardedKey.objects.get_or_create(key_hash=key_hash)
    erase_if_discarded(key_hash)


def erase_if_discarded(key_hash: str) -> bool:
    """If `key_hash` was discarded, erase the reports that were uploaded with it and return True."""
    if not key_hash or not DiscardedKey.objects.filter(key_hash=key_hash).exists():
        return False
    for report_pk in list(Report.objects.filter(discard_key_hash=key_hash).values_list("pk", flat=True)):
        delete_report(report_pk)
    return True
