"""Read a taxonomy from a data frame or from dictionaries, and convert its edited copy back.

The data is written as CSV in memory, so that the readers and writers of files apply unchanged.
"""

import csv
import io
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from taxograft.errors import InputError
from taxograft.formats.document import ReadOptions
from taxograft.formats.tabular.io import delimited, frames
from taxograft.formats.tabular.io.cells import format_value, is_flat_list
from taxograft.formats.text.edits import TextEdit
from taxograft.formats.text.source import SourceFile

_EXPECTED_TYPES = "a path, a pandas or Polars data frame, or a list of dictionaries"


@dataclass(frozen=True)
class MemorySource(SourceFile):
    """A snapshot of Python data as CSV, or as JSON if its records are nested."""

    table: frames.MemoryTable | None = field(default=None, compare=False, repr=False)
    """The original cells, or None for nested records."""
    library: frames.Library | None = None
    index_names: tuple[str, ...] = ()
    dtypes: Mapping[str, Any] = field(default_factory=dict, compare=False)

    @classmethod
    def from_data(cls, data: Any) -> "MemorySource":
        if frames.is_series(data):
            is_unnamed = not (data.name and isinstance(data.name, str))
            data = data.to_frame("path") if is_unnamed else data.to_frame()
        if library := frames.detect_library(data):
            table = frames.read_frame(data)
        else:
            frames.check_iterable(data, "taxonomy", _EXPECTED_TYPES)
            records = [frames.convert_mapping(*pair) for pair in enumerate(data, 1)]
            table = frames.build_list_table(records)
        if invalid_row := next((row for row in table.rows if row.error), None):
            raise InputError(table.name, f"{invalid_row.error}.", invalid_row.line)
        if not table.rows or not table.headings:
            raise InputError(table.name, "it is empty, so there are no concepts.")
        if not library and any(map(_has_nested_records, (row.cells for row in table.rows))):
            text = json.dumps(
                [r.fields for r in records], ensure_ascii=False, indent=1, default=str
            )
            return cls(table.name, text.encode(errors="replace"), known_encoding="utf-8")
        cells = ([*map(format_value, row.cells)] for row in table.rows)
        header = [table.headings] * _has_header(table)
        delimited.write_rows([*header, *cells], file := io.BytesIO(), ",")
        is_pandas = library == "pandas"
        return cls(
            table.name,
            file.getvalue(),
            known_encoding="utf-8",
            table=table,
            library=library,
            index_names=tuple(frames.list_named_levels(data)),
            dtypes=dict(data.dtypes.items()) if is_pandas else {},
        )

    @property
    def suffix(self) -> str:
        return ".csv" if self.table else ".json"

    def complete_options(self, options: ReadOptions) -> ReadOptions:
        """Set the format, so that no cell's text can make the data look like another format."""
        return replace(options, format=options.format or ("table" if self.table else "json"))

    def apply_edits(self, edits: Iterable[TextEdit], errors: str = "strict") -> "MemorySource":
        return replace(self, data=super().apply_edits(edits, errors).data, is_copy=True)

    def to_records(self) -> list[dict[str, Any]]:
        if self.table is None:
            return list(json.loads(self.data))
        headings, rows = self._restore_rows(self.table)
        return [dict(zip(headings, row, strict=True)) for row in rows]

    def to_frame(self, library: str | None) -> Any:
        if self.table is None:
            raise InputError(self.name, "nested records have no data frame. Use to_records.")
        library = library or self.library or "pandas"
        frame = frames.build_frame(library, *self._restore_rows(self.table))
        if library != "pandas":
            return frame
        if not _has_header(self.table):
            frame.columns = range(len(frame.columns))
        for heading, dtype in self.dtypes.items():
            # Only the nullable types, such as Int64, cannot be inferred from the values.
            if heading in frame and str(dtype).startswith(("Int", "UInt", "Float", "boolean")):
                with suppress(TypeError, ValueError):
                    frame[heading] = frame[heading].astype(dtype)
        return frame.set_index(list(self.index_names)) if self.index_names else frame

    def _restore_rows(self, table: frames.MemoryTable) -> tuple[list[str], list[list[object]]]:
        """Return the headings and rows of `data`, with the types of the original cells."""
        rows = list(csv.reader(io.StringIO(self.data.decode(), newline="")))
        width = max(map(len, rows))
        if _has_header(table):
            headings = list(map(delimited.unescape_formula, rows.pop(0)))
        else:
            headings = list(map(str, range(width)))
        parsers = [
            _create_parser([row.cells[i] for row in table.rows if i < len(row.cells)])
            for i in range(width)
        ]
        padded_rows = (row + [""] * (width - len(row)) for row in rows)
        return headings, [
            [parse_cell(cell) for parse_cell, cell in zip(parsers, row, strict=True)]
            for row in padded_rows
        ]


class MemoryOrigin(NamedTuple):
    """How a taxonomy was loaded from Python data, which `apply` needs in order to revise it."""

    source: MemorySource
    options: ReadOptions
    branch: str | None


def _has_nested_records(cells: Sequence[object]) -> bool:
    return any(isinstance(cell, list) and any(isinstance(i, dict) for i in cell) for cell in cells)


def _has_header(table: frames.MemoryTable) -> bool:
    """Whether the columns have names. pandas numbers those of a file without a header."""
    return table.headings != list(map(str, range(len(table.headings))))


def _create_parser(values: Sequence[Any]) -> Callable[[str], object]:
    """Return a function that converts a cell's text to a value like those of its column."""
    value_by_text = {format_value(value): value for value in values}
    present_values = [value for value in values if value is not None]
    has_lists = any(map(is_flat_list, present_values))
    items = [item for v in present_values for item in (v if is_flat_list(v) else [v])]
    item_types = set(map(type, items))

    def parse_item(text: str) -> object:
        for number_type in (int, float) if item_types and item_types <= {int, float} else ():
            with suppress(ValueError):
                if format_value(number := number_type(text)) == text:
                    return number
        return text

    def parse_cell(cell: str) -> object:
        if (text := delimited.unescape_formula(cell)) in value_by_text:
            value = value_by_text[text]
            return list(value) if isinstance(value, list) else value
        if has_lists:
            return [parse_item(item) for item in text.split("|") if item]
        return parse_item(text) if text else None

    return parse_cell
