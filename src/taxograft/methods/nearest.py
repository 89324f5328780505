"""Nearest-neighbour baselines. Their confidence is an uncalibrated cosine similarity."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from taxograft.encoders import FULL_SPAN
from taxograft.methods.arrays import FloatArray, IntArray
from taxograft.methods.base import MethodResources, MethodState, TrainingConfig
from taxograft.methods.dense import DenseMethod, index_training_edges
from taxograft.methods.options import MethodOptions
from taxograft.taxonomy import Taxonomy, Term


class NearestConcept(DenseMethod):
    """Suggests the most similar concept as the parent."""

    reason = "similar in meaning"

    def __init__(self, taxonomy: Taxonomy, resources: MethodResources, exemplars: IntArray) -> None:
        super().__init__(taxonomy, resources)
        self._exemplars = exemplars
        chunks = resources.encode_concepts(taxonomy)
        self._vectors = np.concatenate([chunk[FULL_SPAN].copy() for chunk in chunks])

    @staticmethod
    def _select_exemplars(edges: IntArray, concept_count: int) -> IntArray:
        """Return rows of (concept to compare the term with, parent that receives the score)."""
        return np.arange(concept_count).repeat(2).reshape(-1, 2)

    @classmethod
    def fit(cls, taxonomy: Taxonomy, resources: MethodResources, training: TrainingConfig) -> Self:
        edges, _ = index_training_edges(taxonomy, training)
        return cls(taxonomy, resources, cls._select_exemplars(edges, len(taxonomy)))

    def get_state(self) -> MethodState:
        return {"pairs": self._exemplars}

    @classmethod
    def from_state(
        cls,
        taxonomy: Taxonomy,
        resources: MethodResources,
        options: MethodOptions,
        state: MethodState,
    ) -> Self:
        return cls(taxonomy, resources, state["pairs"])

    def _compute_scores(self, terms: Sequence[Term]) -> FloatArray:
        scores = np.full((len(terms), len(self._ids)), -np.inf, dtype=np.float32)
        similarities = self._resources.encode_terms(terms)[FULL_SPAN] @ self._vectors.T
        for row, similarity in zip(scores, similarities, strict=True):
            np.maximum.at(row, self._exemplars[:, 1], similarity[self._exemplars[:, 0]])
        return scores


class NearestSibling(NearestConcept):
    """Treats the most similar concept as a sibling, and suggests its parent."""

    reason = "has a child that is similar in meaning"

    @staticmethod
    def _select_exemplars(edges: IntArray, concept_count: int) -> IntArray:
        return edges[:, :2]


class ClosestVector(NearestConcept):
    """Cho et al.'s first baseline: the nearest concept that has children, by names only."""

    @classmethod
    def uses_definitions(cls, options: MethodOptions) -> bool:
        return False

    @staticmethod
    def _select_exemplars(edges: IntArray, concept_count: int) -> IntArray:
        return np.unique(edges[:, 1]).repeat(2).reshape(-1, 2)


class ClosestCohyponym(NearestSibling):
    """Cho et al.'s second baseline: the nearest sibling, by names only."""

    @classmethod
    def uses_definitions(cls, options: MethodOptions) -> bool:
        return False
