"""Find the column that says which rows to apply, in a table with no `action` column."""

import re
from collections.abc import Sequence

from taxograft.errors import InputError
from taxograft.formats.tabular.io import columns
from taxograft.formats.tabular.io.table import Table
from taxograft.taxonomy import normalize_label


def _parse_list(text: str) -> frozenset[str]:
    return frozenset(text.split(", "))


_INCLUDE_HEADINGS = "keep, include, included"
_EXCLUDE_HEADINGS = "exclude, excluded, skip, ignore, omit, reject, rejected"
# A heading with one of these words may hold a verdict. "Urgent" or "in stock" does not.
_POSITIVE_HEADING = re.compile(
    r"\b(?:keep|kept|inclu[ds]|accept|approv|agree|confirm|select|wanted|import\b|add(?:ed)?\b"
    r"|apply|use\b|ok|go\b|valid|verif|sign(?:ed)? ?off|status|state\b|verdict|decision|decided"
    r"|action|outcome|resolution|result|review|check|correct|publish|ready|vote|retain|relevant"
    r"|needed|allow|active\b|enable|in scope|insert\b|create\b|new\b|flag\b|qa\b|qc\b|curat"
    r"|y(?:es)?/no?\b|behalten|aufnehmen|übernehmen|garder|inclure|mantener|incluir)|^$"
)
_NEGATIVE_HEADING = re.compile(
    r"\b(?:exclu[ds]|skip|ignor|omit|reject|declin|drop|discard|delet|remov|withdr|duplicate"
    r"|obsolete|deprecated|retired|disable|inactive|out of scope|do not|don't)"
)
_CAMEL_CASE_BOUNDARY = re.compile("(?<=[a-z])(?=[A-Z])")
_TRUE_VALUES = _parse_list(
    "yes, y, true, t, 1, 1.0, x, +, ok, ✓, ✔, ✅, ☑, 👍, keep, include, add, accept, accepted, "
    "approve, approved, ja, oui, si, sí, sim, да, wahr, vrai, verdadero"
)
_FALSE_VALUES = _parse_list(
    "no, n, false, f, 0, 0.0, ✗, ✘, ✕, ✖, ×, ❌, ☐, 👎, "
    "nein, nee, non, não, нет, falsch, faux, falso"
)
_REJECTION = re.compile(
    r"\b(?:reject(?:ed)?|declined?|denied|refused|withdrawn|disapproved|won'?t ?(?:fix|add|do)"
    r"|(?:not|do not|don't) (?:add|accept|approv|includ|plan|want|need|us)\w*)"
    r"(?:$|\s*[-–:;,.(]| (?:by|as|because|in|on|at|for|this|it)\b)"
)
_WEAK_REJECTION = re.compile(
    r"(?:no|not|don't|skip|drop|discard|delete|remove|exclude|ignore|omit|cancel|duplicate|deny"
    r"|invalid|reject|decline|defer|on hold|hold|obsolete|deprecate|retire|withdraw|fail|nope|bad"
    r"|inactive|disable|out of scope|wrong|incorrect|un(?:approv|accept|want|need)e|abgelehnt"
    r"|refusé|rejeté|rechazado)(?:p?e?d|l?ed|red)?\b"
)


def find_filter_column(headings: Sequence[str]) -> int | None:
    """Return the index of a column such as `keep` or `exclude`, whose meaning is unambiguous."""
    headings_by_role = {"filter": f"{_INCLUDE_HEADINGS}, {_EXCLUDE_HEADINGS}"}
    matches = columns.match_columns(headings, headings_by_role)
    return matches["filter"][0] if matches else None


def find_used_columns(table: Table) -> set[int]:
    """Return the indices of the columns that a `Decision` is built from."""
    return {i for role, indices in table.roles.items() if role != "retired" for i in indices}


def infer_actions(source_name: str, table: Table) -> tuple[list[str], int | None]:
    """Return each row's action, and the index of the filter column that set them, if any.

    Raise `InputError` if a column seems to reject rows but its meaning is not certain.
    """
    actions = ["add"] * len(table.rows)
    if (filter_column := find_filter_column(table.headings)) is not None:
        values = _read_values(table, filter_column)
        filter_heading = normalize_label(table.headings[filter_column])
        is_exclusion = bool(_NEGATIVE_HEADING.search(filter_heading))
        if any(values) and set(values) <= {*_TRUE_VALUES, *_FALSE_VALUES, "", "-"}:
            actions = [_convert_flag(value, is_exclusion) for value in values]
        else:
            filter_column = None
    used_columns = find_used_columns(table)
    for column, heading in enumerate(table.headings):
        if column == filter_column or column in used_columns:
            continue
        values = _read_values(table, column)
        for index in _find_rejected_rows(heading, values):
            if actions[index] == "add":
                cell = table.get_cell(table.rows[index], column)
                raise InputError(
                    source_name,
                    f"the column {heading!r} rejects some rows, such as this one with {cell!r}, "
                    "but without an action column all would be added. Add an action column with "
                    "add or reject in each row, or delete this column.",
                    table.rows[index].line,
                )
    return actions, filter_column


def _read_values(table: Table, column: int) -> list[str]:
    # U+FE0F selects the emoji form of a check mark.
    return [normalize_label(table.get_cell(row, column)).rstrip(".!\ufe0f") for row in table.rows]


def _convert_flag(value: str, is_exclusion: bool) -> str:
    if is_exclusion:
        return "reject" if value in _TRUE_VALUES else "add"
    return "add" if value in _TRUE_VALUES else "reject" if value else ""


def _find_rejected_rows(heading: str, values: Sequence[str]) -> list[int]:
    """Return the indices of the rows that this column does not seem to accept."""
    if find_filter_column([heading]) is not None and not _NEGATIVE_HEADING.search(heading.lower()):
        return (
            [i for i, value in enumerate(values) if value not in _TRUE_VALUES]
            if any(values)
            else []
        )
    heading = normalize_label(_CAMEL_CASE_BOUNDARY.sub(" ", heading))
    if _NEGATIVE_HEADING.search(heading):
        return [i for i, value in enumerate(values) if value and value not in _FALSE_VALUES]
    if not _POSITIVE_HEADING.search(heading):
        return [i for i, value in enumerate(values) if _REJECTION.match(value)]
    numbers = set(filter(str.isdigit, values))
    if numbers - {"0", "1"} or (numbers and not heading):
        return []  # A count, or a data frame's index.
    rejected_indices = [
        i
        for i, value in enumerate(values)
        if value in _FALSE_VALUES or _REJECTION.search(value) or _WEAK_REJECTION.match(value)
    ]
    if rejected_indices or _TRUE_VALUES.isdisjoint(values):
        return rejected_indices
    # Where some rows are approved, the others, such as "pending" or empty ones, are not.
    return [i for i, value in enumerate(values) if value not in _TRUE_VALUES]
