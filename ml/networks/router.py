"""Classifies a photo's measurement kind with a linear model on DINOv2 features."""

import numpy as np
from safetensors import SafetensorError, safe_open
from scipy.special import softmax

from ml.arrays import FloatArray, ImageArray, normalize_vectors
from ml.errors import SetupError
from ml.geometry import resize_image
from ml.networks.dinov2 import Backbone, get_shared_backbone
from ml.networks.linear_probes import compute_logits
from ml.runtime.model_loading import DeviceConfig, build_model_version
from ml.settings import ModelSettings

INPUT_SIZE_PX = 224


def extract_router_features(backbone: Backbone, image: ImageArray) -> FloatArray:
    """Return the normalized class token and mean patch token of `image`, concatenated.

    The image is resized to a square without cropping, as a staff may be at its edge.
    """
    (tokens,) = backbone.extract_features([resize_image(image, INPUT_SIZE_PX, INPUT_SIZE_PX)])
    return normalize_vectors(np.stack([tokens[0], tokens[1:].mean(axis=0)])).ravel()


def compute_kind_probabilities(features: FloatArray, weights: dict[str, FloatArray]) -> dict[str, float]:
    """Return the softmax probability of each kind in `weights`."""
    return dict(
        zip(
            weights,
            softmax([compute_logits(features, kind_weights) for kind_weights in weights.values()]).tolist(),
            strict=True,
        )
    )


class Router:
    """The kind classifier. Construction raises SetupError if its weights were fitted on another backbone."""

    def __init__(self, settings: ModelSettings) -> None:
        self.backbone = get_shared_backbone(settings.backbone_model, DeviceConfig.for_large_models(settings))
        self.version = build_model_version(str(settings.router), settings.router)
        try:
            with safe_open(settings.router, "numpy") as file:
                self.weights = {kind: file.get_tensor(kind) for kind in file.offset_keys()}
                stored_fingerprint = (file.metadata() or {}).get("backbone")
        except SafetensorError as error:
            raise SetupError(f"The router {settings.router} can't be read: {error}") from error
        if stored_fingerprint != self.backbone.fingerprint:
            raise SetupError(f"The router {settings.router} was fitted on another backbone. Run `train router`.")

    def predict_probabilities(self, image: ImageArray) -> dict[str, float]:
        """Return the probability of each kind for `image`, including UNKNOWN_KIND."""
        return compute_kind_probabilities(extract_router_features(self.backbone, image), self.weights)
