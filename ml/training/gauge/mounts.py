"""Rendering of a staff's plate and its support: a pipe, a square post, a board or a wall.

`lateral` is the horizontal position on the panel, and `z` is the height above the water, both in cm.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from ml.arrays import FloatArray
from ml.training.fonts import Typeface
from ml.training.gauge.plate_canvas import PlateCanvas
from ml.training.gauge.plates import PlateDesign, draw_decoy
from ml.training.gauge.weathering import Weathering
from ml.training.random_sampler import RandomSampler
from ml.training.textures import NoiseField, blend_linear, compute_ramp, sample_color, sample_earth_color

BELOW_WATER_CM = 35
_PROFILE_STEPS = 256


@dataclass(frozen=True)
class PostSpec:
    """The parameters of one post."""

    design: PlateDesign | None  # None: a post with no scale
    level_cm: float  # the height of the water above the staff's zero
    top_cm: float  # of the plate, above the water
    on_wall: bool
    infrared: bool


class Post:
    """A post with a random shape, colors and wear, which can be rendered as a panel."""

    def __init__(
        self, spec: PostSpec, typeface: Typeface, weathering: Weathering, pixel_cm: float, sampler: RandomSampler
    ) -> None:
        """`pixel_cm` is the size of one image pixel at the post, in cm. It limits the print's resolution."""
        self.spec, self._weathering, self._pixel_cm = spec, weathering, pixel_cm
        self._style = spec.design.style if spec.design else None
        self.band_cm = spec.design.band_cm if spec.design else sampler.log_uniform(6, 25)
        self.canvas = self._draw_plate(typeface, sampler)
        size = [
            max(round(length * min(1.25 / pixel_cm / self.canvas.px_per_cm, 1)), 2) for length in self.canvas.mask.shape
        ]
        self._print_mask = cv2.resize(self.canvas.mask, size[::-1], interpolation=cv2.INTER_AREA) * np.float32(1 / 255)
        self._sample_shape(sampler)
        self._sample_colors(sampler)

    def compute_relief(self, lateral: FloatArray) -> FloatArray:
        """Return how far the surface protrudes toward the camera at `lateral`, in cm."""
        return self._sample_cross_section(lateral, 1)

    def compute_surface(self, lateral: FloatArray, z: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the color (3, H, W) and opacity (H, W) at the panel coordinates `lateral` and `z`."""
        canvas, pixel_cm = self.canvas, self._pixel_cm
        x, height = self._sample_cross_section(lateral, 0), z + self.spec.level_cm
        column = (x - canvas.left) * (self._print_mask.shape[1] / (canvas.right - canvas.left)) - 0.5
        row = (canvas.high - height) * (self._print_mask.shape[0] / (canvas.high - canvas.low)) - 0.5
        wear = self._wear_noise(x, z)
        print_opacity = (
            cv2.remap(self._print_mask, column, row, cv2.INTER_LINEAR)
            * (self._wear_threshold - wear).clip(0, 1)
            * self._print_opacity
        )
        plate_edge_distance = np.minimum(
            np.minimum(x - canvas.left, canvas.right - x), np.minimum(canvas.high - height, height - canvas.low)
        )
        plate_opacity = compute_ramp(plate_edge_distance, pixel_cm) * self._has_plate
        support_color = self._support_color * (1 + self._streak_contrast * self._support_noise(x, z))
        if self._rim_darkening:
            support_color = support_color * (
                1 - self._rim_darkening * compute_ramp(plate_edge_distance + 0.4, pixel_cm)
            )
        color = blend_linear(support_color, self._plate_color * (1 + 0.025 * wear), plate_opacity)
        is_odd_meter = np.floor(height * 0.01).astype(np.int32) & 1
        color = blend_linear(color, np.where(is_odd_meter, *self._print_colors).astype(np.float32), print_opacity)
        color = blend_linear(color, self._rust_color, compute_ramp(-wear - self._rust_threshold, 0.4))
        color = self._weathering.apply_to_surface(color, x, z) * self._sample_cross_section(lateral, 2)
        edge_distance = np.minimum(
            np.minimum(lateral - self.lateral_range[0], self.lateral_range[1] - lateral), self.top - z
        )
        return color, np.maximum(
            plate_opacity, print_opacity
        ) if self.spec.on_wall and self._has_no_backing else compute_ramp(edge_distance, pixel_cm)

    def _sample_cross_section(self, lateral: FloatArray, channel: int) -> FloatArray:
        """Return one channel of the cross section at `lateral`: 0 is plate x, 1 is relief and 2 is brightness."""
        table_index = (lateral - self.lateral_range[0]) * (
            (_PROFILE_STEPS - 1) / (self.lateral_range[1] - self.lateral_range[0])
        )
        values = self._profile[channel].take(table_index.astype(np.int32), mode="clip")
        # The plate position needs finer resolution than the table has, so the table stores only its offset from flat.
        return np.asarray(values + lateral if channel == 0 else values)

    def _draw_plate(self, typeface: Typeface, sampler: RandomSampler) -> PlateCanvas:
        """Return a canvas with the staff's design or an optional decoy pattern, and optional bolts."""
        spec, half_width = self.spec, self.band_cm / 2
        margin = half_width * sampler.choice([0, 0, 0.05, 0.15])
        right = half_width * sampler.uniform(3, 6) if self._style == "cn_e_board" else half_width + margin
        x_range = (-42.0, 24.0) if self._style == "draft_m" else (-half_width - margin, right)
        low = max(spec.level_cm - BELOW_WATER_CM, 0) if self._style else spec.level_cm - BELOW_WATER_CM
        px_per_cm = 3.0 if self._style == "draft_m" else 10.0 if self._pixel_cm < 0.4 else 6.0
        canvas = PlateCanvas(x_range, (low, spec.level_cm + spec.top_cm), px_per_cm, typeface, sampler)
        if spec.design:
            spec.design.draw_plate(canvas, sampler)
        elif sampler(0.6):
            draw_decoy(canvas, sampler)
        pitch, x, radius = sampler.uniform(20, 50), sampler.uniform(-0.9, 0.9) * half_width, sampler.uniform(0.3, 0.9)
        for height in np.arange(low + sampler.uniform(0, pitch), canvas.high, pitch) if sampler(0.4) else ():
            canvas.fill_circle(x, float(height), radius)
        return canvas

    def _sample_shape(self, sampler: RandomSampler) -> None:
        """Set a random cylindrical or rectangular cross section, and its shading."""
        canvas, half_width = self.canvas, self.band_cm / 2
        self._has_no_backing = self._style == "draft_m" or sampler(0.65)
        self.top = self.spec.top_cm + sampler.choice([0, 1, sampler.log_uniform(1, 30)])
        is_pipe = self._style in ("cn_e", "bar_cm", "tick_5cm", None) and sampler(0.15 if self.spec.on_wall else 0.5)
        if is_pipe:
            radius, rotation = half_width * sampler.uniform(1.1, 2.2), sampler.normal(0.3)
            rotation = math.copysign(min(abs(rotation), 1.35 - half_width / radius), rotation)
            angle = np.arcsin(np.linspace(-1, 1, _PROFILE_STEPS))
            lateral = radius * (np.sin(angle) - math.sin(rotation))
            x, relief = radius * (angle - rotation), radius * (np.cos(angle) - math.cos(rotation))
            sun_angle = sampler.normal(0.8)
            specular = sampler.log_uniform(0.02, 0.7) * np.exp(
                -(((angle - sun_angle / 2) / sampler.log_uniform(0.05, 0.4)) ** 2)
            )
            brightness = 1 - sampler.uniform(0.1, 0.6) * (1 - np.cos(angle - sun_angle).clip(0)) + specular
        else:
            left, right = (half_width * sampler.choice([0, 0.1, sampler.log_uniform(0.1, 2.5)]) for _ in range(2))
            side = half_width * sampler.uniform(0.2, 1.5) * sampler.choice([-1, 0, 1])  # the post's visible side face
            start, end = canvas.left - left, canvas.right + right
            x = lateral = np.linspace(start + min(side, 0), end + max(side, 0), _PROFILE_STEPS)
            side_distance = np.maximum(start - lateral, lateral - end).clip(0)
            relief = -side_distance * sampler.uniform(0.7, 2.5)
            brightness = np.where(side_distance > 0, sampler.log_uniform(0.4, 1.3), 1)
        self.lateral_range = (float(lateral[0]), float(lateral[-1]))
        self.band_edges = np.interp([-half_width, half_width], x, lateral)
        self._profile = np.array([x - lateral, relief, brightness], np.float32)

    def _sample_colors(self, sampler: RandomSampler) -> None:
        """Set random colors for the plate, print and support, and the amount of wear."""
        red = sample_color(sampler, (-0.05, 0.02), (0.55, 0.95), (0.3, 0.85))
        blue = sample_color(sampler, (0.55, 0.68), (0.5, 1), (0.15, 0.8))
        black, white = (
            sample_color(sampler, (0, 1), (0, 0.4), (0.02, 0.22)),
            sample_color(sampler, (0, 1), (0, 0.1), (0.72, 1)),
        )
        self._support_color = sample_earth_color(sampler, (0.15, 0.9))
        self._plate_color, self._has_plate = white, self._style != "draft_m" and sampler(0.92)
        if self._style == "cn_e_board" or sampler(0.08):
            self._plate_color = sample_color(
                sampler, (0.1, 0.55), (0.05, 0.4 if self._style == "cn_e_board" else 0.8), (0.6, 1)
            )
        self._print_colors = [sampler.choice([black] * 6 + [red, blue])] * 2
        if self._style and self._style.startswith("cn_e"):
            self._print_colors = sampler.choice(
                [[red, blue], [blue, red], [red, black], [black, red], [red, red], [blue, blue]]
            )
            self._has_plate = self._style == "cn_e_board" or sampler(0.8)
        if not self._has_plate:
            self._support_color, self._has_no_backing = (
                sample_earth_color(sampler, (0.5, 0.85)),
                self._style == "draft_m",
            )
        if self._style == "draft_m":
            self._print_colors = [white if sampler(0.9) else black] * 2
        elif sampler(0.5 if self.spec.infrared and not self._has_plate else 0.04):
            self._print_colors, self._plate_color, self._support_color = (
                [white] * 2,
                sample_earth_color(sampler, (0.1, 0.5)),
                sample_earth_color(sampler, (0.2, 0.6)),
            )
        self._print_opacity = sampler.uniform(0.3, 1) if sampler(0.5 if self.spec.infrared else 0.2) else 1
        self._wear_noise = NoiseField.create_random(sampler, sampler.log_uniform(2, 10), sampler.randint(1, 2))
        self._wear_threshold, self._rust_threshold = (sampler.uniform(1.8, 3) if sampler(0.3) else 9 for _ in range(2))
        self._rust_color, self._rim_darkening = (
            sample_earth_color(sampler, (0.1, 0.6)),
            sampler.uniform(0, 0.6) * sampler(0.4) * self._has_plate,
        )
        self._support_noise = NoiseField.create_random(
            sampler, sampler.log_uniform(1, 8), sampler.randint(1, 2), sampler.log_uniform(1, 12)
        )
        self._streak_contrast = sampler.log_uniform(0.02, 0.2)
