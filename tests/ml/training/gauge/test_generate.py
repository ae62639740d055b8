"""Synthetic gauge scenes, training examples and the training commands."""

import numpy as np
import pytest
import torch
from django.core.management import call_command

from ml.gauge.detector import StaffDetector
from ml.gauge.profile import StaffReader
from ml.media.image import load_photo
from ml.runtime.model_loading import DeviceConfig
from ml.settings import ModelSettings
from ml.training.gauge import test_set
from ml.training.gauge.reader_examples import generate_reader_examples
from ml.training.gauge.scene_config import CONDITIONS
from ml.training.gauge.synthesize import generate_test_scene
from ml.training.gauge.training_config import build_training_ranges
from ml.training.labels import read_labels
from ml.training.random_sampler import RandomSampler


@pytest.mark.slow
def test_synthesize_is_deterministic_and_covers_all_conditions(tmp_path):
    call_command("synthesize", "gauge", f"--out={tmp_path}", "--count=6", "--seed=4", "--processes=1")
    labels = read_labels(tmp_path)
    assert tuple(label.group for label in labels) == CONDITIONS
    regenerated = generate_test_scene(4, 5)
    assert np.abs(load_photo(labels[5].path).image.astype(int) - regenerated.image).mean() < 3
    assert labels[5].box.y1 == pytest.approx(regenerated.posts[0].project_center(np.zeros(1))[0, 1], abs=0.5)


def test_training_excludes_test_fonts_and_held_out_backgrounds():
    fonts = test_set.RANGES.fonts
    ranges = build_training_ranges(fonts[0].parent, (8, 20))
    assert ranges.fonts
    assert not set(ranges.fonts) & set(fonts)
    assert not set(ranges.textures) & set(test_set.TEXTURES)
    assert ranges.texture_seeds[1] < test_set.RANGES.texture_seeds[0]


@pytest.mark.slow
def test_waterline_target_matches_start_of_water_zone():
    sampler = RandomSampler(0)
    examples = [example for _ in range(12) for example in generate_reader_examples(test_set.RANGES, sampler)]
    wet_examples = [example for example in examples if example["waterline"][0].any() and (example["zone"] == 2).any()]
    assert len(wet_examples) > 20
    assert all(
        abs(example["waterline"][0].argmax() - 4 * (example["zone"] == 2).argmax()) <= 3 for example in wet_examples
    )


@pytest.mark.models
@pytest.mark.parametrize(("name", "model"), [("gauge-finder", StaffDetector), ("gauge-reader", StaffReader)])
def test_train_writes_loadable_weights(tmp_path, name, model):
    output_path = tmp_path / "weights.safetensors"
    call_command("train", name, f"--out={output_path}", "--steps=2", "--processes=0", f"--fonts={tmp_path}")
    loaded = model(output_path, DeviceConfig.from_settings(ModelSettings(device="cpu")))
    assert all(torch.isfinite(weights).all() for weights in loaded._model.parameters())
    assert list(tmp_path.iterdir()) == [output_path]
