"""Estimates the delay between two clips from the left-right motion that both views share."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import correlate, correlation_lags, find_peaks

from ml.arrays import FloatArray
from ml.tank.tracks import Tracks

_STEP_SECONDS = 0.05
_MIN_OVERLAP = 0.4  # of the shorter clip
_MAX_CANDIDATES = 12


def find_delay_candidates(top: Tracks, front: Tracks) -> list[float]:
    """Return candidates for how many seconds later `front` starts: 0, then the cross-correlation peaks, best first."""
    top_signal, front_signal = _compute_lateral_signal(top), _compute_lateral_signal(front)
    overlap = correlate(np.ones_like(top_signal), np.ones_like(front_signal)).clip(1)
    correlation = correlate(top_signal, front_signal) / np.sqrt(overlap) * (overlap >= _MIN_OVERLAP * overlap.max())
    peaks = find_peaks(correlation, distance=round(0.5 / _STEP_SECONDS))[0]
    best = peaks[np.argsort(-correlation[peaks])[:_MAX_CANDIDATES]]
    return [0.0, *(correlation_lags(len(top_signal), len(front_signal))[best] * _STEP_SECONDS).tolist()]


def _compute_lateral_signal(tracks: Tracks) -> FloatArray:
    """Return the high-pass filtered sum of the fishes' x velocities, which needs no correspondence between views."""
    x_positions = Tracks(tracks.times, tracks.positions[..., :1], tracks.body_length).interpolate_positions(
        np.arange(0, tracks.times[-1] + _STEP_SECONDS, _STEP_SECONDS)
    )
    velocity_sums = np.nansum(
        np.tanh(np.diff(x_positions[..., 0], axis=0) / (_STEP_SECONDS * 3 * tracks.body_length)), axis=1
    )
    return np.asarray(velocity_sums - gaussian_filter1d(velocity_sums, 1 / _STEP_SECONDS))
