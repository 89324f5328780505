"""Tables in which each code implies its parent, as 04.1 implies 04."""

from collections.abc import Mapping, Sequence

from taxograft.formats import codes
from taxograft.formats.document import (
    ConceptEntry,
    IdScheme,
    Relink,
    UnwritableError,
    meets_threshold,
)
from taxograft.formats.tabular.base import TabularDocument
from taxograft.formats.tabular.io.table import Table
from taxograft.formats.tabular.row_editor import RowChanges, RowEditor
from taxograft.formats.text.source import SourceFile
from taxograft.taxonomy import Taxonomy
from taxograft.taxonomy.graph import READER_VERSION


def infer_code_parents(table: Table, reader_version: int = READER_VERSION) -> dict[str, str | None]:
    """Return each code's parent, or {} if the ids do not nest or the levels contradict them."""
    id_row_pairs = ((table.get_value(row, "id"), row) for row in table.rows)
    # A footnote has several words in the id column, and no label.
    row_by_id = {
        id: row
        for id, row in id_row_pairs
        if id and (table.get_value(row, "label") or " " not in id)
    }
    numbers = codes.strip_common_prefix(row_by_id) if reader_version > 2 else row_by_id
    if codes.are_sequential(numbers, table.headings[table.roles["id"][0]]):
        return {}
    parent_by_id = codes.infer_parents(list(row_by_id), reader_version)
    if "level" in table.roles:
        levels = {id: table.parse_level(row) or 0 for id, row in row_by_id.items()}
        root_level = min(levels.values(), default=0)
        if not all(
            levels[parent_id] < levels[id] if parent_id else levels[id] == root_level
            for id, parent_id in parent_by_id.items()
        ):
            return {}
    return parent_by_id if meets_threshold(parent_by_id.values(), codes.MIN_NESTED_FRACTION) else {}


class CodeTableDocument(TabularDocument):
    layout_name = "codes"
    id_scheme = IdScheme.CODE
    has_duplicate_labels = True

    def __init__(
        self, editor: RowEditor, table: Table, parent_by_id: Mapping[str, str | None]
    ) -> None:
        super().__init__(editor, table)
        rows = [row for row in self.validate_rows() if table.get_value(row, "id") in parent_by_id]
        for row in table.rows:
            label = table.get_value(row, "label")
            if (
                label
                and row.line < rows[-1].line
                and table.get_value(row, "id") not in parent_by_id
            ):
                message = f"{label!r} has no code, so its parent is unknown."
                raise self.source.make_error(message, row.line)
        ids, labels = table.read_values("id", rows), table.read_values("label", rows)
        parents = (tuple(filter(None, [parent_by_id[id]])) for id in ids)
        self.taxonomy = Taxonomy(self.build_concepts(rows, ids, labels, parents))

    def add_concepts(self, entries: Sequence[ConceptEntry]) -> SourceFile:
        changes = RowChanges()
        for entry in entries:
            if len(entry.parents) > 1:
                raise UnwritableError(entry.id, "a code implies one parent, so it cannot have more")
            parent_id, cells = next(iter(entry.parents), None), self.format_entry_cells(entry)
            id_columns = self.table.roles["id"]  # There is a single column, or one per level.
            depth = self.taxonomy.depth(parent_id) + 1 if parent_id else 0
            cells |= {id_columns[0]: ""} | {id_columns[min(depth, len(id_columns) - 1)]: entry.id}
            cells |= self.derive_entry_cells(entry, entry.parents)
            changes.new_rows.append(self.create_row(cells, parent_id))
        return self.editor.apply_changes(changes)

    def apply_relinks(self, relinks: Sequence[Relink]) -> SourceFile:
        reason = "its code implies its only parent. Add it under the other parent with a new code"
        raise UnwritableError(relinks[0].id, reason)
