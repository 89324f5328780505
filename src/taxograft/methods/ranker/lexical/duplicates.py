"""String-similarity features that detect whether a term duplicates a concept.

The index pools all of a concept's names and words, which dilutes a close match with a single
name. These features compare the names individually.
"""

import math
from functools import lru_cache
from typing import NamedTuple

from taxograft.encoders import EncoderInput
from taxograft.methods.ranker.lexical.key_bags import MAX_NAMES_PER_TERM
from taxograft.methods.ranker.lexical.tokenization import (
    hash_content_stems,
    hash_stem,
    is_content_word,
    tokenize_text,
)
from taxograft.taxonomy import Concept, Term


class _ParsedName(NamedTuple):
    stems: frozenset[int]
    trigrams: frozenset[str]
    joined_words: str
    initials: str
    designators: frozenset[str]
    """Numbers and single letters, which are often the only difference between two siblings."""


def extract_duplicate_features(term: Term, concept: Concept) -> dict[str, float]:
    term_text, concept_text = EncoderInput.from_item(term), EncoderInput.from_item(concept)
    label = _parse_name(term.label)
    names = [_parse_name(name) for name in concept_text.names[:MAX_NAMES_PER_TERM]]
    nearest_name = max(names, key=lambda name: _compute_jaccard(label.trigrams, name.trigrams))
    term_stems = hash_content_stems(term_text.definition)
    concept_stems = hash_content_stems(concept_text.definition)
    is_abbreviation = any(
        label.joined_words in (name.joined_words, name.initials)
        or label.initials == name.joined_words
        for name in names
    )
    term_names = [_parse_name(name) for name in term_text.names[:MAX_NAMES_PER_TERM]]
    shared_names = {n.joined_words for n in term_names} & {n.joined_words for n in names}
    # Siblings share a definition's template, and differ in the words that their labels differ in.
    term_only, concept_only = label.stems - names[0].stems, names[0].stems - label.stems
    min_stem_count = max(min(len(term_stems), len(concept_stems)), 1)
    return {
        "trigram_overlap": _compute_jaccard(label.trigrams, nearest_name.trigrams),
        "stem_overlap": max(_compute_jaccard(label.stems, name.stems) for name in names),
        "has_more_stems": nearest_name.stems < label.stems,
        "has_fewer_stems": nearest_name.stems > label.stems,
        "has_same_marks": label.designators == nearest_name.designators,
        "is_same_or_abbreviation": is_abbreviation,
        "definition_overlap": _compute_jaccard(term_stems, concept_stems),
        "definition_containment": len(term_stems & concept_stems) / min_stem_count,
        "has_same_definition": bool(term_stems) and term_stems == concept_stems,
        "shared_name_count": min(len(shared_names), 3) / 2,
        "synonym_trigram_overlap": max(
            (_compute_jaccard(a.trigrams, b.trigrams) for a in term_names[1:] for b in names),
            default=0,
        ),
        "term_definition_extra": math.log1p(len(term_stems - concept_stems)) / 2,
        "concept_definition_extra": math.log1p(len(concept_stems - term_stems)) / 2,
        "term_label_extra": math.log1p(len(term_only - concept_stems)),
        "concept_label_extra": math.log1p(len(concept_only - term_stems)),
        "term_definition_contrasts": bool(term_only & term_stems - concept_stems),
        "concept_definition_contrasts": bool(concept_only & concept_stems - term_stems),
    }


@lru_cache(maxsize=1 << 14)
def _parse_name(name: str) -> _ParsedName:
    words = [token for token in tokenize_text(name[:100]) if token.isalnum()]
    joined_words = "".join(words)
    initials = "".join(word[0] for word in words if is_content_word(hash_stem(word)))
    return _ParsedName(
        hash_content_stems(name),
        frozenset(f" {joined_words} "[i : i + 3] for i in range(len(joined_words))),
        joined_words,
        initials if len(words) > 1 else " ",  # A single word has no acronym; " " matches no name.
        frozenset(word for word in words if len(word) == 1 or not word.isalpha()),
    )


def _compute_jaccard(first: frozenset[object], second: frozenset[object]) -> float:
    shared_count = len(first & second)
    return shared_count / max(len(first) + len(second) - shared_count, 1)


DUPLICATE_FEATURE_NAMES = tuple(extract_duplicate_features(Term(""), Concept("", "")))
