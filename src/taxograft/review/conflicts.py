"""Reconcile stored decisions with a term list and a taxonomy that may have changed since."""

from collections import deque
from collections.abc import Callable, Container, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

from taxograft.review.draft import ReviewDraft
from taxograft.review.entries import ReviewEntry
from taxograft.taxonomy import Taxonomy, Term, normalize_label
from taxograft.taxonomy.labels import LabelMatch, compare_labels
from taxograft.taxonomy.provisional_ids import generate_provisional_ids


def get_term_key(term: Term) -> Hashable:
    """Return the fields whose change in the term list conflicts with a decision."""
    return term.label, term.definition, term.synonyms, term.id


# The keys that match a listed term to a stored entry, most reliable first.
_MATCH_KEY_FUNCTIONS: list[Callable[[Term], Hashable]] = [
    get_term_key,
    lambda term: term.id,
    lambda term: normalize_label(term.label),
]


def assign_entry_ids(
    stored_entries: Sequence[ReviewEntry], terms: Sequence[Term], *used_ids: Container[str]
) -> dict[str, Term]:
    """Return `terms` by entry id. A term that matches no stored entry gets an unused id."""
    ids_by_index: dict[int, str] = {}
    for get_key in _MATCH_KEY_FUNCTIONS:
        matched_ids, unmatched_ids = set(ids_by_index.values()), dict[Hashable, deque[str]]()
        for entry in stored_entries:
            if entry.listed_term and entry.id not in matched_ids and get_key(entry.listed_term):
                unmatched_ids.setdefault(get_key(entry.listed_term), deque()).append(entry.id)
        for index, term in enumerate(terms):
            if index not in ids_by_index and (matches := unmatched_ids.get(get_key(term))):
                ids_by_index[index] = matches.popleft()
    unused_ids = generate_provisional_ids({entry.id for entry in stored_entries}, *used_ids)
    return {ids_by_index.get(index) or next(unused_ids): term for index, term in enumerate(terms)}


def merge_listed_term(entry: ReviewEntry, listed_terms: Mapping[str, Term]) -> ReviewEntry:
    """Return `entry` with the term list's changes, unless they affect a decision or an edit."""
    if (current_term := listed_terms.get(entry.id)) and entry.listed_term:
        if entry.is_unmodified:
            return replace(entry, term=current_term, listed_term=current_term)
        if get_term_key(current_term) == get_term_key(entry.listed_term):
            merged_term = replace(entry.term, extra=current_term.extra)
            return replace(entry, term=merged_term, listed_term=current_term)
    return entry


def find_new_namesakes(entry: ReviewEntry, taxonomy: Taxonomy) -> list[str]:
    """Return the concepts that have gained the term's name since the decision."""
    label = entry.term.label
    concepts = (taxonomy[id] for id in taxonomy.named(label) if id not in entry.namesakes)
    # `named` ignores letter case, which distinguishes symbols such as CO and Co.
    return [
        concept.id
        for concept in concepts
        if any(
            compare_labels(label, name) != LabelMatch.DIFFERENT
            for name in (concept.label, *concept.synonyms)
        )
    ]


def find_conflicting_namesakes(entry: ReviewEntry, draft: ReviewDraft) -> list[str]:
    if not entry.is_accepted or entry.concept_id or entry.id in draft.written_ids:
        return []
    # The target of a synonym may have the name, since that agrees with the decision.
    target_ids = draft.resolve_ids(entry.parents) if entry.action == "synonym" else ()
    return [id for id in find_new_namesakes(entry, draft.taxonomy) if id not in target_ids]


def find_duplicate_ids(entry: ReviewEntry, draft: ReviewDraft) -> list[str]:
    """Return the concepts that the term of a conflicting entry may duplicate."""
    is_missing = entry.id in draft.missing_messages
    possible_id = draft.locations[entry.id].possible_id if is_missing else None
    return [*find_conflicting_namesakes(entry, draft), *filter(None, [possible_id])]


def find_blocked_ids(draft: ReviewDraft, listed_terms: Mapping[str, Term]) -> set[str]:
    """Return the accepted entries that Save omits: those in conflict or waiting, and below."""
    conflict_ids = (
        e.id for e in draft.pending_entries if describe_conflicts(e, draft, listed_terms)
    )
    return draft.add_dependent_ids([*draft.missing_messages, *conflict_ids]) | draft.waiting_ids


def describe_conflicts(
    entry: ReviewEntry, draft: ReviewDraft, listed_terms: Mapping[str, Term]
) -> list[str]:
    """Return a message for each change in the files that invalidates the entry's decision."""
    if entry.is_unmodified or entry.id in draft.written_ids:
        return []
    messages = [draft.missing_messages[entry.id]] if entry.id in draft.missing_messages else []
    messages += _describe_term_list_changes(entry, listed_terms.get(entry.id))
    if entry.is_accepted:
        messages += _describe_taxonomy_changes(entry, draft)
    return messages


def _describe_term_list_changes(entry: ReviewEntry, current_term: Term | None) -> Iterator[str]:
    if entry.listed_term and current_term:
        for field_name in ("label", "definition", "synonyms", "id"):
            value = getattr(current_term, field_name)
            if value != getattr(entry.listed_term, field_name):
                text = ", ".join(value) if field_name == "synonyms" else value
                yield f"The term list has changed its {field_name} to “{text.removesuffix('.')}”."
    elif entry.listed_term and entry.action != "reject":
        yield "It is no longer in the term list."


def _describe_taxonomy_changes(entry: ReviewEntry, draft: ReviewDraft) -> Iterator[str]:
    taxonomy = draft.taxonomy
    saved_parents = {
        draft.written_ids[id]: draft.locations[id].snapshot
        for id in entry.parents
        if id in draft.written_ids
    }
    for id, snapshot in {**saved_parents, **entry.snapshots}.items():
        if id not in taxonomy and id in taxonomy.retired:
            yield f"“{snapshot.label}” ({id}) has been retired."
        elif id not in taxonomy:
            yield f"“{snapshot.label}” ({id}) is no longer in the taxonomy."
        elif taxonomy[id].label != snapshot.label:
            yield f"“{snapshot.label}” ({id}) has been renamed “{taxonomy[id].label}”."
        elif not set(snapshot.parents) <= _collect_parent_ids(id, entry, draft):
            yield f"“{snapshot.label}” ({id}) has been moved."
    for id in entry.parents:
        if id in draft.missing_messages:
            yield f"Its parent “{draft.entries[id].term.label}” is no longer in the taxonomy."
        elif id not in entry.snapshots and not (draft.resolve_ids([id]) or draft.is_queued(id)):
            yield "The new term that it was filed under is no longer accepted."
    for id in find_conflicting_namesakes(entry, draft):
        yield f"The taxonomy has gained a concept with this name: “{taxonomy[id].label}” ({id})."


def _collect_parent_ids(concept_id: str, entry: ReviewEntry, draft: ReviewDraft) -> set[str]:
    """Return the concept's parents, plus that of a saved move which Save will write again."""
    parent_ids = set(draft.taxonomy[concept_id].parents)
    moving_entry = draft.moving_entries.get(concept_id)
    # If `entry` moves the concept too, the two moves cannot be written in one save.
    if moving_entry and moving_entry.id in draft.saved_ids and concept_id not in entry.moves:
        parent_ids.update(draft.saved_ids.get(id, id) for id in moving_entry.move_targets)
    return parent_ids
