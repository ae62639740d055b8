"""The training registry covers every kind, and its trainers receive the command's arguments."""

from argparse import ArgumentParser
from pathlib import Path

from ml.kinds import KINDS
from ml.settings import ModelSettings
from ml.training.kind_definition import build_synthetic_data_trainer
from ml.training.registry import TRAINERS, TRAINING_KINDS


def test_every_kind_has_a_training_entry():
    assert list(TRAINING_KINDS) == list(KINDS)


def test_each_weights_setting_has_one_trainer():
    weights_settings = [
        name for name, field in ModelSettings.model_fields.items() if field.annotation in (Path, Path | None)
    ]
    weights_settings.remove("flood_index")  # `render_gallery` writes it
    assert sorted(filter(None, (trainer.weights_setting for trainer in TRAINERS.values()))) == sorted(weights_settings)


def test_a_synthetic_data_trainer_passes_its_flags_to_the_training_function():
    calls = []
    trainer = build_synthetic_data_trainer(
        "example-model",
        "",
        lambda output_path, **keywords: calls.append((output_path, keywords)),
        default_steps=7,
        uses_fonts=True,
        extra_arguments={"digits": {"type": Path}},
    )
    trainer.add_arguments(parser := ArgumentParser())
    options = vars(parser.parse_args(["--fonts", "fonts", "--digits", "digits.zip", "--processes", "0"]))
    trainer.train(Path("weights"), ModelSettings(device="cpu"), options)
    [(output_path, keywords)] = calls
    assert output_path == Path("weights")
    assert str(keywords.pop("device_config").device) == "cpu"
    assert keywords == {"steps": 7, "processes": 0, "font_directory": Path("fonts"), "digits": Path("digits.zip")}
