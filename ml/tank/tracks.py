"""Fish positions over time."""

from dataclasses import dataclass, replace

import numpy as np

from ml.arrays import FloatArray, ImageArray

VISIBILITY_NAMES = ("hidden", "touching", "apart")  # a hidden fish's position is interpolated
_MAX_GAP_SECONDS = 2


@dataclass(frozen=True)
class Tracks:
    """The position of each fish in each frame."""

    times: FloatArray  # (frames,), in seconds
    positions: FloatArray  # (frames, fish, axes); NaN where a fish was not detected
    body_length: float  # in the unit of `positions`
    axes: str = "xy"
    visibility: ImageArray | None = None  # (frames, fish): indices into VISIBILITY_NAMES

    def interpolate_positions(self, times: FloatArray) -> FloatArray:
        """Return positions (times, fish, axes) at `times`: linear, or the nearer sample's where the other is NaN.

        Times more than half a frame outside the tracks give NaN.
        """
        next_indices = np.searchsorted(self.times, times).clip(1, len(self.times) - 1)
        fraction = (times - self.times[next_indices - 1]) / (self.times[next_indices] - self.times[next_indices - 1])
        fraction = np.where(np.abs(fraction - 0.5) < 1, fraction, np.nan)[:, None, None]
        previous, following = self.positions[next_indices - 1], self.positions[next_indices]
        interpolated = previous + (following - previous) * fraction
        return np.asarray(
            np.where(np.isnan(interpolated), np.where(fraction < 0.5, previous, following) + 0 * fraction, interpolated)
        )

    def fill_gaps(self) -> Tracks:
        """Return a copy interpolated across short gaps, and across any gap after which the fish has barely moved."""
        positions = self.positions.copy()
        for track in positions.swapaxes(0, 1):
            detected_frames = np.flatnonzero(~np.isnan(track[:, 0]))
            for first, last in np.column_stack([detected_frames[:-1], detected_frames[1:]])[
                np.diff(detected_frames) > 1
            ].tolist():
                displacement, times = track[last] - track[first], self.times[first : last + 1] - self.times[first]
                if times[-1] <= _MAX_GAP_SECONDS or np.linalg.norm(displacement) < self.body_length / 2:
                    track[first : last + 1] = track[first] + displacement * (times / times[-1])[:, None]
        return replace(self, positions=positions)
