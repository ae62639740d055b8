"""Embed vehicle crops in the vector space of the gallery index."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import cast

import torch
from safetensors import SafetensorError
from torch import nn

from ml.arrays import FloatArray
from ml.errors import SetupError
from ml.flood.crop import Crop, crop_box
from ml.flood.head import DEPTH_UNIT_M, Head, HeadOutput, load_heads
from ml.flood.patches import MASK_CELLS, compute_shape_features
from ml.geometry import get_image_box
from ml.networks.dinov2 import Backbone
from ml.networks.dinov2_input import COLUMNS, ROWS
from ml.runtime.model_loading import build_model_version, parse_fingerprint
from ml.runtime.openvino_model import load_calibration_images


@dataclass(frozen=True)
class EmbedderOutput:
    """The ensemble's predictions for one crop."""

    embedding: FloatArray
    depths_cm: FloatArray  # each head's position along the depth axis, from an arbitrary origin
    expected_error_cm: float
    tilt_probability: float
    body_probability: FloatArray  # per mask cell of the crop: the probability of vehicle rather than reflection


class Embedder:
    """An ensemble of heads on one backbone.

    The embedding's first axis, depth, is the mean over the heads. Their other axes are concatenated.
    """

    def __init__(self, backbone: Backbone, weights: Path) -> None:
        """Load the heads from `weights`. Raises SetupError if they do not match `backbone`."""
        self.version = build_model_version(str(weights), weights)
        self.fingerprint = f"{backbone.fingerprint}+{parse_fingerprint(self.version)}"
        self._compute = backbone.device_config
        try:
            self._heads = load_heads(backbone.model_directory, weights)
        except (SafetensorError, RuntimeError, KeyError) as error:
            raise SetupError(f"{weights} is not an embedder that was trained on {backbone.version}.") from error
        self._heads.eval().to(self._compute.device)
        for head_index, head in enumerate(cast(Iterable[Head], self._heads) if self._compute.int8 else ()):
            name, blocks = f"{parse_fingerprint(self.version)}-{head_index}", nn.Sequential(*head.blocks)
            head.blocks = nn.ModuleList(
                [backbone.convert_to_openvino(name, blocks, partial(_build_calibration_inputs, backbone, head))]
            )

    @torch.inference_mode()
    def embed_crops(self, crops: Sequence[Crop], tokens: torch.Tensor) -> list[EmbedderOutput]:
        """Return the predictions for each of `crops`. `tokens` is the output of the backbone's trunk for them."""
        shapes = compute_shape_features(crops).to(tokens.device)
        with self._compute.autocast():
            outputs = [head(tokens.float(), shapes) for head in self._heads]
        stacked = HeadOutput(*(torch.stack(parts, dim=1).cpu() for parts in zip(*outputs, strict=True)))  # crop x head
        depths, other_axes = stacked.embedding[..., 0], stacked.embedding[..., 1:].flatten(1) / len(outputs) ** 0.5
        cells = stacked.body_logits.mean(dim=1).sigmoid().view(-1, ROWS, COLUMNS, MASK_CELLS, MASK_CELLS)
        columns = (
            torch.column_stack([depths.mean(dim=1), other_axes]).numpy(),
            100 * DEPTH_UNIT_M * depths.numpy(),
            (100 * DEPTH_UNIT_M * stacked.log_error.exp().mean(dim=1)).tolist(),
            stacked.tilt_logit.mean(dim=1).sigmoid().tolist(),
            cells.transpose(2, 3).reshape(-1, ROWS * MASK_CELLS, COLUMNS * MASK_CELLS).numpy(),
        )
        return [EmbedderOutput(*row) for row in zip(*columns, strict=True)]


@torch.no_grad()
def _build_calibration_inputs(backbone: Backbone, head: Head) -> list[torch.Tensor]:
    """Return sample inputs of the blocks of `head`, for int8 calibration."""
    crops = (crop_box(image, get_image_box(image).expand_by(0.7)) for image in load_calibration_images())
    return [
        head.add_shape_features(backbone.compute_trunk_tokens([crop.image]), compute_shape_features([crop]))
        for crop in crops
    ]
