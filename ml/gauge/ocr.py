"""OCR of multi-digit labels: a board's elevations, and the long numerals of other styles."""

import re

import cv2
import numpy as np

from ml.arrays import ImageArray
from ml.gauge.level import CONFIDENT_NUMBERING_PROBABILITY
from ml.gauge.numeral_voting import resolve_numbering
from ml.gauge.schema import NO_DIGIT, OcrValue, Staff
from ml.gauge.strip import Axis
from ml.gauge.styles import STYLES, TENTHS_PER_UNIT
from ml.networks.ocr import TextReader

BOARD_LATERAL_RANGE = (0.35, 3.4)  # in band widths, to the right of the axis
MAX_OCR_NUMERALS = 3
_BAND_PX = 56
_TENTH_PX = 48
_LINE_HEIGHT_PX = 48
# OCR often drops the decimal point, and reads the triangle before an elevation as a character.
_ELEVATION_PATTERN = re.compile(r"\D{0,2}(\d{1,4})[.,: ]{0,2}(\d\d)\D?")
# Per style: the numeral's pattern, its lateral range in band widths, and its height in tenths.
_NUMERAL_FORMATS = {
    "draft_m": (re.compile(r"(\d\d?)()M"), (-1.7, 0.7), 1.7),
    "us_decimal_ft": (re.compile(r"(\d\d?)[.,]?(\d)0"), (-0.65, 0.65), 1.0),
    "us_tenths_ft": (re.compile(r"(\d\d?)[.,]?(0)"), (-0.65, 0.65), 1.15),
    "bar_cm": (re.compile(r"()(\d0)"), (-0.65, 0.1), 0.6),
    "tick_5cm": (re.compile(r"()(\d[05])"), (-0.65, 0.15), 0.45),
}


def read_ocr_values(reader: TextReader, image: ImageArray, staff: Staff) -> list[OcrValue]:
    """Return the scale values that OCR reads on `staff`, or none if its style and numerals need no OCR."""
    if staff.style == "cn_e_board":
        return _read_elevations(reader, image, staff)
    is_needed = (
        STYLES[staff.style].shows_integer_part or resolve_numbering(staff).probability < CONFIDENT_NUMBERING_PROBABILITY
    )
    return _read_long_numerals(reader, image, staff) if staff.style in _NUMERAL_FORMATS and is_needed else []


def _read_elevations(reader: TextReader, image: ImageArray, staff: Staff) -> list[OcrValue]:
    """Return the elevations printed to the right of the graduations, above the waterline."""
    top, tenth_px = staff.marked[0] - 2 / abs(staff.tenths.rate), 1 / abs(staff.tenths.rate)
    axis = staff.axis.get_section(top, staff.foot.along)
    size = (
        round((BOARD_LATERAL_RANGE[1] - BOARD_LATERAL_RANGE[0]) * _BAND_PX),
        int(np.clip(axis.length / tenth_px * _TENTH_PX, 64, 960)),
    )
    # Raise the OCR score: an elevation's decimals must also fit the scale, which is extra evidence.
    return [
        OcrValue(along=top + text.box.y1 / size[1] * axis.length, value=f"{match[1]}.{match[2]}", score=text.score**0.5)
        for text in reader.read(_crop_along_axis(image, axis, BOARD_LATERAL_RANGE, size))
        if (match := _ELEVATION_PATTERN.fullmatch(text.text))
    ]


def _read_long_numerals(reader: TextReader, image: ImageArray, staff: Staff) -> list[OcrValue]:
    """Return the OCR values of the numerals that most probably have several digits."""
    (pattern, lateral_range, height_tenths), style = _NUMERAL_FORMATS[staff.style], STYLES[staff.style]
    ranked_numerals = sorted(staff.numerals, key=lambda numeral: numeral.ones[NO_DIGIT] - 0.1 * max(numeral.tenths))
    ocr_values = []
    for numeral in (
        candidate
        for candidate in ranked_numerals[:MAX_OCR_NUMERALS]
        if candidate.ones[NO_DIGIT] < 0.9 or not style.shows_integer_part
    ):
        half_height_px = height_tenths / staff.tenths.compute_local_rate(numeral.along) / 2
        axis = staff.axis.get_section(numeral.along - half_height_px, numeral.along + half_height_px)
        width = int(
            np.clip(_LINE_HEIGHT_PX * (lateral_range[1] - lateral_range[0]) * axis.width / axis.length, 64, 256)
        )
        text = reader.read_line(_crop_along_axis(image, axis, lateral_range, (width, _LINE_HEIGHT_PX)))
        if match := pattern.search(text.text.upper().replace(" ", "").replace("O", "0")):
            value = float(f"{match[1]}.{match[2]}0") + style.numeral_offset / TENTHS_PER_UNIT
            ocr_values.append(OcrValue(along=numeral.along, value=value, score=text.score))
    return ocr_values


def _crop_along_axis(
    image: ImageArray, axis: Axis, lateral_range: tuple[float, float], size: tuple[int, int]
) -> ImageArray:
    """Return a contrast-stretched crop of `size` (width, height) over `lateral_range`, in band widths from `axis`."""
    left, right = (axis.right * axis.width * band_offset for band_offset in lateral_range)
    corners = np.array([axis.top + left, axis.top + right, axis.bottom + left], np.float32) - 0.5
    to_photo = cv2.getAffineTransform(np.array([[0, 0], [size[0], 0], [0, size[1]]], np.float32) - 0.5, corners)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    crop = cv2.warpAffine(image, to_photo, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(cv2.normalize(crop, crop, 0, 255, cv2.NORM_MINMAX), np.uint8)
