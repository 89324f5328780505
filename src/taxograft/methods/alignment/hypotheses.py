"""Choose the hypotheses that a round scores for each node."""

from collections.abc import Iterable, Mapping
from functools import cache
from heapq import nlargest
from typing import TypeVar

import numpy as np

from taxograft.methods.alignment.evidence import RoundEvidence
from taxograft.methods.alignment.problem import (
    RANKING_LENGTH,
    AlignmentProblem,
    Belief,
    Hypothesis,
)
from taxograft.methods.alignment.vectors import AlignmentVectors
from taxograft.methods.arrays import FloatArray
from taxograft.taxonomy import Taxonomy

T = TypeVar("T")

MAX_HYPOTHESES = 36
_MAX_NAMESAKES = 8
_MAX_COMPARED_CHILDREN = 2000


def build_initial_belief(problem: AlignmentProblem, taxonomy: Taxonomy, index: int) -> Belief:
    """Return the belief that follows from the node's own text."""
    node, assessment = problem.nodes[index], problem.assessments[index]
    if node.concept_id is not None:
        return {Hypothesis(node.concept_id, True): 1.0}
    duplicates = dict(assessment.duplicate_probabilities)
    namesakes = taxonomy.named(node.term.label)[:_MAX_NAMESAKES]
    duplicates |= {id: max(duplicates.get(id, 0), 0.7 / len(namesakes)) for id in namesakes}
    total = sum(duplicates.values())
    belief = {Hypothesis(id, True): p / max(total, 1) for id, p in duplicates.items()}
    for ranking in (assessment.ranking, problem.qualified_assessments[index].ranking):
        for id, confidence, *_ in ranking[:RANKING_LENGTH]:
            hypothesis = Hypothesis(id, False)
            belief[hypothesis] = belief.get(hypothesis, 0) + confidence * max(1 - total, 0) / 2
    return belief


def select_hypotheses(
    problem: AlignmentProblem,
    taxonomy: Taxonomy,
    vectors: AlignmentVectors,
    evidence: RoundEvidence,
) -> list[list[Hypothesis]]:
    """Return each node's likely hypotheses, and those that its neighbours' beliefs suggest."""

    @cache
    def get_family_parents(index: int | None) -> list[str | None]:
        """Return the concepts under which the children of node `index` probably are."""
        if index is None:
            return []
        own_ids = [h.id for h in _select_likely(evidence.beliefs[index], 3)]
        child_ids = _select_likely(evidence.children[index].parents, 2)
        return list(dict.fromkeys([*own_ids, *child_ids]))

    @cache
    def get_children(id: str | None) -> list[str]:
        ids = (taxonomy.roots if id is None else taxonomy.children(id))[:_MAX_COMPARED_CHILDREN]
        return sorted(ids, key=lambda id: taxonomy[id].label)

    @cache
    def get_child_names(id: str | None) -> FloatArray:
        names: FloatArray = vectors.get_concept_vectors(get_children(id))[0]
        return names

    def list_searched_parents(index: int) -> list[str | None]:
        """Return the concepts whose children are compared with node `index`."""
        own_ids = [s.id for s in problem.qualified_assessments[index].ranking[:2]]
        ids = dict.fromkeys([*get_family_parents(problem.nodes[index].parent), *own_ids])
        return list(filter(get_children, ids))

    def find_similar_children(index: int) -> list[str]:
        if not (parent_ids := list_searched_parents(index)):
            return []
        ids = [id for parent_id in parent_ids for id in get_children(parent_id)]
        queries = vectors.get_query_vectors(index)
        scores = np.concatenate([get_child_names(id) @ queries.T for id in parent_ids])
        return [ids[row] for row in np.argsort(-scores, axis=0, kind="stable")[:3].ravel()]

    def select_node_hypotheses(index: int) -> list[Hypothesis]:
        node, belief = problem.nodes[index], evidence.beliefs[index]
        if node.concept_id is not None:
            return list(belief)
        duplicate_ids: list[str | None] = [*taxonomy.named(node.term.label)[:_MAX_NAMESAKES]]
        duplicate_ids += find_similar_children(index)
        # The parent of the children's concepts may be this node, or above it.
        child_parent_ids = _select_likely(evidence.children[index].parents, 2)
        duplicate_ids += child_parent_ids
        assessments = problem.assessments[index], problem.qualified_assessments[index]
        for assessment in assessments:
            duplicate_ids += _select_likely(assessment.duplicate_probabilities, 2, 0.003)
        parent_ids = [*get_family_parents(node.parent), *child_parent_ids]
        parent_ids += (s.id for a in assessments for s in a.ranking[:4])
        hypotheses = [
            *_select_likely(belief, 5),
            *(Hypothesis(id, False) for id in parent_ids),
            *(Hypothesis(id, True) for id in duplicate_ids if id is not None),
            *(Hypothesis(s.id, False) for s in assessments[0].ranking[:RANKING_LENGTH]),
        ]
        return list(dict.fromkeys(hypotheses))[:MAX_HYPOTHESES]

    indices = range(len(problem.nodes))
    parent_ids = {id for index in indices for id in list_searched_parents(index)}
    vectors.load_concepts(id for parent_id in parent_ids for id in get_children(parent_id))
    return list(map(select_node_hypotheses, indices))


def _select_likely(probabilities: Mapping[T, float], count: int, minimum: float = 0.03) -> list[T]:
    keys: Iterable[T] = (key for key, value in probabilities.items() if value >= minimum)
    return nlargest(count, keys, key=probabilities.__getitem__)
