"""Read decisions from a file, from standard input or from Python data."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

from taxograft.editing.decisions import (
    Decision,
    find_decision_roles,
    find_update_roles,
    read_decision_table,
)
from taxograft.errors import DecisionError, InputError
from taxograft.formats import reports
from taxograft.formats.tabular.io import frames, json_lines, records
from taxograft.formats.tabular.io.table import (
    Table,
    check_formulas_cached,
    check_unique_roles,
    create_missing_columns_error,
    find_header,
)
from taxograft.formats.term_rows import detect_primary_roles
from taxograft.formats.text.source import SourceFile

_EXPECTED_TYPES = "a path, a data frame, or a list of Decisions or dictionaries"


def read_decisions(path: str | PathLike[str]) -> list[Decision]:
    """Read a table of decisions, such as a marked-up sheet from `place`.

    Args:
        path: A CSV, TSV, XLSX or JSON Lines file with the columns `label` and `parents`, or "-"
            for standard input.

    Returns:
        One decision for each row, with `row` numbered as a spreadsheet would. In JSON,
        `row` is the line.

    Raises:
        InputError: If the file cannot be read, or lacks those columns.
        DecisionError: If a row is malformed.
    """
    source = SourceFile.from_stdin() if path == "-" else SourceFile.from_path(path)
    if json_lines.has_json_records(source):
        lines = source.text.split("\n")
        parsed = json_lines.iter_json_records(source.name, lines, reports.convert_to_sheet_record)
        return _read_memory_table(frames.build_list_table(list(parsed), source.name), "key")
    table = find_header(source, find_decision_roles) or find_header(source, find_update_roles)
    if table is None:
        remedy = "Decisions are a table with a header such as: label, parents, action."
        raise create_missing_columns_error(source, ("label", "parents"), remedy)
    if "action" not in table.roles:
        check_formulas_cached(source, table.rows)  # Any column may hold the verdicts.
    return read_decision_table(source.name, table)


def convert_decisions(decisions: Any) -> list[Decision]:
    """Return the decisions of a path, a data frame, or `Decision`s or dictionaries."""
    if isinstance(decisions, str | PathLike):
        return read_decisions(decisions)
    if frames.is_frame(decisions):
        content = frames.read_frame(decisions)
        content = reports.convert_result_frame(content, reports.convert_to_sheet_record)
        return _read_memory_table(content, "column")
    items = [decisions] if isinstance(decisions, Decision | Mapping) else decisions
    frames.check_iterable(items, "decisions", _EXPECTED_TYPES)
    numbered_items = list(enumerate(items, 1))
    for number, item in numbered_items:
        if not isinstance(item, Decision | Mapping):
            message = f"expected a Decision or a dictionary, not {type(item).__name__}."
            raise DecisionError("decisions", message, number)
    converted = (frames.convert_mapping(*p) for p in numbered_items if isinstance(p[1], Mapping))
    rows = [r._replace(fields=reports.convert_to_sheet_record(r.fields)) for r in converted]
    parsed = iter(_read_memory_table(frames.build_list_table(rows), "key"))
    return [item if isinstance(item, Decision) else next(parsed) for _, item in numbered_items]


def _read_memory_table(content: frames.MemoryTable, noun: str) -> list[Decision]:
    name, headings, rows = content
    if not rows:
        return []
    roles = find_decision_roles(headings) or find_update_roles(headings)
    if not roles and not any(row.error for row in rows):
        expected = "'parents'" if "label" in detect_primary_roles(headings) else "'label'"
        raise InputError(name, records.describe_missing_key(expected, headings, noun))
    check_unique_roles(name, table := Table(headings, roles, rows))
    return read_decision_table(name, table)
