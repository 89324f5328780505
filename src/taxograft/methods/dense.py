"""The base class of the methods that compute a score for every concept."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from taxograft.methods.arrays import FloatArray, IntArray
from taxograft.methods.base import Method, MethodResources, Suggestion, TrainingConfig
from taxograft.taxonomy import Taxonomy, Term

BATCH_SIZE = 128


class DenseMethod(Method):
    """Ranks the columns of a score matrix, which follow `Taxonomy.sorted_concepts`.

    The top level is never suggested.
    """

    reason: str
    """The explanation that accompanies every suggestion."""

    def __init__(self, taxonomy: Taxonomy, resources: MethodResources) -> None:
        self._ids = [concept.id for concept in taxonomy.sorted_concepts]
        self._index_by_id, self._resources = taxonomy.index_by_id, resources

    @abstractmethod
    def _compute_scores(self, terms: Sequence[Term]) -> FloatArray:
        """Return scores of shape (terms, concepts): at most 1, and -inf for excluded concepts."""

    def rank_parents(
        self, terms: Sequence[Term], top: int, explain: bool = False
    ) -> list[list[Suggestion]]:
        reason = self.reason if explain else ""
        rankings = []
        for start in range(0, len(terms), BATCH_SIZE):
            rankings += self._rank_batch(terms[start : start + BATCH_SIZE], top, reason)
            self._resources.progress("Placing", len(rankings), len(terms))
        return rankings

    def score_parents(
        self, terms: Sequence[Term], parents: Sequence[Sequence[str | None]]
    ) -> list[list[float]]:
        rows = (self._compute_scores([term])[0] for term in terms)
        return [
            [-np.inf if id is None else float(row[self._index_by_id[id]]) for id in ids]
            for row, ids in zip(rows, parents, strict=True)
        ]

    def _rank_batch(self, terms: Sequence[Term], top: int, reason: str) -> list[list[Suggestion]]:
        return self._build_rankings(self._compute_scores(terms), top, reason)

    def _build_rankings(
        self, score_matrix: FloatArray, top: int, reason: str
    ) -> list[list[Suggestion]]:
        rankings = []
        for scores in score_matrix:
            min_score = np.partition(scores, -min(top, len(scores)))[-min(top, len(scores))]
            candidates = np.flatnonzero((scores >= min_score) & (scores > -np.inf))
            top_indices = candidates[np.argsort(-scores[candidates], kind="stable")][:top]
            confidences = scores[top_indices].clip(0, 1).tolist()
            rankings.append(
                [
                    Suggestion(self._ids[i], s, reason)
                    for i, s in zip(top_indices, confidences, strict=True)
                ]
            )
        return rankings


def index_training_edges(
    taxonomy: Taxonomy, training: TrainingConfig
) -> tuple[IntArray, list[str]]:
    """Return the training edges as indices, and the relation names.

    The array has shape (edges, 3), with sorted rows of (child, parent, relation).
    """
    edges = training.get_edges(taxonomy)
    index_by_id = taxonomy.index_by_id
    relation_names = sorted({edge.relation for edge in edges})
    rows = sorted({(index_by_id[c], index_by_id[p], relation_names.index(r)) for c, p, r in edges})
    return np.array(rows, dtype=np.int64).reshape(-1, 3), relation_names
