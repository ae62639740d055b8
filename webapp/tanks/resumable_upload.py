"""Receives video files in resumable chunks, and creates a recording from one or two completed uploads."""

import fcntl
import hashlib
import os
from datetime import timedelta, tzinfo
from pathlib import Path
from typing import IO

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models.functions import Now

from ml.errors import BadInputError
from ml.media.image_header import detect_video_container
from ml.media.video import MAX_FILE_BYTES, NOT_A_VIDEO_MESSAGE, TOO_LARGE_MESSAGE, read_video_header
from webapp.accounts.models import User
from webapp.core.unavailability import detect_unwritable_storage
from webapp.submissions.capture_time import apply_capture_metadata
from webapp.submissions.ingest import add_media
from webapp.submissions.models import Submission
from webapp.submissions.reprocessing import enqueue_tracking
from webapp.submissions.storage import DurableStorage, is_local_storage
from webapp.tanks.models import Upload

MAX_CHUNK_BYTES = 64 * 1024**2
UPLOAD_RETENTION = timedelta(days=7)
_spool_storage = DurableStorage()  # S3 cannot append, so chunks accumulate in the data directory


class WrongOffsetError(Exception):
    """A chunk's offset differs from the number of bytes received so far."""


def begin_upload(author: User, name: str, size: int, fingerprint: str) -> Upload:
    """Return the author's unfinished upload of the same file, or create an empty one. `size` is in bytes."""
    if not 0 < size <= MAX_FILE_BYTES:
        raise BadInputError(TOO_LARGE_MESSAGE if size > 0 else "The file is empty.")
    upload_fields = {"author": author, "name": name[-255:], "size": size, "fingerprint": fingerprint}
    if fingerprint and (existing := Upload.objects.filter(**upload_fields).first()):
        return existing
    upload = Upload(**upload_fields)
    _spool_storage.save(upload.stored_name, ContentFile(b""))
    upload.save()
    return upload


def get_received_bytes(upload: Upload) -> int:
    """Return the number of bytes of `upload` received so far."""
    return _spool_storage.size(upload.stored_name)


def append_chunk(upload: Upload, offset: int, body: IO[bytes], length: int) -> None:
    """Append `body` (`length` bytes) to the upload's file, and flush it to disk.

    Raises WrongOffsetError unless `offset` is the file's current length, and BadInputError if the chunk is too large or
    the file is not a video.
    """
    if length > MAX_CHUNK_BYTES:
        raise BadInputError(f"A part may have at most {MAX_CHUNK_BYTES >> 20} MB.")
    if offset + length > upload.size:
        raise BadInputError(f"This part goes past the {upload.size} bytes that were announced.")
    with detect_unwritable_storage(), Path(_spool_storage.path(upload.stored_name)).open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # a retry may run concurrently with the original request
        if file.seek(0, os.SEEK_END) != offset:
            raise WrongOffsetError
        while block := body.read(1024**2):
            if file.tell() == 0 and len(block) >= min(upload.size, 12) and not detect_video_container(block):
                raise BadInputError(NOT_A_VIDEO_MESSAGE)
            file.write(block)
        file.flush()
        os.fsync(file.fileno())
    Upload.objects.filter(pk=upload.pk).update(touched_at=Now())


def create_recording(uploads: list[Upload], recording: Submission, browser_zone: tzinfo | None) -> Submission:
    """Save `recording` with `uploads` as its media, enqueue its tracking job, and return it.

    Raises BadInputError, leaving the uploads unchanged, if a file is incomplete, is not a video or exceeds a limit.
    """
    media_arguments = []
    for upload in uploads:
        if get_received_bytes(upload) < upload.size:
            raise BadInputError(
                f"Only {get_received_bytes(upload)} of the {upload.size} bytes of {upload.name} have arrived."
            )
        try:
            with _spool_storage.open(upload.stored_name) as file:
                header = read_video_header(file)
                file.seek(0)
                media_arguments.append(
                    (upload.name, upload.stored_name, hashlib.file_digest(file, "sha256").hexdigest(), header)
                )
        except BadInputError as error:
            raise BadInputError(f"{upload.name}: {error}") from error
    if len({digest for _, _, digest, _ in media_arguments}) < len(media_arguments):
        raise BadInputError("The clip from above and the one from the front are the same file.")
    apply_capture_metadata(recording, media_arguments[0][3].capture, browser_zone)
    names = [upload.stored_name for upload in uploads]
    for name in names:
        if not default_storage.exists(name):
            with _spool_storage.open(name) as file:
                default_storage.save(name, file)
    with transaction.atomic():
        if Upload.objects.filter(pk__in=[upload.pk for upload in uploads]).delete()[0] != len(uploads):
            if existing := Submission.objects.filter(idempotency_key=recording.idempotency_key).first():
                return existing  # a concurrent retry already created the recording
            raise BadInputError("An upload is already part of another recording.")
        recording.save(force_insert=True)
        recording.get_settings()
        for media in media_arguments:
            add_media(recording, *media)
        enqueue_tracking(recording)
    for name in () if is_local_storage() else names:
        _spool_storage.delete(name)
    return recording


def delete_abandoned_uploads() -> None:
    """Delete the uploads that have been inactive for UPLOAD_RETENTION, and their files."""
    for upload in Upload.objects.filter(touched_at__lt=Now() - UPLOAD_RETENTION):
        if Upload.objects.filter(pk=upload.pk, touched_at=upload.touched_at).delete()[0]:
            _spool_storage.delete(upload.stored_name)
            default_storage.delete(upload.stored_name)
