"""Render solids standing in water, or on a road, with ray-cast reflections."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ml.arrays import FloatArray, ImageArray, IntArray, normalize_vectors
from ml.flood.render.camera import OrbitCamera
from ml.flood.render.environment import Environment
from ml.flood.render.noise import sample_noise
from ml.flood.render.ray_casting import BACKGROUND_ID, Solid, trace_rays
from ml.geometry import Box

SURFACE_ID = -2


@dataclass(frozen=True)
class Surface:
    """The water surface or, if `depth_m` is 0, the road."""

    depth_m: float
    color: FloatArray
    gloss: float = 1.0
    ripple_slope: float = 0.04
    ripple_m: float = 0.35
    wave_m: float = 0.005  # amplitude of the waterline's deviation from the true level
    bow_wave_m: float = 0.0  # height of the wave at the front of the first solid
    foam: float = 0.0
    clarity_m: float = 0.01  # attenuation length of light in the water
    mottle: float = 0.03


@dataclass(frozen=True)
class RenderScene:
    """The objects, ground surface and lighting to render. The first solid is the main vehicle."""

    solids: Sequence[Solid]
    surface: Surface
    environment: Environment


@dataclass(frozen=True)
class RenderedView:
    """An sRGB image with its per-pixel ground truth."""

    image: ImageArray
    object_ids: IntArray  # per pixel: a solid's index, or the ID of the surface or the background
    reflected_ids: IntArray  # per pixel: the index of the solid that the surface reflects, or the background ID
    height_m: FloatArray  # above the road, where a solid is visible


def render_scene(scene: RenderScene, camera: OrbitCamera, window: Box, width: int, height: int) -> RenderedView:
    """Render `window`, a box on the camera's image plane, at `width` x `height` pixels."""
    surface = scene.surface
    directions = camera.generate_rays(window, width, height)
    origins = np.tile(camera.position, (len(directions), 1))
    hits = trace_rays(scene.solids, origins, directions, scene.environment, surface.color)
    points = origins + directions * np.minimum(hits.distance, 500)[:, None]
    surface_distance = (camera.position[2] - surface.depth_m) / np.maximum(-directions[:, 2], 1e-6)
    hits_solid = hits.solid_index != BACKGROUND_ID
    hits_surface = ~hits_solid & (surface_distance < scene.environment.compute_panorama_distance(origins, directions))
    hits_surface[hits_solid] = points[hits_solid, 2] < _compute_water_height(scene, points[hits_solid])
    surface_rays, background_rays = np.flatnonzero(hits_surface), np.flatnonzero(~hits_surface & ~hits_solid)

    ray_length = np.minimum(surface_distance[surface_rays], hits.distance[surface_rays])
    ray_directions = directions.take(surface_rays, axis=0)
    opacity = 1 - 0.6 * np.exp((ray_length - hits.distance[surface_rays]) / surface.clarity_m)
    color, reflected_ids = hits.color, np.full_like(hits.solid_index, BACKGROUND_ID)
    color[surface_rays], reflected_ids[surface_rays] = _shade_surface(
        scene,
        camera.position + ray_directions * ray_length[:, None],
        ray_directions,
        color.take(surface_rays, axis=0),
        opacity,
    )
    color[background_rays] = scene.environment.sample_panorama(origins[background_rays], directions[background_rays])
    return RenderedView(
        (color.clip(0, 1) ** (1 / 2.2) * 255).astype(np.uint8).reshape(height, width, 3),
        np.where(hits_surface, SURFACE_ID, hits.solid_index).reshape(height, width),
        reflected_ids.reshape(height, width),
        points[:, 2].reshape(height, width),
    )


def compute_visible_box(solid: Solid, depth_m: float, camera: OrbitCamera) -> Box:
    """Return the bounding box, on the image plane, of the part of `solid` that is above `depth_m`."""
    points = solid.get_world_vertices()
    above_water = points[points[:, 2] > min(depth_m, float(points[:, 2].max())) - 0.05]
    return camera.project_bounding_box(np.column_stack([above_water[:, :2], above_water[:, 2].clip(depth_m)]))


def _compute_water_height(scene: RenderScene, points: FloatArray) -> FloatArray:
    """Return the height of the water in meters at each of `points`, including waves."""
    surface, main_solid = scene.surface, scene.solids[0]
    waves = sample_noise(points[:, 0], points[:, 1], 0.7)[:, 0]
    behind_bow = main_solid.mesh.max_corner[0] - main_solid.transform_to_local(points)[:, 0]
    bow_wave = np.exp(-((behind_bow / 0.9) ** 2)) * (1 + 0.25 * waves) - 0.3 * np.exp(
        -(((behind_bow - 2.2) / 0.8) ** 2)
    )
    return np.asarray(surface.depth_m + surface.wave_m * waves + surface.bow_wave_m * bow_wave)


def _shade_surface(
    scene: RenderScene, points: FloatArray, ray_directions: FloatArray, submerged_color: FloatArray, opacity: FloatArray
) -> tuple[FloatArray, IntArray]:
    """Return the linear color (n, 3) of the surface at `points`, and the index of the solid reflected at each."""
    surface, environment = scene.surface, scene.environment
    x, y = points[:, 0], points[:, 1]
    ripples = sample_noise(x, y, surface.ripple_m) + 0.6 * sample_noise(y, x, surface.ripple_m * 3.3)
    fine_noise = sample_noise(x, y, 0.09)
    normals = np.ones_like(points)
    normals[:, :2] = ripples[:, :2] * surface.ripple_slope
    normals = normalize_vectors(normals)
    cos_incidence = -np.einsum("ij,ij->i", normals, ray_directions).clip(max=-0.01)
    reflected_directions = ray_directions + 2 * cos_incidence[:, None] * normals
    reflected_directions[:, 2] = np.abs(reflected_directions[:, 2])
    gap = np.min([_compute_footprint_distance_m(solid, points) for solid in scene.solids], axis=0)
    shadow = 1 - (0.85 if surface.depth_m < 0.2 else 0.4) * (0.6 - gap / 0.5).clip(0, 1)
    light = (0.9 + environment.sun[2]) * shadow * (1 + surface.mottle * (ripples[:, 2] + fine_noise[:, 2]))
    color = surface.color * environment.ambient * light[:, None]
    color += (1 - opacity[:, None]) * (submerged_color * 0.6 - color)
    if not surface.gloss:
        return color, np.full(len(points), BACKGROUND_ID)
    reflected = trace_rays(
        scene.solids,
        points + 0.01 * reflected_directions,
        normalize_vectors(reflected_directions),
        environment,
        surface.color,
    )
    reflected_color = np.where(
        reflected.solid_index[:, None] == BACKGROUND_ID,
        environment.sample_panorama(points, reflected_directions) * 1.3,
        reflected.color,
    )
    color += (surface.gloss * (0.04 + 0.96 * (1 - cos_incidence) ** 5)).clip(0, 0.9)[:, None] * (
        reflected_color - color
    )
    turbulence = surface.foam * np.exp(-_compute_footprint_distance_m(scene.solids[0], points).clip(0) / 0.9)
    foam_opacity = ((turbulence + 0.22 * ripples[:, 3] + 0.2 * fine_noise[:, 3] - 0.55) * 2.5).clip(0, 1) * (
        turbulence * 4
    ).clip(0, 1)
    foam_color = (0.55 + 0.6 * surface.color) * environment.ambient * (1 + 0.1 * fine_noise[:, :1])
    return color + foam_opacity[:, None] * (foam_color - color), reflected.solid_index


def _compute_footprint_distance_m(solid: Solid, points: FloatArray) -> FloatArray:
    """Return the signed distance of `points` from the footprint of `solid`, negative inside it."""
    x, y, _ = solid.transform_to_local(points).T
    return np.asarray(
        np.maximum(np.abs(x) - solid.mesh.max_corner[0] + 0.1, np.abs(y) - solid.mesh.max_corner[1] + 0.15)
    )
