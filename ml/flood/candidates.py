"""Select the detections that are worth segmenting."""

from collections.abc import Iterator, Sequence

from ml.flood.depth import CONFIDENT_WATER_PROBABILITY
from ml.flood.schema import Water
from ml.geometry import Box
from ml.networks.coco_detector import MIN_DETECTION_SCORE, Detection

MIN_LENGTH_PX = 32
MIN_HEIGHT_PX = 8
CONTAINMENT_THRESHOLD = 0.8  # fraction of a box or mask that must lie inside another to count as contained
LOW_CONFIDENCE_SCORE = 0.7


def is_large_enough(box: Box) -> bool:
    """Return whether `box` has enough pixels to estimate a depth from."""
    return max(box.width, box.height) >= MIN_LENGTH_PX and min(box.width, box.height) >= MIN_HEIGHT_PX


def is_confirmed_vehicle(detection: Detection, vehicle_probability: float, water: Water) -> bool:
    """Return whether the vehicle probe confirms a low-confidence detection.

    The lower the detector's score, the higher `vehicle_probability` must be. A detection labeled as a lookalike class
    is accepted only if there is water nearby.
    """
    is_plausible = detection.target_score >= MIN_DETECTION_SCORE or water.nearby > CONFIDENT_WATER_PROBABILITY
    return is_plausible and vehicle_probability > 0.8 - 0.5 * detection.target_score


def is_reflection(box: Box, larger_box: Box) -> bool:
    """Return whether `box` lies directly below `larger_box`, where its reflection would be.

    A real vehicle at that position would be nearer the camera, and so appear the larger of the two.
    """
    is_aligned = max(abs(box.x0 - larger_box.x0), abs(box.x1 - larger_box.x1)) < 0.1 * larger_box.width
    return is_aligned and abs(box.y0 - larger_box.y1) < 0.25 * larger_box.height


def select_candidates(detections: Sequence[Detection]) -> Iterator[Detection]:
    """Yield `detections`, largest first, except loose boxes that enclose higher-scoring detections."""
    for detection in sorted(detections, key=lambda candidate: -candidate.box.area):
        contained_count = sum(
            other.target_score > max(detection.target_score, 0.5)
            and other.box.compute_fraction_inside(detection.box) > CONTAINMENT_THRESHOLD
            for other in detections
        )
        if detection.is_confident or contained_count < (1 if detection.score < LOW_CONFIDENCE_SCORE else 2):
            yield detection
