"""Runs a model on the CPU in int8 with OpenVINO. It is converted once, and cached next to the hub's models."""

import fcntl
import logging
import mmap
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import cached_assets_path
from torch import nn

from ml.arrays import ImageArray
from ml.media.image import load_photo
from ml.runtime.openvino_import import openvino
from ml.runtime.quantization import quantize_graph
from ml.settings import BUNDLED_WEIGHTS_DIRECTORY

logger = logging.getLogger(__name__)

CACHE_VERSION = 1  # increment it when a graph, the calibration or its images change


@dataclass(frozen=True)
class ExportSpec:
    """A PyTorch model and the inputs needed to export and quantize it."""

    model: nn.Module
    examples: Sequence[torch.Tensor]  # calibration inputs, which determine the quantization ranges
    dynamic_axes: Sequence[int] = ()  # the input's axes that may have any length


class OpenVinoModel(nn.Module):
    """An int8 OpenVINO model with the interface of a PyTorch module."""

    has_converted = False  # whether this process has converted a model, which leaves hundreds of megabytes allocated

    def __init__(self, name: str, get_export_spec: Callable[[], ExportSpec], static_shape: Sequence[int] = ()) -> None:
        """Load the cached model `name`, converting `get_export_spec()` first if there is none.

        `name` must change with the weights. Inputs of `static_shape` use a faster, separately compiled graph.
        """
        super().__init__()
        cache_directory = cached_assets_path("waterline", f"openvino-{version('openvino')}", str(CACHE_VERSION))
        graph_path = cache_directory / f"{name}.xml"
        if not graph_path.exists():
            with (cache_directory / f"{name}.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)  # several workers may start at once
                if not graph_path.exists():
                    logger.info("Converting %s for this processor, the first time only", name)
                    _save_graph(_export_and_quantize(get_export_spec()), graph_path)
                    OpenVinoModel.has_converted = True
        self._static_shape, self._compiled = tuple(static_shape), cache(partial(_CompiledModel, graph_path))
        self._compiled(self._static_shape)

    def forward(self, batch: torch.Tensor) -> Any:
        """Run the items of `batch` one at a time.

        Return a tensor, or a list of them if the model has several outputs.
        """
        item_outputs = map(
            self._compiled(self._static_shape if batch.shape[1:] == self._static_shape else ()), batch.split(1)
        )
        outputs = [torch.from_numpy(np.concatenate(parts)) for parts in zip(*item_outputs, strict=True)]
        return outputs if len(outputs) > 1 else outputs[0]


class ExportWrapper(nn.Module):
    """Wraps `run(network, values)` as a module with a single tensor argument, which can be exported."""

    def __init__(self, network: nn.Module, run: Callable[[Any, torch.Tensor], Any]) -> None:
        super().__init__()
        self.network, self._run = network, run

    def forward(self, values: torch.Tensor) -> Any:
        return self._run(self.network, values)


def load_calibration_images() -> list[ImageArray]:
    """Return the bundled images on which quantization ranges are calibrated."""
    return [load_photo(path).image for path in sorted((BUNDLED_WEIGHTS_DIRECTORY / "calibration").glob("*.jpg"))]


@cache
def _get_core() -> Any:
    return openvino.Core()


class _CompiledModel:
    """A compiled graph with memory-mapped weights. An empty `shape` keeps the input shape dynamic."""

    def __init__(self, path: Path, shape: tuple[int, ...]) -> None:
        with path.with_suffix(".bin").open("rb") as file:
            self._weights = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        weights = openvino.Tensor(np.frombuffer(self._weights, np.uint8), shared_memory=True)
        graph = _get_core().read_model(path.read_bytes(), weights)
        if shape:
            graph.reshape([1, *shape])
        # bfloat16 does not speed up the unquantized operations. Pinned threads would collide between workers.
        options = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
        options["INFERENCE_NUM_THREADS"] = torch.get_num_threads()
        self._request, self._shapes = (
            _get_core().compile_model(graph, "CPU", options).create_infer_request(),
            set[object](),
        )

    def __call__(self, values: torch.Tensor) -> Any:
        """Run inference on `values`, and return the outputs as a tuple of NumPy arrays."""
        outputs = self._request.infer([values.contiguous().numpy()]).to_tuple()
        if values.shape not in self._shapes:  # OpenVINO has now made its own copy of the weights
            self._shapes.add(values.shape)
            self._weights.madvise(mmap.MADV_DONTNEED)
        return outputs


def _export_and_quantize(spec: ExportSpec) -> Any:
    """Return the int8 OpenVINO graph of the model in `spec`."""
    example = spec.examples[0].contiguous()
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        dynamic_shapes = [dict.fromkeys(spec.dynamic_axes, torch.export.Dim.AUTO)]
        graph = openvino.convert_model(
            torch.export.export(spec.model.eval(), (example,), dynamic_shapes=dynamic_shapes)
        )
    graph.reshape([-1 if axis in spec.dynamic_axes else length for axis, length in enumerate(example.shape)])
    quantize_graph(graph, [tensor.contiguous().numpy() for tensor in spec.examples])
    return graph


def _save_graph(graph: Any, path: Path) -> None:
    """Save `graph` atomically. The .xml file is renamed last, as its presence marks the cache entry as complete."""
    temporary_path = path.with_suffix(".part.xml")
    openvino.save_model(graph, temporary_path, compress_to_fp16=False)
    os.sync()
    for suffix in (".bin", ".xml"):
        temporary_path.with_suffix(suffix).replace(path.with_suffix(suffix))
