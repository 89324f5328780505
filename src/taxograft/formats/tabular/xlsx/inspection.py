"""Inspect a sheet's formulas to find totals rows and cells without a cached value."""

import io
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from taxograft.formats.tabular.xlsx.package import XlsxPackage
from taxograft.formats.tabular.xlsx.references import find_references, parse_column

FORMULA_TAG = re.compile(rb"<(?:\w+:)?f[\s>/]")
_AGGREGATE = re.compile(
    r"\b(?:SUM|SUBTOTAL|AGGREGATE|COUNT|AVERAGE|MEDIAN|MIN|MAX|ROWS)[A-Z]*\(", re.I
)
# An aggregate of a table or of one of its columns, with no other argument such as a criterion.
_TABLE_AGGREGATE = re.compile(
    rf"{_AGGREGATE.pattern}[\d, ]*(?![A-Z]{{1,3}}\d+\))[\w.]+(?:\[[^\[\]#@]+\])?\)", re.I
)
_TOTAL_LABEL = re.compile(
    r"\b(?:grand |sub ?-?)?"
    r"(?:total[set]?|totaal|sum|summe|suma|somme|gesamt(?:summe)?|итого|合計|合计|总计)\b:?",
    re.I,
)


class FormulaValue(NamedTuple):
    text: str
    """Empty in every cell of a shared formula except its origin."""
    cached_value: str | None


Formulas = dict[int, dict[int, FormulaValue]]
"""Formulas by row number, then by column index."""


def read_formulas(package: XlsxPackage, sheet_part: str) -> Formulas:
    data = package.archive.read(sheet_part)
    if not FORMULA_TAG.search(data):
        return {}
    formulas: Formulas = {}
    for row, column, formula in _parse_formulas(data):
        formulas.setdefault(row, {})[column] = formula
    values = {formula.cached_value for row in formulas.values() for formula in row.values()}
    if values <= {"0", None} and _has_placeholder_values(package):
        return {
            row: {column: FormulaValue(formula.text, None) for column, formula in cells.items()}
            for row, cells in formulas.items()
        }
    return formulas


def find_totals_rows(rows: Sequence[Sequence[object]], formulas: Formulas) -> set[int]:
    """Return the numbers of the rows that only summarize the rows above."""
    totals_rows, previous_columns = _find_constant_totals(rows), dict[int, set[int]]()
    last_data_rows = _find_last_data_rows(rows, formulas) if formulas else {}
    for row_number, cells in sorted(formulas.items()):
        values = rows[row_number - 1] if row_number <= len(rows) else ()
        texts = (str(value).strip() for i, value in enumerate(values) if i not in cells)
        constants = [text for text in texts if text not in ("", "-", "\N{EN DASH}", "\N{EM DASH}")]
        has_label = bool(constants and _TOTAL_LABEL.fullmatch(constants[0]))
        columns = {
            i for i, formula in cells.items() if _is_column_total(formula.text, row_number, i)
        }
        # A formula that is filled down, such as a counter of the rows above, is not a total.
        total_columns = columns - previous_columns.get(row_number - 1, set())
        is_final = any(last_data_rows.get(column, 0) <= row_number for column in total_columns)
        is_summary = is_final or (has_label and _has_aggregate(cells))
        if len(constants) <= 1 and (
            is_summary or _is_derived_total(cells, row_number, totals_rows)
        ):
            is_total = (
                has_label or not constants or not _is_referenced(constants[0], rows, row_number)
            )
        else:
            is_total = is_final and bool(_TOTAL_LABEL.match(constants[0]))
        if is_total:
            totals_rows.add(row_number)
        else:
            previous_columns = {row_number: columns}
    return totals_rows


def _parse_formulas(data: bytes) -> Iterator[tuple[int, int, FormulaValue]]:
    row = 0
    for _, element in ElementTree.iterparse(io.BytesIO(data)):
        namespace, _, name = element.tag.partition("}")
        if name != "row" or "spreadsheetDrawing" in namespace:
            continue
        row, column = int(element.get("r") or row + 1), -1
        for cell in element:
            letters = cell.get("r", "").rstrip("0123456789")
            column = parse_column(letters) if letters else column + 1
            if (text := cell.findtext(namespace + "}f")) is not None:
                value = cell.findtext(namespace + "}v")
                # An empty value is a cached value only if the cell's type is a string type.
                is_cached = value or cell.get("t") == "str" or cell.get("t") == "inlineStr"
                yield row, column, FormulaValue(text, value if is_cached else None)
        element.clear()


def _has_placeholder_values(package: XlsxPackage) -> bool:
    """XlsxWriter stores 0 for every formula, with these calculation properties."""
    properties = package.workbook.iterfind("{*}calcPr[@calcId='124519'][@fullCalcOnLoad='1']")
    return next(properties, None) is not None


def _is_column_total(formula: str, row: int, column: int) -> bool:
    """Whether `formula` aggregates earlier rows, in `column` or without using `row`."""
    if not _AGGREGATE.search(formula):
        return False
    areas = [area for sheet_name, area in find_references(formula) if not sheet_name]
    uses_same_row = any(row in area.rows for area in areas if area.start.row)
    return bool(_TABLE_AGGREGATE.fullmatch(formula)) or any(
        area.is_range
        and (area.end.row or 0) < row
        and (column in area.columns or not uses_same_row)
        for area in areas
    )


def _is_derived_total(
    cells: Mapping[int, FormulaValue], row: int, totals_rows: Collection[int]
) -> bool:
    """Whether `row` follows a totals row and is computed from totals alone, like a tax."""
    if row - 1 not in totals_rows:
        return False
    references = (find_references(formula.text) for formula in cells.values())
    areas = [area for pairs in references for sheet_name, area in pairs if not sheet_name]
    return bool(areas) and all(area.rows.start in totals_rows for area in areas)


def _find_constant_totals(rows: Sequence[Sequence[object]]) -> set[int]:
    """Return the last row's number if it has only a total's label and sums pasted as values."""
    last_row = next((n for n in range(len(rows), 0, -1) if any(v != "" for v in rows[n - 1])), 0)
    values = rows[last_row - 1] if last_row else ()
    texts = [value.strip() for value in values if isinstance(value, str) and value]
    if len(texts) != 1 or not _TOTAL_LABEL.fullmatch(texts[0]):
        return set()
    is_sum = []
    for column, value in enumerate(values):
        if isinstance(value, int | float):
            cells = (row[column] for row in rows[: last_row - 1])
            numbers = [cell for cell in cells if isinstance(cell, int | float)]
            is_sum.append(len(numbers) > 2 and math.isclose(sum(numbers), value))
    return {last_row} if is_sum and all(is_sum) else set()


def _has_aggregate(cells: Mapping[int, FormulaValue]) -> bool:
    """Whether a formula is an aggregate function, or a sum of cells such as `D5+D9`."""
    texts = (formula.text for formula in cells.values())
    return any(_AGGREGATE.search(t) or re.fullmatch(r"[$\w]+(?:\+[$\w]+)+", t) for t in texts)


def _find_last_data_rows(rows: Sequence[Sequence[object]], formulas: Formulas) -> dict[int, int]:
    """Return, for each column, the last row that looks like data rather than a note or a total."""
    last_rows = {}
    for row_number, values in enumerate(rows, 1):
        cells = formulas.get(row_number, {})
        constants = {i: v for i, v in enumerate(values) if v != "" and i not in cells}
        for column in range(len(values)):
            is_number = isinstance(constants.get(column), int | float)
            if is_number or len(constants) + (column in cells) > 2:
                last_rows[column] = row_number
    return last_rows


def _is_referenced(name: str, rows: Sequence[Sequence[object]], excluded_row: int) -> bool:
    """Whether other rows use `name` as a parent or a path prefix, making it a concept."""
    pattern = re.compile(rf"{re.escape(name)}(?:$|\s*[>/:|\\»›→])", re.I)
    other_rows = (values for row_number, values in enumerate(rows, 1) if row_number != excluded_row)
    return any(pattern.match(str(value)) for values in other_rows for value in values)
