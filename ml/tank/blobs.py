"""Extracts connected foreground regions (blobs), merges fragments, and splits blobs of touching fish."""

import math
from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np

from ml.arrays import FloatArray, ImageArray

_MAX_BLOBS = 90
_MAX_FRAGMENTS = 12
_SPLIT_ITERATIONS = 4
_MAX_SAMPLE_POINTS = 250


@dataclass(frozen=True)
class Blob:
    """A connected foreground region. Positions and sizes are in pixels."""

    patch: ImageArray  # its contrast within its bounding box; 0 outside the blob
    origin: tuple[int, int]
    center: tuple[float, float]
    area: int
    peak: float
    heading: float  # radians, toward its heavier end
    length: float
    width: float

    def sample_points(self) -> FloatArray:
        """Return the centers (N, 2) of at most _MAX_SAMPLE_POINTS of its pixels."""
        rows, columns = np.nonzero(self.patch)
        return np.asarray(
            (np.column_stack([columns, rows]) + self.origin)[:: len(rows) // _MAX_SAMPLE_POINTS + 1] + 0.5
        )


def find_blobs(mask: ImageArray, contrast: ImageArray, min_area: float) -> list[Blob]:
    """Return the blobs in `mask` that have at least `min_area` pixels, the largest first."""
    contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    candidates = [(box, contour) for contour in contours if (box := cv2.boundingRect(contour))[2] * box[3] >= min_area]
    blobs = []
    for (x, y, width, height), contour in sorted(candidates, key=lambda pair: -pair[0][2] * pair[0][3])[:_MAX_BLOBS]:
        contour_mask = cv2.drawContours(
            np.zeros((height, width), np.uint8), [contour], 0, (255,), cv2.FILLED, offset=(-x, -y)
        )
        patch = (
            contrast[y : y + height, x : x + width]
            & contour_mask.astype(np.uint8)
            & mask[y : y + height, x : x + width]
        )
        if (area := cv2.countNonZero(patch)) >= min_area:
            blobs.append(_build_blob(patch, (x, y), area))
    return sorted(blobs, key=lambda blob: -blob.area)


def merge_fragments(blobs: list[Blob], typical_area: float, typical_length: float) -> list[Blob]:
    """Return `blobs` with the halves of any fish that a pale band splits in two merged."""
    for first, second in combinations([blob for blob in blobs if blob.area < 0.8 * typical_area][:_MAX_FRAGMENTS], 2):
        if (
            first.area + second.area < 1.25 * typical_area
            and math.dist(first.center, second.center) < 0.7 * typical_length
        ):
            merged = _merge_blobs(first, second)
            if merged.width < 1.3 * max(first.width, second.width):
                return merge_fragments(
                    [merged, *(blob for blob in blobs if blob is not first and blob is not second)],
                    typical_area,
                    typical_length,
                )
    return blobs


def _merge_blobs(*fragments: Blob) -> Blob:
    """Return one blob with the union of the masks of `fragments`, and the sum of their areas."""
    left, top = np.min([fragment.origin for fragment in fragments], axis=0).tolist()
    right, bottom = np.max([np.add(fragment.origin, fragment.patch.shape[::-1]) for fragment in fragments], axis=0)
    patch = np.zeros((bottom - top, right - left), np.uint8)
    for fragment in fragments:
        patch[fragment.origin[1] - top :, fragment.origin[0] - left :][
            : fragment.patch.shape[0], : fragment.patch.shape[1]
        ] |= fragment.patch
    return _build_blob(patch, (left, top), sum(fragment.area for fragment in fragments))


def _build_blob(patch: ImageArray, origin: tuple[int, int], area: int) -> Blob:
    """Return the blob with its centroid, heading and ellipse axes computed from the image moments of `patch`."""
    moments = cv2.moments(patch)
    angle = math.atan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"]) / 2
    cos, sin = math.cos(angle), math.sin(angle)
    skewness = (
        moments["mu30"] * cos**3
        + 3 * moments["mu21"] * cos**2 * sin
        + 3 * moments["mu12"] * cos * sin**2
        + moments["mu03"] * sin**3
    )
    mean = (moments["mu20"] + moments["mu02"]) / 2
    half_difference = math.hypot((moments["mu20"] - moments["mu02"]) / 2, moments["mu11"])
    length, width = (
        4 * math.sqrt(max(variance, 0) / moments["m00"] + 1 / 12)
        for variance in (mean + half_difference, mean - half_difference)
    )
    center = (origin[0] + moments["m10"] / moments["m00"] + 0.5, origin[1] + moments["m01"] / moments["m00"] + 0.5)
    return Blob(patch, origin, center, area, float(patch.max()), angle + math.pi * (skewness > 0), length, width)


def split_blob(
    blob: Blob, predicted_positions: FloatArray, headings: FloatArray, sizes: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the positions (N, 2) and headings (N,) of the fish that share `blob`.

    Expectation-maximization fits one ellipse per fish, with its (length, width) in `sizes`, starting from
    `predicted_positions`.
    """
    points, centers = blob.sample_points() @ (1, 1j), predicted_positions @ (1, 1j)
    centers += 0.5 * (complex(*blob.center) - centers.mean())
    for iteration in range(_SPLIT_ITERATIONS):
        offsets = (points - centers[:, None]) * np.exp(-1j * headings[:, None])
        sigmas = sizes / 4 + (sizes[:, :1] / 12 if iteration == 0 else 0.3)
        squared_distances = (offsets.real / sigmas[:, :1]) ** 2 + (offsets.imag / sigmas[:, 1:]) ** 2
        likelihood = (1 + squared_distances / 8) ** -5
        responsibilities = likelihood / likelihood.sum(axis=0)
        centers = responsibilities @ points / responsibilities.sum(axis=1)
        heading_changes = (
            np.angle((responsibilities * (points - centers[:, None]) ** 2).sum(axis=1) * np.exp(-2j * headings)) / 2
        )
        headings = headings + 0.7 * heading_changes
    return np.column_stack([centers.real, centers.imag]), headings
