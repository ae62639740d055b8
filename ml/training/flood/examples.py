"""Generate training examples for the embedder, with the errors that a detector and SAM make."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ml.arrays import FloatArray, Mask
from ml.flood.crop import Crop, compute_crop_window, crop_vehicle, resample_window
from ml.flood.render.noise import sample_noise
from ml.flood.render.scene import SURFACE_ID, RenderedView, compute_visible_box
from ml.flood.vehicles.body_types import BodyType
from ml.flood.vehicles.generator import Car, build_car
from ml.geometry import Box, remove_small_components
from ml.networks.dinov2_input import COLUMNS, ROWS
from ml.training.flood.camera_effects import simulate_photo
from ml.training.flood.meshes import MeshAsset
from ml.training.flood.scene import Street, StreetRanges, sample_street

TRAINING_RANGES = StreetRanges(depth_fraction=(0.01, 0.93), dry=0.07, barrier=0.04, open_panel=0.05, tilted=0.12)
BODY_TYPE_PROBABILITIES: dict[BodyType, float] = {
    "hatchback": 0.19, "sedan": 0.29, "estate": 0.05, "suv": 0.18, "pickup": 0.14,
    "minivan": 0.05, "van": 0.05, "bus": 0.02, "lorry": 0.03,
}  # fmt: skip
MESH_ASSET_PROBABILITY = 0.3
VIEWS_PER_CAR = 4


@dataclass(frozen=True)
class EmbedderExample:
    """A vehicle crop with its ground truth."""

    crop: Crop
    street: Street
    body_coverage: FloatArray  # per pixel of the crop, the fraction that the vehicle really covers
    patch_height_m: FloatArray  # each vehicle patch's height above the road; NaN for other patches


def sample_car(mesh_assets: Sequence[MeshAsset], rng: np.random.Generator) -> Car:
    """Return a random vehicle: a rescaled mesh asset, or a generated one that is not in the gallery."""
    if mesh_assets and rng.random() < MESH_ASSET_PROBABILITY:
        return mesh_assets[int(rng.integers(len(mesh_assets)))].to_car(rng.normal(1, (0.05, 0.04, 0.02)))
    body_type = list(BODY_TYPE_PROBABILITIES)[
        rng.choice(len(BODY_TYPE_PROBABILITIES), p=list(BODY_TYPE_PROBABILITIES.values()))
    ]
    return build_car(body_type, int(rng.integers(1000, 2**31)))  # the gallery's cars have seeds below 1000


def generate_examples(mesh_assets: Sequence[MeshAsset], rng: np.random.Generator) -> Iterator[EmbedderExample]:
    """Yield random examples indefinitely."""
    other_cars = [sample_car(mesh_assets, rng) for _ in range(12)]
    while True:
        car = sample_car(mesh_assets, rng)
        for _ in range(VIEWS_PER_CAR):
            if example := _render_example(sample_street(car, other_cars, TRAINING_RANGES, rng), rng):
                yield example


def _render_example(street: Street, rng: np.random.Generator) -> EmbedderExample | None:
    """Render the main vehicle of `street` with a corrupted mask. Return None if too little of it is visible."""
    box = compute_visible_box(street.scene.solids[0], street.depth_m, street.camera)
    reflection_fraction = rng.uniform(0.03, 1) ** 2 * (rng.random() < 0.3)
    window = compute_crop_window(box._replace(y1=box.y1 + box.height * reflection_fraction)).expand_by(1.12)
    window = window.clip_to(_sample_photo_frame(box, rng))
    scale = np.exp(rng.triangular(np.log(30), np.log(175), np.log(220))) / box.area**0.5
    aspect_distortion = rng.lognormal(-0.04, 0.1) if rng.random() < 0.5 else 1
    width = round(window.width * scale * aspect_distortion) + 1
    height = round(window.height * scale / aspect_distortion) + 1
    view = simulate_photo(street, window, width, height, rng)
    true_mask = (view.object_ids >= 0) & (view.object_ids < street.main_solid_count)
    if true_mask.sum() < 0.15 * box.clip_to(window).area * scale**2:
        return None
    mask = _corrupt_mask(true_mask, view, street, reflection_fraction, rng)
    if mask.sum() < 100:
        return None
    ground_truth = resample_window(
        np.dstack([view.height_m * true_mask, true_mask]).astype(np.float32), compute_crop_window(Box.from_mask(mask))
    )
    patches = cv2.resize(ground_truth, (COLUMNS, ROWS), interpolation=cv2.INTER_AREA)
    heights = patches[..., 0] / np.where(patches[..., 1] > 0.3, patches[..., 1], np.nan)
    return EmbedderExample(crop_vehicle(view.image, mask), street, ground_truth[..., 1], heights)


def _sample_photo_frame(box: Box, rng: np.random.Generator) -> Box:
    """Return random photo bounds, which occasionally cut through the vehicle's `box` or pass close to it."""
    cuts = rng.uniform(-0.1, (0.55, 0.3, 0.55, 0.25))
    left, top, right, bottom = np.where(rng.random(4) < (0.09, 0.03, 0.09, 0.05), cuts, -9).tolist()
    return Box(
        box.x0 + left * box.width, box.y0 + top * box.height, box.x1 - right * box.width, box.y1 - bottom * box.height
    )


def _corrupt_mask(
    true_mask: Mask, view: RenderedView, street: Street, reflection_fraction: float, rng: np.random.Generator
) -> Mask:
    """Return `true_mask` with SAM's typical errors: included reflections and occluders, holes, and rough edges."""
    box, mask = Box.from_mask(true_mask), true_mask.copy()
    size = box.area**0.5
    x, y = np.meshgrid(*(np.arange(length, dtype=np.float32) + rng.integers(999) for length in true_mask.shape[::-1]))
    blotches = sample_noise(x, y, size * 0.6)
    if reflection_height_px := int(reflection_fraction * box.height):
        below = (
            cv2.dilate(
                true_mask.astype(np.uint8),
                np.ones((reflection_height_px + 1, 1), np.uint8),
                anchor=(0, reflection_height_px),
            )
            > 0
        )
        is_reflection = cv2.blur((view.reflected_ids == 0).astype(np.float32), (5, 5)) > 0.5
        mask |= below & is_reflection & (view.object_ids == SURFACE_ID) & (blotches[..., 0] > rng.uniform(-2.5, 0.5))
    if rng.random() < 0.15:
        inside = box.expand_by(rng.uniform(1, 1.1)).to_slices()
        mask[inside] |= view.object_ids[inside] >= street.main_solid_count
    if rng.random() < 0.08:
        mask &= blotches[..., 1] < rng.uniform(0.7, 1.5)
    if rng.random() < 0.06:
        cut = int(box.width * rng.uniform(0.1, 0.45))
        mask[:, slice(int(box.x0) + cut) if rng.random() < 0.5 else slice(int(box.x1) - cut, None)] = False
    blurred = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), max(size * rng.uniform(0.006, 0.018), 0.6))
    edge_noise = sample_noise(x, y, size * rng.uniform(0.04, 0.2))[..., 0].clip(-2, 2) * rng.uniform(0, 0.14)
    return remove_small_components(blurred + edge_noise > rng.uniform(0.38, 0.6))
