"""Write cells into the XML of a worksheet."""

import re
from bisect import bisect
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from taxograft.formats.tabular.io.workbook import MAX_CELL_CHARACTERS
from taxograft.formats.tabular.xlsx.fill import FormulaTemplate
from taxograft.formats.tabular.xlsx.insertion import UnsafeEditError
from taxograft.formats.tabular.xlsx.package import escape_string
from taxograft.formats.tabular.xlsx.parts import XmlPart
from taxograft.formats.tabular.xlsx.references import format_address
from taxograft.formats.text import edits, markup
from taxograft.formats.text.edits import TextEdit
from taxograft.formats.text.markup import XmlElement

_ROW_FORMAT_ATTRIBUTES = ("s", "customFormat", "ht", "customHeight")
# Numbers that round-trip as text. It excludes 04, 4.10, and more digits than a double has.
_NUMBER = re.compile(r"(?=.{1,15}$)(?:0|-?[1-9][0-9]*|-?(?:0|[1-9][0-9]*)\.(?!0000)[0-9]*[1-9])")


class CellContent(NamedTuple):
    text: str | None
    """The value, or the cached value of the formula. None if that is unknown."""
    is_numeric: bool = False
    """Whether numeric `text` is stored as a number, rather than as a string."""
    template: FormulaTemplate | None = None


class CellWriter:
    def __init__(self, sheet: XmlPart) -> None:
        self._sheet, self._row_numbers = sheet, sorted(sheet.rows)

    def write_row(
        self, row_number: int, contents: Mapping[int, CellContent], template_row_number: int
    ) -> Iterator[TextEdit]:
        """Set cells by column. New cells copy the formatting of row `template_row_number`."""
        row, template_row = self._sheet.rows.get(row_number), self._sheet.rows[template_row_number]
        old_cells = self._sheet.index_cells(row) if row else {}
        template_cells = self._sheet.index_cells(template_row)
        new_cells = {}
        for column, content in sorted(contents.items()):
            old_cell, style_cell = old_cells.get(column), template_cells.get(column)
            if old_cell and old_cell.find_children("f") and not content.template:
                raise UnsafeEditError(f"{format_address(row_number, column)} is a formula")
            if column > max(template_cells) and content.text:  # The column is new.
                style_cell = template_cells[max(template_cells)]
            new_cells[column] = self._format_cell(row_number, column, content, old_cell, style_cell)
        if row and old_cells:
            for column, xml in new_cells.items():
                later_offsets = (cell.start for index, cell in old_cells.items() if index > column)
                offset = next(later_offsets, old_cells[max(old_cells)].end)
                old_cell = old_cells.get(column)
                yield (
                    TextEdit(old_cell.start, old_cell.end, xml)
                    if old_cell
                    else edits.insert_text(offset, xml)
                )
            return
        attributes = {"r": str(row_number)} | {
            name: value
            for name, value in (row or template_row).attributes.items()
            if name in _ROW_FORMAT_ATTRIBUTES
        }
        xml = self._sheet.format_element("row", attributes, "".join(new_cells.values()))
        if row:
            yield TextEdit(row.start, row.end, xml)
        else:
            previous_number = self._row_numbers[bisect(self._row_numbers, row_number) - 1]
            yield edits.insert_text(self._sheet.rows[previous_number].end, xml)

    def _format_cell(
        self,
        row: int,
        column: int,
        content: CellContent,
        old_cell: XmlElement | None,
        template_cell: XmlElement | None,
    ) -> str:
        format_element, text = self._sheet.format_element, content.text
        attributes, style_cell = {"r": format_address(row, column)}, old_cell or template_cell
        if style_cell and style_cell.get("s"):
            attributes["s"] = style_cell.get("s")
        if len(text or "") > MAX_CELL_CHARACTERS:
            raise UnsafeEditError(f"a cell cannot hold over {MAX_CELL_CHARACTERS:,} characters")
        is_number = content.is_numeric and _NUMBER.fullmatch(text or "")
        value = markup.escape_text(escape_string(text or ""))
        if content.template:
            is_array = content.template.is_array
            array_attributes = {"t": "array", "ref": attributes["r"]} if is_array else {}
            if is_array and template_cell and template_cell.get("cm"):  # It marks a dynamic array.
                attributes["cm"] = template_cell.get("cm")
            formula = format_element(
                "f", array_attributes, markup.escape_text(content.template.format_formula(row))
            )
            # An existing formula is kept, since other cells may share it.
            for element in old_cell.find_children("f") if old_cell else ():
                formula = self._sheet.source.text[element.start : element.end]
            if text is None:
                return format_element("c", attributes, formula)
            attributes |= {} if is_number else {"t": "str"}
            return format_element("c", attributes, formula + format_element("v", {}, value))
        if not text or is_number:
            return format_element("c", attributes, value and format_element("v", {}, value))
        space_attributes = {} if text == text.strip() else {"xml:space": "preserve"}
        inline_string = format_element("is", {}, format_element("t", space_attributes, value))
        return format_element("c", attributes | {"t": "inlineStr"}, inline_string)
