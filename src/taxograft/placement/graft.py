"""Revise the assessments of terms that state a position in a hierarchy of their own."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import NamedTuple

from taxograft.encoders.base import NAME_SPAN
from taxograft.formats.stated_positions import has_stated_position
from taxograft.methods import Assessment, MethodResources, Suggestion
from taxograft.methods.alignment.aligner import Aligner
from taxograft.methods.alignment.problem import (
    RANKING_LENGTH,
    AlignmentProblem,
    Belief,
    SourceNode,
    list_ancestors,
    sum_duplicate_probability,
)
from taxograft.placement.hierarchy import resolve_hierarchy
from taxograft.placement.model_loading import FittedModel
from taxograft.taxonomy import Taxonomy, Term

# The share of a child's confidence in other branches that goes to its parent's match.
_FOLLOWED_SHARE = 0.9
# The mean similarity between the name of a category and those of its members is seldom lower.
_MIN_CATEGORY_SIMILARITY = 0.18


class Link(NamedTuple):
    """A stated link from a term to another term of the batch."""

    parent_index: int
    confidence: float
    """The probability that the parent is new, since a duplicate's children go to its concept."""


class Graft(NamedTuple):
    """The results for each term that has a stated parent, by its index in the batch."""

    links: dict[int, list[Link]]
    """The list is empty if no stated parent is another term."""
    contexts: dict[int, tuple[str, ...]]
    """The labels of the nearest stated ancestors, highest first."""


class SourceForest(NamedTuple):
    nodes: list[SourceNode]
    term_indices: dict[int, int]
    """The index in the batch of each node that is a term."""
    parents: list[Sequence[int]]
    """All parents of each node. A `SourceNode` has only the first."""


def assess_with_hierarchy(
    terms: Mapping[int, Term], model: FittedModel, top: int, is_batch: bool, nest: bool
) -> tuple[Iterable[Assessment], Graft]:
    """Return an assessment of each of `terms`, which are valid and keyed by their batch index."""
    method, taxonomy = model.method, model.visible_taxonomy
    forest = build_source_forest(terms if method.ranks_jointly else {}, taxonomy, nest)
    if not forest.nodes:
        return method.assess_terms([*terms.values()], top, is_batch), Graft({}, {})
    results = method.assess_terms([*terms.values()], max(top, RANKING_LENGTH), is_batch)
    assessments = dict(zip(terms, results, strict=True))
    problem = AlignmentProblem.from_nodes(
        forest.nodes,
        partial(method.assess_terms, top=RANKING_LENGTH),
        {node: assessments[index] for node, index in forest.term_indices.items()},
    )
    beliefs, graft = Aligner(problem, taxonomy, model.resources).align_nodes(), Graft({}, {})
    unrelated_nodes = _find_unrelated_nodes(problem, forest, beliefs, model.resources)
    for node, index in forest.term_indices.items():
        if node in unrelated_nodes:
            continue
        assessments[index] = _revise_assessment(
            assessments[index], forest, beliefs, node, taxonomy, top
        )
        if ancestors := list_ancestors(forest.nodes, node):
            graft.contexts[index] = tuple(forest.nodes[n].term.label for n in reversed(ancestors))
            graft.links[index] = [
                Link(forest.term_indices[parent], 1 - sum_duplicate_probability(beliefs[parent]))
                for parent in _find_parent_terms(forest, beliefs, node)
            ]
    return [replace(a, ranking=a.ranking[:top]) for a in assessments.values()], graft


def build_source_forest(
    terms: Mapping[int, Term], taxonomy: Taxonomy, is_batch: bool
) -> SourceForest:
    """Return the nodes with a parent or a child. Unless `is_batch`, each term has its own tree."""
    forest = SourceForest([], {}, [])
    for indices in [list(terms)] if is_batch else ([index] for index in terms):
        if not any(has_stated_position(terms[index]) for index in indices):
            continue
        hierarchy = resolve_hierarchy([terms[index] for index in indices], taxonomy, is_batch)
        linked = {n for child, ns in enumerate(hierarchy.parents) if ns for n in (child, *ns)}
        positions = {node: len(forest.nodes) + i for i, node in enumerate(sorted(linked))}
        for node, position in positions.items():
            parents = [positions[parent] for parent in hierarchy.parents[node]]
            term, concept_id = hierarchy.terms[node], hierarchy.concept_ids.get(node)
            forest.nodes.append(SourceNode(term, next(iter(parents), None), concept_id, indices[0]))
            forest.parents.append(parents)
            if node < len(indices):
                forest.term_indices[position] = indices[node]
    return forest


def _find_unrelated_nodes(
    problem: AlignmentProblem,
    forest: SourceForest,
    beliefs: Sequence[Belief],
    resources: MethodResources,
) -> set[int]:
    """Return the terms whose only context is a name such as "urgent", which is no category.

    The networks would take them for a branch of another domain.
    """
    families = {
        root: problem.children[root]
        for root in problem.children[None]
        if root not in forest.term_indices and sum_duplicate_probability(beliefs[root]) < 0.5
    }
    nodes = [node for root, children in families.items() for node in (root, *children)]
    if not nodes:
        return set()
    vectors = resources.encode_terms([forest.nodes[node].term for node in nodes])[NAME_SPAN]
    names = dict(zip(nodes, vectors, strict=True))
    return {
        child
        for root, children in families.items()
        if fmean(names[root] @ names[child] for child in children) < _MIN_CATEGORY_SIMILARITY
        for child in children
        if not problem.children.get(child)
    }


def _find_parent_terms(forest: SourceForest, beliefs: Sequence[Belief], node: int) -> list[int]:
    """Return the nearest ancestors that are terms, skipping new nodes that only a path names."""
    parent_terms = []
    parent: int | None
    for parent in forest.parents[node]:
        while parent is not None and parent not in forest.term_indices:
            is_new = sum_duplicate_probability(beliefs[parent]) < 0.5
            parent = forest.nodes[parent].parent if is_new else None
        if parent is not None:
            parent_terms.append(parent)
    return parent_terms


def _compute_parent_confidences(
    forest: SourceForest, beliefs: Sequence[Belief], node: int, taxonomy: Taxonomy
) -> dict[str | None, float]:
    """As without a hierarchy, each confidence assumes that the term is new."""
    new_probability = max(1 - sum_duplicate_probability(beliefs[node]), 1e-6)
    confidences = {
        h.id: min(p / new_probability, 1.0) for h, p in beliefs[node].items() if not h.is_duplicate
    }
    parent = forest.nodes[node].parent
    # A lone parent is only a proposal. Within a hierarchy, a child follows its parent's match.
    if parent is None or (parent not in forest.term_indices and not forest.parents[parent]):
        return confidences
    for match_id, probability in _select_matches(beliefs[parent]).items():
        inside: dict[str | None, float] = {
            id: p for id, p in confidences.items() if id and match_id in taxonomy.ancestors(id)
        }
        moved_share = _FOLLOWED_SHARE * probability
        confidences = {id: inside.get(id, p * (1 - moved_share)) for id, p in confidences.items()}
        confidences[match_id] = inside.get(match_id, 0) + moved_share * (1 - sum(inside.values()))
    return confidences


def _select_matches(belief: Belief) -> dict[str | None, float]:
    """Return the one concept, if any, that a node more likely than not duplicates."""
    return {h.id: p for h, p in belief.items() if h.is_duplicate and p > 0.5}


def _revise_assessment(
    assessment: Assessment,
    forest: SourceForest,
    beliefs: Sequence[Belief],
    node: int,
    taxonomy: Taxonomy,
    top: int,
) -> Assessment:
    term, parent, *_ = forest.nodes[node]
    parent_belief = {} if parent is None else beliefs[parent]
    stated_ids = _select_matches(parent_belief)
    suggestions = {suggestion.id: suggestion for suggestion in assessment.ranking}

    def build_suggestion(id: str | None, confidence: float) -> Suggestion:
        if parent is not None and id in stated_ids:
            return Suggestion(id, confidence, f'listed under "{forest.nodes[parent].term.label}"')
        suggestion = suggestions.get(id, Suggestion(id, 0, "near the terms listed with it"))
        return suggestion._replace(confidence=confidence)

    confidences = dict.fromkeys([*stated_ids, *suggestions], 0.0)
    confidences |= _compute_parent_confidences(forest, beliefs, node, taxonomy)
    ids = sorted(confidences, key=lambda id: -confidences[id])
    # The stated parent is always listed, so that a curator can choose it.
    ids[1:] = sorted(sorted(ids[1:], key=lambda id: id not in stated_ids)[: top - 1], key=ids.index)
    # A term is not the concept that it is listed under, unless it has that concept's name.
    excluded_ids = stated_ids.keys() - taxonomy.named(term.label)
    return replace(
        assessment,
        ranking=[build_suggestion(id, confidences[id]) for id in ids],
        duplicate_probabilities={
            str(h.id): probability
            for h, probability in beliefs[node].items()
            if h.is_duplicate and h.id not in excluded_ids
        },
        child_probabilities={
            id: probability
            for id, probability in assessment.child_probabilities.items()
            if ids[0] in (taxonomy[id].parents or [None])
        },
        out_of_domain_probability=assessment.out_of_domain_probability
        * (1 - sum_duplicate_probability(parent_belief)),
        is_aligned=True,
    )
