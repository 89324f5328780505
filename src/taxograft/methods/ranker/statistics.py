"""Statistics on how similar a taxonomy's concepts are to their parents and siblings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from taxograft.encoders import FULL_SPAN, NAME_SPAN
from taxograft.methods.adjacency import AdjacencyList
from taxograft.methods.arrays import (
    FloatArray,
    IntArray,
    combine_hashes,
    expand_ranges,
    find_sorted_indices,
)
from taxograft.methods.ranker.lexical.key_bags import KeyBags
from taxograft.methods.ranker.vector_index import VectorIndex, iter_chunk_slices

# The view of each row of `TaxonomyStatistics.parent_similarity`. Saved models rely on this order.
PARENT_SIMILARITY_VIEWS = ("meaning", "label in names", "label in text")


@dataclass(frozen=True)
class TaxonomyStatistics:
    parent_similarity: FloatArray
    """Shape (views, nodes): each node's mean similarity to its parents."""
    centrality: FloatArray
    """Shape (2, nodes): how similar the full text and the name are to the mean concept.

    General concepts score higher.
    """
    mean_vectors: FloatArray
    """Shape (spans, dimensions): the mean over all concepts."""
    child_sum_squared_norms: FloatArray
    """Shape (nodes,): the squared norm of the sum of child vectors, which grows with cohesion."""

    @classmethod
    def from_graph(
        cls,
        vector_index: VectorIndex,
        parent_edges: AdjacencyList,
        child_edges: AdjacencyList,
        view_bags: Sequence[tuple[KeyBags, KeyBags]],
    ) -> "TaxonomyStatistics":
        """`view_bags` has (child bags, parent bags) for each lexical parent similarity view."""
        concept_count = vector_index.concept_count
        node_count = concept_count + 1
        children, parents = parent_edges.get_edges(np.arange(concept_count))
        children, parents = children[parents != concept_count], parents[parents != concept_count]
        cosines = np.empty(len(children))
        for chunk in iter_chunk_slices(len(children)):
            vectors = (
                vector_index.get_vectors(nodes[chunk], FULL_SPAN) for nodes in (children, parents)
            )
            cosines[chunk] = np.vecdot(*vectors)
        coverages = (_compute_key_coverage(*bags, children, parents) for bags in view_bags)
        totals = [np.bincount(children, values, node_count) for values in (cosines, *coverages)]
        parent_counts = np.maximum(np.bincount(children, minlength=node_count), 1)

        chunk_slices = list(iter_chunk_slices(concept_count))
        chunk_sums = [vector_index.get_vectors(chunk).sum(axis=1) for chunk in chunk_slices]
        mean_vectors = np.sum(chunk_sums, axis=0) / concept_count
        centrality = np.hstack(
            [vector_index.get_vectors(chunk) @ mean_vectors[FULL_SPAN] for chunk in chunk_slices]
        )[[FULL_SPAN, NAME_SPAN]]

        internal_nodes, internal_edges = child_edges.drop_empty_rows()
        child_sums = vector_index.sum_target_vectors(internal_edges, FULL_SPAN)
        squared_norms = np.zeros(node_count, dtype=np.float32)
        squared_norms[internal_nodes] = np.vecdot(child_sums, child_sums)
        return cls(
            np.stack(totals) / parent_counts,
            np.pad(centrality - centrality.mean(axis=1, keepdims=True), [(0, 0), (0, 1)]),
            mean_vectors,
            squared_norms,
        )

    @cached_property
    def mean_parent_similarity(self) -> FloatArray:
        """Shape (views,)."""
        means: FloatArray = self.parent_similarity.mean(axis=1)
        return means


def _compute_key_coverage(
    child_bags: KeyBags, parent_bags: KeyBags, children: IntArray, parents: IntArray
) -> FloatArray:
    """Return, for each edge, the fraction of the parent's keys that the child also has."""
    starts = np.searchsorted(parent_bags.term_indices, parents)
    stops = np.searchsorted(parent_bags.term_indices, parents + 1)
    edge_indices, key_indices = expand_ranges(starts, stops)
    child_keys = np.sort(combine_hashes(child_bags.keys, child_bags.term_indices))
    parent_keys = combine_hashes(parent_bags.keys[key_indices], children[edge_indices])
    shared_counts = np.bincount(
        edge_indices, find_sorted_indices(child_keys, parent_keys) >= 0, len(children)
    )
    coverage: FloatArray = shared_counts / np.maximum(stops - starts, 1)
    return coverage
