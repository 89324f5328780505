"""Tables in which codes apart from the ids imply the parents, such as MeSH tree numbers."""

import re
from collections.abc import Sequence
from functools import cached_property

from taxograft.formats import codes
from taxograft.formats.document import (
    ConceptEntry,
    IdScheme,
    Relink,
    UnwritableError,
    find_most_common,
    group_by_key,
)
from taxograft.formats.tabular.base import TabularDocument
from taxograft.formats.tabular.io.delimited import TableRow
from taxograft.formats.tabular.io.table import Table
from taxograft.formats.tabular.row_editor import Cells, NewRow, RowChanges, RowEditor, copy_cells
from taxograft.formats.text.source import SourceFile
from taxograft.taxonomy import Problem, Taxonomy

_LIST_SEPARATOR = re.compile(r"\s*[|;,]\s*|(?<=\d)\s+(?=[A-Z]\d)")


class NotationDocument(TabularDocument):
    """A concept has one notation for each of its positions, in one cell or in a row each."""

    layout_name = "notations"
    moves_subtrees = True

    def __init__(self, editor: RowEditor, table: Table) -> None:
        super().__init__(editor, table)
        self.id_scheme = IdScheme.ID if "id" in table.roles else IdScheme.LABEL
        id_role = "id" if "id" in table.roles else "label"
        rows = [row for row in self.validate_rows() if table.get_value(row, id_role)]
        ids, notations = table.read_values(id_role, rows), list(map(self._read_notations, rows))
        self._row_by_notation: dict[str, TableRow] = {}
        self._id_by_notation: dict[str, str] = {}
        for row, id, row_notations in zip(rows, ids, notations, strict=True):
            for notation in row_notations:
                if (other_id := self._id_by_notation.setdefault(notation, id)) != id:
                    message = f"{id!r} and {other_id!r} both have the notation {notation}."
                    raise self.source.make_error(message, row.line)
                self._row_by_notation[notation] = row
        self._parent_notations = codes.infer_parents(list(self._id_by_notation))
        parents = [
            tuple(self._id_by_notation[p] for n in items if (p := self._parent_notations[n]))
            for items in notations
        ]
        problems = [
            Problem("missing_notation", id, f"{id} has no notation, so it is a root", row.line)
            for row, id, items in zip(rows, ids, notations, strict=True)
            if not items
        ]
        concepts = self.build_concepts(rows, ids, table.read_values("label", rows), parents)
        self.taxonomy = Taxonomy(concepts, problems)

    def add_concepts(self, entries: Sequence[ConceptEntry]) -> SourceFile:
        changes = RowChanges()
        for entry in entries:
            cells = self.format_entry_cells(entry) | self.derive_entry_cells(entry, entry.parents)
            parents = self._list_parent_notations(entry.id, entry.parents) or [None]
            notations = [self._allocate_notation(entry.id, parent) for parent in parents]
            if self._list_separator:
                parents, notations = parents[:1], [self._list_separator.join(notations)]
            for parent, notation in zip(parents, notations, strict=True):
                changes.new_rows.append(self._create_child_row(parent, notation, cells))
        return self.editor.apply_changes(changes)

    def apply_relinks(self, relinks: Sequence[Relink]) -> SourceFile:
        """Copy each subtree below its new parents with new notations, and remove the old ones."""
        if not self._has_tree_numbers:
            reason = "its notation implies its parent. Add it under the other parent as a new term"
            raise UnwritableError(relinks[0].id, reason)
        changes, stale_notations = RowChanges(), set[str]()
        added_notations: dict[int, list[str]] = {}
        for relink in relinks:
            own_notations = self._list_parent_notations(relink.id, [relink.id])
            for notation in filter(None, own_notations):
                parent_id = self._id_by_notation.get(self._parent_notations[notation] or "")
                if parent_id in relink.removed_parents or (relink.is_move and not parent_id):
                    stale_notations.update(self._list_subtree(notation))
            parents = self._list_parent_notations(relink.id, relink.added_parents)
            is_root = not parents and stale_notations.issuperset(own_notations)
            for parent in [None] if is_root else parents:
                old_root, new_root = (
                    own_notations[0] or "",
                    self._allocate_notation(relink.id, parent),
                )
                for notation in self._list_subtree(old_root):
                    row = self._row_by_notation[notation]
                    new_notation = new_root + notation.removeprefix(old_root)
                    if self._list_separator:
                        added_notations.setdefault(row.line, []).append(new_notation)
                    else:
                        new_row = self._create_child_row(parent, new_notation, copy_cells(row, {}))
                        changes.new_rows.append(new_row)
        for row in self.table.rows:
            old_notations = self._read_notations(row)
            notations = [notation for notation in old_notations if notation not in stale_notations]
            notations += added_notations.get(row.line, ())
            if old_notations and not notations:
                changes.removed_rows.append(row)
            elif notations != old_notations:
                column = self.table.roles["notation"][0]
                changes.update_row(row, {column: self._list_separator.join(notations)})
        return self.editor.apply_changes(changes)

    def _read_notations(self, row: TableRow) -> list[str]:
        return list(filter(None, _LIST_SEPARATOR.split(self.table.get_value(row, "notation"))))

    def _list_parent_notations(self, id: str, parent_ids: Sequence[str]) -> list[str | None]:
        for parent_id in parent_ids:
            if parent_id not in self._notations_by_id:
                raise UnwritableError(id, f"{parent_id} has no notation. Give it one first")
        if parent_ids[1:] and not self._has_tree_numbers:
            raise UnwritableError(id, "a notation implies one parent, so it cannot have more")
        return [notation for id in parent_ids for notation in self._notations_by_id[id]]

    def _list_subtree(self, root: str) -> list[str]:
        """Return `root` and the notations below it, in preorder."""
        subtree, stack = [], [root]
        while stack:
            subtree.append(notation := stack.pop())
            stack += reversed(self._child_notations.get(notation, ()))
        return subtree

    def _allocate_notation(self, id: str, parent: str | None) -> str:
        siblings = [*self._child_notations.get(parent, ()), *self._allocated.get(parent, ())]
        examples = (
            self._edges_by_length.get(len(parent or ""))
            or max(self._edges_by_length.items(), default=(0, []))[1]
        )
        for notation in self._hierarchy.generate_child_codes(parent, siblings, examples):
            if notation not in self._id_by_notation and notation not in siblings:
                self._allocated.setdefault(parent, []).append(notation)
                return notation
        raise UnwritableError(id, "no free notation can be found for it")

    def _create_child_row(self, parent: str | None, notation: str, cells: Cells) -> NewRow:
        cells = cells | {self.table.roles["notation"][0]: notation}
        if parent is None or self._list_separator:
            return self.create_row(cells, self._id_by_notation.get(parent or ""))
        rows = map(self._row_by_notation.__getitem__, self._list_subtree(parent))
        anchor_row = max(rows, key=lambda row: row.line)
        depth = self.taxonomy.depth(self._id_by_notation[parent]) + 1
        return NewRow(cells | self.format_level_cell(depth), anchor_row, anchor_row, len(parent))

    @cached_property
    def _allocated(self) -> dict[str | None, list[str]]:
        """The notations that the current edit has allocated, by parent."""
        return {}

    @cached_property
    def _hierarchy(self) -> codes.CodeHierarchy:
        return codes.CodeHierarchy(self._id_by_notation)

    @cached_property
    def _notations_by_id(self) -> dict[str, list[str]]:
        return group_by_key((id, notation) for notation, id in self._id_by_notation.items())

    @cached_property
    def _child_notations(self) -> dict[str | None, list[str]]:
        return group_by_key((parent, child) for child, parent in self._parent_notations.items())

    @cached_property
    def _edges_by_length(self) -> dict[int, list[tuple[str, str]]]:
        return group_by_key(
            (len(p), (p, child)) for child, p in self._parent_notations.items() if p
        )

    @cached_property
    def _has_tree_numbers(self) -> bool:
        """Whether each notation extends its parent's after a dot, so subtrees can be renumbered."""
        edges = self._parent_notations.items()
        return all(child.startswith(f"{parent}.") for child, parent in edges if parent)

    @cached_property
    def _list_separator(self) -> str:
        """The separator of the notations in one cell, or "" if each has its own row."""
        cells = self.table.read_values("notation", self.table.rows)
        return find_most_common((s for cell in cells for s in _LIST_SEPARATOR.findall(cell)), "")
