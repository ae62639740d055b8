"""Read a register of clock dials: align the dials, and infer their orientation and rotation directions."""

import math
from dataclasses import dataclass
from itertools import permutations, product
from pathlib import Path

import numpy as np
from scipy.special import softmax

from ml.affine_frame import Frame, vector_to_angle
from ml.arrays import FloatArray, ImageArray, IntArray, Mask
from ml.meter.carry import decode_positions
from ml.meter.clock_network import CROP_SIZE_PX, RADIUS_PX, ClockNetwork
from ml.meter.detector import PartDetection
from ml.meter.schema import POSITION_BINS, Counter, Digit
from ml.runtime.model_loading import DeviceConfig
from ml.runtime.weights import InferenceModel

MIN_DIALS = 3
_MAX_DIALS = 7
_SPACING = (1.4, 3.2)  # in radii
_UPRIGHT_LOG_ODDS = _LAST_CLOCKWISE_LOG_ODDS = 1.5
_DETECTED_LOG_ODDS, _UNDETECTED_LOG_ODDS = 6, -5
_MAX_LOG_ODDS = 4  # caps the evidence from one dial's numerals
_IMPOSSIBLE_LOG_ODDS = -20.0
_CROP_SCALES = (1, 0.92, 1.08)


@dataclass(frozen=True)
class _OrientationPrediction:
    """Predictions for a row of dials in one orientation. Parity 0 means that the first dial runs clockwise."""

    frames: list[Frame]
    hands: FloatArray
    clockwise: FloatArray
    upright: FloatArray
    present: FloatArray
    confident_mask: Mask

    def get_positions(self, parity: int) -> FloatArray:
        """Return position probabilities, shape (dials, POSITION_BINS), mirrored for counterclockwise dials."""
        return np.where(
            self._get_direction_signs(parity)[:, None] > 0,
            self.hands,
            self.hands[:, -np.arange(POSITION_BINS) % POSITION_BINS],
        )

    def compute_log_odds(self, parity: int) -> float:
        """Return the log-odds of this orientation and `parity`, from the priors, numerals and hand positions."""
        signs = self._get_direction_signs(parity)[self.confident_mask]
        prior = _UPRIGHT_LOG_ODDS * math.cos(self.frames[0].angle) + _LAST_CLOCKWISE_LOG_ODDS * signs[-1]
        numerals = signs @ self.clockwise[self.confident_mask] + self.upright[self.confident_mask].sum()
        return (
            float(prior + numerals) / 2
            + decode_positions(self.get_positions(parity)[self.confident_mask], "dials").log_likelihood
        )

    def _get_direction_signs(self, parity: int) -> IntArray:
        """Return 1 for each clockwise dial and -1 for the others. Adjacent dials alternate."""
        return 1 - 2 * ((np.arange(len(self.frames)) + parity) % 2)


class RegisterReader(InferenceModel):
    """Reader of clock-dial registers."""

    def __init__(self, weights: Path, device_config: DeviceConfig) -> None:
        super().__init__(ClockNetwork(), weights, device_config)

    def read_register(self, image: ImageArray, clocks: list[PartDetection]) -> Counter | None:
        """Return the register formed by the detections `clocks`, or None if they do not form one."""
        row = _find_best_row(clocks)
        if len(row) < MIN_DIALS:
            return None
        # The detector may have missed a dial at either end because of glare.
        frames, detection_probabilities = (
            _align_frames(row),
            np.array([0, *(detection.probability for detection in row), 0]),
        )
        rotated_frames = [frame.make_subframe(angle=math.pi) for frame in frames[::-1]]
        orientations = [
            self._predict_dials(image, frames, detection_probabilities),
            self._predict_dials(image, rotated_frames, detection_probabilities[::-1]),
        ]
        hypotheses = [
            (orientation, parity)
            for orientation, parity in product(orientations, (0, 1))
            if orientation.confident_mask.sum() >= MIN_DIALS
        ]
        if not hypotheses or _are_all_clockwise(
            max(orientations, key=lambda orientation: orientation.upright.sum()).clockwise[1:-1]
        ):
            return None
        log_odds = [orientation.compute_log_odds(parity) for orientation, parity in hypotheses]
        orientation, parity = hypotheses[int(np.argmax(log_odds))]
        digits = [
            Digit(frame=frame, positions=positions.round(5).tolist(), present=present, decimal=_IMPOSSIBLE_LOG_ODDS)
            for frame, positions, present in zip(
                orientation.frames, orientation.get_positions(parity), orientation.present, strict=True
            )
        ]
        genuine = float(np.mean([detection.probability for detection in row]) ** 0.5)
        return Counter(style="dials", digits=digits, genuine=genuine, right_way=softmax(log_odds).max())

    def _predict_dials(
        self, image: ImageArray, frames: list[Frame], detection_probabilities: FloatArray
    ) -> _OrientationPrediction:
        """Run the model on each dial at several scales, and return the averaged predictions."""
        crops = [
            frame.crop_image(image, (RADIUS_PX * size,) * 2, (CROP_SIZE_PX, CROP_SIZE_PX))
            for size in _CROP_SCALES
            for frame in frames
        ]
        hand, *rest = (
            output.unflatten(0, (len(_CROP_SCALES), -1)).mean(dim=0).cpu().numpy() for output in self.run(crops)
        )
        clockwise, upright, numbered = (output[:, 0] for output in rest)
        present = numbered + np.where(
            detection_probabilities > 0, _DETECTED_LOG_ODDS * detection_probabilities, _UNDETECTED_LOG_ODDS
        )
        clockwise, upright = np.clip([clockwise, upright], -_MAX_LOG_ODDS, _MAX_LOG_ODDS)
        return _OrientationPrediction(
            frames, softmax(hand, axis=1), clockwise, upright, present, (present > 0) | (detection_probabilities > 0.5)
        )


def _are_all_clockwise(log_odds: FloatArray) -> bool:
    """Return whether all dials run clockwise, as a water meter's fraction dials do, unlike a register."""
    return bool(min(log_odds[::2].sum(), log_odds[1::2].sum()) > 3)


def _find_best_row(clocks: list[PartDetection]) -> list[PartDetection]:
    """Return the best row of evenly spaced dials of similar size. A gap gets a low-probability placeholder."""
    clocks = sorted(clocks, key=lambda detection: -detection.probability)
    clocks = [
        detection
        for index, detection in enumerate(clocks)
        if not any(_is_duplicate(detection, other) for other in clocks[:index])
    ]
    rows = []
    for first, second in permutations(clocks, 2):
        spacing = np.linalg.norm(first.frame.to_local(second.frame.center))
        if _SPACING[0] < spacing < _SPACING[1] and _has_similar_size(first, second):
            row = [first, second]
            while len(row) < _MAX_DIALS and (extension := _find_next_dials(row, clocks)):
                row += extension
            rows.append(row)
    return max(rows, key=lambda row: sum(detection.probability - 0.05 for detection in row), default=[])


def _is_duplicate(detection: PartDetection, other: PartDetection) -> bool:
    """Return whether `detection` covers the same dial as `other`."""
    return (
        math.dist(detection.frame.center, other.frame.center) < 1.2 * other.frame.size
        and detection.frame.size < 2 * other.frame.size
    )


def _has_similar_size(detection: PartDetection, other: PartDetection) -> bool:
    return abs(math.log(detection.frame.size / other.frame.size)) < 0.25


def _find_next_dials(row: list[PartDetection], clocks: list[PartDetection]) -> list[PartDetection]:
    """Return the dial that extends `row`, preceded by a placeholder if one was skipped. Empty if none does."""
    last = row[-1]
    step = last.frame.to_local(row[-2].frame.center) * -1
    for step_count in (1, 2):
        for clock in clocks:
            offset = last.frame.to_local(clock.frame.center)
            in_line = np.linalg.norm(offset - step_count * step) < 0.5 + 0.25 * step_count
            if in_line and _has_similar_size(last, clock) and clock not in row:
                placeholder = PartDetection(last.part, last.frame.make_subframe((offset[0] / 2, offset[1] / 2)), 1e-3)
                return [placeholder, clock][2 - step_count :]
    return []


def _align_frames(row: list[PartDetection]) -> list[Frame]:
    """Return the dials' frames rotated to the row's direction, with one extrapolated beyond each end."""
    centers = np.array([detection.frame.center for detection in row])
    sizes = np.array([detection.frame.size for detection in row])
    shape = np.mean([detection.frame.matrix[:2, :2] / detection.frame.size for detection in row], axis=0)
    angle = 2 * math.pi * (float(vector_to_angle(np.linalg.solve(shape, centers[-1] - centers[0]))) - 0.25)
    centers = np.array([2 * centers[0] - centers[1], *centers, 2 * centers[-1] - centers[-2]])
    sizes = np.polyval(np.polyfit(np.arange(len(row)), sizes, 1), np.arange(-1, len(row) + 1))
    return [
        Frame.from_matrix(np.column_stack([shape * size, center])).make_subframe(angle=angle)
        for center, size in zip(centers, sizes, strict=True)
    ]
