"""Checks the CUDA path: one kind's accuracy in each precision and, for floods, speed and out-of-memory recovery."""

from argparse import ArgumentParser
from functools import partial
from pathlib import Path
from statistics import median

import torch

from benchmarks.speed.flood import compare_speed_with_baseline
from ml.cuda_recovery import run_with_oom_fallback
from ml.file_measurement import measure_file
from ml.pipeline import Pipeline
from ml.settings import ModelSettings
from ml.training.labels import GroundTruthLabel, read_labels
from ml.training.metrics import format_scores
from ml.training.registry import TRAINING_KINDS

PRECISIONS = ("float32", "float16", "auto")


def print_scores(settings: ModelSettings, kind: str, labels: list[GroundTruthLabel]) -> None:
    """Print the scores, the median time and the peak GPU memory of measuring every photo in `labels` as `kind`."""
    pipeline = Pipeline(settings)
    versions = pipeline.load(kind).versions
    print(f"\n{kind} on {pipeline.router.backbone.device_config}, with {', '.join(versions.values())}")
    torch.cuda.reset_peak_memory_stats()
    results = [measure_file(pipeline, str(label.path), kind) for label in labels]
    print(format_scores(TRAINING_KINDS[kind].compute_scores(labels, [result.measurement for result in results])))
    print(f"median {median(result.seconds for result in results):.3f} s a photo;", end=" ")
    print(f"peak GPU memory {torch.cuda.max_memory_allocated() / 1e9:.1f} GB", flush=True)


def check_out_of_memory_recovery(settings: ModelSettings, photo_path: Path) -> None:
    """Measure one flood photo with PyTorch's GPU memory capped at what the weights hold, and again without the cap."""
    pipeline, measure = Pipeline(settings), partial(measure_file, file=str(photo_path), kind="flood")
    pipeline.load_all()
    torch.cuda.empty_cache()
    weights_fraction = torch.cuda.memory_allocated() / torch.cuda.mem_get_info()[1]
    for title, fraction in (("With no free memory", weights_fraction), ("With the cap removed", 1.0)):
        torch.cuda.set_per_process_memory_fraction(fraction)
        result = run_with_oom_fallback(pipeline, measure)
        print(f"{title}: {result} in {result.seconds:.2f} s", flush=True)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=TRAINING_KINDS)
    parser.add_argument("directory", type=Path, help="photos with a labels.csv")
    arguments = parser.parse_args()
    labels = read_labels(arguments.directory)
    settings = ModelSettings.from_environment().model_copy(update={"device": "cuda"})
    for precision in PRECISIONS:
        print_scores(settings.model_copy(update={"precision": precision}), arguments.kind, labels)
    if arguments.kind == "flood":
        check_out_of_memory_recovery(settings, labels[0].path)
        compare_speed_with_baseline([label.path for label in labels])


if __name__ == "__main__":
    main()
