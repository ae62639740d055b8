"""Renders a transparent vessel and its liquid, with distractor lines that are not the liquid's edge."""

import cv2
import numpy as np

from ml.arrays import FloatArray, ImageArray
from ml.geometry import Box
from ml.training.random_sampler import RandomSampler
from ml.training.surfaces import SeedRange, generate_smooth_noise, render_plain_surface, render_texture
from ml.training.tank.background import draw_decorations, render_random_surface, sample_color
from ml.training.tank.fish import Fish
from ml.training.tank.vessel import Vessel
from ml.training.textures import sample_rgb
from ml.training.vector_canvas import VectorCanvas

_WHITE, _BLACK = np.full(3, 255.0), np.zeros(3)


class VesselRenderer:
    """Draws a vessel, its liquid and any fish on a canvas."""

    def __init__(
        self, canvas: VectorCanvas, vessel: Vessel, level: float, seeds: SeedRange, sampler: RandomSampler
    ) -> None:
        """`level` is the fill fraction, where 0 is empty. `seeds` is the range of texture seeds."""
        self.canvas, self.vessel, self.level, self.seeds, self.sampler = canvas, vessel, level, seeds, sampler
        self.box, self.mask = vessel.compute_bounding_box(), canvas.rasterize_mask(vessel.project_silhouette())
        self.line_width = self.box.height / 200
        self.is_translucent = vessel.shape in ("drum", "bottle", "box", "cylinder") and sampler(0.2)
        self.is_aquarium = vessel.shape in ("box", "cylinder") and not self.is_translucent and sampler(0.5)
        is_dark = cv2.mean(canvas.image, self.mask)[1] < sampler.uniform(70, 170)
        self.edge_color = (
            _WHITE * sampler.uniform(0.7, 1) if is_dark else sample_rgb(sampler, (0.3, 0.6), (0, 0.5), (0, 0.45))
        )
        self.fish_boxes: list[Box] = []

    def render(self) -> None:
        """Draw the vessel on `canvas` from back to front, and record its fish in `fish_boxes`."""
        self._draw_shadow()
        self._draw_far_wall()
        if self.level:
            self._draw_liquid()
        if self.is_translucent:
            self._draw_translucent_wall()
        self._draw_near_wall()
        self._draw_markings()
        self._draw_fittings()

    def _draw_lines(
        self, lines: list[FloatArray], opacity_range: tuple[float, float], color: FloatArray | None = None
    ) -> None:
        """Draw polylines with one random width and opacity, in `color` or else `edge_color`."""
        width = self.line_width * self.sampler.log_uniform(0.6, 2.5)
        with self.canvas.with_opacity(self.sampler.uniform(*opacity_range) * min(width + 0.2, 1)):
            for line in lines:
                self.canvas.draw_polyline(line, self.edge_color if color is None else color, width)

    def _draw_shadow(self) -> None:
        """Draw the vessel's shadow and, at random, a stand under it."""
        offset = self.sampler.rng.normal(0, (8 * self.line_width, 2 * self.line_width))
        shadow = self.canvas.rasterize_mask([self.vessel.project_ring(0, self.sampler.uniform(1, 1.15)) + offset])
        soft_mask = cv2.blur(shadow, (round(self.line_width * 8) + 1,) * 2).astype(np.uint8)
        self.canvas.blend_image(np.zeros_like(self.canvas.image), soft_mask, self.sampler.uniform(0, 0.5))
        if self.sampler(0.15):  # a stand, or the table's front edge
            base = self.vessel.project_near_line(0)
            drop = np.array([0, self.box.height * self.sampler.log_uniform(0.03, 0.6)])
            self.canvas.fill_polygon(np.vstack([base, base[::-1] + drop]), sample_color(self.sampler))

    def _draw_far_wall(self) -> None:
        """Draw the far wall's haze and edges, and an optional aquarium background."""
        canvas, vessel, sampler = self.canvas, self.vessel, self.sampler
        if self.is_aquarium and sampler(0.5):
            canvas.blend_image(
                render_random_surface(canvas.size, self.seeds, sampler), self.mask, sampler.uniform(0.6, 1)
            )
        haze = render_plain_surface(
            canvas.size,
            sampler.choice([self.edge_color, sample_rgb(sampler, (0.3, 0.6), (0, 0.3), (0.5, 1))]),
            sampler,
            0.3,
        )
        canvas.blend_image(haze, self.mask, sampler.log_uniform(0.02, 0.3))
        self._draw_lines(
            [vessel.project_closed_ring(0), vessel.project_closed_ring(1), *vessel.project_vertical_edges(0, 1)],
            (0.1, 0.7),
        )

    def _draw_liquid(self) -> None:
        """Draw the liquid up to `level`: refraction, tint, aquarium contents, surface and meniscus."""
        canvas, vessel, level, sampler = self.canvas, self.vessel, self.level, self.sampler
        liquid_mask = canvas.rasterize_mask(vessel.project_silhouette(0, level))
        is_clear = self.is_aquarium or (sampler(0.5) and not self.is_translucent)
        color = sample_rgb(
            sampler, sampler.choice([(0.05, 0.16), (0.3, 0.62), (0, 1)]), (0, sampler.choice([0.4, 1])), (0.1, 1)
        )
        opacity = sampler.log_uniform(0.02, 0.35) if is_clear else sampler.uniform(0.3, 1)
        with canvas.with_clip_mask(liquid_mask):
            canvas.image = self._refract_background()
            gain = (color / color.max()) ** min(opacity * 3, 1) * sampler.uniform(0.75, 1.1)
            canvas.image = np.asarray(cv2.transform(canvas.image, np.diag(gain)), np.uint8)
            if self.is_aquarium:
                self._draw_substrate()
            with canvas.with_opacity(opacity):
                canvas.image = render_plain_surface(canvas.size, color, sampler, 0.2)
            if self.is_aquarium:
                self._draw_shoal()
            elif is_clear:
                self._draw_lines(
                    [vessel.project_closed_ring(sampler.uniform(0.01, 0.08), sampler.uniform(0.7, 0.95))], (0.1, 0.8)
                )
        sheen = sampler.choice([_WHITE, color * 0.6 + 100, color * 0.5, self.edge_color])
        canvas.blend_image(
            render_plain_surface(canvas.size, sheen, sampler, 0.4),
            canvas.rasterize_mask([vessel.project_ring(level)]),
            sampler.log_uniform(0.05, 0.8),
        )
        self._draw_lines([vessel.project_closed_ring(level)], (0, 0.7))
        self._draw_lines([vessel.project_near_line(level)], (0.3, 1) if is_clear else (0, 0.6))
        if sampler(0.5):  # the meniscus has a bright side and a dark one
            self._draw_lines(
                [vessel.project_near_line(level - sampler.uniform(0.004, 0.014))], (0.2, 0.7), 255 - self.edge_color
            )

    def _refract_background(self) -> ImageArray:
        """Return the canvas image, scaled about the vessel's center and blurred to approximate refraction."""
        sampler, (x, y) = self.sampler, self.box.center
        scale_x = sampler.uniform(0.85, 1) if self.vessel.shape == "box" else sampler.choice([-2, -0.7, 0.3, 0.6, 1])
        scale_y, shift_y = sampler.uniform(0.85, 1), sampler.normal(0.03) * self.box.height
        transform = np.array([(scale_x, 0, x * (1 - scale_x)), (0, scale_y, y * (1 - scale_y) + shift_y)])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        warped = cv2.warpAffine(
            self.canvas.image, transform, self.canvas.size, flags=flags, borderMode=cv2.BORDER_REFLECT
        )
        return np.asarray(cv2.blur(warped, (round(self.line_width * sampler.choice([0, 2, 6])) + 1,) * 2), np.uint8)

    def _draw_substrate(self) -> None:
        """Draw an aquarium's optional gravel layer and its decorations."""
        canvas, sampler = self.canvas, self.sampler
        depth = min(sampler.uniform(0.03, 0.15), self.level / 3) * sampler(0.7)
        if depth:
            stones = render_texture(
                canvas.size,
                sampler.choice(["gravel", "gravel", "plaster"]),
                self.seeds,
                sampler,
                vertical_compression=1.5,
            )
            polygons = [
                part + sampler.rng.normal(0, self.line_width, part.shape)
                for part in self.vessel.project_silhouette(0, depth)
            ]
            canvas.blend_image(stones, canvas.rasterize_mask(polygons))
        floor = self.vessel.project_ring(depth, 0.8)
        draw_decorations(canvas, Box.from_points(floor), self.box.height * self.level * 0.8, sampler)

    def _draw_shoal(self) -> None:
        """Draw up to seven fish if `level` exceeds 0.3, and append their boxes to `fish_boxes`."""
        sampler, length = self.sampler, self.box.height * self.sampler.log_uniform(0.09, 0.25)
        for _ in range(sampler.choice([0, 2, 4, 7]) if self.level > 0.3 else 0):
            position = self.vessel.project_wall_point(
                sampler.uniform(0.2, 0.8), self.level * sampler.uniform(0.25, 0.85)
            )
            heading, fish = (
                sampler.choice([0, np.pi]) + sampler.normal(0.25),
                Fish.sample_random(sampler, from_side=True),
            )
            self.fish_boxes.append(
                fish.draw_body(self.canvas, position, heading, length * sampler.uniform(0.7, 1.2), 0, 0)
            )

    def _draw_translucent_wall(self) -> None:
        """Draw a nearly opaque wall, through which the liquid appears as a darker region."""
        canvas, sampler = self.canvas, self.sampler
        color = sample_rgb(sampler, sampler.choice([(0.08, 0.18), (0.5, 0.62)]), (0, 0.25), (0.65, 1))
        canvas.blend_image(render_plain_surface(canvas.size, color, sampler), self.mask, sampler.uniform(0.8, 0.97))
        if self.level:
            liquid_line = self.vessel.project_near_line(self.level)
            liquid_mask = canvas.rasterize_mask(
                [np.vstack([liquid_line, liquid_line[[-1, 0]] + np.array([(50, 9000), (-50, 9000)])])]
            )
            soft_mask = cv2.min(
                cv2.blur(liquid_mask, (round(self.line_width * sampler.uniform(0, 3)) + 1,) * 2), self.mask
            )
            liquid = render_plain_surface(
                canvas.size, sample_rgb(sampler, saturation=(0, 0.9), value=(0.05, 0.55)), sampler
            )
            canvas.blend_image(liquid, soft_mask.astype(np.uint8), sampler.uniform(0.18, 0.7))

    def _draw_near_wall(self) -> None:
        """Draw the near wall's reflections, edges and droplets, and an optional residue line."""
        canvas, vessel, sampler = self.canvas, self.vessel, self.sampler
        streaks = generate_smooth_noise(
            canvas.size, (sampler.randint(5, 40), sampler.randint(2, 4)), sampler
        ) - sampler.uniform(0.3, 1.5)
        shine = cv2.min((streaks * 160).clip(0, 255).astype(np.uint8), self.mask).astype(np.uint8)
        canvas.blend_image(
            np.full_like(canvas.image, sampler.choice([255, 255, 0])), shine, sampler.log_uniform(0.05, 0.5)
        )
        sides = vessel.project_vertical_edges(0, 1)
        self._draw_lines(sides[:2] if self.is_translucent else sides, (0.2, 0.9))
        self._draw_lines([vessel.project_near_line(0), vessel.project_closed_ring(1)], (0.3, 1))
        if sampler(0.5):  # the wall's thickness
            self._draw_lines(
                [
                    vessel.project_near_line(sampler.uniform(0.008, 0.03)),
                    vessel.project_closed_ring(sampler.uniform(0.97, 0.99)),
                ],
                (0.2, 0.8),
            )
        if sampler(0.2) and self.level < 0.9:  # a residue line from an earlier level
            self._draw_lines([vessel.project_near_line(sampler.uniform(self.level + 0.04, 0.97))], (0.05, 0.22))
        with canvas.with_clip_mask(self.mask), canvas.with_opacity(sampler.uniform(0.3, 1)):
            for _ in range(sampler.choice([0, 2, 5, 20])):  # droplets and specular highlights
                position = vessel.project_wall_point(sampler.uniform(0, 1), sampler.uniform(0, 1))
                canvas.draw_circle(
                    position, self.line_width * sampler.log_uniform(0.4, 3), sampler.choice([_WHITE, self.edge_color])
                )

    def _draw_markings(self) -> None:
        """Randomly draw graduations, a label, and a cage or ribs."""
        vessel, sampler = self.vessel, self.sampler
        marking_color, left = sampler.choice([_WHITE, _BLACK, sample_color(sampler)]), sampler.uniform(0, 0.65)
        if sampler(0.3):
            heights = np.linspace(sampler.uniform(0.1, 0.3), sampler.uniform(0.6, 0.9), sampler.randint(3, 12))
            right = left + sampler.uniform(0.06, 0.2)
            self._draw_lines(
                [np.array([vessel.project_wall_point(x, y) for x in (left, right)]) for y in heights],
                (0.5, 1),
                marking_color,
            )
        if sampler(0.25):
            low, right = sampler.uniform(0.1, 0.7), left + sampler.uniform(0.1, 0.35)
            high = low + sampler.uniform(0.08, 0.25)
            corners = ((left, low), (right, low), (right, high), (left, high))
            with self.canvas.with_opacity(sampler.uniform(0.5, 1)):
                self.canvas.fill_polygon(
                    np.array([vessel.project_wall_point(*corner) for corner in corners]), marking_color
                )
        if self.is_translucent and sampler(0.5):  # a cage, or ribs
            bars = [vessel.project_near_line(height) for height in np.linspace(0, 1, sampler.randint(4, 7))]
            posts = np.linspace(0, 1, sampler.choice([0, 5, 7]))
            bars += [np.array([vessel.project_wall_point(x, y) for y in vessel.heights]) for x in posts]
            self._draw_lines(bars, (0.4, 1), sample_rgb(sampler))

    def _draw_fittings(self) -> None:
        """Randomly draw a frame, a lid, a clamp and a tap."""
        canvas, vessel, sampler = self.canvas, self.vessel, self.sampler
        color = sampler.choice([sample_rgb(sampler, value=(0, 0.2)), sample_color(sampler)])
        if vessel.shape == "box" and sampler(0.45):
            depth = sampler.uniform(0.01, min(0.05, 0.99 - self.level))
            for low, high in ((0, min(depth, (self.level or 1) / 2)), (1 - depth, 1)):
                canvas.fill_polygon(
                    np.vstack([vessel.project_near_line(low), vessel.project_near_line(high)[::-1]]), color
                )
            self._draw_lines(
                [vessel.project_closed_ring(1), *(vessel.project_vertical_edges(0, 1)[:2] if sampler(0.6) else [])],
                (0.9, 1),
                color,
            )
        elif sampler(0.6 if vessel.interpolate_width(1) < 0.5 else 0.15):  # a lid or a stopper, which counts as height
            for part in vessel.project_silhouette(max(sampler.uniform(0.86, 0.97), self.level + 0.02), 1):
                canvas.fill_polygon(part, color)
            if vessel.camera[2] > 1:
                canvas.fill_polygon(vessel.project_ring(1), color * 0.8 + sampler.uniform(25, 70))
        if vessel.shape in ("funnel", "globe", "cylinder") and sampler(0.3):  # a clamp, and a tap's stem
            grip, base = vessel.project_wall_point(1, sampler.uniform(0.85, 0.98)), vessel.project_ring(0).mean(axis=0)
            canvas.draw_polyline(
                np.array([grip, grip + np.array([sampler.choice([-9e3, 9e3]), 0])]),
                sample_rgb(sampler),
                self.line_width * 6,
            )
            if vessel.interpolate_width(0) * self.box.width < 0.12 * self.box.height:
                self._draw_lines([np.array([base, base + np.array([0, self.box.height * 0.4])])], (0.3, 0.8))
                tap = base + np.array([(-0.09, 0.04), (0.09, 0.04)]) * self.box.height
                canvas.draw_polyline(tap, sample_color(sampler), self.line_width * 9)
