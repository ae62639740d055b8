"""Draw the dials of a clock register, and the fraction dials of a water meter."""

from dataclasses import dataclass

import numpy as np

from ml.affine_frame import Frame, angle_to_vector
from ml.arrays import FloatArray
from ml.geometry import Point
from ml.training.fonts import Typeface
from ml.training.meter.canvas import Canvas, Color, make_centered_box, sample_black, sample_red
from ml.training.meter.ground_truth import ClockDial
from ml.training.meter.text_rendering import TextRenderer, sample_digit_typeface
from ml.training.random_sampler import RandomSampler

RADIUS_PX = 38


@dataclass(frozen=True)
class Hand:
    """The shape of a dial's hand, in units of the dial's radius."""

    outline: FloatArray  # of its right half, from the tip to the tail, pointing up
    hub: float
    fill: Color

    @classmethod
    def sample(cls, sampler: RandomSampler, fill: Color) -> Hand:
        """Return a hand of random shape."""
        length, hub, tail = sampler.uniform(0.68, 1.08), sampler.uniform(0.1, 0.36), sampler.choice([0, 0, 0.2, 0.45])
        tip, root = sampler.uniform(0.005, 0.05), hub * sampler.uniform(0.25, 1)
        waist = sampler.uniform(0.25, 0.6)
        waist_width = (tip + (root - tip) * (1 - waist)) * sampler.choice([1, 1, sampler.uniform(0.5, 1.6)])
        outline = [(0, -length), (tip, 0.06 - length), (waist_width, -length * waist), (root, 0), (root * 0.7, tail)]
        return cls(np.array(outline), hub, fill)

    def draw_on(self, canvas: Canvas, dial: Frame, angle_revolutions: float, fill: Color | None = None) -> None:
        """Draw the hand on `dial`, rotated clockwise from the top by `angle_revolutions`."""
        fill = self.fill if fill is None else fill
        polygon = np.concatenate([self.outline, self.outline[::-1] * (-1, 1)])
        canvas.draw_polygon(dial.make_subframe(angle=2 * np.pi * angle_revolutions).to_image(polygon), fill)
        canvas.draw_circle(dial.center, self.hub * dial.size, fill)


@dataclass(frozen=True)
class ClockDesign:
    """The appearance shared by the dials of one meter."""

    typeface: Typeface
    numeral_size: Point  # width and height, in radii
    numeral_radius: float
    radial: bool
    ring_thickness: int
    ticks: Point
    hand: Hand
    parallax: FloatArray  # apparent offset of the hand, which stands above the face
    shadow: FloatArray

    @classmethod
    def sample(cls, text_renderer: TextRenderer, fraction: bool = False) -> ClockDesign:
        """Return a random design. `fraction` selects the red hand of a water meter's fraction dials."""
        sampler = text_renderer.sampler
        height, ticks = sampler.uniform(0.22, 0.38), sampler.choice([(1, 1), (0.92, 1), (1, 1.08), (0.95, 1.05)])
        metal = text_renderer.foreground_color * 0.5 + sample_black(sampler) * 0.5 + sampler.choice([0, 0, 0, 50])
        return cls(
            sample_digit_typeface(text_renderer.ranges, sampler),
            (height * sampler.uniform(0.5, 0.8), height),
            ticks[0] - height / 2 - sampler.uniform(0.03, 0.12),
            sampler(0.12),
            sampler.choice([0, 1, 1, 1, 2, 2]),
            ticks,
            Hand.sample(
                sampler,
                sample_red(sampler)
                if fraction or sampler(0.08)
                else text_renderer.foreground_color
                if text_renderer.foreground_color[0] > 110
                else metal,
            ),
            sampler.rng.normal(0, 0.045, 2),
            sampler.rng.normal(0, 0.08, 2) * sampler(0.6),
        )


def draw_clock(
    text_renderer: TextRenderer, design: ClockDesign, clock: ClockDial, face_color: Color, numbered: bool = True
) -> None:
    """Draw one dial with its hand, and mark its area as occupied."""
    canvas, sampler, dial, foreground_color = (
        text_renderer.canvas,
        text_renderer.sampler,
        clock.frame,
        text_renderer.foreground_color,
    )
    if design.ring_thickness:
        canvas.draw_circle(dial.center, dial.size, foreground_color, design.ring_thickness)
    angles = np.arange(10) / 10 * (1 if clock.clockwise else -1)
    if design.ticks != (1, 1):
        canvas.draw_ticks(
            dial.center, (design.ticks[0] * dial.size, design.ticks[1] * dial.size), angles, foreground_color, 2
        )
    for digit, angle_revolutions in enumerate(angles.tolist() if numbered else []):
        glyph = design.typeface(str(digit))
        width = design.numeral_size[0] * min(glyph.shape[1] / design.typeface("0").shape[1], 1.1)
        box = make_centered_box(
            dial.to_image(angle_to_vector(angle_revolutions) * design.numeral_radius),
            width * dial.size,
            design.numeral_size[1] * dial.size,
        )
        canvas.draw_mask(glyph, box, foreground_color, angle_revolutions * design.radial)
    x, y = design.parallax + sampler.rng.normal(0, 0.015, 2)
    if design.shadow.any():
        dx, dy = design.shadow
        design.hand.draw_on(
            canvas, dial.make_subframe((x + dx, y + dy)), clock.hand, face_color * sampler.uniform(0.5, 0.9)
        )
    design.hand.draw_on(canvas, dial.make_subframe((x, y)), clock.hand)
    if sampler(0.5):
        canvas.draw_circle(
            dial.to_image((x, y)), design.hand.hub * dial.size * sampler.uniform(0.2, 0.7), design.hand.fill * 0.6 + 60
        )
    text_renderer.occupied_boxes.append(make_centered_box(dial.center, 2 * dial.size, 2 * dial.size))


def draw_register(text_renderer: TextRenderer, center: Point, face_color: Color) -> tuple[list[ClockDial], str]:
    """Draw a random register. Return its dials, left to right, and its reading as text."""
    sampler, design = text_renderer.sampler, ClockDesign.sample(text_renderer)
    count, spacing, bend = (
        sampler.choice([4, 4, 5, 5, 5, 6]),
        sampler.uniform(1.8, 2.5),
        sampler.choice([0, 0, 0, 1, -1]),
    )
    reading = sampler.uniform(0, 10**count)
    last_clockwise, clocks, captioned = sampler(0.85), [], sampler(0.6)
    for index in range(count):
        power, offset = count - 1 - index, index - (count - 1) / 2
        dial_center = (center[0] + offset * spacing * RADIUS_PX, center[1] + bend * 0.12 * RADIUS_PX * (offset**2 - 2))
        clockwise = last_clockwise == (power % 2 == 0)
        position = reading / 10**power + sampler.normal(0.07) * (power > 0)
        clocks.append(
            ClockDial(
                Frame.from_size(dial_center, RADIUS_PX, RADIUS_PX),
                position / 10 * (1 if clockwise else -1) % 1,
                clockwise,
            )
        )
        draw_clock(text_renderer, design, clocks[-1], face_color)
        if captioned:
            text_renderer.occupied_boxes.append(
                text_renderer.draw_text(
                    f"{10 ** (power + 1):,}", (dial_center[0], dial_center[1] - 1.3 * RADIUS_PX), 10
                )
            )
    for index in range(sampler.choice([0, 0, 1, 2])):  # test dials, which are no part of the reading
        radius = RADIUS_PX * sampler.uniform(0.55, 0.95)
        dial_center = (clocks[index].frame.center[0] - 10, center[1] + RADIUS_PX * 2.7)
        draw_clock(
            text_renderer,
            design,
            ClockDial(Frame.from_size(dial_center, radius, radius), sampler.uniform(0, 1), True),
            face_color,
            False,
        )
    return clocks, f"{int(reading):0{count}}"
