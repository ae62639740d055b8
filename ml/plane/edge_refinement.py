"""Refines approximate outlines to the image's edges, with subpixel accuracy."""

from typing import NamedTuple

import cv2
import numpy as np

from ml.arrays import FloatArray, ImageArray, normalize_vectors
from ml.optics.lens import Lens

_STEP_PX = 0.5
_SAMPLES_PER_SIDE = 48
_MIN_GRADIENT = 2  # gray levels per pixel
# Pairs of sample indices, each of which defines one line hypothesis.
_SEED_PAIRS = [(first, first + gap) for gap in (12, 24, 36) for first in range(0, _SAMPLES_PER_SIDE - gap, 3)]


def snap_to_edges(
    image: ImageArray, points: FloatArray, normals: FloatArray, search_radius_px: float
) -> tuple[FloatArray, FloatArray]:
    """Return `points` (N, 2) moved along their `normals` to the strongest edge, and its gradient magnitudes (N,)."""
    offsets = np.arange(-search_radius_px - 1, search_radius_px + 1.01, _STEP_PX)
    sample_points = points[:, None] - 0.5 + normals[:, None] * offsets[:, None]
    profiles = np.zeros((*sample_points.shape[:2], 3), np.float32)
    for tangent_offset in (-1, 0, 1):
        source_pixels = (sample_points + tangent_offset * normals[:, None, ::-1] * (1, -1)).astype(np.float32)
        profiles += cv2.remap(image, source_pixels, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    gradients = np.linalg.norm(profiles[:, 4:] - profiles[:, :-4], axis=-1) / (3 * 4 * _STEP_PX * np.sqrt(3))
    offsets, peak = offsets[2:-2], gradients.max(axis=1, keepdims=True)
    near_peak = np.abs(offsets - offsets[gradients.argmax(axis=1)][:, None]) <= 2
    weights = (gradients - 0.6 * peak).clip(0) * near_peak + 1e-9
    return points + normals * np.average(offsets + 0 * weights, 1, weights)[:, None], peak[:, 0]


class Quadrilateral(NamedTuple):
    corners: FloatArray
    support: float = 0  # the smallest inlier fraction of any side
    gradient: float = 0  # the smallest median gradient of any side


def refine_quadrilateral(
    image: ImageArray, corners: FloatArray, search_radius_px: float, lens: Lens | None = None
) -> Quadrilateral:
    """Fit a line to each side near `corners` (4, 2), and return the lines' intersections.

    This recovers rounded or occluded corners. If a side is not found, `corners` are returned with zero support.
    """
    lens = lens or Lens.create_default(*image.shape[1::-1])
    rays, side_normals, supports = lens.unproject_pixels(corners), [], []
    if not np.isfinite(rays).all():
        return Quadrilateral(corners)
    for start, end in zip(rays, np.roll(rays, -1, axis=0), strict=True):
        points = lens.project_rays(np.linspace(start, end, _SAMPLES_PER_SIDE + 12)[6:-6])
        points, gradients = snap_to_edges(
            image, points, normalize_vectors(np.gradient(points, axis=0))[:, ::-1] * (1, -1), search_radius_px
        )
        edge_rays, tolerance = np.nan_to_num(lens.unproject_pixels(points)), max(search_radius_px / 5, 1) / lens.fx
        # The rays to a straight edge are coplanar.
        hypotheses = normalize_vectors(np.cross(*edge_rays[np.transpose(_SEED_PAIRS)]))
        inlier_masks = (np.abs(hypotheses @ edge_rays.T) < tolerance) & (gradients > _MIN_GRADIENT)
        inliers = inlier_masks[inlier_masks.sum(axis=1).argmax()]
        if inliers.sum() < 3:
            return Quadrilateral(corners)
        side_normals.append(np.linalg.svd(edge_rays[inliers], full_matrices=False)[2][-1])
        supports.append((inliers.mean(), np.median(gradients[inliers])))
    intersections = normalize_vectors(np.cross(np.roll(side_normals, 1, axis=0), side_normals))
    intersections *= np.sign((intersections * rays).sum(axis=1, keepdims=True))
    return Quadrilateral(lens.project_rays(intersections), *np.min(supports, axis=0).tolist())
