"""Ingests an upload: validates its header, stores the file, creates its rows and enqueues a job."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from datetime import tzinfo
from typing import Any

from django.core.files import File
from django.core.files.storage import default_storage
from django.db import DatabaseError, IntegrityError, transaction
from django.utils import timezone

from ml.media.image_header import ImageHeader, read_image_header
from webapp.jobs.models import Priority
from webapp.jobs.queue import enqueue_job
from webapp.submissions.capture_time import apply_capture_metadata
from webapp.submissions.duplicates import find_exact_duplicate
from webapp.submissions.models import Media, Origin, Submission


def ingest_photo(
    file: File[Any],
    submission: Submission,
    priority: Priority,
    *,
    scope: str = "",
    browser_zone: tzinfo | None = None,
    on_created: Callable[[Submission], None] | None = None,
) -> Submission:
    """Save and return `submission`, or return the existing submission of the same file in this team and `scope`.

    `on_created` is called with a new submission, in the same transaction. Raises BadInputError, storing nothing, if the
    file is not a photo or exceeds a limit.
    """
    header = read_image_header(file.file)  # type: ignore[arg-type]
    digest = hashlib.sha256()
    for chunk in file.chunks():
        digest.update(chunk)
    key = compute_idempotency_key(submission.team_id, digest.hexdigest(), scope)
    if existing := Submission.objects.filter(idempotency_key=key).first():
        return existing
    duplicate = find_exact_duplicate(submission, digest.hexdigest())
    if (
        duplicate
        and duplicate.origin == submission.origin == Origin.STAFF
        and (not scope or duplicate.site_id == submission.site_id)
    ):
        return duplicate  # for example, a camera's frames uploaded again from its memory card
    submission.idempotency_key, submission.twin = key, duplicate
    apply_capture_metadata(submission, header.capture, browser_zone)
    storage_name = default_storage.save(
        f"originals/{timezone.now():%Y/%m/%d}/{submission.pk}.{header.format.lower()}", file
    )
    try:
        with transaction.atomic():
            submission.save(force_insert=True)
            add_media(submission, file.name or "photo", storage_name, digest.hexdigest(), header)
            enqueue_job(submission, priority)
            if on_created:
                on_created(submission)
    except Exception as error:
        # The commit may have succeeded even though its response was lost. In that case, keep the file.
        with suppress(DatabaseError):
            if not Submission.objects.filter(pk=submission.pk).exists():
                default_storage.delete(storage_name)
        if isinstance(error, IntegrityError) and (concurrent := Submission.objects.filter(idempotency_key=key).first()):
            return concurrent  # a concurrent retry already created the submission
        raise
    return submission


def compute_idempotency_key(*parts: object) -> str:
    """Return the hexadecimal SHA-256 digest of `parts`, for use as an idempotency key."""
    return hashlib.sha256("/".join(map(str, parts)).encode()).hexdigest()


def add_media(submission: Submission, name: str, storage_name: str, sha256: str, header: ImageHeader) -> None:
    """Create the Media row for the file stored as `storage_name`. `name` is the uploader's file name."""
    Media.objects.create(
        submission=submission,
        name=name[-255:],
        original=storage_name,
        sha256=sha256,
        format=header.format,
        width=header.width,
        height=header.height,
        seconds=getattr(header, "seconds", None),
    )
