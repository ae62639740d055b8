"""A pinhole camera that looks at a point from the upper hemisphere."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from ml.arrays import FloatArray, normalize_vectors
from ml.geometry import Box


@dataclass(frozen=True)
class OrbitCamera:
    """A camera pose in world coordinates, in meters."""

    position: FloatArray
    axes: FloatArray  # rows: right, down, forward

    @classmethod
    def from_orbit(
        cls, target_z: float, distance_m: float, azimuth_deg: float, elevation_deg: float, roll_deg: float = 0
    ) -> OrbitCamera:
        """Return a camera that looks at (0, 0, `target_z`). Azimuth 0 faces a car's front, and 90 its left side."""
        rotation = Rotation.from_euler("ZYX", [azimuth_deg, -elevation_deg, roll_deg], degrees=True)
        outward, left, up = rotation.as_matrix().T
        position = outward * distance_m + (0, 0, target_z)
        return cls(position.astype(np.float32), np.array([left, -up, -outward], np.float32))

    def project_points(self, points: FloatArray) -> FloatArray:
        """Project world `points` (..., 3) onto the image plane at distance 1. Return shape (..., 2)."""
        camera_points = (points - self.position) @ self.axes.T
        return np.asarray(camera_points[..., :2] / camera_points[..., 2:])

    def project_bounding_box(self, points: FloatArray) -> Box:
        """Return the bounding box of `points` (n, 3) on the image plane."""
        projected = self.project_points(points)
        return Box(*projected.min(axis=0).tolist(), *projected.max(axis=0).tolist())

    def generate_rays(self, window: Box, width: int, height: int) -> FloatArray:
        """Return unit directions (`height` * `width`, 3), in row-major order, through `window` on the image plane."""
        x = window.x0 + (np.arange(width, dtype=np.float32) + 0.5) * np.float32(window.width / width)
        y = window.y0 + (np.arange(height, dtype=np.float32) + 0.5) * np.float32(window.height / height)
        right, down, forward = self.axes
        return normalize_vectors(
            (x[None, :, None] * right + y[:, None, None] * down + forward).reshape(-1, 3).astype(np.float32)
        )
