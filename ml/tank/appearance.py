"""Learns each fish's appearance online, and uses it to undo identity swaps after contacts and gaps.

While a track is unbroken, its patches are positive examples of that fish, and the other fishes' patches in the same
frames are negative examples. These correspond to the P and N experts of tracking-learning-detection (TLD).
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from ml.arrays import FloatArray, IntArray, Mask
from ml.tank.blobs import Blob

_PATCH_LENGTH, _PATCH_WIDTH = 12, 6
_DESCRIPTOR_SIZE = _PATCH_LENGTH * _PATCH_WIDTH // 2 + 3
_MIN_CONFIRMED, _MIN_RECENT, _RECENT_TO_CONFIRM = 20, 6, 30  # descriptor counts
_CORRELATION_FRAMES = 12  # this many consecutive descriptors carry about as much information as one
_MAX_CONFIRMED = 1500
_SWAP_LOG_ODDS = 3  # the evidence needed to overrule motion; no correct pair came near it on real clips
_NO_CONTACT = -1


def compute_descriptor(blob: Blob, body_px: float) -> FloatArray:
    """Return the appearance descriptor (D,) of `blob`.

    It is the front of the body, aligned to its heading and averaged across the spine, then its log area, length and
    peak contrast.
    """
    cos, sin = math.cos(blob.heading) * body_px / 14, math.sin(blob.heading) * body_px / 14
    x, y = blob.center[0] - blob.origin[0] - 0.5, blob.center[1] - blob.origin[1] - 0.5
    rotation = np.array([(cos, -0.7 * sin), (sin, 0.7 * cos)])
    transform = np.column_stack([rotation, (x, y) - rotation @ ((_PATCH_LENGTH - 1) / 2, (_PATCH_WIDTH - 1) / 2)])
    patch = cv2.warpAffine(
        blob.patch, transform, (_PATCH_LENGTH, _PATCH_WIDTH), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    )
    symmetric = (patch[: _PATCH_WIDTH // 2] + patch[::-1][: _PATCH_WIDTH // 2].astype(float)).ravel() / (2 * blob.peak)
    return np.append(symmetric, 3 * np.log([blob.area / body_px**2, blob.length / body_px, blob.peak / 64]))


@dataclass
class AppearanceModel:
    """Per-fish appearance statistics, for restoring identities after fish have been in contact."""

    confirmed: FloatArray  # (fish, D + 1): the sum of each fish's descriptors, then their count
    recent: FloatArray  # the same, for descriptors since its identity was last ambiguous
    scatter: FloatArray  # the within-fish scatter matrix, with the sample count in its last cell
    contacts: IntArray  # (fish, fish): the last frame in which each pair could have been swapped

    @classmethod
    def create_empty(cls, fish_count: int) -> AppearanceModel:
        """Return a model of `fish_count` fish with no samples."""
        sums, contacts = np.zeros((2, fish_count, _DESCRIPTOR_SIZE + 1)), np.full((fish_count, fish_count), _NO_CONTACT)
        return cls(sums[0], sums[1], np.zeros((_DESCRIPTOR_SIZE + 1, _DESCRIPTOR_SIZE + 1)), contacts)

    def add_descriptors(self, fish_indices: IntArray, descriptors: FloatArray) -> None:
        """Add one of `descriptors` (N, D) to each of `fish_indices`, and update the scatter matrix."""
        counted = np.column_stack([descriptors, np.ones(len(fish_indices))])
        sums = self.recent[fish_indices] + self.confirmed[fish_indices] * (
            self.contacts[fish_indices] == _NO_CONTACT
        ).all(axis=1, keepdims=True)
        deviations = (counted - sums / sums[:, -1:].clip(1) * (*[1] * _DESCRIPTOR_SIZE, 0))[sums[:, -1] >= _MIN_RECENT]
        self.scatter += deviations.T @ deviations
        self.recent[fish_indices] += counted

    def mark_ambiguous(self, fish_indices: IntArray, frame: int, is_near: Mask | bool = True) -> None:
        """Record that from `frame` on, any pair of `fish_indices` for which `is_near` holds may be swapped."""
        self._confirm_identities(
            fish_indices[
                (self.contacts[fish_indices] == _NO_CONTACT).all(axis=1)
                | (self.recent[fish_indices, -1] >= _MIN_RECENT)
            ]
        )
        pairs = np.ix_(fish_indices, fish_indices)
        self.recent[fish_indices], self.contacts[pairs] = 0, np.where(is_near, frame, self.contacts[pairs])

    def compute_dissimilarity(self, descriptors: FloatArray) -> FloatArray:
        """Return costs (fish, descriptors): about 1 for a fish's own descriptor, and 1 if it has too few samples."""
        costs = self._compute_distances(descriptors, _compute_means(self.confirmed + self.recent)).T / _DESCRIPTOR_SIZE
        return np.where((self.confirmed + self.recent)[:, -1:] >= _MIN_CONFIRMED, costs, 1)

    def resolve_swaps(self) -> list[tuple[int, int, int]]:
        """Return each detected swap as (fish, other fish, first frame), and exchange their recent descriptors."""
        swaps = []
        while swap := self._find_likeliest_swap():
            pair = list(swap)
            swaps.append((*swap, int(self.contacts[swap])))
            self.recent[pair] = self.recent[pair[::-1]]
            self.contacts[pair] = self.contacts[:, pair] = _NO_CONTACT
        self._confirm_identities(np.flatnonzero(self.recent[:, -1] >= _RECENT_TO_CONFIRM))
        return swaps

    def _find_likeliest_swap(self) -> tuple[int, int] | None:
        """Return the pair whose exchange gains the most log-likelihood, if the gain exceeds _SWAP_LOG_ODDS."""
        recent_counts, confirmed_counts = self.recent[:, -1], self.confirmed[:, -1]
        ready = (recent_counts >= _MIN_RECENT) & (confirmed_counts >= _MIN_CONFIRMED)
        suspects = (self.contacts != _NO_CONTACT) & ready & ready[:, None]
        if not np.triu(suspects, 1).any():
            return None
        # Consecutive descriptors share position and lighting, so even a long run counts as only a few samples.
        effective_counts = 1 / (_CORRELATION_FRAMES / recent_counts.clip(1) + 0.5)
        costs = (
            self._compute_distances(_compute_means(self.recent), _compute_means(self.confirmed))
            * effective_counts[:, None]
            / 2
        )
        gains = np.where(suspects, costs.diagonal() + costs.diagonal()[:, None] - costs - costs.T, 0)
        first, second = np.unravel_index(gains.argmax(), gains.shape)
        return (int(first), int(second)) if gains.max() > _SWAP_LOG_ODDS else None

    def _confirm_identities(self, fish_indices: IntArray) -> None:
        """Merge these fishes' recent descriptors into the confirmed ones, and clear their contacts."""
        self.confirmed[fish_indices] += self.recent[fish_indices]
        self.confirmed[fish_indices] /= (self.confirmed[fish_indices, -1:] / _MAX_CONFIRMED).clip(1)
        self.recent[fish_indices], self.contacts[fish_indices], self.contacts[:, fish_indices] = (
            0,
            _NO_CONTACT,
            _NO_CONTACT,
        )

    def _compute_distances(self, first: FloatArray, second: FloatArray) -> FloatArray:
        """Return squared Mahalanobis distances under the within-fish covariance, which discounts changes of pose."""
        covariance = self.scatter[:-1, :-1] / max(self.scatter[-1, -1], 1)
        whitening = np.linalg.inv(
            np.linalg.cholesky(covariance + (0.1 * covariance.diagonal().mean() + 1e-3) * np.eye(_DESCRIPTOR_SIZE))
        )
        return np.asarray(np.square((first @ whitening.T)[:, None] - second @ whitening.T).sum(axis=-1))


def _compute_means(sums: FloatArray) -> FloatArray:
    return np.asarray(sums[:, :-1] / sums[:, -1:].clip(1))
