"""Views for uploading a recording, labeling its time ranges, and serving its preview, tracks and CSV files."""

from pathlib import PurePath
from typing import Any
from uuid import UUID

import numpy as np
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_POST, require_safe
from whitenoise.middleware import WhiteNoiseMiddleware
from whitenoise.responders import StaticFile

from ml.errors import BadInputError
from ml.measurement import Measurement
from ml.media import video
from ml.tank.schema import RecordingDetails
from ml.tank.track_io import RecordingTracks, generate_features_csv, generate_tracks_csv
from ml.tank.tracks import Tracks
from webapp.core.form_fields import get_filled_rows
from webapp.submissions.forms import SubjectForm
from webapp.submissions.models import Submission
from webapp.submissions.permissions import get_current_user, get_requested_media, get_visible_submission
from webapp.submissions.storage import is_local_storage, stream_s3_object
from webapp.submissions.views.media import cache_privately
from webapp.tanks.baselines import update_setup
from webapp.tanks.forms import SEGMENT_SECONDS, TrackSegmentForm, build_range_formset

_SAMPLES_PER_SECOND = 15


@require_safe
def upload_recording(request: HttpRequest) -> HttpResponse:
    """Render the page that uploads a recording."""
    form = SubjectForm(get_current_user(request).team, initial={"subject": request.GET.get("subject")}, for_videos=True)
    form.fields["subject"].label = "Site"
    return render(
        request,
        "tanks/new.html",
        {"form": form, "video_module": video, "max_duration_hours": video.MAX_DURATION_SECONDS // 3600},
    )


def get_tracked_recording(request: HttpRequest, pk: UUID) -> Submission:
    """Return the recording `pk`. Raise Http404 if the user cannot view it or it has no tracks."""
    if not (recording := get_visible_submission(request, pk)).tracks:
        raise Http404
    return recording


@require_POST
def set_ranges(request: HttpRequest, pk: UUID) -> HttpResponse:
    """Save a recording's labeled time ranges, or render the formset again with its errors."""
    recording, error_message = get_tracked_recording(request, pk), None
    formset = build_range_formset(recording, request.POST)
    if formset.is_valid():
        ranges = [
            {"start_s": row["start"].total_seconds(), "end_s": row["end"].total_seconds(), "label": row["label"]}
            for row in get_filled_rows(formset)
        ]
        try:
            update_setup(recording, {"ranges": ranges})
            return redirect(recording)
        except BadInputError as error:
            error_message = str(error)
    return render(
        request,
        "tanks/ranges_page.html",
        {"submission": recording, "formset": formset, "error_message": error_message},
        status=422,
    )


@require_safe
@cache_privately
def serve_preview(request: HttpRequest, pk: UUID) -> HttpResponseBase:
    """Serve a recording's MP4 preview with support for Range requests, which browsers need in order to seek.

    Local files go through WhiteNoise, because Django's FileResponse ignores the Range header.
    """
    if not (preview_file := get_requested_media(request, pk).preview):
        raise Http404
    if not is_local_storage():
        s3_response = stream_s3_object(preview_file.name, "video/mp4", request.headers.get("Range", ""))
        s3_response["Accept-Ranges"] = "bytes"
        return s3_response
    response: HttpResponseBase = WhiteNoiseMiddleware.serve(
        StaticFile(preview_file.path, [("Content-Type", "video/mp4")]), request
    )
    return response


@require_safe
def get_track_segment(request: HttpRequest, pk: UUID) -> JsonResponse:
    """Return one minute of every track as JSON, so that the page's memory use is independent of the duration."""
    recording, form = get_tracked_recording(request, pk), TrackSegmentForm(request.GET)
    if not form.is_valid():
        raise Http404
    tracked = _load_tracks(recording)
    details: RecordingDetails = recording.reading.measurement["details"]
    front_delay_seconds = details["pairing"]["front_delay_s"] if details["pairing"] else 0
    times = (
        form.cleaned_data["minute"] * SEGMENT_SECONDS
        + np.arange(-2 * _SAMPLES_PER_SECOND, SEGMENT_SECONDS * _SAMPLES_PER_SECOND + 1) / _SAMPLES_PER_SECOND
    )
    clips = [
        _serialize_tracks(tracks, times - delay_seconds)
        for tracks, delay_seconds in zip(tracked.clip_tracks, (0, front_delay_seconds), strict=False)
    ]
    tank = {
        "tank": _serialize_tracks(tracked.tank_tracks, times),
        "axes": tracked.tank_tracks.axes,
        "unit": tracked.unit,
    }
    return JsonResponse(
        {"start": times[0], "rate": _SAMPLES_PER_SECOND, "clips": clips, "body": tracked.clip_tracks[0].body_length}
        | tank
    )


@require_safe
def download_table(request: HttpRequest, pk: UUID, name: str) -> StreamingHttpResponse:
    """Stream a recording's tracks or features as CSV. `name` is "tracks" or "features"."""
    recording = get_tracked_recording(request, pk)
    result = Measurement.model_validate(recording.reading.measurement)
    rows = generate_tracks_csv(_load_tracks(recording)) if name == "tracks" else generate_features_csv(result)
    disposition = content_disposition_header(True, f"{PurePath(recording.photo.name).stem}-{name}.csv")
    return StreamingHttpResponse(rows, content_type="text/csv", headers={"Content-Disposition": disposition})


def _load_tracks(recording: Submission) -> RecordingTracks:
    """Load the recording's tracks from storage."""
    with recording.tracks.open("rb") as file:
        return RecordingTracks.from_file(file)


def _serialize_tracks(tracks: Tracks, times: np.ndarray) -> list[list[Any]]:
    """Return the positions at `times` (seconds) as nested lists (fish, time), with None for a missing position."""
    return [
        [None if np.isnan(position[0]) else position for position in track]
        for track in tracks.interpolate_positions(times).swapaxes(0, 1).round(2).tolist()
    ]
