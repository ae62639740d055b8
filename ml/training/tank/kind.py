"""The tank kind's entry in `ml.training.registry.TRAINING_KINDS`."""

from ml.training.kind_definition import (
    TrainingKind,
    build_scene_generator,
    build_synthetic_data_trainer,
)
from ml.training.tank import test_set, train_fish, train_level
from ml.training.tank.synthesize import write_tanks

TANK_TRAINING = TrainingKind(
    generator=build_scene_generator(
        "aquariums, plastic tanks and glassware", write_tanks, test_set.SEED, test_set.COUNT
    ),
    trainers=(
        build_synthetic_data_trainer(
            "tank-level", "finds a vessel and its liquid", train_level.train_level, train_level.STEPS
        ),
        build_synthetic_data_trainer("tank-fish", "the YOLO that finds fish", train_fish.train_fish, train_fish.STEPS),
    ),
)
