"""Train the embedder's heads on rendered examples."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

from ml.flood.head import DEPTH_UNIT_M, EMBEDDING_SIZE, Head, HeadOutput, save_heads
from ml.flood.patches import MASK_CELLS
from ml.flood.vehicles.body_types import BODY_TYPES
from ml.networks.dinov2_input import COLUMNS, ROWS
from ml.runtime.model_loading import DeviceConfig, fetch_model
from ml.settings import ModelSettings
from ml.training.checkpoint import Checkpoint

logger = logging.getLogger(__name__)

Batch = dict[str, torch.Tensor]

BATCH_SIZE = 32
NEW_LAYER_LEARNING_RATE = 1.2e-3
SAMPLED_PATCH_COUNT = 96  # of 192, which halves the cost of a step
PATCH_SAMPLING_END_FRACTION = 0.93  # of all steps; the remaining ones use every patch, as inference does
STEPS_PER_CHECKPOINT = 250
TYPICAL_DEPTH_M = 0.6
TILT_THRESHOLD_DEG = 4
# In embedding distance, a 20 degree camera rotation or another body type equals about 5 cm of depth.
VIEW_DISTANCE = 0.55
BODY_DISTANCE = 0.2


@dataclass(frozen=True)
class HeadTrainingConfig:
    """The hyperparameters of one ensemble head."""

    epochs: int
    learning_rate: float  # for DINOv2's blocks
    seed: int


# Long training fits renders best; short training retains more of DINOv2's photo features. Their mean beats both.
HEAD_CONFIGS = (
    HeadTrainingConfig(epochs=4, learning_rate=2.5e-4, seed=0),
    HeadTrainingConfig(epochs=1, learning_rate=1.2e-4, seed=0),
)


def train_embedder(shards: Sequence[Path], output_path: Path, settings: ModelSettings) -> None:
    """Train one head per configuration on `shards`, and write the ensemble to `output_path`."""
    heads, checkpoints = zip(
        *(_train_head(shards, config, output_path, settings) for config in HEAD_CONFIGS), strict=True
    )
    save_heads(heads, fetch_model(settings.backbone_model), output_path)
    for checkpoint in checkpoints:
        checkpoint.delete()


def _train_head(
    shards: Sequence[Path], config: HeadTrainingConfig, output_path: Path, settings: ModelSettings
) -> tuple[Head, Checkpoint]:
    """Train one head, resuming from its checkpoint if there is one. Return the head and the checkpoint."""
    torch.manual_seed(config.seed)
    device_config = DeviceConfig.from_settings(settings)
    data = [load_file(shard) for shard in shards]
    rows = [(shard, row) for shard in data for row in range(len(shard["depth_m"]))]
    shuffled = torch.cat([torch.randperm(len(rows)) for _ in range(config.epochs)])
    order = shuffled.tensor_split(math.ceil(len(shuffled) / BATCH_SIZE))  # avoids a batch of one, which has no pairs
    head, body_classifier = Head(fetch_model(settings.backbone_model)), nn.Linear(EMBEDDING_SIZE, len(BODY_TYPES))
    modules = nn.ModuleList([head, body_classifier]).to(device_config.device).train()
    new_parameters = [weights for name, weights in modules.named_parameters() if ".blocks." not in name]
    optimizer = torch.optim.AdamW(
        [{"params": list(head.blocks.parameters())}, {"params": new_parameters}], weight_decay=0.02, fused=True
    )
    learning_rates = [config.learning_rate, NEW_LAYER_LEARNING_RATE]
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, learning_rates, total_steps=len(order) + 1, pct_start=0.06
    )
    checkpoint = Checkpoint(output_path, (config, shards), (modules, optimizer, schedule))
    checkpoint.restore_state()

    errors = []
    for step in range(schedule.last_epoch, len(order)):
        batch_rows = [rows[index] for index in order[step]]
        batch = {
            name: torch.stack([shard[name][row] for shard, row in batch_rows]).to(device_config.device)
            for name in data[0]
        }
        patch_indices = _sample_patch_indices(
            batch["shapes"], SAMPLED_PATCH_COUNT if step < PATCH_SAMPLING_END_FRACTION * len(order) else ROWS * COLUMNS
        )
        with device_config.autocast():
            output = head(batch["tokens"].float(), batch["shapes"].float(), patch_indices)
        error = (output.embedding[:, 0] - (batch["depth_m"] - TYPICAL_DEPTH_M) / DEPTH_UNIT_M).abs()
        loss = _compute_crop_loss(output, error, batch) + _compute_patch_loss(output, batch, patch_indices)
        loss += 0.1 * functional.cross_entropy(body_classifier(output.embedding) * 8, batch["body"])
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(modules.parameters(), 1)
        optimizer.step()
        schedule.step()
        errors.append(100 * DEPTH_UNIT_M * error.mean().item())
        if (step + 1) % STEPS_PER_CHECKPOINT == 0:
            logger.info("Step %d of %d: %.1f cm on training examples", step + 1, len(order), sum(errors) / len(errors))
            errors.clear()
            checkpoint.save()
    checkpoint.save()
    return head, checkpoint


def _sample_patch_indices(shapes: torch.Tensor, count: int) -> torch.Tensor:
    """Return `count` random patch indices per crop, biased toward the vehicle and its surroundings."""
    vehicle = shapes[..., : MASK_CELLS**2].float().mean(dim=-1).view(-1, 1, ROWS, COLUMNS)
    proximity = functional.avg_pool2d(vehicle, 3, stride=1, padding=1).flatten(1).clamp(max=0.3)
    return (proximity + 0.4 * torch.rand_like(proximity)).topk(count, dim=1).indices


def _compute_crop_loss(output: HeadOutput, depth_error: torch.Tensor, batch: Batch) -> torch.Tensor:
    """Return the loss on depth, predicted error, tilt and pairwise embedding distances.

    The first axis regresses depth. Distances along the others should equal the differences in viewpoint, body type and
    height.
    """
    azimuth, elevation = batch["view_deg"].deg2rad().T
    view = torch.stack([azimuth.cos() * elevation.cos(), azimuth.sin() * elevation.cos(), elevation], dim=1)
    body = functional.one_hot(batch["body"], len(BODY_TYPES)) * BODY_DISTANCE / 2**0.5
    target_embedding = torch.cat([view * VIEW_DISTANCE, body, batch["height_m"][:, None] * 0.3], dim=1)
    distance_loss = functional.l1_loss(functional.pdist(output.embedding[:, 1:]), functional.pdist(target_embedding))
    laplace_loss = (depth_error.detach() * (-output.log_error).exp() + output.log_error).mean()
    tilt_loss = functional.binary_cross_entropy_with_logits(
        output.tilt_logit, (batch["tilt_deg"] > TILT_THRESHOLD_DEG).float()
    )
    return 0.75 * depth_error.mean() + 0.6 * distance_loss + 0.08 * laplace_loss + 0.15 * tilt_loss


def _compute_patch_loss(output: HeadOutput, batch: Batch, patch_indices: torch.Tensor) -> torch.Tensor:
    """Return the loss on each patch's height and body mask, which supervises far more per render than one depth."""
    heights = (batch["patch_height_m"].gather(1, patch_indices) - 1) / DEPTH_UNIT_M
    valid_mask = ~heights.isnan()
    cells = batch["body_cells"].take_along_dim(patch_indices[..., None], dim=1).float()
    height_loss = functional.l1_loss(output.patch_height[valid_mask], heights[valid_mask])
    return 0.75 * height_loss + 0.5 * functional.binary_cross_entropy_with_logits(output.body_logits, cells)
