"""Training examples for the staff detector: square crops of synthetic scenes, with per-cell targets."""

import cv2
import numpy as np

from ml.arrays import FloatArray
from ml.gauge.detector_network import BAND_WIDTH_RANGE_PX, STRIDE
from ml.geometry import Box, apply_homography
from ml.training.camera_effects import jitter_colors
from ml.training.gauge.scene import GaugeScene, PostGroundTruth
from ml.training.gauge.scene_config import SceneRanges
from ml.training.gauge.training_config import generate_training_scene
from ml.training.random_sampler import RandomSampler
from ml.training.trainer import Example

CROP_SIZE_PX = 128
CROPS_PER_SCENE = 5
_SCENE_SIZE_PX = (220, 280)
_END_MARGIN_CM = 3  # cells this close to a staff's end are excluded from the loss


def generate_detector_examples(ranges: SceneRanges, sampler: RandomSampler) -> list[Example]:
    """Render one scene and return CROPS_PER_SCENE examples from it."""
    scene = generate_training_scene(ranges, _sample_window, sampler, crowded=True)
    return [_build_example(scene, sampler) for _ in range(CROPS_PER_SCENE)]


def _sample_window(truth: PostGroundTruth, sampler: RandomSampler) -> Box:
    """Return a random render window around the lower part of the staff."""
    x, y = truth.project_center(np.array([sampler.uniform(0.1, 0.6) * truth.top_cm]))[0].tolist()
    left, top = x - _SCENE_SIZE_PX[0] * sampler.uniform(0.2, 0.8), y - _SCENE_SIZE_PX[1] / 2
    return Box(0, 0, *_SCENE_SIZE_PX).translate_by(round(left), round(top))


def _build_example(scene: GaugeScene, sampler: RandomSampler) -> Example:
    """Return a randomly rotated and scaled crop, its (4, rows, columns) targets and its loss mask."""
    band_px = float(scene.posts[0].compute_band_width(np.zeros(1))[0])
    zoom = float(
        np.clip(
            sampler.log_uniform(0.6, 1.1), BAND_WIDTH_RANGE_PX[0] / band_px, max(BAND_WIDTH_RANGE_PX[1] / band_px, 0.65)
        )
    )
    half_size = min(CROP_SIZE_PX / 2 / zoom, _SCENE_SIZE_PX[0] / 2)
    center = [sampler.uniform(half_size, length - half_size) for length in _SCENE_SIZE_PX]
    matrix = np.vstack([cv2.getRotationMatrix2D(center, sampler.normal(sampler.choice([2, 2, 12])), zoom), [0, 0, 1]])
    matrix[:2, 2] += CROP_SIZE_PX / 2 - np.array(center)
    image = cv2.warpAffine(scene.image, matrix[:2], (CROP_SIZE_PX, CROP_SIZE_PX), borderMode=cv2.BORDER_REPLICATE)

    coordinates = (np.arange(CROP_SIZE_PX // STRIDE) + 0.5) * STRIDE
    cell_centers = np.stack(np.meshgrid(coordinates, coordinates), axis=-1)
    targets, loss_mask = np.zeros((4, *cell_centers.shape[:2]), np.float32), np.ones(cell_centers.shape[:2], np.float32)
    for truth in scene.posts:
        if truth.design:
            _write_targets(truth, matrix, zoom, cell_centers, targets, loss_mask)
    return {"image": jitter_colors(image, sampler), "cells": targets, "loss_mask": loss_mask}


def _write_targets(
    truth: PostGroundTruth,
    matrix: FloatArray,
    zoom: float,
    cell_centers: FloatArray,
    targets: FloatArray,
    loss_mask: FloatArray,
) -> None:
    """Write one staff's cells into `targets` and `loss_mask`. `matrix` maps scene pixels to crop pixels."""
    ends_cm = np.array([truth.top_cm, truth.bottom_cm])
    top, bottom = apply_homography(matrix, truth.project_center(ends_cm))
    length = float(np.hypot(*(bottom - top)))
    axial_fraction = (cell_centers - top) @ (bottom - top) / length**2
    offset = top + axial_fraction[..., None] * (bottom - top) - cell_centers
    width = np.interp(axial_fraction, [0, 1], truth.compute_band_width(ends_cm)) * zoom
    distance, end_margin = np.hypot(offset[..., 0], offset[..., 1]), _END_MARGIN_CM / (truth.top_cm - truth.bottom_cm)
    positive_mask = (
        (distance < np.maximum(0.3 * width, 0.6 * STRIDE))
        & (axial_fraction > end_margin)
        & (axial_fraction < 1 - end_margin)
    )
    positive_mask &= (width > 0.85 * BAND_WIDTH_RANGE_PX[0]) & (width < 1.25 * BAND_WIDTH_RANGE_PX[1])
    # A reflection looks like a staff, so its cells are excluded from the loss.
    loss_mask[
        (distance < 0.55 * width + 3)
        & (axial_fraction > -end_margin)
        & (axial_fraction < (2 if truth.ground_cm is None else 1))
    ] = 0
    loss_mask[positive_mask] = 1
    targets[:, positive_mask] = [
        np.ones(positive_mask.sum()),
        offset[positive_mask, 0],
        offset[positive_mask, 1],
        width[positive_mask],
    ]
