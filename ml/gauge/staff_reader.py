"""Reading of one staff: its style, graduations, numerals and waterline."""

from collections.abc import Sequence

import numpy as np
from scipy.signal import find_peaks

from ml.arrays import FloatArray, ImageArray
from ml.gauge.axis_refinement import MIN_PHASE_CONCENTRATION, Centerline, select_scale_rows
from ml.gauge.profile import Profile, StaffReader
from ml.gauge.scale import fit_graduations
from ml.gauge.schema import Numeral, Staff
from ml.gauge.styles import STYLES
from ml.gauge.waterline import estimate_waterline

# The narrowest strip reads numerals best. The widest includes the waterline on the surfaces beside the staff.
STRIP_WIDTH_FACTORS = (0.9, 1.2, 1.6)
MIN_NUMERAL_PROBABILITY = 0.25


def read_staff(reader: StaffReader, image: ImageArray, centerline: Centerline) -> Staff | None:
    """Return the staff along `centerline` in `image` pixels, or None if fewer than four rows are legible."""
    axis = centerline.axis
    profiles = reader.predict_profiles(
        image, [axis.scale_width(factor) for factor in STRIP_WIDTH_FACTORS], centerline.row_count
    )
    waterline, positions = estimate_waterline(profiles, axis), axis.project_points(profiles[0].centers)
    phase = np.mean([profile.phase for profile in profiles], axis=0)
    above_waterline = positions < waterline.along if waterline.water + waterline.ground > 0.5 else True
    row_mask = np.any([select_scale_rows(profile) for profile in profiles], axis=0) & above_waterline
    legible = row_mask & (np.abs(phase) > MIN_PHASE_CONCENTRATION)
    if legible.sum() < 4:
        return None
    row_mask &= (positions >= positions[legible][0]) & (positions <= positions[legible][-1])
    tenth_px = np.mean([profile.tenth_px for profile in profiles], axis=0)
    tenths, agreement = fit_graduations(
        positions[row_mask], phase[row_mask], tenth_px[row_mask], positions[row_mask][-1]
    )
    style_scores = (
        np.abs(phase[row_mask]).clip(0, 20)
        @ np.mean([profile.style_probabilities for profile in profiles], axis=0)[row_mask]
    )
    return Staff(
        axis=axis,
        foot=waterline,
        style=list(STYLES)[int(style_scores.argmax())],
        tenths=tenths,
        agreement=agreement,
        clearness=np.median(np.abs(phase[legible])),
        marked=(positions[row_mask][0], positions[row_mask][-1]),
        numerals=_extract_numerals(profiles, positions, row_mask),
    )


def _extract_numerals(profiles: Sequence[Profile], positions: FloatArray, row_mask: np.ndarray) -> list[Numeral]:
    """Return a numeral for each peak of the mean numeral probability within `row_mask`."""
    probabilities = np.mean([profile.numeral_probabilities for profile in profiles], axis=0)
    digits = np.mean([profile.digit_probabilities for profile in profiles], axis=0).round(3)
    peaks, _ = find_peaks(probabilities * row_mask, MIN_NUMERAL_PROBABILITY, distance=3)
    return [
        Numeral(
            along=np.average(positions[row - 1 : row + 2], weights=probabilities[row - 1 : row + 2]),
            tenths=tenths,
            ones=ones,
            tens=tens,
        )
        for row, (tenths, ones, tens) in zip(peaks, digits[peaks].tolist(), strict=True)
    ]
