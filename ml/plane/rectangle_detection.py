"""Detects a rectangular sheet or board of known aspect ratio from its edges."""

from collections.abc import Iterator

import cv2
import numpy as np

from ml.arrays import FloatArray, ImageArray
from ml.geometry import get_image_box, limit_image_size
from ml.optics.lens import Lens
from ml.optics.plane_map import PlaneMap
from ml.plane.edge_refinement import refine_quadrilateral
from ml.plane.homography_fit import MAX_SHAPE_ERROR, compute_shape_error

_SEARCH_SIZE_PX = 480
_MIN_AREA_FRACTION = 0.03  # of the photo
_MIN_SUPPORT = 0.55
_SEARCH_RADIUS_FRACTION = 0.008  # of the photo's longer side
_DUPLICATE_OVERLAP = 0.85  # above this overlap, the fainter outline is a shadow or a line on the table
_AMBIGUOUS_AREA_RATIO = 0.35  # of the largest outline's area; a smaller one is an object on the sheet
_MAX_CANDIDATES = 30


def find_sheet(image: ImageArray, width: float, height: float, lens: Lens | None) -> tuple[FloatArray, bool] | None:
    """Return the largest matching rectangle's corners (4, 2) in pixels, and whether a second one also matches.

    Returns None if no outline is a plausible view of a `width` x `height` rectangle.
    """
    effective_lens = lens or Lens.create_default(*image.shape[1::-1])
    radius_px = max(_SEARCH_RADIUS_FRACTION * max(image.shape), 3)
    candidates = _find_quadrilaterals(image, allow_curved=lens is not None)
    coarse_fits = (
        refine_quadrilateral(image, corners, 2 * radius_px, effective_lens).corners for corners in candidates
    )
    fine_fits = (refine_quadrilateral(image, corners, radius_px, effective_lens) for corners in coarse_fits)
    matches, visited = list[FloatArray](), list[FloatArray]()
    for corners, support, _ in sorted(fine_fits, key=lambda fit: -fit.support * fit.gradient):
        in_frame = all(get_image_box(image).expand_by(1.1).contains_point(corner) for corner in corners)
        if (
            support < _MIN_SUPPORT
            or not in_frame
            or any(_compute_overlap(corners, previous) > _DUPLICATE_OVERLAP for previous in visited)
        ):
            continue
        visited.append(corners)
        rotations = [np.roll(corners, -shift, axis=0) for shift in range(4)]
        maps = [PlaneMap.from_corners(effective_lens, rotated, width, height) for rotated in rotations[:2]]
        shape_errors = [compute_shape_error(plane, is_calibrated=lens is not None) for plane in maps]
        if min(shape_errors) < MAX_SHAPE_ERROR:
            equivalent_rotations = (
                rotations if abs(width / height - 1) < 0.03 else rotations[int(np.argmin(shape_errors)) :: 2]
            )
            matches.append(min(equivalent_rotations, key=lambda rotated: rotated[0].sum()))
    if not matches:
        return None
    largest, *others = sorted(matches, key=_compute_area, reverse=True)
    return largest, any(_compute_area(other) > _AMBIGUOUS_AREA_RATIO * _compute_area(largest) for other in others)


def _compute_area(corners: FloatArray) -> float:
    return cv2.contourArea(corners.astype(np.float32))


def _compute_overlap(first: FloatArray, second: FloatArray) -> float:
    """Return the intersection's area over the larger polygon's area."""
    intersection_area, _ = cv2.intersectConvexConvex(first.astype(np.float32), second.astype(np.float32))
    return intersection_area / max(_compute_area(first), _compute_area(second), 1)


def _find_quadrilaterals(image: ImageArray, *, allow_curved: bool) -> list[FloatArray]:
    """Return candidate quadrilaterals, each (4, 2) in pixels and clockwise, the largest first."""
    downscaled, quadrilaterals = limit_image_size(image, _SEARCH_SIZE_PX), list[FloatArray]()
    frame = get_image_box(downscaled)
    for mask in _generate_region_masks(downscaled):
        for contour in cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
            hull = cv2.convexHull(contour)
            if (area := cv2.contourArea(hull)) < _MIN_AREA_FRACTION * frame.area or area > 0.98 * frame.area:
                continue
            corners = cv2.approxPolyDP(
                hull, (0.05 if allow_curved else 0.025) * cv2.arcLength(hull, True), True
            ).reshape(-1, 2)
            if len(corners) == 4 and not any(
                np.linalg.norm(corners[:, None] - other, axis=-1).min(axis=1).max() < 6 for other in quadrilaterals
            ):
                quadrilaterals.append(corners.astype(np.float32))
    quadrilaterals = sorted(quadrilaterals, key=cv2.contourArea, reverse=True)[:_MAX_CANDIDATES]
    clockwise = (corners if cv2.contourArea(corners, True) > 0 else corners[::-1] for corners in quadrilaterals)
    return [(corners + 0.5) * image.shape[1::-1] / downscaled.shape[1::-1] for corners in clockwise]


def _generate_region_masks(downscaled: ImageArray) -> Iterator[np.ndarray]:
    """Yield binary masks of candidate regions, from Canny edges and from thresholds on each Lab channel."""
    blurred, kernel = cv2.medianBlur(downscaled, 5), np.ones((3, 3), np.uint8)
    for edge_threshold in (12, 40):
        yield 255 - cv2.dilate(cv2.Canny(blurred, edge_threshold, 2.5 * edge_threshold), kernel)
    for channel, threshold_count in zip(cv2.split(cv2.cvtColor(blurred, cv2.COLOR_RGB2LAB)), (9, 4, 4), strict=True):
        low, high = np.percentile(channel[::4, ::4], (2, 98))
        for threshold in np.linspace(low, high, threshold_count + 2)[1:-1]:
            yield cv2.morphologyEx((channel > threshold).astype(np.uint8), cv2.MORPH_OPEN, kernel)
