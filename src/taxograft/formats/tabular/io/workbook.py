"""Read and write the rows of XLSX workbooks.

Every input is passed to `is_workbook`, so the XLSX and XML modules are imported lazily.
"""

import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, time, timedelta
from itertools import chain, islice
from numbers import Real
from typing import TYPE_CHECKING, Any, BinaryIO

from taxograft.errors import TaxograftError
from taxograft.formats.tabular.io.delimited import TableRow
from taxograft.formats.text.source import (
    DECOMPRESSION_LIMIT_MESSAGE,
    SourceFile,
    compute_max_decompressed_size,
)
from taxograft.taxonomy import normalize_label

if TYPE_CHECKING:
    from taxograft.formats.tabular.xlsx.inspection import Formulas

MAX_CELL_CHARACTERS = 32_767
_MAX_SHEET_CELLS = 100_000_000
_WIDTH_SAMPLE_ROWS = 200
_MAX_COLUMN_WIDTH = 50

_CELL_TAG = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,7})"[^>]*(?<!/)>')
_INVALID_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class UncachedFormula(str):
    """The value of a formula cell that has no cached value: an empty string with an address."""

    address: str


def is_workbook(source: SourceFile) -> bool:
    """Whether the data starts with the signature of ZIP (XLSX) or of OLE2 (XLS)."""
    return source.data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))


def read_sheets(
    source: SourceFile, sheet_name: str | None = None, *, skip_totals: bool = False
) -> Iterator[tuple[str, list[TableRow]]]:
    """Yield the name and rows of the sheet `sheet_name`, or by default of each visible sheet."""
    from xml.etree.ElementTree import ParseError

    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    from taxograft.formats.tabular.xlsx.inspection import find_totals_rows, read_formulas
    from taxograft.formats.tabular.xlsx.package import XlsxPackage

    try:
        _check_size(source)
        package = XlsxPackage(zipfile.ZipFile(io.BytesIO(source.data)))
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(source.data))
        name_by_key = {normalize_label(name): name for name in workbook.sheet_names}
        if sheet_name and normalize_label(sheet_name) not in name_by_key:
            choices = ", ".join(map(repr, name_by_key.values()))
            raise source.make_error(f"there is no sheet {sheet_name!r}. Choose from: {choices}.")
        for sheet in workbook.sheets_metadata:
            is_visible = sheet.visible == SheetVisibleEnum.Visible
            if sheet.name == name_by_key[normalize_label(sheet_name)] if sheet_name else is_visible:
                content = workbook.get_sheet_by_name(sheet.name, load_merged_cells=True)
                rows = content.to_python(skip_empty_area=False)
                # Reader version 1 read only cell values: no formulas, tables or totals rows.
                part_name = (
                    package.sheet_parts.get(sheet.name) if source.reader_version > 1 else None
                )
                formulas = read_formulas(package, part_name) if part_name else {}
                _mark_uncached_formulas(rows, formulas)
                totals_rows: set[int] = set()
                if skip_totals and part_name:
                    totals_rows = find_totals_rows(rows, formulas)
                    for table in package.read_tables(part_name):
                        _clear_cells(rows, table.totals_rows, table.area.columns)
                        totals_rows -= set(table.area.rows) if table.totals_row_count else set()
                # A vertically merged cell, such as a shared parent, applies to each of its rows.
                for (top, left), (bottom, _) in content.merged_cell_ranges:
                    for row in rows[top + 1 : bottom + 1]:
                        row[left : left + 1] = rows[top][left : left + 1]
                data_rows = [
                    TableRow(n, row) for n, row in enumerate(rows, 1) if n not in totals_rows
                ]
                yield sheet.name, data_rows
    except (
        CalamineError,
        zipfile.BadZipFile,
        zlib.error,
        RuntimeError,
        ParseError,
        ValueError,
    ) as error:
        message = f"the file is not a readable workbook ({error}). Save it as XLSX."
        raise source.make_error(message) from error


def write_sheet(
    rows: Iterable[Sequence[object]],
    file: BinaryIO,
    *,
    choices_by_column: Mapping[int, Sequence[str]] | None = None,
    collapsed_columns: Sequence[int] = (),
) -> None:
    """Write a workbook whose header is the first of `rows`. Strings never become formulas.

    The columns in `choices_by_column` get a drop-down list. `collapsed_columns` are adjacent, and
    form a group that is hidden until the user expands it. Column indices are 0-based.
    """
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Font
    from openpyxl.utils import get_column_letter
    from openpyxl.writer.excel import ExcelWriter

    from taxograft.formats.tabular.xlsx.package import escape_string

    remaining_rows = iter(rows)
    sample_rows = list(islice(remaining_rows, _WIDTH_SAMPLE_ROWS))
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet("Placements")
    sheet.freeze_panes = "C2"
    for column_number, values in enumerate(zip(*sample_rows, strict=True), 1):
        width = min(max(len(str(value or "")) for value in values) + 4, _MAX_COLUMN_WIDTH)
        sheet.column_dimensions[get_column_letter(column_number)].width = width
    _collapse_columns(sheet, collapsed_columns)

    def create_cell(value: object, is_header: bool) -> object:
        if value is None or value == "":
            return None
        if isinstance(value, Real | date | time | timedelta) and not getattr(value, "tzinfo", None):
            return value
        text = escape_string(_INVALID_XML_CHARACTER.sub("\ufffd", str(value)))
        if len(text) > MAX_CELL_CHARACTERS:
            raise TaxograftError(
                f"A workbook's cell cannot hold more than {MAX_CELL_CHARACTERS:,} characters. "
                "Write CSV instead."
            )
        if not is_header and not text.startswith(("=", "+", "-", "@", "#")):
            return text
        cell = WriteOnlyCell(sheet, text)
        # `quotePrefix` keeps the text from becoming a formula even when the cell is edited.
        cell.data_type, cell.quotePrefix = "s", True
        if is_header:
            cell.font = Font(bold=True)
        return cell

    try:
        for row_number, row in enumerate(chain(sample_rows, remaining_rows), 1):
            sheet.append([create_cell(value, row_number == 1) for value in row])
        sheet.auto_filter.ref = f"A1:{get_column_letter(len(sample_rows[0]))}{row_number}"
        for column, choices in (choices_by_column or {}).items():
            _add_drop_down(sheet, column, row_number, choices)
        sheet.close()
        # `Workbook.save` would leave its archive open after an error.
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            ExcelWriter(workbook, archive).save()
    except BaseException:
        _discard_sheet(sheet)
        raise


def _collapse_columns(sheet: Any, columns: Sequence[int]) -> None:
    from openpyxl.utils import get_column_letter

    for column in columns:
        dimension = sheet.column_dimensions[get_column_letter(column + 1)]
        dimension.outlineLevel, dimension.hidden = 1, True
    if columns:
        # The column after a group holds its button and its state.
        sheet.column_dimensions[get_column_letter(columns[-1] + 2)].collapsed = True
        sheet.sheet_format.outlineLevelCol = 1


def _add_drop_down(sheet: Any, column: int, last_row: int, choices: Sequence[str]) -> None:
    """Offer `choices` below the header. Other values can still be typed."""
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    letter = get_column_letter(column + 1)
    sheet.data_validations.append(
        DataValidation(
            type="list",
            formula1=f'"{",".join(choices)}"',
            allow_blank=True,
            sqref=f"{letter}2:{letter}{max(last_row, 2)}",
        )
    )


def _discard_sheet(sheet: Any) -> None:
    """Close a write-only sheet's streams and delete its temporary file, ignoring errors.

    Streams that stay open are flushed during garbage collection, which on a full disk prints a
    second traceback. The public `close` stops at its first error, so it cannot be used here.
    """
    with suppress(Exception):
        sheet._rows.close()
    with suppress(Exception):
        sheet._writer.close()
    with suppress(Exception):
        sheet._writer.cleanup()


def _mark_uncached_formulas(rows: list[list[Any]], formulas: "Formulas") -> None:
    from taxograft.formats.tabular.xlsx.references import format_address

    coordinates = [
        (row, column)
        for row, row_formulas in formulas.items()
        for column, formula in row_formulas.items()
        if formula.cached_value is None
    ]
    if not coordinates:
        return
    # Calamine omits trailing rows and columns that have no values.
    column_count = max(*(column + 1 for _, column in coordinates), len(rows[0]) if rows else 0)
    rows += ([] for _ in range(max(coordinates)[0] - len(rows)))
    for values in rows:
        values += [""] * (column_count - len(values))
    for row, column in coordinates:
        value = rows[row - 1][column] = UncachedFormula()
        value.address = format_address(row, column)


def _clear_cells(rows: list[list[Any]], row_numbers: range, columns: range) -> None:
    for values in rows[row_numbers.start - 1 : row_numbers.stop - 1]:
        values[:] = ["" if column in columns else value for column, value in enumerate(values)]


def _check_size(source: SourceFile) -> None:
    """Reject a workbook that would exhaust memory: Calamine allocates every cell up to the last."""
    from taxograft.formats.tabular.xlsx.references import parse_column

    with zipfile.ZipFile(io.BytesIO(source.data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > compute_max_decompressed_size(
            len(source.data)
        ):
            raise source.make_error(DECOMPRESSION_LIMIT_MESSAGE)
        for name in archive.namelist():
            if "/worksheets/" in name and (cells := _CELL_TAG.findall(archive.read(name))):
                last_column = max({column for column, _ in cells}, key=lambda c: (len(c), c))
                column_count = parse_column(last_column.decode()) + 1
                if column_count * max(int(row) for _, row in cells) > _MAX_SHEET_CELLS:
                    raise source.make_error(
                        f"a sheet spans more than {_MAX_SHEET_CELLS:,} cells. "
                        "Delete the stray cells far from the table."
                    )
