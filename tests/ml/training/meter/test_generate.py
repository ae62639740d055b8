import zipfile

import numpy as np
import pytest
from django.core.management import CommandError, call_command

from ml.media.image import load_photo
from ml.pipeline import Pipeline
from ml.settings import ModelSettings
from ml.training.labels import read_labels
from ml.training.meter import test_set
from ml.training.meter.synthesize import generate_scene
from ml.training.meter.training_config import build_training_ranges
from tests.factories.common import encode_image, make_noise_image
from tests.factories.meter import DRUMS

FONTS = test_set.RANGES.fonts[0].parent


@pytest.mark.slow
def test_synthesize_writes_every_style_deterministically(tmp_path):
    call_command("synthesize", "meter", f"--out={tmp_path}", "--count=10", "--seed=4", "--processes=1")
    labels, (image, truth) = read_labels(tmp_path), generate_scene(4, 1)
    assert {label.style for label in labels} == {"drum", "lcd", "dials", "needle"}
    assert (labels[1].value, labels[1].unit, labels[9].value) == (float(truth.text), truth.unit.lower(), None)
    assert np.abs(load_photo(labels[1].path).image.astype(int) - image).mean() < 3


def test_training_excludes_test_set_fonts_and_backgrounds():
    ranges = build_training_ranges(FONTS)
    assert not set(ranges.fonts) & set(test_set.RANGES.fonts)
    assert ranges.background_seeds[1] < test_set.RANGES.background_seeds[0]


@pytest.mark.models
def test_train_writes_weights_that_the_pipeline_uses(tmp_path):
    with zipfile.ZipFile(tmp_path / "crops.zip", "w") as crops:
        crops.writestr("labels.csv", "file,label,group,style\n1.jpg,3.5,one,drum\n")
        crops.writestr("1.jpg", encode_image(make_noise_image(20, 40)))
    weights = {f"meter_{name}": tmp_path / f"{name}.safetensors" for name in ("finder", "counter", "clock", "pointer")}
    for name, output_path in weights.items():
        extra_arguments = [f"--digits={tmp_path / 'crops.zip'}"] * (name == "meter_counter")
        call_command(
            "train",
            name.replace("_", "-"),
            f"--out={output_path}",
            "--steps=1",
            "--processes=0",
            f"--fonts={FONTS}",
            *extra_arguments,
        )
    _, result = Pipeline(ModelSettings(device="cpu", **weights)).run(load_photo(DRUMS), "meter")
    assert result.status == "refused"
    assert result.models["counter reader"].startswith("counter.safetensors@")


@pytest.mark.models
@pytest.mark.parametrize(
    ("option", "expected_message"), [("--fonts={}", "no upright font"), ("--digits={}/none.zip", "not a ZIP")]
)
def test_train_reports_missing_inputs(tmp_path, option, expected_message):
    with pytest.raises(CommandError, match=expected_message):
        call_command("train", "meter-counter", f"--out={tmp_path / 'out'}", f"--fonts={FONTS}", option.format(tmp_path))
