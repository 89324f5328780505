"""Convert an int8 model from dynamic to static quantization, which makes it batch-invariant.

Published int8 models scale each layer's input by its range over the whole batch. In a transformer,
the special tokens determine those ranges, so they hardly vary and can be calibrated once.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import onnx
from onnx.helper import make_empty_tensor_value_info
from onnx.numpy_helper import from_array

from taxograft.encoders.base import Vectors

# Ranges are rounded up on a logarithmic grid, so that rounding differences between CPUs seldom
# change them.
_STEPS_PER_DOUBLING = 8


def convert_to_static_quantization(
    model_bytes: bytes, run_calibration: Callable[[bytes], Iterable[Sequence[Vectors]]]
) -> bytes:
    """Return the serialized model with static scales, or b"" if it has no dynamic ones.

    `run_calibration` takes a serialized model, and yields its outputs for each calibration batch.
    """
    model = onnx.load_from_string(model_bytes)
    graph = model.graph
    nodes = [node for node in graph.node if node.op_type == "DynamicQuantizeLinear"]
    if not nodes:
        return b""
    # Temporarily expose each node's input as a graph output, to measure its range.
    graph.output.extend(make_empty_tensor_value_info(node.input[0]) for node in nodes)
    activations = (outputs[-len(nodes) :] for outputs in run_calibration(model.SerializeToString()))
    ranges = np.max([[(-a.min(), a.max()) for a in batch] for batch in activations], axis=0)
    steps = np.ceil(_STEPS_PER_DOUBLING * np.log2(ranges.clip(1e-3), dtype=float))
    ranges = 2 ** (steps / _STEPS_PER_DOUBLING)
    del graph.output[-len(nodes) :]
    for node, (negative_range, positive_range) in zip(nodes, ranges, strict=True):
        # The operator's last two outputs, its scale and zero point, become constant inputs.
        scale = (negative_range + positive_range) / 255
        zero_point = round(negative_range / scale)
        _, scale_name, zero_point_name = node.output
        graph.initializer.append(from_array(np.array(scale, np.float32), scale_name))
        graph.initializer.append(from_array(np.array(zero_point, np.uint8), zero_point_name))
        node.op_type = "QuantizeLinear"
        node.input.extend(node.output[1:])
        del node.output[1:]
    converted_model: bytes = model.SerializeToString()
    return converted_model
