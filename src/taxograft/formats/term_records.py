"""Read terms from data frames, dictionaries and JSON, whose headings need no search."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

from taxograft.errors import InputError
from taxograft.formats import reports
from taxograft.formats.tabular.io import columns, frames, json_lines, records
from taxograft.formats.tabular.io.delimited import TableRow
from taxograft.formats.tabular.io.spool import InputSpool
from taxograft.formats.tabular.io.table import (
    Table,
    check_unique_roles,
)
from taxograft.formats.taxonomy_terms import add_label_column
from taxograft.formats.term_rows import (
    TERM_ROLES,
    RoleDetector,
    RowFactory,
    detect_primary_roles,
    detect_term_roles,
    has_category_as_label,
    iter_terms,
)
from taxograft.taxonomy import Term


def read_frame_terms(frame: Any, detect_roles: RoleDetector = detect_term_roles) -> list[Term]:
    """Read one term per row of a pandas or Polars data frame with a `label` column."""

    def has_missing_role(level: str) -> bool:
        column_roles = detect_primary_roles(list(map(str, frame.columns)))
        return bool(columns.detect_roles([level]).keys() & {*TERM_ROLES} - column_roles.keys())

    content = frames.read_frame(frame, has_missing_role)
    content = reports.convert_result_frame(content, reports.restore_term_record)
    return _read_memory_terms(content, detect_roles, "column")


def read_mapping_terms(
    numbered_mappings: Iterable[tuple[int, object]], detect_roles: RoleDetector
) -> list[Term]:
    """Read one term from each (position, dictionary)."""
    converted = (frames.convert_mapping(*pair) for pair in numbered_mappings)
    restored = [r._replace(fields=reports.restore_term_record(r.fields)) for r in converted]
    return _read_memory_terms(frames.build_list_table(restored), detect_roles, "key")


def _read_memory_terms(
    content: frames.MemoryTable, detect_roles: RoleDetector, noun: str
) -> list[Term]:
    name, headings, rows = content
    if detect_roles is detect_term_roles:
        headings, rows = add_label_column(headings, rows)
    table = _create_term_table(name, headings, detect_roles, noun, rows)
    return list(iter_terms(table, lambda: rows))


def open_json_terms(spool: InputSpool, detect_roles: RoleDetector) -> tuple[Table, RowFactory, int]:
    """Return the table, its rows and their count, after parsing the input once."""
    name, counter = spool.head.name, count()

    def iter_records() -> Iterator[records.Record]:
        lines = spool.iter_lines()
        return json_lines.iter_json_records(name, lines, reports.restore_term_record, "label")

    def iter_rows() -> Iterator[TableRow]:
        return records.iter_record_rows(keys, iter_records())

    keys = records.collect_keys(
        name, (record for record, _ in zip(iter_records(), counter, strict=False))
    )
    table = _create_term_table(name, keys, detect_roles, "key", iter_rows())
    return table, iter_rows, next(counter)


def _create_term_table(
    name: str,
    headings: list[str],
    detect_roles: RoleDetector,
    noun: str,
    rows: Iterable[TableRow] = (),
) -> Table:
    """Return the table of records or of a frame. `rows` may explain why it has no label."""
    roles = detect_roles(headings)
    if not roles or has_category_as_label(Table(headings, roles, [])):
        if row := next((row for row in rows if row.error), None):
            raise InputError(name, f"{row.error}.", row.line)
        raise InputError(name, records.describe_missing_key("'label'", headings, noun))
    table = Table(headings, {role: roles[role] for role in TERM_ROLES if role in roles}, [])
    check_unique_roles(name, table)
    return table
