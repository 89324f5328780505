"""Serialize concepts for the page: a position in the tree, and the picker's lists."""

from collections.abc import Collection
from typing import Any, TypeAlias

from taxograft.placement.results import TOP_LEVEL_LABEL
from taxograft.review.proposals import ProposalTree
from taxograft.review.session import ReviewSession

JsonObject: TypeAlias = dict[str, Any]

_MAX_SIBLINGS = 6
_BROWSE_PAGE_SIZE, _SEARCH_PAGE_SIZE = 500, 100


def serialize_concept(tree: ProposalTree, id: str | None, term_id: str = "") -> JsonObject:
    """Return concept `id`, or the top level for None. Its path never includes `term_id`."""
    if id is None:
        return {"id": None, "label": TOP_LEVEL_LABEL, "definition": "", "path": []}
    concept = tree.get_concept(id)
    return _serialize_node(tree, id) | {
        "definition": concept.definition,
        "imported": concept.imported_from,
        "path": [_serialize_node(tree, path_id) for path_id in tree.get_path(id, term_id)],
    }


def serialize_position(
    tree: ProposalTree, id: str | None, term_id: str = "", cited_ids: Collection[str] = ()
) -> JsonObject:
    """Return concept `id` with the siblings that `term_id` would have, `cited_ids` first."""
    sibling_ids = [sibling for sibling in tree.draft.get_children(id) if sibling != term_id]
    priority_ids = filter(set(cited_ids).__contains__, sibling_ids)
    visible_ids = list(dict.fromkeys([*priority_ids, *sibling_ids[:_MAX_SIBLINGS]]))[:_MAX_SIBLINGS]
    return serialize_concept(tree, id, term_id) | {
        "siblings": [_serialize_node(tree, sibling) for sibling in visible_ids],
        "more": len(sibling_ids) - len(visible_ids),
    }


def serialize_concept_list(
    session: ReviewSession,
    query: str,
    parent_id: str | None,
    term_id: str = "",
    active_id: str | None = None,
    offset: int = 0,
) -> JsonObject:
    """Return a page of the concepts that match `query`, or else of the children of `parent_id`.

    It is the page that has `active_id`, or else that at `offset`. `term_id` and its descendants
    are left out.
    """
    tree = session.build_proposal_tree()
    if query.strip():
        ids = session.search_index.search_ids(query, tree.list_new_concepts())
        page_size = _SEARCH_PAGE_SIZE
    else:
        ids, page_size = _sort_children(tree, parent_id), _BROWSE_PAGE_SIZE
    excluded_ids = tree.draft.collect_descendants(term_id) if term_id else set()
    ids = [id for id in ids if id not in excluded_ids]
    offset = ids.index(active_id) if active_id in ids else min(offset, max(len(ids) - 1, 0))
    offset -= offset % page_size
    results = [
        serialize_concept(tree, id, term_id)
        | {"size": len({*tree.get_children(id)} - excluded_ids)}
        for id in ids[offset : offset + page_size]
    ]
    parent = serialize_concept(tree, parent_id)
    return {"under": parent, "found": results, "offset": offset, "total": len(ids)}


def _sort_children(tree: ProposalTree, parent_id: str | None) -> list[str]:
    """Sort by label, with queued terms last. At the top, broad branches precede stray concepts."""

    def get_sort_key(id: str) -> tuple[bool, bool, bool, str]:
        child_ids = tree.draft.get_children(id) if parent_id is None else []
        has_grandchildren = any(map(tree.draft.get_children, child_ids))
        label = tree.get_concept(id).label.casefold()
        return tree.draft.is_queued(id), not has_grandchildren, not child_ids, label

    return sorted(tree.get_children(parent_id), key=get_sort_key)


def _serialize_node(tree: ProposalTree, id: str) -> JsonObject:
    return {
        "id": id,
        "label": tree.get_concept(id).label,
        "new": id in tree.draft.added_concepts,
        "queued": tree.draft.is_queued(id),
    }
