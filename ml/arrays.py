"""Array type aliases and small vector helpers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

ImageArray = NDArray[np.uint8]  # height x width x RGB
Mask = NDArray[np.bool_]
FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]


def normalize_vectors(vectors: FloatArray) -> FloatArray:
    """Return the vectors scaled to length 1 along the last axis, in the same shape."""
    length: FloatArray = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    return vectors / np.maximum(length, 1e-9)[..., None]


def wrap_to_period(values: FloatArray | float, period: FloatArray | float = 1) -> FloatArray:
    """Return `values` wrapped into the range [-period / 2, period / 2)."""
    return np.asarray((values + period / 2) % period - period / 2)
