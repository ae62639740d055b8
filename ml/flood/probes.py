"""Apply the linear probes to a crop: whether it shows a vehicle, and whether that stands in water."""

import numpy as np
from scipy.special import expit

from ml.arrays import FloatArray
from ml.flood.crop import Crop
from ml.flood.patches import pool_patches
from ml.flood.schema import Water
from ml.networks.dinov2_input import COLUMNS, ROWS
from ml.networks.linear_probes import LinearProbes, compute_logits

NEARBY_PATCH_COUNT = 10
SCENE_SIZE_PX = (336, 252)  # 24 x 18 patches, enough for a flooded stretch in the distance


def predict_vehicle_probability(probes: LinearProbes, tokens: FloatArray) -> float:
    """Return the probability that a crop shows a vehicle. `tokens` is the backbone's output for the crop."""
    return float(expit(compute_logits(extract_vehicle_features(tokens), probes.vehicle)))


def predict_water_probabilities(probes: LinearProbes, crop: Crop, tokens: FloatArray) -> Water:
    """Return the probabilities of water at the vehicle's base and elsewhere in `crop`."""
    water_logits, base_weights = compute_logits(tokens[1:], probes.water), compute_base_weights(crop)
    base_logits = water_logits[base_weights > 0.3]
    background_logits = water_logits[
        (pool_patches(crop.vehicle_coverage)[:, 0] < 0.3) & (pool_patches(crop.frame_coverage)[:, 0] > 0.9)
    ]
    # Half of the base is enough: people and other vehicles may occlude the rest.
    return Water(
        at_foot=_pool_top_logits(base_logits, len(base_logits) // 2) if len(base_logits) > 1 else None,
        nearby=_pool_top_logits(background_logits, NEARBY_PATCH_COUNT) if len(background_logits) else 0,
    )


def compute_water_fraction(probes: LinearProbes, tokens: FloatArray) -> float:
    """Return the fraction of patches classified as water. `tokens` is the backbone's output for the whole photo."""
    return round(float(np.mean(compute_logits(tokens[1:], probes.water) > 0)), 3)


def extract_vehicle_features(tokens: FloatArray) -> FloatArray:
    """Return the vehicle probe's input: the class token followed by the mean of the central patches."""
    center_mean = tokens[1:].reshape(ROWS, COLUMNS, -1)[2:-3, 3:-3].mean(axis=(0, 1))
    return np.concatenate([tokens[0], center_mean])


def compute_base_weights(crop: Crop) -> FloatArray:
    """Return a weight from 0 to 1 for each patch: how much it shows of the area directly below the vehicle."""
    vehicle, in_frame = (
        pool_patches(coverage).reshape(ROWS, COLUMNS) for coverage in (crop.vehicle_coverage, crop.frame_coverage)
    )
    at_or_below = np.maximum.accumulate(vehicle[::-1])[::-1]
    above = np.maximum(*(np.pad(vehicle, ((rows, 0), (0, 0)))[:ROWS] for rows in (1, 2)))
    return np.asarray((above * (1 - at_or_below) * (in_frame > 0.9)).ravel())


def _pool_top_logits(water_logits: FloatArray, count: int) -> float:
    """Return the sigmoid of the mean of the `count` highest logits."""
    return round(float(expit(np.sort(water_logits)[-count:].mean())), 3)
