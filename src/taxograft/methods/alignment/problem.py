"""The input of an alignment: a forest of terms, and the ranker's assessments of each."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple, Self, TypeAlias

from taxograft.methods.base import Assessment
from taxograft.taxonomy import Term

# The number of nearest ancestors that describe a position.
CONTEXT_DEPTH = 3
RANKING_LENGTH = 8


class Hypothesis(NamedTuple):
    id: str | None
    """A concept's id, or None for the top level."""
    is_duplicate: bool
    """If False, the node is new, and `id` is its nearest ancestor in the taxonomy."""


Belief: TypeAlias = dict[Hypothesis, float]
"""The probability of each hypothesis. The remainder is for a new node that belongs elsewhere."""


class SourceNode(NamedTuple):
    term: Term
    parent: int | None = None
    """The index of the parent node."""
    concept_id: str | None = None
    """The concept that the node is known to be."""
    group: int = 0
    """Nodes of different groups do not affect each other."""


@dataclass(frozen=True)
class AlignmentProblem:
    nodes: Sequence[SourceNode]
    assessments: Sequence[Assessment]
    """The assessment of each node's term."""
    qualified_terms: Sequence[Term]
    """Each node's term with its ancestors' labels before its own: "Bicycle Parts Forks"."""
    qualified_assessments: Sequence[Assessment]

    @classmethod
    def from_nodes(
        cls,
        nodes: Sequence[SourceNode],
        assess_terms: Callable[[Sequence[Term]], Iterable[Assessment]],
        known: Mapping[int, Assessment] = MappingProxyType({}),
    ) -> Self:
        """`known` has assessments by node. Each ranking needs `RANKING_LENGTH` parents."""
        qualified_terms = []
        for index, node in enumerate(nodes):
            labels = [nodes[i].term.label for i in reversed(list_ancestors(nodes, index)[:2])]
            label = " ".join([*labels, node.term.label])
            qualified_terms.append(Term(label) if labels else node.term)
        terms = [*(node.term for node in nodes), *qualified_terms]
        texts = [Term(term.label, term.definition, term.synonyms) for term in terms]
        results = {texts[index]: assessment for index, assessment in known.items()}
        missing_texts = [text for text in dict.fromkeys(texts) if text not in results]
        results.update(zip(missing_texts, assess_terms(missing_texts), strict=True))
        assessments = [results[text] for text in texts]
        return cls(nodes, assessments[: len(nodes)], qualified_terms, assessments[len(nodes) :])

    @cached_property
    def children(self) -> dict[int | None, list[int]]:
        children = defaultdict(list)
        for index, node in enumerate(self.nodes):
            children[node.parent].append(index)
        return children


def list_ancestors(nodes: Sequence[SourceNode], index: int) -> list[int]:
    """Return up to `CONTEXT_DEPTH` ancestors of a node, nearest first."""
    ancestors: list[int] = []
    while len(ancestors) < CONTEXT_DEPTH and (parent := nodes[index].parent) is not None:
        ancestors.append(index := parent)
    return ancestors


def sum_duplicate_probability(belief: Belief) -> float:
    return sum(probability for hypothesis, probability in belief.items() if hypothesis.is_duplicate)
