"""The staff gauge kind's entry in `ml.training.registry.TRAINING_KINDS`."""

from ml.training.gauge import test_set, train_detector, train_reader
from ml.training.gauge.metrics import get_true_level_cm, score_gauges
from ml.training.gauge.synthesize import write_gauge_dataset
from ml.training.kind_definition import (
    TrainingKind,
    build_scene_generator,
    build_synthetic_data_trainer,
)

GAUGE_TRAINING = TrainingKind(
    generator=build_scene_generator(
        "staff gauges by day, in infrared, glare, clear water, rain and dirt",
        write_gauge_dataset,
        test_set.SEED,
        test_set.COUNT,
    ),
    trainers=(
        build_synthetic_data_trainer(
            "gauge-finder",
            "the YOLO that finds staffs",
            train_detector.train_detector,
            train_detector.STEPS,
            uses_fonts=True,
        ),
        build_synthetic_data_trainer(
            "gauge-reader", "reads a straightened staff", train_reader.train_reader, train_reader.STEPS, uses_fonts=True
        ),
    ),
    get_ground_truth=get_true_level_cm,
    compute_scores=score_gauges,
)
