"""Verifies a CUDA configuration on a shipped photo before any user's photo is measured with it."""

import ctypes
import logging
from collections.abc import Callable

from ml.errors import SetupError
from ml.measurement import Measurement
from ml.media.image import Photo, load_photo
from ml.settings import BUNDLED_WEIGHTS_DIRECTORY, ModelSettings

logger = logging.getLogger(__name__)

SAMPLE_PATH = BUNDLED_WEIGHTS_DIRECTORY / "self_test.jpg"  # a generated flood scene
SAMPLE_DEPTH_CM = 74.5
TOLERANCE_CM = 10  # working configurations are within 4 cm


def is_cuda_selected(settings: ModelSettings) -> bool:
    """Return whether `settings` run the models on a GPU. PyTorch is imported only if the NVIDIA driver is installed."""
    if settings.device == "cpu":
        return False
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    import torch

    return torch.cuda.is_available()


def select_working_settings(
    settings: ModelSettings, measure_flood: Callable[[ModelSettings, Photo], Measurement]
) -> ModelSettings:
    """Return `settings`, or the first fallback with which `measure_flood` reads the sample correctly on the GPU.

    The fallbacks are float32, and then float32 with the CPU's detector and segmenter where those are "auto". If all
    fail, returns `settings` with device="cpu". A SetupError propagates, as no other device would repair it.
    """
    float32_settings = settings.model_copy(update={"precision": "float32"})
    photo = load_photo(SAMPLE_PATH)
    for candidate in dict.fromkeys([settings, float32_settings, float32_settings.resolve_auto(on_gpu=False)]):
        try:
            depth_cm = measure_flood(candidate, photo).value
        except SetupError:
            raise
        except RuntimeError as error:  # PyTorch's type for a missing kernel, a driver error and out-of-memory
            failure = str(error).partition("\n")[0]
        else:
            if depth_cm is not None and abs(depth_cm - SAMPLE_DEPTH_CM) <= TOLERANCE_CM:
                logger.info("The GPU passed its self-test with %s", _describe_settings(candidate))
                return candidate
            failure = f"depth_cm={depth_cm}, expected {SAMPLE_DEPTH_CM} +/- {TOLERANCE_CM}"
        logger.warning("The GPU failed its self-test with %s: %s", _describe_settings(candidate), failure)
    logger.warning("Falling back to the CPU, as no GPU configuration passed the self-test")
    return settings.model_copy(update={"device": "cpu"})


def _describe_settings(settings: ModelSettings) -> str:
    return ", ".join(f"{name}={getattr(settings, name)}" for name in ("precision", "detector", "outliner"))
