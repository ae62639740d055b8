"""Detects a vessel, then traces its rim, liquid and base lines in magnified crops."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ml.arrays import FloatArray
from ml.geometry import Box, get_image_box, resize_image
from ml.media.image import Photo
from ml.optics.lens import Lens
from ml.optics.plane_map import PlaneMap, build_rectangle
from ml.overlay import round_points
from ml.runtime.model_loading import DeviceConfig
from ml.runtime.weights import InferenceModel
from ml.tank.level_network import BASE, INPUT_SIZE_PX, LIQUID, MARGIN, RIM, STRIDE, LevelNetwork
from ml.tank.schema import Level

_PADDING = MARGIN / (1 - 2 * MARGIN)  # of the vessel's size
# Each test-time crop's (top, bottom) factors on _PADDING. Every second crop is mirrored.
_CROP_MARGINS = ((1, 1), (0.7, 1.3), (1.3, 0.7), (0.8, 0.8))
_PEAK_ROWS = 3
_MIN_VESSEL_CELLS = 8
_MIN_PROBABILITY = 0.3
_LINE_TOLERANCE = 0.02  # of the vessel's height
_LEVEL_TOLERANCE = 0.06
_MAX_CORNER_OFFSET = 0.04
_BORDER_FRACTION = 0.004  # of the photo's height


@dataclass(frozen=True)
class VesselDetection:
    vessel: Box | None = None
    level: Level | None = None
    cut_off: bool = False


class LevelDetector(InferenceModel):
    """Runs LevelNetwork to locate a vessel and trace its rim, liquid and base lines."""

    def __init__(self, weights: Path, device_config: DeviceConfig) -> None:
        super().__init__(LevelNetwork(), weights, device_config)

    def detect_in_photo(self, photo: Photo, prior_box: Box | None = None) -> VesselDetection:
        """Return the vessel and its level, searching the whole photo or around `prior_box`, in original pixels."""
        image_box = Box(0, 0, photo.header.width, photo.header.height)
        box = (
            prior_box.expand_by(1.1)
            if prior_box
            else self._locate_vessel(photo, image_box) or self._locate_vessel(photo, image_box.expand_by(0.5))
        )
        for _ in range(2):
            box = box and self._locate_vessel(photo, box.expand_by(1 + 2.4 * _PADDING))
        if box is None or not (box := box.clip_to(image_box)).area:
            return VesselDetection()
        level, has_rim_and_base = self._trace_level(photo, _map_box_to_unit_square(photo, box), is_flat=False)
        edge_rows = np.array(level.rim + level.foot)[:, 1] / image_box.height if level else np.array([0.5])
        cut_off = not has_rim_and_base or bool(np.mean(np.abs(edge_rows - 0.5) > 0.5 - _BORDER_FRACTION) > 0.3)
        return VesselDetection(box, None if cut_off else level, cut_off)

    def detect_on_wall(self, photo: Photo, wall: PlaneMap, *, is_flat: bool) -> VesselDetection:
        """Return the level on the site's `wall`. For a curved wall, its corners only select the vessel."""
        box = Box.from_points(wall.project_border())
        return (
            VesselDetection(box, self._trace_level(photo, wall, is_flat=True)[0])
            if is_flat
            else self.detect_in_photo(photo, box)
        )

    def _locate_vessel(self, photo: Photo, area: Box) -> Box | None:
        """Return the box of the largest vessel in `area`, in original pixels, or None."""
        crop = _map_box_to_unit_square(photo, area).rectify_image(
            photo.image, Box(0, 0, 1, 1), (2 * INPUT_SIZE_PX,) * 2
        )
        logits = cv2.resize(
            self.run([resize_image(crop, INPUT_SIZE_PX, INPUT_SIZE_PX)]).vessel[0].cpu().numpy(),
            (INPUT_SIZE_PX, INPUT_SIZE_PX),
        )
        count, _, stats, _ = cv2.connectedComponentsWithStats((logits > 0).astype(np.uint8))
        if count < 2 or stats[1:, 4].max() < _MIN_VESSEL_CELLS * STRIDE**2:
            return None
        x, y, width, height, _ = stats[1 + stats[1:, 4].argmax()].tolist()
        box = Box(x, y, x + width, y + height).clip_to(get_image_box(logits))
        return box.scale_by(area.width / INPUT_SIZE_PX, area.height / INPUT_SIZE_PX).translate_by(area.x0, area.y0)

    def _trace_level(self, photo: Photo, region: PlaneMap, *, is_flat: bool) -> tuple[Level | None, bool]:
        """Return the level in `region` (None if there is no liquid line), and whether both rim and base were found."""
        heights, probabilities, skew = self._predict_lines(photo, region)
        # For each line, average only the crops that agree with the best-supported estimate.
        agrees = np.abs(heights[:, None] - heights) < _LINE_TOLERANCE
        best = (agrees * probabilities).sum(axis=1).argmax(axis=0)
        weights = np.take_along_axis(agrees, best[None, None], axis=0)[0] * probabilities + 1e-9
        lines, certainty = np.average(heights, 0, weights), weights.mean(axis=0)
        column_positions = (np.arange(lines.shape[1]) + 0.5) / lines.shape[1] * (1 + 2 * _PADDING) - _PADDING
        has_moved = False
        if is_flat:
            is_confident = (certainty[[RIM, BASE]].min(axis=0) > 0.7) & (np.abs(column_positions - 0.5) < 0.4)
            has_moved = (
                is_confident.sum() > 4
                and np.median(np.abs(lines[[RIM, BASE]].T - (0, 1))[is_confident].max(axis=1)) > _MAX_CORNER_OFFSET
            )
            lines[RIM], lines[BASE], certainty[[RIM, BASE]] = 0, 1, np.abs(column_positions - 0.5) < 0.47
            heights[:, RIM], heights[:, BASE] = 0, 1
        has_rim_and_base = (certainty[[RIM, BASE]].min(axis=0) > _MIN_PROBABILITY) & (lines[BASE] - lines[RIM] > 0.3)
        is_valid = (
            has_rim_and_base
            & (certainty[LIQUID] > _MIN_PROBABILITY)
            & (lines[RIM] < lines[LIQUID])
            & (lines[LIQUID] < lines[BASE])
        )
        if not is_valid.any():
            return None, bool(has_rim_and_base.any())
        fill_fractions = (lines[BASE] - lines[LIQUID]) / np.maximum(lines[BASE] - lines[RIM], 0.1)
        is_valid &= (
            np.abs(fill_fractions - np.quantile(fill_fractions[is_valid], 0.5, method="lower")) < _LEVEL_TOLERANCE
        )
        rim, liquid, base = heights[:, :, is_valid].swapaxes(0, 1)
        traced = (round_points(region.to_image(np.column_stack([column_positions, line])[is_valid])) for line in lines)
        level = Level(
            **dict(zip(("rim", "liquid", "foot"), traced, strict=True)),
            wall=region if is_flat else None,
            skew=0 if is_flat else skew,
            certainty=float(np.quantile(certainty.min(axis=0)[has_rim_and_base], 0.6)),
            disagreement=float(np.median((base - liquid) / np.maximum(base - rim, 0.1), axis=1).std()),
            moved=bool(has_moved),
        )
        return level, True

    def _predict_lines(self, photo: Photo, region: PlaneMap) -> tuple[FloatArray, FloatArray, float]:
        """Return the lines' heights and probabilities, each (crops, lines, columns), and the mean skew.

        Heights are fractions of `region`, measured from its top.
        """
        areas = [
            Box(-_PADDING, -above * _PADDING, 1 + _PADDING, 1 + below * _PADDING) for above, below in _CROP_MARGINS
        ]
        crops = [
            resize_image(
                region.rectify_image(photo.image, area, (2 * INPUT_SIZE_PX,) * 2), INPUT_SIZE_PX, INPUT_SIZE_PX
            )
            for area in areas
        ]
        output = self.run([crop[:, ::-1] if index % 2 else crop for index, crop in enumerate(crops)])
        rows = output.rows.softmax(dim=2)[:, :, :-1].cpu().numpy()
        rows[1::2] = rows[1::2, ..., ::-1]
        row_centers = np.arange(INPUT_SIZE_PX)[:, None] + 0.5
        peak = rows * (np.abs(row_centers - 0.5 - rows.argmax(axis=2)[:, :, None]) <= _PEAK_ROWS) + 1e-12
        fractions = (peak * row_centers).sum(axis=2) / peak.sum(axis=2) / INPUT_SIZE_PX
        heights = np.array([area.y0 + fraction * area.height for area, fraction in zip(areas, fractions, strict=True)])
        return heights, peak.sum(axis=2), float(output.skew.mean())


def _map_box_to_unit_square(photo: Photo, box: Box) -> PlaneMap:
    lens = Lens.create_default(photo.header.width, photo.header.height)
    return PlaneMap.from_corners(lens, build_rectangle(box.width, box.height) + box[:2], 1, 1)
