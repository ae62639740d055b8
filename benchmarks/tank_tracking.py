"""Measures the tracker's accuracy on real and synthetic clips, and its speed.

python -m benchmarks.tank_tracking DATA/tank
"""

import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from benchmarks.tank_published_data import MATCH_CM, compute_mota
from ml.arrays import FloatArray
from ml.pipeline import Pipeline
from ml.recording_measurement import measure_recording
from ml.settings import ModelSettings
from ml.tank.recording import RecordingResult
from ml.tank.site import TankSite
from ml.tank.tracks import VISIBILITY_NAMES
from ml.training.random_sampler import RandomSampler
from ml.training.tank.videos import WATER_CM, VideoRenderer, simulate_trajectories, write_clip

MATCH_PX = 20
SEEDS, FISH_COUNT, SECONDS, STOP_TIMES, DELAY_S = (101, 102, 103), 6, 40, (0, 20), 3.3
PIPELINE = Pipeline(ModelSettings.from_environment())


def track_files(*files: Path, site: TankSite | None = None) -> tuple[RecordingResult, float]:
    """Return the tracked recording and the seconds that tracking took. Exit if a file cannot be read."""
    report = measure_recording(PIPELINE, list(map(str, files)), site)
    if report.tracking_result is None:
        sys.exit(str(report))
    return report.tracking_result, report.seconds


def count_matches(predicted: FloatArray, reference: FloatArray) -> int:
    """Return the number of one-to-one pairs of points that are within MATCH_PX."""
    distances = cdist(predicted, reference)
    return int((distances[linear_sum_assignment(distances.clip(max=MATCH_PX + 1))] <= MATCH_PX).sum())


def evaluate_fasttrack_clip(directory: Path) -> None:
    """Print recall and precision against FastTrack's published positions."""
    tracks = track_files(directory / "clip.mp4")[0].tracks.clip_tracks[0]
    table = np.loadtxt(directory / "tracking.txt", skiprows=1)
    assert tracks.visibility is not None
    print(f"FastTrack's {len(table)} points, against {tracks.positions.shape[1]} fish")
    for name, mask in (
        ("all", np.isfinite(tracks.positions[..., 0])),
        ("apart", tracks.visibility == VISIBILITY_NAMES.index("apart")),
    ):
        frames = enumerate(zip(tracks.positions, mask, strict=True))
        match_count = sum(
            count_matches(positions[frame_mask], table[table[:, -2] == frame, 6:8])
            for frame, (positions, frame_mask) in frames
        )
        print(f"  {name:6}recall {match_count / len(table):.1%}, precision {match_count / mask.sum():.1%}")


def time_background_subtraction(clip: Path) -> float:
    """Return the seconds that the standard OpenCV blob detector takes: MOG2 and connected components, at full size."""
    started, video, subtractor = time.perf_counter(), cv2.VideoCapture(str(clip)), cv2.createBackgroundSubtractorMOG2()
    while (read := video.read())[0]:
        cv2.connectedComponentsWithStats(subtractor.apply(cv2.cvtColor(read[1], cv2.COLOR_BGR2GRAY)))
    return time.perf_counter() - started


def evaluate_idtracker_clip(clip: Path) -> None:
    """Print the fish count, the tracked fraction and the speed on idtracker.ai's test clip."""
    runs = [track_files(clip) for _ in range(5)]
    recording, seconds = runs[0][0].observation.recording, median(seconds for _, seconds in runs)
    assert recording is not None
    print(f"idtracker.ai's clip: {recording.fish} fish, in sight {recording.tracked:.1%} of the time")
    print(f"  {seconds:.2f} s, {recording.seconds / seconds:.1f} times real time", end="; ")
    print(f"MOG2 alone takes {time_background_subtraction(clip) / seconds:.1f} times as long")


def evaluate_synthetic_clips(directory: Path) -> None:
    """Print the 3D MOTA and the delay error on synthetic pairs of clips, which are written to `directory`."""
    renderers = (VideoRenderer("top"), VideoRenderer("front"))
    size = dict(zip(("width_cm", "length_cm", "water_cm"), WATER_CM, strict=True))
    site = TankSite.model_validate(
        size | {renderer.view: {"corners": renderer.project_corners().tolist()} for renderer in renderers}
    )
    for seed in SEEDS:
        trajectories = simulate_trajectories(RandomSampler(seed), FISH_COUNT, SECONDS, STOP_TIMES)
        files = [directory / f"{renderer.view}.mp4" for renderer in renderers]
        for renderer, file, start in zip(renderers, files, (0, DELAY_S), strict=True):
            write_clip(
                file, renderer.render_frames(trajectories, times := np.arange(start, SECONDS, 0.04), seed), times
            )
        result = track_files(*files, site=site)[0]
        tracks, recording = result.tracks.tank_tracks, result.observation.recording
        assert recording is not None
        assert recording.pairing is not None
        in_overlap = tracks.times >= DELAY_S
        accuracy, *_, switches = compute_mota(
            trajectories.interpolate_positions(tracks.times[in_overlap]), tracks.positions[in_overlap], MATCH_CM
        )
        print(
            f"Generated pair {seed}: {recording.fish} fish, {len(recording.still)} still, MOTA {accuracy:.1f},", end=" "
        )
        print(f"{switches} switches, delay off by {abs(recording.pairing.front_delay_s - DELAY_S):.3f} s")


if __name__ == "__main__":
    evaluate_fasttrack_clip(Path(sys.argv[1], "fasttrack"))
    evaluate_idtracker_clip(Path(sys.argv[1], "clips", "idtrackerai_test_B.avi"))
    with TemporaryDirectory() as scratch:
        evaluate_synthetic_clips(Path(scratch))
