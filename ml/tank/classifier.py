"""An XGBoost classifier of feature windows. XGBoost is imported lazily, as most processes never use it."""

import json
from typing import TYPE_CHECKING

import numpy as np

from ml.arrays import FloatArray, Mask
from ml.errors import BadInputError
from ml.tank.schema import FeatureWindow
from ml.tank.site import Classifier

if TYPE_CHECKING:
    import xgboost

# Shallow trees with subsampling, because a tank yields few independent examples.
_BOOSTER_PARAMETERS = {
    "objective": "binary:logistic",
    "max_depth": 2,
    "eta": 0.05,
    "subsample": 0.7,
    "colsample_bynode": 0.4,
}
_BOOSTING_ROUNDS = 200


def build_feature_matrix(windows: list[FeatureWindow], features: list[str]) -> FloatArray:
    """Return the matrix (windows, features), with NaN for missing features."""
    return np.array([[window.features.get(name, np.nan) for name in features] for window in windows]).reshape(
        -1, len(features)
    )


def fit_booster(matrix: FloatArray, is_abnormal: Mask) -> xgboost.Booster:
    """Return a class-balanced booster that predicts `is_abnormal` from the rows of `matrix`."""
    import xgboost

    balance = {"scale_pos_weight": (~is_abnormal).sum() / is_abnormal.sum(), "base_score": 0.5}
    parameters = _BOOSTER_PARAMETERS | balance | {"nthread": 1, "seed": 0, "min_child_weight": 0.5}
    return xgboost.train(parameters, xgboost.DMatrix(matrix, is_abnormal, nthread=1), _BOOSTING_ROUNDS)


def compute_contributions(booster: xgboost.Booster, matrix: FloatArray) -> FloatArray:
    """Return each feature's contribution to the log odds of abnormal, (rows, features + 1), with the bias last."""
    import xgboost

    return np.asarray(booster.predict(xgboost.DMatrix(matrix, nthread=1), pred_contribs=True))


def compute_window_contributions(classifier: Classifier, windows: list[FeatureWindow]) -> FloatArray:
    """Return `compute_contributions` for `windows`. Raises BadInputError if the stored classifier is corrupt."""
    import xgboost

    try:
        booster = xgboost.Booster({"nthread": 1}, model_file=bytearray(json.dumps(classifier.trees).encode()))
        return compute_contributions(booster, build_feature_matrix(windows, classifier.features))
    except ValueError as error:
        raise BadInputError("The classifier is damaged. Download it from the site's page again.") from error
