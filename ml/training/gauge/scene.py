"""Layout and rendering of a synthetic scene: a staff, its surroundings and a camera."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ml.arrays import FloatArray, ImageArray
from ml.gauge.styles import STYLES, StyleName
from ml.geometry import Box, apply_homography
from ml.training.fonts import Typeface, generate_stroke_typeface, load_typeface
from ml.training.gauge import background
from ml.training.gauge.camera_effects import expose_scene
from ml.training.gauge.mounts import Post, PostSpec
from ml.training.gauge.plate_canvas import PrintedNumeral
from ml.training.gauge.plates import PlateDesign
from ml.training.gauge.renderer import Panel, SceneCamera, SceneRenderer
from ml.training.gauge.scene_config import Condition, SceneRanges
from ml.training.gauge.weathering import Weathering
from ml.training.random_sampler import RandomSampler


@dataclass(frozen=True)
class PostGroundTruth:
    """The ground truth of one post in a scene. z is in cm above the water."""

    design: PlateDesign | None
    to_photo: FloatArray  # the homography from panel (lateral, z) to pixels
    band_edges: FloatArray
    level_cm: float
    top_cm: float
    ground_cm: float | None  # the z of its base, if it is dry
    numerals: list[PrintedNumeral]

    @property
    def base_cm(self) -> float:
        """The z at which the post meets the ground or the water."""
        return self.ground_cm or 0

    @property
    def bottom_cm(self) -> float:
        """The z of the lowest visible part of the plate."""
        return max(self.base_cm, -self.level_cm)

    def project_center(self, z: FloatArray) -> FloatArray:
        """Return the (N, 2) pixel coordinates of the band's center at the heights `z`."""
        return apply_homography(self.to_photo, np.stack([np.full_like(z, self.band_edges.mean()), z], axis=-1))

    def compute_band_width(self, z: FloatArray) -> FloatArray:
        """Return the band's width in pixels at the heights `z`, perpendicular to the staff."""
        left, right = (
            apply_homography(self.to_photo, np.stack([np.full_like(z, x), z], axis=-1)) for x in self.band_edges
        )
        (dx, dy), (ux, uy) = (right - left).T, (self.project_center(z + 1) - self.project_center(z)).T
        return np.asarray(np.abs(dx * uy - dy * ux) / np.hypot(ux, uy))


@dataclass(frozen=True)
class GaugeScene:
    """A rendered image and the ground truth of its posts."""

    image: ImageArray
    posts: list[PostGroundTruth]  # the main post, at which the camera points, is first


# Selects the pixel window to render, given the main post. The camera points at pixel (0, 0).
WindowSelector = Callable[[PostGroundTruth, RandomSampler], Box]


def generate_scene(
    ranges: SceneRanges,
    condition: Condition,
    select_window: WindowSelector,
    sampler: RandomSampler,
    crowded: bool = True,
) -> GaugeScene:
    """Return a random scene under `condition`. With `crowded`, it may include other posts."""
    conditions = {condition} | {
        other for other in ("dirt", "clear_water") if sampler(ranges.extra_condition_probability)
    }
    spec = _sample_post_spec(ranges, sampler.choice(ranges.styles), condition == "infrared", sampler)
    is_dry = sampler(ranges.dry_probability)
    if is_dry and spec.design and spec.design.style not in ("draft_m", "cn_e_board") and sampler(0.4):
        spec = replace(spec, level_cm=-sampler.uniform(0.1, 0.5) * spec.top_cm)  # the plate ends above the ground
    mud_cm = min(sampler.uniform(*ranges.mud_cm), spec.top_cm * 0.4) if "dirt" in conditions else 0
    weathering = Weathering.create_random(sampler, mud_cm)
    px_per_cm = sampler.log_uniform(*ranges.numeral_px) / (spec.design.numeral_cm if spec.design else 4)
    camera, yaw = _sample_camera(ranges, spec, px_per_cm, sampler)
    ground_cm = sampler.uniform(2, 0.3 * spec.top_cm) if is_dry else None
    post = Post(spec, _sample_typeface(ranges, sampler), weathering, 1 / px_per_cm, sampler)
    window = select_window(_build_ground_truth(post, camera.compute_panel_homography(0, 0, yaw), ground_cm), sampler)
    water = background.sample_water(sampler, ranges, conditions, 3 if post.band_cm > 30 else 1)
    renderer = SceneRenderer(
        camera.shift_image(-window.x0, -window.y0), water, round(window.width), round(window.height)
    )

    background.add_background(renderer, ranges, sampler)
    if spec.on_wall:
        is_hull = spec.design is not None and spec.design.style == "draft_m"
        background.add_wall(renderer, ranges, weathering, yaw, is_hull, sampler)
    if ground_cm is not None:
        background.add_ground(renderer, ranges, ground_cm, spec.on_wall, yaw, sampler)
    elif not spec.on_wall and sampler(0.3):
        background.add_shadow(renderer, post.band_cm, sampler)
    neighbors = _sample_neighbors(ranges, spec, renderer, yaw, sampler) if crowded else []
    truths: list[PostGroundTruth] = []
    for current_post, position, ground in sorted(
        [(post, (0.0, 0.0), ground_cm), *neighbors], key=lambda item: -item[1][1]
    ):
        if ground is not None and current_post is not post:
            background.add_mound(renderer, ranges, position, ground, sampler)
        renderer.add_panel(
            Panel(
                position,
                yaw,
                current_post.lateral_range,
                current_post.top,
                current_post.compute_surface,
                current_post.compute_relief,
                ground,
                current_post.spec.level_cm + 8,
            )
        )
        truth = _build_ground_truth(current_post, renderer.camera.compute_panel_homography(*position, yaw), ground)
        truths.insert(0 if current_post is post else len(truths), truth)
    base_point = truths[0].project_center(np.array([truths[0].base_cm]))[0]
    background.add_foreground_clutter(renderer, ranges, base_point, ground_cm is not None, sampler)
    return GaugeScene(expose_scene(renderer, condition, base_point, px_per_cm, sampler), truths)


def _build_ground_truth(post: Post, to_photo: FloatArray, ground_cm: float | None) -> PostGroundTruth:
    """Return the ground truth of `post` under the homography `to_photo`."""
    spec = post.spec
    return PostGroundTruth(
        spec.design, to_photo, post.band_edges, spec.level_cm, spec.top_cm, ground_cm, post.canvas.numerals
    )


def _sample_typeface(ranges: SceneRanges, sampler: RandomSampler) -> Typeface:
    """Return a generated stroke typeface or one of `ranges.fonts`."""
    stroked = not ranges.fonts or sampler(ranges.stroke_typeface_probability)
    return generate_stroke_typeface(sampler) if stroked else load_typeface(sampler.choice(ranges.fonts))


def _sample_post_spec(ranges: SceneRanges, style: StyleName | None, infrared: bool, sampler: RandomSampler) -> PostSpec:
    """Return a post of `style` with a water level and height that are typical of that style."""
    design = PlateDesign.create_random(style, sampler(ranges.shuffled_probability), sampler) if style else None
    top_cm, level_cm = sampler.uniform(*ranges.above_water_cm), sampler.uniform(2, 300)
    if style == "draft_m":
        top_cm, level_cm = 110 + top_cm, sampler.uniform(100, sampler.choice([900, 2200]))
    elif style == "cn_e_board":
        level_cm = sampler.log_uniform(300, 20000)
    elif style and STYLES[style].unit == "ft":
        top_cm, level_cm = 25 + top_cm / 2, sampler.uniform(2, sampler.choice([90, 90, 300, 600]))
    elif style and sampler(0.5) and top_cm < 97:  # a single one-meter plate, visible to its top
        level_cm = 100 - top_cm
    return PostSpec(design, level_cm, top_cm, style == "draft_m" or sampler(0.45), infrared)


def _sample_camera(
    ranges: SceneRanges, spec: PostSpec, px_per_cm: float, sampler: RandomSampler
) -> tuple[SceneCamera, float]:
    """Return a random camera, and the post's yaw in radians."""
    low, high = ranges.elevation_deg
    elevation = math.radians(low + (high - low) * sampler.uniform(0, 1) ** 1.7)
    yaw = math.radians(np.clip(sampler.normal(ranges.yaw_deg), -55, 55))
    roll = math.radians(sampler.normal(ranges.roll_deg) * sampler.choice([0.4, 1, 1, 2]))
    range_cm = max(spec.top_cm, 80) * sampler.log_uniform(1.3, 15)
    return SceneCamera.from_target(spec.top_cm * 0.35, elevation, range_cm, px_per_cm, roll), yaw


def _sample_neighbors(
    ranges: SceneRanges, main_spec: PostSpec, renderer: SceneRenderer, yaw: float, sampler: RandomSampler
) -> list[tuple[Post, tuple[float, float], float | None]]:
    """Return (post, position, ground height) for posts with no scale and an optional nearer, dry staff."""
    neighbors: list[tuple[Post, tuple[float, float], float | None]] = []
    clearance_cm = 25 + (main_spec.design.band_cm * 3 if main_spec.design else 30)
    for _ in range(sampler.choice([0, 0, 1, 2])):
        lateral = (clearance_cm + sampler.log_uniform(1, 100)) * sampler.choice([-1, 1])
        position = (
            lateral * math.cos(yaw),
            lateral * math.sin(yaw) + (0 if main_spec.on_wall else sampler.uniform(0, 150)),
        )
        spec = PostSpec(None, 100, sampler.uniform(40, 200), main_spec.on_wall, main_spec.infrared)
        neighbors.append(
            (
                Post(
                    spec,
                    _sample_typeface(ranges, sampler),
                    Weathering.create_random(sampler, 0),
                    renderer.compute_pixel_size_cm(position),
                    sampler,
                ),
                position,
                None,
            )
        )
    if main_spec.design and main_spec.design.band_cm < 30 and sampler(ranges.dry_neighbor_probability):
        distance_fraction = sampler.uniform(0.1, 0.45)
        position = (
            (clearance_cm + sampler.uniform(0, 40)) * sampler.choice([-1, 1]),
            -distance_fraction * renderer.camera.horizontal_distance,
        )
        ground = distance_fraction * renderer.camera.height * sampler.uniform(0.3, 0.9) + 3
        spec = PostSpec(
            main_spec.design, 300 - ground - sampler.uniform(0, 30), ground + 100, False, main_spec.infrared
        )
        post = Post(
            spec,
            _sample_typeface(ranges, sampler),
            Weathering.create_random(sampler, 0),
            renderer.compute_pixel_size_cm(position),
            sampler,
        )
        neighbors.append((post, position, ground))
    return neighbors
