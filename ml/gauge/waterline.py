"""Waterline estimation from several reader profiles of one staff."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ml.arrays import FloatArray
from ml.gauge.profile import Profile
from ml.gauge.schema import WaterlineEstimate
from ml.gauge.strip import Axis

# The prior falls by a factor of e per this many tenths without numerals. 1.5 and 3 score about the same.
PRIOR_DECAY_TENTHS = 2


def estimate_waterline(profiles: Sequence[Profile], axis: Axis) -> WaterlineEstimate:
    """Average the waterline distributions of `profiles`.

    Return the main mode and its 90% interval, in pixels along `axis`.
    """
    positions = [axis.project_points(profile.waterline_points) for profile in profiles]
    grid = np.linspace(
        min(row_positions[0] for row_positions in positions),
        max(row_positions[-1] for row_positions in positions),
        2 * max(map(len, positions)),
    )
    # Interpolate the CDF, not the per-row probabilities, so that resampling preserves the probability mass.
    cdfs = [
        [
            np.interp(
                grid,
                row_positions + np.gradient(row_positions) / 2,
                profile.waterline_probabilities[:, surface_index].cumsum(),
            )
            for surface_index in (0, 1)
        ]
        for profile, row_positions in zip(profiles, positions, strict=True)
    ]
    water_cdf, ground_cdf = np.mean(cdfs, axis=0)
    dominant_cdf = water_cdf if water_cdf[-1] >= ground_cdf[-1] else ground_cdf
    density, bin_centers = np.diff(dominant_cdf) + 1e-12, (grid[1:] + grid[:-1]) / 2
    density *= _compute_numeral_prior(profiles[0], axis, bin_centers)
    # The mean of a bimodal distribution lies between its modes, so average only around the highest peak.
    peak = int(gaussian_filter1d(density, 4).argmax())
    peak_window = np.s_[max(peak - 8, 0) : peak + 9]
    position = float(np.average(bin_centers[peak_window], weights=density[peak_window]))
    top, bottom = np.interp([0.05, 0.95], density.cumsum() / density.sum(), grid[1:])
    return WaterlineEstimate(
        water=water_cdf[-1],
        ground=ground_cdf[-1],
        along=position,
        above=max(position - top, 0),
        below=max(bottom - position, 0),
    )


def _compute_numeral_prior(profile: Profile, axis: Axis, positions: FloatArray) -> FloatArray:
    """Return a weight for each of `positions` that decays with distance below the lowest legible numeral.

    Real staffs are legible down to the water more often than generated ones are.
    """
    numeral_rows = np.flatnonzero(
        profile.numeral_probabilities * profile.on_scale * profile.digit_probabilities[:, 0].max(axis=1) > 0.4
    )
    if not len(numeral_rows):
        return np.ones_like(positions)
    tenths = (positions - axis.project_points(profile.centers[numeral_rows[-1]])) / profile.tenth_px[numeral_rows[-1]]
    return np.asarray(np.exp(-(tenths - 1.5).clip(0, 8) / PRIOR_DECAY_TENTHS))
