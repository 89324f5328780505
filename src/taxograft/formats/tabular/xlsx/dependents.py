"""Update every part of a workbook that refers to cells affected by a row insertion."""

import re
from collections.abc import Callable, Iterator

from taxograft.formats.tabular.xlsx.insertion import RowInsertion, UnsafeEditError
from taxograft.formats.tabular.xlsx.package import ExcelTable
from taxograft.formats.tabular.xlsx.parts import XmlPart
from taxograft.formats.tabular.xlsx.references import (
    MAX_ROW_NUMBER,
    CellArea,
    format_address,
    parse_area,
)
from taxograft.formats.text import markup
from taxograft.formats.text.edits import TextEdit
from taxograft.formats.text.markup import XmlElement

_COLUMN_FORMULA = "calculatedColumnFormula"
_FORMULA_ELEMENTS = {
    *("f", "formula", "formula1", "formula2", "definedName", "totalsRowFormula", _COLUMN_FORMULA)
}
_FORMULA_ATTRIBUTES = {
    "cfvo": ("val",),
    "hyperlink": ("location",),
    "sp": ("textlink",),
    "controlPr": ("linkedCell", "listFillRange"),
    "formControlPr": ("fmlaLink", "fmlaRange", "fmlaGroup", "fmlaTxbx"),
}
_AREA_ATTRIBUTES = {"f": ("ref", "r1", "r2"), "cellWatch": ("r",), "inputCells": ("r",)}
# A rule that covers the last row of data is extended to the new rows.
_RULE_ELEMENTS = {"conditionalFormatting", "dataValidation", "ignoredError", "protectedRange"}
_DATA_ELEMENTS = {"table", "autoFilter", "sortState", "sortCondition"}
_VML_ROW = re.compile(rb"(<(?:\w+:)?Row>\s*)(\d+)")
_VML_ANCHOR = re.compile(rb"(<(?:\w+:)?Anchor>\s*)(\d+(?:\s*,\s*\d+){7})")
_VML_FORMULA = re.compile(rb"(<(?:\w+:)?Fmla\w+>)([^<]+)")


def update_references(part: XmlPart, insertion: RowInsertion, is_local: bool) -> bytes:
    """Return the updated part. `is_local` is true for the edited sheet and its attachments."""
    part_edits = list(_update_cell_formulas(part, insertion, is_local))
    if is_local and insertion.shifts_rows:
        part_edits += _renumber_rows(part, insertion)
    stack = [part.root]
    while stack:
        element = stack.pop()
        if element.local_name != "sheetData":
            stack += element.children
            part_edits += _update_formulas(part, element, insertion, is_local)
            if is_local or element.get("sheet") == insertion.sheet_name:
                part_edits += _update_areas(part, element, insertion)
            if is_local:
                part_edits += _update_anchors(part, element, insertion)
    return part.apply_edits(part_edits) if part_edits else part.source.data


def update_legacy_drawing(data: bytes, insertion: RowInsertion, is_local: bool) -> bytes:
    """Update the VML of notes and form controls, which need not be well-formed XML."""

    def shift_row(match: re.Match[bytes]) -> bytes:
        return b"%s%d" % (match[1], insertion.shift_row(int(match[2]) + 1) - 1)

    def shift_anchor(match: re.Match[bytes]) -> bytes:
        numbers = [int(number) for number in match[2].split(b",")]
        if offset := insertion.shift_row(numbers[2] + 1) - 1 - numbers[2]:
            numbers[2], numbers[6] = numbers[2] + offset, numbers[6] + offset
            return match[1] + b", ".join(b"%d" % number for number in numbers)
        return match[0]

    def update_formula(match: re.Match[bytes]) -> bytes:
        formula = insertion.update_formula(match[2].decode(errors="surrogateescape"), is_local)
        return match[1] + formula.encode(errors="surrogateescape")

    if is_local:
        data = _VML_ANCHOR.sub(shift_anchor, _VML_ROW.sub(shift_row, data))
    return _VML_FORMULA.sub(update_formula, data)


def check_insertion(
    sheet: XmlPart, other_tables: list[ExcelTable], insertion: RowInsertion
) -> None:
    """Reject an insertion that intersects a range that cannot be split or extended."""
    last_row = max(insertion.last_row, max(sheet.rows) if insertion.shifts_rows else 0)
    if last_row + insertion.row_count > MAX_ROW_NUMBER:
        raise UnsafeEditError(f"the sheet would have more than {MAX_ROW_NUMBER:,} rows")
    for area in sheet.merged_areas:
        if insertion.splits_area(area) and area.overlaps_columns(insertion.data_columns):
            raise UnsafeEditError(f"it would split the merged cells {area}")
    for table in other_tables:
        if insertion.shifts_rows and insertion.splits_area(table.area):
            raise UnsafeEditError(f"it would split the other table, {table.area}")
    arrays = (f.element for f in sheet.formulas.values() if f.element.get("t") != "shared")
    for area in filter(None, (parse_area(element.get("ref")) for element in arrays)):
        spans_last_row = insertion.last_row in area.rows and len(area.rows) > 1
        if spans_last_row and area.overlaps_columns(insertion.data_columns):
            raise UnsafeEditError(f"the array formula in {area} cannot be extended to it")
        if insertion.shifts_rows and insertion.splits_area(area):
            raise UnsafeEditError(f"it would split the array formula in {area}")


def _update_cell_formulas(
    part: XmlPart, insertion: RowInsertion, is_local: bool
) -> Iterator[TextEdit]:
    texts, stale_groups = {}, set()
    for (row, column), (text, element) in part.formulas.items():
        is_in_data = is_local and row in insertion.data_rows and column in insertion.data_columns
        texts[row, column] = insertion.update_formula(text, is_local, is_in_data)
        if texts[row, column] != text or (is_local and insertion.shift_row(row) != row):
            stale_groups.add(element.get("si"))
    for key, (text, element) in part.formulas.items():
        # The updated formulas of a shared group may no longer be translations of its origin.
        if element.get("t") == "shared" and element.get("si") in stale_groups:
            attributes = {
                k: v for k, v in element.attributes.items() if k not in ("t", "si", "ref")
            }
            xml = part.format_element("f", attributes, markup.escape_text(texts[key]))
            yield TextEdit(element.start, element.end, xml)
            continue
        if texts[key] != text:
            yield part.set_text(element, texts[key])
        if is_local and element.attributes:
            yield from _update_areas(part, element, insertion)


def _renumber_rows(part: XmlPart, insertion: RowInsertion) -> Iterator[TextEdit]:
    for number, row in part.rows.items():
        if (shifted := insertion.shift_row(number)) != number:
            yield part.set_attribute(row, "r", str(shifted))
            for column, cell in part.index_cells(row).items():
                yield part.set_attribute(cell, "r", format_address(shifted, column))


def _update_formulas(
    part: XmlPart, element: XmlElement, insertion: RowInsertion, is_local: bool
) -> Iterator[TextEdit]:
    if element.local_name in _FORMULA_ELEMENTS and not element.children:
        text = insertion.update_formula(element.text, is_local, _is_row_formula(element, is_local))
        if text != element.text:
            yield part.set_text(element, text)
    for name in _FORMULA_ATTRIBUTES.get(element.local_name, ()):
        # A hyperlink with a relationship id has its location in another file.
        is_external = any(key.endswith(":id") for key in element.attributes) and name == "location"
        text = insertion.update_formula(element.get(name), is_local)
        if text != element.get(name) and not is_external:
            yield part.set_attribute(element, name, text)


def _is_row_formula(element: XmlElement, is_local: bool) -> bool:
    """Whether the formula is evaluated per row, with references relative to the first."""
    return is_local and element.local_name in (_COLUMN_FORMULA, "formula", "formula1", "formula2")


def _update_areas(
    part: XmlPart, element: XmlElement, insertion: RowInsertion
) -> Iterator[TextEdit]:
    context = element.parent if element.local_name == "sqref" and element.parent else element
    update_area: Callable[[CellArea], CellArea] = insertion.shift_area
    if context.local_name in _RULE_ELEMENTS:
        update_area = insertion.extend_area
    elif context.local_name in _DATA_ELEMENTS or context.local_name == "worksheetSource":
        update_area = insertion.update_area
    elif context.local_name == "selection":
        return

    def update_area_list(text: str) -> str:
        return re.sub(
            r"\S+", lambda m: str(update_area(a)) if (a := parse_area(m[0])) else m[0], text
        )

    if element.local_name == "location" and insertion.shifts_rows:
        area = parse_area(element.get("ref"))
        if area and insertion.splits_area(area):
            raise UnsafeEditError(f"it would split the pivot table in {area}")
    if element.local_name == "sqref" and (text := update_area_list(element.text)) != element.text:
        yield part.set_text(element, text)
    for name in _AREA_ATTRIBUTES.get(element.local_name, ("ref", "sqref")):
        if (text := update_area_list(element.get(name))) != element.get(name):
            yield part.set_attribute(element, name, text)


def _update_anchors(
    part: XmlPart, element: XmlElement, insertion: RowInsertion
) -> Iterator[TextEdit]:
    """Move page breaks and drawings. Both store a 0-based row index."""
    for page_break in element.children if element.local_name == "rowBreaks" else ():
        row = int(page_break.get("id") or 0) + 1
        if insertion.shift_row(row) != row:
            yield part.set_attribute(page_break, "id", str(insertion.shift_row(row) - 1))
    rows = [
        row
        for name in ("from", "to")
        for corner in element.find_children(name)
        for row in corner.find_children("row")
    ]
    # A drawing that begins beside the data keeps its position and its size.
    if rows and (offset := insertion.shift_row(top_row := int(rows[0].text) + 1) - top_row):
        yield from (part.set_text(row, str(int(row.text) + offset)) for row in rows)
