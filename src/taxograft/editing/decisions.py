"""A curator's decision about each term, and the reader for tables of decisions."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from taxograft.editing.numeric_ids import restore_id
from taxograft.editing.verdicts import find_used_columns, infer_actions
from taxograft.errors import DecisionError
from taxograft.formats import reports
from taxograft.formats.document import PATH_SEPARATOR, collapse_whitespace, group_by_key
from taxograft.formats.headings import (
    INPUT_SUFFIX,
    has_own_meaning,
    parse_heading,
    select_primary_headings,
)
from taxograft.formats.stated_positions import find_structure_columns
from taxograft.formats.tabular.io import columns
from taxograft.formats.tabular.io.cells import format_value
from taxograft.formats.tabular.io.delimited import TableRow
from taxograft.formats.tabular.io.table import (
    ColumnsByRole,
    Table,
)
from taxograft.taxonomy import normalize_label

logger = logging.getLogger(__name__)

_WORDS_BY_ACTION = {
    "add": ("add", "accept", "accepted", "approve", "approved", "yes", "y", "ok", "true", "✓", "✔"),
    "synonym": ("synonym",),
    "move": ("move",),
    "update": ("update",),
    "reject": ("reject", "rejected", "decline", "declined", "no", "n", "skip", "false"),
    "": ("",),
}
_ACTION_BY_WORD = {word: action for action, words in _WORDS_BY_ACTION.items() for word in words}
# Unlike in a taxonomy's table, "xref" is not listed: it may be a property of the file.
_ATTRIBUTION_HEADINGS = {
    **columns.ATTRIBUTION_HEADINGS,
    "references": "reference, definition reference, definition source, def xref, definition xref",
}
_HEADINGS_BY_ROLE = {
    **columns.DECISION_HEADINGS,
    "old parents": "old parent",
    "parent label": "parent label, parent name, parent title",
    "path": "path",
    **_ATTRIBUTION_HEADINGS,
}
# The informational columns that `place` and `audit` write. They are not meant for the taxonomy.
_REPORT_HEADING = re.compile(
    r"status|kind|score|confidence|reason|note|now under|also under|children|rank \d+ \w+"
)
_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Decision:
    """What to do with one term. A concept is named by its id, or by an unambiguous label or path.

    Attributes:
        label: The term's name.
        parents: Its parents. An empty tuple means the top level.
        action: "add" puts the term under `parents`. If it is an existing concept, by its `id` or by
            its label and one of its parents, that concept gains the missing parents and synonyms.
            "synonym" adds `label` and `synonyms` to the concept that `parents` names. "move" puts
            the concept that `id` or `label` names under `parents`, and "update" gives it the
            details that it lacks. "reject" and "" do nothing.
        id: The term's id, by which other decisions may refer to it. A provisional id such as
            new:1, or any other that is invalid in the file, is not written.
        synonyms: The term's other names.
        definition: The term's definition.
        references: The definition's sources.
        contributor: An ORCID or a name to credit.
        old_parents: The parents that a move replaces. They are needed only if that is ambiguous.
        properties: The further columns by heading, such as {"label@fr": "mélèze"}. A value is a
            list, or a text in which "|" separates the items.

    Raises:
        DecisionError: If `action` is unknown, or a text contains a control character.
    """

    label: str
    parents: tuple[str, ...] = ()
    action: str = "add"
    id: str = ""
    synonyms: tuple[str, ...] = ()
    definition: str = ""
    references: tuple[str, ...] = ()
    contributor: str = ""
    old_parents: tuple[str, ...] = ()
    parent_label: str = ""
    """A sheet's label for the parent, which must not contradict `parents`."""
    suggested_path: str = ""
    """A sheet's path to the suggested parent. It shows if `parents` or `parent_label` changed."""
    source: str = field(default="decisions", compare=False)
    row: int = field(default=0, compare=False)
    properties: Mapping[str, str | Sequence[str]] = field(default_factory=dict, hash=False)
    language: str = ""
    """The language that the heading of a sheet's label column states."""

    def __post_init__(self) -> None:
        for name in ("label", "id", "definition", "contributor", "parent_label"):
            object.__setattr__(self, name, _normalize_whitespace(getattr(self, name) or ""))
        for name in ("parents", "synonyms", "references", "old_parents"):
            value = getattr(self, name) or ()
            items = map(collapse_whitespace, [value] if isinstance(value, str) else value)
            object.__setattr__(self, name, tuple(dict.fromkeys(filter(None, items))))
        properties = {
            heading: _normalize_whitespace(value) if isinstance(value, str) else tuple(value or ())
            for heading, value in self.properties.items()
        }
        object.__setattr__(self, "properties", {h: v for h, v in properties.items() if any(v)})
        action = _parse_action(self.action or "")
        if action is None:
            message = f"the action {self.action!r} is not add, synonym, move, update or reject"
            raise self.build_error(message)
        object.__setattr__(self, "action", action)
        if self.is_accepted and (match := _CONTROL_CHARACTER.search("".join(self.texts))):
            raise self.build_error(f"it has the control character U+{ord(match[0]):04X}. Delete it")

    @property
    def is_accepted(self) -> bool:
        return self.action in ("add", "synonym", "move", "update")

    @property
    def texts(self) -> tuple[str, ...]:
        """Every text that may be written to the taxonomy."""
        lists = self.synonyms, self.references, map("".join, self.properties.values())
        return self.label, self.definition, self.contributor, *chain(*lists)

    def build_error(self, message: str) -> DecisionError:
        return DecisionError(self.source, f"{message.removesuffix('.')}.", self.row, self.label)


def read_decision_table(source_name: str, table: Table) -> list[Decision]:
    row_numbers, continuation_line_count = [], 0
    for row in table.rows:
        if error := table.find_row_error(row):
            raise DecisionError(source_name, f"{error}.", row.line - continuation_line_count)
        row_numbers.append(row.line - continuation_line_count)
        continuation_line_count += row.line_count - 1
    if "action" in table.roles:
        actions, filter_column = table.read_values("action", table.rows), None
    else:
        actions, filter_column = infer_actions(source_name, table)
    if table.roles.keys().isdisjoint(["parents", "same as"]):
        # Without parents, a row can only describe an existing concept.
        is_addition = [_parse_action(action) in ("add", "move") for action in actions]
        actions = ["update" if flag else a for a, flag in zip(actions, is_addition, strict=True)]
    reader = _RowReader(source_name, table, filter_column)
    return list(map(reader.read_decision, table.rows, row_numbers, actions))


def find_decision_roles(headings: Sequence[str]) -> ColumnsByRole:
    """Return the column indices by role, or {} if `headings` are not those of a decision table."""
    roles = _detect_roles(headings)
    return roles if "label" in roles and roles.keys() & {"parents", "same as"} else {}


def split_term_columns(cells: Mapping[str, object]) -> tuple[Table, dict[str, str]]:
    """Return a term's further cells as a row of references and contributor, and as properties."""
    headings, row = list(cells), TableRow(0, list(cells.values()))
    roles = columns.match_columns(select_primary_headings(headings), _ATTRIBUTION_HEADINGS)
    table = Table(headings, roles, [row])
    skipped_columns = {*table.get_column_indices(roles), *_find_report_columns(headings)}
    input_headings = {*filter(_has_decision_role, headings), *find_structure_columns(headings)}
    return table, {
        heading + INPUT_SUFFIX * (heading in input_headings): _read_text(row, column)
        for column, heading in enumerate(headings)
        if column not in skipped_columns
    }


def _has_decision_role(heading: str) -> bool:
    return not _detect_roles([heading]).keys().isdisjoint(["parents", *_HEADINGS_BY_ROLE])


def _find_report_columns(headings: Sequence[str]) -> list[int]:
    """Return the indices of the informational columns, if the table is from `place` or `audit`."""
    headings = [heading.casefold() for heading in headings]
    is_report = "confidence" in headings or "parent label" in headings
    return [i for i, h in enumerate(headings) if is_report and _REPORT_HEADING.fullmatch(h)]


def find_update_roles(headings: Sequence[str]) -> ColumnsByRole:
    """Return the roles of a table without parents, if it seems to describe existing concepts."""
    roles = _detect_roles(headings)
    has_language = any(parse_heading(heading).language for heading in headings)
    is_update = "id" in roles or ("label" in roles and (has_language or "action" in roles))
    return roles if is_update and headings[1:] else {}


def _detect_roles(headings: Sequence[str]) -> ColumnsByRole:
    headings = select_primary_headings(headings)
    roles = columns.match_columns(headings, _HEADINGS_BY_ROLE) | columns.detect_roles(headings)
    folded_headings = [heading.casefold() for heading in headings]
    is_report = "parent label" in folded_headings or "status" in folded_headings
    if is_report and "parents" in folded_headings:
        roles["parents"] = [folded_headings.index("parents")]
    if roles.get("parent label") == roles.get("parents"):
        roles.pop("parent label", None)
    return roles


class _RowReader:
    def __init__(self, source_name: str, table: Table, filter_column: int | None) -> None:
        self._source_name, self._table = source_name, table
        headings = [heading.casefold() for heading in table.headings]
        self._status_column = headings.index("status") if "status" in headings else None
        self._note_column = headings.index("note") if "note" in headings else None
        self._reason_column = headings.index("reason") if "reason" in headings else None
        skipped_columns = {filter_column, *_find_report_columns(headings)}
        used_columns = find_used_columns(table)
        label_headings = (table.headings[column] for column in table.roles.get("label", ()))
        self._language = parse_heading(next(label_headings, "")).language
        self._property_columns = {
            column: table.headings[column] or f"column {column + 1}"
            for column, heading in enumerate(headings)
            if (column not in used_columns or has_own_meaning(heading))
            and column not in skipped_columns
        }

    def read_decision(self, row: TableRow, row_number: int, action: str) -> Decision:
        table = self._table
        same_as = self._read_same_as(row) if normalize_label(action).startswith("synonym") else ()
        parent_label, path = table.get_value(row, "parent label"), self._read_parent_path(row)
        if same_as and (not path or f" > {path}".endswith(f" > {parent_label}")):
            # The cell is unedited, so it names the suggested parent, not the duplicate.
            parent_label = path = ""
        decision = Decision(
            self._read_multiline(row, "label"),
            same_as or table.get_list(row, "parents"),
            action,
            table.get_value(row, "id"),
            table.get_list(row, "synonyms"),
            self._read_multiline(row, "definition"),
            table.get_list(row, "references"),
            table.get_value(row, "contributor"),
            table.get_list(row, "old parents"),
            parent_label,
            path,
            self._source_name,
            row_number,
            self._read_properties(row),
            self._language,
        )
        is_unplaced = normalize_label(self._read_cell(row, self._status_column)) == "error"
        if is_unplaced and decision.is_accepted and not (decision.parents or parent_label):
            cause = self._read_cell(row, self._note_column) or "no cause is given"
            raise decision.build_error(
                f"its status is error ({cause}), so it has no parent. Check its cells and fill "
                "'parents', with (top level) for a root, or empty its action"
            )
        is_item = self._read_cell(row, self._reason_column).startswith(reports.ITEM_PREFIX)
        if is_item and decision.is_accepted:
            raise decision.build_error(
                "it is an item from classify, and apply would write it into the taxonomy. Give the "
                "sheet to classify as --examples, or to add a concept, use place"
            )
        if decision.is_accepted and "#N/A" in decision.parents:
            raise decision.build_error(
                "'parents' has the formula error #N/A. Give a parent, or (top level) for a root"
            )
        if decision.action == "add" and (duplicate_ids := table.get_value(row, "same as")):
            logger.warning(
                "row %d: %s seems to be the same as %s. To merge them, write synonym and not add.",
                row_number,
                collapse_whitespace(decision.label),
                duplicate_ids,
            )
        details = ("synonyms", "definition", "references") * (decision.action == "move")
        if column_names := ", ".join(repr(name) for name in details if getattr(decision, name)):
            message = "row %d: the action %s does not write these columns: %s."
            logger.warning(message, row_number, decision.action, column_names)
        return decision

    def _read_parent_path(self, row: TableRow) -> str:
        """Return `path`, without its last segment if that is a duplicate's match."""
        table = self._table
        path, reason = table.get_value(row, "path"), self._read_cell(row, self._reason_column)
        if path and reason.startswith(reports.MATCH_PREFIX):
            parent_path = path.removesuffix(reason.removeprefix(reports.MATCH_PREFIX))
            return parent_path.removesuffix(PATH_SEPARATOR) or reports.TOP_LEVEL_LABEL
        if path and not reason and table.get_value(row, "same as"):  # The reason was deleted.
            label = table.get_value(row, "parent label")
            parent_path = path.rpartition(PATH_SEPARATOR)[0] or reports.TOP_LEVEL_LABEL
            if label and f" > {parent_path}".endswith(f" > {label}"):
                return parent_path
        return path

    def _read_properties(self, row: TableRow) -> dict[str, str]:
        """Return the further cells by heading. Columns that share a heading form one list."""
        pairs = ((name, _read_text(row, i)) for i, name in self._property_columns.items())
        groups = group_by_key((name, text) for name, text in pairs if text.strip())
        return {name: "|".join(texts) for name, texts in groups.items()}

    def _read_same_as(self, row: TableRow) -> tuple[str, ...]:
        """Return the `same as` ids. The note's copy restores one that was rewritten, 011 as 11."""
        note = self._read_cell(row, self._note_column)
        noted_ids = re.findall(r"\(([\d.eE]+)\)", note) if "the same as" in note else []
        return tuple(restore_id(cell, noted_ids) for cell in self._table.get_list(row, "same as"))

    def _read_cell(self, row: TableRow, column: int | None) -> str:
        return "" if column is None else self._table.get_cell(row, column)

    def _read_multiline(self, row: TableRow, role: str) -> str:
        return "".join(_read_text(row, column) for column in self._table.roles.get(role, ()))


def _read_text(row: TableRow, column: int) -> str:
    """Return a cell as text, with its line breaks."""
    return format_value(row.cells[column]) if column < len(row.cells) else ""


def _parse_action(text: str) -> str | None:
    return _ACTION_BY_WORD.get(normalize_label(text).rstrip("."))


def _normalize_whitespace(text: str) -> str:
    """Collapse spaces and drop empty lines, but keep line breaks."""
    return "\n".join(filter(None, map(collapse_whitespace, text.splitlines())))
