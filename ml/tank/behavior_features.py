"""Computes the behavioral features that FEATURES lists, for each time window."""

from collections.abc import Iterator

import cv2
import numpy as np

from ml.arrays import FloatArray, Mask, normalize_vectors
from ml.tank.schema import FeatureWindow
from ml.tank.tracks import Tracks

# Each feature's display name and unit, where L is cm or px.
FEATURES = {
    "distance": ("Distance in a second", "L"),
    "speed": ("Speed", "L/s"),
    "acceleration": ("Acceleration", "L/s²"),
    "turning": ("Turning", "°/s"),
    "dispersion_x": ("Dispersion, left to right", "L"),
    "dispersion_y": ("Dispersion, back to front", "L"),
    "dispersion_z": ("Dispersion, top to bottom", "L"),
    "shoal_area": ("Shoal area", "L²"),
    "depth": ("Depth in the tank", "%"),
    "freezing": ("Freezing", "%"),
}
SAMPLE_RATE_HZ = 10  # tracks are resampled to this rate, so that features do not depend on the frame rate
_FREEZING_SPEED = 0.15  # body lengths per second
_STATIONARY_SECONDS = 10


def compute_windows(tracks: Tracks, window_s: int, water_depth: float | None) -> list[FeatureWindow]:
    """Return the features of each `window_s`-second window. A final window under half that length is dropped.

    `water_depth` is the z coordinate of the tank's floor, or None if it is unknown.
    """
    return [
        FeatureWindow(start_s=start, end_s=end, features=compute_features(tracks, start, end, water_depth))
        for start, end in _generate_window_bounds(float(tracks.times[-1]), window_s)
    ]


def find_stationary_fish(tracks: Tracks) -> list[int]:
    """Return the 1-based numbers of the fish that were frozen for over 90% of the last _STATIONARY_SECONDS."""
    end = float(tracks.times[-1])
    is_frozen, valid_mask = _detect_freezing(
        _resample_positions(tracks, max(end - _STATIONARY_SECONDS, 0), end), tracks.body_length
    )
    return [int(fish) + 1 for fish in np.flatnonzero(is_frozen.sum(axis=0) > 0.9 * max(len(valid_mask), 1))]


def compute_features(tracks: Tracks, start_s: float, end_s: float, water_depth: float | None) -> dict[str, float]:
    """Return each measurable feature's mean from `start_s` to `end_s`, in the units that FEATURES lists."""
    positions = _resample_positions(tracks, start_s, end_s)
    velocities = np.diff(positions, axis=0) * SAMPLE_RATE_HZ
    speeds = mask_outliers(np.linalg.norm(velocities, axis=-1))
    velocities[np.isnan(speeds)] = np.nan
    headings = normalize_vectors(
        np.where(speeds[..., None] > 2 * _FREEZING_SPEED * tracks.body_length, velocities, np.nan)
    )
    is_frozen, valid_mask = _detect_freezing(positions, tracks.body_length)
    shoals = [sample[is_visible] for sample in positions[::2] if (is_visible := ~np.isnan(sample[:, 0])).sum() > 1]
    values = {
        "distance": mask_outliers(np.linalg.norm(positions[SAMPLE_RATE_HZ:] - positions[:-SAMPLE_RATE_HZ], axis=-1)),
        "speed": speeds,
        "acceleration": mask_outliers(np.linalg.norm(np.diff(velocities, axis=0), axis=-1) * SAMPLE_RATE_HZ),
        "turning": np.degrees(np.arccos((headings[1:] * headings[:-1]).sum(axis=-1).clip(-1, 1))) * SAMPLE_RATE_HZ,
        "shoal_area": mask_outliers(np.array([_compute_enclosing_circle_area(shoal[:, :2]) for shoal in shoals])),
        "freezing": 100.0 * is_frozen[valid_mask],
    }
    for axis_index, axis in enumerate(tracks.axes):
        values[f"dispersion_{axis}"] = mask_outliers(np.array([shoal[:, axis_index].std() for shoal in shoals]))
    if water_depth and "z" in tracks.axes:
        values["depth"] = (100 * positions[..., -1] / water_depth).clip(0, 100)
    finite = {name: values[name][np.isfinite(values[name])] for name in FEATURES if name in values}
    return {name: float(f"{samples.mean():.4g}") for name, samples in finite.items() if len(samples)}


def mask_outliers(values: FloatArray) -> FloatArray:
    """Return `values` with NaN for those more than three standard deviations from the mean."""
    finite = values[np.isfinite(values)]
    return (
        np.where(np.abs(values - finite.mean()) <= 3 * finite.std() + 1e-6, values, np.nan) if len(finite) else values
    )


def _generate_window_bounds(seconds: float, window_s: int) -> Iterator[tuple[float, float]]:
    for start in range(0, max(round(seconds / window_s), 1) * window_s, window_s):
        yield start, round(min(start + window_s, seconds), 2)


def _resample_positions(tracks: Tracks, start_s: float, end_s: float) -> FloatArray:
    """Return positions (steps, fish, axes) at SAMPLE_RATE_HZ. Each is a mean of three instants, to reduce jitter."""
    instants = start_s + (np.arange(int((end_s - start_s) * SAMPLE_RATE_HZ) * 3) + 0.5) / (3 * SAMPLE_RATE_HZ)
    return np.asarray(
        tracks.interpolate_positions(instants).reshape(len(instants) // 3, 3, *tracks.positions.shape[1:]).mean(axis=1)
    )


def _detect_freezing(positions: FloatArray, body_length: float) -> tuple[Mask, Mask]:
    """Return two masks (steps, fish): the fish barely moves during the next second, and its movement is known."""
    half_second = SAMPLE_RATE_HZ // 2
    later = positions[SAMPLE_RATE_HZ:]
    displacement = np.maximum(
        *(np.linalg.norm(later - positions[offset : offset + len(later)], axis=-1) for offset in (0, half_second))
    )
    return displacement < _FREEZING_SPEED * body_length, np.isfinite(displacement)


def _compute_enclosing_circle_area(points: FloatArray) -> float:
    return np.pi * cv2.minEnclosingCircle(np.ascontiguousarray(points, np.float32))[1] ** 2
