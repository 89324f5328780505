"""Convert the Python objects that callers pass as terms, and remember their rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count, islice
from typing import Any, NamedTuple

from taxograft.formats.tabular.io import frames
from taxograft.formats.taxonomy_terms import build_taxonomy_table
from taxograft.formats.term_records import read_frame_terms, read_mapping_terms
from taxograft.formats.term_rows import RoleDetector, detect_term_roles, iter_terms
from taxograft.taxonomy import Taxonomy, Term

_EXPECTED_TYPES = "strings, Terms, dictionaries, or a pandas or Polars data frame or series"
# The dictionaries of one batch share their keys, as the rows of a table share their columns.
_BATCH_SIZE = 2048


class FrameOrigin(NamedTuple):
    library: frames.Library
    frame_index: Any
    """The pandas index, or None for Polars."""


class RowCells(dict[str, object]):
    """The `extra` of a term from a frame or a series, which also identifies the term's row.

    It compares equal to a plain dictionary, and outlives sorting and filtering the placements.
    """

    __slots__ = ("origin", "position")
    origin: FrameOrigin
    position: int


def convert_terms(terms: Any, detect_roles: RoleDetector = detect_term_roles) -> Iterable[Term]:
    if library := frames.detect_library(terms):
        rows = (
            _convert_items(terms.to_list(), detect_roles)
            if frames.is_series(terms)
            else read_frame_terms(terms, detect_roles)
        )
        origin = FrameOrigin(library, terms.index if library == "pandas" else None)
        return [_attach_origin(term, origin, position) for position, term in enumerate(rows)]
    if isinstance(terms, Taxonomy):
        table = build_taxonomy_table(terms)
        return list(iter_terms(table, lambda: table.rows))
    items = [terms] if isinstance(terms, str | Term | Mapping) else terms
    frames.check_iterable(items, "terms", _EXPECTED_TYPES)
    if isinstance(items, Sequence):
        return _convert_items(items, detect_roles)
    return _iter_converted_items(iter(items), detect_roles)


def _attach_origin(term: Term, origin: FrameOrigin, position: int) -> Term:
    cells = RowCells(term.extra)
    cells.origin, cells.position = origin, position
    return replace(term, extra=cells)


def _iter_converted_items(items: Iterator[object], detect_roles: RoleDetector) -> Iterator[Term]:
    for first_number in count(1, _BATCH_SIZE):
        if not (batch := list(islice(items, _BATCH_SIZE))):
            return
        yield from _convert_items(batch, detect_roles, first_number)


def _convert_items(
    items: Sequence[object], detect_roles: RoleDetector, first_number: int = 1
) -> Iterator[Term]:
    mappings = [
        (n, item) for n, item in enumerate(items, first_number) if isinstance(item, Mapping)
    ]
    mapping_terms = iter(read_mapping_terms(mappings, detect_roles) if mappings else ())
    for item in items:
        yield next(mapping_terms) if isinstance(item, Mapping) else _convert_term(item)


def _convert_term(term: object) -> Term:
    if isinstance(term, str):
        return Term(" ".join(term.split()))
    if isinstance(term, Term):
        return term
    return Term("", error=f"a term must be text, not {term!r}")
