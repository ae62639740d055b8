"""Quantizes the convolutions and linear layers of an OpenVINO graph to int8.

NNCF does the same, but it installs the build tool `ninja`, whose package overwrites django-ninja's.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import batched
from typing import Any, NamedTuple

import numpy as np

from ml.arrays import FloatArray
from ml.runtime.openvino_import import openvino, ops

MAX_QUANTIZED_WEIGHT = 63  # without VNNI, sums of 8-bit products overflow; 7-bit weights are safe on every CPU
SMOOTHING = 0.5  # how much of a channel's range is moved into its weights, as in SmoothQuant (Xiao et al., 2023)
_MIN_CHANNELS = 16  # input layers and small output layers stay in floating point


class ActivationRange(NamedTuple):
    """The minimum and maximum activation of each channel over the calibration examples."""

    low: FloatArray
    high: FloatArray


def quantize_graph(graph: Any, examples: Sequence[FloatArray]) -> None:
    """Quantize `graph` in place, calibrating its activation ranges on the inputs `examples`."""
    passes = openvino.passes.Manager()
    passes.register_pass(openvino.passes.ConstantFolding())
    passes.run_passes(graph)
    layers_by_input = defaultdict[Any, list[Any]](list)
    for layer in filter(_should_quantize, graph.get_ordered_ops()):
        layers_by_input[layer.input_value(0), layer.get_type_name()].append(layer)
    for ((_, op_type), layers), activation_range in zip(
        layers_by_input.items(), _measure_activation_ranges(graph, list(layers_by_input), examples), strict=True
    ):
        # An earlier step may have replaced the source.
        (_quantize_linear_layers if op_type == "MatMul" else _quantize_convolutions)(
            layers[0].input_value(0), layers, activation_range
        )
    graph.validate_nodes_and_infer_types()


def _should_quantize(layer: Any) -> bool:
    """Return whether `layer` is a convolution or matrix product with constant weights and enough channels."""
    if layer.get_type_name() not in ("Convolution", "MatMul") or layer.get_attributes().get("transpose_a"):
        return False
    weights = layer.input_value(1).get_node()
    return bool(weights.get_type_name() == "Constant" and min(weights.data.shape[:2]) >= _MIN_CHANNELS)


def _measure_activation_ranges(
    graph: Any, sources: list[tuple[Any, str]], examples: Sequence[FloatArray]
) -> list[ActivationRange]:
    """Run `examples` through `graph`, and return the range of each (output, consumer type) in `sources`."""
    outputs = []
    for source, op_type in sources:
        axes = list(range(source.get_partial_shape().rank.get_length()))
        del axes[-1 if op_type == "MatMul" else 1]
        outputs += [reduce(source, axes) for reduce in (ops.reduce_min, ops.reduce_max)]
    probe = openvino.Model(outputs, graph.get_parameters())
    compiled_model = openvino.Core().compile_model(probe, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    extrema = [
        np.array(values) for values in zip(*(compiled_model([example]).to_tuple() for example in examples), strict=True)
    ]
    return [ActivationRange(lows.min(axis=0), highs.max(axis=0)) for lows, highs in batched(extrema, 2, strict=True)]


def _quantize_convolutions(source: Any, layers: list[Any], activation_range: ActivationRange) -> None:
    """Quantize the convolution `layers` and their input `source`.

    Skip connections get the quantized input too, so that a residual block stays in int8.
    """
    consumers, quantized = (
        source.get_target_inputs(),
        _quantize_activations(source, activation_range.low, activation_range.high),
    )
    for consumer in consumers:
        consumer.replace_source_output(quantized)
    for layer in layers:
        layer.input(1).replace_source_output(_quantize_weights(layer.input_value(1).get_node().data))


def _quantize_linear_layers(source: Any, layers: list[Any], activation_range: ActivationRange) -> None:
    """Replace the linear `layers` with int8 1 x 1 convolutions, which are twice as fast without VNNI.

    Each channel is rescaled first, as a transformer has a few outlier channels with far larger activations.
    """
    low, high = activation_range
    transposed_flags = [bool(layer.get_attributes()["transpose_b"]) for layer in layers]
    stored_weights = [layer.input_value(1).get_node().data for layer in layers]
    # Output x input.
    weights = [
        matrix if is_transposed else matrix.T
        for matrix, is_transposed in zip(stored_weights, transposed_flags, strict=True)
    ]
    max_activation, max_weight = np.maximum(-low, high).clip(1e-4), np.abs(np.vstack(weights)).max(axis=0).clip(1e-4)
    scale = (max_activation**SMOOTHING / max_weight ** (1 - SMOOTHING)).astype(np.float32)
    rows = ops.transpose(ops.reshape(source, [1, -1, 1, len(scale)], False), [0, 3, 1, 2])
    smoothed = ops.multiply(rows, _create_channel_constant(1 / scale))
    quantized = _quantize_activations(smoothed, low / scale, high / scale)
    leading_shape = ops.slice(ops.shape_of(source), [0], [-1], [1])
    for layer, layer_weights in zip(layers, weights, strict=True):
        kernel = _quantize_weights((layer_weights * scale)[..., None, None])
        last_node, result = _fuse_following_ops(
            layer, ops.convolution(quantized, kernel, [1, 1], [0, 0], [0, 0], [1, 1])
        )
        shape = ops.concat([leading_shape, ops.constant([len(layer_weights)], np.int64)], 0)
        last_node.output(0).replace(ops.reshape(ops.transpose(result, [0, 2, 3, 1]), shape, False).output(0))


def _fuse_following_ops(layer: Any, result: Any) -> tuple[Any, Any]:
    """Reapply the bias, scale and activation that follow `layer` to `result`, so that OpenVINO can fuse them.

    Returns the last of the original nodes, and its replacement.
    """
    while len(consumers := layer.output(0).get_target_inputs()) == 1:
        next_node = consumers.pop().get_node()
        op_type = next_node.get_type_name()
        constants = [value.get_node() for value in next_node.input_values() if _is_constant(value)]
        if op_type in ("Add", "Multiply") and constants and constants[0].data.size == constants[0].data.shape[-1:][0]:
            result = getattr(ops, op_type.lower())(result, _create_channel_constant(constants[0].data))
        elif op_type in ("Gelu", "Relu"):
            result = ops.gelu(result, "erf") if op_type == "Gelu" else ops.relu(result)
        else:
            break
        layer = next_node
    return layer, result


def _create_channel_constant(values: FloatArray) -> Any:
    """Return `values` as a (1, C, 1, 1) constant."""
    return ops.constant(np.array(values, np.float32).reshape(1, -1, 1, 1))


def _is_constant(source: Any) -> bool:
    return bool(source.get_node().get_type_name() == "Constant" and source.get_node().data.ndim)


def _quantize_activations(source: Any, lows: FloatArray, highs: FloatArray) -> Any:
    """Return `source` fake-quantized to 256 levels that span `lows` to `highs` and represent zero exactly."""
    low, high = min(float(lows.min()), 0), max(float(highs.max()), 1e-6)
    step = (high - low) / 254
    low = np.floor(low / step) * step
    limits = [ops.constant(np.float32(limit)) for limit in (low, low + 255 * step)]
    return ops.fake_quantize(source, *limits, *limits, 256).output(0)


def _quantize_weights(weights: FloatArray) -> Any:
    """Return a node that dequantizes `weights` from int8, with one scale per output channel."""
    step = (np.abs(weights).max(axis=(1, 2, 3), keepdims=True).clip(1e-8) / MAX_QUANTIZED_WEIGHT).astype(np.float32)
    integer_weights = ops.constant(np.ascontiguousarray(np.rint(weights / step), np.int8))
    return ops.multiply(ops.convert(integer_weights, np.float32), step).output(0)
