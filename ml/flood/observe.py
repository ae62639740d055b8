"""Run the models on a flood photo: detect the vehicles, segment them, and retrieve their nearest renders."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from ml.arrays import ImageArray, Mask
from ml.errors import BadInputError
from ml.flood.candidates import (
    CONTAINMENT_THRESHOLD,
    is_confirmed_vehicle,
    is_large_enough,
    is_reflection,
    select_candidates,
)
from ml.flood.crop import crop_box, crop_vehicle
from ml.flood.depth import ZERO_DEPTH_CM, compute_mean_depth_cm
from ml.flood.embed import Embedder
from ml.flood.index import GalleryIndex
from ml.flood.probes import (
    SCENE_SIZE_PX,
    compute_water_fraction,
    predict_vehicle_probability,
    predict_water_probabilities,
)
from ml.flood.retrieve import retrieve_matches
from ml.flood.schema import FloodObservation, Vehicle
from ml.flood.segmentation import load_segmenter, segment_boxes
from ml.flood.waterline import extract_waterline, remove_reflection
from ml.geometry import Box, Point, mask_to_polygons, resize_image
from ml.measurement import SiteSettings
from ml.media.image import Photo
from ml.networks.coco_detector import Detection, load_detector
from ml.networks.dinov2 import get_shared_backbone
from ml.networks.linear_probes import LinearProbes
from ml.networks.ocr import get_shared_text_reader
from ml.privacy.detection import detect_private_regions
from ml.runtime.model_loading import DeviceConfig, build_model_version
from ml.settings import ModelSettings

MAX_VEHICLE_COUNT = 6
MAX_CANDIDATE_COUNT = 16  # bounds the run time on a crowded scene, such as a harbor
MIN_VEHICLE_PROBABILITY = 0.15  # applies to confident detections too, as they can be reflections
# A low-confidence detection below this fraction of the largest vehicle's box adds little and costs as much.
MIN_UNCERTAIN_AREA_RATIO = 0.2
MAX_SHARED_WINDOW_AREA_RATIO = 3  # relative to the largest vehicle's box
EDGE_MARGIN_FRACTION = 0.02  # of a vehicle's height; this close to the photo's bottom edge, it counts as cut off


class FloodObserver:
    """Holds the flood models and turns photos into observations."""

    def __init__(self, settings: ModelSettings) -> None:
        device_config = DeviceConfig.for_large_models(settings)
        self.backbone = get_shared_backbone(settings.backbone_model, device_config)
        self.embedder = Embedder(self.backbone, settings.flood_embedder)
        self.index = GalleryIndex.load(settings.flood_index, self.embedder.fingerprint)
        self.probes = LinearProbes.load(settings.flood_probes, self.backbone.fingerprint)
        self.detector = load_detector(settings, device_config)
        self.segmenter = load_segmenter(settings, device_config)
        self.versions = {
            "detector": self.detector.version,
            "outliner": self.segmenter.version,
            "backbone": self.backbone.version,
            "embedder": self.embedder.version,
            "gallery": build_model_version(str(settings.flood_index), settings.flood_index),
            "probes": build_model_version(str(settings.flood_probes), settings.flood_probes),
        }

    def observe(self, photo: Photo, site: SiteSettings | None = None, tap: Point | None = None) -> FloodObservation:
        """Return the readable vehicles in `photo`, largest first. `site` and `tap` are unused for floods."""
        detections = list(select_candidates(self.detector.detect_boxes(photo.image)))
        readable = [detection for detection in detections if is_large_enough(detection.box)][:MAX_CANDIDATE_COUNT]
        boxes = list(islice(self._filter_vehicle_boxes(photo.image, readable), MAX_VEHICLE_COUNT))
        masks = _filter_distinct_masks(self._segment_boxes(photo.image, boxes))
        observed = filter(
            None, (self._observe_vehicle(photo, mask, with_flip=index == 0) for index, mask in enumerate(masks))
        )
        ranked = sorted(observed, key=lambda vehicle: -vehicle.box.area)  # sort again, now that reflections are removed
        vehicles = [
            vehicle
            for index, vehicle in enumerate(ranked)
            if not any(is_reflection(vehicle.box, larger.box) for larger in ranked[:index])
        ]
        return FloodObservation(
            width=photo.header.width,
            height=photo.header.height,
            models=self.versions,
            vehicles=vehicles,
            too_small=sum(detection.is_confident and not is_large_enough(detection.box) for detection in detections),
            water_fraction=self._measure_scene_water(photo, vehicles),
        )

    def observe_box(self, photo: Photo, box: Box) -> FloodObservation:
        """Return the observation of the vehicle in a reviewer's `box`, bypassing the detector and the vehicle probe.

        `box` is in original pixels. Raise BadInputError if its content is too small.
        """
        masks = _filter_distinct_masks(self._segment_boxes(photo.image, [photo.box_from_original(box)]))
        vehicle = self._observe_vehicle(photo, masks[0], with_flip=True, min_probability=0) if masks else None
        if vehicle is None:
            raise BadInputError("Nothing in that box is large enough to read a depth from.")
        return FloodObservation(
            width=photo.header.width,
            height=photo.header.height,
            models=self.versions,
            vehicles=[vehicle],
            chosen=0,
            water_fraction=self._measure_scene_water(photo, [vehicle]),
        )

    def find_private_regions(self, photo: Photo) -> list[Box]:
        """Return the boxes in `photo` that must be blurred before it is published."""
        return detect_private_regions(photo.image, self.detector, get_shared_text_reader())

    def _measure_scene_water(self, photo: Photo, vehicles: Sequence[Vehicle]) -> float | None:
        """Return the fraction of `photo` that is water, or None if no vehicle reads as dry and so none needs it."""
        if all(compute_mean_depth_cm(vehicle.matches) >= ZERO_DEPTH_CM for vehicle in vehicles):
            return None
        (tokens,) = self.backbone.extract_features([resize_image(photo.image, *SCENE_SIZE_PX)])
        return compute_water_fraction(self.probes, tokens)

    def _filter_vehicle_boxes(self, image: ImageArray, detections: Sequence[Detection]) -> Iterator[Box]:
        """Yield the boxes of confident detections, and of others that the vehicle probe confirms."""

        def is_vehicle(detection: Detection) -> bool:
            """Return whether the vehicle and water probes confirm `detection` as a vehicle."""
            crop = crop_box(image, detection.box)
            (tokens,) = self.backbone.extract_features([crop.image])
            return is_confirmed_vehicle(
                detection,
                predict_vehicle_probability(self.probes, tokens),
                predict_water_probabilities(self.probes, crop, tokens),
            )

        max_area = 0.0
        for detection in detections:
            if detection.is_confident or (
                detection.box.area > MIN_UNCERTAIN_AREA_RATIO * max_area and is_vehicle(detection)
            ):
                max_area = max(max_area, detection.box.area)
                yield detection.box

    def _segment_boxes(self, image: ImageArray, boxes: list[Box]) -> list[Mask]:
        """Return a mask for each of `boxes`, which are sorted largest first.

        The largest vehicle determines the photo's depth, so it shares SAM's input with the others only if it stays
        large in it.
        """
        can_share_window = boxes and Box.from_boxes(boxes).area < MAX_SHARED_WINDOW_AREA_RATIO * boxes[0].area
        groups = [boxes] if can_share_window else [group for group in (boxes[:1], boxes[1:]) if group]
        return [segmentation.mask for group in groups for segmentation in segment_boxes(self.segmenter, image, group)]

    def _observe_vehicle(
        self, photo: Photo, mask: Mask, *, with_flip: bool, min_probability: float = MIN_VEHICLE_PROBABILITY
    ) -> Vehicle | None:
        """Return the vehicle at `mask` in original pixels, or None if the probe scores it below `min_probability`.

        `with_flip` averages the predictions over the crop and its horizontal flip.
        """
        crop = crop_vehicle(photo.image, mask)
        views = [crop, crop.flip_horizontally()] if with_flip else [crop]
        tokens = self.backbone.compute_trunk_tokens([view.image for view in views])
        (generic_tokens,) = self.backbone.compute_generic_features(tokens[:1])
        if predict_vehicle_probability(self.probes, generic_tokens) < min_probability:
            return None
        unflipped, *extra_outputs = self.embedder.embed_crops(views, tokens)
        flipped = (
            extra_outputs[0] if with_flip else replace(unflipped, body_probability=unflipped.body_probability[:, ::-1])
        )
        # Only the first axis, depth, is invariant under a horizontal flip.
        embedding = np.r_[(unflipped.embedding[0] + flipped.embedding[0]) / 2, unflipped.embedding[1:]]
        water = predict_water_probabilities(self.probes, crop, generic_tokens)
        body_type, matches = retrieve_matches(self.index, embedding, water)
        body_mask = remove_reflection(mask, (unflipped.body_probability + flipped.body_probability[:, ::-1]) / 2)
        box, (scale_x, scale_y) = Box.from_mask(body_mask), photo.scale_to_original

        def scale_to_original(points: Sequence[Point]) -> list[Point]:
            return [(round(x * scale_x, 1), round(y * scale_y, 1)) for x, y in points]

        table = self.index.waterline_tables[matches[0].render.id].astype(float) * (box.height * scale_y, 1)
        return Vehicle(
            box=Box(*(round(edge, 1) for edge in box.scale_by(scale_x, scale_y))),
            outline=[scale_to_original(ring) for ring in mask_to_polygons(body_mask)],
            waterline=scale_to_original(extract_waterline(body_mask)),
            body=body_type,
            matches=matches,
            waterline_table=table.round(1).tolist(),
            expected_error_cm=round((unflipped.expected_error_cm + flipped.expected_error_cm) / 2, 2),
            disagreement_cm=round(float(np.std([unflipped.depths_cm, flipped.depths_cm])), 2),
            tilt_chance=round((unflipped.tilt_probability + flipped.tilt_probability) / 2, 3),
            water=water,
            cut_off_below=len(mask) - box.y1 <= max(EDGE_MARGIN_FRACTION * box.height, 2),
        )


def _filter_distinct_masks(masks: Sequence[Mask]) -> list[Mask]:
    """Drop each mask that is tiny or contained in an earlier one, such as the cab of a pickup."""
    retained: list[Mask] = []
    for mask in masks:
        area = np.count_nonzero(mask)
        if is_large_enough(Box.from_mask(mask).expand_by(1.5)) and all(
            (mask & other).sum() < CONTAINMENT_THRESHOLD * area for other in retained
        ):
            retained.append(mask)
    return retained
