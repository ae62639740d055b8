"""Tests of flood scene generation, mesh loading and inpainting."""

import json

import numpy as np
import pytest
import torch
import trimesh
from diffusers import AutoencoderKL, DDIMScheduler, StableDiffusionInpaintPipeline, UNet2DConditionModel
from django.core.management import CommandError, call_command
from PIL import Image
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

from ml.geometry import Box
from ml.runtime.model_loading import DeviceConfig
from ml.settings import ModelSettings
from ml.training.flood import inpaint, shards, test_set
from ml.training.flood.synthesize import FloodDatasetConfig, generate_scene, get_vehicle_mask_path
from ml.training.labels import read_labels


@pytest.mark.slow
def test_generated_scenes_include_depths_boxes_and_masks(scene_directory):
    labels = read_labels(scene_directory)
    assert [label.value for label in labels] == [
        generate_scene(FloodDatasetConfig(5, 4), index).depth_cm for index in range(4)
    ]
    for label in labels:
        assert label.box == Box.from_mask(np.array(Image.open(get_vehicle_mask_path(label.path))) == 1)


@pytest.mark.slow
def test_nonempty_output_directory_is_rejected(scene_directory):
    with pytest.raises(CommandError, match="not empty"):
        call_command("synthesize", "flood", out=scene_directory, count=1)


def test_vehicles_are_loaded_from_mesh_directory(tmp_path):
    trimesh.creation.box((5.2, 1.9, 2.3)).export(tmp_path / "crate.glb")
    scene = generate_scene(FloodDatasetConfig(0, 1, tmp_path), 0)
    assert scene.body == "van"
    assert (scene.vehicle_ids == 1).mean() > 0.01


def test_mesh_in_millimeters_is_rejected(tmp_path):
    trimesh.creation.box((4400, 1800, 1450)).export(tmp_path / "car.stl")
    with pytest.raises(CommandError, match=r"car\.stl measures 4400.*metres"):
        call_command("synthesize", "flood", out=tmp_path / "out", meshes=tmp_path)


@pytest.mark.slow
def test_training_excludes_test_set_meshes(real_data_directory):
    names = {mesh_asset.name for mesh_asset in shards.load_training_mesh_assets(real_data_directory / "cars")}
    assert len(names) == 11
    assert not names & set(test_set.MESH_NAMES)


@pytest.fixture
def tiny_diffusion_model(tmp_path):
    """Return the path of a minimal inpainting pipeline with random weights."""
    torch.manual_seed(0)
    (tmp_path / "vocab.json").write_text(json.dumps({"<|startoftext|>": 0, "<|endoftext|>": 1}))
    (tmp_path / "merges.txt").write_text("#version: 0.2\n")
    small_config = {"layers_per_block": 1, "norm_num_groups": 4}
    text_config = CLIPTextConfig(
        vocab_size=2, hidden_size=8, num_attention_heads=1, num_hidden_layers=1, intermediate_size=8
    )
    StableDiffusionInpaintPipeline(
        vae=AutoencoderKL(
            down_block_types=["DownEncoderBlock2D"] * 4,
            up_block_types=["UpDecoderBlock2D"] * 4,
            block_out_channels=[4] * 4,
            **small_config,
        ),
        unet=UNet2DConditionModel(
            sample_size=64,
            in_channels=9,
            down_block_types=["DownBlock2D"] * 3,
            up_block_types=["UpBlock2D"] * 3,
            block_out_channels=[8] * 3,
            cross_attention_dim=8,
            attention_head_dim=1,
            **small_config,
        ),
        text_encoder=CLIPTextModel(text_config),
        tokenizer=CLIPTokenizer.from_pretrained(tmp_path, model_max_length=77),
        scheduler=DDIMScheduler(steps_offset=1, clip_sample=False),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    ).save_pretrained(tmp_path / "model")
    return str(tmp_path / "model")


@pytest.mark.slow
def test_inpainting_changes_only_water_pixels(tiny_diffusion_model):
    scene = generate_scene(FloodDatasetConfig(5, 4), 1)
    inpainted = inpaint.WaterInpainter(
        tiny_diffusion_model, DeviceConfig.from_settings(ModelSettings(device="cpu")), 0
    ).inpaint_water(scene)
    changed = (inpainted.image != scene.image).any(axis=2)
    assert changed[scene.water_mask].mean() > 0.9
    assert not changed[~scene.water_mask].any()
    assert inpainted.depth_cm == scene.depth_cm
