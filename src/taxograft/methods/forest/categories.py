"""Features from the lexicon's categories of each label's head word."""

from collections.abc import Iterator, Sequence

import numpy as np

from taxograft.encoders import NAME_SPAN, EncoderInput, Vectors, encode_cached
from taxograft.methods.arrays import FloatArray, IntArray
from taxograft.methods.base import MethodResources
from taxograft.methods.forest.lexicon import (
    PROBABILITY_SCALE,
    find_head_word,
    list_singular_forms,
    load_lexicon,
    split_words,
)
from taxograft.methods.ranker.columns import Column

_EXACT_MATCH_WEIGHT = 2


class ListCategories:
    """`labels` and `vectors` are in one order. In another language than English, all is 0."""

    def __init__(
        self, labels: Sequence[str], vectors: Vectors, resources: MethodResources, is_english: bool
    ) -> None:
        lexicon = load_lexicon()
        heads = [find_head_word(label) if is_english else "" for label in labels]
        self._name_vectors = vectors[NAME_SPAN]
        self._is_single_word = np.array([len(split_words(label)) == 1 for label in labels])
        self._probabilities = lexicon.build_matrix(heads)
        self._probabilities.eliminate_zeros()
        indices = {category: index for index, category in enumerate(lexicon.categories)}
        forms = map(list_singular_forms, heads)
        own = np.array([next((indices[f] for f in group if f in indices), -1) for group in forms])
        self._own_categories, self._is_category = own.clip(0), own >= 0
        used = np.unique(self._probabilities.indices)
        # Each term's vector is the sum of its categories' vectors, weighted by their probabilities.
        self._vectors = np.zeros_like(self._name_vectors)
        if texts := [EncoderInput((lexicon.categories[index],)) for index in used]:
            category_vectors = encode_cached(resources.encoder, texts, resources.cache)[NAME_SPAN]
            self._vectors = self._probabilities[:, used] @ category_vectors
        totals = np.bincount(lexicon.category_indices.ravel(), lexicon.probabilities.ravel())
        self._member_counts = totals[own] * self._is_category / PROBABILITY_SCALE

    def extract_term_columns(self) -> Iterator[Column]:
        yield "lexicon/is_single_word", self._is_single_word
        yield "lexicon/total", self._probabilities.sum(axis=1)
        yield "lexicon/head_members", np.log1p(self._member_counts) / 3
        yield "lexicon/label_members", np.log1p(self._member_counts * self._is_single_word) / 3

    def score_parents(self, rows: IntArray) -> FloatArray:
        """Return a cheap score of every term as the parent of each of `rows`."""
        matches = self._probabilities[rows].toarray()[:, self._own_categories]
        scores: FloatArray = self._vectors[rows] @ self._name_vectors.T
        scores += _EXACT_MATCH_WEIGHT * np.sqrt(matches) * self._is_category * self._is_single_word
        return scores

    def extract_pair_columns(self, rows: IntArray, nodes: IntArray) -> Iterator[Column]:
        """`rows` and `nodes` list the pairs. A node after the last term is the top level."""
        is_term = nodes < len(self._vectors)
        nodes = nodes * is_term
        matches = self._probabilities[rows, self._own_categories[nodes]] * self._is_category[nodes]
        label_matches = np.sqrt(matches) * self._is_single_word[nodes]
        for name, values in {
            "head": np.sqrt(matches),
            "label": label_matches,
            "word": label_matches * self._is_single_word[rows],
            "name": np.vecdot(self._vectors[rows], self._name_vectors[nodes]),
            "reverse_name": np.vecdot(self._vectors[nodes], self._name_vectors[rows]),
            "same_category": (self._probabilities[rows] * self._probabilities[nodes]).sum(axis=1),
            "similar_category": np.vecdot(self._vectors[rows], self._vectors[nodes]),
        }.items():
            yield f"lexicon/{name}", values * is_term
