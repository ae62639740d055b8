import json

import numpy as np
import pytest
from django.core.management import call_command
from hypothesis import given
from hypothesis import strategies as st

from ml.networks.box_detector import BoxDetector
from ml.runtime.model_loading import DeviceConfig
from ml.settings import ModelSettings
from ml.tank.level_detector import LevelDetector
from ml.training.random_sampler import RandomSampler
from ml.training.tank.vessel import Vessel


@given(st.integers(0, 1000), st.sampled_from(["box", "cylinder"]))
def test_the_near_wall_runs_from_left_to_right_with_its_rim_on_top(seed, shape):
    vessel = Vessel.sample_random(RandomSampler(seed), shape, 35)
    rim, base = vessel.project_near_line(1), vessel.project_near_line(0)
    assert rim[0, 0] < rim[-1, 0]
    assert (rim[:, 1] < base[:, 1]).all()
    camera_distances = np.linalg.norm(vessel.section - vessel.camera[:2], axis=1)
    assert camera_distances.argmin() in vessel.find_near_indices()


@pytest.mark.models
def test_generated_tanks_are_written_and_scored(tmp_path, capsys):
    call_command("synthesize", "tank", "--count=11", "--seed=2", "--processes=1", f"--out={tmp_path}")
    capsys.readouterr()
    call_command("evaluate", "tank", tmp_path, "--json")
    scores = json.loads(capsys.readouterr().out)
    assert (scores["photos"], scores["to_be_refused"]) == (10, 1)
    assert scores["measured"] >= 0.6
    assert scores["measured_mean_error"] < 1.5


@pytest.mark.models
@pytest.mark.parametrize(("model", "model_class"), [("tank-level", LevelDetector), ("tank-fish", BoxDetector)])
def test_training_writes_weights_that_load(tmp_path, monkeypatch, model, model_class):
    monkeypatch.setattr(
        f"ml.training.tank.train_{model[5:]}.TRAINING_SEEDS", (0, 0)
    )  # one texture seed keeps the test fast
    call_command("train", model, "--steps=1", "--processes=0", f"--out={tmp_path / 'new.safetensors'}")
    assert model_class(tmp_path / "new.safetensors", DeviceConfig.from_settings(ModelSettings())).version.startswith(
        "new.safetensors@"
    )
