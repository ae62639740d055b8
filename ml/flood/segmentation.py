"""Segment a vehicle from its box, with SAM or SAM 2.1."""

from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import cv2
import numpy as np
import torch
from torch import nn
from transformers import Sam2Config, Sam2Model, SamModel

from ml.arrays import FloatArray, ImageArray, Mask
from ml.errors import SetupError
from ml.geometry import Box, get_image_box, remove_small_components, resize_image
from ml.runtime.model_loading import DeviceConfig, build_model_version, fetch_model, parse_fingerprint
from ml.runtime.openvino_model import ExportSpec, ExportWrapper, OpenVinoModel, load_calibration_images
from ml.settings import ModelSettings

SAM2_INPUT_SIZE_PX = 320  # a tenth of the cost of the native 1024, and still larger than the embedder's crop
CONTEXT_FACTOR = 1.35  # size of SAM's input window relative to the boxes


@dataclass(frozen=True)
class Segmentation:
    """The mask of one object."""

    mask: Mask  # has the photo's height and width
    predicted_iou: float  # SAM's estimate of the mask's IoU with the ground truth


class Segmenter(Protocol):
    """A segmentation model that is prompted with boxes."""

    version: str
    input_size_px: int

    def predict(self, square_image: ImageArray, boxes: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return mask logits (box, height, width) that span `square_image`, and the predicted IoU of each mask."""


class TransformersSam:
    """SAM or SAM 2.1, loaded with transformers."""

    def __init__(self, name: str, device_config: DeviceConfig, *, is_sam2: bool) -> None:
        model_directory = fetch_model(name)
        self.version = build_model_version(name, model_directory)
        self._compute = device_config
        self._network: Any
        if is_sam2:
            config: Any = Sam2Config.from_pretrained(model_directory)
            config.prompt_encoder_config.image_size = SAM2_INPUT_SIZE_PX
            config.vision_config.backbone_feature_sizes = [[SAM2_INPUT_SIZE_PX // step] * 2 for step in (4, 8, 16)]
            # Use attention windows that divide the input evenly, as the native sizes would need much padding.
            config.vision_config.backbone_config.window_size_per_stage[2:] = (
                SAM2_INPUT_SIZE_PX // 32,
                SAM2_INPUT_SIZE_PX // 64,
            )
            self._network = Sam2Model.from_pretrained(model_directory, config=config, dtype=device_config.dtype)
        else:
            self._network = SamModel.from_pretrained(model_directory, dtype=device_config.dtype)
        self.input_size_px: int = self._network.config.prompt_encoder_config.image_size
        self._network.to(device_config.device)
        self._encoder: nn.Module = ExportWrapper(self._network, lambda sam, image: sam.get_image_embeddings(image))
        if device_config.int8 and is_sam2:
            self._encoder = OpenVinoModel(
                f"sam2-{parse_fingerprint(self.version)}-{self.input_size_px}", self._build_export_source
            )
            self.version, self._network.vision_encoder = device_config.format_version(self.version), None
            self._network = deepcopy(self._network)  # releases the memory-mapped weights file

    def _build_export_source(self) -> ExportSpec:
        """Return the image encoder and its calibration inputs, for int8 conversion."""
        squares = (resize_image(image, self.input_size_px, self.input_size_px) for image in load_calibration_images())
        return ExportSpec(self._encoder, [self._compute.preprocess_batch([square_image]) for square_image in squares])

    @torch.inference_mode()
    def predict(self, square_image: ImageArray, boxes: FloatArray) -> tuple[FloatArray, FloatArray]:
        prompts = torch.tensor(boxes[None], dtype=torch.float32, device=self._compute.device)
        embeddings = self._encoder(self._compute.preprocess_batch([square_image]))
        output = self._network(image_embeddings=embeddings, input_boxes=prompts, multimask_output=False)
        return output.pred_masks[0, :, 0].float().cpu().numpy(), output.iou_scores[0, :, 0].float().cpu().numpy()


class MetaSam:
    """One of Meta's .pth checkpoints, loaded with segment-anything."""

    def __init__(self, checkpoint: Path, device_config: DeviceConfig) -> None:
        try:
            from segment_anything import SamPredictor, sam_model_registry
        except ImportError as error:
            raise SetupError("A .pth checkpoint needs the extra `sam`: pip install '.[sam]'") from error
        self.version = build_model_version(str(checkpoint), checkpoint)
        tensors = torch.load(checkpoint, map_location="cpu", weights_only=True)
        width = len(tensors.get("image_encoder.patch_embed.proj.bias", ()))
        variant = {768: "vit_b", 1024: "vit_l", 1280: "vit_h"}.get(width)
        if variant is None:
            raise SetupError(f"{checkpoint} is not a SAM ViT-B, ViT-L or ViT-H checkpoint.")
        network = sam_model_registry[variant]()
        network.load_state_dict(tensors)
        self.input_size_px: int = network.image_encoder.img_size
        self._compute = device_config
        self._predictor = SamPredictor(network.to(device_config.device))

    @torch.inference_mode()
    def predict(self, square_image: ImageArray, boxes: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return one logit mask (N, H, W) and its predicted IoU (N,) for each of `boxes` (N, 4)."""
        prompts = torch.tensor(boxes, dtype=torch.float32, device=self._compute.device)
        with self._compute.autocast():
            self._predictor.set_image(square_image)
            _, predicted_ious, logits = self._predictor.predict_torch(None, None, prompts, multimask_output=False)
        return logits[:, 0].float().cpu().numpy(), predicted_ious[:, 0].float().cpu().numpy()


def load_segmenter(settings: ModelSettings, device_config: DeviceConfig) -> Segmenter:
    """Return the segmenter that `settings` select for this device."""
    if settings.resolve_auto(device_config.is_gpu).outliner == "sam2":
        return TransformersSam(settings.sam2_model, device_config, is_sam2=True)
    if settings.sam_model.endswith(".pth"):
        return MetaSam(Path(settings.sam_model), device_config)
    return TransformersSam(settings.sam_model, device_config, is_sam2=False)


def segment_boxes(segmenter: Segmenter, image: ImageArray, boxes: list[Box]) -> list[Segmentation]:
    """Return a segmentation for each of `boxes`, from one pass of the image encoder (nearly all of SAM's cost)."""
    frame = get_image_box(image)
    rows, columns = _compute_context_window(Box.from_boxes(boxes)).clip_to(frame).to_slices()
    window = image[rows, columns]
    height, width = window.shape[:2]
    size_px = segmenter.input_size_px
    square_image = resize_image(window, size_px, size_px)
    prompts = [
        box.translate_by(-columns.start, -rows.start).scale_by(size_px / width, size_px / height) for box in boxes
    ]
    segmentations = []
    for box, logits, predicted_iou in zip(boxes, *segmenter.predict(square_image, np.array(prompts)), strict=True):
        raw_mask = np.zeros(image.shape[:2], bool)
        raw_mask[rows, columns] = cv2.resize(logits, (width, height)) > 0
        box_region = box.expand_by(1.2).to_slices()
        mask = np.zeros_like(raw_mask)
        mask[box_region] = remove_small_components(raw_mask[box_region])
        segmentations.append(Segmentation(mask, float(predicted_iou)))
    return segmentations


def _compute_context_window(box: Box) -> Box:
    """Return `box` with a margin and an aspect ratio of at most 2, so that a roof is recognizable when square."""
    x, y = box.center
    half_width = CONTEXT_FACTOR * max(box.width, box.height / 2) / 2
    half_height = CONTEXT_FACTOR * max(box.height, box.width / 2) / 2
    return Box(x - half_width, y - half_height, x + half_width, y + half_height)
