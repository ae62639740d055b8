"""Draw what is printed on a meter: numerals, text, serial numbers, bar codes and logos."""

from functools import cache, lru_cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageFont

from ml.affine_frame import Frame
from ml.arrays import ImageArray
from ml.geometry import Box, Point
from ml.training.fonts import GLYPH_HEIGHT_PX, Typeface, generate_stroke_typeface, load_typeface
from ml.training.meter.canvas import Canvas, Color, make_centered_box, sample_vivid_color, sample_white
from ml.training.meter.ground_truth import DigitRow
from ml.training.meter.scene_config import MeterRanges
from ml.training.random_sampler import RandomSampler

_PHRASES = (
    *["Qn=1,5 m³/h", "Qmax 6 m³/h", "Qmin 0,04", "Pmax 0,5 bar", "90°C", "T30/90", "H-B", "V-A", "B-H A-V", "R80"],
    *["PN 16", "G4", "CE", "M19 0102", "EN 837-1", "240V 50Hz", "5-30A", "3200 imp/kWh", "1 PHASE 2 WIRE"],
    *["AC STATIC WATTHOUR METER", "PROPERTY OF THE UTILITY", "Class 1.0", "Kh 7.2", "TYPE DDS 28", "2019", "08/13"],
    *["MADE IN", "Pe=0.50MPa", "Umax=250V", "at 20°C", "x0,0001", "СЧЕТЧИК", "CBK-15", "ВОДА", "V 1,2 dm³"],
    "TEMP. COMP.",
)


def sample_digit_typeface(ranges: MeterRanges, sampler: RandomSampler) -> Typeface:
    """Return a random typeface for digits: procedurally stroked, or a font at a random weight."""
    if sampler(ranges.stroked_digit_fraction):
        return _get_stroked_typeface(sampler.randint(0, 600))
    return _get_weighted_typeface(sampler.choice(ranges.fonts), sampler.choice([0, 0, 0, -1, 1]))


@cache
def _get_stroked_typeface(seed: int) -> Typeface:
    return generate_stroke_typeface(RandomSampler(seed, 5), stroke_widths_px=(3, 8))


@cache
def _get_weighted_typeface(font: Path, weight: int) -> Typeface:
    """Return `font` as a typeface, thickened if `weight` is positive and thinned if it is negative."""

    @cache
    def render_glyph(character: str) -> ImageArray:
        mask = np.pad(load_typeface(font)(character), 1)
        changed = (cv2.dilate if weight > 0 else cv2.erode)(mask, np.ones((3, 3), np.uint8))
        return np.asarray(cv2.addWeighted(mask, 0.4, changed, 0.6, 0) if weight else mask[1:-1, 1:-1], np.uint8)

    return render_glyph


def render_number_mask(typeface: Typeface, text: str) -> ImageArray:
    """Return the uint8 mask of `text`, which has digits, a minus sign or a point, HEIGHT_PX high."""
    parts = []
    for character in text:
        if character.isdigit():
            mask = typeface(character)[:GLYPH_HEIGHT_PX]
        else:
            mask = np.zeros((GLYPH_HEIGHT_PX, 16 if character == "-" else 8), np.uint8)
            mask[slice(24, 30) if character == "-" else slice(-8, None)] = 255
        parts += [mask, np.zeros((GLYPH_HEIGHT_PX, 6), np.uint8)]
    return np.concatenate(parts[:-1], axis=1)


@lru_cache(20_000)
def _render_text_mask(font: Path, text: str) -> ImageArray:
    mask = _load_font(font).getmask(text)
    array = np.asarray(Image.Image()._new(mask)) if min(mask.size) else np.zeros((1, 1))
    return array.astype(np.uint8)


@cache
def _load_font(path: Path) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, 30)


class TextRenderer:
    """Draws text in one font on a meter's face, and tracks the occupied areas to avoid overlap."""

    def __init__(self, canvas: Canvas, color: Color, ranges: MeterRanges, sampler: RandomSampler) -> None:
        self.canvas, self.foreground_color, self.ranges, self.sampler = canvas, color, ranges, sampler
        self._font, self._width_scale = sampler.choice(ranges.fonts), sampler.uniform(0.75, 1.1)
        self.occupied_boxes: list[Box] = []

    def draw_text(self, text: str, center: Point, height: float, color: Color | None = None, side: int = 0) -> Box:
        """Draw `text` and return its box. `side` is -1 for left of `center`, 0 for centered, and 1 for right."""
        mask = _render_text_mask(self._font, text)
        width = height * self._width_scale * mask.shape[1] / mask.shape[0]
        box = make_centered_box(center, width, height).translate_by(side * width / 2, 0)
        self.canvas.draw_mask(mask, box, self.foreground_color if color is None else color)
        return box

    def draw_serial(self, center: Point, height: float) -> DigitRow:
        """Draw a random serial number at `center`, and return its ground truth."""
        sampler, typeface = self.sampler, sample_digit_typeface(self.ranges, self.sampler)
        digits, pitch = sampler.rng.integers(0, 10, sampler.randint(6, 9)), height * sampler.uniform(0.55, 0.9)
        digits[0] *= sampler(0.7)
        box, color = make_centered_box(center, pitch * len(digits), height), self.foreground_color
        if sampler(0.35):  # on a label
            label, color = (
                make_centered_box(center, box.width + height, height * sampler.uniform(1.3, 2)),
                np.full(3, 25.0),
            )
            self.canvas.draw_box(label, sample_white(sampler))
            self.canvas.draw_box(label, color, thickness=sampler.randint(1, 2)) if sampler(0.4) else None
        xs = center[0] + (np.arange(len(digits)) - (len(digits) - 1) / 2) * pitch
        width_scale = sampler.uniform(0.7, 0.9)
        for x, digit in zip(xs, digits, strict=True):
            mask = typeface(str(digit))
            width = pitch * width_scale * min(mask.shape[1] / typeface("0").shape[1], 1.1)
            self.canvas.draw_mask(mask, make_centered_box((x, center[1]), width, height), color)
        if sampler(0.4):
            self.draw_text(sampler.choice(["No.", "№", "S/N", "Nr"]), (box.x0 - 4, center[1]), height * 0.8, side=-1)
        self.occupied_boxes.append(box.expand_by(1.1))
        return DigitRow(
            None, Frame.from_size(center, pitch, height), xs, digits.astype(float), text="".join(map(str, digits))
        )

    def reserve_position(self, area: Box, width: float, height: float) -> Point | None:
        """Reserve a random unoccupied box in `area` and return its center, or None if the attempts fail."""
        for _ in range(8):
            x = self.sampler.uniform(area.x0 + width / 2, area.x1 - width / 2)
            box = make_centered_box(
                (x, self.sampler.uniform(area.y0 + height / 2, area.y1 - height / 2)), width, height
            )
            if width < area.width and not any(box.clip_to(other).area for other in self.occupied_boxes):
                self.occupied_boxes.append(box)
                return box.center
        return None

    def draw_clutter(self, area: Box, count: int, height: float) -> None:
        """Draw up to `count` random phrases, brands, bar codes and logos in the free parts of `area`."""
        for _ in range(count):
            self.sampler.choice(
                [self._draw_phrase] * 5 + [self._draw_brand, self._draw_bar_code, self._draw_logo, self._draw_logo]
            )(area, height)

    def _draw_phrase(self, area: Box, height: float) -> None:
        text, height = self.sampler.choice(_PHRASES), height * self.sampler.log_uniform(0.6, 1.3)
        if position := self.reserve_position(area, 0.55 * height * len(text), height * 1.1):
            self.draw_text(text, position, height)

    def _draw_brand(self, area: Box, height: float) -> None:
        """Draw a random brand name in `area`, if it has free space. `height` is the base text height."""
        name_sampler, height = RandomSampler(self.sampler.randint(0, 80)), height * self.sampler.log_uniform(1.1, 2.2)
        name = "".join(name_sampler.choice("ABCDEGHIKLMNOOPRSTUVZ") for _ in range(name_sampler.randint(3, 8)))
        if position := self.reserve_position(area, 0.75 * height * len(name), height * 1.1):
            color = sample_vivid_color(self.sampler) if self.sampler(0.5) else self.foreground_color
            if self.sampler(0.25):
                self.canvas.draw_box(make_centered_box(position, height * (0.9 * len(name) + 0.5), height * 1.5), color)
                color = sample_white(self.sampler)
            self.draw_text(name, position, height, color)

    def _draw_bar_code(self, area: Box, height: float) -> None:
        size = height * self.sampler.uniform(5, 11), height * self.sampler.uniform(1, 2.5)
        if position := self.reserve_position(area, *size):
            bars = (self.sampler.rng.random((1, self.sampler.randint(40, 90))) < 0.5).astype(np.uint8) * 255
            self.canvas.draw_mask(bars.astype(np.uint8), make_centered_box(position, *size), self.foreground_color)

    def _draw_logo(self, area: Box, height: float) -> None:
        """Draw a random logo in `area`, if it has free space. `height` is the base text height."""
        sampler, size = self.sampler, height * self.sampler.uniform(1.5, 3.5)
        if position := self.reserve_position(area, size, size):
            color, thickness = (
                sample_vivid_color(sampler) if sampler(0.5) else self.foreground_color,
                sampler.choice([0, 2, 2, 3]),
            )
            self.canvas.draw_box(
                make_centered_box(position, size, size * sampler.uniform(0.6, 1)),
                color,
                thickness,
                size * sampler.choice([0, 0.5]),
            )
            self.draw_text(
                sampler.choice(["CE", "M", "P", "S", "90"]),
                position,
                size * 0.4,
                color if thickness else sample_white(sampler),
            )
