"""Map column headings to roles such as "id", "label" and "parents"."""

import re
import string
from collections.abc import Mapping, Sequence
from functools import lru_cache

# The recognized headings of each role, in order of precedence.
_HEADINGS_BY_ROLE = {
    "id": "id, identifier, unique id, concept id, term id, category id, node id, child id, "
    "curie, iri, uri, concept uri, code",
    "label": "label, preferred label, pref label, preferred term, term, new term, name, "
    "term name, concept name, category name, title, concept, category, lemma, child",
    "parents": "parent id, parent category id, parent concept id, parent term id, parent code, "
    "parent uri, parent iri, broader id, parent, broader, broader term, bt, is a, "
    "subclass of, hypernym, parent label, parent name, parent category, parent term",
    "synonyms": "synonym, exact synonym, alt label, alternative label, alias, aliases, "
    "used for, uf",
    "definition": "definition, def, gloss, description, scope note",
    "retired": "retired, obsolete, is obsolete, deprecated",
}

ATTRIBUTION_HEADINGS = {
    "references": "reference, definition reference, definition source, def xref, "
    "definition xref, xref, dbxref",
    "contributor": "contributor, orcid, created by, creator",
}

DECISION_HEADINGS = {
    "action": "action, decision, accept, accepted, approve, approved",
    "same as": "same as",
}

RETIRED_STATUSES = ("deprecated", "obsolete", "retired")
"""The status values that mark a concept as retired."""

MULTI_COLUMN_ROLES = ("parents", "synonyms", "tiers", "tier ids")
"""The roles that may span several columns, whose headings may be numbered."""


def is_date(text: str) -> bool:
    """Whether `text` starts with an ISO date, which retires a concept as "true" does."""
    return re.match(r"[12]\d{3}-\d\d-\d\d", text) is not None


def is_retired_value(text: str) -> bool:
    """Whether a record's value for "retired" or "status" retires it."""
    return text.lower() in ("true", "yes", "1", *RETIRED_STATUSES) or is_date(text)


@lru_cache(1024)
def _normalize_heading(heading: str) -> str:
    """Remove case, separators, a plural "s", a namespace prefix and a trailing "(note)"."""
    stripped = re.sub(r"^(?:skos|rdfs|owl):|\([^()]*\)\W*$", "", heading[:100].strip().casefold())
    return re.sub(r"[\s_\-.:*#?]+", "", stripped).removesuffix("s")


_ROLE_AND_RANK_BY_HEADING = {
    _normalize_heading(heading): (role, rank)
    for role, headings in _HEADINGS_BY_ROLE.items()
    for rank, heading in enumerate(headings.split(", "))
}


def match_columns(
    headings: Sequence[str], headings_by_role: Mapping[str, str]
) -> dict[str, list[int]]:
    """Return one column index for each role that has a matching heading.

    Each value of `headings_by_role` lists headings in order of precedence, separated by ", ".
    """
    column_by_key = {
        _normalize_heading(heading): column
        for column, heading in reversed(list(enumerate(headings)))
        if heading
    }
    columns_by_role = {}
    for role, names in headings_by_role.items():
        keys = map(_normalize_heading, [names, *names.split(", ")])
        if matches := [column_by_key[key] for key in keys if key in column_by_key]:
            columns_by_role[role] = [headings.index(names) if names in headings else matches[0]]
    return columns_by_role


def detect_roles(headings: Sequence[str]) -> dict[str, list[int]]:
    """Return the column indices of each role. A role has several only if they share a heading."""
    candidates: dict[str, dict[int, list[int]]] = {}  # Keyed by role, then by rank.
    for column, heading in enumerate(headings):
        key = _normalize_heading(heading.rstrip(string.digits))
        if key in _ROLE_AND_RANK_BY_HEADING:
            role, rank = _ROLE_AND_RANK_BY_HEADING[key]
            if role in MULTI_COLUMN_ROLES or not heading[-1].isdigit():
                candidates.setdefault(role, {}).setdefault(rank, []).append(column)
    columns_by_role = {role: by_rank[min(by_rank)] for role, by_rank in candidates.items()}
    if "parents" in columns_by_role:
        # "Parent code" refers to the column "code", even if there is also a column "id".
        parent_key = _normalize_heading(headings[columns_by_role["parents"][0]])
        for id_columns in candidates.get("id", {}).values():
            if parent_key == f"parent{_normalize_heading(headings[id_columns[0]])}":
                columns_by_role["id"] = id_columns
    return columns_by_role
