"""Serializes a recording's tracks as .npz, and exports its tracks and features as CSV."""

import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any, cast

import numpy as np

from ml.measurement import Measurement
from ml.tank.behavior_features import FEATURES
from ml.tank.schema import RecordingDetails
from ml.tank.tracks import VISIBILITY_NAMES, Tracks

_CHUNK_FRAMES = 500
_UNIT_SUFFIXES = {"L": "L", "L/s": "L_per_s", "L/s²": "L_per_s2", "°/s": "deg_per_s", "L²": "L2", "%": "percent"}


@dataclass(frozen=True)
class RecordingTracks:
    """A recording's stored tracks: `tank_tracks` in `unit`, and each clip's tracks in pixels."""

    tank_tracks: Tracks
    unit: str
    clip_tracks: list[Tracks]  # in pixels; the first has the same times and fish as `tank_tracks`

    def to_bytes(self) -> bytes:
        """Return the .npz file's content. Its keys are a storage format."""
        arrays, buffer = dict[str, Any](), io.BytesIO()
        for index, tracks in enumerate([self.tank_tracks, *self.clip_tracks]):
            arrays |= {
                f"{index}.times": tracks.times,
                f"{index}.places": tracks.positions,
                f"{index}.body": tracks.body_length,
                f"{index}.axes": tracks.axes,
                f"{index}.sights": tracks.visibility,
            }
        np.savez(buffer, format=1, unit=self.unit, **arrays)
        return buffer.getvalue()

    @classmethod
    def from_file(cls, file: IO[bytes]) -> RecordingTracks:
        """Return the tracks that `to_bytes` stored in `file`."""
        stored = np.load(file)
        in_tank, *in_clips = (
            Tracks(
                stored[f"{index}.times"],
                stored[f"{index}.places"],
                float(stored[f"{index}.body"]),
                str(stored[f"{index}.axes"]),
                stored[f"{index}.sights"],
            )
            for index in range(3)
            if f"{index}.times" in stored
        )
        return cls(in_tank, str(stored["unit"]), in_clips)


def generate_tracks_csv(tracks: RecordingTracks) -> Iterator[str]:
    """Yield CSV text in chunks: one row per frame and located fish, in pixels and, where known, in cm."""
    clip, tank = tracks.clip_tracks[0], tracks.tank_tracks
    metric_axes = tank.axes if tracks.unit == "cm" else ""
    yield ",".join(["frame", "time_s", "fish", "sight", "x_px", "y_px", *(f"{axis}_cm" for axis in metric_axes)]) + "\n"
    for first in range(0, len(clip.times), _CHUNK_FRAMES):
        chunk = slice(first, first + _CHUNK_FRAMES)
        frames, fish = np.nonzero(np.isfinite(clip.positions[chunk, :, 0]))
        positions = np.dstack([clip.positions[chunk], tank.positions[chunk, :, : len(metric_axes)]])[frames, fish]
        visibility = np.full(len(fish), 2) if clip.visibility is None else clip.visibility[chunk][frames, fish]
        columns = (frames + first, clip.times[chunk][frames], fish + 1, visibility, positions)
        yield "".join(
            f"{frame},{time:.3f},{number},{VISIBILITY_NAMES[visibility_index]},"
            f"{','.join(map(_format_coordinate, position))}\n"
            for frame, time, number, visibility_index, position in zip(
                *(column.tolist() for column in columns), strict=True
            )
        )


def _format_coordinate(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.2f}"


def generate_features_csv(result: Measurement) -> Iterator[str]:
    """Yield CSV lines: one row per window, with its features, label, classification and deciding features."""
    details = cast(RecordingDetails, result.details)
    windows, length_unit = details.get("windows", []), details["unit"]
    names = [name for name in FEATURES if any(name in window["features"] for window in windows)]
    headers = (f"{name}_{_UNIT_SUFFIXES[FEATURES[name][1]].replace('L', length_unit)}" for name in names)
    yield ",".join(["start_s", "end_s", *headers, "label", "judged", "deciding"]) + "\n"
    for window in windows:
        classification = {True: "abnormal", False: "normal", None: ""}[window.get("abnormal")]
        numbers = [window["start_s"], window["end_s"], *(window["features"].get(name, "") for name in names)]
        deciding = " ".join(name for name in window.get("pushes", ()) if name in FEATURES)
        yield ",".join([*map(str, numbers), window["label"] or "", classification, deciding]) + "\n"
