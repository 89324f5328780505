"""The input of the joint networks, in which a term's candidates are judged by the whole batch.

Each round of ranking reads the probabilities that the previous round gave to all terms. Every
column broadcasts to shape (terms, candidates).
"""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from taxograft.methods.arrays import Array, FloatArray, IntArray, compute_leads, find_sorted_indices
from taxograft.methods.ranker.columns import Column, Features
from taxograft.methods.ranker.index import VIEW_NAMES
from taxograft.methods.ranker.joint.batch import JointBatch

Columns: TypeAlias = dict[str, Array]

_PEER_VIEWS = ("meaning", "same genus", "letters", "name ends", "opening")
# These are also read from the pairs that other terms form with the term and its candidates.
_PROPAGATED_FEATURES = (
    "similarity/genus/candidate",
    "similarity/projection/candidate",
    "similarity/label in names/candidate",
    "similarity/label in text/candidate",
    "name_mention/strength",
    "name_mention/label_coverage",
    "definition_mention/strength",
    "similarity/opening/candidate",
)
# The features of a term's best existing parent that also describe the term.
_BEST_PARENT_FEATURES = (
    "similarity/meaning/candidate",
    "similarity/meaning/max_child",
    "similarity/meaning/mean_child",
    "similarity/name ends/max_child",
    "similarity/opening/max_child",
    "similarity/label in names/candidate",
    "name_mention/strength",
    "definition_mention/strength",
    "parent_similarity/meaning/term_excess",
    "children/term_excess",
    "candidate/child_count",
    "candidate/leaf_fraction",
    "candidate/depth_excess",
)
# Of an existing candidate's other features, those with these prefixes are used.
_EXISTING_PREFIXES = (
    *("candidate/", "children/", "parent_similarity/", "centrality/", "votes/meaning/"),
    *(
        "similarity/meaning/",
        "similarity/name ends/m",
        "similarity/opening/m",
        "path/votes/meaning",
    ),
    *(
        "similarity/letters/m",
        "analogy/meaning/",
        "votes/name ends/children",
        "votes/opening/children",
    ),
)
_ANCESTOR_COUNT = 4


class _PairTable:
    """Finds the values of (row, node) pairs, given each row's `nodes` with -1 as padding."""

    def __init__(self, nodes: IntArray, node_count: int) -> None:
        self._stride = node_count + 1
        keys = self._compute_keys(np.arange(len(nodes))[:, None], nodes)
        self._keys, self._key_indices = np.unique(keys.ravel(), return_inverse=True)

    def find_indices(self, rows: IntArray, nodes: IntArray) -> IntArray:
        """Return indices into the result of `sum_values`. The arguments are broadcast."""
        keys = np.where((rows < 0) | (nodes < 0), -1, self._compute_keys(rows, nodes))
        return find_sorted_indices(self._keys, keys.ravel()).reshape(keys.shape).astype(np.int32)

    def sum_values(self, values: Array) -> FloatArray:
        """Sum `values`, aligned with `nodes`, by pair. The last entry is 0, for absent pairs."""
        return np.bincount(self._key_indices, values.ravel(), len(self._keys) + 1).astype("f4")

    def _compute_keys(self, rows: IntArray, nodes: IntArray) -> IntArray:
        keys: IntArray = rows * self._stride + nodes + 1
        return keys


class JointFeatures:
    """Extracts the columns of `batch` for each round."""

    def __init__(self, batch: JointBatch) -> None:
        self._batch, candidates = batch, batch.candidates
        self.mask = candidates >= 0
        self._existing_count = batch.existing.nodes.shape[1]
        self._rows = rows = np.arange(len(candidates))[:, None]
        self._node_count = int(batch.term_nodes[-1]) + 1
        self._table = table = _PairTable(candidates, self._node_count)
        peers, new_rows, term_nodes = batch.new.peers, batch.new.rows, batch.term_nodes[:, None]
        # Each of these finds a term's candidates, or the term itself, in other terms' lists.
        self._in_peers = table.find_indices(peers[..., None], candidates[:, None])
        self._in_new_parents = table.find_indices(new_rows[..., None], candidates[:, None])
        self._term_in_peers = table.find_indices(peers, term_nodes)
        self._term_in_new_parents = table.find_indices(new_rows, term_nodes)

        parents = self._pad_existing(batch.parent_edges.first_targets[batch.existing.nodes], -1)
        self._parents = np.where(self.mask & (parents != candidates), parents, -1)
        self._parent_in_term = table.find_indices(rows, self._parents)
        self._parent_table = _PairTable(self._parents, self._node_count)
        self._as_parent_in_term = self._parent_table.find_indices(rows, candidates)
        self._as_parent_in_peers = self._parent_table.find_indices(
            peers[..., None], candidates[:, None]
        )
        self._peer_similarities = {
            view: batch.new.peer_similarities[..., VIEW_NAMES.index(view)] for view in _PEER_VIEWS
        }
        self._peer_weights = {
            view: _normalize_rows(np.exp(8 * values) * (peers >= 0), np.exp(8 * 0.3))
            for view, values in self._peer_similarities.items()
        }
        self.initial_probabilities = self._pad_existing(batch.existing.probabilities)
        self._static_columns = dict(self._extract_static_columns())

    def extract_columns(self, probabilities: FloatArray) -> Columns:
        """Return all columns, given the previous round's `probabilities`."""
        return self._static_columns | dict(self._extract_round_columns(probabilities))

    def stack_columns(self, columns: Columns, names: Sequence[str], rows: slice) -> Features:
        """Return the features of `rows`, of shape (terms, candidates, features)."""
        mask = self.mask[rows]
        values = np.empty((len(names), *mask.shape), np.float32)
        for destination, name in zip(values, names, strict=True):
            destination[:] = columns[name][rows]
        values *= mask
        return Features(tuple(names), np.ascontiguousarray(values.transpose(1, 2, 0)))

    def _extract_static_columns(self) -> Iterator[Column]:
        batch, existing = self._batch, _split_columns(self._batch.existing.features)
        new = _split_columns(batch.new.features)
        shared = {name: np.hstack([existing[name], new[name]]) for name in new if name in existing}
        yield "candidate/is_new", self._pad_new(batch.new.rows >= 0)
        for name, values in shared.items():
            yield name, values
            yield f"lead/{name}", compute_leads(values)
        for name, values in existing.items():
            if name.startswith(_EXISTING_PREFIXES) and name not in shared:
                yield f"existing/{name}", self._pad_existing(values)
        yield from ((name, self._pad_new(new[name])) for name in new if name not in shared)

        term_columns = _split_columns(batch.existing.term_features)
        term_columns["best/probability"] = batch.existing.probabilities[:, 0]
        term_columns |= {f"best/{name}": existing[name][:, 0] for name in _BEST_PARENT_FEATURES}
        term_columns["peer_similarity"] = self._peer_similarities["meaning"].mean(axis=1)
        for name in _PROPAGATED_FEATURES:
            values, table_values = shared[name], self._table.sum_values(shared[name])
            yield f"peers/{name}", self._average_peers(table_values[self._in_peers], "meaning")
            yield f"reverse/{name}", self._pad_new(table_values[self._term_in_new_parents])
            links = np.vecdot(
                table_values[self._in_new_parents], self.initial_probabilities[:, None]
            )
            yield f"new/to_initial/{name}", self._pad_new(links)
            totals = np.log1p(self._sum_by_node(values**4)) / 2
            yield f"total/{name}", totals[batch.candidates]
            yield f"term/total/{name}", totals[batch.term_nodes, None]
        for name, values in term_columns.items():
            yield f"term/{name}", values[:, None]
            yield f"new/{name}", self._pad_new(values[batch.new.rows])
        yield from self._extract_agreement()
        yield "batch/size", np.full(self._rows.shape, np.log(min(len(self._rows), 300)) / 3)

    def _extract_agreement(self) -> Iterator[Column]:
        """Yield how the existing parents of a term relate to those of its new candidates."""
        batch, initial = self._batch, self.initial_probabilities
        table_values = self._table.sum_values(initial)
        yield "initial/probability", initial
        yield (
            "initial/log_probability",
            self._pad_existing(_compute_logs(batch.existing.probabilities)),
        )
        yield "initial/peers", self._average_peers(table_values[self._in_peers], "meaning")
        overlaps = np.vecdot(table_values[self._in_new_parents], initial[:, None])
        yield "agreement/overlap", self._pad_new(np.sqrt(overlaps))
        best_nodes = batch.existing.nodes[:, 0]
        ancestors = batch.parent_edges.trace_paths(best_nodes, _ANCESTOR_COUNT)
        paths = np.vstack(
            [best_nodes, np.where(ancestors == batch.term_nodes[0] - 1, -1, ancestors)]
        )
        for side, rows, other_rows in (
            ("term", self._rows, batch.new.rows),
            ("candidate", batch.new.rows, self._rows),
        ):
            values = table_values[self._table.find_indices(rows, paths[:, other_rows])]
            yield f"agreement/{side}/other_answer", self._pad_new(np.sqrt(values[0]))
            yield f"agreement/{side}/above_other_answer", self._pad_new(np.sqrt(values[1:].sum(0)))
        term_paths, candidate_paths = paths[:, None, :, None], paths[:, batch.new.rows]
        is_shared = (term_paths == candidate_paths) & (term_paths >= 0)
        steps = np.arange(len(paths))
        proximity = 0.7 ** (steps[:, None] + steps)[..., None, None]
        yield "agreement/proximity", self._pad_new((is_shared * proximity).max(axis=(0, 1)))

    def _extract_round_columns(self, probabilities: FloatArray) -> Iterator[Column]:
        batch, table_values = self._batch, self._table.sum_values(probabilities)
        child_values = self._parent_table.sum_values(probabilities)
        new_probabilities = probabilities[:, self._existing_count :]
        yield "previous/probability", probabilities
        yield "previous/log_probability", _compute_logs(probabilities)
        yield "previous/parent", table_values[self._parent_in_term]
        yield "previous/children", child_values[self._as_parent_in_term]

        # What the term's peers chose.
        peer_choices = table_values[self._in_peers]
        for view, similarities in self._peer_similarities.items():
            yield f"peers/{view}/mean", self._average_peers(peer_choices, view)
            yield f"peers/{view}/max", (peer_choices * similarities[..., None]).max(axis=1)
        peer_child_choices = child_values[self._as_parent_in_peers]
        yield "peers/children", self._average_peers(peer_child_choices, "meaning")

        # Where each new candidate goes itself.
        parent_choices = table_values[self._in_new_parents]
        yield "new/is_child", self._pad_new(table_values[self._term_in_new_parents])
        for name, values in (("sibling", probabilities), ("initial", self.initial_probabilities)):
            overlaps = np.vecdot(parent_choices, values[:, None])
            yield f"new/under_{name}", self._pad_new(np.sqrt(overlaps))
        yield "above_new_parent", np.sqrt(_sum_weighted(new_probabilities, parent_choices))

        # Where the term's likely children would go without it.
        child_weights = table_values[self._term_in_peers]
        child_weights = _normalize_rows(child_weights, 0.5)
        initial_values = self._table.sum_values(self.initial_probabilities)
        initial_child_values = self._parent_table.sum_values(self.initial_probabilities)
        for name, values in (
            ("initial", initial_values[self._in_peers]),
            ("initial_children", initial_child_values[self._as_parent_in_peers]),
            ("previous", peer_choices),
        ):
            yield f"children/{name}", np.sqrt(_sum_weighted(child_weights, values))

        # How many terms crowd under each candidate.
        totals = self._sum_by_node(probabilities)
        other_totals = np.maximum(totals[batch.candidates] - probabilities, 0)
        yield "crowding/count", np.log1p(other_totals) / 2
        yield "crowding/share", np.sqrt(other_totals / len(probabilities))
        peer_totals = peer_choices.sum(axis=1)
        yield "crowding/peers", np.log1p(peer_totals)
        squares = self._sum_by_node(probabilities**2)[batch.candidates] - probabilities**2
        yield "crowding/confidence", np.maximum(squares, 0) / (other_totals + 0.3)

        new_totals, maxima = new_probabilities.sum(axis=1), probabilities.max(axis=1)
        term_columns = {
            "new_total": new_totals,
            "max": maxima,
            "child_count": np.log1p(totals[batch.term_nodes]),
            "peers/new_total": self._average_peers(new_totals[batch.new.peers, None], "meaning")[
                :, 0
            ],
            "peers/max": self._average_peers(maxima[batch.new.peers, None], "meaning")[:, 0],
        }
        for name, values in term_columns.items():
            yield f"term/previous/{name}", values[:, None]
            yield f"new/previous/{name}", self._pad_new(values[batch.new.rows])
        for name, values in (("new_total", new_totals), ("max", maxima)):
            yield f"batch/previous/{name}", np.full((len(values), 1), values.mean())

    def _average_peers(self, values: FloatArray, view: str) -> FloatArray:
        """Average `values`, of shape (terms, peers, columns), over the peers."""
        return np.sqrt(np.maximum(_sum_weighted(self._peer_weights[view], values), 0))

    def _sum_by_node(self, values: FloatArray) -> FloatArray:
        """Sum `values`, of shape (terms, candidates), over the terms."""
        nodes = self._batch.candidates[self.mask]
        return np.bincount(nodes, values[self.mask], self._node_count).astype(np.float32)

    def _pad_existing(self, values: Array, fill_value: int = 0) -> Array:
        """Extend `values`, which has a column for each existing candidate, to all candidates."""
        padded = np.full(self.mask.shape, fill_value, values.dtype)
        padded[:, : self._existing_count] = values
        return padded

    def _pad_new(self, values: Array) -> Array:
        """Extend `values`, which has a column for each new candidate, to all candidates."""
        padded = np.zeros(self.mask.shape, np.float32)
        padded[:, self._existing_count :] = values
        return padded


def _split_columns(features: Features) -> Columns:
    return dict(zip(features.names, np.moveaxis(features.values, -1, 0), strict=True))


def _compute_logs(probabilities: FloatArray) -> FloatArray:
    logarithms: FloatArray = np.log(probabilities + 1e-4) / 4
    return logarithms


def _normalize_rows(weights: FloatArray, prior_weight: float) -> FloatArray:
    """Divide by the row's sum plus `prior_weight`, so that small weights stay small."""
    normalized: FloatArray = weights / (weights.sum(axis=1, keepdims=True) + float(prior_weight))
    return normalized


def _sum_weighted(weights: FloatArray, values: FloatArray) -> FloatArray:
    """Reduce `values` of shape (terms, n, columns) with `weights` of shape (terms, n)."""
    sums: FloatArray = (weights[:, None] @ values)[:, 0]
    return sums
