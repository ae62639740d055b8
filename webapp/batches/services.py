"""Adds uploaded files to a batch."""

from datetime import tzinfo
from typing import Any

from django.core.files.uploadedfile import UploadedFile

from ml.errors import BadInputError
from webapp.accounts.models import User
from webapp.batches.models import Batch, Item
from webapp.jobs.models import Priority
from webapp.submissions.creation import SiteConflictError, add_photo, build_photo_submission
from webapp.submissions.site_assignment import move_photo


def add_file(batch: Batch, author: User, file: UploadedFile[Any], path: str, zone: tzinfo | None) -> Item:
    """Ingest `file` and return its batch item. An invalid file or a site conflict is recorded in `Item.failure`."""
    try:
        photo = add_photo(file, build_photo_submission(author, path, batch.kind, batch.site), Priority.BULK, zone)
        item_fields = {"submission": photo, "failure": ""}
    except SiteConflictError as error:
        item_fields = {"submission": error.photo, "failure": str(error)}
    except BadInputError as error:
        item_fields = {"submission": None, "failure": str(error)}
    return batch.items.update_or_create(path=path[-500:], size=file.size or 0, defaults=item_fields)[0]


def move_conflicting_photos(batch: Batch) -> None:
    """Apply the batch's site and kind to its photos that were already assigned to another site."""
    for item in batch.items.exclude(failure="").select_related("submission"):
        if item.submission and move_photo(item.submission, batch.kind, batch.site, Priority.BULK):
            batch.items.filter(pk=item.pk).update(failure="")
