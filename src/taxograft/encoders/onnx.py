"""The ONNX Runtime backend for sentence encoders."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

from taxograft.encoders.base import EncoderInput, Vectors
from taxograft.encoders.sentence import SentenceEncoder, TokenIds
from taxograft.encoders.settings import EncoderSettings
from taxograft.utils.cache import Cache
from taxograft.utils.parallel import map_batches

logger = logging.getLogger(__name__)

# The activations of a larger batch do not fit in the CPU cache.
_MAX_BATCH_TOKENS = 256
_MIN_CHUNK_TEXTS, _MAX_CHUNK_TEXTS = 16, 384


class OnnxEncoder(SentenceEncoder):
    supports_batching: bool
    """Whether texts can share a forward pass without changing each other's hidden states.

    If False, every text gets a separate pass, which is slower.
    """

    def __init__(
        self, model_path: Path, tokenizer_path: Path, settings: EncoderSettings, cache: Cache
    ) -> None:
        self._cache = cache
        super().__init__(model_path, tokenizer_path, settings)

    def _load_model(self, model_path: Path) -> None:
        model_bytes = model_path.read_bytes()
        # Searching the bytes saves importing onnx and parsing a model that needs no calibration.
        if b"DynamicQuantizeLinear" in model_bytes:
            model_bytes = self._load_calibrated_model(model_bytes) or model_bytes
        self._session = create_inference_session(model_bytes)
        self.supports_batching = self._is_batch_invariant()
        self._max_batch_tokens = _MAX_BATCH_TOKENS if self.supports_batching else 1
        if not self.supports_batching:
            logger.debug("%s does not support batching, and encodes texts singly.", model_path)

    def _load_calibrated_model(self, model_bytes: bytes) -> bytes:
        """Return the model with static quantization, or b"" if it cannot be converted."""
        if (calibrated_model := self._cache.load_values("encoders", [self.key]).get(0)) is None:
            from taxograft.encoders.quantization import convert_to_static_quantization

            calibrated_model = b""
            with suppress(InvalidArgument):
                calibrated_model = convert_to_static_quantization(
                    model_bytes, self._run_calibration
                )
            self._cache.store_values("encoders", [(self.key, calibrated_model)])
        return calibrated_model

    def _is_batch_invariant(self) -> bool:
        """Test the model, which may reject batches or have operators that mix their rows."""
        token_ids = self._generate_token_ids(3, 2)
        try:
            batch_states = self._compute_states(token_ids)
            return np.array_equal(batch_states[1:], self._compute_states(token_ids[1:]))
        except InvalidArgument:
            return False

    def _encode_chunks(self, texts: Sequence[EncoderInput]) -> Iterator[Vectors]:
        def encode_slice(chunk_slice: slice) -> Vectors:
            return self._encode_chunk(texts[chunk_slice])

        results = map_batches(encode_slice, len(texts), _MAX_CHUNK_TEXTS, _MIN_CHUNK_TEXTS)
        return (vectors for _, vectors in results)

    def _compute_states(self, token_ids: TokenIds) -> Vectors:
        return _run_session(self._session, token_ids)[0]

    def _run_calibration(self, model_bytes: bytes) -> Iterator[list[Vectors]]:
        """Yield the outputs of the model `model_bytes` for random inputs of various lengths."""
        session = create_inference_session(model_bytes)
        lengths = range(1, self._settings.max_tokens - 1, 5)
        return (_run_session(session, self._generate_token_ids(2, length)) for length in lengths)

    def _generate_token_ids(self, text_count: int, token_count: int) -> TokenIds:
        """Return random token ids between the special tokens, unbiased by language or domain."""
        # The legacy generator's output is stable across NumPy versions.
        rng = np.random.RandomState(token_count)
        special_ids = np.tile(self._tokenizer.encode("").ids, (text_count, 1)).astype(np.int64)
        random_ids = rng.randint(self._tokenizer.get_vocab_size(), size=(text_count, token_count))
        return np.hstack([special_ids[:, :1], random_ids, special_ids[:, 1:]])


def create_inference_session(model_bytes: bytes) -> onnxruntime.InferenceSession:
    """Create a session that runs on the calling thread, since callers use one thread per chunk."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    onnxruntime.disable_telemetry_events()
    # A model loaded from bytes cannot reference external files. Constant folding would prevent
    # the fusion of the static quantization scales with their matrix products.
    return onnxruntime.InferenceSession(
        model_bytes, options, ["CPUExecutionProvider"], disabled_optimizers=["ConstantFolding"]
    )


def _run_session(session: onnxruntime.InferenceSession, token_ids: TokenIds) -> list[Vectors]:
    available_inputs = {
        "input_ids": token_ids,
        "attention_mask": np.ones_like(token_ids),
        "token_type_ids": np.zeros_like(token_ids),
    }
    inputs = {node.name: available_inputs[node.name] for node in session.get_inputs()}
    outputs: list[Vectors] = session.run(None, inputs)
    return outputs
