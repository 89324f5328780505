"""A1-style references, alone and inside formulas. Rows count from 1, and columns from 0."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

MAX_ROW_NUMBER = 1 << 20
MAX_COLUMN_INDEX = (1 << 14) - 1

_COLUMN, _ROW = r"\$?[A-Za-z]{1,3}", r"\$?[1-9][0-9]{0,6}"
_AREA = rf"{_COLUMN}{_ROW}(?::{_COLUMN}{_ROW})?|{_ROW}:{_ROW}|{_COLUMN}:{_COLUMN}"
_QUOTED_NAME = r"'(?:[^']|'')*+'"
_TOKEN = re.compile(
    rf"(?<![\w.$\\])(?P<sheet>(?:{_QUOTED_NAME}|(?:\[\d+\])?[\w.]++(?::[\w.]++)?)!)?"
    rf"(?P<area>{_AREA})(?![\w.(\[!])"
    # Strings, sheet names and the column names of structured references are skipped.
    rf"""|"(?:[^"]|"")*+"|{_QUOTED_NAME}|\[(?:'.|[^\[\]'])*+\]"""
)
_CORNER = re.compile(r"(?:(\$?)([A-Za-z]+))?(?:(\$?)([0-9]+))?")


class AreaCorner(NamedTuple):
    """One end of an area. A whole row has no column, and a whole column has no row."""

    row: int | None
    column: int | None
    is_row_absolute: bool = False
    is_column_absolute: bool = False

    def __str__(self) -> str:
        column = "" if self.column is None else format_column(self.column)
        return (
            f"{'$' * self.is_column_absolute}{column}{'$' * self.is_row_absolute}{self.row or ''}"
        )


class CellArea(NamedTuple):
    start: AreaCorner
    end: AreaCorner
    is_range: bool
    """Whether it is written with a colon, which `A1:A1` is and `A1` is not."""

    @property
    def rows(self) -> range:
        return range(self.start.row or 1, (self.end.row or MAX_ROW_NUMBER) + 1)

    @property
    def columns(self) -> range:
        last_column = MAX_COLUMN_INDEX if self.end.column is None else self.end.column
        return range(self.start.column or 0, last_column + 1)

    def overlaps_columns(self, columns: range) -> bool:
        return self.columns.start < columns.stop and columns.start < self.columns.stop

    def __str__(self) -> str:
        is_range = self.is_range or self.start != self.end
        return f"{self.start}:{self.end}" if is_range else str(self.start)


def parse_column(letters: str) -> int:
    """Return the 0-based index of a column, such as 0 for "A" and 26 for "AA"."""
    return sum((ord(letter) - 64) * 26**i for i, letter in enumerate(reversed(letters.upper()))) - 1


def format_column(column: int) -> str:
    return (format_column(column // 26 - 1) if column >= 26 else "") + chr(65 + column % 26)


def format_address(row: int, column: int) -> str:
    return f"{format_column(column)}{row}"


def parse_area(text: str) -> CellArea | None:
    """Return None for text that is not a reference, such as the defined name `ZZZ1`."""
    if not re.fullmatch(_AREA, text):
        return None
    corners = [
        AreaCorner(
            int(m[4]) if m[4] else None,
            parse_column(m[2]) if m[2] else None,
            *_get_absolute_flags(m),
        )
        for m in map(_CORNER.fullmatch, text.split(":"))
        if m
    ]
    if any((c.row or 0) > MAX_ROW_NUMBER or (c.column or 0) > MAX_COLUMN_INDEX for c in corners):
        return None
    return CellArea(corners[0], corners[-1], len(corners) > 1)


def find_references(formula: str) -> Iterator[tuple[str, CellArea]]:
    """Yield the sheet name and the area of each reference. An unqualified one has the name ""."""
    for match in _TOKEN.finditer(formula):
        if area := parse_area(match["area"] or ""):
            yield _get_sheet_name(match), area


def replace_references(formula: str, update_reference: Callable[[str, CellArea], CellArea]) -> str:
    def replace_match(match: re.Match[str]) -> str:
        area = parse_area(match["area"] or "")
        if area is None or (updated := update_reference(_get_sheet_name(match), area)) == area:
            return match[0]
        return f"{match['sheet'] or ''}{updated}"

    return _TOKEN.sub(replace_match, formula)


def translate_formula(formula: str, row_offset: int, column_offset: int = 0) -> str:
    """Return the formula as copied to another cell. References wrap at the edges of the sheet."""

    def translate_corner(corner: AreaCorner) -> AreaCorner:
        row, column = corner[:2]
        if row is not None and not corner.is_row_absolute:
            row = (row - 1 + row_offset) % MAX_ROW_NUMBER + 1
        if column is not None and not corner.is_column_absolute:
            column = (column + column_offset) % (MAX_COLUMN_INDEX + 1)
        return corner._replace(row=row, column=column)

    return replace_references(
        formula,
        lambda _, a: CellArea(translate_corner(a.start), translate_corner(a.end), a.is_range),
    )


def _get_absolute_flags(match: re.Match[str]) -> tuple[bool, bool]:
    return bool(match[3]), bool(match[1])


def _get_sheet_name(match: re.Match[str]) -> str:
    name = (match["sheet"] or "").removesuffix("!")
    return name[1:-1].replace("''", "'") if name.startswith("'") else name
