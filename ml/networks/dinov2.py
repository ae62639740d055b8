"""DINOv2, split into a frozen trunk and the final blocks, which the flood embedder fine-tunes."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import nn
from transformers import Dinov2Model

from ml.arrays import FloatArray, ImageArray
from ml.geometry import resize_image
from ml.networks.dinov2_input import COLUMNS, HEIGHT_PX, ROWS, WIDTH_PX
from ml.runtime.model_loading import DeviceConfig, build_model_version, fetch_model, parse_fingerprint
from ml.runtime.openvino_model import ExportSpec, OpenVinoModel, load_calibration_images

FINE_TUNED_BLOCK_COUNT = 3


class Backbone:
    """The DINOv2 feature extractor. It runs through OpenVINO if the device configuration selects int8."""

    def __init__(self, name: str, device_config: DeviceConfig) -> None:
        self.model_directory = fetch_model(name)
        version = build_model_version(name, self.model_directory)
        self.fingerprint = parse_fingerprint(version)
        self.version, self.device_config = device_config.format_version(version), device_config
        model: Any = Dinov2Model.from_pretrained(self.model_directory, dtype=device_config.dtype)
        nn.Module.to(model, device_config.device)
        self._embeddings, blocks = model.embeddings, model.encoder.layer
        self._trunk: nn.Module = nn.Sequential(*blocks[:-FINE_TUNED_BLOCK_COUNT])
        self._final_blocks: nn.Module = nn.Sequential(*blocks[-FINE_TUNED_BLOCK_COUNT:], model.layernorm)
        if device_config.int8:
            self._embeddings.interpolate_pos_encoding = _cache_position_encodings(
                self._embeddings.interpolate_pos_encoding
            )
            self._trunk = self.convert_to_openvino(
                "trunk", self._trunk, lambda: list(map(self._embed_patches, load_calibration_crops()))
            )
            self._final_blocks = self.convert_to_openvino(
                "rest",
                self._final_blocks,
                lambda: [self.compute_trunk_tokens([crop]) for crop in load_calibration_crops()],
            )

    def convert_to_openvino(
        self, name: str, blocks: nn.Module, examples: Callable[[], list[torch.Tensor]]
    ) -> nn.Module:
        """Return `blocks` as an int8 OpenVINO model, calibrated on `examples()` and cached under `name`."""
        static_shape = (1 + ROWS * COLUMNS, self._embeddings.cls_token.shape[-1])
        return OpenVinoModel(
            f"dinov2-{self.fingerprint}-{name}", lambda: ExportSpec(blocks, examples(), dynamic_axes=[1]), static_shape
        )

    @torch.no_grad()
    def compute_trunk_tokens(self, images: Sequence[ImageArray]) -> torch.Tensor:
        """Return the frozen trunk's output, shaped (image, token, channel). The class token comes first."""
        tokens: torch.Tensor = self._trunk(self._embed_patches(*images))
        return tokens

    @torch.no_grad()
    def compute_generic_features(self, tokens: torch.Tensor) -> FloatArray:
        """Apply the pretrained final blocks to trunk `tokens`, and return (image, token, channel) features.

        The probes use these, as they represent objects such as boats and hedges, which the fine-tuned embedder does
        not.
        """
        return np.asarray(self._final_blocks(tokens).float().cpu().numpy())

    @torch.no_grad()
    def _embed_patches(self, *images: ImageArray) -> torch.Tensor:
        """Return the patch and position embeddings of equally sized `images`."""
        tokens: torch.Tensor = self._embeddings(self.device_config.preprocess_batch(list(images)))
        return tokens

    def extract_features(self, images: Sequence[ImageArray]) -> FloatArray:
        """Return the pretrained DINOv2 features of `images`, shaped (image, token, channel)."""
        return self.compute_generic_features(self.compute_trunk_tokens(images))


def _cache_position_encodings(interpolate: Callable[[torch.Tensor, int, int], torch.Tensor]) -> Any:
    """Memoize `interpolate` by image size, its only real input. It takes a tenth of the trunk's run time."""
    encodings: dict[tuple[int, int], torch.Tensor] = {}

    def get_encoding(tokens: torch.Tensor, height: int, width: int) -> torch.Tensor:
        if (height, width) not in encodings:
            encodings[height, width] = interpolate(tokens, height, width)
        return encodings[height, width]

    return get_encoding


def load_calibration_crops() -> list[ImageArray]:
    """Return the int8 calibration images, resized to the flood embedder's input size."""
    return [resize_image(image, WIDTH_PX, HEIGHT_PX) for image in load_calibration_images()]


get_shared_backbone = cache(Backbone)  # one instance is shared by all measurement kinds
