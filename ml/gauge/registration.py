"""Registration of a fixed camera's frame to its reference photo, robust to day and infrared lighting."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ml.arrays import FloatArray, ImageArray
from ml.geometry import apply_homography, resize_image

REGISTRATION_SIZE_PX = 960
PATCH_RADIUS_PX = 15  # from a patch's center to its edge
SEARCH_RADIUS_PX = 7
PATCH_COUNT = 48
MIN_PATCH_CORRELATION = 0.5
MIN_INLIER_COUNT = 5
CONFIDENT_INLIER_COUNT = 9  # with fewer, the camera may have rotated or zoomed
AMBIGUITY_RATIO = 0.8  # a different fit with this fraction of the best score makes the match ambiguous
CAPTION_HEIGHT_FRACTION = 0.08  # cameras print a timestamp here, which does not move with the scene
_UNMATCHED_PENALTY = 0.06
_DOWNSAMPLE_FACTOR = 2
_MAX_SHIFT_CANDIDATES = 6
_MIN_SHIFT_SCORE_RATIO = 0.6  # relative to the best correlation


@dataclass(frozen=True)
class _Fit:
    """A candidate similarity transform and the evidence for it."""

    matrix: FloatArray  # from the reference's working pixels to the frame's
    score: float
    inlier_count: int


class Registration:
    """Matcher of frames against one reference image, by correlation of edge patches."""

    def __init__(self, reference: ImageArray, staff_points: FloatArray) -> None:
        """Prepare `reference`. Patches near `staff_points`, (N, 2) pixels along the staffs, get the most weight."""
        self._gray, self._to_working = _to_working_image(reference)
        self._edges = _compute_edge_map(self._gray)
        height, width = self._gray.shape
        self._staff_points = points = apply_homography(self._to_working, staff_points)
        background_mask = np.ones((height, width), np.uint8)
        background_mask[points[:, 1].astype(int).clip(0, height - 1), points[:, 0].astype(int).clip(0, width - 1)] = 0
        self._proximity = 1 / (
            1 + (cv2.distanceTransform(background_mask, cv2.DIST_L2, 3) / (0.08 * REGISTRATION_SIZE_PX)) ** 2
        )
        vertical_margin, horizontal_margin = (
            max(round(CAPTION_HEIGHT_FRACTION * height), PATCH_RADIUS_PX + 1),
            PATCH_RADIUS_PX + 1,
        )
        self._valid_mask = np.zeros((height, width), np.uint8)
        self._valid_mask[vertical_margin:-vertical_margin, horizontal_margin:-horizontal_margin] = 1
        self._patch_centers = self._select_patch_centers()
        self._template = _downsample_map(
            (self._edges - self._edges.mean()) * (self._proximity + 0.05) * self._valid_mask
        )

    def estimate_homography(self, frame: ImageArray) -> FloatArray | None:
        """Return the 3x3 homography from the reference to `frame`, or None if there is no unambiguous match."""
        gray, to_working = _to_working_image(frame)
        edges = _compute_edge_map(gray)
        fits = [
            fit
            for initial_transform in self._iter_translations(edges)
            if (fit := self._refine_twice(initial_transform, edges))
        ]
        if (
            not any(fit.inlier_count >= CONFIDENT_INLIER_COUNT for fit in fits)
            and (feature_transform := self._match_features(gray)) is not None
        ):
            fits += filter(None, [self._refine_twice(feature_transform, edges)])
        best = max(fits, key=lambda fit: fit.score, default=None)
        if best is None or any(
            fit.score > AMBIGUITY_RATIO * best.score and self._fits_disagree(fit, best) for fit in fits
        ):
            return None
        return np.asarray(np.linalg.inv(to_working) @ best.matrix @ self._to_working)

    def _fits_disagree(self, first: _Fit, second: _Fit) -> bool:
        """Return whether two fits put the staffs more than half the search radius apart."""
        offsets = apply_homography(first.matrix, self._staff_points) - apply_homography(
            second.matrix, self._staff_points
        )
        return bool(np.abs(offsets).mean(axis=0).max() > SEARCH_RADIUS_PX / 2)

    def _refine_twice(self, initial_transform: FloatArray, edges: FloatArray) -> _Fit | None:
        """Return the fit after two refinement passes, or None.

        Distant patches come within the search radius only once the first pass has estimated the rotation.
        """
        fit = self._refine_fit(initial_transform, edges)
        return fit and self._refine_fit(fit.matrix, edges)

    def _select_patch_centers(self) -> np.ndarray:
        """Return (N, 2) corner points, up to half of them selected close to a staff."""
        centers = []
        for min_proximity, min_distance in ((0.7, 12), (0.02, 30)):
            mask = self._valid_mask * (self._proximity > min_proximity)
            corners = cv2.goodFeaturesToTrack(
                cv2.blur(self._gray, (3, 3)), PATCH_COUNT // 2, 0.02, min_distance, mask=mask, blockSize=7
            )
            centers += [] if corners is None else corners[:, 0].astype(int).tolist()
        return np.unique(np.array(centers, int).reshape(-1, 2), axis=0)

    def _iter_translations(self, edges: FloatArray) -> Iterator[FloatArray]:
        """Yield 3x3 translations at the cross-correlation peaks of `edges` and the reference, strongest first."""
        # A staff is periodic, so a shift of one tenth looks like no shift. Correlate the entire image instead.
        downsampled = _downsample_map(edges - edges.mean())
        size = [
            cv2.getOptimalDFTSize(round(1.3 * max(lengths)))
            for lengths in zip(downsampled.shape, self._template.shape, strict=True)
        ]
        spectra = [
            cv2.dft(
                np.pad(
                    array,
                    [(0, padded_length - length) for padded_length, length in zip(size, array.shape, strict=True)],
                )
            )
            for array in (downsampled, self._template)
        ]
        scores = cv2.idft(cv2.mulSpectrums(spectra[0], spectra[1], 0, conjB=True))
        min_score = _MIN_SHIFT_SCORE_RATIO * scores.max()
        for _ in range(_MAX_SHIFT_CANDIDATES):
            if scores.max() <= min_score:
                return
            peak = np.array(np.unravel_index(scores.argmax(), scores.shape))
            dy, dx = ((peak + np.array(size) // 2) % size - np.array(size) // 2) * _DOWNSAMPLE_FACTOR
            yield np.array([[1.0, 0, dx], [0, 1, dy], [0, 0, 1]])
            scores[
                np.ix_(
                    *(
                        np.arange(peak_index - 3, peak_index + 4) % padded_length
                        for peak_index, padded_length in zip(peak, size, strict=True)
                    )
                )
            ] = 0

    @cached_property
    def _reference_features(self) -> tuple[FloatArray, np.ndarray]:
        """The reference's SIFT points and descriptors."""
        return _detect_sift_features(self._gray, self._valid_mask)

    def _match_features(self, gray: ImageArray) -> FloatArray | None:
        """Return a similarity transform from SIFT matches, or None.

        This is slower than correlation, but handles a camera that has rotated or zoomed.
        """
        (reference_points, reference_descriptors), (points, descriptors) = (
            self._reference_features,
            _detect_sift_features(gray, None),
        )
        if min(len(reference_descriptors), len(descriptors)) < MIN_INLIER_COUNT:
            return None
        matches = [
            best
            for best, second_best in cv2.BFMatcher().knnMatch(reference_descriptors, descriptors, 2)
            if best.distance < 0.8 * second_best.distance
        ]
        fit = _fit_similarity(
            reference_points[[match.queryIdx for match in matches]], points[[match.trainIdx for match in matches]], 3
        )
        return fit[0] if fit else None

    def _refine_fit(self, initial_transform: FloatArray, edges: FloatArray) -> _Fit | None:
        """Match each patch near its position under `initial_transform`. Return the corrected fit, or None."""
        height, width = self._edges.shape
        warped = cv2.warpAffine(
            edges, initial_transform[:2], (width, height), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        )
        warped, window_radius = np.pad(warped, SEARCH_RADIUS_PX), PATCH_RADIUS_PX + SEARCH_RADIUS_PX
        matched_points, correlations = self._patch_centers.astype(float), np.zeros(len(self._patch_centers))
        for index, (x, y) in enumerate(self._patch_centers.tolist()):
            patch = self._edges[
                y - PATCH_RADIUS_PX : y + PATCH_RADIUS_PX + 1, x - PATCH_RADIUS_PX : x + PATCH_RADIUS_PX + 1
            ]
            search_window = warped[
                y - PATCH_RADIUS_PX : y + window_radius + SEARCH_RADIUS_PX + 1,
                x - PATCH_RADIUS_PX : x + window_radius + SEARCH_RADIUS_PX + 1,
            ]
            scores = cv2.matchTemplate(search_window, patch, cv2.TM_CCOEFF_NORMED)
            _, score, _, (column, row) = cv2.minMaxLoc(scores)
            if score > MIN_PATCH_CORRELATION and min(column, row) > 0 and max(column, row) < 2 * SEARCH_RADIUS_PX:
                dx, dy = (
                    _interpolate_peak(scores[row, column - 1 : column + 2]),
                    _interpolate_peak(scores[row - 1 : row + 2, column]),
                )
                matched_points[index] += (column + dx - SEARCH_RADIUS_PX, row + dy - SEARCH_RADIUS_PX)
                correlations[index] = score
        matched_indices = np.flatnonzero(correlations)
        if (fit := _fit_similarity(self._patch_centers[matched_indices], matched_points[matched_indices], 1.2)) is None:
            return None
        correlations[matched_indices[~fit[1]]] = 0
        # Rising water hides patches from the bottom up, so only unmatched patches above the last match are penalized.
        x, y = self._patch_centers.T
        evidence = np.where(
            correlations > 0,
            ((correlations - MIN_PATCH_CORRELATION) / (1 - MIN_PATCH_CORRELATION)) ** 2,
            -_UNMATCHED_PENALTY,
        ) * (0.3 + self._proximity[y, x])
        fit_score = float(evidence[np.argsort(y)].cumsum().max())
        return _Fit(initial_transform @ fit[0], fit_score, int(fit[1].sum())) if fit_score > 0 else None


def _to_working_image(image: ImageArray) -> tuple[ImageArray, FloatArray]:
    """Return `image` in grayscale at the registration size, and the 3x3 homography to that copy."""
    height, width = image.shape[:2]
    size = [
        max(round(length * REGISTRATION_SIZE_PX / max(height, width)), 4 * PATCH_RADIUS_PX)
        for length in (width, height)
    ]
    gray = resize_image(np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), np.uint8), *size)
    return gray, np.array([[size[0] / width, 0, -0.5], [0, size[1] / height, -0.5], [0, 0, 1]])


def _compute_edge_map(gray: ImageArray) -> FloatArray:
    """Return the locally normalized gradient magnitude.

    The sign is discarded because dark marks can appear bright in infrared.
    """
    smooth = cv2.GaussianBlur(gray.astype(np.float32), (5, 5), 1)
    magnitude = cv2.magnitude(cv2.Sobel(smooth, cv2.CV_32F, 1, 0), cv2.Sobel(smooth, cv2.CV_32F, 0, 1))
    return np.asarray(magnitude / (cv2.blur(magnitude, (21, 21)) + 0.3 * float(cv2.mean(magnitude)[0]) + 1))


def _downsample_map(values: np.ndarray) -> FloatArray:
    """Return `values` as float32, area-averaged by the downsample factor."""
    return np.asarray(
        cv2.resize(values, None, fx=1 / _DOWNSAMPLE_FACTOR, fy=1 / _DOWNSAMPLE_FACTOR, interpolation=cv2.INTER_AREA),
        np.float32,
    )


def _detect_sift_features(gray: ImageArray, mask: np.ndarray | None) -> tuple[FloatArray, np.ndarray]:
    """Return SIFT points (N, 2) and descriptors (N, 128) of the contrast-equalized image."""
    points, descriptors = cv2.SIFT.create(1500).detectAndCompute(cv2.createCLAHE(3).apply(gray), mask)
    return np.array([point.pt for point in points]).reshape(-1, 2), descriptors if points else np.zeros((0, 128))


def _fit_similarity(
    source: FloatArray, target: FloatArray, tolerance_px: float
) -> tuple[FloatArray, np.ndarray] | None:
    """Return a RANSAC similarity transform (3x3) and its inlier mask, or None if the fit is implausible."""
    if len(source) < MIN_INLIER_COUNT:
        return None
    matrix, inliers = cv2.estimateAffinePartial2D(
        source.astype(np.float32), target.astype(np.float32), ransacReprojThreshold=tolerance_px
    )
    if matrix is None or inliers.sum() < MIN_INLIER_COUNT or not 0.4 < np.hypot(*matrix[0, :2]) < 2.5:
        return None
    return np.vstack([matrix, [0, 0, 1]]), inliers[:, 0] > 0


def _interpolate_peak(scores: np.ndarray) -> float:
    """Return the offset from the center sample to the vertex of the parabola through three `scores`."""
    before, center, after = scores.tolist()
    return float((before - after) / min(2 * (before - 2 * center + after), -1e-9))
