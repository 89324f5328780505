"""Serialize a review's entries for the page: the queue's rows, and the details of one entry."""

from collections.abc import Sequence

from taxograft.placement import Candidate, Placement
from taxograft.review.conflicts import find_duplicate_ids, get_term_key
from taxograft.review.entries import ReviewEntry
from taxograft.review.messages import describe_error, reword_message
from taxograft.review.proposals import ProposalTree
from taxograft.review.session import ReviewSession
from taxograft.taxonomy import Term
from taxograft.web.review.concept_views import JsonObject, serialize_concept, serialize_position

_STATES_BY_ACTION = {
    "": "open",
    "skip": "skipped",
    "add": "accepted",
    "synonym": "synonym",
    "reject": "rejected",
    "move": "moved",
}


def serialize_changes(session: ReviewSession, epoch: str, clock: int) -> JsonObject:
    """Return the queue rows that changed after `clock`, or all rows if `epoch` is outdated."""
    entries, tree = session.draft.entries, session.build_proposal_tree()
    ids = session.get_changed_ids(clock) if epoch == session.epoch else entries
    return {
        "epoch": session.epoch,
        "clock": session.clock,
        "warning": _describe_read_error(session),
        "busy": session.suggestion_worker.is_busy,
        "rows": [
            _serialize_row(session, tree, entries[id], tree.get_suggestion(id))
            for id in ids
            if id in entries
        ],
        "dropped": [id for id in ids if id not in entries],
    }


def serialize_entry(session: ReviewSession, entry: ReviewEntry) -> JsonObject:
    """Return the entry's queue row, extended with its suggested and chosen positions."""
    draft, placement = session.draft, session.get_suggestion(entry.id)
    tree, term_id = session.build_proposal_tree(), draft.get_concept_id(entry.id)
    if entry.id in draft.written_ids:
        placement = Placement(entry.id, entry.term, placement.status)

    def serialize_option(kind: str, id: str | None) -> JsonObject:
        return serialize_position(tree, id, term_id) | {"kind": kind}

    def serialize_options(kind: str, candidates: Sequence[Candidate]) -> list[JsonObject]:
        return [
            serialize_position(tree, candidate.id, term_id, candidate.sibling_ids)
            | {"kind": kind, "confidence": candidate.confidence, "reason": candidate.reason}
            for candidate in candidates
        ]

    chosen_kind = "same" if entry.action == "synonym" else "parent"
    chosen_options = [serialize_option(chosen_kind, id) for id in _list_chosen_ids(tree, entry)]
    options = serialize_options("same", placement.matches)
    options += serialize_options("parent", placement.candidates)
    if duplicate_ids := find_duplicate_ids(entry, draft):
        # The existing concept is preselected, so that accepting creates no duplicate.
        duplicate_options = [serialize_option("same", id) for id in duplicate_ids]
        options = _merge_options(duplicate_options, chosen_options, options)
        chosen_options = options[:1]
    moved_ids = [id for id in entry.moves if id in draft.taxonomy and not entry.concept_id]
    child_confidences = dict.fromkeys(moved_ids) | {
        child.id: child.confidence for child in placement.children if child.id
    }
    body = _serialize_row(session, tree, entry, placement) | {
        "term": _serialize_term(entry.term),
        "extra": entry.term.extra,
        "error": reword_message(placement.error),
        "llm_note": placement.llm_note,
        "relisted": _serialize_list_change(entry, session.listed_terms.get(entry.id)),
        "options": options,
        "chosen": chosen_options,
        "further": serialize_options("parent", placement.further_parents),
        "namesakes": [serialize_concept(tree, c.id) for c in placement.namesakes],
        "children": [
            serialize_concept(tree, id) | {"confidence": confidence}
            for id, confidence in child_confidences.items()
        ],
        "moved": moved_ids,
        "awaited": _find_queued_parent(options if entry.is_undecided else chosen_options),
    }
    if entry.concept_id:
        body |= _serialize_finding(session, tree, entry, body)
    return body


def _serialize_finding(
    session: ReviewSession, tree: ProposalTree, entry: ReviewEntry, body: JsonObject
) -> JsonObject:
    """Return the keys of `body` that a finding adds or changes. Present parents are options."""
    finding = session.audit and session.audit.get_finding(entry)
    concept = tree.draft.taxonomy.get(concept_id := tree.draft.get_concept_id(entry.id))
    confidences = {parent.id: parent.confidence for parent in finding.parents} if finding else {}
    present_options = [
        serialize_position(tree, id, concept_id)
        | {"kind": "parent", "confidence": confidences.get(id), "present": True}
        for id in ((concept.parents or [None]) if concept else [])
    ]
    # Accepting must not move a concept whose position is not in doubt.
    is_kept = body["status"] == "duplicate" or entry.action == "reject"
    groups = (present_options, body["options"]) if is_kept else (body["options"], present_options)
    return {
        "options": _merge_options(*groups),
        "chosen": present_options if is_kept and not entry.is_accepted else body["chosen"],
        "duplicates": [serialize_concept(tree, c.id) for c in finding.matches] if finding else [],
        "size": len(tree.draft.collect_descendants(concept_id)) - 1,
    }


def _list_chosen_ids(tree: ProposalTree, entry: ReviewEntry) -> list[str | None]:
    """Return the concepts that an accepted entry names, with None for the top level."""
    draft = tree.draft
    if not entry.is_accepted:
        return []
    ids = [draft.written_ids.get(id, id) for id in draft.get_parents(entry)]
    return [id for id in ids if id in tree] if ids else [None]


def _serialize_row(
    session: ReviewSession, tree: ProposalTree, entry: ReviewEntry, placement: Placement
) -> JsonObject:
    draft, top_candidate = session.draft, next(iter(placement.candidates), None)
    row = {
        "id": entry.id,
        "version": entry.version,
        "label": entry.term.label,
        "definition": entry.term.definition,
        "state": "written" if entry.id in draft.written_ids else _STATES_BY_ACTION[entry.action],
        "status": placement.status,
        "confidence": top_candidate.confidence if top_candidate else 0,
        "same": entry.action == "synonym" if entry.is_accepted else bool(placement.matches),
        "waiting": entry.id in draft.waiting_ids,
        "conflicts": session.describe_conflicts(entry),
    }
    proposed_ids = [c.id for c in (*placement.matches, *placement.candidates)]
    if session.audit and entry.concept_id:
        finding, concept = session.audit.get_finding(entry), draft.taxonomy.get(entry.concept_id)
        present_ids = [*concept.parents] if concept else []
        row |= {
            "status": finding.kind if finding else "misplaced",
            "confidence": finding.score if finding else 0,
            "finding": {"from": [draft.get_label(id) for id in present_ids]},
        }
        if entry.action == "reject":
            row["state"] = "dismissed"
        if entry.action == "reject" or row["status"] == "duplicate" or not proposed_ids:
            proposed_ids = [*present_ids]
    parent = next(iter(_list_chosen_ids(tree, entry) if entry.is_accepted else proposed_ids), None)
    path_ids = tree.get_path(parent, entry.id)
    return row | {"parent": parent, "path": [tree.get_concept(id).label for id in path_ids]}


def _serialize_list_change(entry: ReviewEntry, listed_term: Term | None) -> JsonObject | None:
    """Return the term as the list has it now, if that has changed since the decision."""
    if not listed_term or not entry.listed_term:
        return None
    is_changed = get_term_key(listed_term) != get_term_key(entry.listed_term)
    return _serialize_term(listed_term) if is_changed else None


def _find_queued_parent(options: Sequence[JsonObject]) -> JsonObject | None:
    """Return the first option that is a queued term, or the nearest one above the first option."""
    ancestors = (node for option in options[:1] for node in reversed(option["path"]))
    queued_nodes = (node for node in (*ancestors, *options) if node.get("queued"))
    return next(({"id": node["id"], "label": node["label"]} for node in queued_nodes), None)


def _describe_read_error(session: ReviewSession) -> str:
    if session.read_error is None:
        return ""
    return f"The files are shown as they were last read. {describe_error(session.read_error)}"


def _merge_options(*groups: Sequence[JsonObject]) -> list[JsonObject]:
    """Concatenate `groups`. A repeated option keeps its first position and its last value."""
    options = (option for group in groups for option in group)
    return [*{(option["kind"], option["id"]): option for option in options}.values()]


def _serialize_term(term: Term) -> JsonObject:
    return {name: getattr(term, name) for name in ("label", "definition", "synonyms", "id")}
