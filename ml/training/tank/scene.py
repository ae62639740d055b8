"""Composes a synthetic photo of a vessel in a room."""

import numpy as np

from ml.arrays import ImageArray
from ml.geometry import Box
from ml.training.camera_effects import simulate_exposure
from ml.training.random_sampler import RandomSampler
from ml.training.surfaces import SeedRange
from ml.training.tank.background import render_room
from ml.training.tank.vessel import Vessel
from ml.training.tank.vessel_rendering import VesselRenderer

TRAINING_SEEDS = (0, 24)


def position_vessel(size: tuple[int, int], vessel: Vessel, fill_fraction: float, sampler: RandomSampler) -> Vessel:
    """Return `vessel` at a random position in an image of `size`, scaled to `fill_fraction` of the largest fit."""
    shape = np.array([vessel.compute_bounding_box().width, vessel.compute_bounding_box().height])
    shape *= fill_fraction * (size / shape).min()
    corner = (size - shape) * sampler.rng.uniform(0.15, 0.85, 2)
    return vessel.fit_into_box(Box(*corner, *corner + shape))


def render_photo(
    size: tuple[int, int],
    vessel: Vessel,
    level: float,
    seeds: SeedRange,
    augmentation_strength: float,
    sampler: RandomSampler,
) -> tuple[ImageArray, VesselRenderer]:
    """Return the image of `vessel` filled to the fraction `level`, and the renderer, which holds its ground truth."""
    box = vessel.compute_bounding_box()
    canvas = render_room(size, box.y1 - box.height * sampler.uniform(0.02, 0.75), seeds, sampler)
    renderer = VesselRenderer(canvas, vessel, level, seeds, sampler)
    renderer.render()
    return simulate_exposure(canvas.image, box.height / 9, augmentation_strength, sampler), renderer
