"""The 3D shape of a synthetic vessel of height 1, and its projection into an image."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import cv2
import numpy as np

from ml.arrays import FloatArray, normalize_vectors
from ml.geometry import Box, apply_homography, compute_convex_hull
from ml.training.random_sampler import RandomSampler

_RING_POINTS = 48
_RECTANGLE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)])  # its first side faces the camera
_CORNER_INDICES = np.arange(4) * _RING_POINTS // 4
# Profiles: heights, and the width at each as a fraction of the maximum.
_STRAIGHT = ([0.0, 1.0], [1.0, 1.0])
_GLASSWARE: dict[str, tuple[list[float], list[float]]] = {
    "bottle": ([0, 0.03, 0.6, 0.7, 0.82, 1], [0.9, 1, 1, 0.8, 0.35, 0.3]),
    "drum": ([0, 0.04, 0.82, 0.92, 0.97, 1], [0.93, 1, 1, 0.8, 0.4, 0.4]),
    "flask": ([0, 0.03, 0.09, 0.75, 0.97, 1], [0.85, 0.97, 1, 0.3, 0.3, 0.36]),
    "globe": ([0, 0.04, 0.12, 0.24, 0.36, 0.48, 0.6, 0.7, 1], [0.2, 0.48, 0.74, 0.94, 1, 0.94, 0.72, 0.3, 0.28]),
    "funnel": ([0, 0.45, 0.6, 0.7, 0.8, 0.88, 1], [0.14, 0.85, 1, 0.95, 0.7, 0.32, 0.28]),
    "beaker": ([0, 0.03, 0.92, 1], [0.9, 1, 1, 1.1]),
    "tumbler": ([0, 1], [0.8, 1]),
}


@dataclass(frozen=True)
class Vessel:
    """The 3D shape of a synthetic vessel, and the camera that views it. Heights are 0 at its base and 1 at its rim."""

    shape: str  # "box", "cylinder", or a key of _GLASSWARE
    section: FloatArray  # (_RING_POINTS, 2): the horizontal cross-section at the widest height
    camera: FloatArray  # (3,): its position
    projection: FloatArray  # (3, 4)

    @classmethod
    def sample_random(cls, sampler: RandomSampler, shape: str, max_elevation_deg: float) -> Vessel:
        """Return a vessel of `shape` with random proportions, seen from a random camera."""
        steps = np.arange(_RING_POINTS) / _RING_POINTS
        if shape == "box":
            half_width = sampler.log_uniform(0.25, 1.3)
            outline = np.column_stack([np.interp(steps * 4, range(5), side) for side in _RECTANGLE.T])
            section = outline * (half_width, min(half_width * sampler.log_uniform(0.35, 1), 0.6))
        else:
            half_width = {"globe": 0.36, "flask": 0.32, "funnel": 0.22}.get(shape) or sampler.log_uniform(0.16, 0.55)
            half_width *= sampler.uniform(0.85, 1.15) * (0.25 if shape == "cylinder" and sampler(0.12) else 1)
            section = half_width * np.column_stack([np.sin(steps * 2 * np.pi), np.cos(steps * 2 * np.pi)]) * (-1, 1)
        elevation = math.radians(max_elevation_deg * sampler.uniform(-0.45, 1) * sampler.uniform(0.2, 1))
        yaw = sampler.normal(sampler.choice([0.05, 0.35])) if shape == "box" else 0
        view_direction = np.array([math.sin(yaw), -math.cos(yaw), math.tan(elevation)])
        camera = normalize_vectors(view_direction) * sampler.log_uniform(1.8, 6) * max(2 * half_width, 1) + (0, 0, 0.5)
        right = normalize_vectors(np.cross((0, 0, 1), view_direction))
        axes = np.array([right, np.cross(right, normalize_vectors(view_direction)), -normalize_vectors(view_direction)])
        roll = cv2.Rodrigues(np.array([sampler.normal(0.05), sampler.normal(0.05), sampler.normal(0.025)]))[0]
        return cls(shape, section, camera, roll @ np.column_stack([axes, -axes @ camera]))

    def apply_homography(self, homography: FloatArray) -> Vessel:
        """Return the vessel with `homography` applied to its image."""
        return replace(self, projection=homography @ self.projection)

    @property
    def heights(self) -> list[float]:
        """The heights of the vertices of the vessel's profile, from 0 (base) to 1 (rim)."""
        return _GLASSWARE.get(self.shape, _STRAIGHT)[0]

    def interpolate_width(self, height: float) -> float:
        """Return the width at `height`, as a fraction of the maximum."""
        return float(np.interp(height, *_GLASSWARE.get(self.shape, _STRAIGHT)))

    def project_points(self, points: FloatArray) -> FloatArray:
        """Return the image coordinates (..., 2) of `points` (..., 3)."""
        homogeneous = points @ self.projection[:, :3].T + self.projection[:, 3]
        return np.asarray(homogeneous[..., :2] / homogeneous[..., 2:])

    def project_ring(self, height: float, scale: float = 1) -> FloatArray:
        """Return the cross-section at `height` in the image, (_RING_POINTS, 2)."""
        return self.project_points(
            np.column_stack([self.section * self.interpolate_width(height) * scale, np.full(_RING_POINTS, height)])
        )

    def project_closed_ring(self, height: float, scale: float = 1) -> FloatArray:
        """Return `project_ring` with its first point repeated at the end."""
        return self.project_ring(height, scale)[[*range(_RING_POINTS), 0]]

    def find_near_indices(self) -> np.ndarray:
        """Return the indices of the ring's points on the near wall, from left to right."""
        edges = np.roll(self.section, -1, axis=0) - self.section
        faces_camera = ((self.camera[:2] - self.section) * edges[:, ::-1] * (1, -1)).sum(axis=1) > 0
        first = int(np.argmax(faces_camera & ~np.roll(faces_camera, 1)))
        return np.asarray((first + np.arange(faces_camera.sum() + 1)) % _RING_POINTS)

    def project_near_line(self, height: float) -> FloatArray:
        """Return the near wall's line (N, 2) at `height` in the image, from left to right."""
        return np.asarray(self.project_ring(height)[self.find_near_indices()])

    def project_wall_point(self, x_fraction: float, height: float) -> FloatArray:
        """Return the image point (2,) at `x_fraction` along the near wall and at `height`."""
        line = self.project_near_line(height)
        return np.array([np.interp(x_fraction, np.linspace(0, 1, len(line)), values) for values in line.T])

    def project_vertical_edges(self, low: float, high: float) -> list[FloatArray]:
        """Return a box's four vertical edges, or a round vessel's two silhouette edges, from height `low` to `high`."""
        rings = np.array([self.project_ring(height) for height in self._list_profile_heights(low, high)])
        return [
            rings[:, index] for index in (_CORNER_INDICES if self.shape == "box" else self.find_near_indices()[[0, -1]])
        ]

    def project_silhouette(self, low: float = 0, high: float = 1) -> list[FloatArray]:
        """Return convex polygons that together cover the vessel's image from height `low` to `high`."""
        return [
            compute_convex_hull(*pair)
            for pair in pairwise(map(self.project_ring, self._list_profile_heights(low, high)))
        ]

    def project_front_corners(self) -> FloatArray:
        """Return the corners (4, 2) of a box's front or a round vessel's silhouette, clockwise from the top left."""
        ends = _CORNER_INDICES[:2] if self.shape == "box" else self.find_near_indices()[[0, -1]]
        return np.vstack([self.project_ring(1)[ends], self.project_ring(0)[ends[::-1]]])

    def compute_bounding_box(self) -> Box:
        """Return the vessel's bounding box in the image."""
        points = np.vstack(self.project_silhouette())
        return Box.from_points(points)

    def fit_into_box(self, box: Box) -> Vessel:
        """Return the vessel with its image stretched to fill `box`."""
        return self.apply_homography(_compute_box_transform(self.compute_bounding_box(), box))

    def _list_profile_heights(self, low: float, high: float) -> list[float]:
        return [low, *(height for height in self.heights if low < height < high), high]


def _compute_box_transform(source: Box, target: Box) -> FloatArray:
    scaling = np.diag([target.width / source.width, target.height / source.height, 1])
    scaling[:2, 2] = np.subtract(target[:2], apply_homography(scaling, np.array(source[:2])))
    return scaling


SHAPES = ("box",) * 9 + ("cylinder",) * 5 + ("beaker", "beaker", *_GLASSWARE)
