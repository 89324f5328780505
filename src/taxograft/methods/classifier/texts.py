"""Clean the texts of items and categories, and encode them word by word.

Saved models depend on this preprocessing, so it is part of the model format.
"""

import html
import re
from collections.abc import Container, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from taxograft.encoders import Encoder, Vectors
from taxograft.encoders.base import WORD_PATTERN
from taxograft.methods.ranker.lexical.tokenization import hash_stem, is_content_word
from taxograft.taxonomy import Term

MAX_TEXT_CHARACTERS = 300
_MAX_MARKUP_CHARACTERS = 20_000

_MARKUP = re.compile(
    r"<(script|style)\b.*?(?:</\1\s*>|\Z)|<!--.*?(?:-->|\Z)|</?[a-z][^<>]*(?:>|\Z)|https?://\S+",
    re.DOTALL | re.IGNORECASE,
)
_EXCLUSION = re.compile(
    r"[(\[,]\s*(?:except|excl(?:uding|\.)?|other than)\s([^)\]]*)[)\]]?", re.IGNORECASE
)
# A size or a model number. Scripts without spaces never match, since they are not ASCII.
_CODE = re.compile(r"(?<![!-'*-.0-~])[!-'*-.0-~]*\d[!-'*+\-.0-~]*")
# What follows these in a title describes accessories, uses or attributes rather than the item.
_HEAD_END = re.compile(r" (?:with|for|w/|made|by|[-–|]) |[,(]", re.IGNORECASE)


def strip_markup(text: str) -> str:
    """Return the start of `text` without HTML tags, entities and URLs."""
    plain_text = html.unescape(_MARKUP.sub(" ", text[:_MAX_MARKUP_CHARACTERS]))
    return " ".join(plain_text.split())[: 4 * MAX_TEXT_CHARACTERS]


def split_exclusions(label: str) -> tuple[str, str]:
    """Split "Oilseed (except Soybean) Farming" into "Oilseed Farming" and "Soybean"."""
    label = label[:MAX_TEXT_CHARACTERS]
    remainder = " ".join(_EXCLUSION.sub(" ", label).split())
    return remainder or label, ", ".join(_EXCLUSION.findall(label))


def list_codes(text: str) -> list[str]:
    """Return the lowercase words of `text` that contain a digit, such as "3d"."""
    return [word for word in WORD_PATTERN.findall(text.lower()) if not word.isalpha()]


def clean_item(item: Term, known_codes: Container[str]) -> Term:
    """Remove markup, exclusions, and the sizes and model numbers that are not in `known_codes`."""

    def filter_code(match: re.Match[str]) -> str:
        is_known = any(code in known_codes for code in list_codes(match[0]))
        return match[0] if is_known else ""

    def remove_codes(text: str) -> str:
        return " ".join(_CODE.sub(filter_code, text).split())

    title = split_exclusions(strip_markup(", ".join((item.label, *item.synonyms[:2]))))[0]
    description = remove_codes(strip_markup(item.definition)[:MAX_TEXT_CHARACTERS])
    return replace(item, label=remove_codes(title) or title, definition=description, synonyms=())


class EncodedText(NamedTuple):
    vector: Vectors
    word_vectors: Vectors
    """One row for each content word. A text without any has `vector` as its only row."""
    stem_hashes: Sequence[int]
    title_length: int
    """The number of words before the description."""
    head_length: int
    """The number of words in the title's first phrase."""


def encode_texts(encoder: Encoder, terms: Sequence[Term]) -> list[EncodedText]:
    """Encode each label together with its definition."""
    texts = [f"{t.label}: {t.definition}" if t.definition else t.label for t in terms]
    results = []
    for term, text, vectors in zip(terms, texts, encoder.encode_words(texts), strict=True):
        words = list(WORD_PATTERN.finditer(text))
        hashes = np.array([hash_stem(word[0].lower()) for word in words], np.uint64)
        kept = np.flatnonzero(is_content_word(hashes) & vectors[1:].any(axis=1))
        head_end = match.start() if (match := _HEAD_END.search(term.label)) else len(term.label)
        starts = [words[index].start() for index in kept]
        title_length, head_length = np.searchsorted(starts, [len(term.label), head_end]).tolist()
        results.append(
            EncodedText(
                vectors[0],
                vectors[kept + 1] if len(kept) else vectors[:1],
                hashes[kept].tolist() or [0],
                max(title_length, 1),
                max(head_length, 1),
            )
        )
    return results
