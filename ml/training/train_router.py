"""Trains the router on a directory laid out as KIND/GROUP/photo, with one group per scene or source."""

from argparse import ArgumentParser
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from sklearn.linear_model import LogisticRegression
from tqdm import tqdm

from ml.arrays import FloatArray
from ml.errors import BadInputError
from ml.kinds import KINDS, UNKNOWN_KIND
from ml.media.image import load_photo
from ml.networks.dinov2 import Backbone
from ml.networks.router import extract_router_features
from ml.runtime.model_loading import DeviceConfig
from ml.settings import ModelSettings
from ml.training.kind_definition import Options, Trainer

L2_PENALTY = 0.01


@dataclass(frozen=True)
class RouterExample:
    """A training photo with its kind, group and router features."""

    path: Path
    kind: str
    group: str
    features: FloatArray


def load_examples(directory: Path, backbone: Backbone) -> list[RouterExample]:
    """Return an example for each photo under `directory`. Raises BadInputError if a kind has none."""
    paths_by_kind = {kind: sorted(directory.glob(f"{kind}/*/*")) for kind in (*KINDS, UNKNOWN_KIND)}
    if missing := [kind for kind, paths in paths_by_kind.items() if not paths]:
        raise BadInputError(f"There is no photo in {directory / missing[0]}/GROUP/. Each kind needs some.")
    return [
        RouterExample(
            path, kind, f"{kind}/{path.parent.name}", extract_router_features(backbone, load_photo(path).image)
        )
        for kind, paths in paths_by_kind.items()
        for path in tqdm(paths, kind, disable=None, leave=False)
    ]


def fit_router(examples: Sequence[RouterExample]) -> dict[str, FloatArray]:
    """Fit a logistic regression, and return each kind's weights with the bias last.

    Kinds have equal total weight. A group's weight is the square root of its size, as frames from one camera are
    correlated.
    """
    group_sizes = Counter(example.group for example in examples)
    kinds = np.array([example.kind for example in examples])
    sample_weights = np.array([group_sizes[example.group] ** -0.5 for example in examples])
    for kind in set(kinds):
        sample_weights[kinds == kind] *= 100 / sample_weights[kinds == kind].sum()
    classifier = LogisticRegression(alpha=L2_PENALTY, max_iter=2000).fit(
        [example.features for example in examples], kinds, sample_weights
    )
    rows = np.column_stack([classifier.coef_, classifier.intercept_]).astype(np.float32)
    return {str(kind): np.ascontiguousarray(row) for kind, row in zip(classifier.classes_, rows, strict=True)}


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="photos as KIND/GROUP/FILE, with `unknown` as a sixth kind")


def _train_router(output_path: Path, settings: ModelSettings, options: Options) -> None:
    """Fit the router to the photos, and save it to `output_path` with the backbone's fingerprint."""
    backbone = Backbone(settings.backbone_model, DeviceConfig.from_settings(settings))
    weights = fit_router(load_examples(options["folder"], backbone))
    save_file(weights, output_path, metadata={"backbone": backbone.fingerprint})


ROUTER_TRAINER = Trainer(
    name="router",
    summary="tells a photo's kind",
    weights_setting="router",
    add_arguments=_add_arguments,
    train=_train_router,
)
