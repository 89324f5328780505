"""M3GM's graph features, and how they change when one edge is added."""

from itertools import product

import numpy as np

from taxograft.methods.adjacency import AdjacencyList
from taxograft.methods.arrays import (
    Array,
    FloatArray,
    IntArray,
    compute_offsets,
    find_sorted_indices,
)

_COUNTED_DEGREES = np.array([1, 2, 3])
# The number of edges in each motif. This order determines the order of the stored weights.
_MOTIF_SIZES = {"edges": 1, "2-cycles": 2, "3-cycles": 3, "paths": 2, "closed": 3}


class MotifCounter:
    """Counts edges, cycles, paths and node degrees for each combination of relations.

    The node with index `concept_count` represents a new term, which has no edges.
    """

    def __init__(self, edges: IntArray, concept_count: int, relation_count: int) -> None:
        self._edges = edges
        self._node_count = concept_count + 1
        self._relation_count = relation_count
        self._edge_keys = edges[:, 0] * self._node_count + edges[:, 1]  # Sorted, as the edges are.
        self._edges_by_endpoint = [
            AdjacencyList(
                compute_offsets(np.bincount(end, minlength=self._node_count)),
                np.argsort(end, kind="stable"),
            )
            for end in edges.T[:2]
        ]
        self._degrees = np.zeros((2, self._node_count, relation_count), dtype=np.int64)
        for degrees, end in zip(self._degrees, edges.T, strict=False):
            np.add.at(degrees, (end, edges[:, 2]), 1)
        self._relation_subsets = np.array(list(product((0, 1), repeat=relation_count))[1:]).T
        self._path_counts = self._degrees[1].T @ self._degrees[0]
        # A closed path is counted once for each of its three edges.
        self._closed_path_counts = (
            self._count_added_motifs(edges, np.arange(len(edges)))["closed"].sum(axis=0) / 3
        )

    def compute_feature_deltas(self, new_edges: IntArray, excluded_edges: IntArray) -> FloatArray:
        """Return the feature changes from adding each edge alone, of shape (new edges, features).

        `new_edges` holds rows of (source, target, relation). For each, `excluded_edges` holds the
        index of an edge with the same source to remove first, or -1.
        """
        added = self._count_added_motifs(new_edges, excluded_edges)
        removed = self._count_added_motifs(self._edges[excluded_edges], excluded_edges)
        path_counts = self._path_counts - removed["paths"] * (excluded_edges >= 0)[:, None, None]
        closed_counts = (
            self._closed_path_counts
            - removed["closed"] * (excluded_edges >= 0)[:, None, None, None]
        )
        old_transitivity = closed_counts / np.maximum(path_counts, 1)[..., None]
        closed_counts = closed_counts + added.pop("closed")
        new_transitivity = closed_counts / np.maximum(path_counts + added["paths"], 1)[..., None]
        groups = (*added.values(), new_transitivity - old_transitivity)
        return np.hstack([group.reshape(len(new_edges), -1) for group in groups]).astype(np.float32)

    def _count_added_motifs(
        self, new_edges: IntArray, excluded_edges: IntArray
    ) -> dict[str, Array]:
        source, target, relation = new_edges.T
        all_rows, edges = np.arange(len(source)), self._edges
        counts = {
            name: np.zeros((len(source), *[self._relation_count] * motif_size), dtype=np.float32)
            for name, motif_size in _MOTIF_SIZES.items()
        }

        def increment_counts(name: str, rows: IntArray, *relations: IntArray) -> None:
            edges_exist = np.all([r >= 0 for r in relations], axis=0)
            np.add.at(counts[name], (rows[edges_exist], *(r[edges_exist] for r in relations)), 1)

        def get_relation(rows: IntArray, start: IntArray, end: IntArray) -> IntArray:
            """Return the relation of the edge from `start` to `end`, or -1 if there is none."""
            edge_indices = find_sorted_indices(self._edge_keys, start * self._node_count + end)
            exists = (edge_indices >= 0) & (edge_indices != excluded_edges[rows])
            return np.where(exists, edges[edge_indices, 2], -1)

        def list_incident_edges(nodes: IntArray, end: int) -> tuple[IntArray, IntArray, IntArray]:
            """Return the row, neighbour and relation of outgoing (`end` 0) or incoming edges."""
            rows, edge_indices = self._edges_by_endpoint[end].get_edges(nodes)
            is_kept = edge_indices != excluded_edges[rows]
            rows, edge_indices = rows[is_kept], edge_indices[is_kept]
            return rows, edges[edge_indices, 1 - end], edges[edge_indices, 2]

        increment_counts("edges", all_rows, relation)
        increment_counts("2-cycles", all_rows, relation, get_relation(all_rows, target, source))
        rows, neighbours, relations = list_incident_edges(target, 0)
        increment_counts("paths", rows, relation[rows], relations)
        third_relations = get_relation(rows, neighbours, source[rows])
        increment_counts("3-cycles", rows, relation[rows], relations, third_relations)
        third_relations = get_relation(rows, source[rows], neighbours)
        increment_counts("closed", rows, relation[rows], relations, third_relations)
        rows, neighbours, relations = list_incident_edges(source, 1)
        increment_counts("paths", rows, relations, relation[rows])
        third_relations = get_relation(rows, neighbours, target[rows])
        increment_counts("closed", rows, relations, relation[rows], third_relations)
        rows, neighbours, relations = list_incident_edges(source, 0)
        third_relations = get_relation(rows, neighbours, target[rows])
        increment_counts("closed", rows, relations, third_relations, relation[rows])

        for end, nodes in enumerate((source, target)):
            is_excluded = (excluded_edges >= 0) & (edges[excluded_edges, end] == nodes)
            old_degrees = self._degrees[end, nodes] @ self._relation_subsets
            removed = is_excluded[:, None] * self._relation_subsets[edges[excluded_edges, 2]]
            old_degrees = (old_degrees - removed)[..., None]
            new_degrees = old_degrees + self._relation_subsets[relation][..., None]
            for name, compare in (("exactly", np.equal), ("at least", np.greater_equal)):
                old_mask, new_mask = (
                    compare(degrees, _COUNTED_DEGREES) for degrees in (old_degrees, new_degrees)
                )
                counts[f"{name} {end}"] = new_mask.astype(np.int8) - old_mask
        return counts
