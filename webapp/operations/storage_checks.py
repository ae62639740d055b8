"""Checks that each location an upload passes through accepts writes."""

import logging
import shutil
import tempfile
import uuid
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage

from webapp.core.unavailability import is_disk_full_error
from webapp.submissions.storage import is_local_storage

logger = logging.getLogger(__name__)

MIN_FREE_BYTES = 16 << 20  # a phone photo is spooled twice: by the server and by Django
_PROBE_BYTES = 1 << 20


@dataclass(frozen=True)
class StorageProblem:
    message: str
    status: int


def find_storage_problem() -> StorageProblem | None:
    """Return the first problem with a local directory. An S3 error propagates, as it does from an upload."""
    directories = {"data": settings.DATA, "media": Path(settings.MEDIA_ROOT), "temporary": None}
    for label, directory in directories.items():
        try:
            is_out_of_space = _probe_directory(directory or Path(tempfile.gettempdir())) < MIN_FREE_BYTES
        except OSError as error:
            logger.error("The %s directory is not writable: %s", label, error)
            if not (is_out_of_space := is_disk_full_error(error)):
                return StorageProblem(f"The {label} directory is not writable.", 503)
        if is_out_of_space:
            return StorageProblem(f"The {label} directory's disk is full.", 507)
    if not is_local_storage():
        default_storage.delete(default_storage.save(f"readyz-{uuid.uuid4()}", ContentFile(b"probe")))
    return None


def _probe_directory(directory: Path) -> int:
    """Write a temporary file in `directory`, and return the free space in bytes."""
    directory.mkdir(exist_ok=True)
    with tempfile.TemporaryFile(dir=directory) as file:
        file.write(bytes(_PROBE_BYTES))
    return shutil.disk_usage(directory).free
