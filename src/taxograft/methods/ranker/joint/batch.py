"""Compare the terms of a batch with each other, and merge their existing and new candidates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from taxograft.encoders import FULL_SPAN, NAME_SPAN, Vectors
from taxograft.methods.adjacency import AdjacencyList
from taxograft.methods.arrays import Array, FloatArray, IntArray, select_top_k
from taxograft.methods.ranker.columns import Column, Features
from taxograft.methods.ranker.features import extract_mentions
from taxograft.methods.ranker.index import VIEW_NAMES, TaxonomyIndex
from taxograft.methods.ranker.joint.context import JointContext
from taxograft.methods.ranker.pairs import CandidatePairs
from taxograft.methods.ranker.reasons import SuggestionExplainer
from taxograft.methods.ranker.retrieval import QuerySimilarities, compute_batch_size
from taxograft.taxonomy import Concept, Taxonomy, Term, normalize_label
from taxograft.utils.parallel import map_batches

NEW_CANDIDATE_COUNT = 14
PEER_COUNT = 10

# The weight of each view in the score that selects a term's new candidates.
_PARENT_VIEW_WEIGHTS = {
    "meaning": 1.0,
    "projection": 10.0,
    "name": 1.5,
    "genus": 3.0,
    "same genus": -1.0,
    "letters": 1.0,
    "name ends": -1.2,
    "label in text": 3.2,
}
# The score's other terms. A logistic regression on simulated releases gave all these weights.
_MENTION_BONUS, _SAME_PARENT_BONUS, _SHORTER_LABEL_BONUS, _DIGIT_PENALTY = 1.2, 1.0, 0.8, 0.9
# The same for its peers: the terms that are likeliest to have the same parent.
_PEER_VIEW_WEIGHTS = {
    "meaning": 1.0,
    "same genus": 0.3,
    "letters": 0.3,
    "name ends": 0.3,
    "opening": 0.3,
}
# These mention features describe the candidate's relatives, which a new term does not have yet.
_RELATIVE_SUFFIXES = ("/max_child", "/max_parent", "/max_candidate")


class ExistingCandidates(NamedTuple):
    """The stacked fields of the terms' contexts."""

    nodes: IntArray
    probabilities: FloatArray
    features: Features
    term_features: Features
    solo_probabilities: FloatArray


class NewCandidates(NamedTuple):
    """Each term's candidates and peers in the batch, as rows that are padded with -1."""

    rows: IntArray
    features: Features
    reasons: Array
    """The strings that explain the candidates."""
    peers: IntArray
    peer_similarities: FloatArray
    """Shape (terms, peers, views)."""


@dataclass(frozen=True)
class JointBatch:
    """The terms' existing and new candidates. `concepts` has the term of each row.

    The rows are in canonical order, so that the input order affects nothing.
    """

    concepts: Sequence[Concept]
    input_indices: IntArray
    """The position in the input of each row."""
    parent_edges: AdjacencyList
    """The edges of the existing taxonomy."""
    existing: ExistingCandidates
    new: NewCandidates

    @classmethod
    def from_terms(
        cls, index: TaxonomyIndex, terms: Sequence[Term], contexts: Sequence[JointContext]
    ) -> Self:
        """`terms` must have distinct ids."""
        taxonomy = Taxonomy(Concept(t.id, t.label, (), t.synonyms, t.definition) for t in terms)
        order = np.argsort([taxonomy.index_by_id[term.id] for term in terms])
        contexts = [contexts[i] for i in order]
        existing = ExistingCandidates(
            np.array([context.nodes for context in contexts]),
            np.array([context.probabilities for context in contexts]),
            _stack_features([context.pair_features for context in contexts]),
            _stack_features([context.term_features for context in contexts]),
            np.array([context.solo_probabilities for context in contexts]),
        )
        vectors = np.stack([context.vectors for context in contexts], axis=1)
        new = _BatchComparer(index, taxonomy, vectors, existing).find_candidates()
        return cls(taxonomy.sorted_concepts, order, index.parent_edges, existing, new)

    @cached_property
    def term_nodes(self) -> IntArray:
        """The node of each row."""
        return len(self.parent_edges.starts) - 1 + np.arange(len(self.concepts))

    @cached_property
    def candidates(self) -> IntArray:
        """The nodes of shape (terms, candidates), padded with -1."""
        new_nodes = np.where(self.new.rows < 0, -1, self.term_nodes[self.new.rows])
        return np.hstack([self.existing.nodes, new_nodes])


class _BatchComparer:
    """Indexes the terms as `taxonomy`, which has no edges, and searches it for each of them."""

    def __init__(
        self,
        index: TaxonomyIndex,
        taxonomy: Taxonomy,
        vectors: Vectors,
        existing: ExistingCandidates,
    ) -> None:
        self._index, self._vectors, self._existing = index, vectors, existing
        self._concepts = taxonomy.sorted_concepts
        self._term_index = TaxonomyIndex.from_taxonomy(taxonomy, [vectors], index)
        labels = [normalize_label(concept.label) for concept in self._concepts]
        self._label_ids = np.unique(labels, return_inverse=True)[1]
        self._has_digit = existing.term_features.select_columns(("label_has_digit",))[:, 0]

    def find_candidates(self) -> NewCandidates:
        batch_size = compute_batch_size(self._term_index)
        blocks = map_batches(self._compare_rows, len(self._concepts), batch_size)
        rows, features, *arrays = zip(*(block for _, block in blocks), strict=True)
        stacked = Features(features[0].names, np.concatenate([f.values for f in features]))
        return NewCandidates(np.concatenate(rows), stacked, *map(np.concatenate, arrays))

    def _compare_rows(self, rows: slice) -> NewCandidates:
        nodes = np.arange(rows.start, rows.stop)
        terms = [Term.from_concept(concept) for concept in self._concepts[rows]]
        similarities = QuerySimilarities(self._term_index, terms, self._vectors[:, rows], nodes)
        peer_scores = _combine_views(similarities, _PEER_VIEW_WEIGHTS)
        peer_scores[similarities.masked_pairs] = -np.inf
        candidates = _select_best(self._score_new_parents(similarities, nodes), NEW_CANDIDATE_COUNT)
        peers = _select_best(peer_scores, PEER_COUNT)
        pairs = CandidatePairs(similarities, candidates)
        features = pairs.stack_columns(
            [
                *((f"similarity/{v}/candidate", pairs.get_similarities(v)) for v in VIEW_NAMES),
                *(c for c in extract_mentions(pairs) if not c[0].endswith(_RELATIVE_SUFFIXES)),
                *self._extract_specialization(pairs, nodes),
                ("candidate/has_definition", self._term_index.has_definition[pairs.nodes]),
                (
                    "candidate/label_length",
                    np.log1p(self._term_index.label_lengths[pairs.nodes]) / 2,
                ),
            ]
        )
        # The padding selects the virtual root, whose similarities are 0.
        peer_similarities = similarities.view_matrices[:, np.arange(len(peers))[:, None], peers]
        explainer = SuggestionExplainer(similarities, self._concepts)
        reasons = np.full(candidates.shape, "", object)
        reasons[pairs.term_indices, pairs.candidate_columns] = [
            explainer.explain_parent(row, node)[0]
            for row, node in zip(pairs.term_indices.tolist(), pairs.nodes.tolist(), strict=True)
        ]
        peer_similarities = peer_similarities.transpose(1, 2, 0)
        return NewCandidates(candidates, features, reasons, peers, peer_similarities)

    def _score_new_parents(self, similarities: QuerySimilarities, rows: IntArray) -> FloatArray:
        """Return a cheap score of every term as the parent of each of `rows`."""
        scores = _combine_views(similarities, _PARENT_VIEW_WEIGHTS)
        for mentions in (similarities.name_mentions, similarities.definition_mentions):
            scores[mentions.term_indices, mentions.concept_indices] += _MENTION_BONUS
        best_nodes, lengths = self._existing.nodes[:, 0], self._term_index.label_lengths[:-1]
        scores += np.float32(_SAME_PARENT_BONUS) * (best_nodes[rows, None] == best_nodes)
        scores += np.float32(_SHORTER_LABEL_BONUS) * (lengths[rows, None] > lengths)
        scores -= _DIGIT_PENALTY * self._has_digit
        # A term with the same label is another sense of the word, never a parent.
        scores[self._label_ids[rows, None] == self._label_ids] = -np.inf
        return scores

    def _extract_specialization(self, pairs: CandidatePairs, rows: IntArray) -> Iterator[Column]:
        """Yield whether a candidate differs from the best existing parent as the term does."""
        for view, span in (("meaning", FULL_SPAN), ("name", NAME_SPAN)):
            parents = self._index.get_node_vectors(self._existing.nodes[rows, 0], span)
            terms, candidates = self._vectors[span, rows], self._vectors[span, pairs.candidates]
            selection = pairs.term_indices, pairs.candidate_columns
            to_term = np.vecdot(terms, parents)[pairs.term_indices]
            to_candidate = np.vecdot(candidates, parents[:, None])[selection]
            # The cosine of the two after their components along the parent are removed.
            norms = np.sqrt(np.maximum((1 - to_term**2) * (1 - to_candidate**2), 0.01))
            residuals = (pairs.get_similarities(view) - to_term * to_candidate) / norms
            yield f"specialization/{view}/residual", residuals
            yield f"specialization/{view}/candidate", to_candidate
            yield f"specialization/{view}/excess", to_candidate - to_term


def _stack_features(rows: Sequence[Features]) -> Features:
    return Features(rows[0].names, np.array([row.values for row in rows]))


def _combine_views(similarities: QuerySimilarities, weights: dict[str, float]) -> FloatArray:
    """Return the weighted sum of the views, without the column of the virtual root."""
    weighted = (weight * similarities.get_view(view)[:, :-1] for view, weight in weights.items())
    return sum(weighted, np.zeros(1, np.float32))


def _select_best(scores: FloatArray, count: int) -> IntArray:
    """Return each row's `count` best columns with a finite score, best first, padded with -1."""
    columns = select_top_k(scores, count)
    top_scores = np.take_along_axis(scores, columns, axis=1)
    order = np.lexsort((columns, -top_scores))
    columns = np.take_along_axis(np.where(np.isfinite(top_scores), columns, -1), order, axis=1)
    return np.pad(columns, [(0, 0), (0, count - columns.shape[1])], constant_values=-1)
