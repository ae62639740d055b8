"""The Muon optimizer, which steps along each kernel's orthogonalized momentum.

PyTorch's implementation uses bfloat16, which takes four seconds per step on a CPU that must emulate it.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)  # by Keller Jordan; they maximize the slope at zero
_ITERATION_COUNT = 4
_MOMENTUM = 0.95
_WEIGHT_DECAY = 0.05
_ADAMW_UPDATE_RMS = 0.2  # matching it lets both optimizers use the same learning rate


class Muon(torch.optim.Optimizer):
    """Muon with Nesterov momentum and decoupled weight decay, in the parameters' own precision."""

    def __init__(self, kernels: Iterable[Tensor], learning_rate: float) -> None:
        super().__init__(kernels, {"lr": learning_rate})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Update every kernel that has a gradient."""
        (group,) = self.param_groups
        for kernel in (kernel for kernel in group["params"] if kernel.grad is not None):
            momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
            update = kernel.grad.lerp(momentum.lerp_(kernel.grad, 1 - _MOMENTUM), _MOMENTUM).flatten(1)
            step_size = group["lr"] * _ADAMW_UPDATE_RMS * max(update.shape) ** 0.5
            kernel.mul_(1 - group["lr"] * _WEIGHT_DECAY).sub_(orthogonalize(update).view(kernel.shape), alpha=step_size)


def orthogonalize(matrix: Tensor) -> Tensor:
    """Return `matrix` with every singular value near 1, by Newton-Schulz iteration on the smaller Gram matrix."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalize(matrix.T).T.contiguous()
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    gram, (a, b, c) = matrix @ matrix.T, _NEWTON_SCHULZ_COEFFICIENTS
    transform = identity = torch.eye(len(gram), device=gram.device)
    for _ in range(_ITERATION_COUNT):
        factor = a * identity + torch.addmm(gram, gram, gram, beta=b, alpha=c)
        transform, gram = factor @ transform, factor @ gram @ factor
    return transform @ matrix
