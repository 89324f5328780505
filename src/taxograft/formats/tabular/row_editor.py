"""Row-level changes to a table, and the editors that apply them to text files."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from taxograft.formats.document import collapse_whitespace
from taxograft.formats.tabular.io import delimited
from taxograft.formats.tabular.io.delimited import TableRow
from taxograft.formats.tabular.io.table import Table, stringify_cell
from taxograft.formats.text import edits
from taxograft.formats.text.edits import TextEdit
from taxograft.formats.text.source import SourceFile

Cells = dict[int, str]
"""Cell texts by column index."""


@dataclass(frozen=True)
class NewRow:
    cells: Cells
    anchor_row: TableRow
    """The existing row after which this one is inserted."""
    template_row: TableRow
    """The existing row whose formatting this one copies."""
    depth: int = 0
    """Rows with the same anchor are inserted deepest first, so that subtrees stay contiguous."""


@dataclass
class RowChanges:
    new_rows: list[NewRow] = field(default_factory=list)
    updates: dict[int, tuple[TableRow, Cells]] = field(default_factory=dict)
    """Each updated row with its new cells, by line number."""
    removed_rows: list[TableRow] = field(default_factory=list)
    new_headings: Cells = field(default_factory=dict)
    """The headings of the columns to append."""

    def update_row(self, row: TableRow, cells: Cells) -> None:
        self.updates[row.line] = row, self.get_updated_cells(row) | cells

    def get_updated_cells(self, row: TableRow) -> Cells:
        return self.updates[row.line][1] if row.line in self.updates else {}


class RowEditor(ABC):
    """Applies `RowChanges` to a file in one container format, such as CSV or XLSX."""

    suffixes: tuple[str, ...]
    supported_options: tuple[str, ...]
    inserts_at_anchor = True
    """Whether a new row follows its `anchor_row`. Otherwise it is appended to the table."""
    skipped_rows: Sequence[TableRow] = ()
    """The non-empty lines that the parser left out of the table."""

    def __init__(self, source: SourceFile, table: Table) -> None:
        self.source, self.table = source, table

    def list_formula_columns(self) -> Collection[int]:
        """Return the indices of the columns whose cells are mostly computed."""
        return ()

    @abstractmethod
    def apply_changes(self, changes: RowChanges) -> SourceFile: ...


class TextRowEditor(RowEditor):
    @abstractmethod
    def format_row(self, cells: Cells, template_row: TableRow) -> str: ...

    @abstractmethod
    def iter_cell_edits(self, row: TableRow, cells: Cells) -> Iterator[TextEdit]: ...

    def apply_changes(self, changes: RowChanges) -> SourceFile:
        return self.source.apply_edits(self.iter_edits(changes))

    def iter_edits(self, changes: RowChanges) -> Iterator[TextEdit]:
        for row, cells in changes.updates.values():
            yield from self.iter_cell_edits(row, cells)
        removed_lines = {
            row.line + i for row in changes.removed_rows for i in range(row.line_count)
        }
        first_kept_line = next(
            line for line in range(1, len(removed_lines) + 2) if line not in removed_lines
        )
        for new_row in sorted(changes.new_rows, key=lambda new_row: -new_row.depth):
            offset = self.get_row_span(new_row.anchor_row)[1]
            row_text = self.format_row(new_row.cells, new_row.template_row)
            if new_row.anchor_row.line < first_kept_line:  # No line remains above it.
                yield edits.insert_text(offset + 1, f"{row_text}\n")
            else:
                yield edits.insert_text(offset, f"\n{row_text}")
        for row in changes.removed_rows:
            start, end = self.get_row_span(row)
            yield (
                TextEdit(start, end + 1) if row.line < first_kept_line else TextEdit(start - 1, end)
            )

    def get_row_span(self, row: TableRow) -> tuple[int, int]:
        return self.source.get_line_span(row.line, row.line + row.line_count - 1)


class DelimitedRowEditor(TextRowEditor):
    supported_options = ("column",)

    def __init__(self, source: SourceFile, table: Table) -> None:
        super().__init__(source, table)
        self.suffixes = (".tsv",) if table.delimiter == "\t" else (".csv",)

    def apply_changes(self, changes: RowChanges) -> SourceFile:
        source = super().apply_changes(changes)
        if not self._uses_quoting and delimited.uses_quoting(source.text):
            # A reader would parse the new literal quotes as quoting, so they must be escaped.
            self._uses_quoting = True
            return super().apply_changes(changes)
        return source

    def iter_edits(self, changes: RowChanges) -> Iterator[TextEdit]:
        if changes.new_headings:  # Every row gets the new columns, so that all have equal length.
            empty_cells = dict.fromkeys(changes.new_headings, "")
            removed_lines = {row.line for row in changes.removed_rows}
            changes.update_row(TableRow(self.table.header_line, ()), changes.new_headings)
            for row in self.table.rows:
                if row.line not in removed_lines:
                    changes.update_row(row, empty_cells | changes.get_updated_cells(row))
            for new_row in changes.new_rows:
                new_row.cells.update(empty_cells | new_row.cells)
        return super().iter_edits(changes)

    def format_row(self, cells: Cells, template_row: TableRow) -> str:
        spans = self._find_cell_spans(template_row)
        template_cells = [self.source.text[start:end] for start, end in spans]
        template_cells += template_cells[-1:] * (max(cells) + 1 - len(template_cells))
        # In a dump whose separator is a bar between tabs, the bars are cells.
        cells = {column: "|" for column, cell in enumerate(template_cells) if cell == "|"} | cells
        return self.table.delimiter.join(
            self._format_cell(cells.get(column, ""), template_cell)
            for column, template_cell in enumerate(template_cells)
        )

    def iter_cell_edits(self, row: TableRow, cells: Cells) -> Iterator[TextEdit]:
        source_text, spans = self.source.text, self._find_cell_spans(row)
        for column, (start, end) in enumerate(spans):
            if column in cells:
                yield TextEdit(start, end, self._format_cell(cells[column], source_text[start:end]))
        for column in range(len(spans), max(cells, default=0) + 1):
            cell = self._format_cell(cells.get(column, ""), source_text[slice(*spans[0])])
            yield edits.insert_text(spans[-1][1], self.table.delimiter + cell)

    @cached_property
    def _uses_quoting(self) -> bool:
        is_tsv = self.table.delimiter == "\t" and self.table.quote == '"'
        return not is_tsv or delimited.uses_quoting(self.source.text)

    def _find_cell_spans(self, row: TableRow) -> list[tuple[int, int]]:
        unquoted_pattern = f"[^{re.escape(self.table.delimiter)}]*"
        quoted_pattern = r'(?: *"(?:[^"]|"")*+")?'
        if self.table.quote == "'":
            quoted_pattern = r"(?: *'(?:\\'|[^']|'')*+')?"
        pattern = re.compile(quoted_pattern * self._uses_quoting + unquoted_pattern)
        spans, (offset, end) = [], self.get_row_span(row)
        while offset <= end and (match := pattern.match(self.source.text, offset, end)):
            spans.append(match.span())
            offset = match.end() + 1
        return spans

    def _format_cell(self, value: str, template_cell: str) -> str:
        """Quote `value` if it requires quotes, or if `template_cell` has unnecessary quotes."""
        if not self._uses_quoting or self.table.looks_like_row(value):
            value = collapse_whitespace(value)
        value, template_cell = delimited.escape_formula(value), template_cell.strip()
        if self.table.quote == "'":
            if not template_cell.startswith("'") and re.fullmatch(r"\d*|NULL", value):
                return value
            if "\\'" in self.source.text:
                return "'" + re.sub(r"['\\]", r"\\\g<0>", value) + "'"
            return "'" + value.replace("'", "''") + "'"
        special_characters = {self.table.delimiter, '"', "\n"}
        needs_quotes = not special_characters.isdisjoint(value) or (
            template_cell.startswith('"') and special_characters.isdisjoint(template_cell[1:-1])
        )
        if self._uses_quoting and needs_quotes:
            return '"' + value.replace('"', '""') + '"'
        return value


def copy_cells(row: TableRow, overrides: Mapping[int, str]) -> Cells:
    values = (cell if isinstance(cell, str) else stringify_cell(cell) for cell in row.cells)
    return dict(enumerate(values)) | dict(overrides)
