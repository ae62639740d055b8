"""Tracks one clip in time slices. The state between slices is serialized, so that any worker can resume."""

import io
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, is_dataclass
from typing import TYPE_CHECKING, Any, get_type_hints

import av
import numpy as np

from ml.arrays import FloatArray
from ml.errors import BadInputError
from ml.media.video import DAMAGED_MESSAGE, MAX_DURATION_SECONDS, TOO_LONG_MESSAGE, VideoReader
from ml.tank.background_model import estimate_background
from ml.tank.site import MAX_FISH
from ml.tank.tracker import Tracker
from ml.tank.tracks import Tracks

if TYPE_CHECKING:
    from ml.networks.box_detector import BoxDetector

STATE_VERSION = 2  # of the serialized tracker, whose keys are its field names

_MIN_FRAME_INTERVAL_SECONDS = 1 / 75  # frames are skipped in faster clips
_MIN_CLIP_SECONDS = 1

_COUNT_QUANTILE = 0.9
_SPARE_TRACKS = 3  # so that a speck that acquires a track does not displace a fish
_LONG_SEGMENT_FRAMES = 25
_MIN_ISOLATED_FRACTION = 0.03


@dataclass(frozen=True)
class SliceResult:
    state: bytes
    rows: bytes  # float32, per frame: the time, then (x, y, is isolated) for each track
    is_last: bool


@dataclass(frozen=True)
class ClipTracking:
    tracks: Tracks  # in the clip's pixels
    fish_count: int
    unusable_fraction: float  # the fraction of frames in which the whole image changed or shifted


def start_tracking(
    clip: VideoReader, border: FloatArray | None, fish_count: int | None, detector: BoxDetector
) -> bytes:
    """Estimate the background, and return the serialized initial state.

    `border` (N, 2) outlines the water in the clip's pixels. `fish_count` is the site's number of fish, if it has one.
    """
    if clip.header.seconds < _MIN_CLIP_SECONDS:
        raise BadInputError(f"The clip is shorter than {_MIN_CLIP_SECONDS} second.")
    return _serialize_tracker(
        Tracker.create_empty(
            estimate_background(clip, border, fish_count, detector),
            fish_count + _SPARE_TRACKS if fish_count else MAX_FISH,
        )
    )


def track_slice(
    clip: VideoReader, state: bytes, should_continue: Callable[[float, av.VideoFrame], bool] | None = None
) -> SliceResult:
    """Track `clip` from `state`, and return the new state and this slice's rows.

    `should_continue` receives each tracked frame with its time, and ends the slice by returning False. Raises
    BadInputError if the clip is too long or truncated.
    """
    tracker, rows, is_last, time_s, frame = _deserialize_tracker(state), bytearray(), True, 0.0, None
    size = tracker.background.image.shape[1], tracker.background.image.shape[0]
    scale = np.divide((clip.header.width, clip.header.height), size)
    # Start a second early, because a seek may land on a keyframe that is presented after the requested time.
    for time_s, frame in clip.iter_frames(max(tracker.time_s - 1, 0)):
        if time_s > MAX_DURATION_SECONDS + 1:
            raise BadInputError(TOO_LONG_MESSAGE)
        if time_s < tracker.time_s + _MIN_FRAME_INTERVAL_SECONDS:
            continue
        positions, is_isolated = tracker.track_frame(
            clip.extract_yuv_planes(frame, size, (tracker.background.channel,))[0], time_s
        )
        rows += np.append(time_s, np.column_stack([positions * scale, is_isolated])).astype(np.float32).tobytes()
        if should_continue and not should_continue(time_s, frame):
            is_last = False
            break
    if is_last and (tracker.frame_count < 2 or frame is None or not clip.is_at_end(time_s, frame)):
        raise BadInputError(DAMAGED_MESSAGE)
    return SliceResult(_serialize_tracker(tracker), bytes(rows), is_last)


def finish_tracking(state: bytes, rows: Iterable[bytes], clip_width: int, stated_count: int | None) -> ClipTracking:
    """Return the tracks from the final `state` and all slices' `rows`, with swaps undone and surplus tracks merged."""
    tracker = _deserialize_tracker(state)
    track_count = max(int(np.isfinite(tracker.motion.seconds_since_detection).nonzero()[0].max(initial=0)) + 1, 1)
    column_count = 1 + 3 * len(tracker.motion.positions)
    parts = (
        np.frombuffer(part, np.float32).reshape(-1, column_count)[:, : 1 + 3 * track_count].copy() for part in rows
    )
    table = np.concatenate(list(parts))
    positions = table[:, 1:].reshape(len(table), track_count, 3)  # x, y, and whether the fish is isolated
    for first, second, start, end in tracker.swaps.tolist():
        positions[start:end, [first, second]] = positions[start:end, [second, first]]
    isolated_fractions = positions[..., 2].mean(axis=0)
    # With no stated count, use how many fish are often isolated at once. Reflections and specks are transient.
    fish_count = int(np.quantile(positions[..., 2].sum(axis=1), _COUNT_QUANTILE, method="higher"))
    if stated_count:
        fish_count = min(stated_count, int((isolated_fractions > _MIN_ISOLATED_FRACTION).sum()))
    positions = np.asarray(
        _merge_surplus_tracks(positions, np.argsort(-isolated_fractions, kind="stable"), fish_count), np.float32
    )
    body_length = tracker.background.body_px * clip_width / tracker.background.image.shape[1]
    visibility = (np.isfinite(positions[..., 0]) + positions[..., 2]).astype(np.uint8)
    tracks = Tracks(table[:, 0].astype(float), positions[..., :2], body_length, visibility=visibility)
    return ClipTracking(tracks, fish_count, tracker.unusable_frames / tracker.frame_count)


def _merge_surplus_tracks(positions: FloatArray, ranking: np.ndarray, fish_count: int) -> FloatArray:
    """Return the top `fish_count` tracks in `ranking`, as (frames, fish, 3).

    Each segment of a surplus track goes to a fish that was lost during it, or wrongly assigned to another's blob.
    """
    merged = np.ascontiguousarray(positions[:, np.sort(ranking[:fish_count])])
    for track in positions.swapaxes(0, 1)[ranking[fish_count:]] if fish_count else ():
        for start, end in np.flatnonzero(np.diff(track[:, 2] > 0, prepend=False, append=False)).reshape(-1, 2):
            is_vacant = np.isnan(merged[start:end, :, 0])
            if is_vacant.mean(axis=0).max() < 0.5 and end - start > _LONG_SEGMENT_FRAMES:
                is_vacant = merged[start:end, :, 2] == 0
            if is_vacant.mean(axis=0).max() > 0.5:
                recipient = is_vacant.mean(axis=0).argmax()
                merged[start:end, recipient][is_vacant[:, recipient]] = track[start:end][is_vacant[:, recipient]]
    return merged


def _serialize_tracker(tracker: Tracker) -> bytes:
    """Return `tracker` as an .npz file whose keys are dotted field paths."""

    def flatten_fields(value: Any, path: str) -> dict[str, Any]:
        """Return the leaf values of a nested dataclass, keyed by dotted field path."""
        if not is_dataclass(value):
            return {path: value}
        return {
            key: leaf
            for field in fields(value)
            for key, leaf in flatten_fields(getattr(value, field.name), f"{path}.{field.name}").items()
        }

    buffer = io.BytesIO()
    np.savez(buffer, **flatten_fields(tracker, "tracker"))
    return buffer.getvalue()


def _deserialize_tracker(state: bytes) -> Tracker:
    """Return the Tracker in `state`, an .npz file whose keys are dotted field paths."""
    stored = np.load(io.BytesIO(state))

    def build_value(value_type: Any, path: str) -> Any:
        """Return the stored value at `path`, or a `value_type` built from the values under it."""
        if path in stored:
            return values if (values := stored[path]).ndim else values.item()
        return value_type(
            **{name: build_value(hint, f"{path}.{name}") for name, hint in get_type_hints(value_type).items()}
        )

    tracker: Tracker = build_value(Tracker, "tracker")
    return tracker
