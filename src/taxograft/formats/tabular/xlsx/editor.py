"""Hold a workbook's parts in memory, and apply the edits that span several of them."""

import io
import re
import zipfile
from collections.abc import Iterator

from taxograft.formats.tabular.xlsx.dependents import update_legacy_drawing, update_references
from taxograft.formats.tabular.xlsx.insertion import RowInsertion
from taxograft.formats.tabular.xlsx.inspection import FORMULA_TAG
from taxograft.formats.tabular.xlsx.package import (
    WORKBOOK_PART,
    XlsxPackage,
    get_relationships_part,
)
from taxograft.formats.tabular.xlsx.parts import XmlPart
from taxograft.formats.tabular.xlsx.references import parse_area
from taxograft.formats.text import edits
from taxograft.formats.text.edits import TextEdit

_CALCULATION_CHAIN = "xl/calcChain.xml"
_REFERRING_PART = re.compile(
    r"xl/(?:(?:worksheets|tables|charts|drawings|ctrlProps)/|pivotCache/pivotCacheDef|workbook)"
    r"[^/]*\.xml"
)
_ANCHORED_TYPES = {
    *("table", "comments", "threadedComment", "drawing", "vmlDrawing", "pivotTable", "ctrlProp")
}
# The children of <workbook> from the mandatory <sheets> up to <calcPr>, in schema order.
_ELEMENTS_BEFORE_CALC_PR = ("sheets", "functionGroups", "externalReferences", "definedNames")


class WorkbookEditor:
    def __init__(self, source_name: str, package: XlsxPackage) -> None:
        self._source_name, self._package = source_name, package
        self._part_data = {name: package.archive.read(name) for name in package.part_names}
        self._parsed_parts: dict[str, XmlPart] = {}

    def get_part(self, name: str) -> XmlPart:
        part = self._parsed_parts.get(name)
        if part is None or part.source.data is not self._part_data[name]:
            part = self._parsed_parts[name] = XmlPart(
                f"{self._source_name} ({name})", self._part_data[name]
            )
        return part

    def edit_part(self, name: str, part_edits: list[TextEdit]) -> None:
        if part_edits:
            self._part_data[name] = self.get_part(name).apply_edits(part_edits)

    def insert_rows(self, sheet_part: str, insertion: RowInsertion) -> None:
        """Shift the rows below the data, and update every reference to the sheet's cells."""
        relationships = self._package.read_relationships(sheet_part).values()
        local_parts = {
            sheet_part,
            *(r.part_name for r in relationships if r.relationship_type in _ANCHORED_TYPES),
        }
        for name, data in self._part_data.items():
            is_local = name in local_parts
            may_refer = b"!" in data or b"worksheetSource" in data
            if name.endswith(".vml"):
                self._part_data[name] = update_legacy_drawing(data, insertion, is_local)
            elif is_local or (may_refer and _REFERRING_PART.fullmatch(name)):
                self._part_data[name] = update_references(self.get_part(name), insertion, is_local)

    def add_table_column(self, table_part: str, heading: str) -> None:
        table = self.get_part(table_part)
        if table.root.get("tableType") not in ("", "worksheet"):
            # An external data source defines the columns.
            return
        [columns] = table.root.find_children("tableColumns")
        id = max(int(column.get("id")) for column in columns.children) + 1
        xml = table.format_element("tableColumn", {"id": str(id), "name": heading})
        part_edits = [
            edits.insert_text(columns.children[-1].end, xml),
            table.set_attribute(columns, "count", str(len(columns.children) + 1)),
        ]
        for element in (table.root, *table.root.find_children("autoFilter")):
            if area := parse_area(element.get("ref")):
                area = area._replace(end=area.end._replace(column=area.columns.stop))
                part_edits.append(table.set_attribute(element, "ref", str(area)))
        self.edit_part(table_part, part_edits)

    def request_recalculation(self) -> None:
        """Set fullCalcOnLoad, and remove the calculation chain, which Excel rebuilds."""
        self.edit_part(WORKBOOK_PART, list(_request_full_calculation(self.get_part(WORKBOOK_PART))))
        if self._part_data.pop(_CALCULATION_CHAIN, None) is None:
            return
        for name in ("[Content_Types].xml", get_relationships_part(WORKBOOK_PART)):
            entries = self.get_part(name).root.children
            stale_entries = (
                e for e in entries if "calcChain.xml" in e.get("PartName") + e.get("Target")
            )
            self.edit_part(name, [TextEdit(entry.start, entry.end) for entry in stale_entries])

    def has_formulas(self) -> bool:
        sheets = (self._part_data[name] for name in self._package.sheet_parts.values())
        return any(map(FORMULA_TAG.search, sheets))

    def build_archive(self) -> bytes:
        output = io.BytesIO()
        with zipfile.ZipFile(output, "w") as archive:
            for member in self._package.archive.infolist():
                if member.filename in self._part_data:
                    archive.writestr(member, self._part_data[member.filename])
        return output.getvalue()


def _request_full_calculation(workbook: XmlPart) -> Iterator[TextEdit]:
    for element in workbook.root.find_children("calcPr"):
        yield workbook.set_attribute(element, "fullCalcOnLoad", "1")
        return
    offset = max(
        child.end
        for child in workbook.root.children
        if child.local_name in _ELEMENTS_BEFORE_CALC_PR
    )
    yield edits.insert_text(offset, workbook.format_element("calcPr", {"fullCalcOnLoad": "1"}))
