"""The meter kind's entry in `ml.training.registry.TRAINING_KINDS`."""

from pathlib import Path

from ml.training.kind_definition import (
    TrainingKind,
    build_scene_generator,
    build_synthetic_data_trainer,
)
from ml.training.meter import test_set, train_clock, train_counter, train_detector, train_needle
from ml.training.meter.metrics import score_meters
from ml.training.meter.synthesize import write_meters

METER_TRAINING = TrainingKind(
    generator=build_scene_generator(
        "drum counters, LCDs, clock dials, needle gauges and blank displays",
        write_meters,
        test_set.SEED,
        test_set.COUNT,
    ),
    trainers=(
        build_synthetic_data_trainer(
            "meter-finder",
            "the YOLO that finds counters and dials",
            train_detector.train_detector,
            train_detector.STEPS,
            uses_fonts=True,
        ),
        build_synthetic_data_trainer(
            "meter-counter",
            "reads drums and LCDs",
            train_counter.train_counter,
            train_counter.STEPS,
            uses_fonts=True,
            extra_arguments={"digits": {"type": Path, "metavar": "ZIP", "help": "photos of single drums, to mix in"}},
        ),
        build_synthetic_data_trainer(
            "meter-clock",
            "reads the dials of a clock register",
            train_clock.train_clock,
            train_clock.STEPS,
            uses_fonts=True,
        ),
        build_synthetic_data_trainer(
            "meter-pointer", "reads needle gauges", train_needle.train_needle, train_needle.STEPS, uses_fonts=True
        ),
    ),
    compute_scores=score_meters,
)
