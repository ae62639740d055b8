"""The interface that each kind's training package implements in its `kind` module."""

from argparse import ArgumentParser
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

from ml.measurement import Measurement
from ml.parsing.arguments import build_min_int_parser
from ml.runtime.model_loading import DeviceConfig
from ml.settings import ModelSettings
from ml.training.labels import GroundTruthLabel
from ml.training.metrics import score_values

Options = Mapping[str, Any]  # a command's parsed arguments, by their argparse `dest`
Scorer = Callable[[Sequence[GroundTruthLabel], Sequence[Measurement | None]], dict[str, Any]]


@dataclass(frozen=True, kw_only=True)
class SceneGenerator:
    """A subcommand of `synthesize`. The command adds --out, --count, --seed, --test-set and --processes."""

    summary: str
    write_dataset: Callable[[Path, Options], int]  # writes scenes and labels.csv to a directory; returns the count
    add_arguments: Callable[[ArgumentParser], None] = lambda _parser: None


@dataclass(frozen=True, kw_only=True)
class Trainer:
    """A subcommand of `train`. The command adds --out."""

    name: str
    summary: str
    weights_setting: str | None  # the ModelSettings field that selects the weights; None if a site selects them
    add_arguments: Callable[[ArgumentParser], None]
    train: Callable[[Path, ModelSettings, Options], str | None]  # writes the weights to a path; may return a report


@dataclass(frozen=True, kw_only=True)
class TrainingKind:
    """The scene generator, trainers and scorer that `synthesize`, `train` and `evaluate` use for one kind."""

    generator: SceneGenerator
    trainers: tuple[Trainer, ...]
    get_ground_truth: Callable[[GroundTruthLabel], float | None] = attrgetter("value")
    compute_scores: Scorer = score_values


def build_scene_generator(
    summary: str, write_scenes: Callable[[Path, int, int, int | None], None], test_seed: int, test_count: int
) -> SceneGenerator:
    """Return a generator with no arguments of its own, whose --test-set is `test_count` scenes from `test_seed`.

    It calls `write_scenes(output_directory, seed, count, processes)`.
    """

    def write_dataset(output_directory: Path, options: Options) -> int:
        seed, count = (test_seed, test_count) if options["test_set"] else (options["seed"], options["count"])
        write_scenes(output_directory, seed, count, options["processes"])
        return count

    return SceneGenerator(summary=summary, write_dataset=write_dataset)


def build_synthetic_data_trainer(
    name: str,
    summary: str,
    train_model: Callable[..., None],
    default_steps: int,
    *,
    uses_fonts: bool = False,
    extra_arguments: Mapping[str, Mapping[str, Any]] | None = None,
) -> Trainer:
    """Return the trainer of a model that learns from generated scenes. Its weights setting is `name` in snake case.

    `train_model` receives the output path, and the keywords `device_config`, `steps`, `processes` and, if `uses_fonts`,
    `font_directory`. `extra_arguments` maps each further keyword to the `add_argument` parameters of its flag.
    """
    extra_arguments = extra_arguments or {}

    def add_arguments(parser: ArgumentParser) -> None:
        parser.add_argument("--steps", type=build_min_int_parser(1), default=default_steps)
        if uses_fonts:
            parser.add_argument("--fonts", type=Path, default=Path("/usr/share/fonts"), metavar="DIR")
        parser.add_argument("--processes", type=build_min_int_parser(0), default=1, help="that draw scenes")
        for keyword, parameters in extra_arguments.items():
            parser.add_argument(f"--{keyword}", **parameters)

    def train(output_path: Path, settings: ModelSettings, options: Options) -> None:
        keywords = {keyword: options[keyword] for keyword in ("steps", "processes", *extra_arguments)}
        if uses_fonts:
            keywords["font_directory"] = options["fonts"]
        train_model(output_path, device_config=DeviceConfig.from_settings(settings), **keywords)

    return Trainer(
        name=name, summary=summary, weights_setting=name.replace("-", "_"), add_arguments=add_arguments, train=train
    )
