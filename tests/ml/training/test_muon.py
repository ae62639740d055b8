"""Tests of the Muon optimizer."""

import pytest
import torch

from ml.training.muon import Muon


@pytest.mark.parametrize("shape", [(8, 6, 3, 3), (40, 16, 1, 1)])
def test_updates_match_pytorch_muon(shape):
    torch.manual_seed(0)
    kernel = torch.randn(shape).to(memory_format=torch.channels_last)
    initial_weights, matrix = kernel.flatten(1).clone(), kernel.flatten(1).clone()
    optimizer = Muon([kernel], 0.01)
    reference_optimizer = torch.optim.Muon([matrix], 0.01, 0.05, ns_steps=4, adjust_lr_fn="match_rms_adamw")
    for gradient in torch.randn(5, *shape):
        kernel.grad, matrix.grad = gradient, gradient.flatten(1)
        optimizer.step()
        reference_optimizer.step()
    assert (kernel.flatten(1) - matrix).norm() < 0.05 * (matrix - initial_weights).norm()
