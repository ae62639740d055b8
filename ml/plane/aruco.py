"""Printed ArUco markers. A marker's ID encodes its position on the plane, so any four or more suffice."""

import cv2
import numpy as np

from ml.arrays import FloatArray, ImageArray
from ml.errors import BadInputError
from ml.geometry import apply_homography, compute_homography
from ml.optics.plane_map import build_rectangle
from ml.plane.edge_refinement import refine_quadrilateral

MARKERS_PER_SIDE_CHOICES = (2, 3, 4, 5)
MARKER_CELLS = 7  # cells per marker side, including the black border
_DIVISIONS = 12  # grid steps per side of the plane; every count in MARKERS_PER_SIDE_CHOICES lands on them
_DICTIONARY = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_5X5_250)


def compute_marker_id(x_fraction: float, y_fraction: float) -> int:
    """Return the ID of the marker at these fractions of the plane's width and height."""
    return round(y_fraction * _DIVISIONS) * (_DIVISIONS + 1) + round(x_fraction * _DIVISIONS)


def render_marker(marker_id: int) -> ImageArray:
    """Return the marker as a (MARKER_CELLS, MARKER_CELLS) image, with one pixel per cell."""
    return np.asarray(cv2.aruco.generateImageMarker(_DICTIONARY, marker_id, MARKER_CELLS), np.uint8)


def detect_markers(image: ImageArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the markers' plane positions, image centers and image corners.

    The shapes are (N, 2), as fractions of the plane's sides, then (N, 2) and (N, 4, 2), in pixels. Raises BadInputError
    if an ID appears twice.
    """
    options = cv2.aruco.DetectorParameters()
    options.minMarkerPerimeterRate, options.minMarkerDistanceRate = 0.025, 0.05
    options.adaptiveThreshWinSizeMin, options.adaptiveThreshWinSizeStep, options.adaptiveThreshWinSizeMax = 11, 24, 35
    detector = cv2.aruco.ArucoDetector(_DICTIONARY, options)
    detections, marker_ids, _ = detector.detectMarkers(image)
    if 0 < len(detections) < 4:  # the others may be blurred or overexposed
        sharpened = cv2.addWeighted(image, 2.5, cv2.GaussianBlur(image, (0, 0), 2), -1.5, -40)
        detections, marker_ids, _ = max(
            (detections, marker_ids, ()), detector.detectMarkers(sharpened), key=lambda result: len(result[0])
        )
    markers = [
        (int(marker_id), corners)
        for marker_id, corners in zip(np.ravel(marker_ids), detections, strict=False)
        if marker_id < (_DIVISIONS + 1) ** 2
    ]
    if len(dict(markers)) < len(markers):
        raise BadInputError("The same printed mark is in the photo twice. Take away the copy.")
    refined = [_refine_marker(image, np.asarray(corners, np.float32).reshape(4, 2) + 0.5) for _, corners in markers]
    squares = np.array(refined).reshape(-1, 4, 2)
    positions = (
        np.array([divmod(marker_id, _DIVISIONS + 1)[::-1] for marker_id, _ in markers]).reshape(-1, 2) / _DIVISIONS
    )
    return positions, np.array([_compute_center(square) for square in squares]).reshape(-1, 2), squares


def _refine_marker(image: ImageArray, square: FloatArray) -> FloatArray:
    """Return the marker's corners (4, 2) refined to its edges, or unchanged if the edges are unclear."""
    cell_px = np.linalg.norm(square - np.roll(square, 1, axis=0), axis=1).min() / MARKER_CELLS
    corners, support, _ = refine_quadrilateral(image, square, float(np.clip(0.6 * cell_px, 2, 6)))
    return corners if support > 0.5 else square


def _compute_center(square: FloatArray) -> FloatArray:
    """Return the perspective-correct center of the marker with corners `square` (4, 2)."""
    return apply_homography(compute_homography(build_rectangle(2, 2), square), np.ones(2))
