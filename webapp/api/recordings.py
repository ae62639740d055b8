"""API endpoints for resumable video uploads and tank recordings."""

from typing import IO, Any, Literal, cast
from uuid import UUID

from django.http import Http404, HttpRequest, StreamingHttpResponse
from django.shortcuts import get_object_or_404
from ninja import Header, Router, Status
from pydantic import BaseModel, Field, create_model

from ml.errors import BadInputError
from ml.kinds import VIDEO_KIND
from ml.measurement import Measurement
from ml.tank.site import TankSite
from webapp.api.photos import set_provided_time
from webapp.api.schemas import describe_file_response
from webapp.core.validation import AwareTime, JsonId, JsonInteger, NulFreeText, parse_time_zone
from webapp.submissions.creation import build_photo_submission
from webapp.submissions.ingest import compute_idempotency_key
from webapp.submissions.models import Reading, SiteSource, Submission
from webapp.submissions.permissions import get_current_user, get_team_site, get_visible_submission
from webapp.tanks import resumable_upload
from webapp.tanks.baselines import update_setup
from webapp.tanks.models import Upload
from webapp.tanks.views import recordings

router = Router(tags=["recordings"])
_SITE_ONLY_KEYS = ("format", "kind", "reference", "corners", "lens", "baseline", "classifier")
_SETUP_FIELDS: dict[str, Any] = {
    name: (field.annotation, field) for name, field in TankSite.model_fields.items() if name not in _SITE_ONLY_KEYS
}
Setup: Any = create_model(
    "Setup", __config__={"extra": "forbid"}, __doc__="Keys of a tank's site file.", **_SETUP_FIELDS
)


class UploadRequest(BaseModel, extra="forbid"):
    """The name and size in bytes of a file to upload."""

    name: NulFreeText = Field(min_length=1)
    size: JsonInteger
    fingerprint: NulFreeText = Field("", max_length=64, description="Identifies an unfinished upload to resume.")


class UploadResponse(BaseModel):
    """An upload's total `size`, and the number of bytes received (`offset`)."""

    id: UUID
    size: int
    offset: int


class RecordingRequest(BaseModel, extra="forbid"):
    """The completed uploads of a recording: `clip` is the top view, and `front` the optional front view."""

    clip: UUID
    front: UUID | None = None
    site: JsonId | None = None
    taken_at: AwareTime | None = Field(None, description="The start time. Overrides the video's metadata.")
    setup: Setup = Setup()
    time_zone: NulFreeText | None = Field(None, description="The camera's time zone, if the video has none.")


class RecordingResponse(BaseModel):
    """A recording's job state, its progress from 0 to 1, and its result once the job has finished."""

    id: UUID
    page: str
    state: Literal["queued", "running", "done", "failed"]
    progress: float
    failure: str | None
    setup: dict[str, Any]
    result: Measurement | None


@router.post("/uploads", response=UploadResponse)
def begin_upload(request: HttpRequest, payload: UploadRequest) -> UploadResponse:
    """Start a resumable upload, or return the unfinished one with the same fingerprint."""
    return _serialize_upload(
        resumable_upload.begin_upload(get_current_user(request), payload.name, payload.size, payload.fingerprint)
    )


@router.get("/uploads/{uuid:pk}", response=UploadResponse)
def get_upload(request: HttpRequest, pk: UUID) -> UploadResponse:
    """Return an upload's current offset."""
    return _serialize_upload(_get_user_upload(request, pk))


@router.patch("/uploads/{uuid:pk}", response={200: UploadResponse, 409: UploadResponse})
def upload_chunk(
    request: HttpRequest,
    pk: UUID,
    offset: int = Header(alias="Upload-Offset", ge=0),  # type: ignore[type-arg]
) -> Status[UploadResponse]:
    """Append the request body at `Upload-Offset`. If that offset is wrong, respond with 409 and the current one."""
    upload = _get_user_upload(request, pk)
    try:
        resumable_upload.append_chunk(
            upload, offset, cast(IO[bytes], request), int(request.META.get("CONTENT_LENGTH") or 0)
        )
    except resumable_upload.WrongOffsetError:
        return Status(409, _serialize_upload(upload))
    return Status(200, _serialize_upload(upload))


@router.post("/recordings", response=RecordingResponse)
def create_recording(request: HttpRequest, payload: RecordingRequest) -> RecordingResponse:
    """Create a recording from completed uploads and queue its tracking. The request is idempotent."""
    if payload.clip == payload.front:
        raise BadInputError("The clip from above and the one from the front are the same upload.")
    key = compute_idempotency_key(get_current_user(request).pk, payload.clip, payload.front)
    if existing := Submission.objects.filter(idempotency_key=key).first():
        return _serialize_recording(existing)
    clips = [_get_user_upload(request, pk) for pk in (payload.clip, payload.front) if pk]
    site = get_team_site(request, payload.site, kind=VIDEO_KIND) if payload.site else None
    setup = payload.setup.model_dump(mode="json", exclude_unset=True)
    submission = build_photo_submission(get_current_user(request), clips[0].name, VIDEO_KIND, site)
    submission.idempotency_key, submission.setup, submission.site_source = key, setup, SiteSource.CHOSEN
    set_provided_time(submission, payload.taken_at)
    return _serialize_recording(
        resumable_upload.create_recording(clips, submission, parse_time_zone(payload.time_zone))
    )


@router.get("/recordings/{uuid:pk}", response=RecordingResponse)
def get_recording(request: HttpRequest, pk: UUID) -> RecordingResponse:
    """Return a recording's state and result."""
    return _serialize_recording(_get_visible_recording(request, pk))


@router.patch("/recordings/{uuid:pk}/setup", response=RecordingResponse)
def update_recording_setup(request: HttpRequest, pk: UUID, setup: Setup) -> RecordingResponse:
    """Update the provided keys of a recording's setup."""
    update_setup(recording := _get_visible_recording(request, pk), setup.model_dump(mode="json", exclude_unset=True))
    return _serialize_recording(recording)


@router.get("/recordings/{uuid:pk}/{name}.csv", openapi_extra=describe_file_response("text/csv"))
def download_recording_table(
    request: HttpRequest, pk: UUID, name: Literal["tracks", "features"]
) -> StreamingHttpResponse:
    """Export a recording's tracks or features as CSV."""
    return recordings.download_table(request, pk, name)


def _get_user_upload(request: HttpRequest, pk: UUID) -> Upload:
    return get_object_or_404(Upload, pk=pk, author=get_current_user(request))


def _get_visible_recording(request: HttpRequest, pk: UUID) -> Submission:
    if not (recording := get_visible_submission(request, pk)).is_recording:
        raise Http404
    return recording


def _serialize_upload(upload: Upload) -> UploadResponse:
    return UploadResponse(id=upload.pk, size=upload.size, offset=resumable_upload.get_received_bytes(upload))


def _serialize_recording(recording: Submission) -> RecordingResponse:
    """Return the response for `recording`, from its latest job."""
    job = recording.jobs.latest("pk")  # before the reading, which is committed when the job finishes
    reading, is_done = Reading.objects.filter(submission=recording).first(), job.state == job.State.DONE
    return RecordingResponse.model_validate(
        {"id": recording.pk, "page": recording.get_absolute_url(), "state": job.state, "setup": recording.setup}
        | {"progress": 1 if is_done else job.progress, "failure": job.failure or None}
        | {"result": reading.effective_measurement if reading and is_done else None}
    )
