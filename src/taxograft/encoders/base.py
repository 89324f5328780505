"""The encoder interface, its input type, and the quantization of its vectors."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from taxograft.encoders.genus import move_genus_first
from taxograft.encoders.settings import EncoderSettings
from taxograft.taxonomy import Concept, Term
from taxograft.utils.cache import compute_content_key
from taxograft.utils.progress import ProgressCallback, ignore_progress

Vectors: TypeAlias = NDArray[np.float32]

# Indices into the first axis of an encoder's output. A text gets one vector for each span: the
# full text, the names, and the opening words of the definition.
FULL_SPAN, NAME_SPAN, OPENING_SPAN = SPANS = range(3)

WORD_PATTERN = re.compile(r"[^\W_]+")

MAX_ENCODED_NAMES = 3
# Every vector component is a multiple of 1 / QUANTIZATION_SCALE.
QUANTIZATION_SCALE = 2048
_MAX_MEMOIZED_TEXTS = 4096


class EncoderInput(NamedTuple):
    """The input of an encoder: a label followed by its synonyms, and a definition."""

    names: tuple[str, ...]
    definition: str = ""

    @property
    def joined_names(self) -> str:
        """The first `MAX_ENCODED_NAMES` names, which start `joined_text`: "label, synonym"."""
        return ", ".join(self.names[:MAX_ENCODED_NAMES])

    @property
    def joined_text(self) -> str:
        """The string that a sentence encoder receives: "label, synonym: definition"."""
        return f"{self.joined_names}: {self.definition}" if self.definition else self.joined_names

    @classmethod
    def from_item(cls, item: Concept | Term) -> "EncoderInput":
        return cls((item.label, *item.synonyms), move_genus_first(item.label, item.definition))


class Encoder(ABC):
    """Converts texts to vectors. A text's vectors never depend on the other texts in its batch."""

    key: str
    """A hash that changes whenever the encoder's output would."""
    sources: Sequence[str] = ()
    """The names or paths that the encoder was loaded from."""
    source_settings: Sequence[EncoderSettings | None] = ()
    """The settings of each source, or None for word vectors."""
    encodes_terms_in_batches = True
    """If False, new terms are encoded one at a time, because batching could change the rounding."""
    _memoized_vectors: dict[EncoderInput, Vectors] | None = None

    @abstractmethod
    def encode(
        self, texts: Sequence[EncoderInput], progress: ProgressCallback = ignore_progress
    ) -> Vectors:
        """Return normalized and quantized vectors of shape (spans, texts, dimensions).

        `texts` must not be empty.
        """

    def encode_memoized(self, texts: Sequence[EncoderInput]) -> Vectors:
        """Call `encode` through an in-memory cache, because nesting and baselines repeat texts."""
        # A full cache is replaced, never cleared, so that other threads can keep reading it.
        if self._memoized_vectors is None or len(self._memoized_vectors) > _MAX_MEMOIZED_TEXTS:
            self._memoized_vectors = {}
        vectors_by_text = self._memoized_vectors
        if missing_texts := [text for text in dict.fromkeys(texts) if text not in vectors_by_text]:
            batches = (
                [missing_texts]
                if self.encodes_terms_in_batches
                else [[text] for text in missing_texts]
            )
            for batch in batches:
                vectors_by_text.update(zip(batch, self.encode(batch).swapaxes(0, 1), strict=True))
        return np.stack([vectors_by_text[text] for text in texts], axis=1)

    def encode_words(self, texts: Sequence[str]) -> list[Vectors]:
        """Return, for each text, its vector followed by one for each match of `WORD_PATTERN`.

        A word that the encoder truncates gets zeros. By default, words are encoded out of context.
        """
        groups = [[text, *WORD_PATTERN.findall(text)] for text in texts]
        vectors = self.encode_memoized([EncoderInput((s,)) for group in groups for s in group])
        return np.split(vectors[FULL_SPAN], np.cumsum([len(group) for group in groups[:-1]]))

    def get_encoded_fields(self, text: EncoderInput) -> tuple[str, str]:
        """Return the names and the definition that determine the vectors of `text`."""
        return "\n".join(text.names), text.definition

    def get_vocabulary(self) -> Sequence[str]:
        """Return the words that have static vectors, by descending frequency, if there are any."""
        return ()


class DerivedEncoder(Encoder):
    """A cheap transformation of a slow `base_encoder`, whose vectors alone are cached."""

    base_encoder: Encoder

    @abstractmethod
    def transform_vectors(self, vectors: Vectors) -> Vectors: ...

    def encode(
        self, texts: Sequence[EncoderInput], progress: ProgressCallback = ignore_progress
    ) -> Vectors:
        return self.transform_vectors(self.base_encoder.encode(texts, progress))


class ConcatenatedEncoder(Encoder):
    """Concatenates the vectors of several encoders, with equal weights."""

    def __init__(self, encoders: Sequence[Encoder]) -> None:
        self._encoders = encoders
        self.key = compute_content_key([encoder.key for encoder in encoders])
        self.encodes_terms_in_batches = all(e.encodes_terms_in_batches for e in encoders)

    def encode(
        self, texts: Sequence[EncoderInput], progress: ProgressCallback = ignore_progress
    ) -> Vectors:
        vectors = [encoder.encode(texts, progress) for encoder in self._encoders]
        return normalize_and_quantize(np.concatenate(vectors, axis=2))

    def encode_words(self, texts: Sequence[str]) -> list[Vectors]:
        groups = zip(*(encoder.encode_words(texts) for encoder in self._encoders), strict=True)
        return [normalize_and_quantize(np.hstack(group)) for group in groups]


def normalize_and_quantize(vectors: NDArray[Any]) -> Vectors:
    """Scale the last axis to unit length, and round to multiples of 1/2048.

    The results are exact in float16, and every partial sum of a dot product is exact in float32.
    A similarity is therefore unaffected by caching and by the order in which BLAS adds, which
    varies with the batch.
    """
    norms = np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
    quantized: Vectors = (
        np.round(vectors * (QUANTIZATION_SCALE / norms)) / QUANTIZATION_SCALE
    ).astype(np.float32)
    return quantized
