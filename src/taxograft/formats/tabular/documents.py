"""Create the document for a table whose roles are known. Rare layouts are imported on demand."""

from collections.abc import Mapping
from dataclasses import replace

from taxograft.formats.tabular.base import TabularDocument
from taxograft.formats.tabular.code_table import CodeTableDocument
from taxograft.formats.tabular.io.table import (
    Table,
    check_formulas_cached,
    describe_uncached_formulas,
)
from taxograft.formats.tabular.parents import ParentColumnDocument
from taxograft.formats.tabular.path_syntax import PathSyntax
from taxograft.formats.tabular.row_editor import DelimitedRowEditor, RowEditor
from taxograft.formats.text.source import SourceFile


def create_document(
    source: SourceFile,
    table: Table,
    editor: RowEditor | None,
    path_syntax: PathSyntax | None,
    parent_by_code: Mapping[str, str | None],
) -> TabularDocument | None:
    """Return the document that fits the table's roles, or None if they encode no hierarchy."""
    if table.sheet:
        from taxograft.formats.tabular.sheet import SheetRowEditor

        editor = SheetRowEditor(source, table)
    editor, roles = editor or DelimitedRowEditor(source, table), table.roles.keys()
    if roles.isdisjoint(["tiers", "path"]):
        if "label" not in roles:
            return None
        if "parents" in roles:
            return ParentColumnDocument(editor, table)
        if "children" in roles:
            from taxograft.formats.tabular.children import ChildColumnDocument

            return ChildColumnDocument(editor, table)
        if "notation" in roles:
            from taxograft.formats.tabular.notations import NotationDocument

            return NotationDocument(editor, table)
        if parent_by_code:
            return CodeTableDocument(editor, table, parent_by_code)
        if "level" not in roles:
            return None
    from taxograft.formats.tabular.paths import PathTableDocument

    return PathTableDocument(editor, table, path_syntax or PathSyntax())


def check_formulas(source: SourceFile, table: Table) -> Table:
    """Reject uncached formulas that affect the taxonomy, and return the table without the rest."""
    roles, optional_roles = table.roles, {"parent name", "references", "contributor"}
    if roles.keys() >= {"label", "parents"}:
        optional_roles |= {"tiers", "tier ids", "path"}
    if roles.keys() & {"parents", "children", "tiers", "path", "id", "notation"}:
        optional_roles.add("level")
    check_formulas_cached(
        source, table.rows, table.get_column_indices(roles.keys() - optional_roles)
    )
    if not describe_uncached_formulas(table.rows, table.get_column_indices(optional_roles)):
        return table
    # `cell or ""` replaces each UncachedFormula with a plain empty string.
    rows = [
        row._replace(cells=[cell or "" if isinstance(cell, str) else cell for cell in row.cells])
        for row in table.rows
    ]
    return replace(table, rows=rows)
