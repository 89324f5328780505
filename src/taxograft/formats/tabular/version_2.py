"""The choice of layout up to reader version 2, which rebuilds the taxonomy of a saved model."""

import re
from collections.abc import Sequence
from dataclasses import replace

from taxograft.formats.document import ReadOptions, meets_threshold
from taxograft.formats.tabular.base import TabularDocument
from taxograft.formats.tabular.code_table import infer_code_parents
from taxograft.formats.tabular.documents import check_formulas, create_document
from taxograft.formats.tabular.header import remove_non_data_rows
from taxograft.formats.tabular.headings import detect_taxonomy_roles, refine_roles
from taxograft.formats.tabular.inference import create_profiles
from taxograft.formats.tabular.io import columns, workbook
from taxograft.formats.tabular.io.table import (
    TABLE_SUFFIXES,
    ColumnsByRole,
    Table,
    find_header,
    read_headerless_table,
)
from taxograft.formats.tabular.path_syntax import PathSyntax, detect_separator
from taxograft.formats.tabular.plain_text import parse_plain_text
from taxograft.formats.tabular.row_editor import RowEditor
from taxograft.formats.tabular.tiers import has_row_per_ancestor
from taxograft.formats.text.source import SourceFile


def read_document(source: SourceFile, options: ReadOptions) -> TabularDocument | None:
    is_workbook = workbook.is_workbook(source)
    is_table = is_workbook or source.suffix in TABLE_SUFFIXES or bool(options.columns)
    table = find_header(
        source, lambda row: detect_taxonomy_roles(row, options.columns), options.sheet
    )
    has_columns = bool(table and any(table.headings[1:]))
    if table and (is_table or has_columns) and (document := _create_document(source, table)):
        return document
    if is_table and find_header(source, _detect_multiple_roles, options.sheet):
        return None
    table = (
        _infer_headerless_roles(read_headerless_table(source, options.sheet)) if is_table else None
    )
    if table and (document := _create_document(source, table)):
        return document
    editor = None if is_workbook or (is_table and has_columns) else parse_plain_text(source)
    return _create_document(source, editor.table, editor) if editor else None


def _create_document(
    source: SourceFile, table: Table, editor: RowEditor | None = None
) -> TabularDocument | None:
    table = check_formulas(source, table) if table.sheet else table
    table, syntax = refine_roles(table if editor else remove_non_data_rows(table), _detect_syntax)
    has_codes = "id" in table.roles and "parents" not in table.roles and not _has_links(table)
    parent_by_code = infer_code_parents(table, reader_version=2) if has_codes else {}
    return create_document(source, table, editor, syntax, parent_by_code)


def _detect_syntax(texts: Sequence[str], *, is_path_column: bool) -> PathSyntax | None:
    separator = detect_separator(set(filter(None, texts)), is_path_column)
    return PathSyntax(separator) if separator else None


def _detect_multiple_roles(headings: Sequence[str]) -> ColumnsByRole:
    roles = columns.detect_roles(headings)
    return roles if len(roles) > 1 else {}


def _has_links(table: Table) -> bool:
    """Whether a column without a role contains the ids of other rows."""
    row_by_id = dict(zip(table.read_values("id", table.rows), table.rows, strict=True))
    for column in set(range(len(table.headings))) - set(table.get_column_indices(table.roles)):
        cells = ((id, table.get_cell(row, column)) for id, row in row_by_id.items())
        if meets_threshold((c in row_by_id and not id.startswith(c) for id, c in cells if c), 0.9):
            return True
    return False


def _infer_headerless_roles(table: Table) -> Table | None:
    """Assign roles by content: a single label column, ids and tiers, tiers, or codes and labels."""
    used_columns = [
        column
        for column in range(len(table.headings))
        if any(table.get_cell(row, column) for row in table.rows)
    ]
    if len(used_columns) < 2:
        return replace(table, roles={"label": used_columns}) if used_columns else None
    first_cells = [table.get_cell(row, used_columns[0]) for row in table.rows]
    first_code_index = next(
        (i for i, cell in enumerate(first_cells) if re.search(r"\d", cell)), len(first_cells)
    )
    if len(set(first_cells)) > len(first_cells) / 2 and first_code_index <= 3:
        # The rows above the first code are an unrecognized header, possibly in another language.
        table = replace(table, rows=table.rows[first_code_index:], roles={"id": used_columns[:1]})
        used_columns = used_columns[1:]
    profiles = create_profiles(table)
    if len(used_columns) > 1 and has_row_per_ancestor([profiles[i] for i in used_columns]):
        return replace(table, roles=table.roles | {"tiers": used_columns})
    return replace(table, roles=table.roles | {"label": used_columns[:1]}) if table.roles else None
