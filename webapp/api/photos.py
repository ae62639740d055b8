"""API endpoints that upload photos and return their results."""

from typing import Any, Literal
from uuid import UUID

from django.http import Http404, HttpRequest, HttpResponse
from django.utils import timezone
from ninja import File, Form, Router, UploadedFile
from ninja.errors import AuthorizationError
from ninja.security import django_auth
from pydantic import BaseModel, Field

from ml.errors import BadInputError
from ml.kinds import KINDS
from ml.measurement import Measurement
from ml.media.exif import find_time_error
from webapp.api.auth import TokenAuth
from webapp.api.schemas import Page, PageSize, RequestSchema, describe_file_response
from webapp.core.absolute_urls import get_root_url
from webapp.core.validation import AwareTime, Id, JsonId, NulFreeText, parse_time_zone
from webapp.jobs.models import Priority
from webapp.results.serializers import ReadingRow, serialize_readings
from webapp.sites.models import Site
from webapp.submissions.creation import SiteConflictError, add_photo, build_photo_submission
from webapp.submissions.forms import is_plausible_time
from webapp.submissions.ingest import ingest_photo
from webapp.submissions.models import LocationSource, Reading, Submission, TimeSource
from webapp.submissions.permissions import get_current_user, get_team_site, get_visible_reading, get_visible_submission
from webapp.submissions.reprocessing import enqueue_remeasurement
from webapp.submissions.site_assignment import assign_site, get_unassigned_submissions
from webapp.submissions.views.media import render_overlay_jpeg

router = Router(tags=["photos"])
OptionalKind: Any = Literal[tuple(KINDS)] | None
_SITE_DESCRIPTION = "If omitted, the site is matched by name, serial number or location."


class SubjectRequest(RequestSchema):
    """The kind of measurement and the site. Both are optional."""

    kind: OptionalKind = Field(None, description="Default: the site's kind, or else detected from the photo.")
    site: JsonId | None = Field(None, description=_SITE_DESCRIPTION)

    def resolve_kind_and_site(self, request: HttpRequest) -> tuple[str, Site | None]:
        """Return (kind, site). The kind is "" if it must be detected. Raise BadInputError if they conflict."""
        site = get_team_site(request, self.site) if self.site else None
        if site and self.kind not in (None, site.kind):
            raise BadInputError(f"{site} is a {site.kind}, not a {self.kind}.")
        return site.kind if site else self.kind or "", site


class PhotoUploadRequest(SubjectRequest):
    """The form fields that accompany an uploaded photo."""

    site: Id | None = Field(None, description=_SITE_DESCRIPTION)
    taken_at: AwareTime | None = Field(None, description="Overrides the photo's capture time.")
    time_zone: NulFreeText | None = Field(
        None, description="The camera's time zone, if neither the photo nor the site has one."
    )
    latitude: float | None = Field(None, ge=-90, le=90)
    longitude: float | None = Field(None, ge=-180, le=180)


class PhotoResponse(BaseModel):
    """A photo's job state, and its result once the job has finished."""

    id: UUID
    page: str
    state: Literal["queued", "running", "done", "failed"]
    failure: str | None
    warning: str | None = Field(description="Why the file's time, or the site that it was sent for, was not used.")
    reading: ReadingRow | None
    result: Measurement | None = Field(description="With the evidence: details, overlay and models.")


class UnassignedPhotoResponse(BaseModel):
    """A photo with no site. `doubt` explains why none was matched."""

    id: UUID
    file: str
    kind: str
    doubt: str
    candidates: list[int] = Field(description="The IDs of the candidate sites.")


class SiteAssignmentRequest(RequestSchema):
    """The photos to assign to a site."""

    photos: list[UUID] = Field(max_length=2000)
    site: JsonId | None = Field(description="Null marks the photos as belonging to no site.")


class SiteAssignmentResponse(BaseModel):
    """The outcome of a site assignment."""

    moved: int = Field(description="The number moved. Unmeasured photos and those of another kind are skipped.")


@router.post("/photos", response=PhotoResponse, auth=[TokenAuth(allow_camera_tokens=True), django_auth])
def post_photo(request: HttpRequest, photo: File[UploadedFile], metadata: Form[PhotoUploadRequest]) -> PhotoResponse:
    """Upload a photo and queue its measurement. A camera token needs only the file.

    Uploading the same file again returns the same photo.
    """
    camera_site: Site | None = getattr(request.auth, "site", None)  # type: ignore[attr-defined]
    if camera_site and metadata.site not in (None, camera_site.pk):
        raise AuthorizationError(message="A camera's token can only post photos to its site.")
    metadata.site = camera_site.pk if camera_site else metadata.site
    submission = build_photo_submission(
        get_current_user(request), photo.name or "", *metadata.resolve_kind_and_site(request)
    )
    zone = parse_time_zone(metadata.time_zone)
    if (metadata.latitude is None) != (metadata.longitude is None):
        raise BadInputError("Give both a latitude and a longitude, or neither.")
    if metadata.latitude is not None:
        submission.latitude, submission.longitude, submission.place_source = (
            metadata.latitude,
            metadata.longitude,
            LocationSource.PIN,
        )
    if camera_site and metadata.taken_at and (error := find_time_error(metadata.taken_at, timezone.now())):
        metadata.taken_at, submission.time_warning = None, error  # not rejected: cameras ignore error responses
    set_provided_time(submission, metadata.taken_at)
    if not camera_site:
        try:
            return serialize_photo(request, add_photo(photo, submission, Priority.NORMAL, zone))
        except SiteConflictError as error:
            warning = f"{error} To move it, use photos/assign or photos/{error.photo.pk}/again."
            return serialize_photo(request, error.photo).model_copy(update={"warning": warning})
    if not metadata.taken_at:
        submission.set_time(timezone.now().astimezone(camera_site.zone), TimeSource.ARRIVAL)
    stored = ingest_photo(photo, submission, Priority.NORMAL, scope=f"site {camera_site.pk}", browser_zone=zone)
    return serialize_photo(request, stored).model_copy(update={"reading": None, "result": None})


@router.get("/photos/waiting", response=Page[UnassignedPhotoResponse])
def list_unassigned_photos(request: HttpRequest, after: UUID | None = None, limit: PageSize = 100) -> dict[str, Any]:
    """List the team's photos that have no site."""
    submissions = list(
        get_unassigned_submissions(get_current_user(request).team)
        .filter(pk__gt=after or UUID(int=0))
        .order_by("pk")[: limit + 1]
    )
    items = [
        UnassignedPhotoResponse(
            id=submission.pk,
            file=submission.path,
            kind=submission.kind,
            doubt=submission.site_doubt,
            candidates=submission.candidates,
        )
        for submission in submissions[:limit]
    ]
    return {"items": items, "next": str(items[-1].id) if len(submissions) > limit else None}


@router.post("/photos/assign", response=SiteAssignmentResponse)
def assign_photos(request: HttpRequest, payload: SiteAssignmentRequest) -> SiteAssignmentResponse:
    """Assign photos to a site. Photos of other teams are ignored."""
    site = get_team_site(request, payload.site) if payload.site else None
    photo_teams = Submission.objects.filter(pk__in=payload.photos).values_list("pk", "team")
    return SiteAssignmentResponse(
        moved=assign_site([pk for pk, team_id in photo_teams if team_id == get_current_user(request).team_id], site)
    )


@router.get("/photos/{uuid:pk}", response=PhotoResponse)
def get_photo(request: HttpRequest, pk: UUID) -> PhotoResponse:
    """Return a photo's state and result."""
    return serialize_photo(request, get_visible_submission(request, pk))


@router.post("/photos/{uuid:pk}/again", response=PhotoResponse)
def remeasure_photo(request: HttpRequest, pk: UUID, payload: SubjectRequest) -> PhotoResponse:
    """Measure a photo again, optionally as another kind or at another site. Reviewed photos are not changed."""
    photo, (kind, site) = get_visible_submission(request, pk), payload.resolve_kind_and_site(request)
    if (photo.team_id is None or photo.is_recording) and (kind not in ("", photo.kind)):
        raise BadInputError(f"This can only be measured as a {photo.kind}.")
    retains_site = not site and kind in ("", photo.kind)
    enqueue_remeasurement(photo, kind or photo.kind, photo.site if retains_site else site, priority=Priority.NORMAL)
    return serialize_photo(request, photo)


@router.get("/photos/{uuid:pk}/overlay.jpg", openapi_extra=describe_file_response("image/jpeg"))
def get_overlay(request: HttpRequest, pk: UUID) -> HttpResponse:
    """Return the photo as a JPEG with the measurement overlay drawn on it."""
    reading = get_visible_reading(request, pk)
    if not reading.measurement or not (photo := reading.submission.photo).working_copy:
        raise Http404
    shapes = Measurement.model_validate(reading.measurement).overlay
    return HttpResponse(render_overlay_jpeg(photo, shapes), content_type="image/jpeg")


def set_provided_time(submission: Submission, taken_at: AwareTime | None) -> None:
    """Set the capture time of `submission` to `taken_at`, if provided. Raise BadInputError if it is implausible."""
    if taken_at and not is_plausible_time(taken_at):
        raise BadInputError(f"{taken_at.isoformat()} is in the future.")
    if taken_at:
        submission.set_time(taken_at, TimeSource.TYPED)


def serialize_photo(request: HttpRequest, photo: Submission) -> PhotoResponse:
    """Return the response for `photo`. It has no reading or result while the measurement job is unfinished."""
    # Query the job before the reading, which is committed when the job finishes.
    job, base_url = photo.jobs.get_latest_measurement_job(), get_root_url(request)
    readings = Reading.objects.filter(pk=photo.pk)
    reading = None if job.is_unfinished else readings.first()
    return PhotoResponse.model_validate(
        {
            "id": photo.pk,
            "page": base_url + photo.get_absolute_url(),
            "state": job.state,
            "failure": job.failure or None,
        }
        | {"warning": photo.time_warning or None}
        | {
            "reading": reading and serialize_readings(readings, base_url)[0],
            "result": reading and reading.effective_measurement,
        }
    )
