"""Provisional ids, for terms that come without one."""

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import replace

from taxograft.formats.headings import INPUT_SUFFIX
from taxograft.formats.stated_positions import has_position_column
from taxograft.formats.tabular.io.cells import stringify_cell
from taxograft.taxonomy import Taxonomy, Term
from taxograft.taxonomy.provisional_ids import generate_provisional_ids, is_provisional_id

SOURCE_ID_COLUMN = f"id{INPUT_SUFFIX}"


def assign_ids(
    terms: Iterable[Term], taxonomy: Taxonomy, provided_ids: Iterable[str] = ()
) -> Iterator[tuple[str, Term]]:
    """Yield (id, term). A provisional id avoids `provided_ids` and the ids of earlier terms."""
    used_ids = set(filter(is_provisional_id, provided_ids))
    unused_ids = generate_provisional_ids(used_ids, taxonomy, taxonomy.retired)
    for term in terms:
        if is_provisional_id(term.id):
            used_ids.add(term.id)
        yield term.id or next(unused_ids), term


def has_conflicting_id(term: Term, taxonomy: Taxonomy) -> bool:
    """Whether the id of `term` is retired, or belongs to a concept with another name."""
    if term.id in taxonomy:
        return term.id not in taxonomy.named(term.label)
    return term.id in taxonomy.retired


def get_source_id(term: Term) -> str:
    """Return the id that `term` has in its own hierarchy, or "" if it has none."""
    id = stringify_cell(term.extra.get(SOURCE_ID_COLUMN) or term.id)
    return "" if is_provisional_id(id) else id


def release_conflicting_id(term: Term, taxonomy: Taxonomy, is_in_hierarchy: bool = False) -> Term:
    """Move a conflicting id to the column `SOURCE_ID_COLUMN`, if `term` is from a hierarchy.

    A supplier numbers its categories independently, and a candidate's id must be unambiguous.
    """
    if has_conflicting_id(term, taxonomy) and (is_in_hierarchy or has_position_column(term)):
        return release_id(term)
    return term


def release_id(term: Term) -> Term:
    """Return `term` with its id moved to the column `SOURCE_ID_COLUMN`."""
    extra = copy(term.extra) if isinstance(term.extra, dict) else dict(term.extra)
    extra[SOURCE_ID_COLUMN] = term.id  # The copy keeps the row of a data frame.
    return replace(term, id="", extra=extra)
