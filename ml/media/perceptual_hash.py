"""A 64-bit perceptual hash that is robust to downscaling, compression and small edits."""

import cv2
import numpy as np

from ml.arrays import ImageArray
from ml.geometry import resize_image

MAX_HAMMING_DISTANCE = 7


def compute_perceptual_hash(image: ImageArray) -> int:
    """Return the hash of `image`: one bit per low-frequency DCT coefficient, set if it exceeds their median."""
    gray = cv2.cvtColor(resize_image(image, 32, 32), cv2.COLOR_RGB2GRAY)
    coefficients = cv2.dct(gray.astype(np.float32))[1:9, 1:9]
    return int.from_bytes(np.packbits(coefficients > np.median(coefficients)).tobytes())


def split_hash(perceptual_hash: int) -> list[int]:
    """Split a 64-bit hash into four 16-bit lookup keys, each prefixed with its index (multi-index hashing).

    Two hashes within MAX_HAMMING_DISTANCE (7) have a segment that differs by at most one bit.
    """
    return [(index << 16) | ((perceptual_hash >> (16 * index)) & 0xFFFF) for index in range(4)]


def list_neighbor_segments(perceptual_hash: int) -> list[int]:
    """Return every lookup key that differs by at most one bit from a segment of `perceptual_hash`."""
    return [segment ^ ((1 << bit) >> 1) for segment in split_hash(perceptual_hash) for bit in range(17)]
