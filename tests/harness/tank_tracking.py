"""Renders top-view clips, tracks them, and compares the tracks with the true trajectories."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from ml.media.video import open_video
from ml.tank.site import TankSite
from ml.training.tank.videos import write_clip
from tests.factories.tank import TOP

TIMES = np.arange(0, 8, 0.04)


def track_file(pipeline, path, **settings):
    with path.open("rb") as file, open_video(file) as clip:
        return pipeline.load_tank_observer().track_recording([clip], TankSite(**settings))


def compute_identity_recall(ground_truth, predicted, max_distance):
    """Return the fraction of true positions that are matched when each fish keeps one track for the whole clip."""
    match_counts = (np.linalg.norm(ground_truth[:, :, None] - predicted[:, None], axis=-1) < max_distance).sum(axis=0)
    return match_counts[linear_sum_assignment(-match_counts)].sum() / ground_truth[..., 0].size


def write_top_clip(path, trajectories, times=TIMES, transform=lambda time, image: image, **options):
    write_clip(path, map(transform, times, TOP.render_frames(trajectories, times, 1), strict=False), times, **options)
    return path


def assert_tracks_match(recording_result, trajectories, min_recall=0.97):
    tracks = recording_result.tracks.clip_tracks[0]
    assert recording_result.observation.recording.fish == trajectories.positions.shape[1]
    assert (
        compute_identity_recall(
            TOP.project_points(trajectories.interpolate_positions(tracks.times))[0], tracks.positions, 8
        )
        > min_recall
    )
