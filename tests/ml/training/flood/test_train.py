"""Tests of training the embedder, the probes and Mask R-CNN."""

import shutil

import numpy as np
import pytest
import torch
from django.core.management import CommandError, call_command
from safetensors.torch import load_file, save_file

from ml.errors import SetupError
from ml.flood.observe import FloodObserver
from ml.media.image import load_photo
from ml.networks.coco_detector import MaskRcnn, build_untrained_maskrcnn, load_detector
from ml.networks.linear_probes import LinearProbes
from ml.runtime.model_loading import DeviceConfig
from ml.settings import ModelSettings
from ml.training.checkpoint import Checkpoint
from ml.training.flood import train_embedder
from ml.training.flood.probe_samples import ProbeSample
from ml.training.flood.train_probes import fit_probes
from tests.factories.common import SAMPLE, SAMPLES


@pytest.mark.models
def test_embedder_training_resumes_reduces_error_and_invalidates_index(tmp_path, monkeypatch, caplog):
    output_path = tmp_path / "embedder.safetensors"
    command = ["train", "flood-embedder", "--examples=16", f"--cache={tmp_path}", f"--out={output_path}"]
    monkeypatch.setattr(train_embedder, "STEPS_PER_CHECKPOINT", 3)
    monkeypatch.setattr(
        train_embedder, "HEAD_CONFIGS", [train_embedder.HeadTrainingConfig(epochs=24, learning_rate=2.5e-4, seed=0)]
    )
    save = Checkpoint.save

    def save_and_interrupt(checkpoint):
        save(checkpoint)
        raise KeyboardInterrupt

    with monkeypatch.context() as interrupted:
        interrupted.setattr(Checkpoint, "save", save_and_interrupt)
        with pytest.raises(KeyboardInterrupt):
            call_command(*command)
    call_command(*command)
    steps, _, errors = zip(*(log.args for log in caplog.records if log.name == train_embedder.__name__), strict=True)
    assert steps == (3, 6, 9, 12)
    assert errors[-1] < 0.8 * errors[0]
    with pytest.raises(SetupError, match="another embedder"):
        FloodObserver(ModelSettings(flood_embedder=output_path))


def test_probe_fitting_excludes_held_out_groups():
    rows = np.random.default_rng(0).normal(size=(50, 2)).astype(np.float32)
    samples = [
        ProbeSample(probe, group, rows + np.float32(shift) * (1 if target else -1), target)
        for probe in ("vehicle", "water")
        for group, shift in (("kept", (3, 0)), ("held out", (0, 3)))
        for target in (True, False)
    ]
    first_weight, second_weight, _ = fit_probes(samples, {"held out"}).water
    assert first_weight > 5 * abs(second_weight)


def test_train_command_fits_probes_on_labeled_directory(scene_directory, flood_observer, tmp_path):
    call_command("train", "flood-probes", str(scene_directory), f"--out={tmp_path / 'probes'}")
    probes = LinearProbes.load(tmp_path / "probes", flood_observer.backbone.fingerprint)
    assert np.corrcoef(probes.vehicle, flood_observer.probes.vehicle)[0, 1] > 0.1
    with pytest.raises(SetupError, match="another backbone"):
        LinearProbes.load(tmp_path / "probes", "something else")


@pytest.mark.models
def test_mask_rcnn_trains_on_masks_then_fine_tunes_on_boxes(scene_directory, tmp_path, monkeypatch):
    first_weights, second_weights, photos = tmp_path / "first", tmp_path / "second", tmp_path / "photos"
    call_command(
        "train", "maskrcnn", str(scene_directory), "--from-imagenet", "--steps=2", "--side=96", f"--out={first_weights}"
    )
    shutil.copytree(scene_directory, photos, ignore=shutil.ignore_patterns("*.png"))
    monkeypatch.setenv("WATERLINE_MASKRCNN_WEIGHTS", str(first_weights))
    call_command("train", "maskrcnn", str(photos), "--steps=2", "--side=96", f"--out={second_weights}")
    before, after = (
        load_file(path)["roi_heads.box_predictor.cls_score.weight"] for path in (first_weights, second_weights)
    )
    assert 0 < (after - before).abs().max() < 0.001
    settings = ModelSettings(device="cpu", detector="maskrcnn", maskrcnn_weights=second_weights)
    assert isinstance(load_detector(settings, DeviceConfig.from_settings(settings)), MaskRcnn)


@pytest.mark.slow
def test_mask_rcnn_boxes_are_in_photo_coordinates(tmp_path):
    torch.manual_seed(0)
    tensors = build_untrained_maskrcnn().state_dict()
    for part in ("cls_score", "bbox_pred"):
        tensors[f"roi_heads.box_predictor.{part}.weight"].zero_()
    tensors["roi_heads.box_predictor.cls_score.bias"][3] = 20
    save_file(tensors, tmp_path / "all cars", {"side_px": "96"})
    detections = MaskRcnn(tmp_path / "all cars", DeviceConfig.from_settings(ModelSettings(device="cpu"))).detect_boxes(
        load_photo(SAMPLE).image
    )
    assert 320 < max(detection.box.x1 for detection in detections) <= 640
    assert all(detection.is_confident for detection in detections)


@pytest.mark.models
def test_directory_without_vehicle_annotations_is_rejected(tmp_path):
    with pytest.raises(CommandError, match="No vehicle is marked"):
        call_command("train", "maskrcnn", str(SAMPLES), "--from-imagenet", f"--out={tmp_path / 'weights'}")
