"""Measures in-memory images as planes, and scores the results."""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist, pdist

from ml.arrays import FloatArray, ImageArray
from ml.measurement import Measurement
from ml.media.exif import CaptureMetadata
from ml.media.image import Photo
from ml.media.image_header import ImageHeader
from ml.pipeline import Pipeline
from ml.plane.site import PlaneSite
from ml.settings import ModelSettings

PIPELINE = Pipeline(ModelSettings.from_environment())


def measure_plane(photo: Photo, **settings: Any) -> Measurement:
    """Return the measurement of `photo` with a PlaneSite of `settings`."""
    return PIPELINE.run(photo, "plane", PlaneSite(**settings))[1]


def build_photo(image: ImageArray) -> Photo:
    """Return `image` as an upright photo with no metadata."""
    return Photo(image, ImageHeader("JPEG", image.shape[1], image.shape[0], 1, CaptureMetadata()))


def compute_distance_errors(predicted: FloatArray, expected: FloatArray) -> FloatArray:
    """Return the absolute errors, in cm, of the pairwise distances between objects that were located within 5 cm."""
    distances = cdist(predicted.reshape(-1, 2), expected)
    predicted_indices, expected_indices = linear_sum_assignment(distances.clip(0, 6))
    is_match = distances[predicted_indices, expected_indices] < 5
    return np.asarray(
        np.abs(
            pdist(predicted.reshape(-1, 2)[predicted_indices[is_match]]) - pdist(expected[expected_indices[is_match]])
        )
    )
