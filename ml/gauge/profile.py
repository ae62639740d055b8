"""The reader model's per-row outputs along a staff, converted to image pixels and probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.special import expit, softmax

from ml.arrays import FloatArray, ImageArray
from ml.gauge.reader_network import ROW_STEP, ROWS_MULTIPLE, TENTH_ROWS, ReaderNetwork, RowOutputs, Zone
from ml.gauge.strip import BAND_COLUMNS, COLUMNS, Axis, Strip
from ml.geometry import apply_homography
from ml.runtime.model_loading import DeviceConfig
from ml.runtime.weights import InferenceModel

MAX_STRIP_ROWS = 768
MIN_BOTTOM_MARGIN_PX = 4  # a line closer to the photo's bottom edge is indistinguishable from that edge


@dataclass(frozen=True)
class Profile:
    """Per-row predictions for one strip. Each array's first axis runs down the staff."""

    centers: FloatArray  # (rows, 2): x and y of the graduated band's center
    widths: FloatArray
    tenth_px: FloatArray
    on_scale: FloatArray
    phase: np.ndarray  # complex: the angle is the position within a tenth, the magnitude is the confidence
    style_probabilities: FloatArray
    numeral_probabilities: FloatArray
    digit_probabilities: FloatArray  # (rows, 3, 11): the tenths, ones and tens digits
    waterline_points: FloatArray  # (strip rows, 2): x and y, at ROW_STEP times the resolution of the other arrays
    waterline_probabilities: FloatArray  # (strip rows, 2): water and ground; 1 minus the sum is for neither

    def apply_homography(self, homography: FloatArray) -> Profile:
        """Return a copy with the points transformed by `homography`. Sizes are unchanged."""
        return replace(
            self,
            centers=apply_homography(homography, self.centers),
            waterline_points=apply_homography(homography, self.waterline_points),
        )


class StaffReader(InferenceModel):
    """Inference wrapper for the model that reads rectified staff strips."""

    def __init__(self, weights: Path, device_config: DeviceConfig) -> None:
        super().__init__(ReaderNetwork(), weights, device_config)

    def predict_profiles(self, image: ImageArray, axes: Sequence[Axis], target_row_count: float) -> list[Profile]:
        """Return one profile per axis, from a rectified strip of about `target_row_count` rows."""
        row_count = (
            int(np.clip(round(target_row_count / ROWS_MULTIPLE), 4, MAX_STRIP_ROWS // ROWS_MULTIPLE)) * ROWS_MULTIPLE
        )
        strips = [Strip(axis, row_count) for axis in axes]
        outputs = self.run([strip.extract_image(image) for strip in strips])
        return [
            _decode_profile(strip, RowOutputs(*(output[index].T.cpu() for output in outputs)), len(image))
            for index, strip in enumerate(strips)
        ]


def _decode_profile(strip: Strip, outputs: RowOutputs, photo_height: int) -> Profile:
    """Convert one strip's raw outputs, each (rows, channels), to a profile in image pixels."""
    phase, log_tenth, band, zone, style, numeral, digits, waterline_logits = (
        output.numpy().astype(float) for output in outputs
    )
    rows = (np.arange(len(zone)) + 0.5) * ROW_STEP
    row_px = np.hypot(*(strip.to_image_points(rows + 0.5) - strip.to_image_points(rows - 0.5)).T)
    column_px = np.hypot(*(strip.to_image_points(rows, COLUMNS / 2 + 1) - strip.to_image_points(rows)).T)
    waterline_points = strip.to_image_points(np.arange(strip.row_count) + 0.5)
    waterline_logits[waterline_points[:, 1] > photo_height - MIN_BOTTOM_MARGIN_PX] = -np.inf
    return Profile(
        centers=strip.to_image_points(rows, COLUMNS / 2 + band[:, 0] * BAND_COLUMNS),
        widths=np.exp(band[:, 1].clip(-1.5, 1.5)) * BAND_COLUMNS * column_px,
        tenth_px=np.exp(log_tenth[:, 0].clip(-2, 2)) * TENTH_ROWS * row_px,
        on_scale=softmax(zone, axis=1)[:, Zone.SCALE],
        phase=phase[:, 0] + 1j * phase[:, 1],
        style_probabilities=softmax(style, axis=1),
        numeral_probabilities=expit(numeral[:, 0]),
        digit_probabilities=softmax(digits.reshape(len(rows), 3, -1), axis=2),
        waterline_points=waterline_points,
        waterline_probabilities=softmax(np.append(waterline_logits, 0))[:-1].reshape(-1, 2),
    )
