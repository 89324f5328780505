"""The draft together with the undecided terms, each at its proposed position."""

from collections.abc import Callable
from functools import cached_property

from taxograft.formats.document import group_by_key
from taxograft.placement import Placement
from taxograft.review.draft import ReviewDraft
from taxograft.taxonomy import Concept


class ProposalTree:
    """A view for one request. `parent_cache` outlives it, and holds proposed parents by entry id.

    Proposals are independent of each other, so they can form a cycle.
    """

    def __init__(
        self,
        draft: ReviewDraft,
        get_suggestion: Callable[[str], Placement],
        parent_cache: dict[str, str | None],
    ) -> None:
        self.draft, self._get_suggestion, self._parent_cache = draft, get_suggestion, parent_cache

    def __contains__(self, id: str) -> bool:
        return id in self.draft or self.draft.is_queued(id)

    def get_concept(self, id: str) -> Concept:
        """Return the concept for its texts. Its parents ignore the pending decisions."""
        return self.draft.taxonomy.get(id) or self.draft.entries[id].concept

    def list_new_concepts(self) -> list[Concept]:
        """Return the accepted and the queued terms."""
        return [self.get_concept(id) for id in (*self.draft.added_concepts, *self._queued_ids)]

    def get_children(self, id: str | None) -> list[str]:
        return [*self.draft.get_children(id), *self._queued_children.get(id, ())]

    def get_suggestion(self, id: str) -> Placement:
        """Return the entry's placement, and cache its proposed parent."""
        placement = self._get_suggestion(id)
        self._parent_cache[id] = placement.candidates[0].id if placement.candidates else None
        return placement

    def get_path(self, id: str | None, term_id: str = "") -> list[str]:
        """Return the ids from a root down to `id`, or from just below `term_id` if it is above."""
        path: list[str] = []
        while id and id not in path:
            segment = self.draft.get_path(id) if id in self.draft else [id]
            path[:0] = [path_id for path_id in segment if path_id not in path]
            id = self._get_provisional_parent(segment[0])
        return path[path.index(term_id) + 1 :] if term_id in path[:-1] else path

    def _get_provisional_parent(self, id: str) -> str | None:
        """Return the parent that the draft omits, since it or its child `id` is undecided."""
        draft = self.draft
        if draft.is_queued(id):
            cached_id = self._parent_cache.get(id, "")
            if cached_id is not None and cached_id not in self:
                self.get_suggestion(id)
            return self._parent_cache[id]
        entry = draft.moving_entries.get(id) or draft.entries.get(id)
        return next(filter(draft.is_queued, entry.parents), None) if entry else None

    @cached_property
    def _queued_ids(self) -> list[str]:
        entries = self.draft.entries.values()
        return [e.id for e in entries if self.draft.is_queued(e.id) and e.term.label]

    @cached_property
    def _queued_children(self) -> dict[str | None, list[str]]:
        return group_by_key((self._get_provisional_parent(id), id) for id in self._queued_ids)
