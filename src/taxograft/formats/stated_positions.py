"""Read the parent, path or tier columns of terms, which state a position in their own hierarchy."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from taxograft.formats.profiles import normalize_words
from taxograft.formats.references import NO_PARENT_MARKERS
from taxograft.formats.tabular.headings import detect_taxonomy_roles
from taxograft.formats.tabular.io.cells import stringify_cell
from taxograft.formats.tabular.io.columns import match_columns
from taxograft.formats.tabular.io.table import split_cells
from taxograft.formats.tabular.path_syntax import detect_path_syntax
from taxograft.taxonomy import Term, normalize_label

PLACEHOLDERS = NO_PARENT_MARKERS | {
    *("?", "tbd", "tbc", "todo", "unknown", "unsure", "not sure", "new", "other", "others", "all"),
    *("misc", "miscellaneous", "uncategorized", "uncategorised", "unclassified", "unassigned"),
}
"""Normalized names that say nothing about a term, unless another term has that name."""

_FURTHER_HEADINGS = {
    "parents": "proposed parent id, suggested parent id, proposed parent, suggested parent, "
    "requested parent, supplier parent, source parent, proposed broader term",
    "path": "parent path, supplier path, source path, supplier category, source category",
    "parent name": "parent name, parent label, parent title, parent category name, "
    "parent category, parent term, parent",
}
# Beside a more specific column, these name only the top of the hierarchy.
_FALLBACK_HEADINGS = {"parents": "parent category name, category, level 1, tier 1"}
# Tiers with only these headings more likely describe a request than classify its term.
_ATTRIBUTE_HEADINGS = {"type", "group", "topic", "theme", "department", "section", "order"}
# These hold an expansion or a file's name unless they have a path's separator.
_AMBIGUOUS_PATH_HEADINGS = ("full name", "taxonomy")
_FILE_OR_URL = re.compile(r"[a-z]+://.*|.*[/\\].*\.(?:png|jpe?g|gif|svg|webp|pdf|html?|md)", re.I)
_STRUCTURE_HEADING = re.compile(r"parent|path|breadcrumb|hierarchy|\d", re.IGNORECASE)


class StatedPosition(NamedTuple):
    parents: tuple[str, ...] = ()
    """The references in the parent column, unresolved."""
    path: tuple[str, ...] = ()
    """The segments from a root down to the term or its parent."""
    parent_labels: tuple[str, ...] = ()
    """The labels in a column beside that of the parents' ids."""


def read_stated_positions(terms: Sequence[Term]) -> list[StatedPosition]:
    """Return each term's position. The separator of paths is detected from all of `terms`."""
    path_texts = list(map(_read_path_text, terms))
    syntax = detect_path_syntax(path_texts, is_path_column=True) if any(path_texts) else None
    positions = []
    for term, text in zip(terms, path_texts, strict=True):
        segments = syntax.split_path(text, ()) if syntax else [text]
        path = tuple(filter(None, segments)) or tuple(
            filter(None, map(stringify_cell, _get_cells(term, "tiers")))
        )
        references, labels = _get_cells(term, "parents"), _get_cells(term, "parent name")
        if references and isinstance(record := references[0], Mapping):  # A nested JSON object.
            references, labels = [record.get("id")], [record.get("label") or record.get("name")]
        positions.append(StatedPosition(split_cells(*references), path, split_cells(*labels)))
    return positions


def has_position_column(term: Term) -> bool:
    """Whether `term` has a parent, path or tier column, which is empty for a root."""
    return bool(_detect_columns(tuple(term.extra)))


def has_stated_position(term: Term) -> bool:
    """Whether a parent, path or tier column of `term` has a value."""
    return any(
        (text := stringify_cell(term.extra[name]))
        and normalize_label(text) not in NO_PARENT_MARKERS
        for names in _detect_columns(tuple(term.extra)).values()
        for name in names
    )


def strip_stated_position(term: Term) -> Term:
    """Return `term` without the columns that state its position, and so could reveal an answer."""
    if not (names := _find_position_columns(tuple(term.extra))):
        return term
    return replace(term, extra={name: v for name, v in term.extra.items() if name not in names})


def find_structure_columns(names: Iterable[str]) -> list[str]:
    """Return the position columns among `names`, except possible attributes such as `category`."""
    return list(filter(_STRUCTURE_HEADING.search, map(str, _find_position_columns(tuple(names)))))


def _find_position_columns(names: tuple[str, ...]) -> set[str]:
    found_names: set[str] = set()
    # Removing the preferred column of a role exposes the next one.
    while columns := _detect_columns(tuple(name for name in names if name not in found_names)):
        found_names.update(*columns.values())
    return found_names


def _read_path_text(term: Term) -> str:
    for name in _detect_columns(tuple(term.extra)).get("path", ()):
        text = stringify_cell(term.extra[name])
        is_ambiguous = normalize_words(str(name)) in _AMBIGUOUS_PATH_HEADINGS and ">" not in text
        if not (is_ambiguous or _FILE_OR_URL.fullmatch(text[-200:])):
            return text
    return ""


def _get_cells(term: Term, role: str) -> list[object]:
    return [term.extra[name] for name in _detect_columns(tuple(term.extra)).get(role, ())]


@lru_cache(64)
def _detect_columns(names: tuple[str, ...]) -> dict[str, list[str]]:
    """Return the names of the "parents", "parent name", "path" and "tiers" columns."""
    headings = ["label", *map(str, names)]
    roles = match_columns(headings, _FURTHER_HEADINGS) | detect_taxonomy_roles(headings, {})
    if {normalize_words(headings[i]) for i in roles.get("tiers", ())} <= _ATTRIBUTE_HEADINGS:
        roles.pop("tiers", None)
    if "parents" not in roles or roles.get("parent name") == roles["parents"][:1]:
        roles.pop("parent name", None)
    roles = {r: roles[r] for r in ("parents", "parent name", "path", "tiers") if r in roles}
    return {
        role: [names[column - 1] for column in columns]
        for role, columns in (roles or match_columns(headings, _FALLBACK_HEADINGS)).items()
    }
