"""Read a file of terms that is itself a taxonomy, such as a supplier's list of category paths."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType

from taxograft.formats.detection import open_memory_document
from taxograft.formats.document import PATH_SEPARATOR, Document, ReadOptions, meets_threshold
from taxograft.formats.headings import select_primary_headings
from taxograft.formats.stated_positions import read_stated_positions
from taxograft.formats.tabular.base import TabularDocument
from taxograft.formats.tabular.headings import detect_taxonomy_roles
from taxograft.formats.tabular.io import json_lines, workbook
from taxograft.formats.tabular.io.delimited import TableRow
from taxograft.formats.tabular.io.table import TABLE_SUFFIXES, ColumnsByRole, Table, find_header
from taxograft.formats.tabular.path_syntax import detect_path_syntax
from taxograft.formats.term_rows import TERM_ROLES, has_unknown_column
from taxograft.formats.text.source import SourceFile
from taxograft.taxonomy import Taxonomy, Term

TAXONOMY_SUFFIXES = (".xml", ".rdf", ".owl", ".ttl", ".obo", ".yml", ".yaml")
# The children in `place`'s own output are suggestions, each with a confidence.
_NESTED_CHILDREN = re.compile(
    r'"(?:child|narrower|sub[ _-]?(?:categor|class|term|topic))[\w -]{0,20}"\s*:\s*\[\s*\{'
    r'(?![^{}]*"confidence")',
    re.IGNORECASE,
)
# This excludes a comparison such as "age > 65", and a substitution such as "c.76A > C".
_PATH_STEP = re.compile(r" > [^\W\d].")
_STRUCTURE_ROLES = ("parents", "path", "tiers", "tier ids", "level", "children")
_SAMPLED_LINE_COUNT = 200


def is_taxonomy_file(head: SourceFile) -> bool:
    """Whether the start of a file shows a hierarchy, and no column of plain labels."""
    if head.suffix in TAXONOMY_SUFFIXES:
        return True
    is_workbook = workbook.is_workbook(head)
    if not is_workbook and json_lines.has_json_records(head):
        return head.suffix == ".json" and bool(_NESTED_CHILDREN.search(head.text))
    # The reader that follows logs the notices about the header.
    table = find_header(replace(head, is_copy=True), _detect_roles)
    if not is_workbook and head.suffix not in TABLE_SUFFIXES:
        lines = head.text.split("\n")[:_SAMPLED_LINE_COUNT]
        # Elsewhere in a list, a line such as "type, class" is a term and not a header.
        if not (table and table.headings[1:]) or "".join(lines[: table.header_line - 1]).strip():
            return _are_paths(lines)
    if table is None:
        return not is_workbook and _are_paths(head.text.split("\n")[:_SAMPLED_LINE_COUNT])
    rows = table.rows[:_SAMPLED_LINE_COUNT]
    if "label" in table.roles:
        has_structure = not table.roles.keys().isdisjoint(["parents", "path", "tiers"])
        return not has_structure and _are_paths(table.read_values("label", rows))
    return _has_only_positions(replace(table, rows=rows))


def add_label_column(headings: list[str], rows: list[TableRow]) -> tuple[list[str], list[TableRow]]:
    """Label each row with its last segment, if the table has only paths or tiers."""
    table = Table(headings, _detect_roles(headings), rows)
    if "label" in table.roles or not table.roles or not _has_only_positions(table):
        return headings, rows
    terms = [Term("", extra=dict(zip(headings, row.cells, strict=False))) for row in rows]
    return ["label", *headings], [
        row._replace(cells=["".join(position.path[-1:]), *row.cells])
        for row, position in zip(rows, read_stated_positions(terms), strict=True)
    ]


def _has_only_positions(table: Table) -> bool:
    if has_unknown_column(table):
        return False  # That column may hold the terms.
    paths = table.read_values("path", table.rows)
    return "tiers" in table.roles or bool(detect_path_syntax(paths, is_path_column=True))


def _detect_roles(headings: Sequence[str]) -> ColumnsByRole:
    return detect_taxonomy_roles(select_primary_headings(headings), {})


def _are_paths(lines: Sequence[str]) -> bool:
    """Whether `lines` are mostly paths that share roots, or roots and the paths below them."""
    # A line may start with an id, as in "7 - Bikes".
    texts = [text for line in lines if (text := re.sub(r"^\S+ - ", "", line.strip()))]
    path_roots = {text.partition(PATH_SEPARATOR)[0] for text in texts if _PATH_STEP.search(text)}
    roots = [text.partition(PATH_SEPARATOR)[0] for text in texts]
    return meets_threshold(root in path_roots for root in roots) and len(set(roots)) < len(roots)


def read_taxonomy_table(source: SourceFile) -> Table:
    """Return a table of terms with a row for each concept of the taxonomy in `source`."""
    document = open_memory_document(source, ReadOptions())
    return build_taxonomy_table(document.taxonomy, *_read_extra_columns(document))


def build_taxonomy_table(
    taxonomy: Taxonomy,
    extra_headings: Sequence[str] = (),
    extra_cells: Mapping[str, Sequence[object]] = MappingProxyType({}),
) -> Table:
    """Return a table of terms with a row for each concept. `extra_cells` is keyed by id."""
    # A concept without an id of its own has its label or path as one.
    implied_ids = {c.id for c in taxonomy.values() if c.id == c.label or PATH_SEPARATOR in c.id}
    has_ids, has_paths = len(implied_ids) < len(taxonomy), bool(implied_ids)
    rows = []
    for number, concept in enumerate(taxonomy.values(), 1):
        id = "" if concept.id in implied_ids else concept.id
        cells: list[object] = [id, concept.label, concept.synonyms, concept.definition]
        if has_ids:
            parent_ids = taxonomy.list_stated_parents(concept.id)
            cells.append("|".join(parent for parent in parent_ids if parent not in implied_ids))
        if has_paths:
            cells.append(PATH_SEPARATOR.join(taxonomy.get_label_path(concept.id)))
        rows.append(TableRow(concept.line or number, [*cells, *extra_cells.get(concept.id, ())]))
    headings = [*TERM_ROLES, *["source parent"] * has_ids, *["source path"] * has_paths]
    headings += extra_headings
    return Table(headings, {role: [column] for column, role in enumerate(TERM_ROLES)}, rows)


def _read_extra_columns(document: Document) -> tuple[list[str], dict[str, list[object]]]:
    """Return the headings of a table's pass-through columns, and their cells by concept id."""
    if not isinstance(document, TabularDocument) or not document.table.header_line:
        return [], {}
    table = document.table
    used_columns = set(table.get_column_indices([*TERM_ROLES, *_STRUCTURE_ROLES]))
    columns = [i for i in range(len(table.headings)) if i not in used_columns]
    return [table.headings[i] for i in columns], {
        id: [row.cells[i] for i in columns if i < len(row.cells)]
        for id, rows in document.rows_by_id.items()
        for row in rows[:1]
    }
