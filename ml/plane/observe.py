"""Locates the plane in a photo and detects the objects on it."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from ml.arrays import FloatArray, ImageArray
from ml.errors import BadInputError, SetupError
from ml.geometry import Box, Point, get_image_box
from ml.measurement import SiteSettings
from ml.media.image import Photo
from ml.networks.box_detector_metadata import CONFIDENCE_THRESHOLD, BoxDetection
from ml.optics.chessboard import contains_chessboard
from ml.optics.plane_map import PlaneMap, build_rectangle, require_inside_image
from ml.overlay import round_points
from ml.plane.aruco import detect_markers
from ml.plane.registration import PlaneLocator
from ml.plane.schema import PlaneObject, PlaneObservation, Registration
from ml.plane.segmentation import segment_objects
from ml.plane.site import PlaneSite
from ml.settings import ModelSettings

if TYPE_CHECKING:
    from ml.networks.box_detector import BoxDetector

MARK_CLASS_NAMES = ("corner", "mark")
MAX_OBJECTS = 200
_RECTIFIED_SIZE_RANGE_PX = (300, 1300)
_MIN_OBJECT_FRACTION = 0.008  # of the plane's diagonal


class PlaneObserver:
    """Turns photos into plane observations. It loads a model only if the site has a detector."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings, self.versions = settings, {"plane": f"opencv@{cv2.__version__}"}

    def observe(self, photo: Photo, site: SiteSettings | None = None, tap: Point | None = None) -> PlaneObservation:
        """Return the registration and the objects. With no plane site, report only whether marks are visible."""
        width, height = photo.header.width, photo.header.height
        if not isinstance(site, PlaneSite):
            has_marks = len(detect_markers(photo.image)[0]) > 2 or contains_chessboard(photo.image)
            return PlaneObservation(width=width, height=height, models=self.versions, marked=has_marks)
        require_inside_image(site.points, width, height, "point")
        detector = _load_detector(site.detector, self._settings) if site.detector else None
        models = self.versions | ({"detector": f"detector@{detector.fingerprint}"} if detector else {})
        detected_marks = []
        if detector and not site.corners and any(name.lower() in MARK_CLASS_NAMES for name in detector.metadata.names):
            mark_detections = (
                detection
                for detection in _filter_confident(detector.detect_boxes(photo.image))
                if detection.name.lower() in MARK_CLASS_NAMES
            )
            detected_marks = [detection.box.scale_by(*photo.scale_to_original).center for detection in mark_detections]
        registration = PlaneLocator(photo, site, detected_marks).locate_plane()
        objects = _detect_objects(photo, site, registration, detector) if registration else []
        return PlaneObservation(
            width=width,
            height=height,
            models=models,
            registration=registration,
            things=objects or [],
            patterned=objects is None,
        )


@lru_cache(4)
def _load_detector(weights: Path, settings: ModelSettings) -> BoxDetector:
    """Return the site's detector. Raises BadInputError if `weights` is not a valid detector file."""
    # Imported lazily: torch takes seconds to import, and most planes need no model.
    from ml.networks.box_detector import BoxDetector
    from ml.runtime.model_loading import DeviceConfig

    device_config = DeviceConfig.from_settings(settings)
    try:
        return BoxDetector(weights, device_config)
    except SetupError as error:
        raise BadInputError("The detector is damaged, or was not written by `train plane-objects`.") from error


def _filter_confident(detections: list[BoxDetection]) -> list[BoxDetection]:
    return [detection for detection in detections if detection.probability > CONFIDENCE_THRESHOLD]


def _detect_objects(
    photo: Photo, site: PlaneSite, registration: Registration, detector: BoxDetector | None
) -> list[PlaneObject] | None:
    """Return the objects from top to bottom, or None if the surface is too textured or they exceed MAX_OBJECTS."""
    plane, size_cm = registration.map, np.array([site.width_cm, site.height_cm])
    photo_px_per_cm = plane.compute_px_per_unit() / photo.scale_to_original[0]
    longer_side_px = np.clip(1.2 * photo_px_per_cm * size_cm.max(), *_RECTIFIED_SIZE_RANGE_PX)
    width_px, height_px = np.rint(size_cm * longer_side_px / size_cm.max()).clip(8).astype(int).tolist()
    rectified = plane.rectify_image(photo.image, Box(0, 0, *size_cm), (width_px, height_px))
    px_per_cm = np.divide((width_px, height_px), size_cm)
    min_size_px = max((site.smallest_cm or _MIN_OBJECT_FRACTION * float(np.hypot(*size_cm))) * px_per_cm[0], 4)
    outlines = None if registration.source == "chessboard" else segment_objects(rectified, min_size_px)
    marks = (
        plane.to_plane(np.array(registration.marks)) * px_per_cm if registration.source != "sheet" else np.zeros((0, 2))
    )
    mark_tolerance_px = max(min_size_px, 0.65 * registration.mark_cm * px_per_cm[0])
    object_outlines = [outline for outline in outlines or [] if not _is_mark(outline, marks, mark_tolerance_px)]
    labeled_outlines: list[tuple[str | None, FloatArray]] = [(None, outline) for outline in object_outlines]
    if detector and {name.lower() for name in detector.metadata.names} - set(MARK_CLASS_NAMES):
        min_detection_px = detector.metadata.smallest * max(photo.image.shape) * px_per_cm[0] / photo_px_per_cm
        labeled_outlines = _label_outlines(
            object_outlines, _filter_confident(detector.detect_boxes(rectified, min_detection_px))
        )
    elif outlines is None:
        return None
    if len(labeled_outlines) > MAX_OBJECTS:
        return None
    labeled_outlines.sort(key=lambda labeled: tuple(labeled[1].mean(axis=0)[::-1]))
    return [_build_object(name, outline, rectified, px_per_cm, plane) for name, outline in labeled_outlines]


def _is_mark(outline: FloatArray, marks: FloatArray, tolerance_px: float) -> bool:
    """Return whether `outline` contains one of `marks` (N, 2), or passes within `tolerance_px` of one."""
    polygon = outline.astype(np.float32)
    return any(cv2.pointPolygonTest(polygon, mark, True) > -tolerance_px for mark in np.nan_to_num(marks).tolist())


def _label_outlines(outlines: list[FloatArray], detections: list[BoxDetection]) -> list[tuple[str | None, FloatArray]]:
    """Return (class name, outline) pairs.

    A detection takes the outline that matches its box, which is more accurate, or else the box itself. Outlines with no
    detection are kept with the name None.
    """
    unmatched, labeled = {Box.from_points(detection): detection for detection in outlines}, []
    for outline in (detection for detection in detections if detection.name.lower() not in MARK_CLASS_NAMES):
        best = max(unmatched, key=outline.box.compute_iou, default=None)
        box_outline = build_rectangle(outline.box.width, outline.box.height) + outline.box[:2]
        labeled.append(
            (outline.name, unmatched.pop(best) if best and best.compute_iou(outline.box) > 0.55 else box_outline)
        )
    unlabeled = (
        outline
        for box, outline in unmatched.items()
        if not any(box.contains_point(detection.box.center) for detection in detections)
    )
    return [*labeled, *((None, outline) for outline in unlabeled)]


def _build_object(
    name: str | None, outline: FloatArray, rectified: ImageArray, px_per_cm: FloatArray, plane: PlaneMap
) -> PlaneObject:
    """Return the object with its outline simplified and mapped from `rectified` to the original photo's pixels."""
    simplified = cv2.approxPolyDP(outline.astype(np.float32), 0.3, True).reshape(-1, 2)
    frame = get_image_box(rectified)
    is_truncated = bool(simplified.min() < 2 or (simplified.max(axis=0) > (frame.x1 - 2, frame.y1 - 2)).any())
    return PlaneObject(
        outline=round_points(plane.to_image(simplified.astype(float) / px_per_cm)), name=name, cut=is_truncated
    )
