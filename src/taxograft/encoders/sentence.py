"""Batching and pooling for sentence encoders, independent of the backend."""

import hashlib
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from taxograft.encoders.base import (
    SPANS,
    WORD_PATTERN,
    Encoder,
    EncoderInput,
    Vectors,
    normalize_and_quantize,
)
from taxograft.encoders.pooling import pool_states
from taxograft.encoders.settings import EncoderSettings
from taxograft.encoders.tokenization import STOP_WORD_PATTERN, UNFILTERED_WORD_COUNT, SpanTokenizer
from taxograft.errors import ModelError
from taxograft.utils.cache import compute_content_key
from taxograft.utils.progress import ProgressCallback, ignore_progress

TokenIds: TypeAlias = NDArray[np.int64]


class SentenceEncoder(Encoder):
    """A transformer encoder. Subclasses implement the forward pass.

    Saved models depend on its vectors, so new behaviour needs a new `EncoderSettings` field.
    """

    _max_batch_tokens: int

    def __init__(self, model_path: Path, tokenizer_path: Path, settings: EncoderSettings) -> None:
        self._settings, self.source_settings = settings, [settings]
        try:
            self._span_tokenizer = SpanTokenizer(tokenizer_path, settings)
            self._tokenizer = self._span_tokenizer.tokenizer
            self.key = _compute_encoder_key(model_path, tokenizer_path, settings)
            self._load_model(model_path)
            self._encode_chunk([EncoderInput(("trial",), "run")])  # Reject an unusable model early.
        except Exception as error:  # The libraries' errors have no narrower common base class.
            raise ModelError(
                f"Cannot use {model_path} with {tokenizer_path} as a sentence encoder ({error}). "
                "If they are damaged, delete them and download them again."
            ) from error

    @abstractmethod
    def _load_model(self, model_path: Path) -> None: ...

    @abstractmethod
    def _compute_states(self, token_ids: TokenIds) -> Vectors:
        """Map ids of shape (texts, tokens) to hidden states of (texts, tokens, dimensions)."""

    @abstractmethod
    def _encode_chunks(self, texts: Sequence[EncoderInput]) -> Iterable[Vectors]:
        """Yield the result of `_encode_chunk` for consecutive slices of `texts`."""

    def encode(
        self, texts: Sequence[EncoderInput], progress: ProgressCallback = ignore_progress
    ) -> Vectors:
        chunks, encoded_count = [], 0
        for vectors in self._encode_chunks(texts):
            chunks.append(vectors)
            encoded_count += vectors.shape[1]
            progress("Encoding", encoded_count, len(texts))
        return np.concatenate(chunks, axis=1)

    def encode_words(self, texts: Sequence[str]) -> list[Vectors]:
        """Pool each word's tokens, and the whole text, from one forward pass."""
        if len(texts) > 1 and not self.encodes_terms_in_batches:
            return [self.encode_words([text])[0] for text in texts]
        prompt, modes = self._settings.prompt, self._settings.pooling_modes
        encodings = [self._tokenizer.encode(prompt + text) for text in texts]
        vectors: dict[int, Vectors] = {}
        for indices, states in self._run_batches([encoding.ids for encoding in encodings]):
            pooled = pool_states(states, modes, self._span_tokenizer.pooling_start)
            for row, index in enumerate(indices):
                spans = [match.span() for match in WORD_PATTERN.finditer(texts[index])]
                words = np.array(spans, np.int64).reshape(-1, 2) + len(prompt)
                starts, ends = np.array(encodings[index].offsets).T
                masks = ((starts < words[:, 1:]) & (ends > words[:, :1])).astype(np.float32)
                word_vectors = np.tile(masks @ states[row], len(modes))
                vectors[index] = normalize_and_quantize(np.vstack([pooled[row], word_vectors]))
        return [vectors[index] for index in range(len(texts))]

    def get_encoded_fields(self, text: EncoderInput) -> tuple[str, str]:
        return text.joined_names, text.definition

    def _encode_chunk(self, texts: Sequence[EncoderInput]) -> Vectors:
        """Return vectors of shape (spans, texts, dimensions)."""
        uses_mean_pooling = self._settings.pooling_modes == ("mean",)
        return normalize_and_quantize(
            self._pool_spans(texts) if uses_mean_pooling else self._pool_spans_separately(texts)
        )

    def _pool_spans(self, texts: Sequence[EncoderInput]) -> Vectors:
        """Pool all spans of a text from one forward pass, which only mean pooling allows."""
        token_ids, name_bounds = zip(*map(self._span_tokenizer.tokenize_text, texts), strict=True)
        pooled: dict[int, Vectors] = {}
        for indices, states in self._run_batches(token_ids):
            masks = self._span_tokenizer.build_span_masks(
                states.shape[1], np.array([name_bounds[i] for i in indices])
            )
            pooled.update(zip(indices, masks @ states, strict=True))
        return np.stack([pooled[i] for i in range(len(texts))], axis=1)

    def _pool_spans_separately(self, texts: Sequence[EncoderInput]) -> Vectors:
        """Encode each span as a separate input, for pooling modes that summarize a whole input."""
        spans = [span for text in texts for span in self._span_tokenizer.split_spans(text)]
        inputs = list(dict.fromkeys(spans))
        token_ids = [self._tokenizer.encode(self._settings.prompt + span).ids for span in inputs]
        pooled: dict[str, Vectors] = {}
        for indices, states in self._run_batches(token_ids):
            vectors = pool_states(
                states, self._settings.pooling_modes, self._span_tokenizer.pooling_start
            )
            pooled.update(zip((inputs[i] for i in indices), vectors, strict=True))
        vectors_by_text = np.array([pooled[span] for span in spans]).reshape(
            len(texts), len(SPANS), -1
        )
        return np.ascontiguousarray(vectors_by_text.swapaxes(0, 1))

    def _run_batches(self, token_ids: Sequence[list[int]]) -> Iterator[tuple[list[int], Vectors]]:
        """Yield indices into `token_ids` and their hidden states, one batch at a time.

        The sequences in a batch have equal lengths, so they need no padding.
        """
        lengths = np.array([len(sequence) for sequence in token_ids])
        for length in np.unique(lengths):
            indices = np.flatnonzero(lengths == length)
            batch_size = max(self._max_batch_tokens // length, 1)
            for batch_indices in np.array_split(indices, -(-len(indices) // batch_size)):
                batch = np.array([token_ids[i] for i in batch_indices], np.int64)
                yield batch_indices.tolist(), self._compute_states(batch)


def _compute_encoder_key(model_path: Path, tokenizer_path: Path, settings: EncoderSettings) -> str:
    """Saved models store this key, so it must stay the same for the same files and settings."""
    preprocessing = (
        settings.max_tokens,
        settings.opening_tokens,
        UNFILTERED_WORD_COUNT,
        STOP_WORD_PATTERN.pattern,
    )
    key = compute_content_key(
        [_hash_file(model_path), _hash_file(tokenizer_path)], preprocessing, 2
    )
    declared = settings.pooling_modes, settings.prompt, settings.include_prompt, settings.lowercase
    return key if declared == (("mean",), "", True, False) else compute_content_key(key, declared)


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
