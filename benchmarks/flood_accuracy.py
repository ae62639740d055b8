"""Score real flood photos end to end, each with probes and an interval that were fitted without its group."""

import zlib
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ml.flood.observe import FloodObserver
from ml.flood.schema import FloodObservation
from ml.flood.solve import solve
from ml.flood.vehicles.body_types import BODY_TYPES
from ml.media.image import load_photo
from ml.settings import BUNDLED_WEIGHTS_DIRECTORY, ModelSettings
from ml.training.flood.metrics import get_true_depth_cm, score_floods
from ml.training.flood.probe_samples import PhotoAnnotation, ProbeSample, collect_probe_samples, read_annotations
from ml.training.flood.train_probes import fit_probes
from ml.training.labels import GroundTruthLabel, read_labels
from ml.training.metrics import format_scores

FOLD_COUNT = 5
COVERAGE = 0.9


def get_fold_index(label: GroundTruthLabel) -> int:
    """Return the cross-validation fold of `label`. Labels of one group share a fold."""
    return zlib.crc32(label.group.encode()) % FOLD_COUNT


def observe_held_out(
    labels: Sequence[GroundTruthLabel], samples: Sequence[ProbeSample], observer: FloodObserver
) -> list[FloodObservation]:
    """Return an observation of each photo, made with probes that were fitted without its fold."""
    probes = [
        fit_probes(samples, {label.group for label in labels if get_fold_index(label) == fold})
        for fold in range(FOLD_COUNT)
    ]
    observations = []
    for label in tqdm(labels, "Measuring", mininterval=5):
        observer.probes = probes[get_fold_index(label)]
        observations.append(observer.observe(load_photo(label.path)))
    return observations


def fit_interval(rows: Sequence[tuple[GroundTruthLabel, FloodObservation]]) -> float:
    """Return the interval multiplier: the split-conformal quantile of error / uncertainty."""
    ratios = []
    for label, observation in rows:
        truth, result = get_true_depth_cm(label), solve(observation, interval_multiplier=1)
        if truth is not None and label.style != "dry" and result.value is not None and result.high is not None:
            ratios.append(abs(result.value - truth) / (result.high - result.value))
    return float(np.quantile(ratios, min(COVERAGE * (1 + 1 / len(ratios)), 1)))


def print_metrics(labels: Sequence[GroundTruthLabel], observations: Sequence[FloodObservation]) -> None:
    """Print the cross-validated metrics, and the interval multiplier fitted on all photos."""
    rows = list(zip(labels, observations, strict=True))
    multipliers = [fit_interval([row for row in rows if get_fold_index(row[0]) != fold]) for fold in range(FOLD_COUNT)]
    results = [
        solve(observation, interval_multiplier=multipliers[get_fold_index(label)]) for label, observation in rows
    ]
    print(format_scores(score_floods(labels, results)))
    print(f"INTERVAL_MULTIPLIER, fitted on all photos: {fit_interval(rows):.2f}")


def print_body_type_accuracy(
    labels: Sequence[GroundTruthLabel],
    observations: Sequence[FloodObservation],
    annotations: dict[Path, PhotoAnnotation],
) -> None:
    """Print how often the largest vehicle's body type matches its annotation."""
    is_correct = [
        vehicle.body == class_name
        for label, observation in zip(labels, observations, strict=True)
        for vehicle in observation.vehicles[:1]
        for box, class_name in annotations[label.path].labeled_boxes
        if class_name in BODY_TYPES and box.compute_iou(vehicle.box) > 0.5
    ]
    print(f"The largest vehicle's body type is as marked on {sum(is_correct)} of {len(is_correct)} photos")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("scenes", nargs="*", type=Path, help="generated scenes that the probes also learn from")
    parser.add_argument("--marks", type=Path, default=BUNDLED_WEIGHTS_DIRECTORY / "flood_probes_marks.csv")
    arguments, settings = parser.parse_args(), ModelSettings.from_environment()
    labels = read_labels(arguments.folder)
    samples = collect_probe_samples([arguments.folder, *arguments.scenes], arguments.marks, settings)
    observations = observe_held_out(labels, samples, FloodObserver(settings))
    print_metrics(labels, observations)
    print_body_type_accuracy(labels, observations, read_annotations(arguments.folder, arguments.marks))


if __name__ == "__main__":
    main()
