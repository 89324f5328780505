"""What one round's beliefs imply for the neighbours of each node."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from taxograft.methods.alignment.problem import (
    AlignmentProblem,
    Belief,
    Hypothesis,
    sum_duplicate_probability,
)
from taxograft.taxonomy import Taxonomy

_MIN_PROBABILITY = 0.01


class NodeEvidence:
    """Sums of probabilities by concept id, for one node or for several."""

    def __init__(self) -> None:
        self.count = 0
        self.duplicate_sum = 0.0
        self.parents: dict[str | None, float] = defaultdict(float)
        """That the concept is the parent of the node, or of the concept that it duplicates."""
        self.ancestors: dict[str | None, float] = defaultdict(float)
        """That the node is at or below the concept."""
        self.duplicates: dict[str | None, float] = defaultdict(float)

    @classmethod
    def from_sum(cls, parts: Iterable["NodeEvidence"]) -> "NodeEvidence":
        total = cls()
        for part in parts:
            total.count += part.count
            total.duplicate_sum += part.duplicate_sum
            for sums, values in [
                (total.parents, part.parents),
                (total.ancestors, part.ancestors),
                (total.duplicates, part.duplicates),
            ]:
                for id, value in values.items():
                    sums[id] += value
        return total


class RoundEvidence:
    def __init__(
        self, problem: AlignmentProblem, taxonomy: Taxonomy, beliefs: Sequence[Belief]
    ) -> None:
        self._taxonomy, self._get_ancestors = taxonomy, cache(taxonomy.ancestors)
        self.beliefs = beliefs
        self.nodes = list(map(self._summarize_belief, beliefs))
        self.children = [
            NodeEvidence.from_sum(self.nodes[i] for i in problem.children.get(index, ()))
            for index in range(len(beliefs))
        ]
        members: dict[int, list[NodeEvidence]] = defaultdict(list)
        for node, evidence in zip(problem.nodes, self.nodes, strict=True):
            members[node.group] += [evidence] * (node.concept_id is None)
        self.groups = {group: NodeEvidence.from_sum(parts) for group, parts in members.items()}

    def _summarize_belief(self, belief: Belief) -> NodeEvidence:
        evidence = NodeEvidence()
        evidence.count, evidence.duplicate_sum = 1, sum_duplicate_probability(belief)
        for hypothesis, probability in belief.items():
            if probability < _MIN_PROBABILITY:
                continue
            for id in get_parent_ids(self._taxonomy, hypothesis):
                evidence.parents[id] += probability
            if hypothesis.id is not None:
                for id in self._get_ancestors(hypothesis.id):
                    evidence.ancestors[id] += probability
                if hypothesis.is_duplicate:
                    evidence.duplicates[hypothesis.id] += probability
        return evidence


def get_parent_ids(taxonomy: Taxonomy, hypothesis: Hypothesis) -> Sequence[str | None]:
    """Return the concepts directly above a node for which `hypothesis` holds."""
    if hypothesis.is_duplicate and hypothesis.id is not None:
        return taxonomy[hypothesis.id].parents or [None]
    return [hypothesis.id]
