"""The plane kind's entry in `ml.training.registry.TRAINING_KINDS`."""

from argparse import ArgumentParser
from pathlib import Path

from ml.parsing.arguments import build_min_int_parser
from ml.runtime.model_loading import DeviceConfig
from ml.settings import ModelSettings
from ml.training.kind_definition import (
    Options,
    Trainer,
    TrainingKind,
    build_scene_generator,
)
from ml.training.plane import test_set
from ml.training.plane.synthesize import write_planes
from ml.training.plane.train_objects import STEPS, train_objects


def _add_object_detector_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="photos, with boxes in YOLO's or Pascal VOC's format")
    parser.add_argument("--steps", type=build_min_int_parser(1), default=STEPS)


def _train_object_detector(output_path: Path, settings: ModelSettings, options: Options) -> str:
    """Train a site's object detector, and return a sentence on its accuracy."""
    return train_objects(options["folder"], output_path, DeviceConfig.from_settings(settings), options["steps"])


PLANE_TRAINING = TrainingKind(
    generator=build_scene_generator(
        "marked boards with twelve objects, and boxes for `train plane-objects`",
        write_planes,
        test_set.SEED,
        test_set.COUNT,
    ),
    trainers=(
        Trainer(
            name="plane-objects",
            summary="a site's own objects and corner marks",
            weights_setting=None,
            add_arguments=_add_object_detector_arguments,
            train=_train_object_detector,
        ),
    ),
)
