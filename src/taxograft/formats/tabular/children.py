"""Tables in which each row lists its children."""

from collections.abc import Sequence
from dataclasses import replace

from taxograft.formats.document import ConceptEntry, Relink, group_by_key
from taxograft.formats.tabular.parents import ParentColumnDocument
from taxograft.formats.tabular.row_editor import RowChanges
from taxograft.formats.text.source import SourceFile
from taxograft.taxonomy import Taxonomy
from taxograft.taxonomy.repair import build_outside_child_problem


class ChildColumnDocument(ParentColumnDocument):
    layout_name = _reference_role = "children"

    def read_taxonomy(self) -> Taxonomy:
        concepts = self.read_concepts()
        # The edges are reversed for `resolve_parents`: `parents` holds each concept's children.
        reversed_concepts = self.resolve_parents(
            [replace(c, parents=self.read_child_references(c.id)) for c in concepts]
        )
        self._children_by_id = {concept.id: list(concept.parents) for concept in reversed_concepts}
        parents_by_id: dict[str, list[str]] = {concept.id: [] for concept in concepts}
        problems = []
        for concept in reversed_concepts:
            for child_id in concept.parents:
                if child_id in parents_by_id:
                    parents_by_id[child_id].append(concept.id)
                else:
                    problems.append(build_outside_child_problem(concept.id, child_id, concept.line))
        linked_concepts = (replace(c, parents=tuple(parents_by_id[c.id])) for c in concepts)
        return Taxonomy(linked_concepts, problems)

    def add_concepts(self, entries: Sequence[ConceptEntry]) -> SourceFile:
        changes = RowChanges()
        for entry in entries:
            cells = self.format_entry_cells(entry) | self.derive_entry_cells(entry, entry.parents)
            changes.new_rows.append(self.create_row(cells, next(iter(entry.parents), None)))
        self._update_child_cells([Relink(entry.id, entry.parents) for entry in entries], changes)
        return self.editor.apply_changes(changes)

    def apply_relinks(self, relinks: Sequence[Relink]) -> SourceFile:
        changes = RowChanges()
        self.update_derived_cells(relinks, changes)
        self._update_child_cells(relinks, changes)
        return self.editor.apply_changes(changes)

    def _update_child_cells(self, relinks: Sequence[Relink], changes: RowChanges) -> None:
        added_children = group_by_key(
            (parent_id, r.id) for r in relinks for parent_id in r.added_parents
        )
        removed_children = group_by_key(
            (parent_id, r.id) for r in relinks for parent_id in r.removed_parents
        )
        for parent_id in added_children.keys() | removed_children.keys():
            row = self.rows_by_id[parent_id][0]
            references = list(map(self._format_reference, added_children.get(parent_id, ())))
            if removed_ids := set(removed_children.get(parent_id, ())):
                kept_ids = (id for id in self._children_by_id[parent_id] if id not in removed_ids)
                references = [*map(self._format_reference, kept_ids), *references]
                changes.update_row(row, dict.fromkeys(self.table.roles["children"], ""))
                changes.update_row(row, self.format_list_cells("children", references))
            else:
                changes.update_row(row, self.format_list_cells("children", references, row))
