"""Cast rays at the objects in a scene, and shade the hits."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ml.arrays import FloatArray, ImageArray, IntArray, Mask
from ml.flood.render.environment import Environment
from ml.flood.render.mesh import Material, Mesh
from ml.flood.render.noise import sample_noise

BACKGROUND_ID = -1
_SRGB_TO_LINEAR = (np.arange(256, dtype=np.float32) / 255) ** 2.2
# Indexed by Material: the reflectance at normal incidence, and its increase at a grazing angle.
_BASE_REFLECTANCE = np.array([0.0, 0.045, 0.09, 0.12, 0.08], np.float32)
_GRAZING_REFLECTANCE = np.array([0.03, 0.55, 0.85, 0.6, 0.5], np.float32)


@dataclass(frozen=True)
class Solid:
    """A mesh with a pose and surface properties."""

    mesh: Mesh
    paint: FloatArray
    rotation: FloatArray = field(default_factory=lambda: np.eye(3, dtype=np.float32))
    position: FloatArray = field(default_factory=lambda: np.zeros(3, np.float32))
    gloss: float = 1.0
    glass_transmittance: float = 0.35  # fraction of light that a window transmits
    lamp_intensity: float = 0.0
    dirt: float = 0.0

    def get_world_vertices(self) -> FloatArray:
        """Return the first vertex of each face in world coordinates, shape (faces, 3)."""
        return np.asarray(self.mesh.corners[:, 0] @ self.rotation.T + self.position)

    def transform_to_local(self, points: FloatArray) -> FloatArray:
        """Return world `points` (n, 3) in the mesh's coordinates."""
        return np.asarray((points - self.position) @ self.rotation)


@dataclass(frozen=True)
class Hits:
    """The nearest intersection of each ray."""

    distance: FloatArray
    solid_index: IntArray  # the background ID where the ray hits no solid
    color: FloatArray  # linear light


def trace_rays(
    solids: Sequence[Solid],
    origins: FloatArray,
    directions: FloatArray,
    environment: Environment,
    ground_color: FloatArray,
) -> Hits:
    """Return each ray's nearest hit among `solids`, shaded. Downward reflections show `ground_color`."""
    count = len(directions)
    hits = Hits(
        np.full(count, 1e6, np.float32), np.full(count, BACKGROUND_ID, np.int8), np.zeros((count, 3), np.float32)
    )
    for solid_index, solid in enumerate(solids):
        offset = (solid.mesh.min_corner + solid.mesh.max_corner) / 2 @ solid.rotation.T + solid.position - origins
        axial_distance = np.einsum("ij,ij->i", offset, directions)
        radius = np.linalg.norm(solid.mesh.max_corner - solid.mesh.min_corner) / 2
        candidate_rays = np.flatnonzero(
            (np.einsum("ij,ij->i", offset, offset) - axial_distance**2 < radius**2) & (axial_distance > -radius)
        )
        is_hit, distance, normals, texels = _intersect_solid(
            solid, origins.take(candidate_rays, axis=0), directions.take(candidate_rays, axis=0)
        )
        is_nearest = distance < hits.distance[candidate_rays[is_hit]]
        rays = candidate_rays[is_hit][is_nearest]
        ray_directions = directions.take(rays, axis=0)
        points = origins.take(rays, axis=0) + ray_directions * distance[is_nearest, None]
        hits.distance[rays], hits.solid_index[rays] = distance[is_nearest], solid_index
        hits.color[rays] = _shade_hits(
            solid, points, ray_directions, normals[is_nearest], texels[is_nearest], environment, ground_color
        )
    return hits


def _intersect_solid(
    solid: Solid, origins: FloatArray, directions: FloatArray
) -> tuple[Mask, FloatArray, FloatArray, ImageArray]:
    """Return a mask of the rays that hit `solid`, and the distance, normal and texel of each hit."""
    intersections = solid.mesh.embree_scene.run(
        solid.transform_to_local(origins), directions @ solid.rotation, output=1
    )
    is_hit = intersections["geomID"] >= 0
    normals, texels = solid.mesh.sample_surface(
        intersections["primID"][is_hit], intersections["u"][is_hit], intersections["v"][is_hit]
    )
    return is_hit, intersections["tfar"][is_hit], normals @ solid.rotation.T, texels


def _shade_hits(
    solid: Solid,
    points: FloatArray,
    ray_directions: FloatArray,
    normals: FloatArray,
    texels: ImageArray,
    environment: Environment,
    ground_color: FloatArray,
) -> FloatArray:
    """Return the linear color (n, 3) of `solid` at `points`: diffuse light, dirt, lamps, glass and reflections."""
    material = texels[:, 3]
    cos_incidence = np.einsum("ij,ij->i", normals, ray_directions)
    normals = normals * -np.sign(cos_incidence)[:, None]
    cos_incidence = np.abs(cos_incidence)
    albedo = _SRGB_TO_LINEAR[texels[:, :3]]
    albedo[material == Material.PAINT] *= solid.paint
    x, y, z = solid.transform_to_local(points).T
    grain = sample_noise(x + 0.7 * y, z + 0.4 * y, 0.45)
    mud = (solid.dirt * (1.1 - z + 0.25 * grain[:, 3])).clip(0, 0.8)[:, None]
    albedo += mud * (ground_color - albedo)
    # Ambient occlusion: little skylight reaches points that are low and far under the body.
    occlusion = (1 - np.abs(y) / solid.mesh.max_corner[1]).clip(0, 0.3) * (1 - z / 0.45).clip(0, 1)
    light = (0.56 + 0.36 * normals[:, 2] + (normals @ environment.sun).clip(0)) * (1 - 3 * occlusion)
    color = albedo * light[:, None] * environment.ambient
    color[material == Material.LAMP] += albedo[material == Material.LAMP] * solid.lamp_intensity
    glass = np.flatnonzero(material == Material.GLASS)
    color[glass] += _trace_through_glass(solid, points[glass], ray_directions[glass], environment, ground_color)
    # Perturb the reflection: slightly uneven panels are much of what makes paint look realistic.
    reflected_directions = ray_directions + 2 * cos_incidence[:, None] * normals + 0.035 * grain[:, :3]
    reflectance = (
        solid.gloss
        * (_BASE_REFLECTANCE[material] + _GRAZING_REFLECTANCE[material] * (1 - cos_incidence) ** 4)[:, None]
        * (1 - mud)
    )
    return np.asarray(
        color
        + reflectance * (1.5 * _sample_background(points, reflected_directions, environment, ground_color) - color)
    )


def _trace_through_glass(
    solid: Solid, points: FloatArray, ray_directions: FloatArray, environment: Environment, ground_color: FloatArray
) -> FloatArray:
    """Return the linear color transmitted through the windows at `points`, from the cabin or the background."""
    is_hit, _, _, texels = _intersect_solid(solid, points + 0.03 * ray_directions, ray_directions)
    transmitted = (
        _sample_background(points, ray_directions, environment, ground_color) * solid.glass_transmittance * 1.4
    )
    cabin = np.where(texels[:, 3:] == Material.MATTE, _SRGB_TO_LINEAR[texels[:, :3]], 0.12) * environment.ambient * 0.4
    transmitted[is_hit] = np.where(texels[:, 3:] == Material.GLASS, transmitted[is_hit], cabin)
    return transmitted * solid.glass_transmittance


def _sample_background(
    points: FloatArray, directions: FloatArray, environment: Environment, ground_color: FloatArray
) -> FloatArray:
    """Return the panorama's color along `directions`, blended into `ground_color` for downward rays."""
    downward = (-directions[:, 2:] * 25).clip(0, 1)
    panorama_color = environment.sample_panorama(points, directions)
    return np.asarray(panorama_color + downward * (ground_color * environment.ambient - panorama_color))
