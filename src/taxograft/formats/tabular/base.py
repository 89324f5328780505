"""The base class of tabular documents, which converts between rows and concepts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise

from taxograft.formats.derived_fields import (
    ConceptPosition,
    DerivationRule,
    PathSegment,
    infer_derivation_rule,
    select_samples,
)
from taxograft.formats.document import (
    DETAIL_FIELDS,
    ConceptEntry,
    Relink,
    WritableDocument,
    find_most_common,
    group_by_key,
    meets_threshold,
)
from taxograft.formats.layout import Layout
from taxograft.formats.references import NO_PARENT_MARKERS
from taxograft.formats.tabular.io.columns import RETIRED_STATUSES, is_date
from taxograft.formats.tabular.io.delimited import TableRow
from taxograft.formats.tabular.io.table import Table
from taxograft.formats.tabular.row_editor import Cells, NewRow, RowChanges, RowEditor
from taxograft.formats.tabular.statements import ColumnStatementStore, read_translations
from taxograft.formats.text.source import SourceFile
from taxograft.taxonomy import Concept, Problem, Taxonomy

_TRUE_VALUES = {"1", "true", "t", "yes", "y", "x", *RETIRED_STATUSES}
_FALSE_VALUES = {"false", "f", "no", "n", "", *NO_PARENT_MARKERS}


class TabularDocument(WritableDocument):
    """A taxonomy stored as rows. Each subclass handles one encoding of the hierarchy."""

    layout_name: str

    def __init__(self, editor: RowEditor, table: Table) -> None:
        super().__init__(editor.source)
        self.editor, self.table = editor, table
        self.supported_options, self.suffixes = editor.supported_options, editor.suffixes
        self.supported_details = [role for role in DETAIL_FIELDS if role in table.roles]
        self._ids_and_rows: tuple[Sequence[str], Sequence[TableRow]] = (), ()

    @cached_property
    def rows_by_id(self) -> dict[str, list[TableRow]]:
        """The rows of each concept. It is valid after `build_concepts`."""
        return group_by_key(zip(*self._ids_and_rows, strict=True))

    @cached_property
    def last_row(self) -> TableRow:
        return self._row_id_pairs[-1][0]

    @cached_property
    def statements(self) -> ColumnStatementStore:
        return ColumnStatementStore(self)

    def describe_layout(self) -> Layout:
        table = self.table
        if not table.delimiter and not table.sheet:
            return Layout(
                "outline" if self.layout_name == "levels" else self.layout_name, (), "text"
            )
        role_by_column = {i: role for role, indices in table.roles.items() for i in indices}
        columns = [
            (heading or f"column {column + 1}", role_by_column.get(column, ""))
            for column, heading in enumerate(table.headings)
            if heading or any(table.get_cell(row, column) for row in table.rows)
        ]
        return Layout(self.layout_name, columns, "table")

    def iter_unused_input(self) -> Iterator[Problem]:
        """Yield a problem for each part of the table that gives no concept or link."""
        used_rows, unused_rows = self._ids_and_rows[1], list(self.editor.skipped_rows)
        if len(used_rows) < len(self.table.rows):
            used_lines = {row.line for row in used_rows}
            unused_rows += (row for row in self.table.rows if row.line not in used_lines)
        for row in unused_rows:
            cells = (self.table.get_cell(row, column) for column in range(len(row.cells)))
            message = f"{next(filter(None, cells), '')[:60]!r} is in a row that gives no concept"
            yield Problem("unused_row", "", message, row.line)

    def add_synonyms(self, synonyms: Mapping[str, Sequence[str]]) -> SourceFile:
        table = self.table
        if not table.header_line or not all(id in self.rows_by_id for id in synonyms):
            # The base class raises an error for the first id, so ids without a row come first.
            return super().add_synonyms(
                dict.fromkeys(sorted(synonyms, key=self.rows_by_id.__contains__), ())
            )
        changes = RowChanges()
        if "synonyms" not in table.roles:
            changes.new_headings[len(table.headings)] = self._format_heading("synonyms")
        for id, new_synonyms in synonyms.items():
            row = self.rows_by_id[id][0]
            changes.update_row(row, self.format_list_cells("synonyms", new_synonyms, row))
        return self.editor.apply_changes(changes)

    def validate_rows(self) -> list[TableRow]:
        """Return the table's rows, or raise InputError for the first malformed one."""
        if row := next(filter(self.table.find_row_error, self.table.rows), None):
            raise self.source.make_error(f"{self.table.find_row_error(row)}.", row.line)
        return self.table.rows

    def build_concepts(
        self,
        rows: Sequence[TableRow],
        ids: Sequence[str],
        labels: Iterable[str],
        parents: Iterable[tuple[str, ...]],
    ) -> list[Concept]:
        """Return one concept per row. Reading by column is several times faster than by row."""
        self._ids_and_rows = ids, rows
        synonyms = self.table.read_lists("synonyms", rows)
        definitions = self.table.read_values("definition", rows)
        retired_flags, lines = self._iter_retired_flags(rows), (row.line for row in rows)
        concepts = map(Concept, ids, labels, parents, synonyms, definitions, retired_flags, lines)
        pairs = zip(concepts, read_translations(self.table, rows), strict=True)
        return [replace(c, translations=names) if names else c for c, names in pairs]

    def format_entry_cells(self, entry: ConceptEntry) -> Cells:
        """Return the cells of a new row, except those that encode its position in the hierarchy."""
        value_by_role = {
            "id": entry.id,
            "label": entry.label,
            "definition": entry.definition,
            "references": "|".join(entry.references),
            "contributor": entry.contributor,
            **self._active_status_values,
        }
        roles = self.table.roles
        cells = {roles[role][0]: value for role, value in value_by_role.items() if role in roles}
        if "synonyms" in roles:
            cells |= self.format_list_cells("synonyms", entry.synonyms)
        return cells

    def format_level_cell(self, depth: int) -> Cells:
        """Return the level cell for a row at `depth`. A file's levels need not be consecutive."""
        if "level" not in self.table.roles:
            return {}
        nearest_depth = min(depth, max(self._level_by_depth))
        level = self._level_by_depth[nearest_depth] + depth - nearest_depth
        return {self.table.roles["level"][0]: str(level)}

    def derive_cells(self, position: ConceptPosition) -> Cells:
        """Return the cells of the columns that have no role but follow from `position`."""
        values = ((column, rule(position)) for column, rule in self.derived_rules.items())
        return {
            column: value if isinstance(value, str) else self.pipe_separator.join(value)
            for column, value in values
        }

    def derive_entry_cells(self, entry: ConceptEntry, parent_ids: Sequence[str]) -> Cells:
        segment = PathSegment(entry.id, entry.label)
        return self.derive_cells(ConceptPosition.from_graph(self.taxonomy, segment, parent_ids))

    def update_derived_cells(
        self, relinks: Sequence[Relink], changes: RowChanges
    ) -> dict[str, Cells]:
        """Update the levels and derived columns of relinked subtrees. Return the cells by id."""
        has_levels = "level" in self.table.roles and self._levels_follow_depth
        if not has_levels and not self.derived_rules:
            return {}
        old_taxonomy, concepts = self.taxonomy, dict(self.taxonomy)
        for relink in relinks:
            concept = old_taxonomy[relink.id]
            kept_ids = (id for id in concept.parents if id not in relink.removed_parents)
            concepts[relink.id] = replace(concept, parents=(*kept_ids, *relink.added_parents))
        new_taxonomy, cells_by_id = Taxonomy(concepts.values()), dict[str, Cells]()
        for id in old_taxonomy.descendants(relink.id for relink in relinks):
            has_new_level = has_levels and new_taxonomy.depth(id) != old_taxonomy.depth(id)
            level_cell = self.format_level_cell(new_taxonomy.depth(id)) if has_new_level else {}
            old_cells = self.derive_cells(ConceptPosition.from_id(old_taxonomy, id))
            new_cells = self.derive_cells(ConceptPosition.from_id(new_taxonomy, id))
            cells_by_id[id] = level_cell | {
                column: value for column, value in new_cells.items() if value != old_cells[column]
            }
            # A concept's later rows describe its other parents, so only their level changes.
            for index, row in enumerate(self.rows_by_id.get(id, ())):
                if cells := level_cell if index else cells_by_id[id]:
                    changes.update_row(row, cells)
        return cells_by_id

    def format_list_cells(
        self, role: str, items: Sequence[str], row: TableRow | None = None
    ) -> Cells:
        """Return the cells that append `items` to the list for `role` in `row`, or in a new row.

        Each empty column takes one item, and the remainder is appended to the last column.
        """
        columns = self.table.roles.get(role) or [len(self.table.headings)]
        old_cells = {column: self.table.get_cell(row, column) if row else "" for column in columns}
        empty_columns = [column for column in columns if not old_cells[column]]
        cells = dict(zip(empty_columns, items, strict=False))
        if remaining_items := items[len(cells) :]:
            last_column = columns[-1]
            raw_value = row.cells[last_column] if row and last_column < len(row.cells) else ""
            old_text = raw_value if isinstance(raw_value, str) else old_cells[last_column]
            prefix = cells.get(last_column) or old_text
            cells[last_column] = self.get_list_separator(role).join([prefix, *remaining_items])
        return cells

    def get_list_separator(self, role: str) -> str:
        return self.pipe_separator

    def create_row(self, cells: Cells, parent_id: str | None) -> NewRow:
        """Return a row that follows the parent's subtree in a preorder table, or else all rows."""
        depth = self.taxonomy.depth(parent_id) + 1 if parent_id else 0
        cells = cells | self.format_level_cell(depth)
        template_row = self.find_template_row(parent_id)
        if not self._is_preorder:
            return NewRow(cells, self.last_row, template_row)
        anchor_row = self._last_row_by_subtree.get(parent_id or "", self.last_row)
        return NewRow(cells, anchor_row, template_row, depth)

    def find_template_row(self, parent_id: str | None) -> TableRow:
        """Return the row of the parent's last child, or else of the parent, or else the last."""
        sibling_ids = self.taxonomy.children(parent_id) if parent_id else self.taxonomy.roots
        candidates = (self.rows_by_id.get(id or "") for id in (*sibling_ids[-1:], parent_id))
        return next(filter(None, candidates), [self.last_row])[0]

    def _iter_retired_flags(self, rows: Sequence[TableRow]) -> Iterator[bool]:
        columns = (
            map(str.casefold, self.table.read_values(role, rows)) for role in ("retired", "status")
        )
        for row, retired, status in zip(rows, *columns, strict=True):
            if (
                retired not in _FALSE_VALUES
                and retired not in _TRUE_VALUES
                and not is_date(retired)
            ):
                message = f"{retired!r} is not a valid value for 'retired'. Write yes or no."
                raise self.source.make_error(message, row.line)
            yield retired not in _FALSE_VALUES or status in RETIRED_STATUSES

    @cached_property
    def _row_id_pairs(self) -> list[tuple[TableRow, str]]:
        """Each row with its concept's id, in file order."""
        pairs = ((row, id) for id, rows in self.rows_by_id.items() for row in rows)
        return sorted(pairs, key=lambda pair: pair[0].line)

    @cached_property
    def _last_row_by_subtree(self) -> dict[str, TableRow]:
        """For each concept id, the last row of the concept or of any of its descendants."""
        last_rows: dict[str, TableRow] = {}
        for row, id in reversed(self._row_id_pairs):
            stack = [id] if id in self.taxonomy else []
            while stack:
                if (ancestor_id := stack.pop()) not in last_rows:
                    last_rows[ancestor_id] = row
                    stack += self.taxonomy[ancestor_id].parents
        return last_rows

    @cached_property
    def _is_preorder(self) -> bool:
        """Whether at least 90% of the rows follow their parent or one of its descendants."""
        stack, is_in_order = list[str](), []
        for _, id in self._row_id_pairs:
            parent_ids = self.taxonomy[id].parents if id in self.taxonomy else ()
            while stack and stack[-1] not in parent_ids:
                stack.pop()
            is_in_order.append(bool(stack) or not parent_ids)
            stack.append(id)
        return meets_threshold(is_in_order, 0.9)

    @cached_property
    def _active_status_values(self) -> dict[str, str]:
        """The most common "retired" and "status" values among concepts that are not retired."""
        rows = [row for row, id in self._row_id_pairs if id in self.taxonomy]
        return {
            role: find_most_common((self.table.get_value(row, role) for row in rows), "")
            for role in self.table.roles.keys() & {"retired", "status"}
        }

    @cached_property
    def derived_rules(self) -> dict[int, DerivationRule]:
        table = self.table
        sample_ids = select_samples([id for id in self.taxonomy if id in self.rows_by_id])
        samples = [
            (ConceptPosition.from_id(self.taxonomy, id), self.rows_by_id[id][0])
            for id in sample_ids
        ]
        role_columns = set(table.get_column_indices(table.roles))
        other_headings = {
            column: heading
            for column, heading in enumerate(table.headings)
            if heading and column not in role_columns
        }
        readers = {
            heading: partial(self._read_cell, column) for column, heading in other_headings.items()
        }
        rules = {
            column: infer_derivation_rule(
                heading,
                [(position, table.get_cell(row, column)) for position, row in samples],
                readers,
            )
            for column, heading in other_headings.items()
        }
        return {column: rule for column, rule in rules.items() if rule}

    def _read_cell(self, column: int, id: str) -> str:
        return self.table.get_cell(self.rows_by_id[id][0], column) if id in self.rows_by_id else ""

    @cached_property
    def _level_by_depth(self) -> dict[int, int]:
        return {
            self.taxonomy.depth(id): self.table.parse_level(row) or 0
            for row, id in self._row_id_pairs
            if id in self.taxonomy
        }

    @cached_property
    def _levels_follow_depth(self) -> bool:
        """Whether "level" encodes depth, rather than a rank or grade that a move leaves as is."""
        levels = self._level_by_depth
        is_increasing = all(a < b for (_, a), (_, b) in pairwise(sorted(levels.items())))
        matches_depth = (
            self.table.parse_level(row) == levels[self.taxonomy.depth(id)]
            for row, id in self._row_id_pairs
            if id in self.taxonomy
        )
        return is_increasing and meets_threshold(matches_depth, 0.9)

    @cached_property
    def pipe_separator(self) -> str:
        return " | " if self.table.delimiter and " | " in self.source.text else "|"

    def _format_heading(self, name: str) -> str:
        """Return `name` in the letter case of the existing headings."""
        header = "".join(self.table.headings)
        return name if header.islower() else name.upper() if header.isupper() else name.title()
