"""Read a row of drums or an LCD: find its orientation, rectify it and merge the predictions per digit."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import expit, log_softmax, logit, softmax

from ml.affine_frame import Frame, build_crop_matrix
from ml.arrays import FloatArray, ImageArray
from ml.meter.carry import compute_legibility
from ml.meter.counter_network import (
    COLUMNS_MULTIPLE,
    DIGIT_PX,
    ROWS,
    ZOOM_FACTOR,
    ZOOM_OFFSET_Y,
    CounterNetwork,
    DigitClass,
)
from ml.meter.ocr import fuse_ocr_result, recognize_text
from ml.meter.schema import POSITION_BINS, Counter, Digit
from ml.meter.strip_network import STRIDE
from ml.networks.ocr import TextReader
from ml.runtime.model_loading import DeviceConfig
from ml.runtime.weights import InferenceModel

MIN_DIGITS = 3
MAX_DIGITS = 14
_UPRIGHT_LOG_ODDS = 1.5  # prior: most photos are upright
_MARGIN = 1.6  # in pitches, at each end
_FINAL_AUGMENTATIONS = ((0, 0, 1, 1), (0.18, 0.04, 0.93, 1.1), (-0.12, -0.04, 1.07, 0.9))  # x, y, width and height
_MIN_DIGIT_PROBABILITY, _CONFIDENT_DIGIT_PROBABILITY = 0.12, 0.5
_HIDDEN_DIGIT_LOG_ODDS = -1.0  # for a digit inferred only from a gap


@dataclass(frozen=True)
class _DigitPredictions:
    """Arrays with one row per strip column or, after merging, per digit."""

    centers: FloatArray  # in photo pixels
    heights: FloatArray  # in photo pixels
    probabilities: FloatArray
    class_probabilities: FloatArray
    decimal_log_odds: FloatArray
    positions: FloatArray

    @property
    def confident_mask(self) -> np.ndarray:
        return self.probabilities > _CONFIDENT_DIGIT_PROBABILITY

    def get_class_probability(self, *classes: DigitClass) -> float:
        """Return the total probability of `classes`, averaged over the rows by their digit probability."""
        return (
            float(np.average(self.class_probabilities[:, classes].sum(axis=1), weights=self.probabilities))
            if len(self.probabilities)
            else 0
        )


class CounterReader(InferenceModel):
    """Reader of drum counters and LCDs."""

    def __init__(self, weights: Path, device_config: DeviceConfig, text_reader: TextReader) -> None:
        super().__init__(CounterNetwork(), weights, device_config)
        self._text_reader = text_reader

    def read_counter(self, image: ImageArray, frame: Frame, length: float) -> Counter | None:
        """Return the counter in `frame`, or None if fewer than MIN_DIGITS digits are detected with confidence.

        `frame` is approximate and may be upside down. `length` is in digit pitches.
        """
        for _ in range(2):
            orientations = [frame, frame.make_subframe(angle=math.pi)]
            by_orientation = [
                _merge_columns([view], orientation)
                for view, orientation in zip(
                    self._predict_columns(image, orientations, length + 2), orientations, strict=True
                )
            ]
            log_odds = (
                _score_upright(by_orientation[0])
                - _score_upright(by_orientation[1])
                + _UPRIGHT_LOG_ODDS * math.cos(frame.angle)
            )
            predictions, initial_frame = by_orientation[log_odds < 0], orientations[log_odds < 0]
            if predictions.confident_mask.sum() < MIN_DIGITS:
                return None
            frame, length = _fit_frame(predictions, initial_frame)
            if abs(math.log(frame.size / initial_frame.size)) < 0.12 and abs(log_odds) > 4:
                break
        views = self._predict_columns(
            image, [frame.make_subframe((x, y), width, height) for x, y, width, height in _FINAL_AUGMENTATIONS], length
        )
        predictions = _merge_columns(views, frame)
        if predictions.confident_mask.sum() < MIN_DIGITS:
            return None
        frame, length = _fit_frame(predictions, frame)
        is_lcd, digits = (
            predictions.get_class_probability(DigitClass.LCD) > predictions.get_class_probability(DigitClass.DRUM),
            _build_digits(predictions, frame),
        )
        if is_lcd:
            digits = self._refine_decimal_point(image, frame, length, digits)
            digits = fuse_ocr_result(
                digits,
                recognize_text(self._text_reader.read_line, image, frame.make_subframe(width=length), margin=0.13),
            )
        return Counter(
            style="lcd" if is_lcd else "drum",
            digits=digits,
            genuine=1 - predictions.get_class_probability(DigitClass.PRINT),
            right_way=expit(abs(log_odds)),
        )

    def count_legible_digits(self, image: ImageArray, frames: list[Frame], length: float) -> list[float]:
        """Return the approximate number of legible digits in each frame, from one forward pass."""
        views = self._predict_columns(image, frames, length)
        scores = (
            view.probabilities
            * compute_legibility(view.positions) ** 2
            * (1 - view.class_probabilities[:, DigitClass.PRINT])
            for view in views
        )
        return [float(score.sum()) for score in scores]

    def _refine_decimal_point(self, image: ImageArray, frame: Frame, length: float, digits: list[Digit]) -> list[Digit]:
        """Return `digits` with decimal log-odds that include the evidence of a zoomed crop."""
        zoomed_frame = frame.make_subframe((0, ZOOM_OFFSET_Y), 1 / ZOOM_FACTOR, 1 / ZOOM_FACTOR)
        size = _compute_strip_size((length + 1) * ZOOM_FACTOR)
        log_odds = self.run([zoomed_frame.crop_image(image, DIGIT_PX, size)]).decimal[0, 0].cpu().numpy()
        xs = zoomed_frame.to_local([digit.frame.center for digit in digits])[:, 0]
        zoomed_log_odds = np.interp(xs, _compute_column_xs(size), log_odds).tolist()
        return [
            digit.model_copy(update={"decimal": 0.4 * digit.decimal + extra_log_odds})
            for digit, extra_log_odds in zip(digits, zoomed_log_odds, strict=True)
        ]

    def _predict_columns(self, image: ImageArray, frames: list[Frame], length: float) -> list[_DigitPredictions]:
        """Run the model on a strip cropped at each frame, and return per-column predictions for each."""
        size = _compute_strip_size(min(max(length, 6), MAX_DIGITS + 2) + 2 * _MARGIN)
        outputs = self.run([frame.crop_image(image, DIGIT_PX, size) for frame in frames])
        xs, views = _compute_column_xs(size), []
        for frame, *arrays in zip(frames, *(output.mT.cpu().numpy() for output in outputs), strict=True):
            digit, geometry, class_logits, decimal, position = arrays
            centers = frame.to_image(np.column_stack([xs + geometry[:, 0], geometry[:, 1]]))
            heights = np.exp(geometry[:, 2]) * math.hypot(*frame.down)
            views.append(
                _DigitPredictions(
                    centers, heights, expit(digit[:, 0]), softmax(class_logits, 1), decimal[:, 0], softmax(position, 1)
                )
            )
        return views


def _compute_strip_size(pitches: float) -> tuple[int, int]:
    """Return the (width, height) in pixels of a strip that is at least `pitches` digits long."""
    return math.ceil(pitches * DIGIT_PX[0] / COLUMNS_MULTIPLE) * COLUMNS_MULTIPLE, ROWS


def _compute_column_xs(size: tuple[int, int]) -> FloatArray:
    """Return each output column's x, in pitches from the strip's center."""
    return Frame.from_matrix(build_crop_matrix(DIGIT_PX, size)).to_image(
        [(x + (STRIDE - 1) / 2, 0) for x in range(0, size[0], STRIDE)]
    )[:, 0]


def _merge_columns(views: list[_DigitPredictions], frame: Frame) -> _DigitPredictions:
    """Cluster the columns of all `views` by x, and return one prediction per digit, left to right."""
    merged = _DigitPredictions(
        *(np.concatenate(parts) for parts in zip(*(vars(view).values() for view in views), strict=True))
    )
    xs, remaining, groups = frame.to_local(merged.centers)[:, 0], merged.probabilities > _MIN_DIGIT_PROBABILITY / 3, []
    while remaining.any():
        peak_x = xs[(merged.probabilities * remaining).argmax()]
        groups.append(remaining & (np.abs(xs - peak_x) < 0.35))
        remaining &= np.abs(xs - peak_x) > 0.62
    membership = np.array(sorted(groups, key=lambda group: xs[group].mean())).reshape(-1, len(xs))
    probabilities = (
        (membership * merged.probabilities)
        .reshape(len(membership), len(views), len(xs) // len(views))
        .max(axis=2)
        .mean(axis=1)
    )
    weights = membership[probabilities > _MIN_DIGIT_PROBABILITY] * merged.probabilities**2
    weights /= weights.sum(axis=1, keepdims=True)
    positions = np.exp(log_softmax(weights @ np.log(merged.positions + 1e-9), axis=1))
    return _DigitPredictions(
        weights @ merged.centers,
        weights @ merged.heights,
        probabilities[probabilities > _MIN_DIGIT_PROBABILITY],
        weights @ merged.class_probabilities,
        weights @ merged.decimal_log_odds,
        positions,
    )


def _score_upright(predictions: _DigitPredictions) -> float:
    """Return half the log-odds that the digits are upright."""
    upright = predictions.get_class_probability(DigitClass.DRUM, DigitClass.LCD) + 1e-3
    return 0.5 * math.log(upright / (predictions.get_class_probability(DigitClass.UPSIDE_DOWN) + 1e-3))


def _fit_frame(predictions: _DigitPredictions, initial_frame: Frame) -> tuple[Frame, float]:
    """Return a frame fitted to the confident digits, and the row's length in that frame's pitches."""
    x, y = initial_frame.to_local(predictions.centers[predictions.confident_mask]).T
    slope, intercept = np.polyfit(x, y, 1)
    center_x, pitch = (x[0] + x[-1]) / 2, float(np.quantile(np.diff(x), 0.4).clip(0.6, 1.6))
    previous_center, center = initial_frame.to_image(
        [(center_x - pitch, slope * (center_x - pitch) + intercept), (center_x, slope * center_x + intercept)]
    )
    (right_x, right_y), height = (
        center - previous_center,
        float(np.median(predictions.heights[predictions.confident_mask])),
    )
    frame = Frame.from_size((center[0], center[1]), 1, 1)
    return frame.make_subframe((0, 0), math.hypot(right_x, right_y), height, math.atan2(right_y, right_x)), np.ptp(
        x
    ) / pitch + 1


def _build_digits(predictions: _DigitPredictions, frame: Frame) -> list[Digit]:
    """Return at most MAX_DIGITS digits, filling gaps with unknown digits that glare or dirt hides."""
    digits, centers = list[Digit](), frame.to_local(predictions.centers)
    for index, (x, y) in enumerate(centers.tolist()):
        gap = x - centers[index - 1, 0] if index else 0
        for step in range(1, round(gap - 0.2)):
            hidden = frame.make_subframe((x - gap + step * gap / round(gap - 0.2), y))
            digits.append(
                Digit(
                    frame=hidden,
                    positions=[1 / POSITION_BINS] * POSITION_BINS,
                    present=_HIDDEN_DIGIT_LOG_ODDS,
                    decimal=0,
                )
            )
        digits.append(
            Digit(
                frame=frame.make_subframe((x, y)),
                positions=predictions.positions[index].round(5).tolist(),
                present=logit(predictions.probabilities[index].clip(max=0.9999)),
                decimal=predictions.decimal_log_odds[index],
            )
        )
    excess_count = max(len(digits) - MAX_DIGITS, 0)
    return digits[excess_count // 2 :][:MAX_DIGITS]
