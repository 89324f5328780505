"""Update cell references for rows that are inserted below a block of data."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from taxograft.formats.tabular.xlsx.references import (
    MAX_ROW_NUMBER,
    AreaCorner,
    CellArea,
    find_references,
    parse_area,
    replace_references,
)

_INDIRECT = re.compile(r"\bINDIRECT\(", re.I)
_STRING = re.compile(r'"((?:[^"]|"")*+)"')


class UnsafeEditError(Exception):
    """The edit would corrupt the workbook or change its results. The argument is the reason."""


@dataclass(frozen=True)
class RowInsertion:
    sheet_name: str
    sheet_names: Sequence[str]
    data_rows: range
    data_columns: range
    row_count: int
    shifts_rows: bool
    """Whether the rows below the data move down. Otherwise the new rows use empty cells."""

    @property
    def last_row(self) -> int:
        return self.data_rows[-1]

    def shift_row(self, row: int) -> int:
        is_shifted = self.shifts_rows and row > self.last_row
        return min(row + self.row_count, MAX_ROW_NUMBER) if is_shifted else row

    def shift_area(self, area: CellArea) -> CellArea:
        return area._replace(start=self._shift_corner(area.start), end=self._shift_corner(area.end))

    def extend_area(self, area: CellArea) -> CellArea:
        """Shift the area, and add the new rows to it if it includes the last row of data."""
        shifted, new_end = self.shift_area(area), self.last_row + self.row_count
        is_adjacent = self.last_row in area.rows and area.overlaps_columns(self.data_columns)
        if is_adjacent and new_end not in shifted.rows:
            return shifted._replace(end=shifted.end._replace(row=new_end))
        return shifted

    def update_area(self, area: CellArea) -> CellArea:
        """Shift the area, and add the new rows to it if it is a range over all rows of data."""
        covers_data = area.is_range and self.data_rows.start in area.rows
        return self.extend_area(area) if covers_data else self.shift_area(area)

    def splits_area(self, area: CellArea) -> bool:
        return self.last_row in area.rows and self.last_row + 1 in area.rows

    def update_formula(self, formula: str, is_local: bool, is_in_data: bool = False) -> str:
        """Return `formula` with its references updated.

        `is_local` is true if it is on the edited sheet, and `is_in_data` if it is in a data row.
        """

        def update_reference(sheet_name: str, area: CellArea) -> CellArea:
            if ":" in sheet_name:
                self._check_3d_reference(formula, sheet_name, area)
            if not self._is_edited_sheet(sheet_name, is_local):
                return area
            if is_in_data and not area.end.is_row_absolute:  # A running total keeps its end.
                return self.shift_area(area)
            if is_in_data and area.is_range and not area.start.is_row_absolute:
                return self.extend_area(area)
            return self.update_area(area)

        if _INDIRECT.search(formula):
            self._check_indirect_references(formula, is_local)
        return replace_references(formula, update_reference)

    def _shift_corner(self, corner: AreaCorner) -> AreaCorner:
        return corner._replace(row=corner.row and self.shift_row(corner.row))

    def _is_edited_sheet(self, sheet_name: str, is_local: bool) -> bool:
        return sheet_name.casefold() == self.sheet_name.casefold() if sheet_name else is_local

    def _check_3d_reference(self, formula: str, sheet_range: str, area: CellArea) -> None:
        names = [name.casefold() for name in self.sheet_names]
        indices = [names.index(name) for name in sheet_range.casefold().split(":") if name in names]
        index = names.index(self.sheet_name.casefold())
        if indices[1:] and min(indices) <= index <= max(indices) and self.shift_area(area) != area:
            raise UnsafeEditError(
                f"the formula ={formula} refers to the same rows of several sheets, "
                f"and those of {self.sheet_name!r} would move"
            )

    def _check_indirect_references(self, formula: str, is_local: bool) -> None:
        for text in _STRING.findall(formula):
            if not parse_area(text.rpartition("!")[2]):
                continue
            for sheet_name, area in find_references(text):
                if self._is_edited_sheet(sheet_name, is_local) and self.shift_area(area) != area:
                    raise UnsafeEditError(
                        f"the formula ={formula} names {text} as text, and those cells would move"
                    )
