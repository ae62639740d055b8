"""Traces camera rays through the water surface or the front glass.

Tank coordinates are in cm: x points right, y from back to front, and z down from the surface.
"""

from dataclasses import dataclass

import numpy as np

from ml.arrays import FloatArray, normalize_vectors
from ml.optics.plane_map import PlaneMap

WATER_REFRACTIVE_INDEX = 1.333


@dataclass(frozen=True)
class Rays:
    """A batch of 3D rays, with `origins` and `directions` of shape (..., 3)."""

    origins: FloatArray
    directions: FloatArray

    def __getitem__(self, index: tuple[slice | None, ...]) -> Rays:
        return Rays(self.origins[index], self.directions[index])

    def compute_points(self, distances: FloatArray) -> FloatArray:
        """Return the point (..., 3) at each of `distances` (...) along its ray."""
        return np.asarray(self.origins + self.directions * distances[..., None])


@dataclass(frozen=True)
class RefractiveInterface:
    """The flat face through which a camera sees the water. Thin glass only offsets a ray, so it is ignored."""

    camera_position: FloatArray  # in cm: along the face's x and y, and the distance from it
    front_y: float | None  # the front glass's y coordinate; None for the water surface

    @classmethod
    def from_face(cls, face: PlaneMap, front_y: float | None) -> RefractiveInterface:
        """Return the interface at `face`, with the camera position that the face's perspective implies."""
        x, y, z = face.estimate_camera()[0]
        return cls(np.array([x, y, abs(z)]), front_y)

    def refract_rays(self, face_points: FloatArray) -> Rays:
        """Return the underwater rays, in tank coordinates, that cross the face at `face_points` (..., 2)."""
        zeros = np.zeros_like(face_points[..., :1])
        tangential = (
            normalize_vectors(
                np.concatenate([face_points - self.camera_position[:2], zeros + self.camera_position[2]], -1)
            )[..., :2]
            / WATER_REFRACTIVE_INDEX
        )
        directions = np.concatenate([tangential, np.sqrt(1 - (tangential**2).sum(axis=-1, keepdims=True))], axis=-1)
        if self.front_y is None:
            return Rays(np.concatenate([face_points, zeros], axis=-1), directions)
        return Rays(
            np.concatenate([face_points, zeros + self.front_y], -1)[..., [0, 2, 1]],
            directions[..., [0, 2, 1]] * (1, -1, 1),
        )


def compute_closest_approach(first: Rays, second: Rays) -> tuple[FloatArray, FloatArray]:
    """Return the distance along `first` to its point closest to `second`, and the vector (..., 3) from there to it."""
    offset, cosine = second.origins - first.origins, (first.directions * second.directions).sum(axis=-1)
    first_projection = (offset * first.directions).sum(axis=-1)
    second_projection = (offset * second.directions).sum(axis=-1)
    distance = (first_projection - cosine * second_projection) / (1 - cosine**2)
    return distance, second.compute_points(distance * cosine - second_projection) - first.compute_points(distance)
