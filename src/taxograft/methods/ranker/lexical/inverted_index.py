"""TF-IDF similarity between bags of keys, computed with an inverted index."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from taxograft.methods.arrays import (
    FloatArray,
    HashArray,
    IntArray,
    compute_offsets,
    expand_ranges,
    find_sorted_indices,
)
from taxograft.methods.ranker.lexical.key_bags import KeyBags

LexicalMetric: TypeAlias = Literal["cosine", "concept coverage", "term coverage"]
"""Coverage is the fraction of one side's TF-IDF weight on keys that the other side also has."""
IdfLookup: TypeAlias = Callable[[HashArray], FloatArray]

_MAX_POSTINGS_PER_BATCH = 1 << 20


@dataclass(frozen=True)
class InvertedIndex:
    """The postings of `keys[i]` are the slice `starts[i] : starts[i + 1]` of the other arrays."""

    keys: HashArray
    starts: IntArray
    concept_indices: IntArray
    weights: FloatArray
    get_external_idf: IdfLookup | None = None
    """If set, it replaces this index's own document frequencies."""

    @classmethod
    def from_bags(
        cls,
        bags: KeyBags,
        concept_count: int,
        metric: LexicalMetric,
        get_external_idf: IdfLookup | None = None,
    ) -> "InvertedIndex":
        keys, key_indices, counts = np.unique(bags.keys, return_inverse=True, return_counts=True)
        weights = bags.weights
        if metric != "term coverage":
            idf = (
                get_external_idf(keys) if get_external_idf else _compute_idf(counts, concept_count)
            )
            weights = compute_tfidf(bags, idf[key_indices], metric)
        order = np.argsort(key_indices, kind="stable")
        concept_indices = bags.term_indices[order].astype(np.int32)
        sorted_weights = weights[order].astype(np.float32)
        return cls(keys, compute_offsets(counts), concept_indices, sorted_weights, get_external_idf)

    def compute_idf(self, keys: HashArray, concept_count: int) -> FloatArray:
        if self.get_external_idf:
            return self.get_external_idf(keys)
        return _compute_idf(self._find_postings(keys)[1], concept_count)

    def compute_similarities(self, bags: KeyBags, metric: LexicalMetric, out: FloatArray) -> None:
        """Write the similarities into `out`, which has shape (terms, nodes)."""
        starts, counts = self._find_postings(bags.keys)
        weights = bags.weights
        if metric != "concept coverage":
            weights = compute_tfidf(bags, self.compute_idf(bags.keys, out.shape[1] - 1), metric)
        key_offsets = np.searchsorted(bags.term_indices, np.arange(len(out) + 1))
        posting_offsets = compute_offsets(counts)[key_offsets]
        # Terms with frequent keys have many postings, so they are split up to bound memory.
        boundaries = np.flatnonzero(np.diff(posting_offsets[:-1] // _MAX_POSTINGS_PER_BATCH)) + 1
        for start, stop in pairwise([0, *boundaries, len(out)]):
            key_slice = slice(key_offsets[start], key_offsets[stop])
            source_keys, postings = expand_ranges(starts[key_slice], (starts + counts)[key_slice])
            products = self.weights[postings] * weights[key_slice].astype(np.float32)[source_keys]
            row_offsets = posting_offsets[start : stop + 1] - posting_offsets[start]
            csr_arrays = products, self.concept_indices[postings], row_offsets
            # `toarray` sums duplicate entries, which is faster than a sparse matrix product.
            csr_array(csr_arrays, shape=out[start:stop].shape).toarray(out=out[start:stop])

    def _find_postings(self, keys: HashArray) -> tuple[IntArray, IntArray]:
        """Return the start and the length of each key's postings."""
        key_indices = find_sorted_indices(self.keys, keys)
        starts = self.starts[key_indices]
        return starts, np.where(key_indices < 0, 0, self.starts[key_indices + 1] - starts)


def _compute_idf(document_frequencies: IntArray, concept_count: int) -> FloatArray:
    idf: FloatArray = np.log((concept_count + 2) / (document_frequencies + 1))
    return idf


def compute_tfidf(bags: KeyBags, idf: FloatArray, metric: LexicalMetric) -> FloatArray:
    """Return TF-IDF weights, L2-normalized per bag for the cosine and L1-normalized otherwise."""
    weights, power = bags.weights * idf, 2 if metric == "cosine" else 1
    norms = np.bincount(bags.term_indices, weights**power)[bags.term_indices] ** (1 / power)
    normalized: FloatArray = weights / norms
    return normalized
