"""Convert the rows of a table to terms, with the further columns as their `extra`."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

from taxograft.formats import reports
from taxograft.formats.headings import (
    INPUT_SUFFIX,
    has_own_meaning,
    parse_heading,
    select_primary_headings,
)
from taxograft.formats.profiles import normalize_words
from taxograft.formats.tabular.io import columns, workbook
from taxograft.formats.tabular.io.delimited import TableRow
from taxograft.formats.tabular.io.table import (
    ColumnsByRole,
    Table,
)
from taxograft.taxonomy import Term

TERM_ROLES = ("id", "label", "synonyms", "definition")
# A category is the row's own term if only these columns stand beside it.
_POSITION_HEADINGS = {"path": "path, full path, category path, breadcrumb", "level": "level, depth"}
_DETAIL_HEADING = re.compile(r"\b(?:remark|note|comment|count|status|url|image|date|sort order)s?$")

RowFactory: TypeAlias = Callable[[], Iterable[TableRow]]
RoleDetector: TypeAlias = Callable[[Sequence[str]], ColumnsByRole]
"""Maps headings to column indices by role, or to {} if there is no label."""


def detect_term_roles(headings: Sequence[str]) -> ColumnsByRole:
    roles = detect_primary_roles(headings)
    return roles if "label" in roles else {}


def detect_primary_roles(headings: Sequence[str]) -> ColumnsByRole:
    return columns.detect_roles(select_primary_headings(headings))


def has_category_as_label(table: Table) -> bool:
    """Whether the label column is a "category" that classifies the terms of an unknown column."""
    label_heading = table.headings[table.roles["label"][0]]
    if not label_heading.casefold().startswith("categor"):
        return False
    roles = columns.match_columns(table.headings, _POSITION_HEADINGS) | table.roles
    return has_unknown_column(replace(table, roles=roles))


def has_unknown_column(table: Table) -> bool:
    """Whether a column without a role may hold the terms."""
    role_columns = set(table.get_column_indices(table.roles))
    return any(
        heading and i not in role_columns and not _DETAIL_HEADING.search(normalize_words(heading))
        for i, heading in enumerate(table.headings)
    )


def iter_terms(table: Table, read_rows: RowFactory) -> Iterator[Term]:
    extra_columns = _find_extra_columns(table, read_rows)
    for row in read_rows():
        label = table.get_value(row, "label")
        error = table.find_row_error(row) or ("" if label else "the label is empty")
        yield Term(
            label,
            table.get_value(row, "definition"),
            table.get_list(row, "synonyms"),
            table.get_value(row, "id"),
            {name: _read_extra_cell(row.cells, i) for name, i in extra_columns.items()},
            error and f"line {row.line}: {error}",
        )


def _find_extra_columns(table: Table, read_rows: RowFactory) -> dict[str, int]:
    """Return the indices of the pass-through columns by unique name.

    A column without a heading is included only if it has a value. Of a sheet from `place`, only
    the user's own columns are included, since its results are no facts about the terms.
    """
    term_columns = {i for role in TERM_ROLES for i in table.roles.get(role, ())}
    languages = {parse_heading(heading).language for heading in table.headings} - {"", "en"}
    # The taxonomy may be in another language than the label, so `apply` needs every tagged column.
    extra_columns = [
        i
        for i, heading in enumerate(table.headings)
        if i not in term_columns
        or (has_own_meaning(heading) and (languages or not parse_heading(heading).language))
    ]
    headings: Sequence[str | None] = table.headings
    optional_headings = [""]
    if reports.is_report_header(table.headings):
        headings = list(map(reports.restore_input_heading, table.headings))
        optional_headings.append("action")
    optional_columns = [i for i in extra_columns if table.headings[i] in optional_headings]
    rows = read_rows() if optional_columns else ()
    filled_columns = {i for row in rows for i in optional_columns if table.get_cell(row, i)}
    columns_by_name: dict[str, int] = {}
    for column in extra_columns:
        heading = headings[column]
        if heading is not None and (column in filled_columns or column not in optional_columns):
            heading += INPUT_SUFFIX * (column in term_columns)
            is_unique = heading and heading not in columns_by_name
            name = heading if is_unique else f"{heading or 'column'} {column + 1}"
            columns_by_name[name] = column
    return columns_by_name


def _read_extra_cell(cells: Sequence[object], column: int) -> object:
    cell = cells[column] if column < len(cells) else ""
    if isinstance(cell, workbook.UncachedFormula):
        return ""
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15 else cell
