"""Iterative refinement of a candidate axis into a staff's centerline, extended down to the waterline."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import binary_closing, label

from ml.arrays import ImageArray, Mask
from ml.gauge.profile import Profile, StaffReader
from ml.gauge.reader_network import TENTH_ROWS
from ml.gauge.strip import BAND_COLUMNS, Axis
from ml.gauge.waterline import estimate_waterline

MAX_ITERATIONS = 5
TENTHS_ABOVE = 14  # enough to include the numeral of a whole meter
TENTHS_BELOW = 3.5  # of water, to include the reflection
MIN_PHASE_CONCENTRATION = 2.5  # the phase magnitude above which a row's graduations count as legible


@dataclass(frozen=True)
class Centerline:
    """The section of a staff to read, and the height of one tenth in pixels."""

    axis: Axis
    tenth_px: float

    @property
    def row_count(self) -> float:
        """The strip height at which one tenth spans TENTH_ROWS rows."""
        return self.axis.length / self.tenth_px * TENTH_ROWS


def trace_centerline(reader: StaffReader, image: ImageArray, candidate: Axis) -> Centerline | None:
    """Return the refined centerline of `candidate`, or None if it shows no graduations."""
    axis = candidate.get_section(-candidate.width, candidate.length + 2.5 * candidate.width)
    row_count, centerline = axis.length / axis.width * BAND_COLUMNS * 0.85, None
    for _ in range(MAX_ITERATIONS):
        (profile,) = reader.predict_profiles(image, [axis], row_count)
        estimate = _estimate_centerline(profile)
        if estimate is None:
            return centerline
        centerline, converged = estimate, _has_converged(estimate, axis, row_count)
        if converged:
            break
        axis, row_count = centerline.axis, centerline.row_count
    return centerline


def select_scale_rows(profile: Profile) -> Mask:
    """Return a row mask of the highest-scoring contiguous run of rows that show the staff's graduations."""
    on_scale = profile.on_scale > 0.5
    runs, _ = label(on_scale | binary_closing(on_scale, np.ones(9)))
    strength = np.bincount(runs, profile.on_scale * np.minimum(np.abs(profile.phase), 20))
    strength[0] = 0
    return np.asarray((runs == strength.argmax()) & on_scale)


def _estimate_centerline(profile: Profile) -> Centerline | None:
    """Fit a centerline to the graduated rows of `profile`. Return None if they are too few or too faint."""
    rows = select_scale_rows(profile)
    weights = np.minimum(np.abs(profile.phase[rows]), 20) + 0.1
    if rows.sum() < 4 or weights.max() < MIN_PHASE_CONCENTRATION / 2:
        return None
    axis = Axis.fit_to_samples(profile.centers[rows], profile.widths[rows], weights)
    tenth_px = float(np.exp(np.average(np.log(profile.tenth_px[rows]), weights=weights)))
    waterline, margin = estimate_waterline([profile], axis), max(TENTHS_BELOW * tenth_px, 2 * axis.width)
    has_lower_end = waterline.water + waterline.ground > 0.5 and waterline.along > 0.3 * axis.length
    end = (
        max(waterline.along, axis.length * 0.9)
        if has_lower_end
        else axis.length + (2 * margin if rows[-6:].any() else 0.5 * margin)
    )
    start = -TENTHS_ABOVE * tenth_px if rows[:3].any() else -0.7 * tenth_px
    return Centerline(axis.get_section(max(start, end - TENTHS_ABOVE * tenth_px), end + margin), tenth_px)


def _has_converged(centerline: Centerline, axis: Axis, row_count: float) -> bool:
    """Return whether `centerline` matches the strip (`axis`, `row_count`) in position, width and scale."""
    ends = np.array([centerline.axis.top, centerline.axis.bottom])
    return bool(
        np.abs(axis.compute_lateral_offsets(ends)).max() < 0.25 * axis.width
        and axis.project_points(ends)[1] < axis.length + 2 * centerline.tenth_px
        and abs(np.log(centerline.axis.width / axis.width)) < 0.3
        and abs(np.log(centerline.tenth_px * row_count / axis.length / TENTH_ROWS)) < 0.6
    )
