"""Draw needle gauges: pressure and temperature dials, oil-filled density monitors and panel meters."""

from dataclasses import dataclass

import cv2
import numpy as np

from ml.affine_frame import Frame, angle_to_vector, vector_to_angle
from ml.arrays import FloatArray
from ml.geometry import Box, Point
from ml.training.meter.canvas import (
    Canvas,
    Color,
    make_centered_box,
    sample_black,
    sample_contrasting_color,
    sample_red,
    sample_vivid_color,
    sample_white,
)
from ml.training.meter.clocks import Hand
from ml.training.meter.ground_truth import MeterTruth, NeedleTruth
from ml.training.meter.scene_config import MeterRanges
from ml.training.meter.text_rendering import TextRenderer, render_number_mask, sample_digit_typeface
from ml.training.random_sampler import RandomSampler
from ml.training.textures import sample_rgb

RADIUS_PX = 140
_CANVAS_SIZE_PX = 480
_HUB = (_CANVAS_SIZE_PX / 2, _CANVAS_SIZE_PX / 2)
_DIAL = Frame.from_size(_HUB, RADIUS_PX, RADIUS_PX)
# The first value, the last, and the step between numerals.
_SCALES = [
    (0, 1, 0.2),
    (0, 1.6, 0.4),
    (0, 2.5, 0.5),
    (0, 4, 1),
    (0, 6, 1),
    (0, 10, 2),
    (0, 10, 1),
    (0, 16, 2),
    (0, 25, 5),
]
_SCALES += [(0, 60, 10), (0, 100, 20), (0, 120, 20), (0, 160, 20), (0, 300, 50), (0, 800, 200), (0, 2000, 400)]
_SCALES += [(-20, 60, 10), (-1, 9, 2), (-1, 5, 1), (0, 0.6, 0.1), (0, 500, 100)]
_DENSITY_SCALES = [(-0.1, 0.9, 0.2), (-0.1, 0.9, 0.2), (-0.1, 0.9, 0.1), (-0.1, 0.6, 0.1), (-0.1, 1, 0.2), (0, 1, 0.2)]
# (inner unit, outer unit, ratio of outer to inner values, ratio of outer to inner step).
_DOUBLE_SCALES = [
    ("MPa", "bar", 10.0, 10.0),
    ("MPa", "bar", 10, 5),
    ("bar", "psi", 14.5, 20),
    ("psi", "kPa", 6.895, 10),
]
_DOUBLE_SCALES += [("psi", "kgf/cm2", 0.0703, 0.1)]


@dataclass(frozen=True)
class _Scale:
    """A linear scale from `first` to `last`, labeled every `step`, over the angles `span` in revolutions."""

    first: float
    last: float
    step: float
    span: Point

    def value_to_angle(self, values: FloatArray | float) -> FloatArray:
        return np.asarray(np.interp(values, (self.first, self.last), self.span))

    def list_multiples(self, step: float) -> FloatArray:
        """Return the multiples of `step` within the scale."""
        return np.asarray(np.arange(np.ceil(self.first / step - 1e-6), self.last / step + 1e-6) * step)

    def list_labeled_values(self) -> FloatArray:
        """Return the values with a numeral: the multiples of the step, and any end halfway between two."""
        ends = [end for end in (self.first, self.last) if abs(end / self.step % 1 - 0.5) < 0.01]
        return np.asarray(np.unique(np.append(self.list_multiples(self.step), ends).round(6)) + 0)


class GaugeFace:
    """A random gauge without its needle, reusable for many needle positions."""

    def __init__(self, ranges: MeterRanges, sampler: RandomSampler) -> None:
        self._sampler, self._canvas = sampler, Canvas(_CANVAS_SIZE_PX, _CANVAS_SIZE_PX)
        self._slotted, is_panel = (kind := sampler.uniform(0, 1)) < 0.45, kind > 0.92
        self._face_color = sample_black(sampler) if sampler(0.07) and not self._slotted else sample_white(sampler)
        self._text_renderer = TextRenderer(
            self._canvas, sample_contrasting_color(self._face_color, sampler), ranges, sampler
        )
        half_span = (
            sampler.uniform(0.3, 0.385)
            if self._slotted
            else sampler.choice([0.375, 0.375, sampler.uniform(0.17, 0.43)])
        )
        span = (-0.25, sampler.uniform(-0.01, 0.02)) if is_panel else (-half_span, half_span)
        self._scale = _Scale(*sampler.choice(_DENSITY_SCALES if self._slotted or sampler(0.15) else _SCALES), span)
        unit = "MPa" if self._slotted else sampler.choice(["bar", "psi", "kPa", "MPa", "°C", "V", "A"])
        self._numerals: list[tuple[Frame, float]] = []
        self._outer_scale: _Scale | None = None
        self._units = [unit]
        if has_two_scales := sampler(0.35) and not is_panel:
            inner_unit, outer_unit, factor, step = sampler.choice(_DOUBLE_SCALES)
            self._units = [inner_unit, outer_unit]
            self._outer_scale = _Scale(
                self._scale.first * factor, self._scale.last * factor, self._scale.step * step, span
            )
        self._rim_radius = sampler.uniform(1.22, 1.36) if has_two_scales else sampler.uniform(1.02, 1.14)
        self._draw_case(is_panel)
        self._slot_radii = self._draw_slot() if self._slotted else None
        self._draw_scales()
        self._draw_labels()

    def render_with_needle(self) -> tuple[Canvas, MeterTruth]:
        """Return a copy of the canvas with a needle at a random value, and its ground truth."""
        sampler, scale, canvas = self._sampler, self._outer_scale or self._scale, self._canvas.copy()
        value = scale.first if sampler(0.04) else sampler.uniform(scale.first, scale.last)
        needle = float(scale.value_to_angle(value))
        self._draw_needle(canvas, needle)
        if sampler(0.7 if self._slotted else 0.12):
            self._draw_oil_line(canvas)
        gauge = NeedleTruth(_DIAL, needle, scale.span, np.array([tick for _, tick in self._numerals]), self._numerals)
        return canvas, MeterTruth(
            f"{value:.5g}", self._units[-1], round((scale.last - scale.first) / 50, 6), gauge=gauge
        )

    def _draw_case(self, is_panel: bool) -> None:
        """Draw the housing: square for a panel meter, and otherwise round."""
        sampler, canvas = self._sampler, self._canvas
        if is_panel:
            plate = Box(-1.2, -1.2, 0.3, 0.3).scale_by(RADIUS_PX, RADIUS_PX).translate_by(*_HUB)
            canvas.draw_box(plate.expand_by(sampler.uniform(1.05, 1.2)), sample_black(sampler), corner_radius=5)
            canvas.draw_box(plate, self._face_color)
            return
        metal, depth = sample_rgb(sampler, value=(0.1, 0.9)), sampler.rng.normal(0, 4, 2)
        canvas.draw_box(
            make_centered_box((_HUB[0], _CANVAS_SIZE_PX - 30), sampler.uniform(25, 60), 80),
            sample_rgb(sampler, (0.1, 0.15), (0, 0.7)),
        )
        if sampler(0.3):  # a rain hood
            canvas.draw_circle(
                depth * 3 + _HUB, RADIUS_PX * sampler.uniform(1.45, 1.6), sample_rgb(sampler, value=(0.1, 0.8))
            )
        for outer in np.sort(sampler.rng.uniform(0.02, 0.25, sampler.randint(2, 5)))[::-1]:
            canvas.draw_circle(
                depth * outer * 5 + _HUB, RADIUS_PX * (self._rim_radius + outer), metal * sampler.log_uniform(0.2, 1.6)
            )
        canvas.draw_circle(_HUB, RADIUS_PX * self._rim_radius, self._face_color)

    def _draw_slot(self) -> Point:
        """Draw the horseshoe opening that shows the switch contacts, and return its (inner, outer) radii."""
        sampler, canvas, slot_color = (
            self._sampler,
            self._canvas,
            sample_black(self._sampler) + self._sampler.choice([0, 0, 40]),
        )
        outer, half_span = sampler.uniform(0.55, 0.7), sampler.uniform(0.3, 0.39)
        inner = sampler.choice([sampler.uniform(0.13, 0.2), sampler.uniform(0.28, 0.5)])
        canvas.draw_ring_sector(_HUB, (inner * RADIUS_PX, outer * RADIUS_PX), (-half_span, half_span), slot_color)
        for end in (-half_span, half_span):
            canvas.draw_circle(
                _DIAL.to_image(angle_to_vector(end) * (inner + outer) / 2), (outer - inner) / 2 * RADIUS_PX, slot_color
            )
        for _ in range(sampler.randint(0, 6)):
            angle_revolutions = sampler.uniform(-half_span, half_span)
            band = np.sort(sampler.rng.uniform(inner, outer, 2)) * RADIUS_PX
            canvas.draw_ring_sector(
                _HUB,
                (band[0], band[1]),
                (angle_revolutions, angle_revolutions + sampler.normal(0.04)),
                slot_color + sampler.log_uniform(8, 90),
            )
        return inner, outer

    def _draw_scales(self) -> None:
        """Draw the colored zones, the scales and any limit marks."""
        sampler, scale, foreground_color = self._sampler, self._scale, self._text_renderer.foreground_color
        length = sampler.uniform(0.05, 0.12)
        if sampler(0.9 if self._slotted else 0.2):
            change = np.sort(sampler.uniform(*scale.span) * 0.6 + np.array([0, sampler.uniform(0, 0.06)]))
            edges = np.clip([scale.span[0], *change, scale.span[1]], *scale.span).tolist()
            colors = [sample_red(sampler), sample_rgb(sampler, (0.1, 0.4), (0.5, 1), (0.6, 1))]
            colors.append(sample_rgb(sampler, (0.3, 0.55), (0.3, 1), (0.4, 0.8)))
            radii = (RADIUS_PX * (1 - length * sampler.uniform(0.7, 1.3)), RADIUS_PX)
            for start, end, color in zip(edges, edges[1:], colors, strict=False):
                self._canvas.draw_ring_sector(_HUB, radii, (start, end), color)
        if self._outer_scale or sampler(0.4):
            self._canvas.draw_line(_DIAL.to_image(angle_to_vector(np.linspace(*scale.span, 50))), foreground_color)
        min_radius = (self._slot_radii[1] if self._slot_radii else 0.45) + 0.03
        self._draw_scale(
            scale,
            -length,
            foreground_color,
            min(sampler.log_uniform(0.075, 0.2), (1 - 1.6 * length - min_radius) / 1.5),
        )
        if self._outer_scale:
            self._draw_scale(
                self._outer_scale,
                length * sampler.uniform(0.4, 0.8),
                sample_vivid_color(sampler) if sampler(0.4) else foreground_color,
                sampler.log_uniform(0.06, 0.13),
            )
        for _ in range(sampler.choice([0, 0, 0, 1, 2])):  # limit marks added by operators
            mark = np.array([sampler.uniform(*scale.span)])
            self._canvas.draw_ticks(
                _HUB, (RADIUS_PX * 0.88, RADIUS_PX * 1.06), mark, sample_vivid_color(sampler), sampler.uniform(2, 5)
            )

    def _draw_scale(self, scale: _Scale, length: float, foreground_color: Color, height: float) -> None:
        """Draw a scale's ticks and numerals, inside the circle if `length` is negative."""
        sampler, canvas, height = self._sampler, self._canvas, max(height, 0.065)
        major_length, thickness, direction = (
            length * sampler.uniform(1.1, 1.9),
            sampler.log_uniform(1.5, 6),
            np.sign(length),
        )
        fine = scale.value_to_angle(scale.list_multiples(scale.step / sampler.choice([4, 5, 10, 10])))
        canvas.draw_ticks(
            _HUB, (RADIUS_PX, RADIUS_PX * (1 + length)), fine, foreground_color, sampler.uniform(0.5, 1.4)
        )
        coarse = scale.value_to_angle(
            np.append(scale.list_multiples(scale.step / sampler.choice([1, 2])), scale.list_labeled_values())
        )
        canvas.draw_ticks(
            _HUB, (RADIUS_PX, RADIUS_PX * (1 + major_length)), coarse, foreground_color, min(thickness, 1.6)
        )
        thick_from = sampler.choice([0, 0, major_length * sampler.uniform(0.4, 0.65)])
        canvas.draw_ticks(
            _HUB, (RADIUS_PX * (1 + thick_from), RADIUS_PX * (1 + major_length)), coarse, foreground_color, thickness
        )
        for end in scale.span if sampler(0.3) else ():
            wedge = _DIAL.make_subframe(angle=2 * np.pi * end).to_image(
                [(0, -1 - major_length), (-0.03, -1), (0.03, -1)]
            )
            canvas.draw_polygon(wedge, foreground_color)
        typeface, width_scale = sample_digit_typeface(self._text_renderer.ranges, sampler), sampler.uniform(0.6, 1.05)
        along_rim, margin = sampler(0.45 if direction > 0 else 0.06), sampler.uniform(0, 0.05)
        for value, angle_revolutions in zip(
            scale.list_labeled_values(), scale.value_to_angle(scale.list_labeled_values()).tolist(), strict=True
        ):
            mask, outward = render_number_mask(typeface, f"{value:g}"), angle_to_vector(angle_revolutions)
            width = height * width_scale * mask.shape[1] / mask.shape[0]
            depth = height / 2 if along_rim else np.hypot(*(outward * (width, height))) / 2
            x, y = outward * (1 + major_length + direction * (depth + margin)) + sampler.rng.normal(0, 0.012, 2)
            x, y = np.array([x, y]) + angle_to_vector(angle_revolutions + 0.25) * sampler.normal(
                sampler.choice([0.01, 0.01, 0.04])
            )
            numeral = _DIAL.make_subframe((x, y), width, height, 2 * np.pi * angle_revolutions * along_rim)
            canvas.draw_mask(
                mask,
                make_centered_box(numeral.center, width * RADIUS_PX, height * RADIUS_PX),
                foreground_color,
                angle_revolutions * along_rim,
            )
            self._numerals.append((numeral, angle_revolutions))
            self._text_renderer.occupied_boxes.append(
                make_centered_box(numeral.center, width * RADIUS_PX + 4, height * RADIUS_PX + 4)
            )

    def _draw_labels(self) -> None:
        """Draw the units, other text and screws."""
        sampler, text_renderer = self._sampler, self._text_renderer
        x, y = _DIAL.to_image(
            (sampler.choice([0, 0, 0.4]), sampler.uniform(0.7, 0.9) if self._slot_radii else sampler.uniform(0.3, 0.7))
        )
        for line, unit in enumerate(self._units):
            text_renderer.occupied_boxes.append(
                text_renderer.draw_text(unit, (x, y - 22 * line), sampler.uniform(11, 20))
            )
        for end in (-1, 1) if sampler(0.5) else ():  # text in line with the ring of numerals
            x, y = _DIAL.to_image(
                angle_to_vector(self._scale.span[end > 0] + end * sampler.uniform(0.04, 0.07))
                * sampler.uniform(0.75, 0.95)
            )
            text_renderer.occupied_boxes.append(
                text_renderer.draw_text(sampler.choice([self._units[0], "SF6", "1.6"]), (x, y), sampler.uniform(9, 18))
            )
        area = Box(-0.45, 0.45, 0.45, 0.95) if self._slot_radii else Box(-0.5, -0.5, 0.5, 0.95)
        text_renderer.draw_clutter(area.scale_by(RADIUS_PX, RADIUS_PX).translate_by(*_HUB), sampler.randint(2, 9), 9)
        if self._slot_radii and self._slot_radii[0] > 0.25:
            text_renderer.draw_clutter(
                make_centered_box(_HUB, 1.7 * self._slot_radii[0] * RADIUS_PX, 1.5 * self._slot_radii[0] * RADIUS_PX),
                5,
                9,
            )
        for side in (-1, 1) if sampler(0.5) else ():  # screws
            self._canvas.draw_circle(
                _DIAL.to_image((0, 0.2 + 0.2 * side) if self._slot_radii else (0.25 * side, 0.1)),
                4,
                self._face_color * 0.45,
            )

    def _draw_needle(self, canvas: Canvas, angle_revolutions: float) -> None:
        """Draw the needle at `angle_revolutions`, with its shadow and any limit pointer or contact arms."""
        sampler = self._sampler
        x, y = sampler.rng.normal(0, 0.025, 2)  # parallax: the needle stands above the face
        hub, angle_revolutions = (
            _DIAL.make_subframe((x, y)),
            float(vector_to_angle(angle_to_vector(angle_revolutions) * 0.95 - (x, y))),
        )
        is_red = sampler(0.06 if self._slot_radii else 0.15)
        if not is_red and sampler(0.3 if self._slot_radii else 0.12):  # a pointer that someone has set at a limit
            self._sample_limit_pointer().draw_on(canvas, hub, sampler.uniform(*self._scale.span) * 0.7)
        for _ in range(sampler.choice([0, 1, 1, 2]) if self._slot_radii else 0):
            self._sample_contact_arm().draw_on(
                canvas, hub, sampler.choice([angle_revolutions, angle_revolutions - sampler.uniform(-0.03, 0.2)])
            )
        foreground_color = self._face_color + (self._text_renderer.foreground_color - self._face_color) * min(
            sampler.uniform(0.6, 1.6), 1
        )
        hand = self._sample_needle(sample_red(sampler) if is_red else foreground_color)
        if sampler(0.4):
            x, y = sampler.rng.normal(0, 0.03, 2)
            shadow, depth = canvas.copy(), sampler.uniform(0.1, 0.35)
            hand.draw_on(shadow, hub.make_subframe((x, y)), angle_revolutions, np.zeros(3))
            cv2.addWeighted(shadow.image, depth, canvas.image, 1 - depth, 0, canvas.image)
        hand.draw_on(canvas, hub, angle_revolutions)
        if not self._slot_radii:
            canvas.draw_circle(
                hub.center, hand.hub * RADIUS_PX * sampler.uniform(0.2, 0.8), sample_rgb(sampler, saturation=(0, 0.6))
            )

    def _sample_needle(self, fill: Color) -> Hand:
        """Return a random needle shape. A slotted gauge's needle has no hub or tail."""
        sampler = self._sampler
        length, tip, root = sampler.uniform(0.86, 1.04), sampler.uniform(0, 0.005), sampler.log_uniform(0.006, 0.045)
        if self._slot_radii:
            start, root = (
                sampler.choice([self._slot_radii[0], self._slot_radii[1] * 0.9]),
                root * sampler.uniform(0.3, 0.7),
            )
            return Hand(np.array([(tip, -length), (root * 0.8, -(length + start) / 2), (root, -start)]), 0, fill)
        tail, flare = sampler.uniform(0.15, 0.45), root * sampler.choice([1, sampler.uniform(1, 4)])
        outline = [(tip, -length), (root, -0.1), (root, tail * 0.3), (min(flare, 0.12), tail)]
        return Hand(np.array(outline), sampler.uniform(0.05, 0.13), fill)

    def _sample_limit_pointer(self) -> Hand:
        """Return a red pointer of the type that operators set by hand at a limit."""
        sampler = self._sampler
        start, width = sampler.uniform(0.2, 0.6), sampler.log_uniform(0.015, 0.06)
        outline = [
            (0.004, -sampler.uniform(0.85, 1.03)),
            (width * 0.4, -0.75),
            (width, -start - 0.1),
            (width * 0.6, -start),
        ]
        return Hand(np.array(outline), 0, sample_red(sampler))

    def _sample_contact_arm(self) -> Hand:
        """Return a switch contact's arm, which is visible through the slot."""
        assert self._slot_radii
        sampler, (inner, outer) = self._sampler, self._slot_radii
        outline = [
            (sampler.uniform(0.01, 0.06), -outer * sampler.uniform(0.8, 1.1)),
            (sampler.uniform(0.02, 0.07), -inner),
        ]
        return Hand(
            np.array(outline), 0, sampler.choice([sample_white(sampler) * sampler.uniform(0.3, 1), self._face_color])
        )

    def _draw_oil_line(self, canvas: Canvas) -> None:
        """Draw the surface of the damping oil, with its meniscus."""
        sampler = self._sampler
        level = _DIAL.make_subframe(angle=sampler.normal(0.08)).make_subframe((0, -sampler.uniform(0.3, 0.85)))
        half_width = np.sqrt(self._rim_radius**2 - (np.subtract(level.center, _HUB) ** 2).sum() / RADIUS_PX**2)
        for bow in (0, *sampler.rng.normal(-0.06, 0.06, sampler.randint(0, 2))):
            x = np.linspace(-half_width, half_width, 12)
            line = level.to_image(np.column_stack([x, bow * (1 - (x / half_width) ** 2)]))
            canvas.draw_line(line + np.array([0, 1.5]), sample_white(sampler), 1) if sampler(0.5) else None
            canvas.draw_line(line, sample_rgb(sampler, value=(0.05, 0.6)), sampler.randint(1, 3))
