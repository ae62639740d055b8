"""Draw a counter of rolling drums."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from ml.affine_frame import Frame
from ml.arrays import FloatArray
from ml.geometry import Box, Point
from ml.training.fonts import Typeface
from ml.training.meter.canvas import (
    Color,
    make_centered_box,
    sample_black,
    sample_contrasting_color,
    sample_red,
    sample_vivid_color,
    sample_white,
)
from ml.training.meter.ground_truth import DigitRow
from ml.training.meter.text_rendering import TextRenderer, sample_digit_typeface
from ml.training.random_sampler import RandomSampler

PITCH_PX = 30
# (drum count, decimal count), repeated to weight the choice.
_LAYOUTS = [(8, 3)] * 7 + [(6, 1)] * 4 + [(5, 0)] * 2 + [(7, 1), (7, 2), (7, 3), (8, 2), (9, 4), (9, 3), (5, 1)]
_LAYOUTS += [(6, 0), (4, 0), (7, 0), (6, 2), (8, 0)]


@dataclass(frozen=True)
class _DrumDesign:
    """The appearance shared by the drums of one counter. Lengths are in pixels."""

    typeface: Typeface
    digit_size: Point  # width and height
    step: float  # from one digit to the next round the drum; negative if the next comes from above
    drum_width: float
    radius: float
    window: Point
    gap_color: Color  # between the drums
    tooth_spacing: float  # 0 for no teeth
    teeth_offset: float  # from the drum's center; negative on the left
    parallax: float  # how far the drums appear to the right of their windows
    graduations: int  # per digit, on the last drum
    shadow: Point  # of the window's rim
    shadow_strength: float


def draw_drums(text_renderer: TextRenderer, center: Point, face_color: Color) -> DigitRow:
    """Draw a random drum counter at `center`, and return its ground truth."""
    sampler = text_renderer.sampler
    count, decimals = sampler.choice(_LAYOUTS)
    design, (digits, positions) = _sample_design(text_renderer), _sample_reading(sampler, count)
    xs = center[0] + (np.arange(count) - (count - 1) / 2) * PITCH_PX
    marking = sampler.choice(["ink"] * 5 + ["drum"] * 3 + ["dark_on_red", "inverse", "frame", "frame"])
    if decimals and sampler(0.25):
        xs[count - decimals :] += sampler.uniform(0, 0.22) * PITCH_PX
    windows = [make_centered_box((x, center[1]), *design.window) for x in xs]
    if sampler(0.3):
        last = windows[-1]
        windows[-1] = make_centered_box(
            last.center, max(last.width, 0.8 * PITCH_PX), last.height * sampler.uniform(1, 1.35)
        )
    _draw_surround(text_renderer, windows, decimals, face_color, marking == "frame")
    drum_color = sample_black(sampler) if sampler(0.4) else sample_white(sampler) * sampler.uniform(0.7, 1)
    colors: list[tuple[Color, Color]] = [
        (
            drum_color,
            drum_color
            + (sample_contrasting_color(drum_color, sampler) - drum_color) * min(sampler.uniform(0.5, 1.3), 1),
        )
    ] * (count - decimals)
    colors += [_sample_decimal_colors(marking, *colors[0], sampler)] * decimals
    for index, (window, position) in enumerate(zip(windows, positions, strict=True)):
        ends = (index == 0 or design.window[0] < PITCH_PX, index == count - 1 or design.window[0] < PITCH_PX)
        graduated = index == count - 1 and sampler(0.6)
        drum_design = (
            design
            if not graduated or sampler(0.5)
            else replace(design, digit_size=_shrink_digit(design.digit_size, sampler))
        )
        drum_color, foreground_color = (color * (1 + sampler.normal(0.04)) for color in colors[index])
        image = _render_drum(drum_design, window, position, drum_color, foreground_color, ends, graduated)
        text_renderer.canvas.paste(image, window.center, np.ones(image.shape[:2], np.float32))
    if sampler(0.45):
        _draw_lens_streaks(text_renderer, Box.from_boxes(windows))
    text = f"{digits[: count - decimals]}.{digits[count - decimals :]}".rstrip(".")
    return DigitRow("drum", Frame.from_size(center, PITCH_PX, design.digit_size[1]), xs, positions % 10, decimals, text)


def _sample_design(text_renderer: TextRenderer) -> _DrumDesign:
    """Return a drum counter's random typeface, geometry and shading, with lengths in pixels."""
    sampler = text_renderer.sampler
    height, one_window = PITCH_PX * sampler.log_uniform(0.6, 1.3), sampler(0.6)
    width = min(height * sampler.uniform(0.36, 0.8), PITCH_PX * sampler.uniform(0.42, 0.7))
    min_width = width * 1.12
    return _DrumDesign(
        typeface=sample_digit_typeface(text_renderer.ranges, sampler),
        digit_size=(width, height),
        step=height * sampler.uniform(1.12, 1.6) * sampler.choice([1, 1, -1]),
        drum_width=sampler.uniform(min_width, PITCH_PX * 0.98),
        radius=height * sampler.uniform(1.9, 2.6),
        window=(
            PITCH_PX + 1 if one_window else sampler.uniform(min_width, 0.88 * PITCH_PX),
            height * sampler.log_uniform(1.08, 2.15),
        ),
        gap_color=sample_black(sampler) if sampler(0.45) else sample_white(sampler) * sampler.uniform(0.3, 0.95),
        tooth_spacing=height * sampler.uniform(0.45, 1.1) * sampler(0.55),
        teeth_offset=width * sampler.uniform(0.55, 0.85) * sampler.choice([-1, 1]),
        parallax=sampler.normal(1.2),
        graduations=sampler.choice([4, 5, 5, 8, 10]),
        shadow=(sampler.normal(2.5), sampler.normal(3) + 1),
        shadow_strength=sampler.uniform(0.05, 0.7),
    )


def _shrink_digit(digit_size: Point, sampler: RandomSampler) -> Point:
    return digit_size[0] * sampler.uniform(0.65, 1), digit_size[1] * sampler.uniform(0.8, 1)


def _sample_reading(sampler: RandomSampler, count: int) -> tuple[str, FloatArray]:
    """Return `count` random digits as text, and the drum positions with carry and noise."""
    digits = sampler.rng.integers(0, 10, count)
    digits[: sampler.choice([0, 0, 0, 1, 1, 2, 2, 3])] = 0
    if sampler(0.15):  # in the middle of a carry
        digits[-sampler.randint(1, count - 1) :] = 9
    carry_offsets = np.cumprod(np.append(digits[1:] == 9, True)[::-1])[::-1] * sampler.uniform(0, 1) * sampler(0.85)
    noise = sampler.rng.normal(0, sampler.log_uniform(0.02, 0.09), count) + sampler.normal(sampler.choice([0.05, 0.18]))
    return "".join(map(str, digits)), digits + carry_offsets + noise.clip(-0.42, 0.42)


def _sample_decimal_colors(
    marking: str, drum_color: Color, foreground_color: Color, sampler: RandomSampler
) -> tuple[Color, Color]:
    """Return the (drum, digit) colors of the decimal drums for a `marking` style."""
    if marking == "ink":
        fade = sampler.uniform(0, 0.4)
        drum_color = drum_color if drum_color.mean() > 110 or sampler(0.3) else sample_white(sampler)
        return drum_color, sample_red(sampler) * (1 - fade) + drum_color * fade
    if marking == "drum":
        return sample_red(sampler) * sampler.uniform(0.7, 1), sample_white(sampler)
    if marking == "dark_on_red":
        return sample_red(sampler) * 0.7 + 75, sample_black(sampler)
    return (foreground_color, drum_color) if marking == "inverse" else (drum_color, foreground_color)


def _render_drum(
    design: _DrumDesign,
    window: Box,
    position: float,
    drum_color: Color,
    foreground_color: Color,
    has_rim: tuple[bool, bool],
    graduated: bool,
) -> FloatArray:
    """Return the RGBA image of a drum at `position`, seen through `window`.

    `has_rim` says whether the window has a left and a right edge to cast a shadow.
    """
    width, height = round(window.width), round(window.height)
    x, y = np.arange(width) - (width - 1) / 2, np.arange(height) - (height - 1) / 2
    angle, drum_x = np.arcsin(y / design.radius), x - design.parallax
    row_positions = position + angle * design.radius / design.step
    alpha = np.zeros((height, width), np.float32)
    for digit in range(round(row_positions.min()), round(row_positions.max()) + 1):
        glyph = design.typeface(str(digit % 10))
        glyph_width = design.digit_size[0] * min(glyph.shape[1] / design.typeface("0").shape[1], 1.12)
        resized_glyph = cv2.resize(
            glyph, (max(round(glyph_width), 2), round(design.digit_size[1])), interpolation=cv2.INTER_AREA
        )
        rows = (row_positions - digit) * design.step + (len(resized_glyph) - 1) / 2
        columns = drum_x + (resized_glyph.shape[1] - 1) / 2 + 1.5 * graduated
        map_x, map_y = np.meshgrid(columns.astype(np.float32), rows.astype(np.float32))
        alpha += cv2.remap(resized_glyph, map_x, map_y, cv2.INTER_LINEAR)
    alpha = alpha.clip(0, 255) / 255
    if graduated:
        marks = np.cos(row_positions * 2 * np.pi * design.graduations) > 0.2
        alpha[:, np.abs(drum_x - design.digit_size[0] / 2 - 2) < 2.5] = marks[:, None] * 0.9
    gap_alpha = (np.abs(drum_x) - design.drum_width / 2 + 0.5).clip(0, 1) * np.ones((height, 1))
    if design.tooth_spacing and not graduated:
        notches = (2 * np.sin(row_positions * design.step * 2 * np.pi / design.tooth_spacing) + 0.5).clip(0, 1)[:, None]
        gap_alpha = np.maximum(gap_alpha * (0.6 + 0.4 * notches), notches * (drum_x / design.teeth_offset > 1))
    image = drum_color + (foreground_color - drum_color) * alpha[..., None]
    image += (design.gap_color - image) * gap_alpha[..., None]
    dx, dy = design.shadow
    lit_x = ((x * np.sign(dx) + width / 2 - abs(dx)) / 2).clip(0, 1) if has_rim[dx < 0] else np.ones(width)
    lit_y = ((y * np.sign(dy) + height / 2 - abs(dy)) / 3).clip(0, 1)
    light = (1 - design.shadow_strength * (1 - lit_y[:, None] * lit_x)) * np.cos(angle[:, None]) ** (
        6 * design.shadow_strength
    )
    return np.dstack([image * light[..., None], np.full((height, width), 255)])


def _draw_surround(
    text_renderer: TextRenderer, windows: list[Box], decimals: int, face_color: Color, framed: bool
) -> None:
    """Draw the panels, frames, decimal comma and captions around `windows`."""
    canvas, sampler, integer_count = text_renderer.canvas, text_renderer.sampler, len(windows) - decimals

    def enclose_boxes(boxes: list[Box], margin: float) -> Box:
        x0, y0, x1, y1 = Box.from_boxes(boxes)
        return Box(x0 - margin, y0 - margin, x1 + margin, y1 + margin)

    margin, rounding = sampler.uniform(2, 10), sampler.choice([0, 0, 5, 9])
    if sampler(0.35):
        face_color = sampler.choice(
            [
                sample_black(sampler),
                sample_black(sampler),
                sample_white(sampler),
                sample_vivid_color(sampler),
                face_color * 0.85,
            ]
        )
        canvas.draw_box(
            enclose_boxes(windows, margin).expand_by(sampler.uniform(1, 1.15)), face_color, corner_radius=rounding
        )
    foreground_color = sample_contrasting_color(face_color, sampler)
    if sampler(0.5):
        boxes, thickness = windows[: sampler.choice([integer_count, None, None])], sampler.randint(1, 4)
        canvas.draw_box(
            enclose_boxes(boxes, margin),
            sampler.choice([foreground_color, foreground_color, face_color * 0.7, sample_vivid_color(sampler)]),
            thickness,
            rounding,
        )
    if decimals and (framed or sampler(0.25)):
        frame_color = sample_red(sampler) if sampler(0.7) or face_color.mean() > 110 else sample_white(sampler)
        box = enclose_boxes(windows[integer_count:], max(margin, 5))
        box = box._replace(x0=max(box.x0, windows[integer_count - 1].x1 - 2))
        canvas.draw_box(box, frame_color, sampler.choice([0, 0, 3, 4]), rounding / 2)
    if decimals and sampler(0.55):
        x, y = (windows[integer_count - 1].x1 + windows[integer_count].x0) / 2, windows[0].y1 + sampler.uniform(2, 12)
        canvas.draw_polygon(
            [(x - 3, y), (x + 3, y), (x + 2, y + 6), (x - 3, y + sampler.uniform(6, 16))], foreground_color
        )
    if sampler(0.5):  # a bevel
        bevel, dx, dy = face_color * sampler.log_uniform(0.4, 1.3), sampler.normal(1), sampler.normal(1)
        for window in windows:
            canvas.draw_box(enclose_boxes([window], 1.5).translate_by(dx, dy), bevel)
    if sampler(0.25):  # an arrow at the last drum
        x, y = windows[-1].x1 + margin + 1, windows[-1].center[1]
        canvas.draw_polygon([(x, y), (x + 18, y - 5), (x + 18, y + 5)], foreground_color)
    if sampler(0.2):
        for index, window in enumerate(windows):
            caption = str(10 ** min(integer_count - 1 - index, 4))[:5]
            text_renderer.draw_text(
                caption, (window.center[0], windows[0].y1 + margin + 8), sampler.uniform(6, 9), foreground_color
            )
    text_renderer.occupied_boxes.append(enclose_boxes(windows, margin + 2))


def _draw_lens_streaks(text_renderer: TextRenderer, area: Box) -> None:
    """Draw the reflections of a magnifying cover across `area`."""
    sampler = text_renderer.sampler
    for _ in range(sampler.randint(1, 3)):
        center = (area.center[0] + sampler.normal(25), sampler.uniform(area.y0 - 6, area.y1 + 6))
        streak = make_centered_box(center, area.width * sampler.uniform(0.6, 1.1), sampler.log_uniform(1.5, 12))
        color = sample_white(sampler) if sampler(0.6) else sample_black(sampler)
        text_renderer.canvas.draw_mask(
            np.full((1, 1), 255, np.uint8), streak, color, opacity=sampler.uniform(0.1, 0.45)
        )
