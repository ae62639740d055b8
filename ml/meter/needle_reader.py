"""Read a needle gauge: refine its frame, locate its needle and run OCR on each numeral."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import expit, softmax

from ml.affine_frame import Frame, angle_to_vector, vector_to_angle
from ml.arrays import FloatArray, ImageArray, wrap_to_period
from ml.meter.needle_network import CELL_ANGLES, CELL_RADII, COLUMNS, NeedleNetwork, column_to_angle, unroll_dial
from ml.meter.ocr import get_text_frame, recognize_text
from ml.meter.schema import NeedleGauge, Numeral
from ml.meter.strip_network import STRIDE
from ml.networks.ocr import TextReader
from ml.runtime.model_loading import DeviceConfig
from ml.runtime.weights import InferenceModel

_PADDING_CELLS = 4  # cells that are repeated at each end of a strip
_MIN_SPAN_REVOLUTIONS = 0.15
_MIN_NUMERAL_PROBABILITY = 0.2
_MAX_NUMERALS = 20
_NEEDLE_COLUMNS = 4  # on each side of the peak


class _DialPrediction(NamedTuple):
    """Model outputs around a dial: needle and graduation probabilities, graduation radii and numeral maps."""

    needle: FloatArray
    graduated: FloatArray
    radii: FloatArray
    numerals: FloatArray


class NeedleReader(InferenceModel):
    """Reader of needle gauges."""

    def __init__(self, weights: Path, device_config: DeviceConfig, text_reader: TextReader) -> None:
        super().__init__(NeedleNetwork(), weights, device_config)
        self._text_reader = text_reader

    def read_gauge(self, image: ImageArray, dial: Frame) -> NeedleGauge | None:
        """Return the gauge at the approximate frame `dial`, or None if too little of it is graduated."""
        for _ in range(2):
            prediction = self._predict_dial(image, dial)
            if prediction.graduated.mean() < _MIN_SPAN_REVOLUTIONS:
                return None
            dial = _refine_frame(dial, prediction)
        prediction = self._predict_dial(image, dial)
        graduated = CELL_ANGLES[prediction.graduated > 0.5]
        if len(graduated) < _MIN_SPAN_REVOLUTIONS * len(CELL_ANGLES):
            return None
        peak = uniform_filter1d(prediction.needle, 3, mode="wrap").argmax()
        peak_columns = np.arange(peak - _NEEDLE_COLUMNS, peak + _NEEDLE_COLUMNS + 1)
        probabilities, span = prediction.needle[peak_columns % COLUMNS], (graduated[0], graduated[-1])
        return NeedleGauge(
            frame=dial,
            needle=float(column_to_angle(np.average(peak_columns, weights=probabilities**2))),
            needle_chance=probabilities.sum(),
            span=span,
            numerals=self._read_numerals(image, dial, get_text_frame(dial, span), prediction),
        )

    def _predict_dial(self, image: ImageArray, dial: Frame) -> _DialPrediction:
        """Run the model on the unrolled dial, padded circularly, and return the outputs without the padding."""
        padding_px = _PADDING_CELLS * STRIDE
        outputs = self.run([np.pad(unroll_dial(image, dial), ((0, 0), (padding_px, padding_px), (0, 0)), "wrap")])
        needle, scale, numerals = (output[0].cpu().numpy() for output in outputs)
        graduated, radii = scale[:, _PADDING_CELLS:-_PADDING_CELLS]
        return _DialPrediction(
            softmax(needle[padding_px:-padding_px]),
            expit(graduated),
            1 + radii,
            numerals[..., _PADDING_CELLS:-_PADDING_CELLS],
        )

    def _read_numerals(
        self, image: ImageArray, dial: Frame, text_frame: Frame, prediction: _DialPrediction
    ) -> list[Numeral]:
        """Cluster the numeral cells, and return each cluster's OCR text, tick angle and radius."""
        rows, columns = np.nonzero(expit(prediction.numerals[0]) > _MIN_NUMERAL_PROBABILITY)
        logits, x, y, tick, width, height, along_rim = prediction.numerals[:, rows, columns]
        cell_angle, cell_radii = CELL_ANGLES[1] - CELL_ANGLES[0], CELL_RADII[1] - CELL_RADII[0]
        centers = angle_to_vector(CELL_ANGLES[columns] + x * cell_angle) * (CELL_RADII[rows] + y * cell_radii)[:, None]
        candidates = np.column_stack([centers, CELL_ANGLES[columns] + tick * cell_angle, width, height, along_rim])
        weights, numerals = expit(logits), list[Numeral]()
        while weights.any() and len(numerals) < _MAX_NUMERALS:
            members = np.linalg.norm(centers - centers[weights.argmax()], axis=1) < 0.1
            x, y, tick, width, height, along_rim = np.average(candidates[members], 0, weights[members]).tolist()
            weights[members] = 0
            center, size = text_frame.to_local(dial.to_image((x, y))), (math.exp(width) / 10, math.exp(height) / 10)
            angle = 2 * math.pi * float(vector_to_angle(center)) * (along_rim > 0)
            text_region = recognize_text(
                self._text_reader.read_number,
                image,
                text_frame.make_subframe((center[0], center[1]), *size, angle),
                margin=0.3,
            )
            numerals.append(Numeral(**dict(text_region), tick=float(wrap_to_period(tick)), radius=math.hypot(x, y)))
        return numerals


def _refine_frame(dial: Frame, prediction: _DialPrediction) -> Frame:
    """Return `dial` fitted to the graduations' ellipse, and rotated to put the middle of the scale at the top."""
    (x, y), weights = angle_to_vector(CELL_ANGLES).T, prediction.graduated
    terms = np.column_stack([np.ones_like(x), x, y, x * x - y * y, 2 * x * y])
    # A short arc barely constrains an ellipse, so the fit is regularized toward the current frame.
    normal = terms.T * weights @ terms + np.diag([0.3, 0.5, 0.5, 2, 2])
    size, dx, dy, stretch, skew = np.linalg.solve(normal, terms.T * weights @ (prediction.radii - 1))
    fitted = Frame((dx, dy), (1 + size + stretch, skew), (skew, 1 + size - stretch)).transform(dial.matrix)
    return fitted.make_subframe(angle=2 * math.pi * float(vector_to_angle(weights @ angle_to_vector(CELL_ANGLES))))
