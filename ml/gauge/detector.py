"""Staff detection: a YOLO model detects square staff segments, which are linked into staff axes."""

from pathlib import Path

import cv2
import numpy as np
import torch
from scipy.sparse.csgraph import connected_components

from ml.arrays import FloatArray, ImageArray
from ml.gauge.detector_network import INPUT_SIZE_MULTIPLE, STRIDE, StaffDetectorNetwork
from ml.gauge.strip import Axis
from ml.geometry import resize_image
from ml.runtime.model_loading import DeviceConfig
from ml.runtime.weights import InferenceModel

MIN_SEGMENT_PROBABILITY = 0.12  # low, because the reader verifies each candidate
MIN_CHAIN_SCORE = 1.2  # the sum of a chain's segment probabilities
_MAX_SEGMENT_COUNT = 900


class StaffDetector(InferenceModel):
    """Detector of candidate staff axes."""

    def __init__(self, weights: Path, device_config: DeviceConfig) -> None:
        super().__init__(StaffDetectorNetwork(), weights, device_config)

    def detect_staffs(self, image: ImageArray, size_px: int) -> list[tuple[float, Axis]]:
        """Return (score, axis in `image` pixels) for each candidate staff, highest score first.

        Detection runs on a copy whose longer side is `size_px`.
        """
        height, width = image.shape[:2]
        size = np.maximum(np.rint(np.array([width, height]) * size_px / max(height, width)), 1).astype(int)
        segments = self._detect_segments(resize_image(image, *size.tolist()))
        candidates = [(float(chain[:, 3].sum()), chain) for chain in _link_segments(segments)]
        candidates = sorted(
            (candidate for candidate in candidates if candidate[0] > MIN_CHAIN_SCORE),
            key=lambda candidate: -candidate[0],
        )
        to_photo = np.diag([width / size[0], height / size[1], 1])
        return [
            (score, Axis.fit_to_samples(chain[:, :2], chain[:, 2], chain[:, 3] ** 2).apply_homography(to_photo))
            for score, chain in candidates
        ]

    def _detect_segments(self, image: ImageArray) -> FloatArray:
        """Return an (N, 4) array of x, y, width (all in pixels) and probability, most probable first."""
        bottom, right = (-length % INPUT_SIZE_MULTIPLE for length in image.shape[:2])
        padded = cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_REPLICATE)
        cells = self.run([np.asarray(padded, np.uint8)])[0]
        probability, dx, dy, width = torch.cat([cells[:1].sigmoid(), cells[1:]]).cpu().numpy()
        rows, columns = np.nonzero((probability > MIN_SEGMENT_PROBABILITY) & (width > 3))
        indices = np.s_[rows, columns]
        segments = np.column_stack(
            [
                (columns + 0.5) * STRIDE + dx[indices],
                (rows + 0.5) * STRIDE + dy[indices],
                width[indices],
                probability[indices],
            ]
        )
        return segments[np.argsort(-segments[:, 3])[:_MAX_SEGMENT_COUNT]]


def _link_segments(segments: FloatArray) -> list[FloatArray]:
    """Group vertically adjacent segments of similar width, and return one (N, 4) array per group."""
    dx, dy, width_difference = (np.abs(values[:, None] - values) for values in segments[:, :3].T)
    size = np.minimum(segments[:, 2, None], segments[:, 2])
    linked = (
        (dx < 0.3 * size + 0.25 * np.minimum(dy, size))
        & (dy < 1.5 * size + 2 * STRIDE)
        & (width_difference < 0.4 * size)
    )
    count, labels = connected_components(linked, directed=False)
    return [segments[labels == label] for label in range(count)]
