"""A drawing canvas for a staff's plate, with coordinates in centimeters."""

from dataclasses import dataclass

import cv2
import numpy as np

from ml.arrays import ImageArray
from ml.training.fonts import GLYPH_HEIGHT_PX, Typeface
from ml.training.random_sampler import RandomSampler

_SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class PrintedNumeral:
    """The ground truth of a numeral. A digit that is not printed is None."""

    height_cm: float  # of its center, above the staff's zero
    tenths: int
    ones: int | None = None
    tens: int | None = None

    @classmethod
    def with_integer_part(cls, height_cm: float, tenths: int) -> PrintedNumeral:
        """Return a numeral that shows the value `tenths` including its meters or feet."""
        return cls(height_cm, tenths % 10, tenths // 10 % 10, tenths // 100 % 10 if tenths >= 100 else None)


class PlateCanvas:
    """A uint8 print mask. x is measured from the band's center, and height from the staff's zero."""

    def __init__(
        self,
        x_range: tuple[float, float],
        height_range: tuple[float, float],
        px_per_cm: float,
        typeface: Typeface,
        sampler: RandomSampler,
    ) -> None:
        """Create a blank mask that covers `x_range` and `height_range`, both in cm."""
        (self.left, self.right), (self.low, self.high), self.px_per_cm = x_range, height_range, px_per_cm
        size = (self.high - self.low, self.right - self.left)
        self.mask: ImageArray = np.zeros([max(round(cm * px_per_cm), 2) for cm in size], np.uint8)
        self.numerals: list[PrintedNumeral] = []
        self.mirrored = False  # if true, graduations and numerals swap sides
        self._typeface, self._glyph_cache = typeface, dict[tuple[str, int, int], ImageArray]()
        self._weight, self._gap = sampler.choice([1, 1, 1, 2, 3, 4]), sampler.uniform(0.05, 0.2)

    def fill_polygon(self, *corners: tuple[float, float]) -> None:
        """Fill the convex polygon with the (x, height) `corners`."""
        points = np.array([self._to_pixel(x, height) for x, height in corners]) - 0.5
        points += np.sign(points.mean(axis=0) - points) * 0.5  # OpenCV's fill includes its outline
        scaled = (points * 2**_SUBPIXEL_BITS).round().astype(np.int32)
        cv2.fillConvexPoly(self.mask, scaled, (255,), cv2.LINE_8, _SUBPIXEL_BITS)

    def fill_rectangle(self, x0: float, x1: float, low: float, high: float) -> None:
        """Fill the rectangle from `x0` to `x1` and from `low` to `high`, at least one pixel high."""
        (left, top), (right, bottom) = self._to_pixel(x0, high), self._to_pixel(x1, low)
        left, right, row = min(left, right), max(left, right), round(top)
        rows = slice(max(row, 0), max(round(bottom), row + 1, 0))
        self.mask[rows, max(round(left), 0) : max(round(right), 0)] = 255

    def fill_circle(self, x: float, height: float, radius: float) -> None:
        """Fill a circle of `radius` cm."""
        column, row = self._to_pixel(x, height)
        cv2.circle(self.mask, (round(column), round(row)), round(radius * self.px_per_cm), (255,), cv2.FILLED)

    def draw_text(
        self, text: str, x: float, height: float, text_height: float, digit_width: float, align: float = 0.5
    ) -> None:
        """Draw `text` centered vertically on `height`. `align` is the fraction of its width left of `x`."""
        rows, columns = max(round(text_height * self.px_per_cm), 2), max(round(digit_width * self.px_per_cm), 2)
        line = np.hstack([self._render_glyph(character, rows, columns) for character in text])
        column, row = self._to_pixel(x, height)
        left, top = round(column - line.shape[1] * (1 - align if self.mirrored else align)), round(row - rows / 2)
        area = self.mask[max(top, 0) : max(top + rows, 0), max(left, 0) : max(left + line.shape[1], 0)]
        np.maximum(area, line[max(-top, 0) :, max(-left, 0) :][: area.shape[0], : area.shape[1]], out=area)

    def _to_pixel(self, x: float, height: float) -> tuple[float, float]:
        """Convert plate coordinates in cm to (column, row)."""
        return ((-x if self.mirrored else x) - self.left) * self.px_per_cm, (self.high - height) * self.px_per_cm

    def _render_glyph(self, character: str, rows: int, columns: int) -> ImageArray:
        """Return the cached mask of `character`, `rows` high, scaled so that a zero is `columns` wide."""
        key = (character, rows, columns)
        if key not in self._glyph_cache:
            if character == ".":
                mask = np.zeros((GLYPH_HEIGHT_PX, 8), np.uint8)
                mask[-8:] = 255
            else:
                mask = self._typeface(character)
            padding = round(self._gap * GLYPH_HEIGHT_PX / 2) + 1
            mask = np.asarray(cv2.copyMakeBorder(mask, 1, 1, padding, padding, cv2.BORDER_CONSTANT), np.uint8)
            bold = cv2.dilate(mask, np.ones((self._weight,) * 2, np.uint8))
            width = max(round(columns * mask.shape[1] / (self._typeface("0").shape[1] + 2 * padding)), 1)
            self._glyph_cache[key] = np.asarray(cv2.resize(bold, (width, rows), interpolation=cv2.INTER_AREA), np.uint8)
        return self._glyph_cache[key]
