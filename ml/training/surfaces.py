"""Renders plain and textured surfaces for the backgrounds of generated scenes."""

from functools import cache

import cv2
import numpy as np

from ml.arrays import FloatArray, ImageArray
from ml.training.random_sampler import RandomSampler
from ml.training.textures import TILE_SIZE_PX, generate_tile

SeedRange = tuple[int, int]


def generate_smooth_noise(size: tuple[int, int], cells: tuple[int, int], sampler: RandomSampler) -> FloatArray:
    """Return smooth noise (H, W) of `size` (width, height), interpolated from a grid of `cells` (columns, rows)."""
    noise = sampler.rng.standard_normal(cells[::-1], np.float32)
    return np.asarray(cv2.resize(noise, size, interpolation=cv2.INTER_CUBIC))


def render_plain_surface(
    size: tuple[int, int], color: FloatArray, sampler: RandomSampler, unevenness: float = 0.12
) -> ImageArray:
    """Return an image of `size` (width, height) in `color`, with brightness that varies smoothly by `unevenness`."""
    cells = (sampler.randint(2, 6), sampler.randint(2, 5))
    coarse = color * (1 + generate_smooth_noise((16, 16), cells, sampler)[..., None] * sampler.uniform(0, unevenness))
    return np.asarray(cv2.resize(coarse.clip(0, 255).astype(np.uint8), size), np.uint8)


def render_texture(
    size: tuple[int, int], family: str, seeds: SeedRange, sampler: RandomSampler, vertical_compression: float = 1
) -> ImageArray:
    """Return an image of `size` (width, height) with a randomly scaled and shifted texture of `family`."""
    zoom, shear = sampler.log_uniform(0.5, 1.6) * TILE_SIZE_PX / max(size), sampler.normal(0.04)
    transform = np.array(
        [(zoom, shear, sampler.uniform(0, 200)), (-shear, zoom * vertical_compression, sampler.uniform(0, 200))]
    )
    tile, flags = _get_blurred_tile(family, sampler.randint(*seeds)), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(tile, transform, size, flags=flags, borderMode=cv2.BORDER_REFLECT), np.uint8)


@cache
def _get_blurred_tile(family: str, seed: int) -> ImageArray:
    return np.asarray(cv2.GaussianBlur(generate_tile(family, seed), (0, 0), 0.4 + seed % 3 * 0.6), np.uint8)
