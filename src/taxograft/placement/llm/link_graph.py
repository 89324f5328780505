"""Detect the cycles that suggested links would close."""

from collections import defaultdict

from taxograft.llm.questions import Reference
from taxograft.taxonomy import Taxonomy


class LinkGraph:
    """The taxonomy's links, and the suggested ones."""

    def __init__(self, taxonomy: Taxonomy) -> None:
        self._taxonomy = taxonomy
        self.added_parents: dict[Reference, list[Reference]] = defaultdict(list)

    def is_below(self, reference: Reference, ancestor: Reference) -> bool:
        """Whether `reference` is `ancestor`, or one of its descendants."""
        stack, visited = [reference], {reference}
        while stack and ancestor not in visited:
            child = stack.pop()
            old_parents = self._taxonomy[child].parents if isinstance(child, str) else ()
            stack += (parents := {*old_parents, *self.added_parents.get(child, ())} - visited)
            visited |= parents
        return ancestor in visited
