"""Export a BERT model as an int8 ONNX graph with fixed scales, which is batch-invariant."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from training.encoder.data import MAX_TOKENS

# Without VNNI, ONNX Runtime adds pairs of products in 16 bits, which 8-bit weights could saturate.
MAX_WEIGHT, MAX_EMBEDDING = 63, 127
CONTRIB_DOMAIN = "com.microsoft"


def get_input_range(linear):
    """Return the range to which training and inference both clip the input of `linear`."""
    follows_gelu = linear.in_features > linear.out_features
    return (-0.2, 6.0) if follows_gelu else (-5.0, 5.0)


def export_model(model):
    """Return the serialized graph, which maps unpadded `input_ids` to the last hidden states."""
    graph, config = _GraphBuilder(model.config), model.config
    states = graph.add_embeddings(model.embeddings)
    for layer in model.encoder.layer:
        attention = layer.attention.self
        projections = graph.add_linears(states, attention.query, attention.key, attention.value)
        context = graph.add_node(
            "MultiHeadAttention",
            *projections,
            domain=CONTRIB_DOMAIN,
            num_heads=config.num_attention_heads,
        )
        states = graph.add_residual(context, states, layer.attention.output)
        hidden = graph.add_linears(states, layer.intermediate.dense)
        hidden = graph.add_node("Gelu", *hidden, domain=CONTRIB_DOMAIN)
        states = graph.add_residual(hidden, states, layer.output)
    shape = ["texts", "tokens"]
    inputs = [helper.make_tensor_value_info("input_ids", TensorProto.INT64, shape)]
    outputs = [helper.make_tensor_value_info(states, TensorProto.FLOAT, [*shape, "dimensions"])]
    return helper.make_model(
        helper.make_graph(graph.nodes, "encoder", inputs, outputs, graph.initializers),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(CONTRIB_DOMAIN, 1)],
        ir_version=8,
    ).SerializeToString()


def _to_array(parameter):
    return parameter.detach().cpu().numpy()


def _quantize_rows(parameter, max_value):
    matrix = _to_array(parameter)
    scales = np.abs(matrix).max(axis=1, keepdims=True).clip(1e-8) / max_value
    return np.round(matrix / scales).astype(np.int8), scales


class _GraphBuilder:
    def __init__(self, config):
        self.nodes, self.initializers, self._epsilon = [], [], config.layer_norm_eps

    def add_node(self, operator, *inputs, **attributes):
        """Return the name of the node's output. An input is a name or a constant."""
        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        output = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def add_embeddings(self, embeddings):
        values, scales = _quantize_rows(embeddings.word_embeddings.weight, MAX_EMBEDDING)
        words = self.add_node("Gather", values, "input_ids")
        words = self.add_node("Cast", words, to=TensorProto.FLOAT)
        words = self.add_node("Mul", words, self.add_node("Gather", scales, "input_ids"))
        positions = embeddings.position_embeddings.weight[:MAX_TOKENS]
        positions = _to_array(positions + embeddings.token_type_embeddings.weight[0])
        token_count = self.add_node("Shape", "input_ids", start=1)
        positions = self.add_node("Slice", positions, np.zeros(1, np.int64), token_count)
        return self.add_node(
            "LayerNormalization",
            self.add_node("Add", words, positions),
            *map(_to_array, embeddings.LayerNorm.parameters()),
            epsilon=self._epsilon,
        )

    def add_linears(self, states, *linears):
        """Quantize `states` once, and return the output of each of `linears`."""
        low, high = get_input_range(linears[0])
        scale = np.float32((high - low) / 255)
        zero_point = np.uint8(round(-low / scale))
        quantized = self.add_node("QuantizeLinear", states, scale, zero_point)
        outputs = []
        for linear in linears:
            weights, scales = _quantize_rows(linear.weight, MAX_WEIGHT)
            inputs = quantized, weights.T, scale, scales[:, 0], zero_point, ""
            bias = _to_array(linear.bias)
            outputs.append(
                self.add_node("MatMulIntegerToFloat", *inputs, bias, domain=CONTRIB_DOMAIN)
            )
        return outputs

    def add_residual(self, states, residual, block):
        return self.add_node(
            "LayerNormalization",
            self.add_node("Add", *self.add_linears(states, block.dense), residual),
            *map(_to_array, block.LayerNorm.parameters()),
            epsilon=self._epsilon,
        )

    def _add_constant(self, value):
        name = f"constant_{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.asarray(value), name))
        return name
