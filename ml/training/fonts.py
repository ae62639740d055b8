"""Typefaces for generated scenes: font files, and stroke-based digits that imitate hand-painted signs."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ml.arrays import ImageArray
from ml.training.random_sampler import RandomSampler

GLYPH_HEIGHT_PX = 48
Typeface = Callable[[str], ImageArray]  # maps a character to its coverage mask, GLYPH_HEIGHT_PX tall

# Corners of each stroke in a unit square, y down. A corner given twice stays sharp; the others are rounded.
_STROKES: dict[str, list[str]] = {
    "0": ["0,.5 0,0 1,0 1,1 0,1 0,.5"] * 2 + ["0,.5 .02,.15 .3,0 .7,0 .98,.15 1,.5 .98,.85 .7,1 .3,1 .02,.85 0,.5"],
    "1": [".5,0 .5,1", ".1,.22 .6,0 .6,0 .6,1", "0,.38 .75,0 .75,0 .75,1", ".2,.02 .6,0 .6,0 .6,1"],
    "2": ["0,.25 0,0 1,0 1,.42 0,.95 0,1 0,1 1,1", "0,.2 0,0 1,0 1,.5 0,.5 0,1 0,1 1,1"],
    "3": [
        "0,.2 0,0 1,0 1,.48 .35,.48 .35,.48 1,.48 1,1 0,1 0,.8",
        ".05,0 .9,0 .9,.45 .3,.46 .3,.46 1,.47 1,1 0,1",
        "0,0 1,0 1,0 .4,.42 .4,.42 1,.42 1,1 0,1 0,.8",
    ],
    "4": [
        ".75,1 .75,0 .75,0 0,.7 0,.7 1,.7",
        ".4,0 0,.7 0,.7 1,.7|.75,.35 .75,1",
        ".55,0 0,.78 0,.78 1,.78|.75,.55 .75,1",
    ],
    "5": [
        ".95,0 .1,0 .1,0 .05,.45 .05,.45 .3,.38 1,.38 1,1 0,1 0,.8",
        ".9,0 .05,0 .05,0 .05,.42 .05,.42 1,.42 1,1 0,1",
    ],
    "6": [
        "1,.18 1,0 0,0 0,1 1,1 1,.42 0,.42 0,.65",
        ".75,0 0,.5 0,1 1,1 1,.42 .1,.42 .05,.6",
        ".8,0 0,.02 0,1 1,1 1,.42 0,.42",
    ],
    "7": ["0,0 1,0 1,0 .3,1", "0,.15 0,0 0,0 1,0 1,0 .45,.55 .4,1", "0,.17 0,0 0,0 1,0 1,0 .25,1"],
    "8": [".5,.47 .05,.47 .05,0 .95,0 .95,.47 .5,.47 0,.47 0,1 1,1 1,.47 .5,.47"],
    "9": [
        "0,.82 0,1 1,1 1,0 0,0 0,.58 1,.58 1,.35",
        ".25,1 1,.5 1,0 0,0 0,.58 .9,.58 .95,.4",
        ".2,1 1,.98 1,0 0,0 0,.58 1,.58",
    ],
    "M": ["0,1 0,0 0,0 .5,.75 .5,.75 1,0 1,0 1,1"],
}


def list_font_files(directory: Path, excluded_names: Sequence[str] = ()) -> list[Path]:
    """Return the upright fonts under `directory` that have ten distinct digits.

    A font is skipped if its file name contains one of `excluded_names`.
    """
    excluded_words = [
        *excluded_names,
        "italic",
        "oblique",
        "thin",
        "light",
        "hair",
        "symbol",
        "d050",
        "z003",
        "emoji",
        "icon",
    ]
    font_paths = sorted(path for path in directory.rglob("*") if path.suffix.lower() in (".ttf", ".otf"))
    candidates = (path for path in font_paths if not any(word.lower() in path.name.lower() for word in excluded_words))
    return [path for path in candidates if len({load_typeface(path)(digit).tobytes() for digit in "0123456789"}) == 10]


@cache
def load_typeface(path: Path) -> Typeface:
    """Return a function that renders one character of the font at `path`, cropped to its bounding box."""
    font = ImageFont.truetype(path, 2 * GLYPH_HEIGHT_PX)

    @cache
    def render_glyph(character: str) -> ImageArray:
        canvas = Image.new("L", (4 * GLYPH_HEIGHT_PX, 4 * GLYPH_HEIGHT_PX))
        ImageDraw.Draw(canvas).text((GLYPH_HEIGHT_PX // 2, GLYPH_HEIGHT_PX // 2), character, 255, font)
        bitmap = canvas.crop(canvas.getbbox())
        return np.asarray(
            bitmap.resize((max(round(bitmap.width * GLYPH_HEIGHT_PX / bitmap.height), 1), GLYPH_HEIGHT_PX))
        )

    return render_glyph


def generate_stroke_typeface(sampler: RandomSampler, stroke_widths_px: tuple[int, int] = (5, 11)) -> Typeface:
    """Return a random typeface for the digits and "M", with a stroke width in the range `stroke_widths_px`."""
    stroke_width, width = sampler.randint(*stroke_widths_px), sampler.randint(26, 36)
    cut_fraction, iteration_count = sampler.uniform(0.1, 0.27), sampler.choice([1, 3, 3])
    shapes = {character: sampler.choice(variants) for character, variants in _STROKES.items()}

    @cache
    def render_glyph(character: str) -> ImageArray:
        bitmap = np.zeros((GLYPH_HEIGHT_PX, round(width * (1.3 if character == "M" else 1))), np.uint8)
        for stroke in shapes[character].split("|"):
            line = np.array([corner.split(",") for corner in stroke.split()], float)
            for _ in range(iteration_count):  # Chaikin's corner cutting
                step = np.diff(line, axis=0) * cut_fraction
                cuts = np.stack([line[:-1] + step, line[1:] - step], axis=1).reshape(-1, 2)
                line = np.concatenate([line[:1], cuts, line[-1:]])
            points = line * (np.array(bitmap.shape[::-1]) - stroke_width - 1) + stroke_width / 2
            cv2.polylines(bitmap, [points.round().astype(np.int32)], False, (255,), stroke_width, cv2.LINE_AA)
        left, _, glyph_width, _ = cv2.boundingRect(bitmap)
        return bitmap[:, left : left + glyph_width]

    return render_glyph
