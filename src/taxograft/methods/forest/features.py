"""The inputs of the forest networks: a list's comparison, and the previous round's links."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from taxograft.encoders import FULL_SPAN, NAME_SPAN, OPENING_SPAN
from taxograft.methods.arrays import Array, FloatArray, IntArray
from taxograft.methods.forest.comparison import ListComparison
from taxograft.methods.ranker.columns import Column, Features
from taxograft.methods.ranker.index import VIEW_NAMES

# Evidence for a link whose direction matters. Its total over the list shows which terms are broad.
_DIRECTED_FEATURES = (
    "name_mention/strength",
    "name_mention/label_coverage",
    "definition_mention/strength",
    "definition_mention/is_present",
    "suffix_coverage",
    "lexicon/label",
    "inverse_rank/meaning",
    "inverse_rank/projection",
    "inverse_rank/genus",
)
# If such evidence points to a child of the candidate too, the candidate is only an ancestor.
_PARENT_EVIDENCE = (
    "name_mention/strength",
    "definition_mention/strength",
    "lexicon/label",
    "inverse_rank/projection",
)
_PEER_TEMPERATURE = 0.12
_LIKELY_PARENT_COUNT = 3
_TERMS_PER_BLOCK = 256


class ForestFeatures:
    """Each column has shape (terms, candidates), or broadcasts to it."""

    def __init__(self, comparison: ListComparison) -> None:
        self._comparison, self._nodes = comparison, comparison.candidates
        self.mask = self._nodes >= 0
        self._top_level = len(self._nodes)
        self._rows = np.arange(self._top_level)[:, None]
        self._is_term = self.mask & (self._nodes != self._top_level)
        similarities = comparison.peer_similarities
        weights = np.exp(similarities / _PEER_TEMPERATURE) * (similarities > 0)
        self._peer_weights = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
        self._static_columns = dict(self._extract_static_columns())

    def extract_columns(self, probabilities: FloatArray | None) -> dict[str, Array]:
        """`probabilities` are those of the previous round, or None in the first."""
        if probabilities is None:
            return self._static_columns
        return self._static_columns | dict(self._extract_link_columns(probabilities))

    def stack_columns(
        self, columns: dict[str, Array], names: tuple[str, ...], rows: slice | IntArray
    ) -> Features:
        mask = self.mask[rows]
        values = np.empty((len(names), *mask.shape), np.float32)
        for destination, name in zip(values, names, strict=True):
            destination[:] = columns[name][rows]
        return Features(names, np.ascontiguousarray((values * mask).transpose(1, 2, 0)))

    def _extract_static_columns(self) -> Iterator[Column]:
        comparison = self._comparison
        names, values = comparison.pair_features
        pair_columns = dict(zip(names, values.transpose(2, 0, 1), strict=True))
        yield from pair_columns.items()
        yield "is_top_level", self._nodes == self._top_level
        yield "term_count", np.full(self._rows.shape, np.log10(self._top_level))
        for view in VIEW_NAMES:
            yield from _compare_with_best(f"similarity/{view}", pair_columns[f"similarity/{view}"])
        for name in ("lexicon/label", "lexicon/name"):
            yield from _compare_with_best(name, pair_columns[name])
        names, values = comparison.term_features
        for name, term_values in zip(names, values.T, strict=True):
            yield from self._compare_sides(name, term_values)
        for name in _DIRECTED_FEATURES:
            matrix = comparison.build_matrix(pair_columns[name])
            yield f"{name}/reverse", self._look_up(matrix, self._nodes, self._rows)
            yield f"{name}/peers", self._average_over_peers(matrix)
            yield from self._compare_sides(f"{name}/total", np.log1p(matrix.sum(axis=0)[:-1]))
        nearest = comparison.peer_similarities
        yield from self._compare_sides("nearest_peer", nearest.max(axis=1))
        yield from self._compare_sides("density", nearest[:, :4].mean(axis=1))
        yield "list/nearest_peer", np.full(self._rows.shape, nearest.max(axis=1).mean())
        # A parent resembles the term's siblings too, whereas a close sibling may not.
        for name, span in (("meaning", FULL_SPAN), ("genus", OPENING_SPAN)):
            peer_count = comparison.peers.shape[1]
            weights = csr_array(
                (
                    self._peer_weights.ravel(),
                    (self._rows.repeat(peer_count), comparison.peers.flat),
                ),
                (self._top_level, self._top_level + 1),
            )
            means = weights[:, :-1] @ comparison.vectors[span]
            candidate_span = NAME_SPAN if name == "genus" else span
            similarities = self._multiply_vectors(means, comparison.vectors[candidate_span])
            yield f"peers/{name}", similarities
            yield from _compare_with_best(f"peers/{name}", similarities)

    def _extract_link_columns(self, probabilities: FloatArray) -> Iterator[Column]:
        links, nodes, rows = self._comparison.build_matrix(probabilities), self._nodes, self._rows
        link_probabilities = probabilities * self._is_term
        yield "link/probability", probabilities
        yield "link/log_probability", np.log(probabilities + 0.002) / 3
        yield "link/reverse", np.sqrt(self._look_up(links, nodes, rows))
        yield "link/peers", np.sqrt(self._average_over_peers(links))
        yield "link/list_top_level", np.full(rows.shape, probabilities[:, 0].mean())
        yield from self._compare_sides("link/top_level", probabilities[:, 0])
        yield from self._compare_sides("link/best", link_probabilities.max(axis=1))
        child_counts = links.sum(axis=0)[:-1]
        other_counts = (self._gather(child_counts) - link_probabilities).clip(0)
        yield "link/other_children", np.log1p(other_counts)
        yield "link/own_children", np.log1p(child_counts[:, None])
        yield from self._compare_sides(
            "link/grandchildren", np.log1p(child_counts @ links[:-1, :-1])
        )

        yield from self._relate_to_likely_parents("link", link_probabilities, links)
        for name in _PARENT_EVIDENCE:
            yield from self._relate_to_likely_parents(name, self._static_columns[name], links)

        children = links[:-1, :-1].T.tocsr()
        for name, span in (("meaning", FULL_SPAN), ("name", NAME_SPAN), ("genus", OPENING_SPAN)):
            vectors = self._comparison.vectors[span]
            sums = children @ vectors
            to_children = self._multiply_vectors(vectors, sums) - link_probabilities
            similarities = to_children / (other_counts + 0.2)
            yield f"link/children/{name}", similarities
            yield from _compare_with_best(f"link/children/{name}", similarities)
            # Whether the candidate resembles the term's own children, as a grandparent does.
            to_candidate = self._multiply_vectors(sums, vectors)
            yield f"link/own_children/{name}", to_candidate / (child_counts[:, None] + 0.2)

    def _relate_to_likely_parents(
        self, name: str, evidence: Array, links: csr_array
    ) -> Iterator[Column]:
        """Yield whether the candidate is a child, or the parent, of one with strong `evidence`."""
        columns = np.argsort(-evidence, axis=1, kind="stable")[:, :_LIKELY_PARENT_COUNT]
        weights = evidence[self._rows, columns].T[..., None].clip(0)
        parents = self._nodes[self._rows, columns].T[..., None]
        for relation, matches in (
            ("sibling", self._look_up(links, self._nodes, parents)),
            ("grandparent", self._look_up(links, parents, self._nodes)),
        ):
            yield f"{name}/{relation}", np.sqrt((weights * matches).sum(axis=0))

    def _gather(self, term_values: Array) -> Array:
        """Return each candidate's entry of `term_values`, or 0 for the top level and padding."""
        return np.append(term_values, 0).astype(np.float32)[self._nodes]

    def _compare_sides(self, name: str, term_values: Array) -> Iterator[Column]:
        yield f"{name}/term", term_values[:, None]
        yield f"{name}/candidate", self._gather(term_values)

    def _look_up(self, matrix: csr_array, rows: IntArray, columns: IntArray) -> FloatArray:
        """Return the entries for broadcast indices, in which padding selects the top level."""
        rows, columns = np.broadcast_arrays(rows, columns)
        entries: FloatArray = matrix[rows.ravel(), columns.ravel()].reshape(rows.shape)
        return entries

    def _average_over_peers(self, matrix: csr_array) -> FloatArray:
        """Return the weighted mean of each candidate's entries for the term's other peers."""
        totals, weight_totals = np.zeros((2, *self._nodes.shape), np.float32)
        for peers, weights in zip(self._comparison.peers.T, self._peer_weights.T, strict=True):
            totals += weights[:, None] * self._look_up(matrix, peers[:, None], self._nodes)
            weight_totals += weights[:, None] * (peers[:, None] != self._nodes)
        means: FloatArray = totals / (weight_totals + 0.02)
        return means

    def _multiply_vectors(self, term_vectors: Array, candidate_vectors: Array) -> FloatArray:
        """Return the dot product for each pair. Blocks bound the memory of the gathered vectors."""
        products = np.empty(self._nodes.shape, np.float32)
        for start in range(0, len(products), _TERMS_PER_BLOCK):
            rows = slice(start, start + _TERMS_PER_BLOCK)
            gathered = candidate_vectors[self._nodes[rows] * self._is_term[rows]]
            products[rows] = (gathered @ term_vectors[rows, :, None])[..., 0]
        products *= self._is_term
        return products


def _compare_with_best(name: str, values: FloatArray) -> Iterator[Column]:
    yield f"{name}/margin", values - values.max(axis=1, keepdims=True)
