"""API endpoints for batches: directories of photos that are uploaded one file per request."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from django.http import HttpRequest
from ninja import File, Form, Query, Router, UploadedFile
from ninja.errors import HttpError
from pydantic import BaseModel, Field

from webapp.api.photos import SubjectRequest
from webapp.api.schemas import Page, PaginationQuery, PathId, RequestSchema
from webapp.batches.models import Batch
from webapp.batches.progress import BatchProgress, cancel_batch, compute_progress, get_annotated_items, retry_batch
from webapp.batches.services import add_file, move_conflicting_photos
from webapp.batches.views import get_team_batch
from webapp.core.validation import NulFreeText, parse_time_zone
from webapp.submissions.permissions import get_current_user

router = Router(tags=["batches"])


class BatchRequest(SubjectRequest):
    """The name of a new batch, and the default kind and site of its photos."""

    name: NulFreeText = Field(min_length=1, max_length=200)


class BatchFileRequest(RequestSchema):
    """The form fields that accompany an uploaded file."""

    path: NulFreeText = Field("", description="The relative path, which may name the site. Default: the file name.")
    time_zone: NulFreeText | None = Field(
        None, description="The camera's time zone, if neither the photo nor the site has one."
    )


class BatchSummary(BaseModel, from_attributes=True):
    """A batch without its progress."""

    id: int
    name: str
    kind: str
    site_id: int | None
    cancelled: bool
    created_at: datetime


class BatchResponse(BatchSummary):
    """A batch with its page URL and progress."""

    page: str
    progress: BatchProgress


class BatchFileResponse(BaseModel):
    """The processing state of one file in a batch."""

    path: str
    size: int
    photo: UUID | None = Field(description="Null for a file that is not a photo.")
    state: Literal["queued", "running", "done", "failed"]
    failure: str | None


@router.get("/batches", response=Page[BatchSummary])
def list_batches(request: HttpRequest, pagination: Query[PaginationQuery]) -> dict[str, Any]:
    """List the team's batches, oldest first."""
    return pagination.paginate_rows(get_current_user(request).team.batches.all(), BatchSummary.model_validate)


@router.post("/batches", response=BatchResponse)
def create_batch(request: HttpRequest, payload: BatchRequest) -> BatchResponse:
    """Create an empty batch."""
    user, (kind, site) = get_current_user(request), payload.resolve_kind_and_site(request)
    return _serialize_batch(user.team.batches.create(author=user, name=payload.name, kind=kind, site=site))


@router.get("/batches/{int:pk}", response=BatchResponse)
def get_batch(request: HttpRequest, pk: PathId) -> BatchResponse:
    """Return a batch and its progress."""
    return _serialize_batch(get_team_batch(request, pk))


@router.get("/batches/{int:pk}/files", response=Page[BatchFileResponse])
def list_batch_files(request: HttpRequest, pk: PathId, pagination: Query[PaginationQuery]) -> dict[str, Any]:
    """List a batch's files, oldest first."""
    return pagination.paginate_rows(get_annotated_items(get_team_batch(request, pk)), _serialize_batch_file)


@router.post("/batches/{int:pk}/files", response=BatchFileResponse)
def upload_batch_file(
    request: HttpRequest, pk: PathId, photo: File[UploadedFile], metadata: Form[BatchFileRequest]
) -> BatchFileResponse:
    """Add a file to a batch. The request is idempotent.

    A file that is not a photo is recorded as failed. A cancelled batch responds with 409.
    """
    if (batch := get_team_batch(request, pk)).cancelled:
        raise HttpError(409, "This batch was cancelled. Retry it to go on.")
    item = add_file(
        batch, get_current_user(request), photo, metadata.path or photo.name or "", parse_time_zone(metadata.time_zone)
    )
    return _serialize_batch_file(get_annotated_items(batch).get(pk=item.pk))


@router.post("/batches/{int:pk}/cancel", response=BatchResponse)
def cancel_batch_jobs(request: HttpRequest, pk: PathId) -> BatchResponse:
    """Cancel a batch. Uploaded files are retained, and running jobs finish."""
    cancel_batch(batch := get_team_batch(request, pk))
    return _serialize_batch(batch)


@router.post("/batches/{int:pk}/retry", response=BatchResponse)
def retry_batch_jobs(request: HttpRequest, pk: PathId) -> BatchResponse:
    """Requeue a batch's failed and cancelled photos."""
    retry_batch(batch := get_team_batch(request, pk))
    return _serialize_batch(batch)


@router.post("/batches/{int:pk}/move", response=BatchResponse)
def move_photos(request: HttpRequest, pk: PathId) -> BatchResponse:
    """Move photos that were previously uploaded for another site to the batch's site or kind."""
    move_conflicting_photos(batch := get_team_batch(request, pk))
    return _serialize_batch(batch)


def _serialize_batch(batch: Batch) -> BatchResponse:
    summary = BatchSummary.model_validate(batch).model_dump()
    return BatchResponse(**summary, page=batch.get_absolute_url(), progress=compute_progress(batch))


def _serialize_batch_file(item: Any) -> BatchFileResponse:
    """Return the response for `item`, a row of `get_annotated_items`."""
    failure = item.failure or item.job_failure or None
    return BatchFileResponse(
        path=item.path, size=item.size, photo=item.submission_id, state=item.state or "failed", failure=failure
    )
