"""Read items that are already filed: a table with a category column, or a reviewed result."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

from taxograft.editing.decisions import Decision
from taxograft.errors import InputError
from taxograft.formats import reports
from taxograft.formats.items import detect_item_roles
from taxograft.formats.references import ReferenceResolver
from taxograft.formats.tabular.io import columns, frames, json_lines
from taxograft.formats.tabular.io.delimited import TableRow
from taxograft.formats.tabular.io.table import ColumnsByRole, Table, find_header
from taxograft.formats.text.source import SourceFile
from taxograft.taxonomy import Query, Taxonomy, Term, normalize_label

logger = logging.getLogger(__name__)

_CATEGORY_HEADINGS = {
    "parents": "parents, parent id, category id, category code, category path, category, "
    "categories, category name, category label, product category, google product category, class"
}
_REVIEW_HEADINGS = {
    "action": columns.DECISION_HEADINGS["action"],
    "parent label": "parent label",
    "path": "path",
}
_REMEDY = "Filed items need a column such as 'title', and one such as 'category' or 'parents'."


def convert_examples(examples: Any, taxonomy: Taxonomy) -> list[Query]:
    """Return the filed items of a path, a data frame, dictionaries or `Query`s."""
    if isinstance(examples, str | PathLike):
        return read_examples(examples, taxonomy)
    if frames.is_frame(examples):
        content = frames.read_frame(examples)
        content = reports.convert_result_frame(content, reports.convert_to_sheet_record)
        return _read_memory_table(content, taxonomy)
    frames.check_iterable(examples, "examples", "a path, a data frame, dictionaries or Queries")
    items = list(examples)
    if all(isinstance(item, Query) for item in items):
        return _select_known([(None, query) for query in items], taxonomy, "examples")
    if not all(isinstance(item, Mapping) for item in items):
        raise InputError("examples", "expected only dictionaries, or only Queries.")
    records = (frames.convert_mapping(*pair) for pair in enumerate(items, 1))
    rows = [r._replace(fields=reports.convert_to_sheet_record(r.fields)) for r in records]
    return _read_memory_table(frames.build_list_table(rows), taxonomy)


def read_examples(path: str | PathLike[str], taxonomy: Taxonomy) -> list[Query]:
    """Read items with their categories, each of which is an id, a label or a path.

    Rows without a known category are skipped with a warning. If an `action` column has any value,
    only the accepted rows are read.

    Raises:
        InputError: The file is unreadable, lacks a column, or has no usable row, or a category is
            ambiguous.
    """
    source = SourceFile.from_path(path)
    if json_lines.has_json_records(source):
        lines = source.text.split("\n")
        records = json_lines.iter_json_records(source.name, lines, reports.convert_to_sheet_record)
        return _read_memory_table(frames.build_list_table(list(records), source.name), taxonomy)
    if (table := find_header(source, _detect_roles)) is None:
        raise source.make_error(f"there is no usable header. {_REMEDY}")
    return _read_table(source.name, table, taxonomy)


def _detect_roles(headings: Sequence[str]) -> ColumnsByRole:
    roles = detect_item_roles(headings) | columns.match_columns(headings, _CATEGORY_HEADINGS)
    if reports.is_report_header(headings) or "parent label" in headings:
        roles |= columns.match_columns(headings, _REVIEW_HEADINGS)
    return roles if {"label", "parents"} <= roles.keys() else {}


def _read_memory_table(content: frames.MemoryTable, taxonomy: Taxonomy) -> list[Query]:
    name, headings, rows = content
    if not (roles := _detect_roles(headings)):
        raise InputError(name, f"a column is missing. {_REMEDY}")
    return _read_table(name, Table(headings, roles, rows), taxonomy)


def _read_table(name: str, table: Table, taxonomy: Taxonomy) -> list[Query]:
    resolver, rows = ReferenceResolver(taxonomy.values()), list(table.rows)

    def is_accepted(row: TableRow) -> bool:
        action = table.get_value(row, "action")
        return Decision("", action=action, source=name, row=row.line).is_accepted

    def read_row(row: TableRow) -> Query:
        if error := table.find_row_error(row):
            raise LookupError(f"{error}.")
        ids = resolver.resolve_parents(table.get_list(row, "parents"))
        if label := table.get_value(row, "parent label"):
            ids = _reconcile_label(ids, label, table.get_value(row, "path"), resolver)
        term = Term(
            table.get_value(row, "label"),
            table.get_value(row, "definition"),
            table.get_list(row, "synonyms"),
            table.get_value(row, "id"),
        )
        return Query(term, ids)

    if any(table.get_value(row, "action") for row in rows):
        rows = list(filter(is_accepted, rows))
    elif "parent label" in table.roles:
        logger.info("%s: no row has an action, so every row counts as reviewed.", name)
    queries = []
    for row in rows:
        try:
            queries.append((row.line, read_row(row)))
        except LookupError as error:
            raise InputError(name, error.args[0], row.line) from error
    return _select_known(queries, taxonomy, name)


def _reconcile_label(
    ids: tuple[str, ...], label: str, suggested_path: str, resolver: ReferenceResolver
) -> tuple[str, ...]:
    """Return the category of a reviewed row, in which either the id or the label may be edited."""
    labels = {normalize_label(resolver.concepts[id].label) for id in ids if id in resolver.concepts}
    is_label_unedited = f" > {suggested_path}".endswith(f" > {label}")
    if normalize_label(label) in labels or (is_label_unedited and ids):
        return ids
    if ids and not (suggested_path and ids[0] in resolver.find_candidates(suggested_path)):
        raise LookupError(f"'parents' has {ids[0]}, but 'parent label' has {label!r}. Clear one.")
    return resolver.resolve_parents([label])


def _select_known(
    queries: Sequence[tuple[int | None, Query]], taxonomy: Taxonomy, name: str
) -> list[Query]:
    """Keep the items that have a title and a category in `taxonomy`. Each comes with its line."""
    known, skipped = [], []
    for line, query in queries:
        ids = tuple(id for id in query.parents if id in taxonomy)
        if ids and query.term.label.strip():
            known.append(replace(query, parents=ids))
        else:
            skipped.append((line, query))
    if not known and not skipped:
        raise InputError(name, "there are no filed items.")
    if skipped:
        line, query = skipped[0]
        location = f" on line {line}" if line else ""
        first = f"{query.term.label[:60]!r}{location}, under {', '.join(query.parents)[:80]!r}"
        if not known:
            raise InputError(name, f"no item has a category of the taxonomy. The first is {first}.")
        message = "%s: skipping %d item(s) without a title or a known category, such as %s."
        logger.warning(message, name, len(skipped), first)
    return known
