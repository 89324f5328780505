"""The (term, candidate) pairs of a batch as flat arrays, with aggregations over them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from taxograft.methods.arrays import Array, FloatArray, IntArray, find_sorted_indices
from taxograft.methods.ranker.columns import Column, Features
from taxograft.methods.ranker.retrieval import QuerySimilarities

# Aggregates over more children than this use a sample, which bounds the time for wide taxonomies.
MAX_SAMPLED_CHILDREN = 100


class AdjacentNodes(NamedTuple):
    """The visible parents or children of the candidates, as parallel arrays."""

    pair_indices: IntArray
    nodes: IntArray
    flat_indices: IntArray
    """The index of (the pair's term, the adjacent node) in a flattened (terms, nodes) matrix."""


class CandidatePairs:
    """`candidates` has shape (terms, candidates); its padding (-1) yields no pair."""

    def __init__(self, similarities: QuerySimilarities, candidates: IntArray) -> None:
        index = similarities.index
        self.similarities, self.index, self.candidates = similarities, index, candidates
        self.term_indices, self.candidate_columns = np.nonzero(candidates >= 0)
        self.nodes: IntArray = candidates[self.term_indices, self.candidate_columns]
        self.pair_count = len(self.nodes)
        self.pair_lookup = np.full(similarities.visible_mask.shape, self.pair_count, dtype=np.int32)
        """Shape (terms, nodes): the pair index, or the sentinel `pair_count` if there is none."""
        self.pair_lookup[self.term_indices, self.nodes] = np.arange(self.pair_count)
        self.parents = self._select_visible(*index.parent_edges.get_edges(self.nodes))
        self.children = self._select_visible(
            *index.child_edges.sample_edges(self.nodes, MAX_SAMPLED_CHILDREN)
        )
        self.masked_children = self.find_parent_pairs(*similarities.masked_pairs)
        masked_counts = np.bincount(self.masked_children[0], minlength=self.pair_count)
        self.child_counts = index.child_edges.count_edges(self.nodes) - masked_counts
        sample_sizes = np.bincount(self.children.pair_indices, minlength=self.pair_count)
        self.child_weights = self.child_counts / np.maximum(sample_sizes, 1)
        """For each pair, the number of children that one sampled child represents."""
        parent_pairs = self.pair_lookup.ravel()[self.parents.flat_indices]
        is_candidate = parent_pairs < self.pair_count
        self.candidate_edges = self.parents.pair_indices[is_candidate], parent_pairs[is_candidate]
        """The edges between candidates of the same term, as (child pairs, parent pairs)."""
        self.ancestors = index.parent_edges.trace_paths(self.nodes, 4)
        """Shape (4, pairs): the nearest ancestors, following first parents."""
        if not index.vector_index.is_exhaustive:
            paths = self.term_indices * index.node_count + np.vstack([self.nodes, self.ancestors])
            flat_indices = [paths.ravel(), self.parents.flat_indices, self.children.flat_indices]
            similarities.rescore_exactly(np.concatenate(flat_indices))

    def stack_columns(self, columns: Iterable[Column]) -> Features:
        """Return the columns as features of shape (terms, candidates, columns)."""
        names, values = zip(*columns, strict=True)
        return Features(names, self._scatter_columns(list(values)))

    def get_similarities(self, view: str) -> FloatArray:
        """Return the similarity between the term and the candidate of each pair."""
        return self.similarities.get_view(view)[self.term_indices, self.nodes]

    def sum_by_pair(self, term_indices: IntArray, nodes: IntArray, values: FloatArray) -> Array:
        """Sum `values` by (term, node), ignoring the nodes that are not candidates."""
        return np.bincount(self.pair_lookup[term_indices, nodes], values, self.pair_count + 1)[:-1]

    def sum_over_children(self, values: Array) -> FloatArray:
        """Estimate each pair's sum over all children from `values`, aligned with `children`."""
        sample_sums = np.bincount(self.children.pair_indices, values, self.pair_count)
        sums: FloatArray = sample_sums * self.child_weights
        return sums

    def compute_max_by_pair(self, pair_indices: IntArray, values: Array) -> FloatArray:
        """Return each pair's maximum of `values` and 0. The sentinel index is ignored."""
        maxima = np.zeros(self.pair_count + 1, dtype=np.float32)
        np.maximum.at(maxima, pair_indices, values.astype(np.float32, copy=False))
        return maxima[:-1]

    def count_visible_children(self, adjacent: AdjacentNodes) -> IntArray:
        counts = self.index.child_edges.count_edges(adjacent.nodes)
        masked_terms, masked_nodes = self.similarities.masked_pairs
        if len(masked_terms):
            sources, parents = self.index.parent_edges.get_edges(masked_nodes)
            flat_indices, masked_counts = np.unique(
                masked_terms[sources] * self.index.node_count + parents, return_counts=True
            )
            counts -= np.append(masked_counts, 0)[
                find_sorted_indices(flat_indices, adjacent.flat_indices)
            ]
        return counts

    def find_parent_pairs(
        self, term_indices: IntArray, nodes: IntArray
    ) -> tuple[IntArray, IntArray]:
        """Return (pair index, node) wherever a parent of `nodes[i]` is a candidate of its term."""
        sources, parents = self.index.parent_edges.get_edges(nodes)
        pair_indices = self.pair_lookup[term_indices[sources], parents]
        is_candidate = pair_indices < self.pair_count
        return pair_indices[is_candidate], nodes[sources[is_candidate]]

    def iter_context_columns(self, values: FloatArray) -> Iterator[Column]:
        """Yield `values`, and their maxima over child, parent and all candidates of the term."""
        child_pairs, parent_pairs = self.candidate_edges
        yield "candidate", values
        yield "max_child", self.compute_max_by_pair(parent_pairs, values[child_pairs])
        yield "max_parent", self.compute_max_by_pair(child_pairs, values[parent_pairs])
        yield "max_candidate", self._scatter_columns([values]).max(axis=1)[self.term_indices, 0]

    def _scatter_columns(self, columns: list[Array]) -> FloatArray:
        padded = np.zeros((*self.candidates.shape, len(columns)), dtype=np.float32)
        padded[self.term_indices, self.candidate_columns] = np.array(columns, dtype=np.float32).T
        return padded

    def _select_visible(self, pair_indices: IntArray, nodes: IntArray) -> AdjacentNodes:
        flat_indices = self.term_indices[pair_indices] * self.index.node_count + nodes
        selection = np.flatnonzero(self.similarities.visible_mask.ravel()[flat_indices])
        return AdjacentNodes(pair_indices[selection], nodes[selection], flat_indices[selection])
