"""Masked losses. A NaN target is ignored."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


def compute_binary_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the mean binary cross-entropy over the targets that are not NaN."""
    return compute_masked_mean(
        functional.binary_cross_entropy_with_logits(logits, targets.nan_to_num(), reduction="none"), targets
    )


def compute_l1_loss(predictions: Tensor, targets: Tensor) -> Tensor:
    """Return the mean absolute error over the targets that are not NaN."""
    return compute_masked_mean((predictions - targets.nan_to_num()).abs(), targets)


def compute_circular_loss(logits: Tensor, angle_revolutions: Tensor, sigma: float) -> Tensor:
    """Return the mean KL divergence from a circular Gaussian of `sigma` bins at `angle_revolutions`.

    The bins on axis 1 of `logits` cover one revolution.
    """
    bin_count = logits.shape[1]
    offsets = (
        torch.arange(bin_count, device=angle_revolutions.device)
        - angle_revolutions.nan_to_num()[..., None] * bin_count
        + bin_count / 2
    ) % bin_count
    targets = (-0.5 * ((offsets - bin_count / 2) / sigma) ** 2).softmax(dim=-1)
    losses = functional.kl_div(logits.movedim(1, -1).log_softmax(dim=-1), targets, reduction="none").sum(dim=-1)
    return compute_masked_mean(losses, angle_revolutions)


def compute_masked_mean(losses: Tensor, targets: Tensor) -> Tensor:
    """Return the mean of `losses` where `targets` is not NaN, or 0 if all are NaN."""
    valid_mask = ~targets.isnan()
    return (losses * valid_mask).sum() / valid_mask.sum().clamp(min=1)


def make_ignored_targets(*shape: int) -> np.ndarray:
    """Return a float32 array of NaN, which the losses ignore."""
    return np.full(shape, np.nan, np.float32)
