"""Find the concept names that occur in a term's label, synonyms or definition."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from taxograft.methods.arrays import (
    BoolArray,
    HashArray,
    IntArray,
    compute_group_positions,
    expand_ranges,
)
from taxograft.methods.ranker.lexical.key_bags import TokenizedTerms
from taxograft.methods.ranker.lexical.tokenization import TokenizedTexts

MAX_NAME_WORDS = 8
MAX_SENSES_PER_NAME = 64


@dataclass(frozen=True)
class Mentions:
    """Occurrences of concept names in `TokenizedTexts`. Every array has shape (mentions,)."""

    concept_indices: IntArray
    term_indices: IntArray
    first_words: IntArray
    last_words: IntArray
    """The inclusive bounds of the mention, as word indices."""
    name_positions: IntArray
    """Which of the concept's names occurs: 0 for the label, then the synonyms."""
    ngram_indices: IntArray
    """Equal for mentions of the same words, that is, for the senses of an ambiguous name."""
    is_outermost: BoolArray
    """Whether no longer mention contains this one."""


@dataclass(frozen=True)
class NameIndex:
    """The names of all concepts, as parallel arrays sorted by hash."""

    hashes: HashArray
    concept_indices: IntArray
    name_positions: IntArray

    @classmethod
    def from_concepts(cls, concepts: TokenizedTerms, offset: int) -> "NameIndex":
        """Index a batch of concepts, the first of which has the index `offset`."""
        words, hash_groups, name_groups = concepts.names, [], []
        has_content = np.bincount(words.text_indices, words.is_content, len(words.lengths)) > 0
        for length, (starts, ngram_hashes) in enumerate(words.hash_ngrams(MAX_NAME_WORDS), 1):
            name_indices = words.text_indices[starts]
            is_full_name = (words.lengths[name_indices] == length) & has_content[name_indices]
            hash_groups.append(ngram_hashes[is_full_name])
            name_groups.append(name_indices[is_full_name])
        hashes, name_indices = np.concatenate(hash_groups), np.concatenate(name_groups)
        order = np.lexsort((name_indices, hashes))
        name_indices = name_indices[order]
        return cls(
            hashes[order],
            offset + concepts.name_to_term[name_indices],
            compute_group_positions(concepts.name_to_term)[name_indices],
        )

    @classmethod
    def from_batches(cls, batches: Sequence["NameIndex"]) -> "NameIndex":
        fields = zip(*map(astuple, batches), strict=True)
        hashes, concept_indices, name_positions = map(np.concatenate, fields)
        order = np.argsort(hashes, kind="stable")
        return cls(hashes[order], concept_indices[order], name_positions[order])

    def find_mentions(
        self, words: TokenizedTexts, word_to_term: IntArray, visible_mask: BoolArray
    ) -> Mentions:
        """Return the mentions in `words` that `visible_mask`, of shape (terms, nodes), allows."""
        ngrams = words.hash_ngrams(MAX_NAME_WORDS)
        first_words = np.concatenate([starts for starts, _ in ngrams])
        last_words = np.concatenate([starts + offset for offset, (starts, _) in enumerate(ngrams)])
        ngram_hashes = np.concatenate([hashes for _, hashes in ngrams])
        starts = np.searchsorted(self.hashes, ngram_hashes)
        stops = np.searchsorted(self.hashes, ngram_hashes, "right")
        ngram_indices, entries = expand_ranges(
            starts, np.minimum(stops, starts + MAX_SENSES_PER_NAME)
        )
        mask = visible_mask[word_to_term[first_words[ngram_indices]], self.concept_indices[entries]]
        ngram_indices, entries = ngram_indices[mask], entries[mask]
        first_words, last_words = first_words[ngram_indices], last_words[ngram_indices]

        # `max_ends[i + 1]` is the last word of the longest mention that starts at word `i`.
        max_ends = np.full(len(words.stem_hashes) + 1, -1)
        np.maximum.at(max_ends, first_words + 1, last_words)
        is_longest = max_ends[first_words + 1] == last_words
        is_outermost = is_longest & (np.maximum.accumulate(max_ends)[first_words] < last_words)
        return Mentions(
            self.concept_indices[entries],
            word_to_term[first_words],
            first_words,
            last_words,
            self.name_positions[entries],
            ngram_indices,
            is_outermost,
        )
