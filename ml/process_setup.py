"""Process-wide configuration of the native libraries: telemetry, threads and unused imports."""

import logging
import os
import sys


def get_thread_limit() -> int:
    """Return the outermost level of OMP_NUM_THREADS, or 0 (the libraries' value for automatic) if it is not set.

    It is for the libraries that do not read that variable themselves.
    """
    value = os.getenv("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(value) if value.isdecimal() else 0


def configure_native_libraries() -> None:
    """Set the environment variables that the libraries read when first imported, unless the user has set them."""
    # Disable telemetry: the only outbound requests are weight downloads from the model hub.
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    # On a GPU, transformers would download unpinned native kernels from the hub and run them.
    os.environ.setdefault("USE_HUB_KERNELS", "0")
    # PyTorch's idle threads would spin on the cores that OpenVINO and ONNX Runtime need next.
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")
    if thread_limit := get_thread_limit():  # OpenCV's thread pool is not OpenMP's
        os.environ.setdefault("OPENCV_FOR_THREADS_NUM", str(thread_limit))
    # Block the triton import: PyTorch would load this unused compiler, which costs 100 MB of memory.
    sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
    logging.getLogger("torch.utils.flop_counter").addFilter(lambda record: "triton" not in record.msg)
