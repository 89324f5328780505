"""Encoders based on the language model's hidden state just before it predicts a term's parent.

Siblings get similar vectors, whatever their spelling and whatever their parent's label. For the
concepts outside the token budget, the vectors are estimated by ridge regression.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Self

import numpy as np

from taxograft.encoders import (
    FULL_SPAN,
    NAME_SPAN,
    OPENING_SPAN,
    Encoder,
    EncoderInput,
    Vectors,
    encode_cached,
    hub,
    normalize_and_quantize,
)
from taxograft.encoders.base import MAX_ENCODED_NAMES, QUANTIZATION_SCALE, DerivedEncoder
from taxograft.errors import ModelError
from taxograft.methods.arrays import FloatArray, IntArray
from taxograft.methods.base import MethodResources, MethodState
from taxograft.methods.ranker.index import TaxonomyIndex
from taxograft.methods.ranker.vector_index import VectorIndex, iter_chunk_slices
from taxograft.methods.thorough import prompts
from taxograft.methods.thorough.language_model import (
    HIDDEN_STATE_VERSION,
    PromptedLanguageModel,
    get_shared_model,
    get_token_ids,
)
from taxograft.taxonomy import Taxonomy
from taxograft.utils.cache import compute_content_key
from taxograft.utils.parallel import ONE_BLAS_THREAD
from taxograft.utils.progress import ProgressCallback, ignore_progress

# Whitening divides each principal axis by (variance / mean variance + shrinkage) ** exponent.
_WHITENING_EXPONENT, _WHITENING_SHRINKAGE = 0.25, 0.3
# The weight of a synonym in the name span, relative to the label.
_SYNONYM_WEIGHT = 0.5
# The weight of the name span in the full span, relative to the hidden state.
_NAME_WEIGHT = 0.4
_RIDGE_ALPHA = 3.0


class HiddenStateEncoder(Encoder):
    """Encodes a text as the language model's final hidden state.

    The name span holds the names' output embeddings instead, which point towards the hidden states
    that would predict those names.
    """

    def __init__(self, language_model: PromptedLanguageModel, prompt_format: str) -> None:
        self.language_model, self._prompt_format = language_model, prompt_format
        revision = hub.resolve_model_directory(language_model.model_name).name
        prefix = language_model.prefix
        self.key = compute_content_key(revision, prefix, _SYNONYM_WEIGHT, HIDDEN_STATE_VERSION)

    @classmethod
    def from_taxonomy(cls, taxonomy: Taxonomy, prompt_format: str, model_index: int) -> Self:
        prefix = prompts.build_prefix(taxonomy, prompt_format)
        return cls(get_shared_model(model_index, prefix), prompt_format)

    def encode(
        self, texts: Sequence[EncoderInput], progress: ProgressCallback = ignore_progress
    ) -> Vectors:
        lines = [prompts.format_query(self._select_fields(text)) for text in texts]
        hidden_states = normalize_and_quantize(
            self.language_model.compute_hidden_states(lines, progress)
        )
        return np.array([hidden_states, self.encode_names(texts), hidden_states])

    def encode_names(self, texts: Sequence[EncoderInput]) -> Vectors:
        """Return the name span alone, of shape (texts, dimensions), without a forward pass."""
        return normalize_and_quantize(
            np.array([self._embed_names(self._select_fields(text)) for text in texts])
        )

    def get_encoded_fields(self, text: EncoderInput) -> tuple[str, str]:
        selected = self._select_fields(text)
        return "\n".join(selected.names[:MAX_ENCODED_NAMES]), prompts.format_query(selected)

    def _select_fields(self, text: EncoderInput) -> EncoderInput:
        return prompts.select_fields(text, self._prompt_format)

    def _embed_names(self, text: EncoderInput) -> FloatArray:
        decoder = self.language_model.decoder
        token_ids = [
            get_token_ids(f" {prompts.format_name(n)}") for n in text.names[:MAX_ENCODED_NAMES]
        ]
        label_vector, *synonym_vectors = (
            decoder.embeddings[ids].mean(axis=0) - decoder.mean_embedding for ids in token_ids
        )
        name_vector: FloatArray = label_vector + _SYNONYM_WEIGHT * sum(synonym_vectors)
        return name_vector


class WhitenedStateEncoder(DerivedEncoder):
    """Partially whitens the hidden states, which a few axes dominate within one taxonomy.

    The opening span holds the whitened state, so the ranker's "genus" view compares a term's
    predicted parent with each concept's name.
    """

    base_encoder: HiddenStateEncoder

    def __init__(
        self, base_encoder: HiddenStateEncoder, mean: FloatArray, whitening: FloatArray
    ) -> None:
        """`mean` has shape (dimensions,), and `whitening` has shape (dimensions, dimensions)."""
        self.base_encoder = base_encoder
        self.key = compute_content_key(base_encoder.key, _NAME_WEIGHT)
        self._mean, self._whitening = mean.astype(float), whitening.astype(float)

    @classmethod
    def fit(cls, base_encoder: HiddenStateEncoder, vectors: Vectors) -> Self:
        """Fit to `vectors`, the output of `base_encoder` of shape (spans, concepts, dimensions)."""
        hidden_states = vectors[FULL_SPAN].astype(float)
        hidden_states -= (mean := hidden_states.mean(axis=0))
        with ONE_BLAS_THREAD:
            variances, axes = np.linalg.eigh(hidden_states.T @ hidden_states)
            relative_variances = variances / (variances.mean() + 1e-9)
            scales = (relative_variances + _WHITENING_SHRINKAGE) ** -_WHITENING_EXPONENT
            whitening = (axes * scales) @ axes.T
        # At this low precision the matrix products are exact, and therefore batch-invariant.
        return cls(
            base_encoder,
            np.round(mean * QUANTIZATION_SCALE) / QUANTIZATION_SCALE,
            whitening.astype(np.float16),
        )

    def serialize_state(self) -> MethodState:
        return {
            **self.base_encoder.language_model.serialize_state(),
            "centre": self._mean.astype(np.float16),
            "whitening": self._whitening.astype(np.float16),
            "key": np.frombuffer(self.key.encode(), np.uint8),
        }

    @classmethod
    def deserialize_state(cls, prompt_format: str, state: MethodState) -> Self:
        """Restore the encoder. `state` also holds the tensors of the ranker that uses it."""
        mean, whitening = state["centre"], state["whitening"]
        if not (np.isfinite(mean).all() and np.isfinite(whitening).all()):
            raise ValueError("tensor 'centre' or 'whitening' is not finite")
        dimensions = len(state["projection.matrix"])
        base_encoder = HiddenStateEncoder(
            PromptedLanguageModel.deserialize_state(state), prompt_format
        )
        encoder = cls(
            base_encoder, mean.reshape(dimensions), whitening.reshape(dimensions, dimensions)
        )
        if state["key"].tobytes() != encoder.key.encode():
            raise ModelError(
                "The language model of --effort thorough has changed since this model was trained. "
                "Train the model again, or delete Taxograft's cache."
            )
        return encoder

    def transform_vectors(self, vectors: Vectors) -> Vectors:
        return _stack_spans((vectors[FULL_SPAN] - self._mean) @ self._whitening, vectors[NAME_SPAN])


def fit_encoder_and_index(
    taxonomy: Taxonomy,
    base_encoder: HiddenStateEncoder,
    encoded_indices: IntArray,
    primary_vectors: VectorIndex,
    resources: MethodResources,
) -> tuple[WhitenedStateEncoder, TaxonomyIndex]:
    """Fit the whitening to the concepts at `encoded_indices`, and index every concept.

    `primary_vectors` holds the primary ranker's vectors, from which missing ones are estimated.
    """
    texts = [EncoderInput.from_item(taxonomy.sorted_concepts[i]) for i in encoded_indices]
    base_vectors = encode_cached(base_encoder, texts, resources.cache, resources.progress)
    encoder = WhitenedStateEncoder.fit(base_encoder, base_vectors)
    vectors = encoder.transform_vectors(base_vectors)
    if len(encoded_indices) == len(taxonomy):
        return encoder, TaxonomyIndex.from_taxonomy(taxonomy, [vectors])
    chunks = _impute_vectors(taxonomy, base_encoder, encoded_indices, vectors, primary_vectors)
    return encoder, TaxonomyIndex.from_taxonomy(taxonomy, chunks)


def _stack_spans(whitened_states: FloatArray, name_vectors: Vectors) -> Vectors:
    """Combine two arrays of shape (texts, dimensions) into one of (spans, texts, dimensions)."""
    state_vectors = normalize_and_quantize(whitened_states)
    full_vectors = normalize_and_quantize(state_vectors + _NAME_WEIGHT * name_vectors)
    return np.array([full_vectors, name_vectors, state_vectors])


def _impute_vectors(
    taxonomy: Taxonomy,
    base_encoder: HiddenStateEncoder,
    encoded_indices: IntArray,
    encoded_vectors: Vectors,
    primary_vectors: VectorIndex,
) -> Iterator[Vectors]:
    """Yield the vectors of all concepts, in chunks of shape (spans, concepts, dimensions).

    A ridge regression predicts the missing hidden states from inputs that need no forward pass:
    the primary ranker's vectors and the name embeddings. Its training data includes the ranker's
    training concepts, because cross-fitting does not improve validation accuracy.
    """

    def build_inputs(indices: IntArray | slice, name_vectors: Vectors) -> FloatArray:
        return np.hstack([*primary_vectors.get_vectors(indices), name_vectors])

    def compute_normal_equations(batch_slice: slice) -> FloatArray:
        """Return X.T @ [X, Y] for one batch of inputs X and targets Y."""
        inputs = build_inputs(encoded_indices[batch_slice], encoded_vectors[NAME_SPAN, batch_slice])
        targets = encoded_vectors[OPENING_SPAN, batch_slice]
        products: FloatArray = inputs.T.astype(float) @ np.hstack([inputs, targets])
        return products

    with ONE_BLAS_THREAD:
        equations = reduce(
            np.add, map(compute_normal_equations, iter_chunk_slices(len(encoded_indices)))
        )
        gram_matrix, cross_products = np.hsplit(equations, [len(equations)])
        regularized = gram_matrix + _RIDGE_ALPHA * np.eye(len(gram_matrix))
        coefficients = np.linalg.solve(regularized, cross_products).astype(np.float32)
        for chunk_slice in iter_chunk_slices(len(taxonomy)):
            name_vectors = base_encoder.encode_names(
                [*map(EncoderInput.from_item, taxonomy.sorted_concepts[chunk_slice])]
            )
            predicted_states = build_inputs(chunk_slice, name_vectors) @ coefficients
            vectors = _stack_spans(predicted_states, name_vectors)
            # The concepts that were encoded keep their exact vectors.
            rows = slice(*np.searchsorted(encoded_indices, [chunk_slice.start, chunk_slice.stop]))
            vectors[:, encoded_indices[rows] - chunk_slice.start] = encoded_vectors[:, rows]
            yield vectors
