"""Fine-tune Mask R-CNN on generated scenes, or on photos with boxes."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from torchvision.models.detection import MaskRCNN
from torchvision.ops import masks_to_boxes

from ml.arrays import ImageArray
from ml.errors import BadInputError, SetupError
from ml.flood.segmentation import load_segmenter, segment_boxes
from ml.geometry import Box
from ml.media.image import load_photo
from ml.networks.coco_detector import COCO_CAR, build_untrained_maskrcnn, load_maskrcnn
from ml.runtime.model_loading import WEIGHTS_FILE, DeviceConfig, fetch_model
from ml.settings import ModelSettings
from ml.training.checkpoint import Checkpoint
from ml.training.flood.synthesize import get_vehicle_mask_path
from ml.training.labels import GroundTruthLabel

logger = logging.getLogger(__name__)

IMAGENET_TRUNK = "timm/resnet50.a1_in1k"
BATCH_SIZE = 2
REGIONS_PER_IMAGE = 48  # torchvision's 512 suit COCO's crowded scenes, and cost ten times as much
MIN_VEHICLE_AREA_PX = 40
STEPS_PER_CHECKPOINT = 50


@dataclass(frozen=True)
class MaskRcnnTrainingConfig:
    """The hyperparameters of a fine-tuning run."""

    steps: int
    size_px: int  # of an image's shorter side; saved with the weights, and used at inference too
    from_imagenet: bool  # start without COCO's weights


@dataclass(frozen=True)
class MaskRcnnExample:
    """A resized photo with its instance masks."""

    image: ImageArray
    vehicle_ids: ImageArray  # per pixel: the vehicle's number from 1, or 0 for background


def train_maskrcnn(
    labels: Sequence[GroundTruthLabel], config: MaskRcnnTrainingConfig, output_path: Path, settings: ModelSettings
) -> None:
    """Fine-tune on `labels`, resuming from a checkpoint if there is one, and write the weights to `output_path`."""
    torch.manual_seed(0)
    device_config = DeviceConfig.from_settings(settings)
    network = _load_initial_model(config, settings).to(device_config.device).train()
    examples = _load_examples(labels, config.size_px, settings)
    network.transform.min_size = (config.size_px,)
    network.roi_heads.fg_bg_sampler.batch_size_per_image = REGIONS_PER_IMAGE
    # A batch of two is too small for batch normalization statistics, and the first layers need no tuning.
    trunk = network.backbone.body.eval().requires_grad_(False)
    tuned = [weights.requires_grad_() for layer in (trunk.layer3, trunk.layer4) for weights in layer.parameters()]
    heads = [weights for name, weights in network.named_parameters() if ".body." not in name]
    optimizer = torch.optim.AdamW([{"params": tuned}, {"params": heads}], fused=True)
    learning_rates = [5e-5, 5e-4 if config.from_imagenet else 5e-5]
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, learning_rates, total_steps=config.steps + 1, pct_start=0.1
    )
    checkpoint = Checkpoint(output_path, (config, labels), (network, optimizer, schedule))
    checkpoint.restore_state()

    for step in range(schedule.last_epoch, config.steps):
        rng = np.random.default_rng(step)
        batch = [
            _build_training_pair(examples[index], rng, device_config)
            for index in rng.integers(len(examples), size=BATCH_SIZE)
        ]
        with device_config.autocast():
            loss = torch.stack(list(network(*zip(*batch, strict=True)).values())).sum()
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 5)
        optimizer.step()
        schedule.step()
        if (step + 1) % STEPS_PER_CHECKPOINT == 0:
            logger.info("Step %d of %d: loss %.2f", step + 1, config.steps, loss.item())
            checkpoint.save()
    save_file(
        {name: tensor.cpu() for name, tensor in network.state_dict().items()},
        output_path,
        {"side_px": str(config.size_px)},
    )
    checkpoint.delete()


def _load_initial_model(config: MaskRcnnTrainingConfig, settings: ModelSettings) -> MaskRCNN:
    """Return Mask R-CNN with an ImageNet trunk, or with the configured or COCO weights."""
    if config.from_imagenet:
        network, trunk = build_untrained_maskrcnn(), load_file(fetch_model(IMAGENET_TRUNK) / WEIGHTS_FILE)
        network.backbone.body.load_state_dict(
            {name: tensor for name, tensor in trunk.items() if not name.startswith("fc.")}
        )
        return network
    try:
        return load_maskrcnn(settings.maskrcnn_weights)
    except OSError as error:
        raise SetupError(
            f"Mask R-CNN's weights are unavailable ({error}). --from-imagenet does not need them."
        ) from error


def _load_examples(labels: Sequence[GroundTruthLabel], size_px: int, settings: ModelSettings) -> list[MaskRcnnExample]:
    """Return an example per annotated photo. SAM segments the boxes of a photo that has no mask file."""
    boxes: dict[Path, list[Box]] = defaultdict(list)
    for label in labels:
        # A depth without a box means an unannotated vehicle, which would be learned as background.
        if label.box or label.value is None or get_vehicle_mask_path(label.path).exists():
            boxes[label.path] += [label.box] if label.box else []
    get_segmenter = cache(lambda: load_segmenter(settings, DeviceConfig.from_settings(settings)))
    examples = []
    for path, photo_boxes in boxes.items():
        photo = load_photo(path)
        scale = size_px / min(photo.image.shape[:2])
        image = np.asarray(cv2.resize(photo.image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), np.uint8)
        if get_vehicle_mask_path(path).exists():
            vehicle_ids = np.array(Image.open(get_vehicle_mask_path(path)).getchannel(0))
        else:
            vehicle_ids = np.zeros(photo.image.shape[:2], np.uint8)
            for number, box in enumerate(photo_boxes, 1):
                (segmentation,) = segment_boxes(get_segmenter(), photo.image, [photo.box_from_original(box)])
                vehicle_ids[segmentation.mask] = number
        resized_ids = cv2.resize(vehicle_ids, image.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        examples.append(MaskRcnnExample(image, np.asarray(resized_ids, np.uint8)))
    if not any(example.vehicle_ids.any() for example in examples):
        raise BadInputError("No vehicle is marked. Give labels.csv a `box` column, or add NAME.vehicles.png masks.")
    return examples


def _build_training_pair(
    example: MaskRcnnExample, rng: np.random.Generator, device_config: DeviceConfig
) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
    """Return `example`, flipped horizontally at random, as an image tensor and a torchvision target."""
    direction = rng.choice([1, -1])
    image, vehicle_ids = (torch.tensor(part[:, ::direction].copy()) for part in (example.image, example.vehicle_ids))
    masks = vehicle_ids == torch.arange(1, int(vehicle_ids.max()) + 1)[:, None, None]
    masks = masks[masks.sum(dim=(1, 2)) >= MIN_VEHICLE_AREA_PX]
    target = {
        "boxes": masks_to_boxes(masks) + torch.tensor([0, 0, 1, 1]),
        "labels": torch.full((len(masks),), COCO_CAR),
        "masks": masks.byte(),
    }
    return image.permute(2, 0, 1).to(device_config.device) / 255, {
        name: tensor.to(device_config.device) for name, tensor in target.items()
    }
