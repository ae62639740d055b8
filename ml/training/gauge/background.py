"""Rendering of the water, banks, walls and debris around a staff."""

import math
from collections.abc import Set

import cv2
import numpy as np

from ml.arrays import FloatArray
from ml.geometry import apply_homography
from ml.training.gauge.renderer import Panel, SceneRenderer, Water
from ml.training.gauge.scene_config import SceneRanges
from ml.training.gauge.weathering import Weathering
from ml.training.random_sampler import RandomSampler
from ml.training.textures import NoiseField, Texture, blend_linear, compute_ramp, sample_color, sample_earth_color

_FAR_CM = 3000
_WALL_TEXTURES = ("plaster", "plaster", "plaster", "masonry", "planks", "boulders", "steps", "grass", "clutter")
_GROUND_TEXTURES = ("plaster", "gravel", "gravel", "grass", "foliage", "boulders", "steps", "masonry")


def sample_water(sampler: RandomSampler, ranges: SceneRanges, conditions: Set[str], wave_scale: float) -> Water:
    """Return random water for `conditions`. `wave_scale` is 1 for a river, and higher for open water."""
    is_clear, ripple_size = "clear_water" in conditions, sampler.log_uniform(3, 30) * wave_scale
    roughness = (
        sampler.log_uniform(0.1, 0.5)
        if "rain" in conditions
        else sampler.log_uniform(0.004, 0.15 if is_clear else 0.45)
    )
    hue = sampler.choice([(0.06, 0.14), (0.08, 0.2), (0.15, 0.6)])
    return Water(
        body_color=sample_color(sampler, hue, (0.05, 0.55), (0.06, 0.45 if is_clear else 0.72)),
        sky_color=sample_color(sampler, (0.52, 0.64), (0, 0.4), (0.55, 1))
        if sampler(0.7)
        else sample_earth_color(sampler, (0.1, 0.9)),
        reflectance=sampler.uniform(0.08, 0.35)
        if is_clear
        else sampler.uniform(0.06, 0.85 if roughness < 0.05 else 0.55),
        clarity_cm=sampler.log_uniform(*ranges.clarity_cm) if is_clear else sampler.log_uniform(0.7, 9) * sampler(0.5),
        roughness=roughness,
        ripples=(
            NoiseField.create_random(sampler, ripple_size, 0, sampler.log_uniform(0.4, 1.5)),
            NoiseField.create_random(sampler, ripple_size, sampler.choice([0, 0, 1])),
        ),
        swell_cm=roughness * sampler.uniform(0.5, 3) * wave_scale,
        swell=NoiseField.create_random(sampler, sampler.log_uniform(8, 40) * wave_scale, sampler.randint(0, 1)),
    )


def _sample_texture(
    ranges: SceneRanges, preferred_families: tuple[str, ...], pixel_cm: float, sampler: RandomSampler
) -> Texture:
    """Return a random texture from the families that `ranges` allows, using `preferred_families` if possible."""
    family = sampler.choice([name for name in preferred_families if name in ranges.textures] or ranges.textures)
    origin = (sampler.uniform(0, 512), sampler.uniform(0, 512))
    return Texture(family, sampler.randint(*ranges.texture_seeds), sampler.log_uniform(0.3, 1.3) / pixel_cm, origin)


def add_background(renderer: SceneRenderer, ranges: SceneRanges, sampler: RandomSampler) -> None:
    """Add reflected clouds and, at random, the riverbed and the far bank."""
    clouds = NoiseField.create_random(sampler, sampler.log_uniform(40, 300), 1, sampler.log_uniform(0.3, 1))
    rippled_rows = renderer.rows + renderer.slopes[1] * (renderer.water.roughness * 200)
    renderer.reflection *= 1 + sampler.log_uniform(0.02, 0.3) * clouds(renderer.columns, rippled_rows)
    if renderer.water.clarity_cm > 8 and sampler(0.6):
        bed = _sample_texture(ranges, ("gravel", "boulders"), renderer.compute_pixel_size_cm((0, 0)) * 2, sampler)
        renderer.refraction = blend_linear(
            renderer.refraction, bed(renderer.x + renderer.slopes[0] * 0.5, renderer.y), sampler.uniform(0.1, 0.5)
        )
    if sampler(0.6):
        position, top = (0.0, sampler.log_uniform(25, 1500)), sampler.log_uniform(40, 600)
        texture = _sample_texture(ranges, ranges.textures, renderer.compute_pixel_size_cm(position), sampler)
        skyline, brightness = NoiseField.create_random(sampler, top / 2), sampler.uniform(0.4, 1.1)

        def compute_surface(lateral: FloatArray, z: FloatArray) -> tuple[FloatArray, FloatArray]:
            """Return the far bank's color and opacity."""
            outline = skyline(lateral, z)
            return texture(lateral, z) * (brightness + 0.12 * outline), compute_ramp(top * (1 + 0.2 * outline) - z, 2)

        renderer.add_panel(
            Panel(position, sampler.normal(0.3), (-_FAR_CM, _FAR_CM), 2 * top, compute_surface, submerged_depth=0)
        )


def add_wall(
    renderer: SceneRenderer,
    ranges: SceneRanges,
    weathering: Weathering,
    yaw: float,
    is_hull: bool,
    sampler: RandomSampler,
) -> None:
    """Add a wall or a ship's hull directly behind the staff."""
    pixel_cm, gap = renderer.compute_pixel_size_cm((0, 0)), 0 if is_hull else sampler.log_uniform(0.3, 12)
    texture = _sample_texture(ranges, _WALL_TEXTURES, pixel_cm, sampler)
    wall_weathering = (
        weathering if is_hull or sampler(0.4) else Weathering.create_random(sampler, sampler.uniform(0, 25))
    )
    paint_colors = [
        sample_color(sampler, sampler.choice([(-0.07, 0.04), (0, 1)]), (0.1, 0.75), (0.08, 0.75)) for _ in range(2)
    ]
    paint_opacity = sampler.uniform(0.8, 0.98) if is_hull else sampler.uniform(0.5, 1) * sampler(0.2)
    color_boundary_cm = sampler.uniform(10, 250) if sampler(0.4) else 1e4
    ends = [
        -_FAR_CM if is_hull or sampler(0.75) else -sampler.log_uniform(10, 90),
        _FAR_CM if is_hull or sampler(0.75) else sampler.log_uniform(10, 90),
    ]
    top = 900 if is_hull or sampler(0.6) else sampler.log_uniform(30, 250)

    def compute_surface(lateral: FloatArray, z: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the wall's color and opacity."""
        color = texture(lateral, z)
        if paint_opacity:
            color = blend_linear(color, np.where(z > color_boundary_cm, *paint_colors), paint_opacity)
        edge_distance = np.minimum(np.minimum(lateral - ends[0], ends[1] - lateral), top - z)
        return wall_weathering.apply_to_surface(color, lateral, z), compute_ramp(edge_distance, pixel_cm)

    renderer.add_panel(
        Panel((-gap * math.sin(yaw), gap * math.cos(yaw)), yaw, (ends[0], ends[1]), top, compute_surface)
    )


def add_shadow(renderer: SceneRenderer, width_cm: float, sampler: RandomSampler) -> None:
    """Darken the water with the shadow of a post that is `width_cm` wide."""
    angle = sampler.uniform(0, 2 * math.pi)
    axial, lateral = (
        renderer.x * math.cos(direction) + renderer.y * math.sin(direction)
        for direction in (angle, angle + math.pi / 2)
    )
    edge_distance = np.minimum(width_cm * 0.7 - np.abs(lateral + renderer.slopes[0]), axial)
    renderer.refraction *= 1 - sampler.uniform(0.15, 0.6) * compute_ramp(edge_distance, sampler.log_uniform(1, 8))


def _blend_ground(
    renderer: SceneRenderer, ranges: SceneRanges, edge_distance_px: FloatArray, sampler: RandomSampler
) -> None:
    """Blend a ground texture with an irregular edge over the pixels where `edge_distance_px` is positive."""
    texture = _sample_texture(ranges, _GROUND_TEXTURES, 1, sampler)
    edge_noise = NoiseField.create_random(sampler, sampler.log_uniform(10, 80))(renderer.columns, renderer.rows)
    color = texture(renderer.columns, -renderer.rows * sampler.uniform(1, 2.2)) * (
        sampler.uniform(0.6, 1.1) + 0.07 * edge_noise
    )
    renderer.blend_foreground(color, compute_ramp(edge_distance_px + edge_noise * sampler.log_uniform(0.5, 6), 1.5))


def add_ground(
    renderer: SceneRenderer, ranges: SceneRanges, ground_cm: float, at_wall: bool, yaw: float, sampler: RandomSampler
) -> None:
    """Cover the water with dry land, which meets the staff at the height `ground_cm`."""
    (x, y), (x1, y1) = apply_homography(
        renderer.camera.compute_panel_homography(0, 0, yaw), np.array([[0, ground_cm], [10, ground_cm]])
    ).tolist()
    slope, offset_px = ((y1 - y) / (x1 - x), 2.0) if at_wall else (sampler.normal(0.4), sampler.log_uniform(8, 400))
    _blend_ground(renderer, ranges, renderer.rows - y + offset_px - slope * (renderer.columns - x), sampler)


def add_mound(
    renderer: SceneRenderer,
    ranges: SceneRanges,
    position: tuple[float, float],
    ground_cm: float,
    sampler: RandomSampler,
) -> None:
    """Add a bank under the dry staff at `position`, leaving the main staff in water."""
    x, y = apply_homography(renderer.camera.compute_panel_homography(*position, 0), np.array([0, ground_cm])).tolist()
    main_x = float(apply_homography(renderer.camera.compute_panel_homography(0, 0, 0), np.zeros(2))[0])
    radius_px = abs(x - main_x) * 0.55
    lateral_distance = (renderer.columns - x) * math.copysign(1, x - main_x) + radius_px
    _blend_ground(
        renderer, ranges, np.minimum(lateral_distance, renderer.rows - y + radius_px * sampler.uniform(0.3, 1)), sampler
    )


def add_foreground_clutter(
    renderer: SceneRenderer, ranges: SceneRanges, base_point: FloatArray, is_dry: bool, sampler: RandomSampler
) -> None:
    """Add, each at random, the near bank, floating debris, and stalks in front of `base_point` (x, y)."""
    px_per_cm, (x, y) = 1 / renderer.compute_pixel_size_cm((0, 0)), base_point.tolist()
    if sampler(0.3):
        distance_below = renderer.rows - y - sampler.log_uniform(8, 80) * px_per_cm - 10
        _blend_ground(renderer, ranges, distance_below - sampler.normal(0.5) * (renderer.columns - x), sampler)
    if not is_dry and sampler(0.3):
        specks = NoiseField.create_random(sampler, sampler.log_uniform(2, 15), sampler.randint(1, 2))(
            renderer.x, renderer.y
        )
        color = (
            sample_earth_color(sampler, (0.2, 1))
            if sampler(0.5)
            else sample_color(sampler, (0, 1), (0, 0.08), (0.75, 1))
        )
        proximity = np.exp(np.abs(renderer.y) * (-1 / sampler.log_uniform(3, 60))) * sampler.uniform(0, 2)
        renderer.blend_foreground(
            color, compute_ramp(specks + proximity - sampler.uniform(1.8, 2.8), 0.6) * (1 - renderer.solid_opacity)
        )
    if sampler(0.6 if is_dry else 0.15):
        stalks = np.zeros(renderer.solid_opacity.shape, np.uint8)
        for _ in range(sampler.randint(1, 25 if is_dry else 6)):
            steps = sampler.rng.normal((sampler.normal(3), -sampler.log_uniform(1, 9)), 1, (8, 2))
            line = (
                steps.cumsum(axis=0) + np.array([sampler.normal(12), sampler.uniform(0, 14)])
            ) * px_per_cm + base_point
            thickness = max(round(sampler.log_uniform(0.2, 0.8) * px_per_cm), 1)
            cv2.polylines(stalks, [line.astype(np.int32)], False, (255,), thickness, cv2.LINE_AA)
        renderer.blend_foreground(
            sample_color(sampler, (0.08, 0.33), (0.2, 0.7), (0.1, 0.7)), stalks * np.float32(1 / 255)
        )
