"""Textured triangle meshes, in meters, with +Z up and +X forward."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from ml.arrays import FloatArray, ImageArray, IntArray, normalize_vectors


class Material(IntEnum):
    """A surface type, stored in a texture's fourth channel."""

    MATTE = 0
    PAINT = 1  # tinted by the paint color of the solid
    GLASS = 2
    METAL = 3
    LAMP = 4


@dataclass(frozen=True, eq=False)
class Patch:
    """Triangles that share a texture."""

    corners: FloatArray  # face x 3 x xyz
    normals: FloatArray
    uv: FloatArray  # face x 3 x 2; (0, 0) is the texture's top left, and it repeats beyond 1
    texture: ImageArray  # height x width x (RGB, Material)

    def mirror_y(self) -> Patch:
        flip = np.array([1, -1, 1])
        return replace(self, corners=self.corners * flip, normals=self.normals * flip)

    def translate_vertices(self, offset: Sequence[float]) -> Patch:
        return replace(self, corners=self.corners + np.asarray(offset))

    def scale_vertices(self, factors: FloatArray) -> Patch:
        return replace(self, corners=self.corners * factors, normals=normalize_vectors(self.normals / factors))


class Mesh:
    """Patches packed into flat arrays, for vectorized lookup of ray hits."""

    def __init__(self, patches: Sequence[Patch]) -> None:
        self.corners = np.concatenate([patch.corners for patch in patches], dtype=np.float32)
        self.attributes = np.concatenate([np.dstack([patch.normals, patch.uv]) for patch in patches], dtype=np.float32)
        textures = {id(patch.texture): patch.texture for patch in patches}
        sizes = [texture.shape[0] * texture.shape[1] for texture in textures.values()]
        starts = dict(zip(textures, np.cumsum([0, *sizes]), strict=False))
        self.texels = np.concatenate([texture.reshape(-1, 4) for texture in textures.values()])
        texture_regions = [(starts[id(patch.texture)], *patch.texture.shape[:2]) for patch in patches]
        self.texture_regions = np.repeat(
            np.array(texture_regions, np.int32), [len(patch.corners) for patch in patches], axis=0
        )
        self.min_corner: FloatArray = self.corners.min(axis=(0, 1))
        self.max_corner: FloatArray = self.corners.max(axis=(0, 1))

    @cached_property
    def embree_scene(self) -> Any:
        """The Embree acceleration structure, built on first use."""
        # Imported here because measuring must work where embreex has no wheel.
        from embreex.mesh_construction import TriangleMesh
        from embreex.rtcore_scene import EmbreeScene

        scene = EmbreeScene()
        TriangleMesh(scene, self.corners)
        return scene

    def sample_surface(self, faces: IntArray, u: FloatArray, v: FloatArray) -> tuple[FloatArray, ImageArray]:
        """Return the normals (n, 3) and texels (n, 4) at the barycentric coordinates `u`, `v` of `faces`."""
        weights = np.stack([1 - u - v, u, v], axis=1)
        blended = (weights[:, None] @ self.attributes.take(faces, axis=0))[:, 0]
        start, height, width = self.texture_regions.take(faces, axis=0).T
        column = np.floor(blended[:, 3] * width).astype(np.int32) % width
        row = np.floor(blended[:, 4] * height).astype(np.int32) % height
        return normalize_vectors(blended[:, :3]), self.texels.take(start + row * width + column, axis=0)


def make_solid_texture(rgb: Sequence[int], material: Material = Material.MATTE) -> ImageArray:
    """Return a 1 x 1 texture of one color and material."""
    return np.array([[[*rgb, material]]], np.uint8)


def compute_grid_normals(points: FloatArray) -> FloatArray:
    """Return the unit normal at each point of a (rows, columns, 3) grid."""
    return normalize_vectors(np.cross(np.gradient(points, axis=1), np.gradient(points, axis=0)))


def build_grid_patch(
    points: FloatArray, texture: ImageArray, uv: FloatArray | None = None, normals: FloatArray | None = None
) -> Patch:
    """Return the triangulated surface through a (rows, columns, 3) grid of `points`."""

    def triangulate(values: FloatArray) -> FloatArray:
        a, b, c, d = values[:-1, :-1], values[:-1, 1:], values[1:, 1:], values[1:, :-1]
        return np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3, values.shape[-1])

    return Patch(
        triangulate(points),
        triangulate(compute_grid_normals(points) if normals is None else normals),
        triangulate(np.full((*points.shape[:2], 2), 0.5) if uv is None else uv),
        texture,
    )


def build_superellipsoid(
    center: Sequence[float], radii: Sequence[float], texture: ImageArray, squareness: float = 0.0
) -> Patch:
    """Return an ellipsoid or, with `squareness` near 1, a box with rounded edges."""
    longitude, latitude = np.meshgrid(np.linspace(0, 2 * np.pi, 17), np.linspace(-np.pi / 2, np.pi / 2, 9))
    sphere = np.dstack(
        [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]
    ).round(9)
    points = np.sign(sphere) * np.abs(sphere) ** (1 - squareness) * radii
    normals = normalize_vectors(np.sign(sphere) * np.abs(sphere) ** (1 + 3 * squareness))
    uv = np.dstack([longitude / (2 * np.pi), 0.499 - points[..., 2] / radii[2] * 0.499])
    return build_grid_patch(points + center, texture, uv, normals)
