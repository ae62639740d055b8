"""Detects regions that could identify a person or an address: every person's upper body, and all text."""

import numpy as np

from ml.arrays import ImageArray
from ml.geometry import Box, get_image_box, limit_image_size, resize_image
from ml.networks.coco_detector import DetectionTarget, Detector
from ml.networks.ocr import TextReader
from ml.privacy.blur import PUBLIC_SIZE_PX

# COCO classes: person; car, motorcycle, bus and truck. Distant people need a higher resolution than flood vehicles.
_PEOPLE_AND_VEHICLES = DetectionTarget([1], [3, 4, 6, 8], 704 * 528)
_MIN_LINE_SCORE = 0.2
_MAX_VEHICLES = 12
_MIN_VEHICLE_SIZE_PX = 70  # a plate on a narrower one has under 3 px a character
_VEHICLE_CROP_SIZE_PX = 448
_SMALL_LINE_PX, _SMALL_LINE_AREA_FRACTION = 48, 0.04
_MIN_OCR_SCORE = 0.5


def detect_private_regions(image: ImageArray, detector: Detector, reader: TextReader) -> list[Box]:
    """Return the regions to blur, in normalized coordinates (0 to 1). Detection runs at the published resolution."""
    image = limit_image_size(image, PUBLIC_SIZE_PX)
    image_box, lines = get_image_box(image), _detect_text(image, reader)
    detections = sorted(detector.detect_boxes(image, _PEOPLE_AND_VEHICLES), key=lambda detection: -detection.box.area)
    people = [detection.box for detection in detections if detection.target_score > detection.score / 3]
    vehicles = [detection.box for detection in detections if detection.target_score < detection.score / 2]
    for vehicle in vehicles[:_MAX_VEHICLES]:
        if max(vehicle.width, vehicle.height) > _MIN_VEHICLE_SIZE_PX:
            vehicle_lines = _detect_text_in_crop(image, vehicle.expand_by(1.1).clip_to(image_box), reader)
            lines += [
                candidate
                for candidate in vehicle_lines
                if all(candidate.compute_fraction_inside(line.expand_by(1.2)) < 0.95 for line in lines)
            ]
    regions = [_pad_text_box(line) for line in lines] + [_estimate_head_region(person) for person in people]
    return [box.clip_to(image_box).scale_by(1 / image_box.width, 1 / image_box.height) for box in regions]


def _detect_text_in_crop(image: ImageArray, box: Box, reader: TextReader) -> list[Box]:
    """Return the text boxes inside `box`, in `image` coordinates. A small crop is upscaled first."""
    rows, columns = box.to_slices()
    crop = image[rows, columns]
    zoom = max(_VEHICLE_CROP_SIZE_PX / max(crop.shape), 1)
    lines = _detect_text(resize_image(crop, *np.ceil(np.multiply(crop.shape[1::-1], zoom)).astype(int)), reader)
    return [line.scale_by(1 / zoom, 1 / zoom).translate_by(columns.start, rows.start) for line in lines]


def _detect_text(image: ImageArray, reader: TextReader) -> list[Box]:
    """Return the text boxes in `image`. A large box must be legible, as cars and rows of windows are detected too."""

    def is_text(box: Box) -> bool:
        """Return whether OCR reads at least two alphanumeric characters in `box`. A small box always counts."""
        if (
            min(box.width, box.height) < _SMALL_LINE_PX
            and box.area < _SMALL_LINE_AREA_FRACTION * get_image_box(image).area
        ):
            return True
        text = reader.read_line(image[box.to_slices()])
        return text.score > _MIN_OCR_SCORE and sum(map(str.isalnum, text.text)) > 1

    return list(filter(is_text, reader.detect_lines(image, _MIN_LINE_SCORE, PUBLIC_SIZE_PX)))


def _pad_text_box(line: Box) -> Box:
    """Return `line` with a margin, as detection often misses a license plate's first or last character."""
    padding = min(line.width, line.height)
    return Box(line.x0 - 0.6 * padding, line.y0 - 0.2 * padding, line.x1 + 0.6 * padding, line.y1 + 0.2 * padding)


def _estimate_head_region(person: Box) -> Box:
    """Return the upper part of `person`, large enough to cover a face that is hooded, bent forward or under a load."""
    return person._replace(y1=person.y0 + min(max(1.3 * person.width, 0.45 * person.height), person.height)).expand_by(
        1.1
    )
