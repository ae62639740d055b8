"""Detect counters, dials and blank displays with YOLO on an image pyramid."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ml.affine_frame import Frame, build_crop_matrix
from ml.arrays import FloatArray, ImageArray
from ml.geometry import resize_image
from ml.meter.detector_network import REFERENCE_SIZE_PX, SIZE_MULTIPLE, STRIDE, MeterDetectorNetwork, MeterPart
from ml.runtime.model_loading import DeviceConfig
from ml.runtime.weights import InferenceModel

MIN_PROBABILITY = 0.04  # low, because a reader verifies each detection
_PYRAMID_FACTOR = 2.3  # size ratio between consecutive levels
_MIN_SIZE_PX = 70
_MAX_DETECTIONS = 12  # per part
_MIN_DIGITS = 3


@dataclass(frozen=True)
class PartDetection:
    """A detected meter part, with its frame in image pixels."""

    part: MeterPart
    frame: Frame
    probability: float
    length: float = 1  # of a counter, in pitches


class MeterDetector(InferenceModel):
    """Multi-scale detector of meter parts."""

    def __init__(self, weights: Path, device_config: DeviceConfig) -> None:
        super().__init__(MeterDetectorNetwork(), weights, device_config)

    def detect_parts(self, image: ImageArray, size_px: int, level_count: int = 3) -> list[PartDetection]:
        """Return detections in descending probability. The largest pyramid level's longer side is `size_px`."""
        size, level_image, cells = np.array(image.shape[1::-1]), image, []
        for level_size in (size_px / _PYRAMID_FACTOR**level for level in range(level_count)):
            if level_size >= _MIN_SIZE_PX:
                level_image = resize_image(
                    level_image, *np.rint(size * level_size / size.max()).clip(1).astype(int).tolist()
                )
                cells.append(self._predict_cells(level_image, (int(size[0]), int(size[1]))))
        all_cells = np.concatenate(cells)
        detections = [
            detection
            for part in MeterPart
            for detection in _cluster_cells(part, all_cells[:, part], all_cells[:, len(MeterPart) :])
        ]
        return sorted(detections, key=lambda detection: -detection.probability)

    def _predict_cells(self, level_image: ImageArray, photo_size: tuple[int, int]) -> FloatArray:
        """Return one row per cell above MIN_PROBABILITY.

        A row holds the part probabilities, then x, y, width and height in photo pixels, then the angle vector.
        """
        height, width = level_image.shape[:2]
        padded = np.pad(level_image, ((0, -height % SIZE_MULTIPLE), (0, -width % SIZE_MULTIPLE), (0, 0)), "edge")
        cells = self.run([padded])[0].cpu()
        probabilities, geometries = cells[: len(MeterPart)].sigmoid().numpy(), cells[len(MeterPart) :].numpy()
        rows, columns = np.nonzero(probabilities.max(axis=0) > MIN_PROBABILITY)
        offsets, sizes, angles = np.split(geometries[:, rows, columns].T, 3, axis=1)
        to_photo = Frame.from_matrix(
            np.linalg.inv(build_crop_matrix(photo_size, photo_size))
            @ build_crop_matrix((width, height), (width, height))
        )
        centers = to_photo.to_image((np.column_stack([columns, rows]) + offsets + 0.5) * STRIDE - 0.5)
        return np.column_stack(
            [probabilities[:, rows, columns].T, centers, np.exp(sizes) * REFERENCE_SIZE_PX * to_photo.size, angles]
        )


def _cluster_cells(part: MeterPart, probabilities: FloatArray, geometries: FloatArray) -> list[PartDetection]:
    """Greedily merge the cells that predict the same object, and return the detections of `part`."""
    remaining, detections = probabilities > MIN_PROBABILITY, list[PartDetection]()
    while remaining.any() and len(detections) < _MAX_DETECTIONS:
        seed = int((probabilities * remaining).argmax())
        frame = _decode_frame(part, geometries[seed])
        axial, lateral = frame.to_local(geometries[:, :2]).T
        similar = remaining & (np.abs(np.log(geometries[:, 2] / geometries[seed, 2])) < 0.5)
        if part is MeterPart.COUNTER:
            similar &= (np.abs(lateral) < 0.5 + 0.08 * np.abs(axial)) & (geometries[:, 4:] @ geometries[seed, 4:] > 0)
            members = similar & _find_contiguous(axial, similar)
        else:
            members = similar & (np.hypot(axial, lateral) < 0.5)
        members[seed] = True
        remaining &= ~members
        weights = probabilities[members] ** 2
        frame = _decode_frame(part, np.average(geometries[members], 0, weights))
        probability = float(np.sort(probabilities[members])[-3:].sum() / 3)
        if part is MeterPart.COUNTER:
            axial = frame.to_local(geometries[members & (probabilities > 0.25 * probabilities[seed]), :2])[:, 0]
            length, frame = float(np.ptp(axial)) + 1, frame.make_subframe((float(axial.min() + axial.max()) / 2, 0))
            detections.append(PartDetection(part, frame, probability * min(length / _MIN_DIGITS, 1), length))
        else:
            detections.append(PartDetection(part, frame, probability))
    return detections


def _find_contiguous(axial: FloatArray, mask: np.ndarray) -> np.ndarray:
    """Return a mask of the positions connected to zero by steps of at most two pitches through `axial[mask]`."""
    ordered = np.sort(np.append(axial[mask], 0))
    breaks = ordered[:-1][np.diff(ordered) > 2] + 1
    return np.asarray(np.searchsorted(breaks, axial) == np.searchsorted(breaks, 0))


def _decode_frame(part: MeterPart, geometry: FloatArray) -> Frame:
    """Convert (x, y, width, height, cos, sin) to the frame of a rectangle or, for a dial, an ellipse."""
    x, y, width, height, cos, sin = geometry.tolist()
    angle, origin = math.atan2(sin, cos) / 2, Frame.from_size((x, y), 1, 1)
    if part in (MeterPart.COUNTER, MeterPart.BLANK):
        return origin.make_subframe(width=width, height=height, angle=angle)
    radius, stretch = math.sqrt(width * height), math.exp(math.hypot(cos, sin) / 2)
    return origin.make_subframe(width=radius * stretch, height=radius / stretch, angle=angle).make_subframe(
        angle=-angle
    )
