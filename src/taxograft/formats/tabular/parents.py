"""Tables in which each row lists its parents."""

import logging
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import compress

from taxograft.formats.document import (
    ConceptEntry,
    IdScheme,
    Relink,
    UnwritableError,
    find_most_common,
    meets_threshold,
)
from taxograft.formats.references import ReferenceResolver
from taxograft.formats.tabular.base import TabularDocument
from taxograft.formats.tabular.io.table import Table
from taxograft.formats.tabular.row_editor import Cells, NewRow, RowChanges, RowEditor, copy_cells
from taxograft.formats.text.source import SourceFile
from taxograft.taxonomy import Concept, Problem, Taxonomy, normalize_label

logger = logging.getLogger(__name__)


class ParentColumnDocument(TabularDocument):
    layout_name = "parents"
    _reference_role = "parents"
    """The role of the column that refers to other rows."""

    def __init__(self, editor: RowEditor, table: Table) -> None:
        super().__init__(editor, table)
        self.id_scheme = IdScheme.ID if "id" in table.roles else IdScheme.LABEL
        self.taxonomy = self.read_taxonomy()

    def read_taxonomy(self) -> Taxonomy:
        concepts = self.resolve_parents(self.read_concepts())
        if self.id_scheme is IdScheme.LABEL:
            return self._build_taxonomy_from_labels(concepts)
        if "parent name" not in self.table.roles or self.source.reader_version < 3:
            return Taxonomy(concepts)
        # In an edge list, a root has no row, but its children's rows give its id and its label.
        roots: dict[str, Concept] = {}
        for concept, row in zip(concepts, self._ids_and_rows[1], strict=True):
            labels = self.table.get_list(row, "parent name")
            for id, label in zip(concept.parents, labels, strict=False):
                if id not in self.resolver.concepts and len(labels) == len(concept.parents):
                    roots.setdefault(id, Concept(id, label, line=concept.line))
        return _add_unlisted_roots(concepts, roots.values())

    def read_concepts(self) -> list[Concept]:
        """Return a concept for each row with an id or a label. Its parents are unresolved."""
        table, rows = self.table, self.validate_rows()
        labels, parents = table.read_values("label", rows), table.read_lists("parents", rows)
        ids = [id or label for id, label in zip(table.read_values("id", rows), labels, strict=True)]
        for row, id in zip(rows, ids, strict=True):
            if not id and table.get_value(row, "parents"):
                message = "the row has a parent, but neither an id nor a label."
                raise self.source.make_error(message, row.line)
        return self.build_concepts(
            list(compress(rows, ids)),
            list(filter(None, ids)),
            compress(labels, ids),
            compress(parents, ids),
        )

    def resolve_parents(self, concepts: list[Concept]) -> list[Concept]:
        """Return the concepts with each parent reference, such as a label, resolved to an id."""
        self.resolver, resolved_concepts = ReferenceResolver(concepts), []
        resolve_ids = cache(self._resolve_references)
        for concept in concepts:
            try:
                parent_ids = resolve_ids(concept.parents)
            except LookupError as error:
                raise self.source.make_error(error.args[0], concept.line) from error
            resolved_concepts.append(
                concept if parent_ids == concept.parents else replace(concept, parents=parent_ids)
            )
        return resolved_concepts

    def read_child_references(self, id: str) -> tuple[str, ...]:
        rows = self.rows_by_id[id]
        return tuple(item for row in rows for item in self.table.get_list(row, "children"))

    def iter_unused_input(self) -> Iterator[Problem]:
        yield from super().iter_unused_input()
        if self.table.roles.keys() >= {"parents", "children"}:
            for id, rows in self.rows_by_id.items():
                for reference in self.read_child_references(id):
                    child_ids = self.resolver.find_candidates(reference)
                    children = [self.taxonomy[i] for i in child_ids if i in self.taxonomy]
                    if children and not any(id in child.parents for child in children):
                        message = f"{id} has the child {reference}, whose parents omit it"
                        yield Problem("unused_link", id, message, rows[0].line)

    def _resolve_references(self, references: Sequence[str]) -> tuple[str, ...]:
        """Return the ids. As in Manchester syntax, a label may be in single quotes."""
        if self.source.reader_version > 2:
            references = [
                text[1:-1] if _is_quoted(text) and not self.resolver.find_candidates(text) else text
                for text in references
            ]
        return self.resolver.resolve_parents(references)

    def get_referenced_ids(self) -> Collection[str]:
        return self._all_references

    def add_concepts(self, entries: Sequence[ConceptEntry]) -> SourceFile:
        changes = RowChanges()
        for entry in entries:
            first_parent_id = next(iter(entry.parents), None)
            parents_per_row = [[id] for id in entry.parents] if self._has_row_per_parent else []
            for parent_ids in parents_per_row or [list(entry.parents)]:
                cells = self.format_entry_cells(entry) | self.format_parent_cells(parent_ids)
                cells |= self.derive_entry_cells(entry, parent_ids)
                changes.new_rows.append(self.create_row(cells, first_parent_id))
        return self.editor.apply_changes(changes)

    def apply_relinks(self, relinks: Sequence[Relink]) -> SourceFile:
        changes = RowChanges()
        derived_cells = self.update_derived_cells(relinks, changes)
        for relink in relinks:
            start_index = len(changes.new_rows)
            self.relink_rows(relink, changes)
            for new_row in changes.new_rows[start_index:]:
                new_row.cells.update(derived_cells.get(relink.id, {}))
        return self.editor.apply_changes(changes)

    def relink_rows(self, relink: Relink, changes: RowChanges) -> None:
        """Record in `changes` the edits to one concept's parent cells."""
        if relink.id not in self.rows_by_id:
            cells = self.format_entry_cells(ConceptEntry(relink.id, self.taxonomy[relink.id].label))
            cells |= self.format_parent_cells(relink.added_parents)
            changes.new_rows.append(self.create_row(cells, None))
            return
        rows, pending_ids = self.rows_by_id[relink.id], relink.added_parents
        current_ids = self.taxonomy[relink.id].parents
        for row in rows:
            cell_ids = self._resolve_references(self.table.get_list(row, "parents"))
            # Tier columns take precedence over a parent cell that contradicts them.
            is_overridden = len(rows) == 1 and current_ids and set(cell_ids).isdisjoint(current_ids)
            old_ids = current_ids if is_overridden else cell_ids
            kept_ids = tuple(id for id in old_ids if id not in relink.removed_parents)
            gains_parents = (
                pending_ids and row is rows[-1] and not (self._has_row_per_parent and kept_ids)
            )
            new_ids = [*kept_ids, *pending_ids]
            if gains_parents and kept_ids and kept_ids == cell_ids:
                references = list(map(self._format_reference, pending_ids))
                cells = self.format_list_cells("parents", references, row)
                changes.update_row(row, cells | self._format_parent_label_cells(new_ids))
            elif gains_parents or kept_ids != old_ids:
                changes.update_row(row, self.format_parent_cells(new_ids))
            else:
                continue
            pending_ids = ()
        for parent_id in pending_ids:
            cells = copy_cells(rows[-1], self.format_parent_cells([parent_id]))
            changes.new_rows.append(NewRow(cells, rows[-1], rows[-1]))

    def format_parent_cells(self, parent_ids: Sequence[str]) -> Cells:
        if "parents" not in self.table.roles:
            return {}
        references = [self._format_reference(id) for id in parent_ids] or [self._root_marker]
        for reference in references:
            if "|" in reference:
                reason = f"the | in {reference!r} would be read as a list separator"
                raise UnwritableError(reference, reason)
        return (
            dict.fromkeys(self.table.roles["parents"], "")
            | self.format_list_cells("parents", references)
            | self._format_parent_label_cells(parent_ids)
        )

    def get_list_separator(self, role: str) -> str:
        if role == self._reference_role:
            return self._reference_separator
        return super().get_list_separator(role)

    def _format_parent_label_cells(self, parent_ids: Sequence[str]) -> Cells:
        """Return the cell of the "parent name" column, which repeats the parents as labels."""
        labels = (self.taxonomy[id].label if id in self.taxonomy else id for id in parent_ids)
        columns = self.table.roles.get("parent name", ())
        return {column: self.get_list_separator("parents").join(labels) for column in columns}

    def _format_reference(self, id: str) -> str:
        """Return the label if the file refers to rows by label and it is unique, or else `id`."""
        label = self.taxonomy[id].label if id in self.taxonomy else id
        can_use_label = self._uses_label_references and self.resolver.find_candidates(label) == [id]
        if not can_use_label or "|" in label:
            return id
        return f"'{label}'" if " " in label and self._has_quoted_references else label

    @cached_property
    def _has_quoted_references(self) -> bool:
        return any(map(_is_quoted, self._all_references))

    @cached_property
    def _reference_separator(self) -> str:
        lists = (text for text in self._all_references if self.resolver.resolve_parents([text])[1:])
        separators = (separator for text in lists for separator in re.findall(" ?[;,] ?", text))
        return find_most_common(separators, super().get_list_separator("parents"))

    @cached_property
    def _uses_label_references(self) -> bool:
        find_by_label = self.resolver.find_by_label
        first_items = (
            text if find_by_label(text) else re.split("[;,]", text.strip("'"))[0]
            for text in self._all_references
        )
        return meets_threshold(
            item not in self.rows_by_id and find_by_label(item) for item in first_items
        )

    @cached_property
    def _all_references(self) -> list[str]:
        return [reference for references in self._references_per_row for reference in references]

    @cached_property
    def _references_per_row(self) -> list[tuple[str, ...]]:
        return self.table.read_lists(self._reference_role, self.table.rows)

    @cached_property
    def _root_marker(self) -> str:
        """The most common parent cell of a root, such as "" or "NULL"."""
        rows = (row for id in self.taxonomy.roots for row in self.rows_by_id.get(id, ()))
        values = [self.table.get_value(row, "parents") for row in rows]
        if len(set(values)) == 1 and not self.resolver.find_candidates(values[0]):
            is_shared = len(values) > 1 or ":" not in values[0]
            if is_shared and self.id_scheme is IdScheme.ID:  # It names the tree, as "master" does.
                return values[0]
        return find_most_common(
            (value for value in values if not value or not self.resolver.resolve_parents([value])),
            "",
        )

    @cached_property
    def _has_row_per_parent(self) -> bool:
        has_repeated_ids = any(len(rows) > 1 for rows in self.rows_by_id.values())
        has_lists = max(map(len, self._references_per_row)) > 1
        return not has_lists and (has_repeated_ids or self.id_scheme is IdScheme.LABEL)

    def _build_taxonomy_from_labels(self, concepts: list[Concept]) -> Taxonomy:
        """Read a table without ids as an edge list, in which a root needs no row."""
        source, ids = self.source, {concept.id for concept in concepts}
        if len(ids) < len(concepts) and not source.is_copy:
            logger.info(
                "%s has no id column, so rows with the same label are one concept.", source.name
            )
        # For each parent without a row, the first line that refers to it.
        first_lines = {p: c.line for c in reversed(concepts) for p in c.parents if p not in ids}
        # Among labels with the same normalized form, the earliest becomes the id.
        id_by_key = {
            normalize_label(label): label
            for label in sorted(first_lines, key=lambda label: -(first_lines[label] or 0))
        }
        concepts = [
            replace(
                c,
                parents=tuple(p if p in ids else id_by_key[normalize_label(p)] for p in c.parents),
            )
            for c in concepts
        ]
        roots = [Concept(id, id, line=first_lines[id]) for id in id_by_key.values()]
        return _add_unlisted_roots(concepts, roots)


def _add_unlisted_roots(concepts: list[Concept], roots: Collection[Concept]) -> Taxonomy:
    problems = [
        Problem("unlisted_parent", c.id, f"{c.id} has no row of its own, so it is a root", c.line)
        for c in roots
    ]
    return Taxonomy([*concepts, *roots], problems)


def _is_quoted(reference: str) -> bool:
    return reference[0] == reference[-1] == "'" and len(reference) > 2
