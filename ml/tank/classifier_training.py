"""Trains a tank's behavior classifier, and cross-validates it against an SVM with whole clips held out."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ml.arrays import FloatArray, IntArray, Mask
from ml.errors import BadInputError
from ml.tank.behavior_features import FEATURES
from ml.tank.classifier import build_feature_matrix, compute_contributions, fit_booster
from ml.tank.schema import FeatureWindow
from ml.tank.site import Classifier

MAX_FOLDS = 7
MIN_WINDOWS = 6  # per label
_MAX_WINDOWS = 3000  # an SVM's training time is quadratic in this


@dataclass(frozen=True)
class LabeledClip:
    normal: list[FeatureWindow]
    abnormal: list[FeatureWindow]


def validate_training_data(clips: list[LabeledClip]) -> None:
    """Raise BadInputError unless each label has MIN_WINDOWS windows, from at least two clips."""
    for label in ("normal", "abnormal"):
        counts = [len(windows) for clip in clips if (windows := getattr(clip, label))]
        if len(counts) < 2 or sum(counts) < MIN_WINDOWS:
            raise BadInputError(
                f"Training needs {label} ranges in at least 2 recordings, and {MIN_WINDOWS} windows in all, "
                f"so that it can be tested on one that it has not seen. There are {sum(counts)} in {len(counts)}."
            )


def train_classifier(clips: list[LabeledClip], measure: str) -> tuple[Classifier, dict[str, Any]]:
    """Return the classifier trained on all `clips`, and a report of cross-validation scores and feature importances."""
    validate_training_data(clips)
    stride = sum(len(clip.normal) + len(clip.abnormal) for clip in clips) // _MAX_WINDOWS + 1
    rows = [
        (window, is_abnormal, clip_index)
        for clip_index, clip in enumerate(clips)
        for is_abnormal, windows in ((False, clip.normal), (True, clip.abnormal))
        for window in windows[::stride]
    ]
    windows = [row[0] for row in rows]
    is_abnormal, groups = np.array([row[1] for row in rows]), np.array([row[2] for row in rows])
    features = [name for name in FEATURES if any(name in window.features for window in windows)]
    matrix = build_feature_matrix(windows, features)
    booster = fit_booster(matrix, is_abnormal)
    importances = np.abs(compute_contributions(booster, matrix)[:, :-1]).mean(axis=0)
    report = {
        "clips": len(set(groups)),
        "normal": int((~is_abnormal).sum()),
        "abnormal": int(is_abnormal.sum()),
        "scores": {
            name: score_predictions(is_abnormal, cross_validate(fit_predict, matrix, is_abnormal, groups))
            for name, fit_predict in METHODS.items()
        },
        "weights": dict(
            sorted(
                zip(features, (importances / (importances.sum() or 1)).tolist(), strict=True), key=lambda item: -item[1]
            )
        ),
    }
    return Classifier(measure=measure, features=features, trees=json.loads(booster.save_raw("json"))), report


FitPredict = Callable[
    [FloatArray, Mask, FloatArray], Mask
]  # (training matrix, training labels, test matrix) to predictions


def cross_validate(fit_predict: FitPredict, matrix: FloatArray, is_abnormal: Mask, groups: IntArray) -> Mask:
    """Return each row's prediction (rows,) from a model that was trained without the row's group."""
    predicted = np.zeros_like(is_abnormal)
    for held_out in _generate_folds(is_abnormal, groups):
        predicted[held_out] = fit_predict(matrix[~held_out], is_abnormal[~held_out], matrix[held_out])
    return predicted


def score_predictions(is_abnormal: Mask, predicted: Mask) -> dict[str, float]:
    """Return the accuracy ("right"), the recall ("caught") and the false positive rate ("false")."""
    is_correct = predicted == is_abnormal
    return {
        "right": float(is_correct.mean()),
        "caught": float(is_correct[is_abnormal].mean()),
        "false": float(predicted[~is_abnormal].mean()),
    }


def _generate_folds(is_abnormal: Mask, groups: IntArray) -> Iterator[Mask]:
    """Yield each fold's held-out mask.

    Groups are assigned round-robin in order of their abnormal fraction, so that every training set has both labels.
    """
    ordered = sorted(set(groups.tolist()), key=lambda group: is_abnormal[groups == group].mean())
    return (np.isin(groups, ordered[fold::MAX_FOLDS]) for fold in range(min(len(ordered), MAX_FOLDS)))


def _predict_with_xgboost(matrix: FloatArray, is_abnormal: Mask, test_matrix: FloatArray) -> Mask:
    return np.asarray(compute_contributions(fit_booster(matrix, is_abnormal), test_matrix).sum(axis=1) > 0)


def _predict_with_svm(matrix: FloatArray, is_abnormal: Mask, test_matrix: FloatArray) -> Mask:
    """Fit an SVM to `matrix` (windows, features), and return which rows of `test_matrix` it predicts abnormal."""
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    model = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(), SVC(class_weight="balanced"))
    return np.asarray(model.fit(matrix, is_abnormal).predict(test_matrix))


METHODS: dict[str, FitPredict] = {"XGBoost": _predict_with_xgboost, "SVM": _predict_with_svm}
