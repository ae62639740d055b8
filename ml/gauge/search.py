"""Multi-scale search for staffs in an image, which stops at the first legible staff in water."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ml.arrays import ImageArray
from ml.gauge.axis_refinement import trace_centerline
from ml.gauge.detector import StaffDetector
from ml.gauge.level import MIN_CLARITY, is_legible_and_wet, is_trusted, is_wet
from ml.gauge.ocr import read_ocr_values
from ml.gauge.profile import StaffReader
from ml.gauge.schema import Staff
from ml.gauge.staff_reader import read_staff
from ml.gauge.strip import Axis
from ml.gauge.water_classifier import WaterVerifier
from ml.geometry import Point
from ml.networks.ocr import TextReader

SEARCH_SIZES_PX = (416, 1024, 144, 1792)  # in the order that finds most staffs soonest
MAX_UPSCALE_FACTOR = 1.5
CANDIDATES_PER_SIZE = 4
TAP_WIDTH_FRACTIONS = np.geomspace(0.006, 0.25, 9)  # of the photo's longer side
TAP_SLOPES = (0, -0.2, 0.2)


@dataclass(frozen=True)
class StaffSearch:
    """The models that locate and read staffs without site marks."""

    detector: StaffDetector
    reader: StaffReader
    water_verifier: WaterVerifier
    text_reader: TextReader

    def find_all_staffs(self, image: ImageArray) -> list[Staff]:
        """Return the staffs read before the search stops, in `image` pixels."""
        staffs: list[Staff] = []
        max_size_px = round(max(image.shape[:2]) * MAX_UPSCALE_FACTOR)
        for size_px in dict.fromkeys(min(size_px, max_size_px) for size_px in SEARCH_SIZES_PX):
            for _, candidate in self.detector.detect_staffs(image, size_px)[:CANDIDATES_PER_SIZE]:
                if not any(_is_same_staff(staff, candidate) for staff in staffs) and (
                    staff := self._read_candidate(image, candidate)
                ):
                    staffs.append(staff)
                    if is_trusted(staff):
                        return staffs
            if any(is_legible_and_wet(staff) for staff in staffs):
                break
        return staffs

    def find_staff_at_tap(self, image: ImageArray, tap: Point) -> list[Staff]:
        """Return a list of at most one staff: the most legible near `tap`, in `image` pixels.

        The detector is bypassed. The reader scores candidates of every width and slope.
        """
        candidates = list(_iter_tap_candidates(tap, max(image.shape[:2])))
        profiles = self.reader.predict_profiles(image, candidates, 5 * 32)
        clarity_scores = [
            float((profile.on_scale * np.minimum(np.abs(profile.phase), 20)).sum()) for profile in profiles
        ]
        staffs = filter(
            None, (self._read_candidate(image, candidates[index]) for index in np.argsort(clarity_scores)[::-1][:3])
        )
        nearby_staffs = [
            staff for staff in staffs if abs(staff.axis.compute_lateral_offsets(tap)) < 3 * staff.axis.width
        ]
        return sorted(nearby_staffs, key=lambda staff: (is_trusted(staff), len(staff.numerals) * staff.agreement))[-1:]

    def _read_candidate(self, image: ImageArray, candidate: Axis) -> Staff | None:
        """Trace and read `candidate`, verify its waterline and add OCR values. Return None if it is illegible."""
        centerline = trace_centerline(self.reader, image, candidate)
        staff = read_staff(self.reader, image, centerline) if centerline else None
        if staff is None or not staff.numerals:
            return staff
        waterline = self.water_verifier.verify_waterline(staff.foot, image, staff.axis)
        ocr_values = (
            read_ocr_values(self.text_reader, image, staff)
            if is_wet(waterline) and staff.clearness > MIN_CLARITY
            else []
        )
        return staff.model_copy(update={"foot": waterline, "written": ocr_values})


def _iter_tap_candidates(tap: Point, size_px: int) -> Iterator[Axis]:
    """Yield candidate axes around `tap`, for an image whose longer side is `size_px`."""
    x, y = tap
    for width in (TAP_WIDTH_FRACTIONS * size_px).tolist():
        # A tap can miss a thin staff by more than its width.
        for lateral_offset in (0, -width, width) if width < 0.03 * size_px else (0,):
            for slope in TAP_SLOPES if not lateral_offset else (0,):
                half_length = 2.5 * width
                yield Axis(
                    (x + lateral_offset - slope * half_length, y - half_length),
                    (x + lateral_offset + slope * half_length, y + half_length),
                    width,
                    width,
                )


def _is_same_staff(staff: Staff, candidate: Axis) -> bool:
    """Return whether `candidate` lies on `staff`, which has already been read."""
    axis, center = staff.axis, candidate.get_point(candidate.length / 2)
    is_aligned = (
        abs(np.log(candidate.width / axis.width)) < 0.5 and abs(axis.compute_lateral_offsets(center)) < 0.6 * axis.width
    )
    return bool(is_aligned and -axis.length < axis.project_points(center) < axis.length)
