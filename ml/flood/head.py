"""The trained part of the embedder. Nearby embeddings share depth, viewpoint and body type."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file, save_file
from torch import nn
from transformers import Dinov2Model

from ml.flood.patches import MASK_CELLS, SHAPE_FEATURE_COUNT
from ml.networks.dinov2 import FINE_TUNED_BLOCK_COUNT
from ml.networks.dinov2_input import COLUMNS, ROWS
from ml.runtime.weights import dequantize_tensors, quantize_tensors

EMBEDDING_SIZE = 64
DEPTH_UNIT_M = 0.25  # a difference in depth of this much is a distance of 1
_DELTA_SUFFIX = ".change"
_TOKEN_SCALE = 0.16  # standard deviation of the trunk's output, to which the added inputs are scaled


class HeadOutput(NamedTuple):
    """The predictions of one head for a batch of crops."""

    embedding: torch.Tensor
    log_error: torch.Tensor  # log of the predicted depth error, in DEPTH_UNIT_M
    tilt_logit: torch.Tensor
    patch_height: torch.Tensor  # above the road; an auxiliary training target, unused at inference
    body_logits: torch.Tensor  # per mask cell: vehicle rather than reflection


class Head(nn.Module):
    """DINOv2's last blocks, fine-tuned, followed by per-patch and per-crop linear outputs."""

    def __init__(self, backbone_directory: Path) -> None:
        super().__init__()
        pretrained = Dinov2Model.from_pretrained(backbone_directory, dtype=torch.float32)
        width = pretrained.config.hidden_size
        # The attribute names are the keys of stored weights.
        self.blocks = nn.ModuleList(pretrained.encoder.layer[-FINE_TUNED_BLOCK_COUNT:])
        self.shape = nn.Linear(SHAPE_FEATURE_COUNT, width, bias=False)
        self.position = nn.Parameter(torch.zeros(ROWS * COLUMNS, width))
        self.norm = nn.LayerNorm(width)
        self.per_patch = nn.Linear(width, 2 + MASK_CELLS**2)  # attention logit, height and mask logits
        self.whole = nn.Linear(2 * width, EMBEDDING_SIZE + 2)  # per crop: embedding, log error and tilt logit
        nn.init.normal_(self.shape.weight, std=0.02)
        for output in (self.per_patch, self.whole):
            nn.init.normal_(output.weight, std=0.001)
            nn.init.zeros_(output.bias)

    def add_shape_features(
        self, tokens: torch.Tensor, shapes: torch.Tensor, patch_indices: torch.Tensor | None = None
    ) -> torch.Tensor:
        """Return `tokens` with shape and position embeddings added to the patches, keeping only `patch_indices`."""
        patches = tokens[:, 1:] + _TOKEN_SCALE * (self.shape(shapes) + self.position)
        if patch_indices is not None:
            patches = patches.take_along_dim(patch_indices[..., None], dim=1)
        return torch.cat([tokens[:, :1], patches], dim=1)

    def forward(
        self, tokens: torch.Tensor, shapes: torch.Tensor, patch_indices: torch.Tensor | None = None
    ) -> HeadOutput:
        """Return the predictions for `tokens` (batch, 1 + patches, channels).

        `shapes` is (batch, patches, SHAPE_FEATURE_COUNT). `patch_indices` selects a subset of the patches, which makes
        a training step cheaper.
        """
        tokens = self.add_shape_features(tokens, shapes, patch_indices)
        for block in self.blocks:
            tokens = block(tokens)
        # The outputs need more precision than bfloat16 has.
        with torch.autocast(tokens.device.type, enabled=False):
            tokens = self.norm(tokens.float())
            patch_outputs = self.per_patch(tokens[:, 1:])
            attended = (patch_outputs[..., :1].softmax(dim=1) * tokens[:, 1:]).sum(dim=1)
            crop_outputs = self.whole(torch.cat([tokens[:, 0], attended], dim=1))
        return HeadOutput(
            crop_outputs[:, :EMBEDDING_SIZE],
            crop_outputs[:, -2],
            crop_outputs[:, -1],
            patch_outputs[..., 1],
            patch_outputs[..., 2:],
        )


def save_heads(heads: Sequence[Head], backbone_directory: Path, path: Path) -> None:
    """Write `heads` to the safetensors file `path`.

    DINOv2's blocks are stored as deltas from the pretrained weights, which are small enough for 8-bit quantization.
    """
    pretrained = _get_block_weights(nn.ModuleList(Head(backbone_directory) for _ in heads))
    tensors = nn.ModuleList(heads).state_dict()
    deltas = {name + _DELTA_SUFFIX: tensors.pop(name).cpu() - weights for name, weights in pretrained.items()}
    save_file({name: weights.half().cpu() for name, weights in tensors.items()} | quantize_tensors(deltas), path)


def load_heads(backbone_directory: Path, path: Path) -> nn.ModuleList:
    """Return the heads that `save_heads` wrote to `path`."""
    tensors = dequantize_tensors(load_file(path))
    heads = nn.ModuleList(Head(backbone_directory) for name in tensors if name.endswith(".position"))
    blocks = {name: weights + tensors.pop(name + _DELTA_SUFFIX) for name, weights in _get_block_weights(heads).items()}
    heads.load_state_dict(tensors | blocks)
    return heads


def _get_block_weights(heads: nn.ModuleList) -> dict[str, torch.Tensor]:
    """Return the state dict entries of the DINOv2 blocks."""
    return {name: weights for name, weights in heads.state_dict().items() if ".blocks." in name}
