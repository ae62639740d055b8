"""Job handler that tracks the fish in a recording, in resumable time slices."""

import io
from tempfile import NamedTemporaryFile
from typing import cast

import av
from django.core.files import File
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import transaction
from pydantic import BaseModel

from ml.media.video import open_video, read_video_header
from ml.pipeline import Pipeline
from ml.tank import incremental_tracking, preview
from ml.tank.recording import build_recording_result, list_view_names
from ml.tank.solve import solve
from tasks.handlers.measure_photo import build_copy_prefix, store_image_copies, store_run
from tasks.local_files import open_stored_video
from tasks.time_slice import TimeSlice, read_workspace_file
from webapp.jobs.models import Job, Priority
from webapp.jobs.queue import Claim
from webapp.submissions.models import Media, Submission
from webapp.tanks.baselines import (
    enqueue_classification,
    get_classification_settings,
    get_tank_settings,
    reclassify_recordings,
)


class _ClipProgress(BaseModel):
    """One clip's progress, as storage names in the job's workspace. The field names are checkpoint keys."""

    state: str  # the serialized tracker
    rows: list[str] = []  # each slice's track rows
    pieces: list[str] = []  # each slice's segment of the preview video
    done: bool = False


class _Checkpoint(BaseModel):
    """The progress of a tracking job, stored in `Job.checkpoint`. `seconds` is the processing time so far."""

    clips: list[_ClipProgress] = []
    seconds: float = 0
    state_version: int = 1  # of the clips' state files; checkpoints without the key have version 1


def _load_checkpoint(job: Job) -> _Checkpoint:
    """Return the job's checkpoint, or an empty one if it has another state version, so that tracking restarts."""
    checkpoint = _Checkpoint(**job.checkpoint)
    if checkpoint.state_version != incremental_tracking.STATE_VERSION:
        return _Checkpoint(state_version=incremental_tracking.STATE_VERSION)
    return checkpoint


def track_recording(job: Job, claim: Claim, pipeline: Pipeline) -> None:
    """Run the next step of a tracking job, and save a checkpoint.

    The steps are: initialize each clip, track each clip in time slices, concatenate each preview, and store the result.
    """
    recording, checkpoint, time_slice = cast(Submission, job.submission), _load_checkpoint(job), TimeSlice(job, claim)
    media, site, obsolete_state = list(recording.media.all()), get_tank_settings(recording), None
    unfinished_index = next((index for index, clip in enumerate(checkpoint.clips) if not clip.done), None)
    if (started_count := len(checkpoint.clips)) < len(media):
        with open_stored_video(media[started_count].original.name) as file, open_video(file) as clip:
            store_image_copies(media[started_count], clip.extract_poster())
            state = pipeline.load_tank_observer().start_tracking(
                clip, list_view_names(len(media), site)[started_count], site
            )
        checkpoint.clips.append(_ClipProgress(state=time_slice.save_workspace_file("state", state)))
    elif unfinished_index is not None:
        obsolete_state = checkpoint.clips[unfinished_index].state
        _track_clip_slice(media, unfinished_index, checkpoint.clips[unfinished_index], time_slice)
    elif missing_previews := [pair for pair in zip(media, checkpoint.clips, strict=True) if not pair[0].preview]:
        _concatenate_preview(*missing_previews[0])
    else:
        _store_result(job, claim, pipeline, checkpoint, time_slice)
        return
    checkpoint.seconds += time_slice.elapsed_seconds
    if claim.pause_job(checkpoint.model_dump()) and obsolete_state:
        default_storage.delete(obsolete_state)


def _track_clip_slice(media: list[Media], index: int, progress: _ClipProgress, time_slice: TimeSlice) -> None:
    """Track clip `index` for one time slice while encoding its preview segment, and update `progress`."""
    durations, encoded = [clip_media.seconds or 0 for clip_media in media], io.BytesIO()
    with open_stored_video(media[index].original.name) as file, open_video(file) as clip:
        segment = None if media[index].preview else preview.SegmentWriter(clip, encoded)

        def handle_frame(time_seconds: float, frame: av.VideoFrame) -> bool:
            if segment:
                segment.add_frame(time_seconds, frame)
            return time_slice.should_continue((sum(durations[:index]) + time_seconds) / sum(durations))

        result = incremental_tracking.track_slice(clip, read_workspace_file(progress.state), handle_frame)
        if segment and not segment.is_empty:
            segment.close()
            progress.pieces.append(time_slice.save_workspace_file("piece", encoded.getvalue()))
    progress.state, progress.done = time_slice.save_workspace_file("state", result.state), result.is_last
    progress.rows.append(time_slice.save_workspace_file("rows", result.rows))


def _concatenate_preview(media: Media, progress: _ClipProgress) -> None:
    """Concatenate the clip's preview segments, and store the result as `media.preview`."""
    with NamedTemporaryFile() as output_file:
        preview.concatenate_segments(
            (io.BytesIO(read_workspace_file(name)) for name in progress.pieces), output_file.name
        )
        Media.objects.filter(pk=media.pk).update(
            preview=default_storage.save(f"{build_copy_prefix(media)}.mp4", File(output_file))
        )


def _store_result(job: Job, claim: Claim, pipeline: Pipeline, checkpoint: _Checkpoint, time_slice: TimeSlice) -> None:
    """Assemble the clips' tracks, classify the behavior, and store the run and the tracks file."""
    recording, clips = cast(Submission, job.submission), []
    site = get_tank_settings(recording)
    for media, clip in zip(recording.media.all(), checkpoint.clips, strict=True):
        with open_stored_video(media.original.name) as file:
            header = read_video_header(file)
        clips.append(
            (
                header,
                incremental_tracking.finish_tracking(
                    read_workspace_file(clip.state), map(read_workspace_file, clip.rows), header.width, site.fish
                ),
            )
        )
    tracking_result = build_recording_result(clips, site, pipeline.load_tank_observer().clip_versions)
    measurement = solve(
        tracking_result.observation, get_classification_settings(recording, tracking_result.observation)
    )
    tracks_name = default_storage.save(
        f"{build_copy_prefix(recording.photo)}-{job.pk}.npz", ContentFile(tracking_result.tracks.to_bytes())
    )
    with transaction.atomic():
        if is_finished := claim.finish_job():
            locked_recording = Submission.objects.select_for_update().get(pk=recording.pk)
            Submission.objects.filter(pk=recording.pk).update(tracks=tracks_name)
            store_run(job, tracking_result.observation, measurement, checkpoint.seconds + time_slice.elapsed_seconds)
            if locked_recording.setup != recording.setup:  # time ranges were labeled during this last slice
                enqueue_classification(locked_recording, Priority.URGENT)
            if locked_recording.site and get_tank_settings(locked_recording).ranges:
                reclassify_recordings(locked_recording.site, exclude=locked_recording)
    if unused_name := recording.tracks.name if is_finished else tracks_name:
        default_storage.delete(unused_name)
