"""Draws a synthetic fish from above or from the side."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ml.arrays import FloatArray
from ml.geometry import Box
from ml.training.random_sampler import RandomSampler
from ml.training.textures import sample_rgb
from ml.training.vector_canvas import VectorCanvas

_SPINE_POSITIONS = np.linspace(0, 1, 21) ** 1.3  # from the snout; denser where the outline curves most


@dataclass(frozen=True)
class Fish:
    """The shape and colors of one synthetic fish, viewed from the top or the side."""

    half_widths: FloatArray  # in body lengths, at _SPINE_POSITIONS
    color: FloatArray
    marking_color: FloatArray
    pattern: str
    from_side: bool
    tail_opacity: float
    fin_size: float

    @classmethod
    def sample_random(cls, sampler: RandomSampler, *, from_side: bool, color: FloatArray | None = None) -> Fish:
        """Return a fish with a random shape and pattern, and a random color unless one is given."""
        widest_position, waist = sampler.uniform(0.12, 0.3), sampler.uniform(0.1, 0.3)
        width, tail = sampler.uniform(0.05, 0.1), sampler.uniform(0.05, 0.3)
        if from_side:
            widest_position = sampler.uniform(0.25, 0.42)
            width = sampler.log_uniform(0.085, 0.24)
            tail = sampler.uniform(0.6, 1.15)
        width_profile = np.interp(
            _SPINE_POSITIONS, [0, 0.03, 0.1, widest_position, 0.55, 0.78, 1], [0.1, 0.5, 0.8, 1, 0.65, waist, tail]
        )
        if color is None:
            bright = sample_rgb(sampler, sampler.choice([(0, 0.15), (0, 1)]), (0.5, 1), (0.6, 1))
            color = sampler.choice([bright, sample_rgb(sampler, (0.05, 0.2), (0, 0.5), (0.05, 0.75))])
        marking_color = sampler.choice([color * sampler.uniform(0.3, 0.7), sample_rgb(sampler, saturation=(0, 0.8))])
        pattern = sampler.choice(["", "stripes", "bars", "patches"] if from_side else ["", "", "", "patches"])
        return cls(
            width_profile * width,
            color,
            marking_color,
            pattern,
            from_side,
            sampler.uniform(0.2, 0.9),
            sampler.uniform(0, 1),
        )

    def make_wedge_shaped(self, sampler: RandomSampler) -> Fish:
        """Return a copy shaped like a zebrafish from above: blunt, slender, and with transparent fins."""
        width_profile = [
            sampler.uniform(0.3, 0.6),
            sampler.uniform(0.7, 0.95),
            1,
            sampler.uniform(0.55, 0.9),
            0.25,
            0.08,
        ]
        half_widths = np.interp(_SPINE_POSITIONS, [0, 0.03, 0.15, 0.45, 0.78, 1], width_profile) * sampler.uniform(
            0.04, 0.075
        )
        return replace(self, half_widths=half_widths, pattern="", tail_opacity=sampler.uniform(0.2, 0.6), fin_size=0)

    def draw_body(
        self, canvas: VectorCanvas, center: FloatArray, heading: float, length: float, bend: float, wave: float
    ) -> Box:
        """Draw the fish with its centroid at `center`, and return its box.

        `length` is in pixels. `bend` and `wave` are the tail's deflections, in radians.
        """
        angles = heading + math.pi + bend * _SPINE_POSITIONS**2 + wave * np.sin(_SPINE_POSITIONS * 7) * _SPINE_POSITIONS
        directions = np.column_stack([np.cos(angles), np.sin(angles)])
        spine = (directions * np.diff(_SPINE_POSITIONS, prepend=0)[:, None]).cumsum(axis=0) * length
        spine += center - np.average(spine, 0, self.half_widths * np.gradient(_SPINE_POSITIONS))
        normals = directions[:, ::-1] * (-1, 1) * math.copysign(1, math.cos(heading) or 1)
        half_width_vectors = normals * self.half_widths[:, None] * length

        def build_band(rows: slice, low: float = -1, high: float = 1) -> FloatArray:
            return np.vstack(
                [(spine + half_width_vectors * high)[rows], (spine + half_width_vectors * low)[rows][::-1]]
            )

        outline = build_band(slice(None))
        box = Box.from_points(outline)
        rows, columns = box.expand_by(2).to_slices()
        if not canvas.image[rows, columns].size:
            return box
        patch, spine = VectorCanvas(canvas.image[rows, columns].copy()), spine - (columns.start, rows.start)
        with patch.with_opacity(self.tail_opacity):
            fork = spine[-2:-1] if self.fin_size > 0.3 else spine[-1:]
            patch.fill_polygon(np.insert(build_band(slice(15, None)), 6, fork, axis=0), self.color)
            for side, first in ((1, 9), (-1, 12)) if self.from_side else ((1, 5), (-1, 5)):
                tip = spine[first + 3] + half_width_vectors[first] * side * (
                    1 + self.fin_size * (0.7 if self.from_side else 1.3)
                )
                patch.fill_polygon(
                    np.array([spine[first - 1] + half_width_vectors[first] * side * 0.7, tip, spine[first + 4]]),
                    self.color,
                )
        patch.fill_polygon(build_band(slice(18)), self.color)
        with patch.with_opacity(0.4):
            patch.fill_polygon(
                build_band(slice(17), *((0.35, 1) if self.from_side else (-0.3, 0.3))), self.color * 0.55
            )
            if self.from_side:
                patch.fill_polygon(build_band(slice(1, 13), -0.95, -0.4), self.color * 0.5 + 125)
        with patch.with_opacity(0.75):
            for offset in (-0.4, 0, 0.4) if self.pattern == "stripes" else ():
                patch.draw_polyline((spine + half_width_vectors * offset)[5:19], self.marking_color, length / 60)
            for first in {"bars": (5, 9, 13), "patches": (7,)}.get(self.pattern, ()):
                patch.fill_polygon(
                    build_band(slice(first, first + (2 if self.pattern == "bars" else 5))), self.marking_color
                )
        for eye_offset in (0.25,) if self.from_side else (-0.75, 0.75):
            patch.draw_circle(spine[3] + half_width_vectors[3] * eye_offset, length * 0.018, self.color * 0.3)
        canvas.image[rows, columns] = patch.image
        return box
