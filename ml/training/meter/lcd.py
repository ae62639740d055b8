"""Draw a seven-segment display."""

from dataclasses import dataclass, replace

import numpy as np

from ml.affine_frame import Frame
from ml.arrays import FloatArray
from ml.geometry import Box, Point
from ml.training.meter.canvas import Canvas, Color, make_centered_box, sample_black, sample_white
from ml.training.meter.ground_truth import DigitRow
from ml.training.meter.text_rendering import TextRenderer
from ml.training.random_sampler import RandomSampler
from ml.training.textures import sample_rgb

PITCH_PX = 26
# Endpoints of segments a to g in a 1 x 2 cell.
_SEGMENT_ENDPOINTS = np.array(
    [[0, 0, 1, 0], [1, 0, 1, 1], [1, 1, 1, 2], [0, 2, 1, 2], [0, 1, 0, 2], [0, 0, 0, 1], [0, 1, 1, 1]]
)
_DIGITS = ("abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg")
_LETTERS = ("adefg", "ceg", "defg", "abefg", "adef", "eg", "def")


@dataclass(frozen=True)
class _SegmentStyle:
    """The geometry of a seven-segment digit, in pixels."""

    width: float
    height: float
    thickness: float
    gap: float
    slant: float

    def draw_segments(self, canvas: Canvas, names: str, center: Point | FloatArray, foreground_color: Color) -> None:
        """Draw the segments `names`, letters a to g, of one digit at `center`."""
        for name in names:
            start, end = (_SEGMENT_ENDPOINTS[ord(name) - ord("a")].reshape(2, 2) / (1, 2) - 0.5) * (
                self.width - self.thickness,
                self.height - self.thickness,
            )
            direction = np.sign(end - start)
            start = start + direction * self.gap
            end = end - direction * self.gap
            half_thickness = max(self.thickness - 0.8, 0.3) / 2
            inset, lateral = direction * half_thickness, direction[::-1] * half_thickness
            points = np.array(
                [
                    start,
                    start + inset + lateral,
                    end - inset + lateral,
                    end,
                    end - inset - lateral,
                    start + inset - lateral,
                ]
            )
            points[:, 0] -= points[:, 1] * self.slant
            canvas.draw_polygon(points + center, foreground_color)

    def scale_by(self, factor: float) -> _SegmentStyle:
        return replace(
            self, width=self.width * factor, height=self.height * factor, thickness=self.thickness * factor**0.7
        )


def draw_lcd(
    text_renderer: TextRenderer, center: Point, unit: str, blank: bool = False
) -> tuple[DigitRow | None, Frame]:
    """Draw a random LCD. Return the digits' ground truth (None if `blank`) and the frame of the glass."""
    sampler, canvas = text_renderer.sampler, text_renderer.canvas
    height, slots = PITCH_PX * sampler.log_uniform(1.2, 2.4), sampler.randint(5, 8)
    thickness, slant = sampler.log_uniform(1.4, 5.2), sampler.choice([0, sampler.uniform(0, 0.2)])
    segments = _SegmentStyle(
        PITCH_PX * sampler.uniform(0.62, 0.84), height, thickness, sampler.uniform(0.3, 1.6), slant
    )
    xs, y = center[0] + (np.arange(slots) - (slots - 1) / 2) * PITCH_PX, center[1]
    digits_box = make_centered_box(center, slots * PITCH_PX, height)
    left, top, right, bottom = (
        sampler.choice([sampler.uniform(3, 10), sampler.uniform(10, max_margin)]) for max_margin in (60, 30, 70, 36)
    )
    glass = Box(digits_box.x0 - left, digits_box.y0 - top, digits_box.x1 + right, digits_box.y1 + bottom)
    background_color, foreground_color = _sample_colors(sampler, blank)
    _draw_glass(text_renderer, glass, background_color)
    glass_frame = Frame.from_size(glass.center, glass.width, glass.height)
    if blank:
        return None, glass_frame
    decimals = sampler.choice([0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 2, 2, 3])
    digits = sampler.rng.integers(0, 10, slots if sampler(0.55) else sampler.randint(max(decimals + 1, 3), slots))
    digits[: sampler.choice([0, 0, 1, 2, 2, 3]) * (len(digits) == slots)] = 0
    digits[sampler.rng.random(len(digits)) < 0.06] = 1
    if sampler(0.2):  # segments that are off show faintly
        for x in xs:
            segments.draw_segments(
                canvas,
                _DIGITS[8],
                (x, y),
                background_color + (foreground_color - background_color) * sampler.uniform(0.04, 0.13),
            )
    xs, integer_count, digit_segments = xs[-len(digits) :].copy(), len(digits) - decimals, list(_DIGITS)
    digit_segments[7] += "f" * sampler(0.25)
    digit_segments[6], digit_segments[9] = (
        ("cdefg", "abcfg") if sampler(0.08) else (digit_segments[6], digit_segments[9])
    )
    decimal_scale = sampler.uniform(0.45, 0.8) if sampler(0.15) else 1
    xs[integer_count:] += sampler.choice([0, 0, 3]) - (1 - decimal_scale) * PITCH_PX * (np.arange(decimals) + 0.3)
    shadow = [
        (np.array([sampler.normal(1.5), sampler.normal(1.5)]), background_color * 0.75 + foreground_color * 0.25)
    ] * sampler(0.3)
    for offset, color in [*shadow, (np.zeros(2), foreground_color)]:
        for index, (x, digit) in enumerate(zip(xs, digits, strict=True)):
            size = 1 if index < integer_count else decimal_scale
            segments.scale_by(size).draw_segments(
                canvas, digit_segments[digit], offset + np.array([x, y + (1 - size) * height / 2]), color
            )
    if decimals:
        dot = sampler.log_uniform(1.8, 4.5)
        dot_height = max(dot, height * sampler.uniform(0.05, 0.11))
        x = xs[integer_count - 1] + PITCH_PX / 2 - slant * height / 2
        position = (
            x + sampler.normal(1),
            y + height / 2 + dot_height * sampler.choice([-0.5, -0.5, sampler.uniform(-0.5, 0.9)]),
        )
        canvas.draw_mask(
            np.full((1, 1), 255, np.uint8),
            make_centered_box(position, dot, dot_height),
            foreground_color,
            opacity=sampler.uniform(0.65, 1),
        )
        if decimal_scale < 0.65 and sampler(0.7):
            text_renderer.draw_text(unit, (x + 2, y - 0.3 * height), height * 0.3, foreground_color, side=1)
    _draw_annunciators(
        text_renderer, glass, digits_box._replace(x0=xs[0] - PITCH_PX / 2), segments, foreground_color, unit
    )
    text = "".join(map(str, digits))
    frame = Frame.from_size((float(xs.mean()), y), PITCH_PX, height)
    return DigitRow(
        "lcd", frame, xs, digits.astype(float), decimals, f"{text[:integer_count]}.{text[integer_count:]}".rstrip(".")
    ), glass_frame


def _sample_colors(sampler: RandomSampler, blank: bool) -> tuple[Color, Color]:
    """Return the display's (background, segment) colors."""
    if sampler(0.06) and not blank:  # light-emitting
        return sample_black(sampler), sample_rgb(sampler, saturation=(0, 1), value=(0.9, 1))
    if sampler(0.75 if blank else 0.4):
        background_color = sample_rgb(sampler, (0.1, 0.65), (0, 0.22), (0.35, 0.8))
    else:
        hue = sampler.choice([(0.03, 0.17), (0.17, 0.42), (0.2, 0.36), (0.55, 0.7)])
        background_color = sample_rgb(sampler, hue, (0.1, 0.5) if hue[0] > 0.5 else (0.45, 1), (0.6, 1))
    return background_color, background_color + (sample_black(sampler) - background_color) * sampler.uniform(0.3, 1)


def _draw_glass(text_renderer: TextRenderer, glass: Box, background_color: Color) -> None:
    """Draw the display's bezel and background."""
    sampler, canvas = text_renderer.sampler, text_renderer.canvas
    for margin in sorted(sampler.rng.uniform(1, 14, sampler.randint(1, 3)), reverse=True):
        rim = Box(glass.x0 - margin, glass.y0 - margin, glass.x1 + margin, glass.y1 + margin)
        color = sampler.choice(
            [sample_black(sampler), sample_white(sampler), background_color * 0.5, background_color * 0.5 + 127]
        )
        canvas.draw_box(
            rim.translate_by(sampler.normal(1), sampler.normal(1)), color, corner_radius=sampler.choice([0, 4])
        )
        text_renderer.occupied_boxes.append(rim)
    canvas.draw_box(glass, background_color * sampler.uniform(0.55, 1))
    canvas.draw_box(glass.translate_by(sampler.normal(3), sampler.normal(3)).clip_to(glass), background_color)


def _draw_annunciators(
    text_renderer: TextRenderer, glass: Box, digits: Box, segments: _SegmentStyle, foreground_color: Color, unit: str
) -> None:
    """Draw the unit, tariff and screen indicators, which are not part of the reading."""
    sampler, y = text_renderer.sampler, digits.center[1]
    if glass.x1 - digits.x1 > 30:
        text_renderer.draw_text(
            unit,
            (digits.x1 + 2, y + sampler.uniform(-0.3, 0.3) * digits.height),
            sampler.uniform(11, 22),
            foreground_color,
            side=1,
        )
    if digits.x0 - glass.x0 > 24 and sampler(0.7):
        small_segments = segments.scale_by(sampler.uniform(0.35, 0.55))
        for index in range(min(int((digits.x0 - glass.x0 - 4) / (small_segments.width * 1.3)), sampler.randint(1, 3))):
            position = (
                glass.x0 + 2 + small_segments.width * 1.3 * (index + 0.5),
                y - sampler.choice([0.25, 0.25, -0.2]) * digits.height,
            )
            small_segments.draw_segments(
                text_renderer.canvas, sampler.choice(_DIGITS + _LETTERS * 2), position, foreground_color
            )
    for top, bottom in ((glass.y0, digits.y0), (digits.y1, glass.y1)):
        for x in np.arange(glass.x0 + 30, glass.x1 - 20, 55)[:: sampler.randint(1, 3)] if bottom - top > 13 else ():
            text = sampler.choice([unit, unit, "CUM", "T1", "L1 L2", "MD", "1.8.0", "Σ", "R Y B"])
            text_renderer.draw_text(text, (x, (top + bottom) / 2), min(bottom - top - 5, 17), foreground_color)
