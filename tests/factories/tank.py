"""Shared videos and observations for tank tests."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ml.tank.schema import FeatureWindow, Recording, TankObservation
from ml.tank.tracks import Tracks
from ml.training.random_sampler import RandomSampler
from ml.training.tank.videos import WATER_CM, VideoRenderer, simulate_trajectories, write_clip
from tests.factories.common import ROOT

AQUARIUM = ROOT / "static" / "samples" / "tank" / "aquarium.jpg"
AQUARIUM_PERCENT = float((AQUARIUM.parent / "labels.csv").read_text().split(",")[-2])
FISH_COUNT, DURATION_SECONDS, STOP_SECONDS, DELAY_SECONDS = 4, 24, 14, 1.6
TOP, FRONT = VideoRenderer("top", (480, 360)), VideoRenderer("front", (480, 280))
TANK_SIZE = dict(zip(("width_cm", "length_cm", "water_cm"), WATER_CM.tolist(), strict=True))
CORNERS = {film.view: {"corners": film.project_corners().tolist()} for film in (TOP, FRONT)}
SHORT_ALARM_SETTINGS = {"window_s": 2, "alarm_after_s": 6, "least_baseline_s": 10}
BASELINE_FEATURES = {"distance": 4, "speed": 5, "acceleration": 9, "dispersion_x": 6, "freezing": 0}
FROZEN_FEATURES = {"distance": 0.1, "speed": 0.2, "acceleration": 0.5, "dispersion_x": 6, "freezing": 95}


class StereoVideos(NamedTuple):
    """The paths of a tank's top and front videos, and the true trajectories."""

    top: Path
    front: Path
    trajectories: Tracks


def render_stereo_videos(output_directory):
    """Render top and front videos in which all fish stop at STOP_SECONDS.

    The front camera starts DELAY_SECONDS later, and has a lower frame rate.
    """
    trajectories = simulate_trajectories(RandomSampler(3), FISH_COUNT, DURATION_SECONDS, [STOP_SECONDS] * FISH_COUNT)
    for video, times in (
        (TOP, np.arange(0, DURATION_SECONDS, 1 / 25)),
        (FRONT, np.arange(DELAY_SECONDS, DURATION_SECONDS, 1 / 20)),
    ):
        write_clip(output_directory / f"{video.view}.mp4", video.render_frames(trajectories, times, 3), times)
    return StereoVideos(output_directory / "top.mp4", output_directory / "front.mp4", trajectories)


def make_windows(*features, seed=0):
    """Return one 5-second window for each dictionary in `features`, with each value jittered by up to 10%."""
    rng = np.random.default_rng(seed)
    return [
        FeatureWindow(
            start_s=5 * index,
            end_s=5 * index + 5,
            features={name: value * rng.uniform(0.9, 1.1) for name, value in window_features.items()},
        )
        for index, window_features in enumerate(features)
    ]


def make_recording_observation(*features, seed=0, **changes):
    """Return a tank observation of a recording with one window for each dictionary in `features`."""
    fields = {"seconds": 5 * len(features), "views": ["top"], "unit": "cm", "window_s": 5, "fish": 4, "tracked": 1}
    recording = Recording(**fields | changes, windows=make_windows(*features, seed=seed))
    return TankObservation(width=480, height=360, models={}, recording=recording)
