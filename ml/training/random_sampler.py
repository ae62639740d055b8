"""Seeded random sampling that returns plain Python numbers."""

import math
from collections.abc import Sequence

import numpy as np


class RandomSampler:
    """A wrapper around a NumPy generator, with shorthand for scalar samples."""

    def __init__(self, *seed: int) -> None:
        self.rng = np.random.default_rng(seed)

    def __call__(self, probability: float) -> bool:
        """Return True with the given `probability`."""
        return self.rng.random() < probability

    def uniform(self, low: float, high: float) -> float:
        """Return a uniform sample from [low, high)."""
        return low + (high - low) * self.rng.random()

    def log_uniform(self, low: float, high: float) -> float:
        """Return a log-uniform sample from [low, high)."""
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def normal(self, std: float) -> float:
        """Return a normal sample with mean 0 and standard deviation `std`."""
        return self.rng.normal(0, std)

    def randint(self, low: int, high: int) -> int:
        """Return a uniform integer from `low` to `high`, both inclusive."""
        return low + int(self.rng.random() * (high - low + 1))

    def choice[Item](self, items: Sequence[Item]) -> Item:
        """Return a uniformly chosen element of `items`."""
        return items[self.randint(0, len(items) - 1)]
