"""Detect vehicles and other COCO classes with DETR or Mask R-CNN."""

import logging
from dataclasses import dataclass
from http.client import HTTPException
from operator import attrgetter
from pathlib import Path
from pickle import UnpicklingError
from typing import NamedTuple, Protocol

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from torch import nn
from torchvision.models.detection import MaskRCNN, MaskRCNN_ResNet50_FPN_V2_Weights, maskrcnn_resnet50_fpn_v2
from torchvision.ops import box_convert
from transformers import DetrForObjectDetection

from ml.arrays import ImageArray
from ml.errors import SetupError
from ml.geometry import Box, get_image_box, resize_image
from ml.runtime.model_loading import DeviceConfig, build_model_version, fetch_model, parse_fingerprint
from ml.runtime.openvino_model import ExportSpec, ExportWrapper, OpenVinoModel, load_calibration_images
from ml.settings import ModelSettings

logger = logging.getLogger(__name__)

COCO_CAR = 3
COCO_CLASS_COUNT = 91
COCO_SIZE_PX = 800
COCO_VEHICLES = [COCO_CAR, 6, 8]  # and bus and truck
# A roof in deep water is labeled as anything from a boat to a bed, though never as a person or a bike.
# The vehicle probe rejects the false positives.
COCO_LOOKALIKES = [label for label in range(5, COCO_CLASS_COUNT) if label not in COCO_VEHICLES]
MIN_DETECTION_SCORE = 0.3
CONFIDENT_DETECTION_SCORE = 0.9  # at or above this, a box is segmented without a check by the vehicle probe
DETR_INPUT_AREA_PX = 480 * 480
DETR_SIZE_STEP_PX = 32  # limits the number of input sizes, as the CPU kernels cache buffers for each


class WeightsDownloadError(SetupError):
    """torchvision's COCO weights could not be downloaded, or the downloaded file is corrupt."""


class DetectionTarget(NamedTuple):
    """The COCO classes to detect, and the lookalike classes that they may be mislabeled as."""

    classes: list[int]
    lookalikes: list[int]
    input_area_px: int = DETR_INPUT_AREA_PX  # pixel count that the image is resized to for DETR


VEHICLES = DetectionTarget(COCO_VEHICLES, COCO_LOOKALIKES)


@dataclass(frozen=True)
class Detection:
    """A box in image pixels, with its score over the target and lookalike classes together."""

    box: Box
    score: float
    target_score: float  # the part of `score` that belongs to target classes rather than lookalikes

    @property
    def is_confident(self) -> bool:
        return self.target_score >= CONFIDENT_DETECTION_SCORE


class Detector(Protocol):
    """An object detector for COCO classes."""

    version: str

    def detect_boxes(self, image: ImageArray, target: DetectionTarget = VEHICLES) -> list[Detection]:
        """Return the deduplicated detections of `target` in an RGB `image`, best first."""


class Detr:
    """DETR, run by PyTorch or, in int8, by OpenVINO."""

    def __init__(self, name: str, device_config: DeviceConfig) -> None:
        model_directory = fetch_model(name)
        version = build_model_version(name, model_directory)
        self.version, self._compute = device_config.format_version(version), device_config

        def load_network() -> nn.Module:
            # OpenVINO's fused attention fails on the decoder's fixed queries.
            attention = "eager" if device_config.int8 else None
            detr = DetrForObjectDetection.from_pretrained(
                model_directory, dtype=device_config.dtype, attn_implementation=attention
            )
            nn.Module.to(detr, device_config.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
            return ExportWrapper(detr, lambda detr, image: attrgetter("logits", "pred_boxes")(detr(image)))

        def build_export_source() -> ExportSpec:
            return ExportSpec(load_network(), list(map(self._preprocess_image, load_calibration_images())), [2, 3])

        self._network = (
            OpenVinoModel(f"detr-{parse_fingerprint(version)}", build_export_source)
            if device_config.int8
            else load_network()
        )

    def _preprocess_image(self, image: ImageArray, area_px: int = DETR_INPUT_AREA_PX) -> torch.Tensor:
        """Return a batch of one image, resized to about `area_px` pixels with sides rounded to the size step."""
        frame = get_image_box(image)
        scale = (area_px / frame.area) ** 0.5
        steps = np.round(np.array([frame.width, frame.height]) * scale / DETR_SIZE_STEP_PX).clip(2, 64)
        return self._compute.preprocess_batch([resize_image(image, *(steps * DETR_SIZE_STEP_PX).astype(int).tolist())])

    @torch.inference_mode()
    def detect_boxes(self, image: ImageArray, target: DetectionTarget = VEHICLES) -> list[Detection]:
        """Return the detections of `target`, scoring each box by its summed class probabilities."""
        frame, (logits, center_boxes) = (
            get_image_box(image),
            self._network(self._preprocess_image(image, target.input_area_px)),
        )
        probabilities = logits[0].float().softmax(-1)
        target_scores, lookalike_scores = (
            probabilities[:, classes].sum(dim=1).tolist() for classes in (target.classes, target.lookalikes)
        )
        boxes = box_convert(center_boxes[0].float(), "cxcywh", "xyxy").tolist()
        return _suppress_duplicates(
            [
                Detection(
                    Box(*box).scale_by(frame.width, frame.height).clip_to(frame),
                    target_score + lookalike_score,
                    target_score,
                )
                for box, target_score, lookalike_score in zip(boxes, target_scores, lookalike_scores, strict=True)
                if target_score + lookalike_score >= MIN_DETECTION_SCORE
            ]
        )


class MaskRcnn:
    """The box branch of torchvision's Mask R-CNN, with COCO or fine-tuned weights."""

    def __init__(self, weights: Path | None, device_config: DeviceConfig) -> None:
        self.version = (
            build_model_version(str(weights), weights) if weights else "torchvision/maskrcnn_resnet50_fpn_v2@COCO_V1"
        )
        self._compute = device_config
        network = load_maskrcnn(weights).eval()
        # SAM supplies the masks. Without its mask branch, the model does not paste a full-size mask for each detection.
        network.roi_heads.mask_roi_pool = network.roi_heads.mask_head = network.roi_heads.mask_predictor = None
        self._network = network.to(device_config.device)

    @torch.inference_mode()
    def detect_boxes(self, image: ImageArray, target: DetectionTarget = VEHICLES) -> list[Detection]:
        """Return the detections whose label is one of the classes or lookalikes of `target`."""
        tensor = torch.tensor(image, device=self._compute.device).permute(2, 0, 1) / 255
        # Always float32: under autocast torchvision decodes boxes in half precision, and a distant person's box moves
        # far enough (IoU 0.63 in bfloat16) for a blur to miss.
        (outputs,) = self._network([tensor])
        rows = zip(*(outputs[key].tolist() for key in ("boxes", "scores", "labels")), strict=True)
        return _suppress_duplicates(
            [
                Detection(Box(*box), score, score * (label in target.classes))
                for box, score, label in rows
                if label in target.classes + target.lookalikes and score >= MIN_DETECTION_SCORE
            ]
        )


def load_maskrcnn(weights: Path | None) -> MaskRCNN:
    """Return Mask R-CNN with a `weights` file from `train maskrcnn`, or with COCO weights if it is None."""
    if weights is None:
        try:
            return maskrcnn_resnet50_fpn_v2(weights=MaskRCNN_ResNet50_FPN_V2_Weights.COCO_V1)
        except (OSError, HTTPException, RuntimeError, EOFError, UnpicklingError) as error:  # the last three: truncated
            raise WeightsDownloadError(str(error) or type(error).__name__) from error
    network = build_untrained_maskrcnn()
    try:
        with safe_open(weights, "pt") as file:
            network.load_state_dict({name: file.get_tensor(name) for name in file.offset_keys()})
            network.transform.min_size = (int((file.metadata() or {}).get("side_px", COCO_SIZE_PX)),)
    except (SafetensorError, RuntimeError) as error:
        raise SetupError(f"{weights} is not a safetensors file of torchvision's maskrcnn_resnet50_fpn_v2.") from error
    return network


def build_untrained_maskrcnn() -> MaskRCNN:
    return maskrcnn_resnet50_fpn_v2(weights=None, num_classes=COCO_CLASS_COUNT)


def load_detector(settings: ModelSettings, device_config: DeviceConfig) -> Detector:
    """Return the configured detector. Fall back to DETR if Mask R-CNN's COCO weights cannot be downloaded."""
    if settings.resolve_auto(device_config.is_gpu).detector == "maskrcnn":
        try:
            return MaskRcnn(settings.maskrcnn_weights, device_config)
        except WeightsDownloadError as error:
            logger.warning("Mask R-CNN's weights are unavailable (%s). Using DETR to find vehicles.", error)
    return Detr(settings.detr_model, device_config)


def _suppress_duplicates(detections: list[Detection]) -> list[Detection]:
    """Apply non-maximum suppression across classes, and return the remaining detections, best first."""
    retained: list[Detection] = []
    for detection in sorted(detections, key=lambda candidate: -candidate.score - candidate.target_score):
        if all(detection.box.compute_iou(other.box) < 0.6 for other in retained):
            retained.append(detection)
    return retained
