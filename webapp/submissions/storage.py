"""File storage helpers that work with both the local file system and S3."""

import os
import posixpath
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, cast

import numpy as np
from django.core.files import File
from django.core.files.storage import FileSystemStorage, default_storage
from django.http import FileResponse, Http404, HttpResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.utils.http import content_disposition_header
from PIL import Image

from ml.arrays import ImageArray
from webapp.core.unavailability import detect_unwritable_storage


class DurableStorage(FileSystemStorage):
    """Local storage that fsyncs each saved file and its directories, so that it is as durable as its database row."""

    def _save(self, name: str, content: File[Any]) -> str:
        try:
            with detect_unwritable_storage():
                saved: str = super()._save(name, content)  # type: ignore[misc]
        except OSError:
            with suppress(OSError):
                self.delete(name)  # remove the partially written file
            raise
        for entry in (saved, *Path(saved).parents):
            descriptor = os.open(self.path(str(entry)), os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        return saved

    def delete(self, name: str) -> None:
        with detect_unwritable_storage():
            super().delete(name)


def is_local_storage() -> bool:
    """Return whether the default storage is the local file system rather than S3."""
    return isinstance(default_storage, FileSystemStorage)


def walk_storage(directory: str = "") -> Iterator[str]:
    """Yield the name of each stored file under `directory`, recursively."""
    try:
        subdirectories, files = default_storage.listdir(directory)
    except FileNotFoundError:
        return
    yield from (posixpath.join(directory, name) for name in files)
    for subdirectory in subdirectories:
        yield from walk_storage(posixpath.join(directory, subdirectory))


def load_stored_image(name: str | None) -> ImageArray:
    """Return the stored image `name` as an array (height, width, 3). Raise Http404 if `name` is empty.

    Use it only for working copies: the web process never decodes an original upload.
    """
    if not name:
        raise Http404
    with default_storage.open(name) as file:
        return np.asarray(Image.open(file))


def create_attachment_response(name: str, filename: str) -> HttpResponseBase:
    """Send the stored file `name` as a download called `filename`, without a local copy."""
    content_type = "application/octet-stream"
    if is_local_storage():
        return FileResponse(
            default_storage.open(name), as_attachment=True, filename=filename, content_type=content_type
        )
    response = stream_s3_object(name, content_type)
    response["Content-Disposition"] = str(content_disposition_header(True, filename))
    return response


def stream_s3_object(name: str, content_type: str, byte_range: str = "") -> HttpResponseBase:
    """Relay the object `name` at the client's pace. `byte_range` is the request's Range header."""
    s3_object = cast(Any, default_storage).bucket.Object(name)
    try:
        result = s3_object.get(**{"Range": byte_range} if byte_range else {})
    except s3_object.meta.client.exceptions.ClientError as error:
        if (status := error.response["ResponseMetadata"]["HTTPStatusCode"]) not in (404, 416):
            raise
        return HttpResponse(status=status)

    def read_chunks() -> Iterator[bytes]:
        with closing(result["Body"]) as body:
            yield from body.iter_chunks(1 << 16)

    headers = {"Content-Length": result["ContentLength"]}
    if is_partial := "ContentRange" in result:
        headers["Content-Range"] = result["ContentRange"]
    return StreamingHttpResponse(read_chunks(), content_type, 206 if is_partial else 200, headers=headers)
