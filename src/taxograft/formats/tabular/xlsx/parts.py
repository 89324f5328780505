"""The XML of one part, edited by offset so that the rest of it is unchanged."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from taxograft.formats.tabular.xlsx.references import (
    CellArea,
    parse_area,
    parse_column,
    translate_formula,
)
from taxograft.formats.text import edits, markup
from taxograft.formats.text.edits import TextEdit
from taxograft.formats.text.markup import XmlElement
from taxograft.formats.text.source import SourceFile

# A row's start tag, and its cells if none has a formula.
_CONSTANT_ROW = re.compile(
    r"""(<((?:\w+:)?row)(?:\s[^<>]*+(?<!/))?>)(?=\s*<(?:\w+:)?c[\s/>])"""
    r"((?:[^<]++|<(?!/\2\s*>|(?:[^\s<>:]++:)?f[\s/>]))++)(?=</\2\s*>)"
)
# In a comment, a CDATA section or a processing instruction, a pattern cannot recognize tags.
_SPECIAL_MARKUP = re.compile(r"<!|<\?(?!xml\s)")


class CellFormula(NamedTuple):
    text: str
    """The formula for this cell. A shared formula is translated from its origin."""
    element: XmlElement


class XmlPart:
    """A row without formulas has no `children` until `index_cells` parses them.

    An edit touches few rows, and a tree of all the cells would dominate time and memory.
    """

    def __init__(self, name: str, data: bytes) -> None:
        self.source = SourceFile(name, data, known_encoding="utf-8-sig", is_copy=True)
        self._unparsed_row_offsets: set[int] = set()
        text = self.source.text
        if not _SPECIAL_MARKUP.search(text):
            text = _CONSTANT_ROW.sub(self._blank_cells, text)
        self.root = self._parse_text(text)
        self.writer = markup.XmlWriter(self.source.text, self.root)

    @cached_property
    def rows(self) -> dict[int, XmlElement]:
        """The row elements of a worksheet, by row number."""
        rows, row_number = {}, 0
        for row in (
            row
            for data in self.root.find_children("sheetData")
            for row in data.find_children("row")
        ):
            rows[row_number := int(row.get("r") or row_number + 1)] = row
        return rows

    @cached_property
    def formulas(self) -> dict[tuple[int, int], CellFormula]:
        """The formulas of a worksheet, by row and column."""
        elements = {
            (row_number, column): formula
            for row_number, row in self.rows.items()
            if any(cell.find_children("f") for cell in row.children)
            for column, cell in self.index_cells(row).items()
            for formula in cell.find_children("f")
        }
        origins = {f.get("si"): key for key, f in elements.items() if f.get("si") and f.text}
        formulas = {}
        for (row, column), element in elements.items():
            text = element.text
            if not text and (origin := origins.get(element.get("si"))):
                text = translate_formula(elements[origin].text, row - origin[0], column - origin[1])
            formulas[row, column] = CellFormula(text, element)
        return formulas

    @cached_property
    def merged_areas(self) -> list[CellArea]:
        """The areas of a worksheet's merged cells."""
        merges = (
            merge for merges in self.root.find_children("mergeCells") for merge in merges.children
        )
        return [area for merge in merges if (area := parse_area(merge.get("ref")))]

    def apply_edits(self, part_edits: Iterable[TextEdit]) -> bytes:
        return self.source.apply_edits(part_edits).data

    def set_attribute(self, element: XmlElement, name: str, value: str) -> TextEdit:
        attribute = self.writer.format_attribute(name, value)
        if name not in element.attributes:
            return edits.insert_text(element.start + 1 + len(element.tag), attribute)
        start, end = self.writer.find_attribute_value_span(element, name)
        return TextEdit(start - 1, end + 1, attribute.partition("=")[2])

    def set_text(self, element: XmlElement, text: str) -> TextEdit:
        """Replace the content of a non-empty element."""
        end = self.source.text.rindex("<", element.start, element.end)
        return TextEdit(self.writer.find_start_tag_end(element), end, markup.escape_text(text))

    def format_element(self, name: str, attributes: Mapping[str, str], content: str = "") -> str:
        """Return an element in the namespace of the root. `content` is XML."""
        tag = self.root.tag.removesuffix(self.root.local_name) + name
        attribute_xml = "".join(self.writer.format_attribute(*pair) for pair in attributes.items())
        return f"<{tag}{attribute_xml}>{content}</{tag}>"

    def index_cells(self, row: XmlElement) -> dict[int, XmlElement]:
        """Return the cells of a row by column."""
        if row.start in self._unparsed_row_offsets:
            self._unparsed_row_offsets.remove(row.start)
            parsed_row = self._parse_text(self.source.text[row.start : row.end])
            for element in parsed_row.iter_elements():
                element.start, element.end = element.start + row.start, element.end + row.start
            row.children = parsed_row.children
        cells, column = {}, -1
        for cell in row.find_children("c"):
            letters = cell.get("r").rstrip("0123456789")
            cells[column := parse_column(letters) if letters else column + 1] = cell
        return cells

    def _blank_cells(self, row: re.Match[str]) -> str:
        """Replace the row's cells with spaces, which preserves every later offset."""
        self._unparsed_row_offsets.add(row.start())
        return row[1] + " " * len(row[3])

    def _parse_text(self, text: str) -> XmlElement:
        return markup.parse_xml(replace(self.source, data=text.encode()))
