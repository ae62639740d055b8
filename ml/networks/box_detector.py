"""A center-based YOLO box detector, for fish or for the object classes that a site was trained on."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ml.arrays import FloatArray, ImageArray
from ml.geometry import Box, resize_image
from ml.networks.box_detector_metadata import BoxDetection, BoxDetectorMetadata
from ml.networks.yolo import ResnetYolo
from ml.runtime.model_loading import DeviceConfig
from ml.runtime.weights import InferenceModel

STRIDE = 8
OBJECT_SIZE_RANGE_PX = (18, 60)  # longer box sides seen in training; larger objects are detected in a downscaled image
TYPICAL_OBJECT_SIZE_PX = 28

_SIZE_MULTIPLE = 16
_PYRAMID_SCALE_FACTOR = 2.4
_MIN_DOWNSCALED_OBJECT_SIZE_PX = 22  # smaller objects are detected better at the previous pyramid level
_IMAGE_SIZE_RANGE_PX = (48, 1600)
_MIN_PROBABILITY = 0.2
_MERGE_IOU_THRESHOLD = 0.4  # intersection over union
_MAX_CANDIDATES = 2000
_HEAD = [
    [-1, 1, "Conv", [96, 1]],
    [-1, 1, "nn.Upsample", [None, 2, "nearest"]],
    [[-1, 1], 1, "Concat", [1]],
    [-1, 1, "Conv", [64, 1]],
    [-1, 1, "Conv", [96, 3]],
    [[-1], 1, "Detect", ["nc"]],
]


class BoxDetectorNetwork(ResnetYolo):
    """A ResNet backbone with a single-scale detection head of stride STRIDE."""

    def __init__(self, classes: int) -> None:
        super().__init__(classes, _HEAD)

    def forward(self, images: Tensor) -> Tensor:
        """Return (N, 4 + classes, rows, columns) predictions for uint8 (N, H, W, 3) `images`.

        The channels are the offset to the box center in cells, log(size / TYPICAL_OBJECT_SIZE_PX), and class logits.
        """
        raw = self.compute_raw_outputs(images)
        cells = torch.cat([raw["boxes"].float() - 2, raw["scores"].float()], dim=1)
        return cells.view(*cells.shape[:2], images.shape[1] // STRIDE, -1)


class BoxDetector(InferenceModel):
    """A trained box detector that runs on an image pyramid."""

    def __init__(self, weights: Path, device_config: DeviceConfig) -> None:
        self.metadata = BoxDetectorMetadata.from_weights_file(weights)
        super().__init__(BoxDetectorNetwork(len(self.metadata.names)), weights, device_config)

    def detect_boxes(
        self, image: ImageArray, smallest_px: float | None = None, largest_px: float | None = None
    ) -> list[BoxDetection]:
        """Return the detections in `image`, most probable first. The size arguments bound the objects' longer side."""
        image_size, level_candidates = max(image.shape[:2]), list[FloatArray]()
        level_size = float(
            np.clip(
                image_size * OBJECT_SIZE_RANGE_PX[0] / (smallest_px or self.metadata.smallest * image_size),
                *_IMAGE_SIZE_RANGE_PX,
            )
        )
        while level_size >= _IMAGE_SIZE_RANGE_PX[0]:
            level_candidates.append(
                self._predict_candidates(
                    image, level_size / image_size, _MIN_DOWNSCALED_OBJECT_SIZE_PX if level_candidates else 0
                )
            )
            level_size = (
                level_size / _PYRAMID_SCALE_FACTOR
                if (largest_px or image_size) * level_size / image_size > OBJECT_SIZE_RANGE_PX[1]
                else 0
            )
        candidates = np.concatenate(level_candidates)
        return self._merge_candidates(candidates[np.argsort(-candidates[:, 4:].max(axis=1))[:_MAX_CANDIDATES]])

    def _predict_candidates(self, image: ImageArray, zoom: float, min_size_px: float) -> FloatArray:
        """Run the model on `image` scaled by `zoom`.

        Return rows of (x0, y0, x1, y1, *class probabilities), unscaled.
        """
        width, height = (max(round(side * zoom), 1) for side in image.shape[1::-1])
        padding = ((0, -height % _SIZE_MULTIPLE), (0, -width % _SIZE_MULTIPLE), (0, 0))
        cells = self.run([np.pad(resize_image(image, width, height), padding, "edge")])[0].cpu()
        box_outputs, probabilities = cells[:4].numpy(), cells[4:].sigmoid().numpy()
        rows, columns = np.nonzero(
            (probabilities.max(axis=0) > _MIN_PROBABILITY)
            & (np.exp(box_outputs[2:].max(axis=0)) * TYPICAL_OBJECT_SIZE_PX > min_size_px)
        )
        offsets, sizes = np.split(box_outputs[:, rows, columns].T, 2, axis=1)
        centers, half_sizes = (
            (np.column_stack([columns, rows]) + offsets + 0.5) * STRIDE,
            np.exp(sizes) * TYPICAL_OBJECT_SIZE_PX / 2,
        )
        scale_to_input = np.tile(np.divide(image.shape[1::-1], (width, height)), 2)
        return np.column_stack(
            [
                np.hstack([centers - half_sizes, centers + half_sizes]) * scale_to_input,
                probabilities[:, rows, columns].T,
            ]
        )

    def _merge_candidates(self, candidates: FloatArray) -> list[BoxDetection]:
        """Merge overlapping `candidates`, sorted by descending probability, into weighted-average detections."""
        boxes = [Box(*row) for row in candidates[:, :4].tolist()]
        remaining = list(range(len(candidates)))
        detections = list[BoxDetection]()
        while remaining:
            best_box = boxes[remaining[0]]
            cluster = [
                remaining[0],
                *(index for index in remaining[1:] if boxes[index].compute_iou(best_box) > _MERGE_IOU_THRESHOLD),
            ]
            remaining, probabilities = sorted(set(remaining) - set(cluster)), candidates[cluster, 4:]
            box = Box(*np.average(candidates[cluster, :4], 0, probabilities.max(axis=1) ** 3).tolist())
            # Halves the score of a single-cell detection, often a false positive.
            probability = float(probabilities.max(axis=1)[:2].sum() / 2)
            name = self.metadata.names[int(probabilities.sum(axis=0).argmax())]
            if not any(
                detection.name == name and _are_nested(detection.box, box)
                for detection in detections
                if detection.probability >= probability
            ):
                detections.append(BoxDetection(name, box, probability))
        return sorted(detections, key=lambda detection: -detection.probability)


def _are_nested(first: Box, second: Box) -> bool:
    """Return whether either box is almost entirely inside the other, as a part or a group of objects is."""
    return max(first.compute_fraction_inside(second), second.compute_fraction_inside(first)) > 0.85
