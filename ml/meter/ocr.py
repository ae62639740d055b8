"""OCR of a meter's unit and serial number, and fusion of OCR with an LCD's predicted digits.

OCR is reliable on seven-segment digits and decimal points, but not on drums.
"""

import math
import re
from collections.abc import Callable
from functools import cache, partial
from itertools import islice

import cv2
import numpy as np

from ml.affine_frame import Frame, build_crop_matrix, vector_to_angle
from ml.arrays import ImageArray, wrap_to_period
from ml.geometry import Point
from ml.meter.schema import POSITION_BINS, Counter, Digit, NeedleGauge, TextRegion
from ml.meter.units import COUNTER_UNITS, parse_counter_unit, parse_unit
from ml.networks.ocr import LINE_HEIGHT_PX, OcrResult, TextReader

# After an M, six digits are a mark of conformity.
_SERIAL = re.compile(r"(?<![\d.,M])(?:\d\d?[ -])?\d{6,14}(?![\d.,])|(?<=[ro]\.)\d{6,14}")
_MAX_EXTRA_CHARACTERS = 6  # characters
_MIN_SCORE = 0.8
_COUNTER_PX = 210  # the counter's length in the crop for text detection
_FACE_PX = (352, 448)
_DIAL_PX = 352
_MIN_ORIENTING_SPAN = 0.55  # revolutions
# OCR is slow, so only the most likely lines are recognized.
_MAX_UNIT_LINES, _MAX_SERIAL_LINES, _MAX_DIAL_LINES = 4, 5, 6
_SERIAL_ASPECT_RANGE, _TYPICAL_SERIAL_ASPECT = (2.3, 10), 4  # length over height


def get_text_frame(dial: Frame, span: Point) -> Frame:
    """Return `dial` rotated to the orientation of its text.

    A short scale may lie anywhere on a dial, so in that case the photo is assumed to be upright.
    """
    if span[1] - span[0] > _MIN_ORIENTING_SPAN:
        return dial
    return dial.make_subframe(
        angle=2 * math.pi * float(vector_to_angle(dial.to_local(np.subtract(dial.center, (0, 1)))))
    )


def recognize_text(
    recognize: Callable[[ImageArray], OcrResult], image: ImageArray, frame: Frame, margin: float = 0
) -> TextRegion:
    """Crop `frame` with `margin` text heights on all sides, and return the text that `recognize` finds there."""
    height = LINE_HEIGHT_PX / (1 + 2 * margin)
    width = height * _compute_aspect_ratio(frame)
    line = frame.crop_image(image, (width, height), (max(round(width + 2 * margin * height), 8), LINE_HEIGHT_PX))
    result = recognize(_stretch_contrast(line))
    return TextRegion(frame=frame, text=result.text.strip(), score=result.score)


def read_unit_and_serial(
    text_reader: TextReader, image: ImageArray, counter: Counter
) -> tuple[list[TextRegion], TextRegion | None]:
    """Return the units near `counter` (at most one), and the serial number or None."""
    frames = [digit.frame for digit in counter.digits if digit.present > 0] or [counter.digits[0].frame]
    first, last = frames[0].to_image((-1, 0)), frames[-1].to_image((1, 0))
    (x, y), length = (first + last) / 2, math.dist(first, last)
    face = Frame.from_size((x, y), length, length).make_subframe(angle=frames[0].angle)
    lines = _detect_text_lines(text_reader, image, face.make_subframe((0.08, 0.25)), _COUNTER_PX, _FACE_PX)
    half_height = math.hypot(*frames[0].down) / length * (1 if counter.style == "dials" else 0.6)
    lines = [line for line in lines if (np.abs(face.to_local(line.center)) > (0.42, half_height)).any()]

    recognize_line = cache(partial(recognize_text, text_reader.read_line, image))
    nearest_lines = sorted(lines, key=lambda line: float(np.linalg.norm(face.to_local(line.center) - (0.3, 0.05))))
    short_lines = [line for line in nearest_lines if _compute_aspect_ratio(line) < 3.5 or counter.style != "drum"]
    if counter.style == "dials":  # dial captions are nearer than the unit, which is printed larger
        short_lines.sort(key=lambda line: -line.size)
    units = (
        _accept_parsed_text(parse_counter_unit(region.text, counter.style), region)
        for region in map(recognize_line, short_lines[:_MAX_UNIT_LINES])
    )
    long_lines = [
        line for line in lines if _SERIAL_ASPECT_RANGE[0] < _compute_aspect_ratio(line) < _SERIAL_ASPECT_RANGE[1]
    ]
    long_lines.sort(
        key=lambda line: abs(math.log(_compute_aspect_ratio(line) / _TYPICAL_SERIAL_ASPECT)) - math.log(line.size)
    )
    serials = (
        _accept_parsed_text(extract_serial(region.text), region)
        for region in map(recognize_line, long_lines[:_MAX_SERIAL_LINES])
    )
    return list(islice(filter(None, units), 1)), next(filter(None, serials), None)


def extract_serial(text: str) -> str | None:
    """Return the serial number in `text`: a long number with few other characters. None if there is none."""
    match = _SERIAL.search(text)
    return match[0].replace(" ", "") if match and len(text) - len(match[0]) <= _MAX_EXTRA_CHARACTERS else None


def read_dial_units(text_reader: TextReader, image: ImageArray, gauge: NeedleGauge) -> list[TextRegion]:
    """Return the units printed on a gauge's dial, excluding those that only counters use."""
    numerals = [numeral.frame for numeral in gauge.numerals]
    lines = _detect_text_lines(
        text_reader, image, get_text_frame(gauge.frame, gauge.span), _DIAL_PX / 2.3, (_DIAL_PX, _DIAL_PX)
    )
    short_lines = [
        line
        for line in lines
        if _compute_aspect_ratio(line) < 3.5
        and not any((np.abs(line.to_local(numeral_frame.center)) < 0.5).all() for numeral_frame in numerals)
    ]
    largest = sorted(short_lines, key=lambda line: -math.hypot(*line.down))[:_MAX_DIAL_LINES]
    units = (
        _accept_parsed_text(parse_unit(region.text), region)
        for region in (recognize_text(text_reader.read_line, image, line) for line in largest)
    )
    return [unit for unit in units if unit and unit.text not in COUNTER_UNITS]


def _detect_text_lines(
    text_reader: TextReader, image: ImageArray, face: Frame, unit_px: float, size: tuple[int, int]
) -> list[Frame]:
    """Return the text lines in a crop of `size` at `face`, as frames in image pixels."""
    to_photo = face.matrix @ build_crop_matrix((unit_px, unit_px), size)
    boxes = text_reader.detect_lines(_stretch_contrast(face.crop_image(image, (unit_px, unit_px), size)))
    return [Frame.from_size(box.center, box.width, box.height).transform(to_photo) for box in boxes if box.area]


def _accept_parsed_text(parsed_text: str | None, region: TextRegion) -> TextRegion | None:
    """Return `region` with `parsed_text` as its text, or None if that is empty or the OCR score is low.

    An exact unit spelling needs no high score, because noise is unlikely to produce one.
    """
    is_confident = region.score > _MIN_SCORE or parse_unit(region.text)
    return region.model_copy(update={"text": parsed_text}) if parsed_text and is_confident else None


def _compute_aspect_ratio(frame: Frame) -> float:
    return math.hypot(*frame.right) / math.hypot(*frame.down)


def _stretch_contrast(image: ImageArray) -> ImageArray:
    """Return `image` stretched to the full intensity range. Meters are often photographed in poor light."""
    darkest, lightest = np.quantile(image[::2, ::2], (0.005, 0.995))
    lookup_table = (np.arange(256) - darkest) * 255 / max(lightest - darkest, 12)
    return np.asarray(cv2.LUT(image, lookup_table.clip(0, 255).astype(np.uint8)), np.uint8)


_OCR_DIGIT_LOG_ODDS = 2.5
_OCR_POINT_LOG_ODDS = (-1.3, 6.0)  # (no point, point): OCR misses one in five, and rarely invents one
_MISMATCH_DISCOUNT = 0.75  # factor on the log-odds when OCR finds a different number of digits


def fuse_ocr_result(digits: list[Digit], region: TextRegion) -> list[Digit]:
    """Return `digits` updated with the OCR text of `region`, or discounted if the digit counts differ."""
    match = re.search(r"(\d+)[.,]?(\d*)", region.text.replace(" ", ""))
    visible_indices = [index for index, digit in enumerate(digits) if digit.present > 0]
    if match is None or len(match[1] + match[2]) != len(visible_indices):
        return [_discount_digit(digit) for digit in digits]
    digits, ocr_weight = list(digits), region.score**4
    for text_index, (index, character) in enumerate(zip(visible_indices, match[1] + match[2], strict=True)):
        digit_mask = np.abs(wrap_to_period(np.arange(POSITION_BINS) * 10 / POSITION_BINS - int(character), 10)) < 0.5
        positions = np.array(digits[index].positions) * np.exp(_OCR_DIGIT_LOG_ODDS * ocr_weight * digit_mask)
        point_log_odds = _OCR_POINT_LOG_ODDS[bool(match[2])] * (-1 if match[2] and text_index < len(match[1]) else 1)
        update = {
            "positions": (positions / positions.sum()).tolist(),
            "decimal": digits[index].decimal + ocr_weight * point_log_odds,
        }
        digits[index] = digits[index].model_copy(update=update)
    return digits


def _discount_digit(digit: Digit) -> Digit:
    """Return `digit` with all its evidence scaled by _MISMATCH_DISCOUNT."""
    positions = np.power(digit.positions, _MISMATCH_DISCOUNT)
    log_odds = {"present": digit.present * _MISMATCH_DISCOUNT, "decimal": digit.decimal * _MISMATCH_DISCOUNT}
    return digit.model_copy(update=log_odds | {"positions": (positions / positions.sum()).tolist()})
