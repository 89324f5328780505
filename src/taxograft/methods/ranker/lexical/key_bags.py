"""Convert terms or concepts into the bags of weighted hash keys that the lexical views compare."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from taxograft.encoders import EncoderInput
from taxograft.methods.arrays import (
    FloatArray,
    HashArray,
    IntArray,
    combine_hashes,
    compute_offsets,
)
from taxograft.methods.ranker.lexical.tokenization import (
    TokenizedTexts,
    strip_leading_parenthetical,
)
from taxograft.taxonomy import Concept, Term, normalize_label

MAX_NAMES_PER_TERM = 8


class KeyBags(NamedTuple):
    """A bag of weighted keys for each term, as parallel arrays sorted by term and then key."""

    term_indices: IntArray
    keys: HashArray
    weights: FloatArray

    @classmethod
    def from_entries(cls, *groups: tuple[IntArray, HashArray, FloatArray | float]) -> "KeyBags":
        """Merge (term indices, keys, weights) groups. A repeated key keeps its maximum weight."""
        term_indices = np.concatenate([group[0] for group in groups])
        keys = np.concatenate([group[1] for group in groups])
        weights = np.concatenate([np.broadcast_to(group[2], len(group[0])) for group in groups])
        order = np.lexsort((-weights, keys, term_indices))
        term_indices, keys, weights = term_indices[order], keys[order], weights[order]
        is_first = np.ones(len(keys), dtype=bool)
        is_first[1:] = (keys[1:] != keys[:-1]) | (term_indices[1:] != term_indices[:-1])
        return cls(
            term_indices[is_first].astype(np.int32),
            keys[is_first],
            weights[is_first].astype(np.float32),
        )

    @classmethod
    def from_batches(cls, batches: Sequence["KeyBags"]) -> "KeyBags":
        return cls(*map(np.concatenate, zip(*batches, strict=True)))

    def shift_term_indices(self, offset: int) -> "KeyBags":
        return self._replace(term_indices=self.term_indices + offset)


class TokenizedTerms:
    """The tokenized names and definitions of a batch of terms. A name is a label or a synonym."""

    def __init__(self, terms: Sequence[Term | Concept]) -> None:
        name_lists = [(term.label, *term.synonyms)[:MAX_NAMES_PER_TERM] for term in terms]
        name_counts = np.array([len(names) for names in name_lists], dtype=np.int64)
        self.term_count = len(terms)
        self._raw_names = [name for names in name_lists for name in names]
        self.names = TokenizedTexts.from_texts(self._raw_names)
        self.name_to_term = np.repeat(np.arange(self.term_count), name_counts)
        self.is_label = np.zeros(len(self.name_to_term), dtype=bool)
        self.is_label[compute_offsets(name_counts)[:-1]] = True
        self.definitions = TokenizedTexts.from_texts(
            [strip_leading_parenthetical(EncoderInput.from_item(term).definition) for term in terms]
        )

    def extract_trigrams(self) -> KeyBags:
        """Return the character trigrams of the names."""
        padded_names = [f" {normalize_label(name[:100])} " for name in self._raw_names]
        name_indices = np.repeat(np.arange(len(padded_names)), [len(n) for n in padded_names])
        encoded = "".join(padded_names).encode("utf-32-le")
        code_points = np.frombuffer(encoded, np.uint32).astype(np.uint64)
        is_within_name = name_indices[2:] == name_indices[:-2]
        trigrams = code_points[:-2] << 42 | code_points[1:-1] << 21 | code_points[2:]
        return self._weight_name_keys(name_indices[2:][is_within_name], trigrams[is_within_name])

    def extract_label_words(self) -> KeyBags:
        names = self.names
        mask = self.is_label[names.text_indices] & names.is_content
        term_indices = self.name_to_term[names.text_indices[mask]]
        return KeyBags.from_entries((term_indices, names.stem_hashes[mask], 1.0))

    def extract_name_words(self) -> KeyBags:
        names, mask = self.names, self.names.is_content
        return self._weight_name_keys(names.text_indices[mask], names.stem_hashes[mask])

    def extract_all_words(self) -> KeyBags:
        """Return the content words of the names and the definition."""
        names, definitions = self.names, self.definitions
        name_mask, mask = names.is_content, definitions.is_content
        return KeyBags.from_entries(
            (self.name_to_term[names.text_indices[name_mask]], names.stem_hashes[name_mask], 1.0),
            (definitions.text_indices[mask], definitions.stem_hashes[mask], 1.0),
        )

    def extract_name_affixes(self) -> KeyBags:
        """Return each name's head, last and first one or two words, which siblings often share."""
        names, groups = self.names, []
        for offset, (starts, hashes) in enumerate(names.hash_ngrams(2)):
            name_indices = names.text_indices[starts]
            is_head = names.ends_phrase[starts + offset] & (names.phrase_indices[starts] == 0)
            is_suffix = names.word_positions[starts + offset] == names.lengths[name_indices] - 1
            is_prefix = names.word_positions[starts] == 0
            roles = [(is_head, 1.0), (is_suffix, 0.7), (is_prefix, 0.5)]
            for role, (mask, role_weight) in enumerate(roles):
                weights = role_weight * self._get_name_weights(name_indices[mask])
                keys = combine_hashes(hashes[mask], role)
                groups.append((self.name_to_term[name_indices[mask]], keys, weights))
        return KeyBags.from_entries(*groups)

    def extract_definition_opening(self) -> KeyBags:
        """Return the definition's first words: siblings often share a genus or a template."""
        words = self.definitions
        term_indices, stems, phrases = words.text_indices, words.stem_hashes, words.phrase_indices
        is_early = words.is_content & (phrases < 3)
        is_head = words.ends_phrase & (phrases < 2)
        _, (starts, bigrams) = words.hash_ngrams(2)
        is_leading = words.word_positions[starts] < 8
        starts, bigrams = starts[is_leading], bigrams[is_leading]
        head_keys = combine_hashes(stems[is_head], 0)
        return KeyBags.from_entries(
            (term_indices[is_early], stems[is_early], 0.5 ** phrases[is_early]),
            (term_indices[is_head], head_keys, 1.5 * 0.4 ** phrases[is_head]),
            (term_indices[starts], bigrams, 0.7 * 0.8 ** words.word_positions[starts]),
        )

    def _weight_name_keys(self, name_indices: IntArray, keys: HashArray) -> KeyBags:
        weights = self._get_name_weights(name_indices)
        return KeyBags.from_entries((self.name_to_term[name_indices], keys, weights))

    def _get_name_weights(self, name_indices: IntArray) -> FloatArray:
        return np.where(self.is_label[name_indices], 1.0, 0.6)
