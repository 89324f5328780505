"""Apply row changes to an XLSX sheet. New rows follow the data, above any totals or notes."""

import io
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

from taxograft.formats.document import UnwritableError
from taxograft.formats.tabular.io.delimited import TableRow
from taxograft.formats.tabular.io.table import Table, stringify_cell
from taxograft.formats.tabular.row_editor import Cells, RowChanges, RowEditor
from taxograft.formats.tabular.xlsx.cells import CellContent, CellWriter
from taxograft.formats.tabular.xlsx.dependents import check_insertion
from taxograft.formats.tabular.xlsx.editor import WorkbookEditor
from taxograft.formats.tabular.xlsx.fill import ColumnFormulas, FormulaTemplate
from taxograft.formats.tabular.xlsx.insertion import RowInsertion, UnsafeEditError
from taxograft.formats.tabular.xlsx.package import XlsxPackage
from taxograft.formats.tabular.xlsx.parts import XmlPart
from taxograft.formats.tabular.xlsx.references import parse_area
from taxograft.formats.text.edits import TextEdit
from taxograft.formats.text.source import SourceFile


class SheetRowEditor(RowEditor):
    suffixes = (".xlsx",)
    supported_options = ("column", "sheet")
    inserts_at_anchor = False

    def list_formula_columns(self) -> Collection[int]:
        with zipfile.ZipFile(io.BytesIO(self.source.data)) as archive:
            if not (name := XlsxPackage(archive).sheet_parts.get(self.table.sheet)):
                return ()
            cells = XmlPart(self.source.name, archive.read(name)).formulas
        lines = {row.line for row in self.table.rows}
        counts = Counter(column for line, column in cells if line in lines)
        return [column for column, count in counts.items() if 2 * count >= len(lines)]

    def apply_changes(self, changes: RowChanges) -> SourceFile:
        with zipfile.ZipFile(io.BytesIO(self.source.data)) as archive:
            package = XlsxPackage(archive)
            if self.table.sheet not in package.sheet_parts:
                raise self.source.make_error("only XLSX workbooks can be written. Save it as XLSX.")
            try:
                data = _SheetEdit(self.source.name, package, self.table).apply_changes(changes)
            except UnsafeEditError as error:
                reason = f"sheet {self.table.sheet!r} cannot be edited: {error}"
                raise UnwritableError("", f"{reason}. Use --export table") from error
        return SourceFile(self.source.name, data, known_encoding="utf-8", is_copy=True)


class _SheetEdit:
    def __init__(self, source_name: str, package: XlsxPackage, table: Table) -> None:
        self._package, self._table = package, table
        self._editor = WorkbookEditor(source_name, package)
        self._sheet_part = package.sheet_parts[table.sheet]
        self._role_columns = set(table.get_column_indices(table.roles))
        self._other_tables = package.read_tables(self._sheet_part)
        self._excel_table = None
        for candidate in self._other_tables:
            area = candidate.area
            if table.rows[0].line in area.rows and not self._role_columns.isdisjoint(area.columns):
                self._excel_table = candidate
                self._other_tables.remove(candidate)
                break

    def apply_changes(self, changes: RowChanges) -> bytes:
        editor, excel_table = self._editor, self._excel_table
        insertion = self._plan_insertion(len(changes.new_rows))
        if changes.new_rows:
            check_insertion(self._sheet, self._other_tables, insertion)
            editor.insert_rows(self._sheet_part, insertion)
        for row in changes.removed_rows:
            changes.update_row(row, dict.fromkeys(insertion.data_columns, ""))
        if changes.new_headings:
            changes.update_row(TableRow(self._table.header_line, ()), changes.new_headings)
        if excel_table and excel_table.area.columns.stop == len(self._table.headings):
            for heading in changes.new_headings.values():
                editor.add_table_column(excel_table.part_name, heading)
        written_cells = (
            *(new_row.cells for new_row in changes.new_rows),
            *(cells for _, cells in changes.updates.values()),
        )
        last_column = max((column for cells in written_cells for column in cells), default=0)
        dimension_edits = _extend_dimension(
            self._sheet, insertion.last_row + len(changes.new_rows), last_column
        )
        editor.edit_part(
            self._sheet_part, [*self._write_rows(changes, insertion), *dimension_edits]
        )
        if editor.has_formulas():
            editor.request_recalculation()
        return editor.build_archive()

    def _write_rows(self, changes: RowChanges, insertion: RowInsertion) -> Iterator[TextEdit]:
        sheet, excel_table = self._sheet, self._excel_table
        table_part = self._editor.get_part(excel_table.part_name) if excel_table else None
        formulas = ColumnFormulas(sheet, table_part, {row.line for row in self._data_rows})
        writer, removed_lines = CellWriter(sheet), {row.line for row in changes.removed_rows}
        for row, cells in changes.updates.values():
            row_number, contents = insertion.shift_row(row.line), {}
            for column, value in cells.items():
                formula = (
                    None if row.line in removed_lines else formulas.get_template(row_number, column)
                )
                contents[column] = self._create_content(row, column, value, formula)
            yield from writer.write_row(row_number, contents, row_number)
        for row_number, new_row in enumerate(changes.new_rows, insertion.last_row + 1):
            template_row_number, contents = insertion.shift_row(new_row.template_row.line), {}
            cells = self._complete_cells(new_row.cells)
            for column in {*cells, *insertion.data_columns}:
                is_data = column in insertion.data_columns
                # A copied row includes the cells beside the data, which are not part of it.
                if is_data or column >= len(self._table.headings):
                    formula = (
                        formulas.select_template(template_row_number, column) if is_data else None
                    )
                    contents[column] = self._create_content(
                        new_row.template_row, column, cells.get(column), formula
                    )
            yield from writer.write_row(row_number, contents, template_row_number)

    def _complete_cells(self, cells: Cells) -> Cells:
        """Default the role columns to "": they are read back, so formulas need a cached value."""
        return dict.fromkeys(self._role_columns, "") | cells

    def _create_content(
        self,
        template_row: TableRow,
        column: int,
        value: str | None,
        formula: FormulaTemplate | None,
    ) -> CellContent:
        """Return a cell's content, with `formula` only if its result cannot contradict `value`."""
        is_numeric = column < len(template_row.cells) and isinstance(
            template_row.cells[column], float | int
        )
        if formula and value is not None:
            roles = self._table.roles
            detail_roles = ("synonyms", "definition", "references", "contributor")
            is_detail = any(column in roles.get(role, ()) for role in detail_roles)
            requires_constant = column in self._key_columns or (is_detail and value)
            # A reference such as =B2 points to one particular parent.
            if requires_constant or (value and not formula.row_offsets <= {0}):
                formula = None
        return CellContent(value, is_numeric, formula)

    @cached_property
    def _key_columns(self) -> set[int]:
        """The columns that identify a concept and its parents."""
        roles, key_roles = self._table.roles, ["id", "label", "parents", "children"]
        if "label" not in roles or roles.keys().isdisjoint(["parents", "children"]):
            key_roles += ["path", "tiers", "tier ids"]
            key_roles += ["level"] if roles.keys().isdisjoint(["path", "tiers", "id"]) else []
        return {column for role in key_roles for column in roles.get(role, ())}

    @cached_property
    def _data_rows(self) -> Sequence[TableRow]:
        """The rows up to the last concept, excluding notes and rows outside the Excel table."""
        rows, excel_table = self._table.rows, self._excel_table
        if excel_table:
            rows = [row for row in rows if row.line in excel_table.area.rows]
        columns, row_count = sorted(self._role_columns), len(rows)
        label_columns = self._table.roles.get("label", ())
        for index in range(len(rows) - 1, 0, -1):
            filled_columns = [
                column for column in columns if self._table.get_cell(rows[index], column)
            ]
            if not filled_columns or (
                filled_columns == columns[:1] and label_columns and filled_columns != label_columns
            ):
                row_count = index
            elif filled_columns != columns[:1] or len(columns) == 1:
                break
            elif rows[index].line > rows[index - 1].line + 1:  # It follows an empty row or a total.
                row_count = index
        return rows[:row_count]

    def _find_data_columns(self) -> range:
        """Return the columns with a role, and those next to them up to an empty column."""
        table, excel_table = self._table, self._excel_table
        columns = {*self._role_columns, *(excel_table.area.columns if excel_table else ())}
        used_columns = {column for column, heading in enumerate(table.headings) if heading}
        used_columns |= {
            column for column, cell in enumerate(self._data_rows[-1].cells) if stringify_cell(cell)
        }
        used_columns |= {
            column for row, column in self._sheet.formulas if row == self._data_rows[-1].line
        }
        for other_table in self._other_tables:
            if (
                other_table.area.rows.start <= self._data_rows[-1].line
                and table.header_line < other_table.area.rows.stop
            ):
                used_columns -= set(other_table.area.columns)
        start, stop = min(columns), max(columns) + 1
        while start - 1 in used_columns:
            start -= 1
        while stop in used_columns:
            stop += 1
        return range(start, stop)

    @property
    def _sheet(self) -> XmlPart:
        return self._editor.get_part(self._sheet_part)

    def _plan_insertion(self, row_count: int) -> RowInsertion:
        rows = range(self._data_rows[0].line, self._data_rows[-1].line + 1)
        columns, sheet = self._find_data_columns(), self._sheet
        is_occupied = (
            bool(self._excel_table and self._excel_table.totals_row_count)
            or any(
                a.rows.start >= rows.stop and a.overlaps_columns(columns)
                for a in sheet.merged_areas
            )
            or any(
                cell.children and column in columns
                for row_number, row in sheet.rows.items()
                if row_number >= rows.stop
                for column, cell in sheet.index_cells(row).items()
            )
        )
        sheet_names = list(self._package.sheet_parts)
        return RowInsertion(self._table.sheet, sheet_names, rows, columns, row_count, is_occupied)


def _extend_dimension(sheet: XmlPart, row: int, column: int) -> Iterator[TextEdit]:
    for element in sheet.root.find_children("dimension"):
        if area := parse_area(element.get("ref")):
            end = area.end._replace(
                row=max(area.rows[-1], row), column=max(area.columns[-1], column)
            )
            yield sheet.set_attribute(element, "ref", str(area._replace(end=end)))
