"""The retrieval recipe of Chen et al. (Ghent University), rebuilt: one car, generic features, top match, fixed height.

It is handed the same outline of the same vehicle as Waterline's own matching, and only that step is compared.
"""

from argparse import ArgumentParser
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
from tqdm import tqdm

from ml.arrays import FloatArray, ImageArray, Mask, normalize_vectors
from ml.flood.crop import PADDING_GRAY, crop_vehicle
from ml.flood.depth import REFERENCE_HEIGHT_CM
from ml.flood.gallery import WATER_LEVEL_COUNT, list_gallery_renders, render_gallery_entry
from ml.flood.observe import FloodObserver
from ml.flood.patches import pool_patches
from ml.flood.solve import solve
from ml.flood.vehicles.generator import build_car
from ml.geometry import Box, polygons_to_mask
from ml.media.image import load_photo
from ml.networks.dinov2 import Backbone
from ml.settings import ModelSettings
from ml.training.flood.metrics import get_true_depth_cm
from ml.training.labels import read_labels

FEATURE_VARIANTS = ("class token", "class token and mean patch")


@dataclass(frozen=True)
class RetrievalBaseline:
    """A gallery of one car, searched by cosine similarity of pretrained DINOv2 features."""

    backbone: Backbone
    features: FloatArray  # render x part x channel
    depths_cm: FloatArray

    @classmethod
    def build_gallery(cls, backbone: Backbone) -> RetrievalBaseline:
        """Render one hatchback from every gallery camera, and extract its features masked at each water level."""
        depth_fractions, height_m = np.arange(WATER_LEVEL_COUNT) / WATER_LEVEL_COUNT, build_car("hatchback", 0).height_m
        cameras = list_gallery_renders()[::WATER_LEVEL_COUNT]
        features = []
        for camera in tqdm(cameras, "Rendering one car", mininterval=5):
            view = render_gallery_entry(camera.model_copy(update={"body": "hatchback", "car_seed": 0}))
            masks = [(view.object_ids == 0) & (view.height_m >= fraction * height_m) for fraction in depth_fractions]
            features.append(_extract_features(backbone, view.image, masks))
        return cls(backbone, np.concatenate(features), np.tile(depth_fractions * REFERENCE_HEIGHT_CM, len(cameras)))

    def predict_depths_cm(self, image: ImageArray, mask: Mask) -> list[float]:
        """Return the depth of the best match for the vehicle at `mask`, once for each feature variant."""
        similarities = np.einsum("rpc,pc->pr", self.features, _extract_features(self.backbone, image, [mask])[0])
        return [float(self.depths_cm[row]) for row in similarities.cumsum(axis=0).argmax(axis=1)]


def _extract_features(backbone: Backbone, image: ImageArray, masks: list[Mask]) -> FloatArray:
    """Return the normalized class token and mean vehicle patch of each mask, shape (masks, 2, channels)."""
    crops = [crop_vehicle(np.where(mask[..., None], image, np.uint8(PADDING_GRAY)), mask) for mask in masks]
    tokens = backbone.extract_features([crop.image for crop in crops])
    coverages = np.stack([pool_patches(crop.vehicle_coverage) for crop in crops])
    return normalize_vectors(np.stack([tokens[:, 0], (tokens[:, 1:] * coverages).sum(axis=1)], axis=1))


def compare_errors(directory: Path, observer: FloodObserver, baseline: RetrievalBaseline) -> None:
    """Print the mean absolute error of Waterline and of each baseline variant on the floods in `directory`."""
    errors = []
    for label in tqdm(read_labels(directory), directory.name, mininterval=5):
        truth = get_true_depth_cm(label)
        if truth is None or label.style == "dry":
            continue
        photo = load_photo(label.path)
        observation = observer.observe(photo)
        result = solve(observation)
        if result.value is not None:
            main_vehicle = next(
                vehicle for vehicle in observation.vehicles if vehicle.box == Box(*result.details["vehicles"][0]["box"])
            )
            rings = [(np.array(ring) / photo.scale_to_original).tolist() for ring in main_vehicle.outline]
            baseline_depths = baseline.predict_depths_cm(photo.image, polygons_to_mask(rings, *photo.image.shape[:2]))
            errors.append([abs(depth - truth) for depth in (result.value, *baseline_depths)])
    waterline_error, *baseline_errors = (fmean(column) for column in zip(*errors, strict=True))
    print(f"{directory}: {len(errors)} photos answered\n  Waterline: {waterline_error:.2f} cm")
    for name, error in zip(FEATURE_VARIANTS, baseline_errors, strict=True):
        print(f"  baseline, {name}: {error:.2f} cm (ratio {waterline_error / error:.2f})")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    directories = parser.parse_args().folders
    observer = FloodObserver(ModelSettings.from_environment())
    baseline = RetrievalBaseline.build_gallery(observer.backbone)
    for directory in directories:
        compare_errors(directory, observer, baseline)


if __name__ == "__main__":
    main()
