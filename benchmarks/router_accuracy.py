"""Measures the accuracy of kind detection by leave-one-group-out cross-validation of the router.

Usage: python -m benchmarks.router_accuracy DIRECTORY, laid out as for `train router`. Groups named `generated` are not
scored.
"""

import sys
from collections import Counter
from functools import partial
from pathlib import Path

from tqdm import tqdm

from ml.kind_selection import STATUS_WEIGHTS, select_best_result
from ml.kinds import UNKNOWN_KIND
from ml.media.image import load_photo
from ml.networks.router import compute_kind_probabilities
from ml.pipeline import Pipeline
from ml.settings import ModelSettings
from ml.training.train_router import RouterExample, fit_router, load_examples


def predict_kind(pipeline: Pipeline, example: RouterExample, kind_probabilities: dict[str, float]) -> str:
    """Return the kind that automatic detection selects for `example`, measuring only if a result can affect it."""
    best_kind, second_kind = sorted(kind_probabilities, key=kind_probabilities.__getitem__, reverse=True)[:2]
    # No result can change the order.
    if kind_probabilities[best_kind] >= max(STATUS_WEIGHTS.values()) * kind_probabilities[second_kind]:
        return best_kind
    result = select_best_result(kind_probabilities, partial(pipeline.run, load_photo(example.path)))
    return result[1].kind if result else UNKNOWN_KIND


def main(directory: Path) -> None:
    """Print the accuracy for each kind, with and without measurement results, and then the misclassifications."""
    pipeline = Pipeline(ModelSettings.from_environment())
    examples = load_examples(directory, pipeline.router.backbone)
    photo_counts = Counter[str]()
    correct_counts = Counter[str]()
    router_correct_counts = Counter[str]()
    error_counts = Counter[str]()
    for group in tqdm(
        sorted({candidate.group for candidate in examples if not candidate.group.endswith("/generated")}), disable=None
    ):
        weights = fit_router([candidate for candidate in examples if candidate.group != group])
        for example in (candidate for candidate in examples if candidate.group == group):
            kind_probabilities = compute_kind_probabilities(example.features, weights)
            kind = predict_kind(pipeline, example, kind_probabilities)
            for row in (example.kind, "all"):
                photo_counts[row] += 1
                correct_counts[row] += kind == example.kind
                router_correct_counts[row] += (
                    max(kind_probabilities, key=kind_probabilities.__getitem__) == example.kind
                )
            error_counts[f"{group} as {kind}"] += kind != example.kind
    for row in sorted(photo_counts):
        accuracy = correct_counts[row] / photo_counts[row]
        print(f"{row:<8}{correct_counts[row]:>5} of {photo_counts[row]:<5}{accuracy:>7.1%}", end="")
        print(f"   by the router alone {router_correct_counts[row] / photo_counts[row]:.1%}")
    print(*(f"{count} of {confusion}" for confusion, count in (+error_counts).most_common()), sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
