"""Choose the formulas for a new row: a table's calculated columns, and those filled down."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from taxograft.formats.tabular.xlsx.parts import XmlPart
from taxograft.formats.tabular.xlsx.references import (
    MAX_ROW_NUMBER,
    find_references,
    parse_area,
    translate_formula,
)

# Formulas are compared as copied to this row, where no relative reference wraps.
_BASE_ROW = MAX_ROW_NUMBER // 2


class FormulaTemplate(NamedTuple):
    text: str
    """The formula as it would be in `_BASE_ROW`."""
    is_array: bool

    def format_formula(self, row: int) -> str:
        return translate_formula(self.text, row - _BASE_ROW)

    @property
    def row_offsets(self) -> set[int]:
        """The row offsets of the relative references. A negative offset is an earlier row."""
        corners = (corner for _, area in find_references(self.text) for corner in area[:2])
        return {c.row - _BASE_ROW for c in corners if c.row and not c.is_row_absolute}


class ColumnFormulas:
    def __init__(self, sheet: XmlPart, table: XmlPart | None, data_rows: Collection[int]) -> None:
        self._row_count = len(data_rows)
        self._calculated_templates = _read_calculated_columns(table) if table else {}
        self._templates: dict[tuple[int, int], FormulaTemplate] = {}
        self._template_counts: dict[int, Counter[FormulaTemplate]] = {}
        for (row, column), (text, element) in sheet.formulas.items():
            if text and row in data_rows:
                is_array = element.get("t") == "array"
                template = FormulaTemplate(translate_formula(text, _BASE_ROW - row), is_array)
                self._templates[row, column] = template
                self._template_counts.setdefault(column, Counter())[template] += 1

    def get_template(self, row: int, column: int) -> FormulaTemplate | None:
        return self._templates.get((row, column))

    def select_template(self, sibling_row: int, column: int) -> FormulaTemplate | None:
        """Return the formula for a new row that resembles `sibling_row`."""
        calculated_template = self._calculated_templates.get(column)
        counts = self._template_counts.get(column, Counter())
        # The table does not record which row its relative references are written for.
        if calculated_template and (not counts or calculated_template.row_offsets <= {0}):
            return calculated_template
        sibling_template = self._templates.get((sibling_row, column))
        # A reference to later rows, as in a subtotal of children, is specific to its row.
        offsets = sibling_template.row_offsets if sibling_template else set()
        if sibling_template and (
            offsets == {0} or (counts[sibling_template] > 1 and max(offsets, default=0) <= 0)
        ):
            return sibling_template
        majority_templates = (
            template for template, count in counts.items() if count > self._row_count / 2
        )
        return next(majority_templates, calculated_template)


def _read_calculated_columns(table: XmlPart) -> dict[int, FormulaTemplate]:
    area = parse_area(table.root.get("ref"))
    if area is None:
        return {}
    offset = _BASE_ROW - area.rows.start - int(table.root.get("headerRowCount") or 1)
    elements = (
        element
        for columns in table.root.find_children("tableColumns")
        for element in columns.children
    )
    return {
        column: FormulaTemplate(
            translate_formula(formula.text.removeprefix("="), offset),
            formula.get("array") in ("1", "true"),
        )
        for column, element in zip(area.columns, elements, strict=False)
        for formula in element.find_children("calculatedColumnFormula")
        if formula.text
    }
