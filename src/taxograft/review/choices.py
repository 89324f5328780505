"""Turn a curator's choices into entries, including the changes that follow for other entries."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from taxograft.errors import TaxograftError
from taxograft.review.conflicts import find_duplicate_ids
from taxograft.review.draft import ReviewDraft
from taxograft.review.entries import ReviewAction, ReviewEntry


@dataclass(frozen=True)
class ReviewChoice:
    """A decision about the entry `id`, made while it had this `version`."""

    id: str
    version: int
    action: ReviewAction
    parents: tuple[str, ...] = ()
    children: tuple[str, ...] = ()


def decide_term(entry: ReviewEntry, choice: ReviewChoice, draft: ReviewDraft) -> ReviewEntry:
    """Return `entry`, which must have no decision, with that of `choice`."""
    if choice.action == "move":
        raise TaxograftError(f"“{entry.term.label}” is a new term, so it cannot be moved.")
    entry = replace(entry, action=choice.action)
    if not entry.is_accepted:
        return entry
    parents = _resolve_parents(entry, choice, draft)
    if choice.action == "synonym" and (len(parents) != 1 or choice.children):
        raise TaxograftError("A synonym must name exactly one other concept.")
    for id in (*choice.children, *parents * (choice.action == "synonym")):
        if (concept := draft.taxonomy.get(id)) and concept.imported_from:
            raise TaxograftError(
                f"“{concept.label}” is imported from {concept.imported_from}, so it cannot be "
                "moved or gain a synonym here."
            )
    return draft.record_dependencies(replace(entry, parents=parents), choice.children)


def decide_finding(entry: ReviewEntry, choice: ReviewChoice, draft: ReviewDraft) -> ReviewEntry:
    """Like `decide_term`. A move to the concept's present parents dismisses the finding."""
    if choice.action in ("add", "synonym"):
        raise TaxograftError(f"“{entry.term.label}” exists already. Move it, or dismiss it.")
    if choice.action in ("", "skip"):
        return replace(entry, action=choice.action)
    concept = draft.taxonomy.get(entry.concept_id)
    old_parents, parents = (
        concept.parents if concept else (),
        _resolve_parents(entry, choice, draft),
    )
    if choice.action == "reject" or (concept and set(parents) == set(old_parents)):
        # The snapshots of the parents show later whether the dismissal still applies.
        return draft.record_dependencies(replace(entry, action="reject", parents=old_parents), ())
    if concept is None:
        raise TaxograftError(f"“{entry.term.label}” is no longer in the taxonomy. Dismiss it.")
    return draft.record_dependencies(replace(entry, action="move", parents=parents), [concept.id])


def update_children(
    decided_entries: Mapping[str, ReviewEntry], draft: ReviewDraft
) -> Iterator[ReviewEntry]:
    """Yield the pending children of the terms that will not become concepts, updated.

    If such a term is a synonym, its children go under that concept. Otherwise they are reopened.
    """
    replacements: dict[str, str | None] = {}
    for id, entry in decided_entries.items():
        if entry.action == "reject" and draft.is_queued(id):
            replacements[id] = None
        elif entry.action == "synonym" and (
            draft.is_queued(id) or entry.parents[0] in find_duplicate_ids(draft.entries[id], draft)
        ):
            replacements[id] = entry.parents[0]
    for child in draft.pending_entries:
        if child.id in decided_entries or replacements.keys().isdisjoint(child.parents):
            continue
        new_parents = [replacements.get(id, id) for id in child.parents]
        if None in new_parents:
            yield child.clear_decision()
        else:
            parents = tuple(dict.fromkeys(filter(None, new_parents)))
            snapshots = draft.take_snapshots(set(parents) - set(child.parents))
            child = replace(child, parents=parents, snapshots={**child.snapshots, **snapshots})
            # A finding's new parent may now be one of those that it was to lose.
            moves = {
                id: tuple(parent for parent in lost_parents if parent not in child.move_targets)
                for id, lost_parents in child.moves.items()
            }
            yield replace(child, moves=moves)


def _resolve_parents(
    entry: ReviewEntry, choice: ReviewChoice, draft: ReviewDraft
) -> tuple[str, ...]:
    if entry.id in choice.parents:
        raise TaxograftError(f"That would put “{entry.term.label}” under itself.")
    # A page may still name a parent by its entry id after that entry is saved.
    return tuple(dict.fromkeys(draft.written_ids.get(id, id) for id in choice.parents))
