"""The flood depth kind's entry in `ml.training.registry.TRAINING_KINDS`."""

from argparse import ArgumentParser
from pathlib import Path

from ml.errors import BadInputError
from ml.flood.gallery import require_renderer
from ml.parsing.arguments import build_min_int_parser
from ml.runtime.model_loading import DeviceConfig, compute_fingerprint, fetch_model
from ml.settings import ModelSettings
from ml.training.flood.inpaint import WaterInpainter
from ml.training.flood.metrics import get_true_depth_cm, score_floods
from ml.training.flood.probe_samples import collect_probe_samples
from ml.training.flood.shards import make_shards
from ml.training.flood.synthesize import FloodDatasetConfig, generate_scenes, write_scenes
from ml.training.flood.train_embedder import train_embedder
from ml.training.flood.train_maskrcnn import MaskRcnnTrainingConfig, train_maskrcnn
from ml.training.flood.train_probes import fit_probes
from ml.training.kind_definition import (
    Options,
    SceneGenerator,
    Trainer,
    TrainingKind,
)
from ml.training.labels import read_labels


def _add_generator_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--meshes", type=Path, metavar="DIR", help="vehicles to use; default: generated ones")
    parser.add_argument("--water", choices=["raycast", "inpaint"], default="raycast")
    parser.add_argument(
        "--inpaint-model", default="stable-diffusion-v1-5/stable-diffusion-inpainting", help="a hub name or a folder"
    )


def _write_dataset(output_directory: Path, options: Options) -> int:
    """Write flood scenes and their labels to `output_directory`, and return the scene count."""
    require_renderer()
    if not options["test_set"]:
        config = FloodDatasetConfig(options["seed"], options["count"], options["meshes"])
    elif options["meshes"]:
        config = FloodDatasetConfig.for_test_set(options["meshes"])
    else:
        raise BadInputError("--test-set needs --meshes, the folder that holds its vehicles.")
    scenes = generate_scenes(config, options["processes"])
    if options["water"] == "inpaint":
        device_config = DeviceConfig.from_settings(ModelSettings.from_environment())
        scenes = map(WaterInpainter(options["inpaint_model"], device_config, config.seed).inpaint_water, scenes)
    write_scenes(scenes, output_directory)
    return config.count


def _add_embedder_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--examples", type=build_min_int_parser(2), default=40000)
    parser.add_argument("--meshes", type=Path, metavar="DIR", help="vehicles to mix with the generated ones")
    parser.add_argument("--cache", type=Path, default=Path("build/examples"), metavar="DIR")
    parser.add_argument("--processes", type=build_min_int_parser(1), help="default: one a core")


def _train_embedder(output_path: Path, settings: ModelSettings, options: Options) -> None:
    """Render the training examples that the cache lacks, and train the embedder on them all."""
    require_renderer()
    shards = make_shards(options["cache"], options["examples"], options["meshes"], settings, options["processes"])
    train_embedder(shards, output_path, settings)


def _add_probe_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", type=Path, metavar="folder", help="photos with a labels.csv")
    parser.add_argument("--marks", type=Path, metavar="FILE", help="more boxes, each a vehicle or not")


def _train_probes(output_path: Path, settings: ModelSettings, options: Options) -> None:
    """Fit the vehicle and water probes, and save them with the backbone's fingerprint."""
    probes = fit_probes(collect_probe_samples(options["folders"], options["marks"], settings))
    probes.save(output_path, compute_fingerprint(fetch_model(settings.backbone_model)))


def _add_maskrcnn_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="generated scenes, or photos with boxes in a labels.csv")
    parser.add_argument("--steps", type=build_min_int_parser(1), default=2000)
    parser.add_argument(
        "--side", type=build_min_int_parser(64), default=800, help="a picture's shorter side, in pixels"
    )
    parser.add_argument("--from-imagenet", action="store_true", help="start without COCO's weights")


def _train_maskrcnn(output_path: Path, settings: ModelSettings, options: Options) -> None:
    config = MaskRcnnTrainingConfig(options["steps"], options["side"], options["from_imagenet"])
    train_maskrcnn(read_labels(options["folder"]), config, output_path, settings)


FLOOD_TRAINING = TrainingKind(
    generator=SceneGenerator(
        summary="vehicles in flooded streets", write_dataset=_write_dataset, add_arguments=_add_generator_arguments
    ),
    trainers=(
        Trainer(
            name="flood-embedder",
            summary="the space in which renders are retrieved",
            weights_setting="flood_embedder",
            add_arguments=_add_embedder_arguments,
            train=_train_embedder,
        ),
        Trainer(
            name="flood-probes",
            summary="is this a vehicle, and is that water",
            weights_setting="flood_probes",
            add_arguments=_add_probe_arguments,
            train=_train_probes,
        ),
        Trainer(
            name="maskrcnn",
            summary="fine-tunes the detector",
            weights_setting="maskrcnn_weights",
            add_arguments=_add_maskrcnn_arguments,
            train=_train_maskrcnn,
        ),
    ),
    get_ground_truth=get_true_depth_cm,
    compute_scores=score_floods,
)
