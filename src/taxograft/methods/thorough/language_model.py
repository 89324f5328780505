"""Run a Llama-style language model with int8 weights on ONNX Runtime, after a few-shot prefix.

Standard dynamic quantization scales activations by their range over the whole batch, so that one
input affects another. This implementation scales each token separately, and is batch-invariant.
"""

import json
from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from itertools import groupby, islice
from pathlib import Path
from threading import Lock
from typing import TypeAlias

import numpy as np
import onnx
from onnx.numpy_helper import from_array
from onnxruntime import InferenceSession
from safetensors import safe_open
from scipy.linalg import hadamard
from scipy.special import log_softmax
from tokenizers import Tokenizer

from taxograft.encoders import hub
from taxograft.encoders.onnx import create_inference_session
from taxograft.methods.arrays import Array, FloatArray
from taxograft.methods.base import MethodState
from taxograft.utils.parallel import ONE_BLAS_THREAD, map_batches
from taxograft.utils.progress import ProgressCallback, ignore_progress

KeyValueCache: TypeAlias = Sequence[Sequence[FloatArray]]
"""Each layer's attention keys and values, both of shape (1, heads, tokens, head size)."""

# Increment this whenever the same weights would give different hidden states.
HIDDEN_STATE_VERSION = 1
# Indices into `hub.LANGUAGE_MODELS`. Saved models store them.
LARGE_MODEL, SMALL_MODEL = range(2)
# A review places its open terms again after each acceptance. One cached state takes 8 kB.
MAX_CACHED_STATES = 4000

# A forward pass costs about the same for a few tokens as for twenty, so lines of equal length
# are batched.
_MAX_BATCH_TOKENS, _MAX_BATCH_LINES = 128, 16
_MAX_PREFIX_BYTES = 10_000
_LOAD_LOCK = Lock()

# A few channels have outlying magnitudes. This rotation distributes each over a block of 32.
_HADAMARD_ROTATION = (hadamard(32) / np.sqrt(32)).astype(np.float32)
# Weights have seven bits. With eight, the sums would overflow on CPUs without VNNI.
_MAX_QUANTIZED_WEIGHT = 63

# One decoder layer in ONNX text syntax, to be formatted with the model's config.json. The axes are
# batch (B), new tokens (T), past tokens (P), all tokens (S), hidden size (D), key-value heads (K),
# head size (W) and half the head size (H).
_LAYER_TEMPLATE = """
<ir_version: 10, opset_import: ["": 23, "taxograft": 1]>
layer (float[B, T, D] x, float[B, T, H] cos, float[B, T, H] sin, bool[T, S] mask,
       float[B, K, P, W] keys, float[B, K, P, W] values) => (y, all_keys, all_values) {{
    attention_input = RMSNormalization <epsilon = {rms_norm_eps:e}> (x, input_layernorm)
    qkv = taxograft.Linear (attention_input, rotation, qkv_proj, qkv_proj_scales)
    q, k, v = Split <axis = -1> (qkv, qkv_sizes)
    rotary_q = RotaryEmbedding <num_heads = {num_attention_heads}> (q, cos, sin)
    rotary_k = RotaryEmbedding <num_heads = {num_key_value_heads}> (k, cos, sin)
    context, all_keys, all_values = Attention
        <q_num_heads = {num_attention_heads}, kv_num_heads = {num_key_value_heads}>
        (rotary_q, rotary_k, v, mask, keys, values)
    attention_output = taxograft.Linear (context, rotation, o_proj, o_proj_scales)
    residual = Add (x, attention_output)
    mlp_input = RMSNormalization <epsilon = {rms_norm_eps:e}> (residual, post_attention_layernorm)
    gate = taxograft.Linear (mlp_input, rotation, gate_proj, gate_proj_scales)
    up = taxograft.Linear (mlp_input, rotation, up_proj, up_proj_scales)
    gate_sigmoid = Sigmoid (gate)
    gate_silu = Mul (gate, gate_sigmoid)
    intermediate = Mul (gate_silu, up)
    mlp_output = taxograft.Linear (intermediate, rotation, down_proj, down_proj_scales)
    y = Add (residual, mlp_output)
}}

<domain: "taxograft", opset_import: ["": 23]>
Linear (x, rotation, weights, scales) => (y) {{
    shape = Shape (x)
    block_shape = Constant <value_ints = [-1, 32]> ()
    blocks = Reshape (x, block_shape)
    rotated_blocks = MatMul (blocks, rotation)
    rotated = Reshape (rotated_blocks, shape)
    magnitudes = Abs (rotated)
    last_axis = Constant <value_ints = [-1]> ()
    max_magnitudes = ReduceMax (magnitudes, last_axis)
    normalized = Div (rotated, max_magnitudes)
    input_scale = Constant <value_float = 0.007874016> ()
    zero_point = Constant <value = uint8 {{128}}> ()
    quantized = QuantizeLinear (normalized, input_scale, zero_point)
    integer_products = MatMulInteger (quantized, weights, zero_point)
    float_products = Cast <to = 1> (integer_products)
    output_scales = Mul (input_scale, scales)
    dequantized = Mul (float_products, output_scales)
    y = Mul (dequantized, max_magnitudes)
}}
"""
# The checkpoint modules that are stacked into each weight matrix of `_LAYER_TEMPLATE`.
_PROJECTION_MODULES = {
    "qkv_proj": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "o_proj": ["self_attn.o_proj"],
    "gate_proj": ["mlp.gate_proj"],
    "up_proj": ["mlp.up_proj"],
    "down_proj": ["mlp.down_proj"],
}


class QuantizedDecoder:
    """A decoder-only transformer, quantized from its Hugging Face checkpoint as it loads."""

    def __init__(self, directory: Path) -> None:
        self._config = config = json.loads((directory / "config.json").read_bytes())
        self._weights_path = directory / "model.safetensors"
        self._head_size = config["hidden_size"] // config["num_attention_heads"]
        self._final_norm_weights = self._read_weights("norm")
        self.embeddings = self._read_weights("embed_tokens")
        """Shape (vocabulary, dimensions). `embeddings @ state` gives the next token's logits."""
        self.mean_embedding = self.embeddings.mean(axis=0)
        # With one session per layer, only a few layers' float weights are in memory at a time.
        layer_count = config["num_hidden_layers"]
        results = map_batches(lambda batch: self._build_layer(batch.start), layer_count, 1)
        self._layers = [layer for _, layer in results]

    def compute_key_value_cache(self, token_ids: list[int]) -> KeyValueCache:
        empty = np.zeros((1, self._config["num_key_value_heads"], 0, self._head_size), np.float32)
        output_cache: list[Sequence[FloatArray]] = []
        self._run_layers([token_ids], [[empty, empty]] * len(self._layers), output_cache)
        return output_cache

    def compute_final_states(
        self, token_ids: list[list[int]], prefix_cache: KeyValueCache
    ) -> FloatArray:
        """Return the normalized hidden state of each row's last token, shaped (rows, dimensions).

        The rows of `token_ids` have equal lengths, and each continues the cached prefix.
        """
        last_states = self._run_layers(token_ids, prefix_cache)[:, -1]
        root_mean_square = np.sqrt(np.square(last_states).mean(axis=1, keepdims=True))
        final_states: FloatArray = self._final_norm_weights * last_states / root_mean_square
        return final_states

    def _run_layers(
        self,
        token_ids: list[list[int]],
        prefix_cache: KeyValueCache,
        output_cache: list[Sequence[FloatArray]] | None = None,
    ) -> FloatArray:
        """Return states of shape (rows, tokens, dimensions), and fill `output_cache` if given."""
        hidden_states: FloatArray = self.embeddings[np.array(token_ids)]
        row_count, token_count, _ = hidden_states.shape
        prefix_length = prefix_cache[0][0].shape[2]
        total_length = prefix_length + token_count
        exponents = np.arange(0, self._head_size, 2) / self._head_size
        frequencies = self._config["rope_theta"] ** -exponents
        angles = np.outer(range(prefix_length, total_length), frequencies)
        angles = np.tile(angles, (row_count, 1, 1))
        shared_inputs = {
            "mask": np.tri(token_count, total_length, prefix_length, dtype=bool),
            "cos": np.cos(angles).astype("f4"),
            "sin": np.sin(angles).astype("f4"),
        }
        for layer, (keys, values) in zip(self._layers, prefix_cache, strict=True):
            past = {"keys": keys.repeat(row_count, 0), "values": values.repeat(row_count, 0)}
            hidden_states, *present = layer.run(None, {"x": hidden_states, **shared_inputs, **past})
            if output_cache is not None:
                output_cache.append(present)
        return hidden_states

    def _build_layer(self, layer_index: int) -> InferenceSession:
        prefix, norms = f"layers.{layer_index}", ("input_layernorm", "post_attention_layernorm")
        tensors: dict[str, Array] = {name: self._read_weights(f"{prefix}.{name}") for name in norms}
        for name, modules in _PROJECTION_MODULES.items():
            matrix = np.vstack([self._read_weights(f"{prefix}.{module}") for module in modules])
            block_size = len(_HADAMARD_ROTATION)
            matrix = (matrix.reshape(-1, block_size) @ _HADAMARD_ROTATION).reshape(matrix.shape)
            tensors[f"{name}_scales"] = scales = np.abs(matrix).max(axis=1) / _MAX_QUANTIZED_WEIGHT
            matrix /= scales[:, None]
            tensors[name] = np.rint(matrix, out=matrix).astype(np.int8).T
        head_kinds = ("attention", "key_value", "key_value")
        head_counts = np.array([self._config[f"num_{kind}_heads"] for kind in head_kinds], np.int64)
        tensors |= {"rotation": _HADAMARD_ROTATION, "qkv_sizes": self._head_size * head_counts}
        model = onnx.parser.parse_model(_LAYER_TEMPLATE.format(**self._config))
        model.graph.initializer.extend(from_array(tensor, name) for name, tensor in tensors.items())
        return create_inference_session(model.SerializeToString())

    def _read_weights(self, module_name: str) -> FloatArray:
        # The checkpoint is in bfloat16, a dtype that importing `onnx` registers with NumPy.
        with safe_open(self._weights_path, "np") as file:
            weights: FloatArray = file.get_tensor(f"model.{module_name}.weight").astype(np.float32)
        return weights


class PromptedLanguageModel:
    """A language model that continues lines after a fixed few-shot `prefix`."""

    def __init__(self, model_index: int, prefix: str) -> None:
        self.model_index, self.prefix = model_index, prefix
        self.model_name = hub.LANGUAGE_MODELS[model_index]
        self._cached_states: dict[str, FloatArray] = {}
        self.predict_next_token = lru_cache(16)(self._compute_log_probabilities)

    def serialize_state(self) -> MethodState:
        prefix = np.frombuffer(self.prefix.encode(), np.uint8)
        return {"size": np.array([self.model_index]), "opening": prefix}

    @staticmethod
    def deserialize_state(state: MethodState) -> "PromptedLanguageModel":
        if not 0 < state["opening"].nbytes <= _MAX_PREFIX_BYTES:
            raise ValueError(f"the prompt's examples are missing or over {_MAX_PREFIX_BYTES} bytes")
        if (model_index := state["size"].item()) not in range(len(hub.LANGUAGE_MODELS)):
            raise ValueError(f"the language model index {model_index} is unknown")
        return get_shared_model(int(model_index), state["opening"].tobytes().decode())

    @property
    def decoder(self) -> QuantizedDecoder:
        with _LOAD_LOCK:
            return _load_decoder(self.model_name)

    def compute_hidden_states(
        self, lines: Sequence[str], progress: ProgressCallback = ignore_progress
    ) -> FloatArray:
        """Return each line's final hidden state, of shape (lines, dimensions), through a cache."""
        states_by_line = self._cached_states
        if len(states_by_line) > MAX_CACHED_STATES:
            # The cache is replaced, never cleared, so that other threads can keep reading it.
            retained_lines = [*states_by_line][-MAX_CACHED_STATES // 2 :]
            states_by_line = {line: states_by_line[line] for line in retained_lines}
            self._cached_states = states_by_line
        if token_ids := {line: get_token_ids(line) for line in lines if line not in states_by_line}:
            batches = _batch_by_length(token_ids)
            decoder, prefix_cache, completed_count = self.decoder, self._prefix_cache, 0

            def run_batch(batch_slice: slice) -> FloatArray:
                rows = [token_ids[line] for line in batches[batch_slice.start]]
                return decoder.compute_final_states(rows, prefix_cache)

            for batch_slice, batch_states in map_batches(run_batch, len(batches), 1):
                states_by_line.update(zip(batches[batch_slice.start], batch_states, strict=True))
                completed_count += len(batch_states)
                progress("Running the language model", completed_count, len(token_ids))
        return np.array([states_by_line[line] for line in lines])

    def _compute_log_probabilities(self, line: str) -> FloatArray:
        """Return the log probabilities of the token after `line`, of shape (vocabulary,)."""
        (hidden_state,), embeddings = self.compute_hidden_states([line]), self.decoder.embeddings
        with ONE_BLAS_THREAD:
            log_probabilities: FloatArray = log_softmax(embeddings @ hidden_state)
        return log_probabilities

    @cached_property
    def _prefix_cache(self) -> KeyValueCache:
        return self.decoder.compute_key_value_cache(get_token_ids(self.prefix))


@lru_cache(4)
def get_shared_model(model_index: int, prefix: str) -> PromptedLanguageModel:
    """Return a cached instance, since a ranker and the reranker often need the same states."""
    return PromptedLanguageModel(model_index, prefix)


def get_token_ids(text: str) -> list[int]:
    return list(_load_tokenizer().encode(text, add_special_tokens=False).ids)


@lru_cache(1 << 17)
def get_first_token_id(word: str) -> int:
    """Return the id of the first token of `word` when it follows a space."""
    return get_token_ids(f" {word[:100].encode(errors='replace').decode()}")[0]


def truncate_to_tokens(text: str, max_tokens: int) -> str:
    """Limit `text` by tokens, because outside the Latin script one letter may take several."""
    offsets = _load_tokenizer().encode(text, add_special_tokens=False).offsets
    return text[: offsets[max_tokens][0]] if len(offsets) > max_tokens else text


def _batch_by_length(token_ids: dict[str, list[int]]) -> list[list[str]]:
    """Group the lines that are the keys of `token_ids` into batches of equal token count."""
    lengths, batches = {line: len(ids) for line, ids in token_ids.items()}, []
    for length, lines in groupby(sorted(token_ids, key=lengths.__getitem__), lengths.__getitem__):
        batch_size = min(max(_MAX_BATCH_TOKENS // length, 1), _MAX_BATCH_LINES)
        while batch := list(islice(lines, batch_size)):
            batches.append(batch)
    return batches


@cache
def _load_tokenizer() -> Tokenizer:
    """Load the tokenizer that all the language models share."""
    directory = hub.resolve_model_directory(hub.LANGUAGE_MODELS[LARGE_MODEL])
    tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
    tokenizer.encode_special_tokens = True  # A label that spells a special token stays plain text.
    return tokenizer


@cache
def _load_decoder(model_name: str) -> QuantizedDecoder:
    return QuantizedDecoder(hub.resolve_model_directory(model_name))
