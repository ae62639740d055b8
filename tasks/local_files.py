"""Local access to stored files.

S3 objects are downloaded first, because decoders seek and a child process opens very large photos by path.
"""

import shutil
from functools import lru_cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO

from django.core.files.storage import default_storage

from ml.errors import BadInputError
from ml.media.image import Photo, load_photo
from webapp.submissions.models import MEDIA_DELETED_MESSAGE
from webapp.submissions.storage import is_local_storage

SITE_FILE_CACHE_SIZE, VIDEO_CACHE_SIZE = 64, 2


def load_stored_photo(name: str) -> Photo:
    """Decode and return the photo with the storage name `name`."""
    if is_local_storage():
        return load_photo(_get_local_path(name))
    with _download_file(name) as local_file:
        return load_photo(Path(local_file.name))


def get_local_site_file(name: str) -> Path:
    """Return a local path for the site's stored file `name`. Downloads are cached."""
    return _get_local_path(name) if is_local_storage() else Path(_download_site_file_cached(name).name)


def open_stored_video(name: str) -> IO[bytes]:
    """Open the stored video `name` for reading. The download is cached, so time slices share it."""
    return (_get_local_path(name) if is_local_storage() else Path(_download_video_cached(name).name)).open("rb")


def _get_local_path(name: str) -> Path:
    return Path(default_storage.path(_require_name(name)))


def _download_file(name: str) -> IO[bytes]:
    """Copy the stored file `name` to a temporary file, which is deleted when it is closed."""
    with default_storage.open(_require_name(name)) as stored_file:
        local_file = NamedTemporaryFile()  # noqa: SIM115
        shutil.copyfileobj(stored_file, local_file)
    local_file.flush()
    return local_file


def _require_name(name: str) -> str:
    """Return `name`. Raise BadInputError if it is empty, which means that the file was deleted."""
    if not name:
        raise BadInputError(MEDIA_DELETED_MESSAGE)
    return name


_download_site_file_cached, _download_video_cached = (
    lru_cache(SITE_FILE_CACHE_SIZE)(_download_file),
    lru_cache(VIDEO_CACHE_SIZE)(_download_file),
)
