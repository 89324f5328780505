"""Directed graphs as adjacency lists in compressed sparse row (CSR) form."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from taxograft.methods.arrays import FloatArray, IntArray, compute_offsets, expand_ranges
from taxograft.taxonomy import Taxonomy


@dataclass(frozen=True)
class AdjacencyList:
    """The edges of node `i` lead to `targets[starts[i] : starts[i + 1]]`."""

    starts: IntArray
    targets: IntArray

    @classmethod
    def from_taxonomy(cls, taxonomy: Taxonomy) -> "AdjacencyList":
        """Return the child-to-parent edges, with the concepts indexed in canonical order.

        Node `len(taxonomy)` is the virtual root: the parent of every top-level concept.
        """
        index_by_id, virtual_root = taxonomy.index_by_id, len(taxonomy.index_by_id)
        parent_lists = [
            sorted(index_by_id[id] for id in concept.parents) or [virtual_root]
            for concept in taxonomy.sorted_concepts
        ]
        degrees = np.array([*map(len, parent_lists), 0])
        targets = [parent for parents in parent_lists for parent in parents]
        return cls(compute_offsets(degrees), np.array(targets, dtype=np.int64))

    @cached_property
    def first_targets(self) -> IntArray:
        """Each node's first target. Only the last node may have no edge; it maps to itself."""
        return np.append(self.targets[self.starts[:-2]], len(self.starts) - 2)

    def get_edges(self, nodes: IntArray) -> tuple[IntArray, IntArray]:
        """Return every edge from `nodes`, as its source's index into `nodes` and its target."""
        source_indices, edge_indices = expand_ranges(self.starts[nodes], self.starts[nodes + 1])
        return source_indices, self.targets[edge_indices]

    def sample_edges(self, nodes: IntArray, max_edges: int) -> tuple[IntArray, IntArray]:
        """Like `get_edges`, but with at most `max_edges` evenly spaced edges per node."""
        degrees = self.count_edges(nodes)
        source_indices, steps = expand_ranges(
            np.zeros_like(degrees), np.minimum(degrees, max_edges)
        )
        edge_offsets = steps * np.maximum(degrees, max_edges)[source_indices] // max_edges
        return source_indices, self.targets[self.starts[nodes][source_indices] + edge_offsets]

    def count_edges(self, nodes: IntArray) -> IntArray:
        """Return the out-degree of each of `nodes`."""
        degrees: IntArray = self.starts[nodes + 1] - self.starts[nodes]
        return degrees

    def trace_paths(self, nodes: IntArray, step_count: int) -> IntArray:
        """Follow `first_targets` repeatedly. The result has shape (step_count, len(nodes))."""
        visited = [nodes]
        for _ in range(step_count):
            visited.append(self.first_targets[visited[-1]])
        return np.array(visited[1:])

    def sum_target_vectors(self, vectors: FloatArray) -> FloatArray:
        """Return, for each node, the sum of its targets' rows in `vectors`."""
        ones = np.ones(len(self.targets), dtype=vectors.dtype)
        shape = len(self.starts) - 1, len(vectors)
        sums: FloatArray = csr_array((ones, self.targets, self.starts), shape=shape) @ vectors
        return sums

    def drop_empty_rows(self) -> tuple[IntArray, "AdjacencyList"]:
        """Return the nodes that have edges, and an adjacency list with only their rows."""
        nodes = np.flatnonzero(np.diff(self.starts))
        return nodes, AdjacencyList(np.append(self.starts[nodes], len(self.targets)), self.targets)

    def reverse_edges(self) -> "AdjacencyList":
        node_count = len(self.starts) - 1
        sources, targets = self.get_edges(np.arange(node_count))
        order = np.argsort(targets, kind="stable")
        return AdjacencyList(
            compute_offsets(np.bincount(targets, minlength=node_count)), sources[order]
        )
