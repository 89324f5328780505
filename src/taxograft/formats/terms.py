"""Read the terms to place from a list, a table or JSON, and queries with known parents."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice, repeat
from os import PathLike

from taxograft.formats.references import ReferenceResolver
from taxograft.formats.stated_positions import strip_stated_position
from taxograft.formats.tabular.io import columns, frames, json_lines, records, workbook
from taxograft.formats.tabular.io.delimited import TableRow
from taxograft.formats.tabular.io.spool import InputSpool, open_spool
from taxograft.formats.tabular.io.table import (
    TABLE_SUFFIXES,
    Table,
    check_formulas_cached,
    check_unique_roles,
    create_missing_columns_error,
    describe_uncached_formulas,
    find_header,
    find_table,
    read_headerless_table,
    stringify_cell,
)
from taxograft.formats.taxonomy_terms import (
    TAXONOMY_SUFFIXES,
    is_taxonomy_file,
    read_taxonomy_table,
)
from taxograft.formats.term_records import open_json_terms
from taxograft.formats.term_rows import (
    TERM_ROLES,
    RoleDetector,
    RowFactory,
    detect_term_roles,
    has_category_as_label,
    iter_terms,
)
from taxograft.formats.text.source import SourceFile
from taxograft.taxonomy import Query, Taxonomy, Term

logger = logging.getLogger(__name__)

_UNSUPPORTED_SUFFIXES = (*TAXONOMY_SUFFIXES, ".rtf", ".html", ".pdf", ".docx")
_FORMAT_HINT = (
    "Use a .txt file with one term per line, or a table with a header such as: label, definition."
)


class TermFile:
    """The terms of a file. Each iteration reads them again, to bound memory use."""

    def __init__(self, spool: InputSpool, detect_roles: RoleDetector = detect_term_roles) -> None:
        source = spool.head
        # Items have other headings, and are never a taxonomy.
        is_taxonomy = detect_roles is detect_term_roles and is_taxonomy_file(source)
        if source.suffix in _UNSUPPORTED_SUFFIXES and not is_taxonomy:
            raise source.make_error(
                f"terms cannot be read from a {source.suffix} file. {_FORMAT_HINT}"
            )
        is_table = source.suffix in TABLE_SUFFIXES or workbook.is_workbook(source)
        self._spool = spool
        self._read_rows: RowFactory
        if is_taxonomy:
            table = read_taxonomy_table(spool.read_source())
            self._table, self._read_rows = table, lambda: table.rows
            self._term_count = len(table.rows)
        elif json_lines.has_json_records(source):
            self._table, self._read_rows, self._term_count = open_json_terms(spool, detect_roles)
        else:
            self._table, self._read_rows = (
                _open_table(spool, detect_roles) if is_table else _open_list(spool, detect_roles)
            )
            self._term_count = sum(1 for _ in self._read_rows())
        if workbook.is_workbook(source):
            self._table = _warn_uncached_formulas(source, self._table, self._read_rows())
        if not self._term_count:
            raise source.make_error(f"there are no terms. {_FORMAT_HINT}")

    def __len__(self) -> int:
        return self._term_count

    def __iter__(self) -> Iterator[Term]:
        return iter_terms(self._table, self._read_rows)

    def iter_ids(self) -> Iterator[str]:
        """Yield each term's provided id, or "". This is much faster than building the terms."""
        if "id" not in self._table.roles:
            return repeat("", self._term_count)
        return (self._table.get_value(row, "id") for row in self._read_rows())

    def compute_fingerprint(self) -> str:
        """Return a digest of the content and suffix, which together determine the terms."""
        return self._spool.compute_digest() + self._spool.head.suffix


@contextmanager
def open_terms(path: str | PathLike[str]) -> Iterator[TermFile]:
    with open_spool(path) as spool:
        yield TermFile(spool)


def read_terms(path: str | PathLike[str]) -> list[Term]:
    """Read the terms to place from a file.

    Args:
        path: A text file with one term per line, a table with a `label` column, or JSON Lines
            with that key. A taxonomy gives a term for each concept. "-" reads standard input.

    Returns:
        The terms in file order. An invalid row yields a term whose `error` is set.

    Raises:
        InputError: The file is unreadable, has an unsupported format or contains no terms.
    """
    with open_terms(path) as terms:
        return list(terms)


def read_queries(path: str | PathLike[str], taxonomy: Taxonomy) -> list[Query]:
    """Read terms with known parents, for evaluation.

    Args:
        path: A table or JSON Lines with the columns `label` and `parents`.
        taxonomy: The taxonomy in which the parents' ids, labels or paths are resolved.

    Returns:
        One query per row, in file order.

    Raises:
        InputError: The file is unreadable or has no rows, a required column is missing, a row
            is invalid, or a parent is ambiguous.
    """
    source, required_roles = SourceFile.from_path(path), ("label", "parents")
    is_json = json_lines.has_json_records(source)
    table = (_read_json_table if is_json else find_table)(source, required_roles)
    if table is None:
        raise create_missing_columns_error(
            source, required_roles, "Put the expected parents in the column 'parents'."
        )
    resolver, queries = ReferenceResolver(taxonomy.values()), []
    for row, term in zip(table.rows, iter_terms(table, lambda: table.rows), strict=True):
        if term.error:
            raise source.make_error(
                f"{table.find_row_error(row) or 'the label is empty'}.", row.line
            )
        try:
            parent_ids = resolver.resolve_parents(table.get_list(row, "parents"))
            queries.append(Query(strip_stated_position(term), parent_ids))
        except LookupError as error:
            raise source.make_error(error.args[0], row.line) from error
    if not queries:
        raise source.make_error("there are no terms below the header.")
    return queries


def _read_json_table(source: SourceFile, required_roles: Sequence[str]) -> Table:
    parsed = json_lines.iter_json_records(source.name, source.text.split("\n"), dict)
    _, keys, rows = frames.build_list_table(list(parsed), source.name)
    roles = columns.detect_roles(keys)
    if not any(row.error for row in rows) and (missing := set(required_roles) - roles.keys()):
        raise source.make_error(records.describe_missing_key(repr(min(missing)), keys))
    check_unique_roles(source.name, table := Table(keys, roles, rows))
    return table


def _open_table(spool: InputSpool, detect_roles: RoleDetector) -> tuple[Table, RowFactory]:
    """Open a table that has a `label` column, or a single column without a header."""
    table = find_header(spool.head, detect_roles)
    if table and not has_category_as_label(table):
        return table, partial(spool.iter_rows, table)
    headerless_table = read_headerless_table(spool.head)
    if headerless_table.sheet:
        check_formulas_cached(spool.head, headerless_table.rows)
    non_empty_columns = {
        i
        for row in spool.iter_rows(headerless_table)
        for i, cell in enumerate(row.cells)
        if stringify_cell(cell)
    }
    if (
        table
        or len(non_empty_columns) != 1
        or columns.detect_roles([stringify_cell(cell) for cell in headerless_table.rows[0].cells])
    ):
        raise create_missing_columns_error(spool.head, ["label"], _FORMAT_HINT)
    [label_column] = non_empty_columns
    table = Table([""] * (label_column + 1), {"label": [label_column]}, [])
    return table, partial(spool.iter_rows, headerless_table)


def _warn_uncached_formulas(source: SourceFile, table: Table, rows: Iterable[TableRow]) -> Table:
    """Warn of formulas without a cached value in the pass-through columns.

    The returned table has only the term roles, so that those cells cannot invalidate a row.
    """
    table = replace(table, roles={r: table.roles[r] for r in TERM_ROLES if r in table.roles})
    extra_columns = set(range(len(table.headings))) - set(table.get_column_indices(TERM_ROLES))
    if message := describe_uncached_formulas(rows, extra_columns):
        logger.warning("%s: %s. These cells are empty in the output.", source.name, message)
    return table


def _open_list(spool: InputSpool, detect_roles: RoleDetector) -> tuple[Table, RowFactory]:
    """Open text as a list, where commas are part of a term, unless it has a table header."""

    def iter_rows() -> Iterator[TableRow]:
        return (
            TableRow(line_number, [line])
            for line_number, line in enumerate(spool.iter_lines(), 1)
            if line.strip()
        )

    table, first_row = find_header(spool.head, detect_roles), next(iter_rows(), TableRow(0, [""]))
    if table and table.headings[1:]:
        # Two indicators of a header are required, since "name, family" could be a term.
        indicators = [
            table.header_line == first_row.line,
            len(table.roles) > 1,
            columns.detect_roles(table.headings[:1]),
        ]
        if sum(map(bool, indicators)) >= 2:
            return _open_table(spool, detect_roles)
    if any("\t" in line.strip() for line in spool.iter_lines()):
        raise create_missing_columns_error(spool.head, ["label"], _FORMAT_HINT)
    has_header = stringify_cell(first_row.cells[0]).casefold() in (
        "label",
        "labels",
        "term",
        "terms",
    )
    return Table(["label"], {"label": [0]}, []), lambda: islice(iter_rows(), has_header, None)
