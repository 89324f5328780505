"""The parts of an XLSX archive, and the relationships between them."""

import posixpath
import re
import zipfile
from functools import cached_property
from typing import NamedTuple
from xml.etree import ElementTree

from taxograft.formats.tabular.xlsx.references import CellArea, parse_area

WORKBOOK_PART = "xl/workbook.xml"


class PartRelationship(NamedTuple):
    relationship_type: str
    """The last segment of the type's URI, such as "table"."""
    part_name: str


class ExcelTable(NamedTuple):
    part_name: str
    area: CellArea
    totals_row_count: int

    @property
    def totals_rows(self) -> range:
        return range(self.area.rows.stop - self.totals_row_count, self.area.rows.stop)


class XlsxPackage:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.part_names = dict.fromkeys(archive.namelist()).keys()

    @cached_property
    def workbook(self) -> ElementTree.Element:
        return ElementTree.fromstring(self.archive.read(WORKBOOK_PART))

    @cached_property
    def sheet_parts(self) -> dict[str, str]:
        """The part name of each sheet by sheet name, in order. Empty for XLSB and ODS."""
        if WORKBOOK_PART not in self.part_names:
            return {}
        relationships = self.read_relationships(WORKBOOK_PART)
        return {
            sheet.get("name", ""): relationships[value].part_name
            for sheet in self.workbook.iterfind("{*}sheets/{*}sheet")
            for key, value in sheet.attrib.items()
            if key.endswith("}id") and value in relationships
        }

    def read_relationships(self, part_name: str) -> dict[str, PartRelationship]:
        """Return the relationships to other parts of the archive, by id."""
        name, relationships = get_relationships_part(part_name), {}
        if name in self.part_names:
            for element in ElementTree.fromstring(self.archive.read(name)):
                path = posixpath.join("/", posixpath.dirname(part_name), element.get("Target", ""))
                if (target := posixpath.normpath(path)[1:]) in self.part_names:
                    relationship_type = element.get("Type", "").rpartition("/")[2]
                    relationships[element.get("Id", "")] = PartRelationship(
                        relationship_type, target
                    )
        return relationships

    def read_tables(self, sheet_part: str) -> list[ExcelTable]:
        tables = []
        for relationship_type, part_name in self.read_relationships(sheet_part).values():
            if relationship_type == "table":
                root = ElementTree.fromstring(self.archive.read(part_name))
                if area := parse_area(root.get("ref", "")):
                    tables.append(ExcelTable(part_name, area, int(root.get("totalsRowCount", 0))))
        return tables


def get_relationships_part(part_name: str) -> str:
    directory, base_name = posixpath.split(part_name)
    return f"{directory}/_rels/{base_name}.rels"


def escape_string(text: str) -> str:
    """Encode text as an ST_Xstring, in which `_x0041_` stands for `A`."""
    return re.sub(r"_(?=x[0-9A-Fa-f]{4}[_\r])|\r", lambda m: f"_x{ord(m[0]):04X}_", text)
