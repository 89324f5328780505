"""The taxonomy with the pending decisions applied."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import filterfalse

from taxograft.errors import TaxograftError
from taxograft.formats.document import group_by_key
from taxograft.review.entries import ConceptSnapshot, ReviewEntry
from taxograft.taxonomy import Concept, Taxonomy
from taxograft.taxonomy.graph import compute_ancestor_distances


@dataclass(frozen=True)
class SavedLocation:
    """The result of looking up the saved `version` of an entry in the taxonomy."""

    version: int
    snapshot: ConceptSnapshot
    """The entry's concept at the time of the save."""
    concept_id: str | None = None
    conflict_message: str = ""
    """The message to show if `concept_id` is None."""
    possible_id: str | None = None
    """The saved id, if a live concept has that id but differs too much to be matched."""


class ReviewDraft:
    """An immutable overlay on the taxonomy, cheap enough to rebuild after every key press."""

    def __init__(
        self,
        taxonomy: Taxonomy,
        entries: Mapping[str, ReviewEntry],
        locations: Mapping[str, SavedLocation],
        saved_ids: Mapping[str, str],
    ) -> None:
        self.taxonomy, self.entries, self.locations = taxonomy, entries, locations
        self.saved_ids = saved_ids
        """The concept id that each entry had at its last save, to any file."""
        saved_locations = {
            id: location
            for id, location in locations.items()
            if id in entries and entries[id].version == location.version
        }
        self.written_ids = {
            id: location.concept_id
            for id, location in saved_locations.items()
            if location.concept_id
        }
        """The concept id of each saved entry that is in the file."""
        self.missing_messages = {
            id: location.conflict_message
            for id, location in saved_locations.items()
            if not location.concept_id
        }
        """The conflict message of each saved entry that is not in the file."""
        self.pending_entries = [
            e for e in entries.values() if e.is_accepted and e.id not in saved_locations
        ]
        """The accepted entries that are not saved yet."""
        self.added_concepts = {e.id: e.concept for e in self.pending_entries if e.action == "add"}
        self.moving_entries = {
            child: e for e in self.pending_entries for child in e.moves if child in taxonomy
        }
        """Maps the id of each moved concept to the pending entry that moves it."""

    def __contains__(self, id: object) -> bool:
        return id in self.added_concepts or id in self.taxonomy

    def __getitem__(self, id: str) -> Concept:
        if concept := self.added_concepts.get(id):
            return replace(concept, parents=self.resolve_ids(concept.parents))
        concept = self.taxonomy[id]
        if moving_entry := self.moving_entries.get(id):
            retained_parents = (p for p in concept.parents if p not in moving_entry.moves[id])
            parents = (*self.resolve_ids(moving_entry.move_targets), *retained_parents)
            return replace(concept, parents=tuple(dict.fromkeys(parents)))
        return concept

    def is_queued(self, id: str | None) -> bool:
        """Whether `id` is an undecided term, which may be chosen as a parent before it is added."""
        entry = self.entries.get(id or "")
        return entry is not None and entry.is_undecided and not entry.concept_id

    def get_concept_id(self, entry_id: str) -> str:
        """Return the id under which the entry's term or concept appears in the draft."""
        entry = self.entries.get(entry_id)
        return self.written_ids.get(entry_id) or (entry and entry.concept_id) or entry_id

    @cached_property
    def waiting_ids(self) -> set[str]:
        """The pending entries below a queued term, which are saved only once it is accepted."""
        entries = self.pending_entries
        return self.add_dependent_ids(e.id for e in entries if any(map(self.is_queued, e.parents)))

    def add_dependent_ids(self, ids: Iterable[str]) -> set[str]:
        """Return the entry `ids` and the pending entries that cannot be saved without them.

        Those are the entries below them, and the moves that form a cycle without their moves.
        """
        child_ids = group_by_key((p, e.id) for e in self.pending_entries for p in e.parents)
        ids = collect_reachable(ids, lambda id: child_ids.get(id, ()))
        if not any(entry.id in ids for entry in self.moving_entries.values()):
            return ids
        remainder = self.omit_decisions(ids)
        cyclic_ids = {
            entry.id
            for id, entry in remainder.moving_entries.items()
            if remainder._is_in_cycle(id) and not self._is_in_cycle(id)
        }
        return self.add_dependent_ids(ids | cyclic_ids) if cyclic_ids else ids

    def omit_decisions(self, ids: Collection[str]) -> "ReviewDraft":
        """Return a new draft in which the pending entries among `ids` are undecided."""
        return self.merge_entries(e.clear_decision() for e in self.pending_entries if e.id in ids)

    def find_restorable_ids(self) -> set[str]:
        """Return the missing entries, except those that may be in the file in an edited form."""
        return {id for id in self.missing_messages if not self.locations[id].possible_id}

    def get_label(self, id: str) -> str:
        return (self.added_concepts.get(id) or self.taxonomy[id]).label

    def resolve_ids(self, ids: Iterable[str]) -> tuple[str, ...]:
        """Replace the ids of written entries with concept ids, and drop ids not in the draft."""
        current_ids = (self.written_ids.get(id, id) for id in ids)
        return tuple(id for id in current_ids if id in self)

    def get_parents(self, entry: ReviewEntry) -> tuple[str, ...]:
        """Return the parents of an accepted entry: those in the file, once it is written."""
        concept = self.taxonomy.get(self.written_ids.get(entry.id, ""))
        return concept.parents if concept and entry.action != "synonym" else entry.parents

    def get_children(self, id: str | None) -> list[str]:
        """Return the child ids, new children first. If `id` is None, return the root ids."""
        old_ids = self.taxonomy.children(id) if id else self.taxonomy.roots
        moved_ids = filter(self.moving_entries.__contains__, old_ids)
        removed_ids = {c for c in moved_ids if not id or id in self.moving_entries[c].moves[c]}
        return [*self._new_children.get(id, ()), *filterfalse(removed_ids.__contains__, old_ids)]

    def get_path(self, id: str | None) -> list[str]:
        """Return the ids from a root down to the concept."""
        reversed_path: list[str] = []
        # A pending move can form a cycle after the file has changed.
        while id and id not in reversed_path:
            for path_id in reversed(self.taxonomy.path(id)) if id in self.taxonomy else [id]:
                reversed_path.append(path_id)
                if path_id in self.moving_entries:
                    break
            id = next(iter(self[reversed_path[-1]].parents), None)
        return reversed_path[::-1]

    def collect_ancestors(self, ids: Iterable[str]) -> set[str]:
        """Return `ids` and the ids of all their ancestors."""
        return set(compute_ancestor_distances(ids, self.__getitem__))

    def collect_descendants(self, id: str) -> set[str]:
        """Return `id` and the ids below it, none of which can be its parent."""
        return collect_reachable([id], self.get_children)

    def build_taxonomy(self) -> Taxonomy:
        return Taxonomy(self[id] for id in (*self.taxonomy, *self.added_concepts))

    def merge_entries(
        self, entries: Iterable[ReviewEntry], deleted_ids: Collection[str] = ()
    ) -> "ReviewDraft":
        """Return a new draft with `entries` added or replaced, and without `deleted_ids`."""
        merged_entries = {**self.entries, **{entry.id: entry for entry in entries}}
        for id in deleted_ids:
            del merged_entries[id]
        return ReviewDraft(self.taxonomy, merged_entries, self.locations, self.saved_ids)

    def record_dependencies(self, entry: ReviewEntry, child_ids: Iterable[str]) -> ReviewEntry:
        """Return `entry` with its moves, and snapshots of the concepts that it depends on."""
        label, taxonomy = entry.term.label, self.taxonomy
        has_parents = all(id in self or self.is_queued(id) for id in entry.parents)
        if not has_parents or any(child not in taxonomy for child in child_ids):
            raise TaxograftError(f"The place chosen for “{label}” is gone. Choose another.")
        moves = {}
        for child in child_ids:
            if (moving_entry := self.moving_entries.get(child, entry)).id != entry.id:
                target = "" if moving_entry.concept_id else f" under “{moving_entry.term.label}”"
                raise TaxograftError(f"“{taxonomy[child].label}” is being moved{target} already.")
            moves[child] = self._select_lost_parents(entry, taxonomy[child].parents)
        snapshots = self.take_snapshots((*entry.parents, *moves))
        namesakes = () if entry.concept_id else tuple(taxonomy.named(label))
        return replace(entry, moves=moves, snapshots=snapshots, namesakes=namesakes)

    def take_snapshots(self, ids: Iterable[str]) -> dict[str, ConceptSnapshot]:
        """Return the snapshots of those `ids` that are in the file."""
        concepts = (self.taxonomy[id] for id in ids if id in self.taxonomy)
        return {c.id: ConceptSnapshot(c.label, c.parents) for c in concepts}

    def validate_changes(self, previous_draft: "ReviewDraft", changed_ids: Collection[str]) -> None:
        """Raise `TaxograftError` if a change is to a written entry, or makes a cycle or orphan."""
        for id in changed_ids:
            if id in previous_draft.written_ids:
                label = previous_draft.entries[id].term.label
                raise TaxograftError(f"“{label}” is in the file now. Change it there.")
            # Undoing a move restores a concept's parents, which may now be its descendants.
            versions = filter(None, (previous_draft.entries.get(id), self.entries.get(id)))
            moved_ids = (moved_id for entry in versions for moved_id in entry.moves)
            for concept in (self[c] for c in (id, *moved_ids) if c in self):
                if self._is_in_cycle(concept.id):
                    raise TaxograftError(f"That would put “{concept.label}” under itself.")
        previously_added_ids = (id for id in changed_ids if id in previous_draft.added_concepts)
        removed_ids = (id for id in previously_added_ids if id not in self.added_concepts)
        if withdrawn_ids := set(filterfalse(self.is_queued, removed_ids)):
            for entry in self.pending_entries:
                for id in withdrawn_ids.intersection(entry.parents):
                    raise TaxograftError(
                        f"“{entry.term.label}” is filed under “{previous_draft[id].label}”. "
                        "Give it another place first."
                    )

    def _is_in_cycle(self, id: str) -> bool:
        return id in self.collect_ancestors(self[id].parents)

    def _select_lost_parents(self, entry: ReviewEntry, parents: tuple[str, ...]) -> tuple[str, ...]:
        """Return those `parents` of a concept that it loses when `entry` moves it."""
        if entry.action == "move":
            return tuple(id for id in parents if id not in entry.parents)
        # A child with one parent loses it. With several, it loses the term's ancestors.
        ancestor_ids = self.collect_ancestors(self.resolve_ids(entry.parents))
        return tuple(id for id in parents if id in ancestor_ids or len(parents) == 1)

    @cached_property
    def _new_children(self) -> dict[str | None, list[str]]:
        parents_by_id = {id: concept.parents for id, concept in self.added_concepts.items()}
        parents_by_id |= {id: entry.move_targets for id, entry in self.moving_entries.items()}
        children: dict[str | None, list[str]] = {}
        for id, parents in parents_by_id.items():
            old_parents = self.taxonomy[id].parents if id in self.moving_entries else ()
            for parent in parents:
                if parent not in old_parents:
                    children.setdefault(self.written_ids.get(parent, parent), []).append(id)
            if not parents:
                children.setdefault(None, []).append(id)
        return children


def collect_reachable(
    ids: Iterable[str], get_successors: Callable[[str], Iterable[str]]
) -> set[str]:
    """Return `ids` and every id that a chain of `get_successors` leads to."""
    reached_ids = set(ids)
    stack = [*reached_ids]
    while stack:
        new_ids = set(get_successors(stack.pop())) - reached_ids
        reached_ids |= new_ids
        stack += new_ids
    return reached_ids
