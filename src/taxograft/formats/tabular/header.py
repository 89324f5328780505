"""Find the header and the data rows of a taxonomy table, even if no heading is recognized."""

import logging
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from taxograft.formats.derived_fields import select_samples
from taxograft.formats.document import ReadOptions, meets_threshold
from taxograft.formats.profiles import IDENTIFIER
from taxograft.formats.references import NO_PARENT_MARKERS
from taxograft.formats.tabular import headings as heading_roles
from taxograft.formats.tabular.inference import create_profiles
from taxograft.formats.tabular.io.delimited import TableRow
from taxograft.formats.tabular.io.table import MAX_HEADER_SEARCH_ROWS, Table, stringify_cell
from taxograft.formats.tabular.path_syntax import has_path_heading
from taxograft.formats.tabular.tiers import has_row_per_ancestor
from taxograft.formats.text.source import SourceFile
from taxograft.taxonomy import normalize_label

logger = logging.getLogger(__name__)

_SECTION_CODE = re.compile(r"[A-Z]|[IVXL]+")
# A unit, a data type, or the rule below the header of a Markdown table.
_ANNOTATION = re.compile(
    r"\(.*\)|<[\w ]+>|\[[\w ]+\]|:?-+:?|(?:str(?:ing)?|text|int(?:eger)?|number|numeric|"
    r"bool(?:ean)?|float|date|(?:var)?char|uri|url|required|optional|mandatory)(?: ?\(.*\))?",
    re.I,
)
_ROLE_BY_TEMPLATE_STRING = {
    "id": re.compile("ID"),
    "label": re.compile(r"LABEL|AL? rdfs:label(?:@\S+)?"),
    "parents": re.compile(r"S?C %(?: SPLIT=.+)?"),
    "definition": re.compile(r"AL? (?:IAO:0000115|definition)(?:@\S+)?"),
}


def split_header(source: SourceFile, table: Table, options: ReadOptions) -> Table:
    """Return `table`, whose rows are all data so far, without its title rows and its header."""
    leading_rows = table.rows[:MAX_HEADER_SEARCH_ROWS]
    index = next((i for i, row in enumerate(leading_rows) if len(_list_cells(row)) > 1), 0)
    row, body = table.rows[index], replace(table, rows=table.rows[index + 1 :])
    cells = [table.get_cell(row, column) for column in range(len(table.headings))]
    if body.rows and _is_header(cells, body, options):
        rows = [other for other in body.rows if other.cells != row.cells]
        table = replace(table, headings=cells, rows=rows, header_line=row.line)
    else:
        table = replace(table, rows=_remove_titles_and_total(table.rows, index))
    if index and table.rows[0].line >= row.line and not source.is_copy:
        logger.info("%s: skipped the rows above line %d.", source.name, row.line)
    roles = heading_roles.match_overrides(table.headings, options.columns, allows_numbers=True)
    if roles is None:
        names = ", ".join(map(repr, options.columns.values()))
        raise source.make_error(f"no row has the headings {names} beside a column of labels.")
    headings = heading_roles.localize_headings(table.headings, options.language)
    return replace(table, roles=heading_roles.complete_roles(headings, roles))


def apply_template_roles(table: Table, overrides: Mapping[str, str]) -> Table:
    """Return `table` with the roles that the second header row of a ROBOT template gives."""
    cells = [stringify_cell(cell) for row in table.rows[:1] for cell in row.cells]
    roles = {
        role: columns if role == "parents" else columns[:1]
        for role, pattern in _ROLE_BY_TEMPLATE_STRING.items()
        if (columns := [column for column, cell in enumerate(cells) if pattern.fullmatch(cell)])
    }
    if not roles.keys() >= {"id", "label"}:
        return table
    roles |= {role: table.roles[role] for role in overrides}
    used_columns = {column for columns in roles.values() for column in columns}
    other_roles = {role: c for role, c in table.roles.items() if used_columns.isdisjoint(c)}
    return replace(table, roles=other_roles | roles, rows=table.rows[1:])


def add_unheaded_tiers(table: Table) -> Table:
    """Return `table` with the tiers beyond its last heading, if each of their parents has a row."""
    tiers, width = table.roles.get("tiers", []), len(table.headings)
    if (
        tiers[-1:] != [width - 1]
        or (end := max((len(r.cells) for r in table.rows), default=0)) <= width
    ):
        return table
    roles = table.roles | {"tiers": [*tiers, *range(width, end)]}
    wide_table = replace(table, headings=table.headings + [""] * (end - width), roles=roles)
    profiles = create_profiles(wide_table)
    tier_profiles = [profiles[column] for column in roles["tiers"]]
    has_tiers = profiles[width].is_name and has_row_per_ancestor(tier_profiles, 1)
    return wide_table if has_tiers and "tier ids" not in roles else table


def has_annotation_row(table: Table) -> bool:
    """Whether the first row gives the columns' units, types or descriptions, and no concept."""
    if not table.header_line or len(table.rows) < 3:
        return False
    row, other_rows = table.rows[0], table.rows[1:]
    cells = _list_cells(row)
    if cells[1:] and all(map(_ANNOTATION.fullmatch, cells)):
        return True
    id, parent = table.get_value(row, "id"), table.get_value(row, "parents")
    is_text_id = re.fullmatch(r"\D+", id) and meets_threshold(
        (IDENTIFIER.fullmatch(table.get_value(r, "id")) for r in select_samples(other_rows)), 0.9
    )
    is_text_parent = re.fullmatch(r"\D+", parent) and parent.casefold() not in NO_PARENT_MARKERS
    if not is_text_id or not (is_text_parent or id.count(" ") > 1):
        return False
    names = {id, table.get_value(row, "label"), parent} - {""}
    return names.isdisjoint(table.read_values("parents", other_rows))


def join_split_labels(source: SourceFile, table: Table) -> Table:
    """Rejoin the labels that an unquoted ", " splits into trailing cells without a role."""
    column = max(table.get_column_indices(table.roles), default=0)
    if (
        table.delimiter != ","
        or [column] not in (table.roles.get("label"), table.roles.get("path"))
        or set(table.headings[column + 1 :]) != {""}
        or all(row.cells[column + 1 :] for row in table.rows)
    ):
        return table
    lines, rows = source.text.split("\n"), []
    for row in table.rows:
        label = ", ".join(map(str, row.cells[column:]))
        is_split = lines[row.line - 1].endswith("," + label)
        rows.append(row._replace(cells=[*row.cells[:column], label]) if is_split else row)
    return replace(table, rows=rows)


def remove_non_data_rows(table: Table) -> Table:
    pairs = zip(table.rows, table.read_values("id", table.rows), strict=True)
    return replace(table, rows=[row for row, id in pairs if not _is_non_data_row(table, row, id)])


def _remove_titles_and_total(rows: list[TableRow], title_count: int) -> list[TableRow]:
    """Return the data rows of a table without a header, whose first rows may have one cell."""
    if _list_cells(rows[-1])[:1] == ["Total"] and not any(
        map(str.isalpha, "".join(_list_cells(rows[-1])[1:]))
    ):
        rows = rows[:-1] or rows
    cells_per_row = list(map(_list_cells, rows[title_count : title_count + MAX_HEADER_SEARCH_ROWS]))
    known_cells = {cell for cells in cells_per_row for cell in cells}
    titles = [cell for row in rows[:title_count] for cell in _list_cells(row)]
    is_data = any(
        title in known_cells or IDENTIFIER.fullmatch(title) for title in titles
    ) or not meets_threshold((len(cells) > 1 for cells in cells_per_row), 1)
    return rows if is_data else rows[title_count:]


def _list_cells(row: TableRow) -> list[str]:
    return list(filter(None, map(stringify_cell, row.cells)))


def _is_header(cells: list[str], body: Table, options: ReadOptions) -> bool:
    """Whether `cells` are known headings, or differ in kind from the values below them."""
    profiles = create_profiles(body)
    pairs = [(cell, p) for cell, p in zip(cells, profiles, strict=True) if p.filled_sample]
    if len(pairs) == 1 and has_path_heading([pairs[0][0], *pairs[0][1].values]):
        return True
    identifiers = [cell for cell, profile in pairs if cell and profile.is_identifier]
    if options.columns and heading_roles.match_overrides(cells, options.columns):
        return not all(value.isdecimal() for value in options.columns.values())
    if any(re.fullmatch(r"[\d.-]+|[A-Z]\d\d+\S*|\S*[:/]\S*", cell) for cell in identifiers):
        return False
    if heading_roles.complete_roles(cells, {}) or any(
        not IDENTIFIER.fullmatch(cell)
        and not _SECTION_CODE.fullmatch(cell)
        and cell.casefold() not in NO_PARENT_MARKERS
        for cell in identifiers
    ):
        return True
    counts = Counter(normalize_label(value) for profile in profiles for value in profile.values)
    return all(cell and normalize_label(cell) not in counts for cell, _ in pairs) and any(
        meets_threshold(
            (counts[normalize_label(value)] > 1 for value in profile.filled_sample), 0.9
        )
        or (profile is profiles[0] and not all(profile.sample))
        for _, profile in pairs
    )


def _is_non_data_row(table: Table, row: TableRow, id: str) -> bool:
    """Whether the row is a comment, a total, or the template strings of a ROBOT template."""
    if str(row.cells[0]).startswith("#"):
        is_single_cell = not any(table.get_cell(row, column) for column in range(1, len(row.cells)))
        has_comment_prefix = re.match(r"#+\s", str(row.cells[0]))
        if (has_comment_prefix or is_single_cell) and table.roles.get("id") == [0]:
            return True
        return bool(has_comment_prefix) and len(row.cells) != len(table.headings)
    if id.casefold().rstrip(":") in ("total", "grand total"):
        return not re.search(r"[^\W\d]", table.get_value(row, "label"))
    return id == "ID" and table.get_value(row, "label") in ("LABEL", "A rdfs:label")
