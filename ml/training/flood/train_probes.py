"""Fit the linear probes, each by logistic regression."""

from collections.abc import Collection, Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from ml.arrays import FloatArray
from ml.errors import BadInputError
from ml.networks.linear_probes import LinearProbes
from ml.training.flood.probe_samples import ProbeSample

L2_PENALTIES = {"vehicle": 0.03, "water": 0.01}  # ten times these values cross-validate about equally well
BIAS_INPUT = 5  # large, so that the penalty barely affects the bias


def fit_probes(samples: Sequence[ProbeSample], excluded_groups: Collection[str] = ()) -> LinearProbes:
    """Return both probes, fitted on the `samples` that are not in `excluded_groups`."""
    training_samples = [sample for sample in samples if sample.group not in excluded_groups]
    return LinearProbes(
        **{
            name: _fit_logistic_regression([sample for sample in training_samples if sample.probe == name], name)
            for name in L2_PENALTIES
        }
    )


def _fit_logistic_regression(samples: Sequence[ProbeSample], probe_name: str) -> FloatArray:
    """Return the weights, with the bias last, of a class-balanced, L2-regularized logistic regression."""
    target = np.array([sample.target for sample in samples for _ in sample.features], bool)
    if target.all() or not target.any():
        raise BadInputError(f"The {probe_name} probe needs examples with and without: see docs/training.md.")
    features = np.pad(
        np.concatenate([sample.features for sample in samples]), ((0, 0), (0, 1)), constant_values=BIAS_INPUT
    )
    sample_weights = np.where(target, 0.5 / target.sum(), 0.5 / (~target).sum())

    def compute_loss_and_gradient(weights: FloatArray) -> tuple[float, FloatArray]:
        """Return the weighted, L2-regularized logistic loss and its gradient with respect to `weights`."""
        logits = features @ weights.astype(np.float32)
        value = (
            sample_weights @ (np.logaddexp(0, logits) - target * logits)
            + L2_PENALTIES[probe_name] / 2 * weights @ weights
        )
        return value, (sample_weights * (expit(logits) - target)).astype(np.float32) @ features + L2_PENALTIES[
            probe_name
        ] * weights

    weights = minimize(compute_loss_and_gradient, np.zeros(features.shape[1]), jac=True, method="L-BFGS-B").x
    return np.append(weights[:-1], BIAS_INPUT * weights[-1]).astype(np.float32)
