"""The statements of a concept in a table: one for each column that has no role."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from taxograft.formats.document import UnwritableError, group_by_key
from taxograft.formats.headings import list_heading_names, parse_heading
from taxograft.formats.statements import Property, Statement, StatementsById, StatementStore
from taxograft.formats.tabular.io.delimited import TableRow
from taxograft.formats.tabular.io.table import Table
from taxograft.formats.tabular.row_editor import RowChanges
from taxograft.formats.text.source import SourceFile

if TYPE_CHECKING:
    from taxograft.formats.tabular.base import TabularDocument


class ColumnStatementStore(StatementStore):
    """The key of a property is the index of its column."""

    def __init__(self, document: "TabularDocument") -> None:
        self._document, self._table = document, document.table
        label_headings = (self._table.headings[i] for i in self._table.roles.get("label", ()))
        language = parse_heading(next(label_headings, "")).language
        self.language = language.partition("-")[0] or self.language

    def list_properties(self) -> Iterator[Property]:
        document, table = self._document, self._table
        for role in ("definition", "references"):
            for column in table.roles.get(role, ())[:1]:
                yield Property(f"#{column}", role=role, is_single=role == "definition")
        computed_columns = {*document.derived_rules, *document.editor.list_formula_columns()}
        computed_columns.update(table.get_column_indices(table.roles))
        for column, heading in enumerate(table.headings):
            if heading and table.header_line and column not in computed_columns:
                values = [cell for row in table.rows if (cell := table.get_cell(row, column))]
                is_list = parse_heading(heading).role == "synonyms" or "|" in "".join(values)
                names = list_heading_names(heading)
                yield Property(f"#{column}", names, is_single=not is_list, values=values or [""])

    def list_statements(self, id: str, property: Property, language: str) -> Sequence[Statement]:
        rows = self._document.rows_by_id.get(id, ())
        cells = [self._table.get_cell(row, int(property.key[1:])) for row in rows]
        if not property.is_single:
            cells += [item.strip() for cell in cells for item in cell.split("|")]
        return [Statement(property, cell) for cell in cells if cell]

    def add_statements(self, statements: StatementsById) -> SourceFile:
        changes, document = RowChanges(), self._document
        for id, group in statements.items():
            if id not in document.rows_by_id:
                raise UnwritableError(id, "the concept has no row of its own to hold its details")
            row = document.rows_by_id[id][0]
            cells = {
                column: document.pipe_separator.join(
                    filter(None, [self._table.get_cell(row, column), *values])
                )
                for column, values in group_by_key(
                    (int(statement.property.key[1:]), statement.value) for statement in group
                ).items()
            }
            changes.update_row(row, cells)
        return document.editor.apply_changes(changes)


def read_translations(table: Table, rows: Sequence[TableRow]) -> list[tuple[tuple[str, str], ...]]:
    """Return each row's (language tag, name) pairs, from columns such as `label@fr`."""
    role_columns = table.get_column_indices(table.roles)
    languages_by_column = {
        column: heading.language.lower()
        for column, heading in enumerate(map(parse_heading, table.headings))
        if heading.language and heading.is_exact_name and column not in role_columns
    }
    if not languages_by_column:
        return [()] * len(rows)
    return [
        tuple(
            (language, name.strip())
            for column, language in languages_by_column.items()
            for name in table.get_cell(row, column).split("|")
            if name.strip()
        )
        for row in rows
    ]
