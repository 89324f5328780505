"""The categories that a language model gives English words, which a small encoder does not know."""

import re
import unicodedata
import zlib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple, Self

import numpy as np
import safetensors.numpy
from scipy.sparse import csr_array

from taxograft.methods.arrays import Array, decode_json, encode_json, find_sorted_indices

LEXICON_FILE_NAME = "lexicon.safetensors"
PROBABILITY_SCALE = 255

_WORD = re.compile(r"[^\W\d_]+")
# A label's head word is the last one before these.
_MODIFIER_START = re.compile(r"(?<=\w)(?: ?[(,]| (?:of|for|in|with|from|by|on|to) )")


class CategoryLexicon(NamedTuple):
    word_hashes: Array
    """Shape (words,), sorted."""
    category_indices: Array
    """Shape (words, categories per word): indices into `categories`."""
    probabilities: Array
    """The same shape, as integers that `PROBABILITY_SCALE` divides."""
    categories: Sequence[str]

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save(self._asdict() | {"categories": encode_json(self.categories)})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        tensors = safetensors.numpy.load(data)
        return cls(categories=decode_json(tensors.pop("categories")), **tensors)

    def build_matrix(self, words: Sequence[str]) -> csr_array:
        """Return probabilities of shape (words, categories). An unknown word's row is empty."""
        entries = np.full(len(words), -1)
        for forms in zip(*map(list_singular_forms, words), strict=True):
            found = find_sorted_indices(self.word_hashes, hash_words(forms))
            entries = np.where(entries < 0, found, entries)
        values = (
            self.probabilities[entries] * (entries >= 0)[:, None] / np.float32(PROBABILITY_SCALE)
        )
        rows = np.arange(len(words)).repeat(values.shape[1])
        coordinates = rows, self.category_indices[entries].ravel().astype(np.int64)
        return csr_array((values.ravel(), coordinates), (len(words), len(self.categories)))


@cache
def load_lexicon() -> CategoryLexicon:
    return CategoryLexicon.from_bytes(files(__package__).joinpath(LEXICON_FILE_NAME).read_bytes())


def split_words(text: str) -> list[str]:
    """Return the words in lower case and without accents, which users often leave out."""
    decomposed = unicodedata.normalize("NFKD", text.lower())
    return _WORD.findall("".join(c for c in decomposed if not unicodedata.combining(c)))


def find_head_word(label: str) -> str:
    phrase = _MODIFIER_START.split(label.lower().replace("_", " "), maxsplit=1)[0]
    return (split_words(phrase) or [""])[-1]


def list_singular_forms(word: str) -> tuple[str, ...]:
    """Return `word`, and what its singular may be. The lexicon omits regular plurals."""
    return word, word.removesuffix("s"), word.removesuffix("es"), re.sub("ies$", "y", word)


def hash_words(words: Sequence[str]) -> Array:
    return np.array([zlib.crc32(word.encode()) for word in words], np.uint32)
