"""Tileable noise and texture sampling."""

from functools import cache

import cv2
import numpy as np

from ml.arrays import FloatArray

TILE_SIZE_PX = 256
_MAX_ROW_LENGTH = 4096  # cv2.remap limits each dimension to 32,767, so long point lists are reshaped into rows


@cache
def _generate_noise_tile() -> FloatArray:
    """Return four independent channels of smooth noise with unit variance and features about 8 px wide."""
    frequency = np.hypot(*np.meshgrid(np.fft.rfftfreq(TILE_SIZE_PX), np.fft.fftfreq(TILE_SIZE_PX)))
    spectrum = frequency / (0.05**2 + frequency**2) ** 1.5
    white_noise = np.random.default_rng(0).normal(size=(4, TILE_SIZE_PX, TILE_SIZE_PX))
    tile = np.fft.irfft2(np.fft.rfft2(white_noise) * spectrum).transpose(1, 2, 0)
    return np.ascontiguousarray(tile / tile.std(), np.float32)


def sample_noise(x: FloatArray, y: FloatArray, feature_size: float) -> FloatArray:
    """Return four noise values per point, shape (*x.shape, 4). `feature_size` is in the units of `x` and `y`."""
    return sample_texture(
        _generate_noise_tile(), (x * (8 / feature_size)) % TILE_SIZE_PX, (y * (8 / feature_size)) % TILE_SIZE_PX
    )


def sample_texture(texture: FloatArray, column: FloatArray, row: FloatArray) -> FloatArray:
    """Sample `texture` bilinearly, wrapping at its edges. Return shape (*column.shape, channels)."""
    count, channels = column.size, texture.shape[2]
    width = min(max(count, 1), _MAX_ROW_LENGTH)
    coordinates = np.zeros(((count // width + 1) * width, 2), np.float32)
    coordinates[:count, 0], coordinates[:count, 1] = column.ravel(), row.ravel()
    samples = cv2.remap(texture, coordinates.reshape(-1, width, 2), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    return np.asarray(samples.reshape(-1, channels)[:count].reshape(*column.shape, channels))
