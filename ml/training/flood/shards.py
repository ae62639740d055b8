"""Render training examples, and cache the frozen trunk's features of them on disk."""

import hashlib
from collections.abc import Sequence
from functools import cache, partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

from ml.flood.patches import MASK_CELLS, compute_shape_features, pool_patches
from ml.flood.vehicles.body_types import BODY_TYPES
from ml.networks.dinov2 import Backbone
from ml.runtime.model_loading import DeviceConfig, compute_fingerprint, fetch_model
from ml.settings import ModelSettings
from ml.training.flood import test_set
from ml.training.flood.examples import EmbedderExample, generate_examples
from ml.training.flood.meshes import MeshAsset, list_mesh_files, load_mesh_assets
from ml.training.parallel import map_in_processes

SHARD_SIZE = 500
SEED = 11


def make_shards(
    cache_directory: Path,
    example_count: int,
    mesh_directory: Path | None,
    settings: ModelSettings,
    processes: int | None,
) -> list[Path]:
    """Return the paths of shards that hold `example_count` examples.

    Only missing shards are rendered, so an interrupted run resumes.
    """
    cache_directory = cache_directory / _compute_cache_key(mesh_directory, settings)
    cache_directory.mkdir(parents=True, exist_ok=True)
    sizes = [min(SHARD_SIZE, example_count - start) for start in range(0, example_count, SHARD_SIZE)]
    shards = [
        (cache_directory / f"examples-{shard_index:04}-{size}.safetensors", shard_index, size)
        for shard_index, size in enumerate(sizes)
    ]
    missing = [shard for shard in shards if not shard[0].exists()]
    list(map_in_processes(partial(_write_shard, mesh_directory, settings), missing, "Rendering examples", processes))
    return [path for path, _, _ in shards]


def load_training_mesh_assets(mesh_directory: Path | None) -> list[MeshAsset]:
    """Return the meshes in `mesh_directory`, except those reserved for the test set."""
    return (
        [mesh_asset for mesh_asset in load_mesh_assets(mesh_directory) if mesh_asset.name not in test_set.MESH_NAMES]
        if mesh_directory
        else []
    )


def _compute_cache_key(mesh_directory: Path | None, settings: ModelSettings) -> str:
    """Return a hash of the backbone and the meshes, so that shards made from other inputs are not reused."""
    parts = [fetch_model(settings.backbone_model), *(list_mesh_files(mesh_directory) if mesh_directory else [])]
    return hashlib.sha256("".join(map(compute_fingerprint, parts)).encode()).hexdigest()[:12]


@cache
def _load_worker_resources(mesh_directory: Path | None, settings: ModelSettings) -> tuple[list[MeshAsset], Backbone]:
    return load_training_mesh_assets(mesh_directory), Backbone(
        settings.backbone_model, DeviceConfig.from_settings(settings)
    )


def _write_shard(mesh_directory: Path | None, settings: ModelSettings, shard: tuple[Path, int, int]) -> None:
    """Render one `shard`, given as (path, index, example count), and write it atomically."""
    path, shard_index, size = shard
    mesh_assets, backbone = _load_worker_resources(mesh_directory, settings)
    stream = islice(generate_examples(mesh_assets, np.random.default_rng([SEED, shard_index])), size)
    parts = []
    while batch := list(islice(stream, 8)):
        parts.append(_collate_examples(batch, backbone))
    partial_file = path.with_suffix(".partial")
    save_file({name: torch.cat([part[name] for part in parts]) for name in parts[0]}, partial_file)
    partial_file.rename(path)


def _collate_examples(batch: Sequence[EmbedderExample], backbone: Backbone) -> dict[str, torch.Tensor]:
    """Return the trunk's tokens, the shape features and the training targets of `batch`, by name."""
    crops, streets = [example.crop for example in batch], [example.street for example in batch]
    return {
        "tokens": backbone.compute_trunk_tokens([crop.image for crop in crops]).cpu().bfloat16(),
        "shapes": compute_shape_features(crops).bfloat16(),
        "patch_height_m": torch.tensor(np.stack([example.patch_height_m.ravel() for example in batch])),
        "body_cells": torch.tensor(
            np.stack([pool_patches(example.body_coverage, MASK_CELLS) for example in batch])
        ).bfloat16(),
        "depth_m": torch.tensor([float(street.depth_m) for street in streets]),
        "view_deg": torch.tensor([(float(street.azimuth_deg), street.elevation_deg) for street in streets]),
        "tilt_deg": torch.tensor([street.tilt_deg for street in streets]),
        "body": torch.tensor([BODY_TYPES.index(street.car.body) for street in streets]),
        "height_m": torch.tensor([street.car.height_m for street in streets]),
    }
