"""Decide how a table, workbook, path list or outline encodes its hierarchy, and read it.

The headings propose roles, and the values complete them. A file is refused unless exactly one
taxonomy results, and whatever that reading leaves out is listed as a problem.
"""

import logging
import re
import shlex
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import dropwhile

from taxograft.formats.document import ReadOptions, meets_threshold
from taxograft.formats.tabular.base import TabularDocument
from taxograft.formats.tabular.documents import check_formulas, create_document
from taxograft.formats.tabular.header import (
    add_unheaded_tiers,
    apply_template_roles,
    has_annotation_row,
    join_split_labels,
    remove_non_data_rows,
    split_header,
)
from taxograft.formats.tabular.headings import (
    detect_taxonomy_roles,
    localize_headings,
    refine_roles,
)
from taxograft.formats.tabular.inference import RoleInference
from taxograft.formats.tabular.io import workbook
from taxograft.formats.tabular.io.delimited import detect_quote
from taxograft.formats.tabular.io.table import (
    MAX_HEADER_SEARCH_ROWS,
    TABLE_SUFFIXES,
    ColumnsByRole,
    Table,
    check_formulas_cached,
    create_missing_columns_error,
    find_header,
    read_headerless_table,
)
from taxograft.formats.tabular.path_syntax import detect_path_syntax
from taxograft.formats.tabular.row_editor import RowEditor
from taxograft.formats.text.source import SourceFile
from taxograft.taxonomy import Problem

logger = logging.getLogger(__name__)

_MISSING_COLUMNS_HINT = (
    "A taxonomy table needs labels and one of: parents, tiers, paths such as A > B, or codes "
    "that nest. Name columns by heading or number, as in --column label=Title --column parents=3."
)
_HIERARCHY_ROLES = ("parents", "children", "notation", "path", "tiers")


def read_tabular_document(source: SourceFile, options: ReadOptions) -> TabularDocument | None:
    """Return the document, or None if neither the file's suffix nor its content is tabular."""
    if workbook.is_workbook(source) or options.columns:
        return read_table(source, options)
    table, has_table_suffix = _find_named_table(source, options), source.suffix in TABLE_SUFFIXES
    has_header = bool(table and any(table.headings[1:]))
    if not has_header and not _has_columns(source, has_table_suffix):
        # A CSV file of one column often leaves its commas unquoted, or escapes them.
        is_text = not has_table_suffix or (
            "," in source.text and not re.search('\n"[^"]', source.text)
        )
        if is_text and ((document := read_text(source, options)) or not has_table_suffix):
            return document
    table = table or _find_unnamed_table(source, options)
    if document := _read_rows(source, table, options.columns):
        return document
    is_table = _has_many_columns(table) or (
        has_table_suffix and (has_header or len(table.roles) > 1)
    )
    if not is_table and (document := read_text(source, options)):
        return document
    if is_table or has_table_suffix:
        raise _create_layout_error(source, table)
    return None


def read_table(source: SourceFile, options: ReadOptions) -> TabularDocument:
    table = _find_named_table(source, options) or _find_unnamed_table(source, options)
    if document := _read_rows(source, table, options.columns):
        return document
    raise _create_layout_error(source, table)


def read_tree_numbers(source: SourceFile, options: ReadOptions) -> TabularDocument:
    """Read a table of names and codes, in which rows with the same name are one concept."""
    document = read_table(source, options)
    table = document.table
    if document.layout_name != "codes":
        return document
    roles = {"notation" if role == "id" else role: c for role, c in table.roles.items()}
    return _read_rows(source, replace(table, roles=roles), ("id",)) or document


def read_text(source: SourceFile, options: ReadOptions) -> TabularDocument | None:
    from taxograft.formats.tabular.plain_text import parse_plain_text

    editor = parse_plain_text(source)
    return _read_rows(source, editor.table, editor.table.roles, editor) if editor else None


def _find_named_table(source: SourceFile, options: ReadOptions) -> Table | None:
    """Return the table if one of the first rows has known headings."""

    def assign_roles(headings: Sequence[str]) -> ColumnsByRole:
        kept_headings = options.columns.values()
        headings = localize_headings(headings, options.language, kept_headings)
        return detect_taxonomy_roles(headings, options.columns)

    if options.columns and all(
        value.replace(",", "").isdecimal() for value in options.columns.values()
    ):
        return None
    table = find_header(source, assign_roles, options.sheet, _detect_quote(source))
    return table and add_unheaded_tiers(apply_template_roles(table, options.columns))


def _find_unnamed_table(source: SourceFile, options: ReadOptions) -> Table:
    table = read_headerless_table(source, options.sheet, _detect_quote(source))
    if not table.rows:
        raise _create_layout_error(source, table)
    if table.sheet:
        # Without a known heading, a column that reads as empty could have had any role.
        columns = range(len(table.headings))
        empty_columns = {c for c in columns if not any(table.get_cell(r, c) for r in table.rows)}
        check_formulas_cached(source, table.rows, empty_columns)
    return apply_template_roles(split_header(source, table, options), options.columns)


def _detect_quote(source: SourceFile) -> str:
    return '"' if workbook.is_workbook(source) else detect_quote(source.text)


def _has_columns(source: SourceFile, has_table_suffix: bool) -> bool:
    """Whether nearly all of the first lines have several cells, other than indentation."""
    table = read_headerless_table(source, None, _detect_quote(source), MAX_HEADER_SEARCH_ROWS)
    rows = list(dropwhile(lambda row: len(row.cells) < 2, table.rows))  # Titles and comments.
    rows = rows if len(rows) > len(table.rows) / 2 else table.rows
    counts = [len(row.cells) for row in rows if table.get_cell(row, 0) or has_table_suffix]
    has_equal_counts = meets_threshold((count == counts[-1] > 1 for count in counts), 0.8)
    if has_table_suffix or not has_equal_counts:
        return has_equal_counts
    # An id, a tab and a text are a line of a path list or of a list of codes.
    last_cell = table.get_cell(table.rows[-1], 1)
    is_list = table.delimiter == "\t" and counts[-1] == 2 and not last_cell[-1:].isdigit()
    return len(counts) > 0.8 * len(rows) and not is_list


def _has_many_columns(table: Table) -> bool:
    """Whether the lines have three or more fields, so that none of them can be one label."""
    rows = table.rows[:MAX_HEADER_SEARCH_ROWS]
    counts = [sum(bool(table.get_cell(row, i)) for i in range(len(row.cells))) for row in rows]
    is_rectangular = len({len(row.cells) for row in rows}) == 1
    return is_rectangular and meets_threshold(count > 2 for count in counts)


def _read_rows(
    source: SourceFile, table: Table, fixed_roles: Collection[str], editor: RowEditor | None = None
) -> TabularDocument | None:
    """Return the document of the only reading, or None if no reading explains the rows."""
    table = check_formulas(source, table) if table.sheet else table
    table = table if editor else remove_non_data_rows(table)
    annotation_rows = table.rows[:1] if has_annotation_row(table) else []
    table = replace(table, rows=table.rows[len(annotation_rows) :])
    table, path_syntax = refine_roles(table, detect_path_syntax)
    inference = RoleInference(table, fixed_roles, has_text_lines=editor is not None)
    documents: list[TabularDocument] = []
    for roles in inference.list_readings():
        reading = join_split_labels(source, replace(table, roles=roles))
        if table.sheet and roles != table.roles:
            reading = check_formulas(source, reading)
        if "path" in roles and not path_syntax:
            paths = reading.read_values("path", reading.rows)
            path_syntax = detect_path_syntax(paths, is_fallback=True)
        has_codes = "id" in roles and roles.keys().isdisjoint(_HIERARCHY_ROLES)
        parent_by_code = inference.get_code_parents(roles) if has_codes else {}
        document = create_document(source, reading, editor, path_syntax, parent_by_code)
        if document and not any(dict(document.taxonomy) == dict(d.taxonomy) for d in documents):
            documents.append(document)
    if documents[1:]:
        choices = ", or ".join(_format_options(document.table) for document in documents)
        raise source.make_error(f"the columns fit several hierarchies. Pass {choices}.")
    for document in documents:
        document.editor.skipped_rows = [*document.editor.skipped_rows, *annotation_rows]
        document.taxonomy.problems += tuple(_iter_unused_input(document, inference))
    return next(iter(documents), None)


def _iter_unused_input(document: TabularDocument, inference: RoleInference) -> Iterator[Problem]:
    """Yield a problem for each row, link and possible tier that the reading does not use."""
    table, source = document.table, document.source
    yield from document.iter_unused_input()
    if (column := inference.find_possible_tier(table.roles)) is not None:
        tiers = ",".join(map(table.get_column_name, sorted([*table.roles["tiers"], column])))
        message = (
            f"the column {table.get_column_name(column)!r} is not read. "
            f'If it is a tier, pass --column "tiers={tiers}"'
        )
        if not source.is_copy:
            logger.warning("%s: %s.", source.name, message)
        yield Problem("unused_column", "", message, table.header_line or None)


def _format_options(table: Table) -> str:
    assignments = (
        f"{role}={','.join(map(table.get_column_name, table.roles[role]))}"
        for role in ("id", "label", *_HIERARCHY_ROLES, "level")
        if role in table.roles
    )
    return " ".join(f"--column {shlex.quote(assignment)}" for assignment in assignments)


def _create_layout_error(source: SourceFile, table: Table) -> Exception:
    if table.rows and RoleInference(table, ()).has_unlabelled_links():
        return source.make_error(
            "the rows have ids and parents, but no column has distinct names. Add the names, "
            "or pass the column to use, as in --column label=1."
        )
    return create_missing_columns_error(source, ("label", "parents"), _MISSING_COLUMNS_HINT)


READER_BY_FORMAT: dict[str | None, Callable[[SourceFile, ReadOptions], TabularDocument | None]] = {
    None: read_tabular_document,
    "table": read_table,
    "text": read_text,
    "tree-numbers": read_tree_numbers,
}
