"""Waterline estimation on the marked staffs in a fixed camera's frame. No numeral has to be legible."""

import numpy as np

from ml.arrays import FloatArray, ImageArray
from ml.gauge.axis_refinement import Centerline
from ml.gauge.level import compute_level
from ml.gauge.profile import StaffReader
from ml.gauge.reference_marks import REFINEMENT_ROWS, StaffCalibration, calibrate_staff
from ml.gauge.registration import Registration
from ml.gauge.schema import CameraAlignment, MarkedStaff, WaterlineEstimate
from ml.gauge.site import GaugeSite
from ml.gauge.staff_reader import STRIP_WIDTH_FACTORS, read_staff
from ml.gauge.strip import Axis
from ml.gauge.styles import TENTHS_PER_UNIT
from ml.gauge.water_classifier import WaterVerifier
from ml.gauge.waterline import estimate_waterline
from ml.geometry import apply_homography
from ml.media.image import Photo

MAX_SEARCH_ROWS = 512  # a longer staff is searched at a coarser scale, then refined around the waterline
MAX_UNVERIFIED_SHIFT_ROWS = 9  # about a third of a tenth; larger shifts are verified against the numerals


class FixedCamera:
    """Observer for one fixed-camera site, with cached data from its reference photo."""

    def __init__(self, site: GaugeSite, reference: Photo, reader: StaffReader, water_verifier: WaterVerifier) -> None:
        """Calibrate each staff that has marks, and prepare the registration of photos to `reference`."""
        self._reader, self._water_verifier, self._reference_width = reader, water_verifier, reference.header.width
        self._to_working = np.linalg.inv(reference.homography_to_original)
        self._staffs = [
            calibrate_staff(site, staff, reference, reader) for staff in site.staffs if site.get_marks(staff.name)
        ]
        self._points = np.concatenate([np.linspace(staff.axis.top, staff.axis.bottom, 50) for staff in self._staffs])
        self._registration = Registration(reference.image, apply_homography(self._to_working, self._points))

    def observe(self, frame: Photo) -> tuple[CameraAlignment, list[MarkedStaff]]:
        """Return the frame's alignment to the reference photo and each marked staff (none if alignment fails)."""
        homography = self._registration.estimate_homography(frame.image)
        if homography is None:
            return CameraAlignment(from_reference=None), []
        to_frame = homography @ self._to_working
        to_original = frame.homography_to_original @ to_frame
        resolution_ratio = frame.header.width / self._reference_width
        shift_px = float(
            np.hypot(*(apply_homography(to_original, self._points) - self._points * resolution_ratio).T).max()
        )
        shifted_staffs = (
            staff
            for staff in self._staffs
            if shift_px / resolution_ratio * staff.rows_per_px > MAX_UNVERIFIED_SHIFT_ROWS
        )
        if any(self._numerals_contradict_alignment(staff, frame.image, to_frame) for staff in shifted_staffs):
            return CameraAlignment(from_reference=None), []
        staffs = [self._observe_staff(staff, frame.image, to_frame) for staff in self._staffs]
        return CameraAlignment(from_reference=to_original.tolist(), shift_px=shift_px), staffs

    def _observe_staff(self, staff: StaffCalibration, image: ImageArray, to_frame: FloatArray) -> MarkedStaff:
        """Return the staff with its waterline, in reference pixels. `to_frame` maps those to `image` pixels."""

        def estimate_in_section(section: Axis, row_count: float) -> WaterlineEstimate:
            """Estimate the waterline from strips of `row_count` rows that cover `section`."""
            profiles = self._reader.predict_profiles(
                image,
                [section.scale_width(factor).apply_homography(to_frame) for factor in STRIP_WIDTH_FACTORS[::2]],
                row_count,
            )
            return estimate_waterline(
                [profile.apply_homography(np.linalg.inv(to_frame)) for profile in profiles], staff.axis
            )

        row_count = staff.search_axis.length * staff.rows_per_px
        waterline = estimate_in_section(staff.search_axis, min(row_count, MAX_SEARCH_ROWS))
        if row_count > MAX_SEARCH_ROWS and waterline.water > 0.2:
            position = float(staff.search_axis.project_points(staff.axis.get_point(waterline.along)))
            window_px = REFINEMENT_ROWS / staff.rows_per_px
            waterline = estimate_in_section(
                staff.search_axis.get_section(position - 0.6 * window_px, position + 0.4 * window_px), REFINEMENT_ROWS
            )
        waterline = self._water_verifier.verify_waterline(waterline, image, staff.axis, to_frame)
        return MarkedStaff(name=staff.name, axis=staff.axis, foot=waterline, bend=staff.bend)

    def _numerals_contradict_alignment(self, staff: StaffCalibration, image: ImageArray, to_frame: FloatArray) -> bool:
        """Return whether legible numerals differ from the reference's scale by more than half a tenth.

        Graduations are periodic, so registration can be off by exactly one tenth.
        """
        if staff.numeral_scale is None:
            return False
        centerline, reference_scale = staff.numeral_scale
        observed = read_staff(
            self._reader, image, Centerline(centerline.axis.apply_homography(to_frame), centerline.tenth_px)
        )
        level = compute_level(observed) if observed else None
        if observed is None or level is None or level.scale_warning:
            return False
        position = sum(observed.marked) / 2
        reference_point = apply_homography(np.linalg.inv(to_frame), np.array(observed.axis.get_point(position)))
        difference = level.scale(position) - reference_scale(float(centerline.axis.project_points(reference_point)))
        return abs(difference - round(difference)) > 0.5 / TENTHS_PER_UNIT
