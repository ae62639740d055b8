"""Trains a box detector on a site's own annotated photos."""

import math
import zlib
from functools import partial
from pathlib import Path

import numpy as np

from ml.affine_frame import Frame, warp_image
from ml.arrays import ImageArray
from ml.errors import BadInputError
from ml.geometry import Box, apply_homography
from ml.media.image import load_photo
from ml.networks.box_detector import OBJECT_SIZE_RANGE_PX, BoxDetector
from ml.networks.box_detector_metadata import CONFIDENCE_THRESHOLD, MAX_CLASSES, BoxDetectorMetadata
from ml.runtime.model_loading import DeviceConfig
from ml.training.camera_effects import sample_tilt_homography, simulate_exposure
from ml.training.plane.detection_dataset import AnnotatedPhoto, read_detection_dataset
from ml.training.random_sampler import RandomSampler
from ml.training.train_box_detector import INPUT_SIZE_PX, build_detection_example, train_box_detector
from ml.training.trainer import Example

STEPS = 1000
_HOLDOUT_INTERVAL = 10
_CROPS_PER_PHOTO = 12
_ANGLES = np.linspace(0, 2 * math.pi, 16, endpoint=False)
# Few objects fill their box's corners, so a rotated box is too large. This outline lies between the box and its
# ellipse.
_SUPERELLIPSE = np.sign(circle := np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])) * np.abs(circle) ** 0.8 / 2


def train_objects(dataset_directory: Path, output_path: Path, device_config: DeviceConfig, steps: int = STEPS) -> str:
    """Train the detector, and return a sentence on its accuracy on every tenth photo, which is held out."""
    photos = read_detection_dataset(dataset_directory)
    names = sorted({name for photo in photos for name, _ in photo.objects})
    if len(names) > MAX_CLASSES:
        raise BadInputError(f"There are {len(names)} classes; the limit is {MAX_CLASSES}.")
    sizes = [
        max(box.scale_by(*photo.size).width, box.scale_by(*photo.size).height) / max(photo.size)
        for photo in photos
        for _, box in photo.objects
    ]
    metadata = BoxDetectorMetadata(names=names, smallest=float(np.quantile(sizes, 0.03)))
    held_out = photos[_HOLDOUT_INTERVAL - 1 :: _HOLDOUT_INTERVAL]
    generate_examples = partial(_generate_examples, [photo for photo in photos if photo not in held_out], names)
    train_box_detector(generate_examples, metadata, _compute_seed(photos, steps), output_path, device_config, steps, 0)
    if not held_out:
        return f"It learned {', '.join(names)}. With under {_HOLDOUT_INTERVAL} photos, none was kept back to test it."
    detector, true_positives, detection_count = BoxDetector(output_path, device_config), 0, 0
    for photo in held_out:
        image, objects = _load_annotated_photo(photo)
        detections = [
            detection for detection in detector.detect_boxes(image) if detection.probability > CONFIDENCE_THRESHOLD
        ]
        true_positives += sum(
            any(detection.name == name and detection.box.compute_iou(box) > 0.5 for detection in detections)
            for name, box in objects
        )
        detection_count += len(detections)
    expected_count = sum(len(photo.objects) for photo in held_out)
    return (
        f"In {len(held_out)} photos kept back, it found {true_positives} of {expected_count} boxes, "
        f"and {detection_count - true_positives} wrong ones."
    )


def _compute_seed(photos: list[AnnotatedPhoto], steps: int) -> int:
    """Return a seed from the annotations and `steps`.

    A checkpoint is then never resumed with other labels, and the result does not depend on the dataset's location.
    """
    return zlib.crc32(repr(([(photo.path.name, photo.objects) for photo in photos], steps)).encode())


def _load_annotated_photo(photo: AnnotatedPhoto) -> tuple[ImageArray, list[tuple[str, Box]]]:
    """Return the image, and its objects with boxes in pixels."""
    image = load_photo(photo.path).image
    return image, [(name, box.scale_by(*image.shape[1::-1])) for name, box in photo.objects]


def _generate_examples(photos: list[AnnotatedPhoto], names: list[str], sampler: RandomSampler) -> list[Example]:
    image, objects = _load_annotated_photo(sampler.choice(photos))
    return [_sample_crop(image, objects, names, sampler) for _ in range(_CROPS_PER_PHOTO)]


def _sample_crop(
    image: ImageArray, objects: list[tuple[str, Box]], names: list[str], sampler: RandomSampler
) -> Example:
    """Return a randomly rotated and tilted crop, so that the detector also works on rectified images."""
    center, size = sampler.rng.uniform(0, image.shape[1::-1]), sampler.log_uniform(0.01, 0.3) * max(image.shape)
    if objects and sampler(0.75):
        box = sampler.choice(objects)[1]
        size = max(box.width, box.height)
        center = box.center + sampler.rng.normal(0, 0.6 * size, 2)
    zoom = sampler.log_uniform(OBJECT_SIZE_RANGE_PX[0] * 0.8, OBJECT_SIZE_RANGE_PX[1]) / size
    angle = sampler.randint(0, 3) * math.pi / 2 + sampler.normal(0.25)
    transform = Frame.from_size((INPUT_SIZE_PX / 2, INPUT_SIZE_PX / 2), zoom, zoom).make_subframe(
        angle=angle
    ).matrix @ sample_tilt_homography(45, 30 * size, sampler)
    transform = transform @ Frame.from_size((-center[0], -center[1]), 1, 1).matrix
    crop = simulate_exposure(
        warp_image(image, np.linalg.inv(transform), (INPUT_SIZE_PX, INPUT_SIZE_PX)), 14, 0.2, sampler
    )
    nearby = ((name, box) for name, box in objects if np.linalg.norm(box.center - center) * zoom < 2 * INPUT_SIZE_PX)
    outlines = (
        (name, apply_homography(transform, box.center + _SUPERELLIPSE * (box.width, box.height) - 0.5) + 0.5)
        for name, box in nearby
    )
    return build_detection_example(
        crop, ((names.index(name), Box.from_points(outline)) for name, outline in outlines), len(names)
    )
