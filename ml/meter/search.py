"""Pass the detector's candidates to the matching readers until a result reaches ACCEPT_SCORE."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from ml.affine_frame import Frame
from ml.arrays import ImageArray
from ml.geometry import Box, Point, get_image_box
from ml.meter.carry import compute_legibility
from ml.meter.clock_reader import RegisterReader
from ml.meter.counter_reader import CounterReader
from ml.meter.detector import MeterDetector, PartDetection
from ml.meter.detector_network import MeterPart
from ml.meter.dial_scale import fit_scales
from ml.meter.needle_reader import NeedleReader
from ml.meter.schema import Counter, NeedleGauge, Region

SearchResult = Counter | NeedleGauge | Region  # the last is a blank display
DETECTION_SIZE_PX = 416
FINE_DETECTION_SIZE_PX = 832  # for a meter that is small in its photo
ACCEPT_SCORE, MIN_SCORE = 0.65, 0.05
_WEAK_SCORE = 0.35
_CONFIDENT_DETECTION = {MeterPart.COUNTER: 0.9, MeterPart.NEEDLE_GAUGE: 0.9, MeterPart.CLOCK: 0.9, MeterPart.BLANK: 0.3}
_TYPICAL_MIN_DIGITS = 4
_MAX_ATTEMPTS = {MeterPart.COUNTER: 3, MeterPart.NEEDLE_GAUGE: 2, MeterPart.CLOCK: 1, MeterPart.BLANK: 1}
_TAP_CROP_FRACTIONS = (0.25, 0.7)  # crop sizes around a tap, relative to the photo's longer side
_TAP_PITCHES = (1 / 75, 1 / 50, 1 / 33, 1 / 22, 1 / 14)
_TAP_ANGLE_COUNT = 12  # per half revolution


@dataclass(frozen=True)
class MeterSearch:
    """The detector and the reader for each type of meter."""

    finder: MeterDetector
    counters: CounterReader
    registers: RegisterReader
    needles: NeedleReader

    def search_image(self, image: ImageArray) -> SearchResult | None:
        """Return the best result anywhere in `image`, or None. The fine pass runs only if needed."""

        def iter_passes() -> Iterator[list[PartDetection]]:
            yield self.finder.detect_parts(image, DETECTION_SIZE_PX)
            yield self.finder.detect_parts(image, FINE_DETECTION_SIZE_PX, level_count=1)

        return self._select_best_result(image, iter_passes())

    def search_at_point(self, image: ImageArray, tap: Point) -> SearchResult | None:
        """Return the best result at the pixel `tap`, or None."""

        def iter_passes() -> Iterator[list[PartDetection]]:
            for fraction in _TAP_CROP_FRACTIONS[::-1]:
                yield self._detect_at_point(image, tap, fraction * max(image.shape))
            yield self._propose_counters(image, tap)

        return self._select_best_result(image, iter_passes())

    def _select_best_result(self, image: ImageArray, passes: Iterator[list[PartDetection]]) -> SearchResult | None:
        """Read each pass's detections in priority order, and return the best result. Stop at ACCEPT_SCORE."""
        best, best_score = None, MIN_SCORE
        for detections in passes:
            attempts_left = dict(_MAX_ATTEMPTS)
            for detection in sorted(detections, key=lambda candidate: -_compute_priority(candidate, image)):
                attempts_left[detection.part] -= 1
                if attempts_left[detection.part] < 0 or (
                    best_score > ACCEPT_SCORE and not _is_counter_candidate(detection)
                ):
                    continue
                result = self._read_detection(image, detection, detections)
                score = _score_result(result, detection) if result else 0
                # A weak result is kept, to explain the refusal, only if the detector is confident.
                if score > best_score and (
                    score > _WEAK_SCORE or detection.probability > _CONFIDENT_DETECTION[detection.part]
                ):
                    best, best_score = result, score
                if best_score > ACCEPT_SCORE and not (isinstance(best, Counter) and best.style == "dials"):
                    return best  # clock dials do not end the search: a water meter's drums take precedence
            if best_score > ACCEPT_SCORE or (best and type(best) is not Counter):
                break
        return best

    def _read_detection(
        self, image: ImageArray, detection: PartDetection, others: list[PartDetection]
    ) -> SearchResult | None:
        """Run the reader for `detection`. A clock dial is read together with the clock dials in `others`."""
        if detection.part is MeterPart.COUNTER:
            return self.counters.read_counter(image, detection.frame, detection.length)
        if detection.part is MeterPart.CLOCK:
            return self.registers.read_register(
                image, [candidate for candidate in others if candidate.part is MeterPart.CLOCK]
            )
        if detection.part is MeterPart.NEEDLE_GAUGE:
            return self.needles.read_gauge(image, detection.frame)
        return Region(frame=detection.frame)

    def _detect_at_point(self, image: ImageArray, tap: Point, size_px: float) -> list[PartDetection]:
        """Return the detections at `tap` in a square crop of `size_px`. A clock dial brings the other dials too."""
        rows, columns = (
            Box(-size_px / 2, -size_px / 2, size_px / 2, size_px / 2)
            .translate_by(*tap)
            .clip_to(get_image_box(image))
            .to_slices()
        )
        crop, to_image = image[rows, columns], Frame.from_size((columns.start, rows.start), 1, 1).matrix
        crop_detections = (
            self.finder.detect_parts(crop, round(DETECTION_SIZE_PX * max(crop.shape) / size_px)) if crop.size else []
        )
        detections = [
            PartDetection(candidate.part, candidate.frame.transform(to_image), candidate.probability, candidate.length)
            for candidate in crop_detections
        ]
        nearby = [
            candidate
            for candidate in detections
            if (np.abs(candidate.frame.to_local(tap)) < (candidate.length / 2 + 1, 1.5)).all()
        ]
        parts = {candidate.part for candidate in nearby}
        return nearby + [
            candidate
            for candidate in detections
            if candidate.part is MeterPart.CLOCK and MeterPart.CLOCK in parts and candidate not in nearby
        ]

    def _propose_counters(self, image: ImageArray, tap: Point) -> list[PartDetection]:
        """Return counter candidates at `tap` over a grid of sizes and angles, scored without the detector."""
        size_px, angles = max(image.shape), np.arange(_TAP_ANGLE_COUNT) * math.pi / _TAP_ANGLE_COUNT - math.pi / 2
        frames = [
            Frame.from_size(tap, size_px * pitch, size_px * pitch).make_subframe(angle=angle)
            for pitch, angle in product(_TAP_PITCHES, angles)
        ]
        digit_counts = self.counters.count_legible_digits(image, frames, length=6)
        return [
            PartDetection(MeterPart.COUNTER, frame, 0.5 + 0.01 * digit_count, 12)
            for frame, digit_count in zip(frames, digit_counts, strict=True)
        ]


def _is_counter_candidate(detection: PartDetection) -> bool:
    return detection.part is MeterPart.COUNTER and detection.probability > 0.3


def _compute_priority(detection: PartDetection, image: ImageArray) -> float:
    """Return the detection's probability, reduced for blank displays and by distance from the image center."""
    center_distance = math.dist(detection.frame.center, get_image_box(image).center) / int(max(image.shape))
    return detection.probability * (1 - 0.3 * center_distance) * (0.5 if detection.part is MeterPart.BLANK else 1)


def _score_result(result: SearchResult, detection: PartDetection) -> float:
    """Return a score from 0 to 1 that `result` is the part of the meter that shows its reading."""
    if isinstance(result, Counter):
        legibilities = compute_legibility(np.array([digit.positions for digit in result.digits if digit.present > 0]))
        mean_legibility = float(np.square(legibilities).sum()) / max(len(legibilities), _TYPICAL_MIN_DIGITS)
        return result.genuine * mean_legibility * (0.7 + 0.3 * detection.probability)
    if isinstance(result, NeedleGauge):
        scale_support = max((scale.support for scale in fit_scales(result.numerals)), default=0)
        return 0.3 * detection.probability + 0.7 * min(max(scale_support - 1.5, 0) / 2, 1)
    return 0.55 * detection.probability**3
