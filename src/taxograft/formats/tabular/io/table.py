"""Locate the header and the rows of a table in a CSV, TSV or XLSX file."""

import logging
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, islice
from typing import NamedTuple, TypeAlias

from taxograft.errors import InputError
from taxograft.formats.tabular.io import columns, delimited, workbook
from taxograft.formats.tabular.io.cells import is_flat_list
from taxograft.formats.tabular.io.cells import stringify_cell as stringify_cell
from taxograft.formats.tabular.io.delimited import TableRow
from taxograft.formats.text.source import SourceFile

logger = logging.getLogger(__name__)

MAX_HEADER_SEARCH_ROWS = 30
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".xlsx")
_MAX_REPORTED_CELLS = 10
_SINGLE_VALUE_ROLES = ("id", "label", "definition", "action")

ColumnsByRole: TypeAlias = dict[str, list[int]]


class _TableLayout(NamedTuple):
    """The non-empty rows of one sheet, or of the text as parsed with one delimiter."""

    sheet: str
    delimiter: str
    leading_rows: list[TableRow]
    """The rows that are searched for a header."""
    remaining_rows: Iterator[TableRow]


def split_cells(*cells: object) -> tuple[str, ...]:
    items: list[object] = []
    for cell in cells:
        if isinstance(cell, str):
            items += cell.replace("\n", "|").split("|")
        else:  # A data frame's cell can contain a list.
            items += cell if isinstance(cell, Iterable) else [cell]
    return tuple(filter(None, map(stringify_cell, items)))


@dataclass(frozen=True)
class Table:
    """The data rows of a file, with access to their cells by column role."""

    headings: list[str]
    roles: ColumnsByRole
    rows: list[TableRow]
    header_line: int = 0
    """The line number of the header, or 0 if there is none."""
    sheet: str = ""
    delimiter: str = ""
    quote: str = '"'

    def get_column_name(self, column: int) -> str:
        """Return the heading, or else the 1-based number, as `--column` accepts it."""
        return self.headings[column] or str(column + 1)

    def get_cell(self, row: TableRow, column: int) -> str:
        return stringify_cell(row.cells[column]) if column < len(row.cells) else ""

    def get_value(self, row: TableRow, role: str) -> str:
        """Return the text of the row's cell for `role`, or "" if no column has that role."""
        return (
            "".join(map(stringify_cell, self._get_raw_cells(row, role)))
            if role in self.roles
            else ""
        )

    def get_list(self, row: TableRow, role: str) -> tuple[str, ...]:
        """Return the items of a list that is separated by "|", by line breaks or into columns."""
        return split_cells(*self._get_raw_cells(row, role))

    def read_values(self, role: str, rows: Sequence[TableRow]) -> list[str]:
        """Return the result of `get_value` for each of `rows`."""
        text_columns = [
            list(map(stringify_cell, cells)) for cells in self._read_raw_columns(role, rows)
        ]
        return list(map("".join, zip(*text_columns, strict=True))) or [""] * len(rows)

    def read_lists(self, role: str, rows: Sequence[TableRow]) -> list[tuple[str, ...]]:
        """Return the result of `get_list` for each of `rows`. Equal cells share one tuple."""
        if not (raw_columns := self._read_raw_columns(role, rows)):
            return [()] * len(rows)
        return list(map(lru_cache(None, typed=True)(split_cells), *raw_columns))

    def parse_level(self, row: TableRow) -> int | None:
        match = re.fullmatch(r"(\d{1,4})(?:\.0*)?", self.get_value(row, "level"))
        return int(match[1]) if match else None

    def find_row_error(self, row: TableRow) -> str:
        """Return the reason why the row is malformed, or "" if it is valid."""
        if row.error:
            return row.error
        if len(row.cells) > len(self.headings) and any(
            map(stringify_cell, row.cells[len(self.headings) :])
        ):
            return "the row has more cells than the header; quote a cell that holds the separator"
        if self.delimiter and row.line_count == 1:
            return ""
        if not (self.delimiter or self.sheet):
            return self._find_value_error(row)
        if self.sheet and (
            message := describe_uncached_formulas([row], self.get_column_indices(self.roles))
        ):
            return message
        for cell in (*self._get_raw_cells(row, "id"), *self._get_raw_cells(row, "label")):
            if isinstance(cell, str) and "\n" in cell and self.looks_like_row(cell):
                return 'a quote (") is not closed, so its cell includes the following rows'
        return ""

    def get_column_indices(self, roles: Iterable[str]) -> list[int]:
        return [column for role in roles for column in self.roles.get(role, ())]

    def looks_like_row(self, cell: str) -> bool:
        """Whether `cell` contains as many delimiters as a whole row does."""
        return max(map(cell.count, delimited.DELIMITERS)) >= max(len(self.headings) - 1, 2)

    def _find_value_error(self, row: TableRow) -> str:
        """Check the cells of a record or a data frame, which can hold any Python value."""
        for role in self.roles:
            for cell in self._get_raw_cells(row, role):
                if isinstance(cell, list | dict | bytes):
                    is_single = role in _SINGLE_VALUE_ROLES
                    if not is_flat_list(cell) or (is_single and len(cell) > 1):
                        expected = "text" if is_single else "text or a list of texts"
                        return f"the {role} must be {expected}, not {repr(cell)[:60]}"
        return ""

    def _get_raw_cells(self, row: TableRow, role: str) -> list[object]:
        return [row.cells[i] for i in self.roles.get(role, ()) if i < len(row.cells)]

    def _read_raw_columns(self, role: str, rows: Sequence[TableRow]) -> list[list[object]]:
        return [
            [row.cells[column] if column < len(row.cells) else "" for row in rows]
            for column in self.roles.get(role, ())
        ]


def describe_uncached_formulas(
    rows: Iterable[TableRow], column_indices: Collection[int] | None = None
) -> str:
    """Return a message that names the formula cells without a cached value, or "" if none exist."""
    addresses = [
        cell.address
        for row in rows
        for column, cell in enumerate(row.cells)
        if isinstance(cell, workbook.UncachedFormula)
        and (column_indices is None or column in column_indices)
    ]
    if not addresses:
        return ""
    names = ", ".join(addresses[:_MAX_REPORTED_CELLS])
    if addresses[_MAX_REPORTED_CELLS:]:
        names += f" and {len(addresses) - _MAX_REPORTED_CELLS:,} more cells"
    subject = f"{names} are formulas" if addresses[1:] else f"{names} is a formula"
    return f"{subject} with no saved value. Recalculate and save the workbook in a spreadsheet"


def check_formulas_cached(
    source: SourceFile, rows: Iterable[TableRow], column_indices: Collection[int] | None = None
) -> None:
    """Raise InputError if one of the selected cells is a formula without a cached value."""
    for index, row in enumerate(rows := list(rows)):
        if describe_uncached_formulas([row], column_indices):
            raise source.make_error(
                f"{describe_uncached_formulas(rows[index:], column_indices)}.", row.line
            )


def find_table(source: SourceFile, required_roles: Sequence[str]) -> Table | None:
    """Return the table whose header has the most roles, including all of `required_roles`."""

    def assign_roles(headings: Sequence[str]) -> ColumnsByRole:
        roles = columns.detect_roles(headings)
        return roles if roles.keys() >= set(required_roles) else {}

    return find_header(source, assign_roles)


def find_header(
    source: SourceFile,
    assign_roles: Callable[[Sequence[str]], ColumnsByRole],
    sheet: str | None = None,
    quote: str = '"',
) -> Table | None:
    """Return the table whose header is the row for which `assign_roles` returns the most roles."""
    layouts, candidates = list(_iter_layouts(source, sheet, quote)), []
    for layout in layouts:
        for header_index, row in enumerate(layout.leading_rows):
            headings = [stringify_cell(cell) for cell in row.cells]
            roles = assign_roles(headings)
            is_unambiguous = len(roles) > 1 or len(roles.get("tiers", ())) > 1
            if roles and (
                is_unambiguous or _is_single_role_header(layout.leading_rows, header_index)
            ):
                table = Table(headings, roles, [], row.line, layout.sheet, layout.delimiter, quote)
                candidates.append((layout, header_index, table))
    if not candidates:
        return None
    # A single heading matches under every delimiter. The tie goes to the suffix's default.
    layout, header_index, table = max(candidates, key=lambda candidate: len(candidate[-1].roles))
    check_unique_roles(source.name, table)
    _warn_if_multiple_sheets(source, table.sheet, layouts)
    if header_index and not source.is_copy:
        logger.info(
            "%s: skipped the rows above the header on line %d.", source.name, table.header_line
        )
    header = layout.leading_rows[header_index]
    # Concatenated files repeat their header. In a single column, such a row could be a term.
    repeated_header = header.cells if len(table.headings) > 1 else None
    rows = (
        row
        for row in (*layout.leading_rows[header_index + 1 :], *layout.remaining_rows)
        if row.cells != repeated_header
    )
    if table.sheet:
        check_formulas_cached(source, [header])
        role_columns = table.get_column_indices(table.roles)
        rows = (
            row
            for row in rows
            if any(map(stringify_cell, row.cells))
            or describe_uncached_formulas([row], role_columns)
        )
    table.rows.extend(rows)
    return table


def check_unique_roles(source_name: str, table: Table) -> None:
    for role, column_indices in table.roles.items():
        if len(column_indices) > 1 and role not in columns.MULTI_COLUMN_ROLES:
            names = " and ".join(repr(table.headings[column]) for column in column_indices)
            message = f"{names} are each a {role} column. Rename all but one."
            raise InputError(source_name, message, table.header_line or None)


def read_headerless_table(
    source: SourceFile, sheet: str | None = None, quote: str = '"', max_rows: int | None = None
) -> Table:
    """Return all rows as data, from the sheet or delimiter with the highest `_score_layout`."""
    layouts = [layout for layout in _iter_layouts(source, sheet, quote) if layout.leading_rows]
    if not layouts:
        return Table([], {}, [])
    best_layout = max(layouts, key=partial(_score_layout, source))
    _warn_if_multiple_sheets(source, best_layout.sheet, layouts)
    rows = list(islice(chain(best_layout.leading_rows, best_layout.remaining_rows), max_rows))
    column_count = max(len(row.cells) for row in rows)
    return Table([""] * column_count, {}, rows, 0, best_layout.sheet, best_layout.delimiter, quote)


def create_missing_columns_error(
    source: SourceFile, required_roles: Sequence[str], hint: str
) -> Exception:
    """Return the error for a source in which `find_table` found no table. It ends with `hint`."""
    rows = read_headerless_table(source).rows[:MAX_HEADER_SEARCH_ROWS]
    if not rows:
        return source.make_error(f"the file has no rows. {hint}")
    # Formulas without a cached value may be the missing headings or values.
    if message := describe_uncached_formulas(rows):
        hint = f"{hint} Also, {message}."
    header = max(
        rows,
        key=lambda row: len(columns.detect_roles([stringify_cell(cell) for cell in row.cells])),
    )
    headings = [stringify_cell(cell) for cell in header.cells]
    missing_roles = [role for role in required_roles if role not in columns.detect_roles(headings)]
    expected = " or ".join(map(repr, missing_roles or required_roles))
    actual = ", ".join(repr(heading[:30]) for heading in headings[:12] if heading)
    return source.make_error(f"there is no column {expected} among {actual}. {hint}", header.line)


def _is_single_role_header(rows: list[TableRow], index: int) -> bool:
    """Whether a row with one known heading is the header, not a term such as "title"."""
    *previous_rows, headings = (
        [stringify_cell(cell) for cell in row.cells if stringify_cell(cell)]
        for row in rows[: index + 1]
    )
    if len(headings) > 1 or not previous_rows:
        return all(len(cells) < len(headings) for cells in previous_rows)
    follows_title = index == 1 or rows[index].line > rows[index - 1].line + 1
    return follows_title and headings[0].casefold() == "label"


def _warn_if_multiple_sheets(source: SourceFile, sheet: str, layouts: list[_TableLayout]) -> None:
    if len({layout.sheet for layout in layouts if layout.leading_rows}) > 1 and not source.is_copy:
        logger.warning("%s has several sheets; reading only %r.", source.name, sheet)


def _score_layout(source: SourceFile, layout: _TableLayout) -> int:
    """Count the lines of the leading rows. Those of a row with several cells count twice."""
    return sum(
        (1 + (len(row.cells) > 1)) * (row.line_count if source.reader_version > 2 else 1)
        for row in layout.leading_rows
    )


def _iter_layouts(source: SourceFile, sheet: str | None, quote: str) -> Iterator[_TableLayout]:
    """Yield a layout for `sheet` or each visible sheet, or for each delimiter of a text file."""
    candidates: Iterable[tuple[str, str, Iterable[TableRow]]]
    if workbook.is_workbook(source):
        sheets = workbook.read_sheets(source, sheet, skip_totals=True)
        candidates = ((sheet_name, "", rows) for sheet_name, rows in sheets)
    else:
        default_delimiter = "," if source.suffix == ".csv" else "\t"
        candidates = (
            ("", delimiter, delimited.read_rows(source.text, delimiter, source.uses_quoting, quote))
            for delimiter in dict.fromkeys(default_delimiter + delimited.DELIMITERS)
        )
    for sheet_name, delimiter, rows in candidates:
        non_empty_rows = (
            row
            for row in rows
            if any(map(stringify_cell, row.cells)) or describe_uncached_formulas([row])
        )
        leading_rows = list(islice(non_empty_rows, MAX_HEADER_SEARCH_ROWS))
        yield _TableLayout(sheet_name, delimiter, leading_rows, non_empty_rows)
