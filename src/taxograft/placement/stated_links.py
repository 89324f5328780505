"""Combine a batch's joint rankings with the links and positions that its terms state."""

from collections.abc import Mapping

from taxograft.methods import Assessment, Suggestion
from taxograft.placement.graft import Graft

# A link is kept whenever its parent is new, so it must outrank all other candidates together.
MIN_LINK_CONFIDENCE, _MAX_LINK_CONFIDENCE = 0.51, 0.99
# Multiplies the odds that a term is under another new term than the stated parent.
_UNSTATED_PARENT_ODDS = 0.05


class StatedLinks:
    def __init__(self, graft: Graft, ids: Mapping[int, str], labels: Mapping[str, str]) -> None:
        """`ids` has the id of each new term's representative by index, and `labels` its label."""
        self._graft, self._ids, self._labels = graft, ids, labels
        self._confidences: dict[str, dict[str, float]] = {}
        """By the id of a child, and then by that of a new parent."""
        for index, links in graft.links.items():
            if (id := ids.get(index)) is not None and id not in self._confidences:
                self._confidences[id] = {
                    ids[parent]: min(max(confidence, MIN_LINK_CONFIDENCE), _MAX_LINK_CONFIDENCE)
                    for parent, confidence in links
                    if ids.get(parent, id) != id
                }

    def get_parent_ids(self, id: str) -> list[str]:
        """Return the stated parents of a new term that are new terms too."""
        return list(self._confidences.get(id, ()))

    def merge_rankings(
        self, index: int, joint_ranking: list[Suggestion], assessment: Assessment
    ) -> list[Suggestion]:
        """Return the ranking of term `index`, whose existing parents are those of `assessment`."""
        if not assessment.is_aligned:
            return joint_ranking
        id = self._ids[index]
        if parent_ids := self.get_parent_ids(id):
            reason = f'also a new term; listed under "{self._labels[parent_ids[0]]}"'
            new_parents = [Suggestion(parent_ids[0], self._confidences[id][parent_ids[0]], reason)]
        else:
            new_parents = [
                s
                for s in joint_ranking
                if s.id in self._labels and not self._is_below(str(s.id), id)
            ]
            if index in self._graft.links:
                total = sum(s.confidence for s in new_parents)
                factor = _UNSTATED_PARENT_ODDS / (1 - total + _UNSTATED_PARENT_ODDS * total)
                new_parents = [s._replace(confidence=factor * s.confidence) for s in new_parents]
        remainder = 1 - sum(s.confidence for s in new_parents)
        concepts = [s._replace(confidence=remainder * s.confidence) for s in assessment.ranking]
        return sorted([*new_parents, *concepts], key=lambda s: -s.confidence)

    def _is_below(self, id: str, ancestor_id: str) -> bool:
        """Whether the stated links lead from term `id` up to `ancestor_id`."""
        stack, visited_ids = [id], {id}
        while stack and ancestor_id not in visited_ids:
            parent_ids = set(self.get_parent_ids(stack.pop())) - visited_ids
            visited_ids |= parent_ids
            stack += parent_ids
        return ancestor_id in visited_ids
