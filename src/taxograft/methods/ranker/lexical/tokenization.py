"""Tokenize texts into flat arrays of hashed word stems, segmented into phrases.

Saved models store these hashes, so tokenization and hashing are part of the model format.
"""

import hashlib
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import overload

import numpy as np

from taxograft.methods.arrays import (
    BoolArray,
    HashArray,
    IntArray,
    combine_hashes,
    compute_group_positions,
    compute_offsets,
)

MAX_TOKENS = 48

_TOKEN_PATTERN = re.compile(r"[^\W_]+|[,;:.()]")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
_SUFFIX_PATTERN = re.compile(r"(?:(?<=\w{3})(?:ies|ied|ing|es|ed|ae|e|y)|(?<=\w\w[^siu])s)$")
_PARENTHETICAL_PATTERN = re.compile(r"\([^()]*\)\s*")

# Words that end a noun phrase, or that precede a definition's genus (its broader term).
_FUNCTION_WORD_TEXT = """
a an the any some one each every all another other various several numerous many type types kind
kinds sort of in on at to for from by with without within into onto as about between through
during over under via and or but not that which who whose whom where when whereby is are was
were be been being has have having had it its this these those their used usually especially
often typically containing consisting made characterized
"""
_FUNCTION_WORDS = frozenset(_FUNCTION_WORD_TEXT.split())


@dataclass(frozen=True)
class TokenizedTexts:
    """The concatenated words of several texts. Every array but `lengths` has shape (words,).

    A phrase is a run of content words. Punctuation ends a phrase and is then dropped.
    """

    text_indices: IntArray
    stem_hashes: HashArray
    word_positions: IntArray
    """The word's position within its text."""
    is_content: BoolArray
    phrase_indices: IntArray
    """The number of phrases in the text that end before the word."""
    starts_phrase: BoolArray
    ends_phrase: BoolArray
    lengths: IntArray
    """The word count of each text."""

    @classmethod
    def from_texts(cls, texts: Sequence[str]) -> "TokenizedTexts":
        token_lists = [tokenize_text(text) for text in texts]
        text_indices = np.repeat(np.arange(len(texts)), [len(tokens) for tokens in token_lists])
        hashes = np.array([hash_stem(t) for tokens in token_lists for t in tokens], dtype=np.uint64)
        is_content, is_word = is_content_word(hashes), hashes != 0
        continues = is_content[1:] & is_content[:-1] & (text_indices[1:] == text_indices[:-1])
        starts_phrase, ends_phrase = is_content.copy(), is_content.copy()
        starts_phrase[1:] &= ~continues
        ends_phrase[:-1] &= ~continues
        phrase_counts = compute_offsets(ends_phrase)
        text_starts = np.searchsorted(text_indices, text_indices)
        phrase_indices = phrase_counts[:-1] - phrase_counts[text_starts]
        text_indices = text_indices[is_word]
        return cls(
            text_indices,
            hashes[is_word],
            compute_group_positions(text_indices),
            is_content[is_word],
            phrase_indices[is_word],
            starts_phrase[is_word],
            ends_phrase[is_word],
            np.bincount(text_indices, minlength=len(texts)),
        )

    def hash_ngrams(self, max_length: int) -> list[tuple[IntArray, HashArray]]:
        """For n from 1 to `max_length`, return each n-gram's first word index and its hash."""
        remaining_counts = self.lengths[self.text_indices] - self.word_positions
        ngrams: list[tuple[IntArray, HashArray]] = [
            (np.arange(len(self.stem_hashes)), self.stem_hashes)
        ]
        for offset in range(1, max_length):
            starts, hashes = ngrams[-1]
            fits = remaining_counts[starts] > offset
            starts = starts[fits]
            ngrams.append((starts, combine_hashes(hashes[fits], self.stem_hashes[starts + offset])))
        return ngrams


def tokenize_text(text: str) -> list[str]:
    """Return up to `MAX_TOKENS` case-folded words and punctuation marks."""
    text = _CAMEL_CASE_BOUNDARY.sub(" ", unicodedata.normalize("NFKC", text[: 20 * MAX_TOKENS]))
    return _TOKEN_PATTERN.findall(text.casefold())[:MAX_TOKENS]


def strip_leading_parenthetical(definition: str) -> str:
    """Remove a prefix such as "(botany)", so that the definition starts with its genus."""
    match = _PARENTHETICAL_PATTERN.match(definition)
    return definition[match.end() :] if match else definition


@lru_cache(maxsize=1 << 17)
def hash_stem(token: str) -> int:
    """Return a stable 64-bit hash of the token's stem, or 0 for punctuation.

    The low bit is set only for content words; test it with `is_content_word`.
    """
    if not token.isalnum():
        return 0
    digest = hashlib.blake2b(_SUFFIX_PATTERN.sub("", token).encode(), digest_size=8).digest()
    return int.from_bytes(digest) & ~1 | (token not in _FUNCTION_WORDS)


@overload
def is_content_word(stem_hash: int) -> bool: ...
@overload
def is_content_word(stem_hash: HashArray) -> BoolArray: ...
def is_content_word(stem_hash: int | HashArray) -> bool | BoolArray:
    """Return whether a result of `hash_stem` is neither punctuation nor a function word."""
    return (stem_hash & 1) == 1


@lru_cache(maxsize=1 << 14)
def hash_content_stems(text: str) -> frozenset[int]:
    return frozenset(filter(is_content_word, map(hash_stem, tokenize_text(text))))
