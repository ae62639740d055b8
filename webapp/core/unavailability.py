"""Detects a full disk or an unavailable database or storage, and returns a response that tells clients to retry."""

import errno
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.deprecation import MiddlewareMixin

logger = logging.getLogger(__name__)

DISK_FULL_MESSAGE = "The server's disk is full, so this was not stored. Try again once its operator has made room."
UNAVAILABLE_MESSAGE = "The server's database or storage is busy or away. Try again in a moment."
UNWRITABLE_MESSAGE = (
    "The server's storage is not writable, so this was not stored. Try again once its operator has fixed it."
)
_SQLITE_FULL, _POSTGRES_DISK_FULL = 13, "53100"
# The WSGI environ key of the OSError, if any, that the server met while it spooled the request body.
SPOOL_ERROR_KEY = "waterline.spool_error"
# By name, as these libraries are installed only with S3.
_S3_TRANSPORT_ERRORS = {
    "botocore.exceptions.ConnectionError",
    "botocore.exceptions.HTTPClientError",
    "botocore.exceptions.IncompleteReadError",
    "botocore.exceptions.FlexibleChecksumError",
    "botocore.parsers.ResponseParserError",
    "boto3.exceptions.RetriesExceededError",
    "s3transfer.exceptions.RetriesExceededError",
}
_UNWRITABLE_ERRNOS = (errno.EROFS, errno.EACCES, errno.EPERM, errno.EIO, errno.ESTALE)


class StorageUnavailableError(OSError):
    """The storage accepts no writes at all, whichever file is written."""


@contextmanager
def detect_unwritable_storage() -> Iterator[None]:
    """Convert an OSError that indicates unwritable storage to StorageUnavailableError.

    Wrap writes only: a read that fails with the same errno concerns one file, and must not block the queue.
    """
    try:
        yield
    except OSError as error:
        if error.errno in _UNWRITABLE_ERRNOS:
            raise StorageUnavailableError(error.errno, error.strerror, error.filename) from error
        raise


def is_disk_full_error(error: BaseException) -> bool:
    """Return whether `error` reports a full disk, from the file system, SQLite or PostgreSQL."""
    cause = error.__cause__
    database_codes = getattr(cause, "sqlite_errorcode", None), getattr(cause, "sqlstate", None)
    is_filesystem_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    return is_filesystem_full or _SQLITE_FULL in database_codes or _POSTGRES_DISK_FULL in database_codes


def is_database_unavailable(error: BaseException) -> bool:
    """Return whether `error` is a database error other than a full disk.

    Django uses one exception class for an unreachable database, a lock timeout and some failed operations.
    """
    return isinstance(error, OperationalError | InterfaceError) and not is_disk_full_error(error)


def is_s3_unavailable(error: BaseException) -> bool:
    """Return whether `error` is an S3 transport error, timeout, rate limit or 5xx response."""
    class_names = {f"{base.__module__}.{base.__name__}" for base in type(error).__mro__}
    if "botocore.exceptions.ClientError" not in class_names:
        return bool(class_names & _S3_TRANSPORT_ERRORS)
    response: dict[str, Any] = vars(error)["response"]
    status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    return status >= 500 or status in (408, 429) or response.get("Error", {}).get("Code") == "RequestTimeout"


def is_unavailability_error(error: BaseException) -> bool:
    """Return whether `error` comes from a full disk, unwritable storage, or an unavailable S3 or database."""
    is_read_only = isinstance(error, OSError) and error.errno == errno.EROFS
    is_unwritable = is_read_only or isinstance(error, StorageUnavailableError)
    return is_disk_full_error(error) or is_unwritable or is_s3_unavailable(error) or is_database_unavailable(error)


def build_unavailable_response(request: HttpRequest, error: BaseException) -> HttpResponse | None:
    """Return a 507 or 503 response with Retry-After, or None if `error` is not an unavailability error."""
    if not is_unavailability_error(error):
        return None
    message, status = (DISK_FULL_MESSAGE, 507) if is_disk_full_error(error) else (UNAVAILABLE_MESSAGE, 503)
    if isinstance(error, StorageUnavailableError):
        message = UNWRITABLE_MESSAGE
    logger.error("%s (%s)", message, error)
    if request.path.startswith("/api/"):
        return JsonResponse({"detail": message}, status=status, headers={"Retry-After": "5"})
    return HttpResponse(message, "text/plain; charset=utf-8", status, headers={"Retry-After": "5"})


class UnavailabilityMiddleware(MiddlewareMixin):
    """Converts unavailability errors to 507 and 503 responses.

    It must precede the middleware that reads the body or the session, where such an error would cause a 500.
    """

    def process_request(self, request: HttpRequest) -> HttpResponse | None:
        """Return an error response if the server failed to spool the request body."""
        if error := request.META.get(SPOOL_ERROR_KEY):
            return build_unavailable_response(
                request, error if is_disk_full_error(error) else StorageUnavailableError(*error.args)
            )
        return None

    def process_view(self, request: HttpRequest, *_: object) -> HttpResponse | None:
        """Parse the uploaded files and load the session early, so that their errors are handled here."""
        try:
            if request.method == "POST" and request.content_type == "multipart/form-data":
                with detect_unwritable_storage():
                    len(request.FILES)
            bool(request.user.is_authenticated)
        except (OSError, OperationalError, InterfaceError) as error:
            if response := build_unavailable_response(request, error):
                return response
            raise
        return None

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        return build_unavailable_response(request, error)
