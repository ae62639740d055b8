"""Classifies and recovers from GPU errors. Some are plain RuntimeErrors, so all are matched by message."""

import gc
import logging
import re
from collections.abc import Callable

from ml.pipeline import Pipeline

logger = logging.getLogger(__name__)

_OUT_OF_MEMORY_PATTERN = re.compile(r"CUDA.*out of memory|CU\w+_ALLOC(ATION)?_FAILED|CUBLAS_STATUS_NOT_INITIALIZED")


def is_gpu_full(error: BaseException) -> bool:
    """Return whether `error` is a CUDA out-of-memory or allocation error."""
    return isinstance(error, RuntimeError) and bool(_OUT_OF_MEMORY_PATTERN.search(str(error)))


def is_fatal_cuda_error(error: BaseException) -> bool:
    """Return whether `error`, such as an illegal memory access, makes every later CUDA call in the process fail."""
    return isinstance(error, RuntimeError) and "CUDA error" in str(error) and not is_gpu_full(error)


def run_with_oom_fallback[Result](pipeline: Pipeline, operation: Callable[[Pipeline], Result]) -> Result:
    """Return `operation(pipeline)`. If GPU memory runs out, free the cache and retry, then fall back to the CPU.

    The fallback applies to this call only.
    """
    for next_action in ("Trying again", "Using the processor for this one"):
        try:
            return operation(pipeline)
        except RuntimeError as error:
            if not is_gpu_full(error):
                raise
        logger.warning("The GPU's memory is full. %s.", next_action)
        _free_cuda_cache()  # outside the except block, as the error's traceback references tensors
    return operation(pipeline.cpu_fallback)


def _free_cuda_cache() -> None:
    import torch

    gc.collect()
    torch.cuda.empty_cache()
