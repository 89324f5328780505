"""Protect sheets that hold a curator's decisions from being overwritten."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from os import PathLike
from os.path import isfile
from pathlib import Path

from taxograft.editing.decisions import find_decision_roles
from taxograft.editing.verdicts import find_filter_column
from taxograft.errors import InputError
from taxograft.formats import reports
from taxograft.formats.tabular.io import columns, json_lines, workbook
from taxograft.formats.tabular.io.delimited import TableRow
from taxograft.formats.tabular.io.spool import InputSpool, open_spool
from taxograft.formats.tabular.io.table import (
    MAX_HEADER_SEARCH_ROWS,
    ColumnsByRole,
    Table,
    find_header,
    stringify_cell,
)
from taxograft.formats.text.source import DECOMPRESSION_LIMIT_MESSAGE, SIZE_LIMIT_MESSAGE

# Decisions are read under any name, but scanning these formats as tables would only cost time.
_NON_TABLE_SUFFIXES = (".json", ".jsonld", ".obo", ".owl", ".rdf", ".ttl", ".xml")
_ACTION_KEY = re.compile(rf'(?i)"(?:{columns.DECISION_HEADINGS["action"].replace(", ", "|")})"')
_REMEDY = "Give the output another name, or delete it."


def check_unmarked(
    path: str | PathLike[str], replaceable_headers: Iterable[Sequence[str]] = ()
) -> None:
    """Raise `InputError` if `path` is a sheet with a filled `action` cell.

    A sheet whose header is one of `replaceable_headers` is the caller's earlier output, and passes.
    """
    headers = set(map(tuple, iter_marked_headers(path)))
    if headers and headers - set(map(tuple, replaceable_headers)):
        raise InputError(path, f"this file has decisions in its action column. {_REMEDY}")


def iter_marked_headers(path: str | PathLike[str]) -> Iterator[list[str]]:
    """Yield the header of each sheet in `path` that has a filled `action` cell."""
    if not isfile(path) or Path(path).suffix.lower() in _NON_TABLE_SUFFIXES:  # noqa: PTH113
        return
    try:
        yield from _scan_sheets(path)
    except InputError as error:
        # Anything else that cannot be parsed is not a sheet of decisions.
        is_too_large = error.message in (SIZE_LIMIT_MESSAGE, DECOMPRESSION_LIMIT_MESSAGE)
        if not is_too_large and not _is_io_error(error):
            return
        message = f"cannot be checked for decisions before it is replaced: {error.message}"
        raise InputError(path, f"{message} {_REMEDY}") from error


def _is_io_error(error: InputError) -> bool:
    return isinstance(error.__cause__, OSError)


def _scan_sheets(path: str | PathLike[str]) -> Iterator[list[str]]:
    """Yield the header of each sheet that has decisions. CSV and TSV use constant memory."""
    with open_spool(path) as spool:
        if json_lines.has_json_records(spool.head):
            yield from _scan_records(spool)
            return
        if workbook.is_workbook(spool.head):
            sheets: Iterable[Iterable[TableRow]] = (
                rows for _, rows in workbook.read_sheets(spool.head)
            )
        elif table := find_header(spool.head, _find_action_role):
            sheets = [chain([TableRow(table.header_line, table.headings)], spool.iter_rows(table))]
        else:
            return
        for rows in map(iter, sheets):
            for header in islice((row for row in rows if any(row.cells)), MAX_HEADER_SEARCH_ROWS):
                headings = list(map(stringify_cell, header.cells))
                if roles := _find_action_role(headings):
                    table = Table(headings, roles, [])
                    if any(table.get_value(row, "action") for row in rows):
                        yield headings
                    break


def _scan_records(spool: InputSpool) -> Iterator[list[str]]:
    """Yield a header if a record has a filled action. The output of `place` has no such key."""
    if not any(map(_ACTION_KEY.search, spool.iter_lines())):
        return
    lines, name = spool.iter_lines(), spool.head.name
    for record in json_lines.iter_json_records(name, lines, reports.convert_to_sheet_record):
        keys, cells = list(record.fields), list(record.fields.values())
        if (roles := _find_action_role(keys)) and stringify_cell(cells[roles["action"][0]]):
            yield ["label", "action"]
            return


def _find_action_role(headings: Sequence[str]) -> ColumnsByRole:
    """Return only the label and action roles, so that a duplicate heading hides no decisions."""
    roles = find_decision_roles(headings)
    action_column = roles["action"][0] if "action" in roles else find_filter_column(headings)
    if not roles or action_column is None:
        return {}
    return {"label": roles["label"][:1], "action": [action_column]}
