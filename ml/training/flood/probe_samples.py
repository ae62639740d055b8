"""Collect training samples for the linear probes from labeled photos."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image
from tqdm import tqdm

from ml.arrays import FloatArray, ImageArray
from ml.errors import BadInputError
from ml.flood.candidates import is_large_enough
from ml.flood.crop import Crop, compute_crop_window, crop_box, crop_vehicle, resample_window
from ml.flood.patches import pool_patches
from ml.flood.probes import compute_base_weights, extract_vehicle_features
from ml.flood.segmentation import load_segmenter, segment_boxes
from ml.flood.vehicles.body_types import BODY_TYPES
from ml.geometry import Box, get_image_box
from ml.media.image import Photo, load_photo
from ml.networks.coco_detector import load_detector
from ml.networks.dinov2 import Backbone
from ml.parsing.csv_table import read_table
from ml.runtime.model_loading import DeviceConfig
from ml.settings import ModelSettings
from ml.training.flood.metrics import get_true_depth_cm
from ml.training.labels import parse_box, read_labels

MIN_FLOODED_DEPTH_CM = 12
PATCHES_PER_CROP = 24


@dataclass(frozen=True)
class ProbeSample:
    """Feature rows for one probe that share a target and a cross-validation group."""

    probe: Literal["vehicle", "water"]
    group: str
    features: FloatArray  # one row per example
    target: bool


@dataclass(frozen=True)
class PhotoAnnotation:
    """The ground truth for one photo, in original pixels."""

    group: str
    depth_cm: float | None = None
    main_box: Box | None = None  # the vehicle at that depth
    water_mask: Path | None = None
    labeled_boxes: tuple[tuple[Box, str], ...] = ()  # each class is a body type, "vehicle" or "other"


def collect_probe_samples(
    directories: Sequence[Path], marks_path: Path | None, settings: ModelSettings
) -> list[ProbeSample]:
    """Return the samples of both probes. File names in the CSV `marks_path` are relative to `directories[0]`."""
    annotations = read_annotations(directories[0], marks_path)
    for directory in directories[1:]:
        annotations |= read_annotations(directory, None)
    sampler = _ProbeSampleExtractor(settings)
    return [
        sample
        for path, annotation in tqdm(annotations.items(), "Reading photos", mininterval=5)
        for sample in sampler.extract_samples(path, annotation)
    ]


def read_annotations(directory: Path, marks_path: Path | None) -> dict[Path, PhotoAnnotation]:
    """Return each photo's annotation, merged from labels.csv, the masks in water/ and the CSV `marks_path`."""
    annotations = {
        label.path: PhotoAnnotation(label.group, get_true_depth_cm(label), label.box)
        for label in read_labels(directory)
    }
    for mask_path in sorted(directory.glob("water/*_mask.png")):
        photo_path = mask_path.with_name(mask_path.name.removesuffix("_mask.png") + ".jpg")
        annotations[photo_path] = PhotoAnnotation(photo_path.name, water_mask=mask_path)
    for line, row in read_table(marks_path, ("file", "box", "shows")) if marks_path else []:
        path, location = directory / row.get("file", ""), f"{marks_path}, line {line}"
        box, class_name = parse_box(row.get("box", ""), location), row.get("shows", "").lower()
        if not path.is_file() or class_name not in ((*BODY_TYPES, "vehicle", "other") if box else ("dry",)):
            raise BadInputError(f"{location}: give a file in {directory}, and what it shows: see docs/training.md.")
        annotation = annotations.get(path, PhotoAnnotation(path.name))
        annotations[path] = (
            replace(annotation, labeled_boxes=(*annotation.labeled_boxes, (box, class_name)))
            if box
            else replace(annotation, depth_cm=0)
        )
    return annotations


class _ProbeSampleExtractor:
    """Runs the models that turn an annotated photo into probe samples."""

    def __init__(self, settings: ModelSettings) -> None:
        device_config = DeviceConfig.from_settings(settings)
        self._backbone = Backbone(settings.backbone_model, device_config)
        self._detector, self._segmenter = (
            load_detector(settings, device_config),
            load_segmenter(settings, device_config),
        )
        self._rng = np.random.default_rng(0)

    def extract_samples(self, path: Path, annotation: PhotoAnnotation) -> Iterator[ProbeSample]:
        """Yield the positive and negative samples of both probes for the photo at `path`."""
        photo = load_photo(path)
        labeled_boxes = [(photo.box_from_original(box), class_name) for box, class_name in annotation.labeled_boxes]
        flooded_boxes = []
        if annotation.main_box:
            labeled_boxes.append((main_box := photo.box_from_original(annotation.main_box), "vehicle"))
            flooded_boxes = [main_box] if (annotation.depth_cm or 0) >= MIN_FLOODED_DEPTH_CM else []
            # A loose box that merely contains a vehicle is a negative example.
            if (loose_box := main_box.expand_by(3.5).clip_to(get_image_box(photo.image))).area > 6 * main_box.area:
                labeled_boxes.append((loose_box, "other"))
        detections = (
            self._detector.detect_boxes(photo.image)
            if annotation.depth_cm is not None or annotation.water_mask or not labeled_boxes
            else None
        )
        confident_boxes = sorted(
            (
                detection.box
                for detection in detections or []
                if detection.is_confident and is_large_enough(detection.box)
            ),
            key=lambda box: -box.area,
        )
        dry_boxes = confident_boxes[:4] if annotation.depth_cm == 0 else []
        labeled_boxes += [(box, "vehicle") for box in dry_boxes or confident_boxes[1:2]]
        if detections is not None:
            occupied_boxes = [detection.box for detection in detections if detection.target_score > 0.1] + [
                box for box, class_name in labeled_boxes if class_name != "other"
            ]
            background_boxes = (
                box
                for box in self._sample_boxes(photo, 8)
                if all(_is_mostly_disjoint(box, other) for other in occupied_boxes)
            )
            labeled_boxes += [(box, "other") for box in islice(background_boxes, 2)]
        for box, class_name in labeled_boxes:
            features = extract_vehicle_features(self._compute_tokens(crop_box(photo.image, box)))
            yield ProbeSample("vehicle", annotation.group, features[None], class_name != "other")
        for box in flooded_boxes:  # a vertically flipped crop imitates a reflection
            crop = crop_box(photo.image, box)
            features = extract_vehicle_features(self._compute_tokens(replace(crop, image=crop.image[::-1])))
            yield ProbeSample("vehicle", annotation.group, features[None], False)
        for box in flooded_boxes + dry_boxes:
            yield from self._sample_vehicle_patches(photo.image, box, annotation.group, in_water=bool(flooded_boxes))
        if annotation.water_mask or annotation.depth_cm == 0:
            yield from self._sample_scene_patches(photo, annotation)

    def _sample_vehicle_patches(
        self, image: ImageArray, box: Box, group: str, *, in_water: bool
    ) -> Iterator[ProbeSample]:
        """Yield water samples: patches below the vehicle, labeled `in_water`, and negative ones on its body."""
        (segmentation,) = segment_boxes(self._segmenter, image, [box])
        if segmentation.mask.any():
            crop = crop_vehicle(image, segmentation.mask)
            patches = self._compute_tokens(crop)[1:]
            yield self._build_water_sample(group, patches[compute_base_weights(crop) > 0.5], in_water)
            yield self._build_water_sample(group, patches[pool_patches(crop.vehicle_coverage)[:, 0] > 0.95][::8], False)

    def _sample_scene_patches(self, photo: Photo, annotation: PhotoAnnotation) -> Iterator[ProbeSample]:
        """Yield water samples from random crops, labeled by the water mask, or all negative if there is none."""
        water = np.zeros(photo.image.shape[:2], np.float32)
        if annotation.water_mask:
            water += np.asarray(Image.open(annotation.water_mask).convert("L").resize(photo.image.shape[1::-1])) > 0
        for box in self._sample_boxes(photo, 3):
            crop = crop_box(photo.image, box)
            water_coverage = pool_patches(resample_window(water, compute_crop_window(box)))[:, 0]
            is_in_frame = pool_patches(crop.frame_coverage)[:, 0] > 0.9
            patches = self._compute_tokens(crop)[1:]
            yield self._build_water_sample(annotation.group, patches[is_in_frame & (water_coverage > 0.95)], True)
            yield self._build_water_sample(annotation.group, patches[is_in_frame & (water_coverage == 0)], False)

    def _build_water_sample(self, group: str, patches: FloatArray, is_water: bool) -> ProbeSample:
        """Return a sample of at most PATCHES_PER_CROP random rows of `patches`."""
        return ProbeSample("water", group, self._rng.permutation(patches)[:PATCHES_PER_CROP], is_water)

    def _sample_boxes(self, photo: Photo, count: int) -> Iterator[Box]:
        """Yield `count` random boxes inside `photo`."""
        frame = get_image_box(photo.image)
        for _ in range(count):
            size = self._rng.uniform(0.15, 0.55) * np.array([frame.width, frame.height * self._rng.uniform(0.4, 1)])
            corner = self._rng.uniform(0, (frame.width, frame.height) - size)
            yield Box(*corner.tolist(), *(corner + size).tolist())

    def _compute_tokens(self, crop: Crop) -> FloatArray:
        return np.asarray(self._backbone.extract_features([crop.image])[0])


def _is_mostly_disjoint(box: Box, other: Box) -> bool:
    """Return whether `box` overlaps `other` too little to show the same object."""
    return box.compute_fraction_inside(other) < 0.1 and other.compute_fraction_inside(box) < 0.5
