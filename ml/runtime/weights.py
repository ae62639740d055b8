"""Saves and loads model weights as int8, so that the models of every kind fit in the package."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from ml.arrays import ImageArray
from ml.errors import SetupError
from ml.runtime.model_loading import DeviceConfig, build_model_version, parse_fingerprint

_SCALE_SUFFIX = ".step"
_MIN_QUANTIZED_SIZE = 20_000  # smaller tensors, such as first and last layers, are not quantized


def save_weights(model: nn.Module, path: Path, metadata: dict[str, str] | None = None) -> None:
    """Write the quantized state of `model` to `path` as safetensors, with `metadata`."""
    save_file(quantize_tensors(model.state_dict()), path, metadata)


def quantize_tensors(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Return `tensors` with each large one as int8, plus its per-output-channel scale under "<name>.step"."""
    stored = {}
    for name, tensor in tensors.items():
        stored[name] = tensor = tensor.detach().cpu().contiguous()
        if tensor.numel() >= _MIN_QUANTIZED_SIZE:
            scale = tensor.abs().amax(dim=tuple(range(1, tensor.ndim)), keepdim=True).clamp(min=1e-12) / 127
            stored[name], stored[name + _SCALE_SUFFIX] = (tensor / scale).round().to(torch.int8), scale
    return stored


def dequantize_tensors(stored: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Return the tensors in `stored` with their scales applied. This is the inverse of `quantize_tensors`."""
    return {
        name: tensor * stored.get(name + _SCALE_SUFFIX, 1)
        for name, tensor in stored.items()
        if not name.endswith(_SCALE_SUFFIX)
    }


class InferenceModel:
    """A model that this project trained, loaded for inference."""

    def __init__(self, model: nn.Module, weights: Path, device_config: DeviceConfig) -> None:
        self.version = build_model_version(str(weights), weights)
        self.fingerprint = parse_fingerprint(self.version)
        self._device_config, self._model = device_config, _load_for_inference(model, weights, device_config)

    @torch.inference_mode()
    def run(self, images: Sequence[ImageArray]) -> Any:
        """Return the model's output for a batch of equally sized `images`."""
        with self._device_config.autocast():
            return self._model(torch.from_numpy(np.stack(images)).to(self._device_config.device))


def _load_for_inference(model: nn.Module, path: Path, device_config: DeviceConfig) -> nn.Module:
    """Load the weights at `path` into `model`, and return it on its device. Raises SetupError if they do not fit."""
    try:
        model.load_state_dict(dequantize_tensors(load_file(path)))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise SetupError(f"{path} does not hold the weights that this model needs: {str(error)[:200]}") from error
    _fold_batch_norms(model.eval())
    return model.to(device_config.device, device_config.dtype, memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]


def _fold_batch_norms(model: nn.Module) -> None:
    """Fuse each BatchNorm2d into the Conv2d that is declared immediately before it."""
    for parent in list(model.modules()):
        for (convolution_name, convolution), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, convolution_name, fuse_conv_bn_eval(convolution, norm))
                setattr(parent, norm_name, nn.Identity())
