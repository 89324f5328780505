"""Compare a batch of terms with every concept, and retrieve candidate parents by rank fusion."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from taxograft.encoders import Vectors
from taxograft.methods.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    compute_group_positions,
    select_top_k,
)
from taxograft.methods.ranker.index import CONCEPT_SPANS, DENSE_VIEWS, VIEW_NAMES, TaxonomyIndex
from taxograft.methods.ranker.lexical.key_bags import TokenizedTerms
from taxograft.taxonomy import Term

MAX_CANDIDATES = 40
NEIGHBOUR_COUNT = 24
# Approximate search retrieves this many extra neighbours, which are then rescored exactly.
EXTRA_NEIGHBOUR_COUNT = 8

# The views in which neighbours are retrieved. The others only provide features.
RETRIEVAL_VIEWS = tuple(v for v in VIEW_NAMES if v not in ("label in names", "text has label"))
# Views with few keys produce many ties, which a small multiple of the "meaning" view breaks.
_TIE_PRONE_VIEWS = ("name ends", "opening", "label in text")
_TIE_BREAK_WEIGHT = 0.02

# For each view, the weight of a neighbour's vote for itself, its parents and its grandparents.
_VOTE_WEIGHTS = {
    "meaning": (1.5, 1.5, 0.6),
    "name": (0.5, 0.5, 0.2),
    "genus": (1.0, 0.2, 0.0),
    "same genus": (0.1, 0.6, 0.1),
    "projection": (1.5, 0.3, 0.0),
    "letters": (0.4, 0.4, 0.15),
    "words": (0.5, 0.6, 0.2),
    "name ends": (0.3, 0.5, 0.15),
    "opening": (0.1, 0.7, 0.1),
    "label in text": (0.5, 0.1, 0.0),
}


@dataclass(frozen=True)
class NearestNeighbours:
    """The results in one view, nearest first. Both arrays have shape (terms, neighbours)."""

    nodes: IntArray
    scores: FloatArray


class QuerySimilarities:
    """The similarities, mentions and nearest neighbours of a batch of terms.

    `query_nodes` has the concept that each term is, or the virtual root for a new term. To prevent
    label leakage, that concept and its descendants are masked for that term.
    """

    def __init__(
        self, index: TaxonomyIndex, terms: Sequence[Term], vectors: Vectors, query_nodes: IntArray
    ) -> None:
        self.index = index
        self.terms, self.term_count, self.vectors = terms, len(terms), vectors
        self.tokens = tokens = TokenizedTerms(terms)
        self._dense_queries = index.build_dense_queries(vectors, query_nodes)
        self.view_matrices = index.compute_similarities(tokens, self._dense_queries)
        """Shape (views, terms, nodes)."""
        self.visible_mask = np.ones(self.view_matrices.shape[1:], dtype=bool)
        self.masked_pairs = _mask_subtrees(self.visible_mask, index, query_nodes)
        self.view_matrices[:, *self.masked_pairs] = 0
        self._rescored_indices: IntArray = np.empty(0, dtype=np.int64)

        names, definitions = tokens.names, tokens.definitions
        self.name_mentions = index.name_index.find_mentions(
            names, tokens.name_to_term[names.text_indices], self.visible_mask
        )
        self.definition_mentions = index.name_index.find_mentions(
            definitions, definitions.text_indices, self.visible_mask
        )
        tie_breaker = _TIE_BREAK_WEIGHT * self.get_view("meaning")
        top_nodes = {view: self._select_top_nodes(view, tie_breaker) for view in RETRIEVAL_VIEWS}
        row_offsets = np.arange(self.term_count) * index.node_count
        flat_indices = [(row_offsets[:, None] + top_nodes[view]).ravel() for view in DENSE_VIEWS]
        for mentions in (self.name_mentions, self.definition_mentions):
            flat_indices.append(row_offsets[mentions.term_indices] + mentions.concept_indices)
        self.rescore_exactly(np.concatenate(flat_indices))
        self.neighbours = {v: self._sort_neighbours(v, top_nodes[v]) for v in RETRIEVAL_VIEWS}

    def get_view(self, name: str) -> FloatArray:
        """Return one view's similarities, of shape (terms, nodes)."""
        matrix: FloatArray = self.view_matrices[VIEW_NAMES.index(name)]
        return matrix

    def rescore_exactly(self, flat_indices: IntArray) -> None:
        """Make the dense views exact at these indices into the flattened (terms, nodes) matrix."""
        index = self.index
        if index.vector_index.is_exhaustive:
            return
        flat_indices = flat_indices[self.visible_mask.ravel()[flat_indices]]
        flat_indices = np.setdiff1d(flat_indices, self._rescored_indices)
        self._rescored_indices = np.append(self._rescored_indices, flat_indices)
        flat_indices = np.sort(
            flat_indices[flat_indices % index.node_count < index.virtual_root_index]
        )
        term_indices, all_nodes = np.divmod(flat_indices, index.node_count)
        boundaries = np.searchsorted(term_indices, range(1, self.term_count))
        for row, nodes in enumerate(np.split(all_nodes, boundaries)):
            queries = self._dense_queries[:, row]
            scores = index.vector_index.compute_exact_similarities(queries, CONCEPT_SPANS, nodes)
            self.view_matrices[: len(DENSE_VIEWS), row, nodes] = scores

    def _select_top_nodes(self, view: str, tie_breaker: FloatArray) -> IntArray:
        """Return each term's nearest nodes, unsorted, with extra ones in an approximate view."""
        is_approximate = view in DENSE_VIEWS and not self.index.vector_index.is_exhaustive
        scores = self.get_view(view)
        if view in _TIE_PRONE_VIEWS:
            scores = scores + tie_breaker
        return select_top_k(scores, NEIGHBOUR_COUNT + EXTRA_NEIGHBOUR_COUNT * is_approximate)

    def _sort_neighbours(self, view: str, nodes: IntArray) -> NearestNeighbours:
        rows, matrix = np.arange(self.term_count)[:, None], self.get_view(view)
        scores = matrix[rows, nodes] + _TIE_BREAK_WEIGHT * self.get_view("meaning")[rows, nodes]
        nodes = nodes[rows, np.lexsort((nodes, -scores))[:, :NEIGHBOUR_COUNT]]
        return NearestNeighbours(nodes, matrix[rows, nodes])


def compute_batch_size(index: TaxonomyIndex) -> int:
    """Return the number of terms per batch, which bounds the (views, terms, nodes) array."""
    return max(1, min(64, 2_000_000 // index.virtual_root_index))


def retrieve_candidates(
    similarities: QuerySimilarities, required_pairs: tuple[IntArray, IntArray] | None = None
) -> IntArray:
    """Return nodes of shape (terms, MAX_CANDIDATES), padded with -1. The virtual root is first.

    `required_pairs` has the term indices and nodes of candidates that must be included.
    """
    index, tokens, term_count = similarities.index, similarities.tokens, similarities.term_count
    votes: list[tuple[IntArray, IntArray, FloatArray]] = [
        (
            np.arange(term_count),
            np.full(term_count, index.virtual_root_index),
            np.full(term_count, np.inf),
        )
    ]
    if required_pairs:
        votes.append((*required_pairs, np.full(len(required_pairs[0]), 1e9)))
    term_indices: IntArray
    for view, level_weights in _VOTE_WEIGHTS.items():
        neighbours = similarities.neighbours[view]
        term_indices, ranks = np.nonzero(neighbours.scores > 0)
        nodes, weights = neighbours.nodes[term_indices, ranks], 1 / (ranks + 3)
        for level_weight in level_weights:
            votes.append((term_indices, nodes, level_weight * weights))
            sources, nodes = index.parent_edges.get_edges(nodes)
            term_indices, weights = term_indices[sources], weights[sources]

    name_mentions = similarities.name_mentions
    definition_mentions = similarities.definition_mentions
    phrase_indices = tokens.definitions.phrase_indices[definition_mentions.first_words]
    for mentions, mention_weights in (
        (name_mentions, 0.3 + 0.7 * tokens.names.ends_phrase[name_mentions.last_words]),
        (definition_mentions, 1.5 / (1 + phrase_indices)),
    ):
        scores = similarities.get_view("meaning")[mentions.term_indices, mentions.concept_indices]
        votes.append(
            (mentions.term_indices, mentions.concept_indices, mention_weights * (0.1 + scores))
        )

    term_indices, nodes, weights = map(np.concatenate, zip(*votes, strict=True))
    pair_keys, vote_to_pair = np.unique(
        term_indices * index.node_count + nodes, return_inverse=True
    )
    term_indices, nodes = np.divmod(pair_keys, index.node_count)
    order = np.lexsort((-np.bincount(vote_to_pair, weights), term_indices))
    term_indices, nodes = term_indices[order], nodes[order]
    columns = compute_group_positions(term_indices)
    mask = columns < MAX_CANDIDATES
    candidates = np.full((term_count, MAX_CANDIDATES), -1)
    candidates[term_indices[mask], columns[mask]] = nodes[mask]
    return candidates


def _mask_subtrees(
    visible_mask: BoolArray, index: TaxonomyIndex, query_nodes: IntArray
) -> tuple[IntArray, IntArray]:
    """Clear each query concept and its descendants in `visible_mask`; return those indices."""
    term_indices = np.flatnonzero(query_nodes != index.virtual_root_index)
    nodes = query_nodes[term_indices]
    levels = [(term_indices, nodes)]
    while len(term_indices):
        visible_mask[term_indices, nodes] = False
        sources, nodes = index.child_edges.get_edges(nodes)
        is_unvisited = visible_mask[term_indices[sources], nodes]
        pair_keys = np.unique(
            term_indices[sources][is_unvisited] * index.virtual_root_index + nodes[is_unvisited]
        )
        term_indices, nodes = np.divmod(pair_keys, index.virtual_root_index)
        levels.append((term_indices, nodes))
    masked_terms, masked_nodes = map(np.concatenate, zip(*levels, strict=True))
    return masked_terms, masked_nodes
