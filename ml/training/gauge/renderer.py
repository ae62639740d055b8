"""A renderer for upright panels standing in water, with direct, reflected and refracted views."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ml.arrays import FloatArray
from ml.geometry import Box, apply_homography
from ml.training.textures import NoiseField, blend_linear, compute_ramp

REFRACTIVE_INDEX = 1.33


@dataclass(frozen=True)
class SceneCamera:
    """A pinhole camera facing +y, toward the origin. Lengths are in cm, and z is up from the water surface."""

    matrix: FloatArray  # 3 x 4
    horizontal_distance: float
    height: float

    @classmethod
    def from_target(
        cls, target_height: float, elevation: float, range_cm: float, px_per_cm: float, roll: float
    ) -> SceneCamera:
        """Return a camera that projects (0, 0, `target_height`) to pixel (0, 0). Angles are in radians."""
        cos, sin = math.cos(elevation), math.sin(elevation)
        position = np.array([0, -range_cm * cos, target_height + range_cm * sin])
        rotation = np.array([[1, 0, 0], [0, -sin, -cos], [0, cos, -sin]])
        focal, cos_roll, sin_roll = px_per_cm * range_cm, math.cos(roll), math.sin(roll)
        intrinsics = np.array(
            [[focal * cos_roll, -focal * sin_roll, 0], [focal * sin_roll, focal * cos_roll, 0], [0, 0, 1]]
        )
        return cls(intrinsics @ rotation @ np.column_stack([np.eye(3), -position]), range_cm * cos, float(position[2]))

    def shift_image(self, dx: float, dy: float) -> SceneCamera:
        """Return a camera whose image is translated by (`dx`, `dy`) pixels."""
        return SceneCamera(
            np.array([[1, 0, dx], [0, 1, dy], [0, 0, 1]]) @ self.matrix, self.horizontal_distance, self.height
        )

    def compute_panel_homography(self, x: float, y: float, yaw: float) -> FloatArray:
        """Return the 3x3 homography from (lateral, z) on an upright panel at (`x`, `y`) to pixels."""
        return np.asarray(self.matrix @ np.array([[math.cos(yaw), 0, x], [math.sin(yaw), 0, y], [0, 1, 0], [0, 0, 1]]))


@dataclass(frozen=True)
class Panel:
    """An upright textured surface, such as a post, a wall or a bank. Lengths are in cm."""

    position: tuple[float, float]
    yaw: float
    lateral_range: tuple[float, float]
    top: float
    # Maps (lateral, z) to color and opacity.
    compute_surface: Callable[[FloatArray, FloatArray], tuple[FloatArray, FloatArray]]
    compute_relief: Callable[[FloatArray], FloatArray] | None = None  # maps lateral to protrusion toward the camera
    ground_z: float | None = None  # the z of the ground that it stands on; None in water
    submerged_depth: float = 60  # how far it extends below the surface


@dataclass(frozen=True)
class Water:
    """The optical properties and surface waves of the water."""

    body_color: FloatArray
    sky_color: FloatArray
    reflectance: float  # the fraction of light that is reflected
    clarity_cm: float
    roughness: float
    ripples: tuple[NoiseField, NoiseField]
    swell_cm: float
    swell: NoiseField


class SceneRenderer:
    """A compositor of (3, H, W) solid, reflection and refraction layers. Add panels from back to front."""

    def __init__(self, camera: SceneCamera, water: Water, width: int, height: int) -> None:
        self.camera, self.water, self.frame = camera, water, Box(0, 0, width, height)
        self.columns, self.rows = np.meshgrid(
            *(np.arange(length, dtype=np.float32) + 0.5 for length in (width, height))
        )
        self.x, self.y, in_front = self._unproject_pixels(camera.matrix[:, [0, 1, 3]], np.s_[:, :])
        self.slopes = [ripple(self.x, self.y) for ripple in water.ripples]
        blank = np.zeros((3, height, width), np.float32)
        self.reflection: FloatArray = blank + water.sky_color
        self.refraction: FloatArray = blank + water.body_color
        self.solid_opacity: FloatArray = 1 - in_front.astype(np.float32)
        self.solid_color = self.solid_opacity * water.sky_color  # premultiplied by its opacity

    def composite_layers(self) -> FloatArray:
        """Return the (3, H, W) float image of all layers."""
        reflectance = self.water.reflectance * (1 + self.slopes[1] * min(self.water.roughness * 1.3, 0.4))
        return np.asarray(
            self.solid_color + (1 - self.solid_opacity) * blend_linear(self.refraction, self.reflection, reflectance)
        )

    def blend_foreground(
        self, color: FloatArray, opacity: FloatArray, region: tuple[slice, slice] = np.s_[:, :]
    ) -> None:
        """Blend `color` over everything in `region`, including the water."""
        self.solid_color[:, *region] = blend_linear(self.solid_color[:, *region], color, opacity)
        self.solid_opacity[region] += (1 - self.solid_opacity[region]) * opacity

    def add_panel(self, panel: Panel) -> None:
        """Render `panel` and, if it stands in water, its reflection and its submerged part."""
        homography = self.camera.compute_panel_homography(*panel.position, panel.yaw)
        region = self._compute_panel_region(panel, homography)
        if not self.solid_opacity[region].size:
            return
        lateral, z, in_front = self._unproject_pixels(homography, region)
        distance = max(self.camera.horizontal_distance + panel.position[1], 20)
        if panel.compute_relief:
            z = z + panel.compute_relief(lateral) * (self.camera.height - z) * (1 / distance)
        pixel_cm = self.compute_pixel_size_cm(panel.position)
        if panel.ground_z is not None:
            color, opacity = panel.compute_surface(lateral, z)
            edge_noise = self.water.swell(lateral * 6, z) * 0.6
            self.blend_foreground(
                color, opacity * compute_ramp(z - panel.ground_z + edge_noise, pixel_cm) * in_front, region
            )
            return
        # The swell is zero at the panel's center, where the true level is defined.
        swell = self.water.swell(lateral, 0 * z) - self.water.swell(*np.zeros((2, 1, 1), np.float32))
        surface_z = swell * self.water.swell_cm
        depth, above_water = (surface_z - z).clip(0), compute_ramp(z - surface_z, pixel_cm)
        ripple_amplitude = self.water.roughness * (depth.clip(0, 60) + 2 * (1 - above_water))
        lateral_shift, vertical_shift = (slope[region] * ripple_amplitude for slope in self.slopes)
        color, opacity = panel.compute_surface(
            lateral + 0.4 * lateral_shift, np.abs(np.abs(z - surface_z) + vertical_shift) + surface_z * 0.7
        )
        opacity = opacity * in_front
        fade = 1 / (1 + depth * self.water.roughness**2 * 1.5)
        self.reflection[:, *region] = blend_linear(self.reflection[:, *region], color, opacity * fade)
        self.blend_foreground(color, opacity * above_water, region)
        if self.water.clarity_cm > 0.5:
            elevation = math.atan2(self.camera.height, distance)
            refraction_factor = min(
                math.tan(math.acos(math.cos(elevation) / REFRACTIVE_INDEX)) / math.tan(elevation), 3.5
            )
            color, opacity = panel.compute_surface(
                lateral + 0.12 * lateral_shift, -depth * refraction_factor + 0.2 * vertical_shift
            )
            transmittance = np.exp(depth * (-refraction_factor / self.water.clarity_cm)) * (
                depth * refraction_factor < panel.submerged_depth
            )
            tinted = (
                color
                * blend_linear(self.water.body_color / self.water.body_color.max(), 1, 0.4 + 0.5 * transmittance)
                * 0.92
            )
            self.refraction[:, *region] = blend_linear(
                self.refraction[:, *region], tinted, opacity * transmittance * in_front
            )

    def compute_pixel_size_cm(self, position: tuple[float, float]) -> float:
        """Return the width in cm that one pixel covers at `position` on the water."""
        ends = apply_homography(self.camera.compute_panel_homography(*position, 0), np.array([[0.0, 0], [1, 0]]))
        return 1 / float(np.hypot(*(ends[1] - ends[0])))

    def _compute_panel_region(self, panel: Panel, homography: FloatArray) -> tuple[slice, slice]:
        """Return the row and column slices that `panel` and its reflection can cover."""
        low, margin = (
            (-panel.top, 4 + 40 * self.water.roughness) if panel.ground_z is None else (panel.ground_z - 10, 1)
        )
        corners = np.array(
            [
                [x, z]
                for x in (panel.lateral_range[0] - margin, panel.lateral_range[1] + margin)
                for z in (low, panel.top + 15)
            ]
        )
        if (corners @ homography[2, :2] + homography[2, 2]).min() < 5:  # part of it is behind the camera
            return self.frame.to_slices()
        points = apply_homography(homography, corners)
        return Box(*points.min(axis=0), *points.max(axis=0)).clip_to(self.frame).to_slices()

    def _unproject_pixels(
        self, homography: FloatArray, region: tuple[slice, slice]
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return each pixel's two coordinates on the plane of `homography`, and 1 where its ray meets that plane."""
        columns, rows = self.columns[region], self.rows[region]
        x, y, w = (a * columns + b * rows + c for a, b, c in np.linalg.inv(homography).tolist())
        inverse_w = 1 / np.maximum(w, 2e-5)
        return x * inverse_w, y * inverse_w, (w > 2e-5).astype(np.float32)
