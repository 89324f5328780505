"""Tables in which each row has a path, tiers or a level, and optionally a parent column."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from taxograft.formats.derived_fields import ConceptPosition, PathSegment
from taxograft.formats.document import (
    PATH_SEPARATOR,
    ConceptEntry,
    IdScheme,
    Relink,
    UnwritableError,
    collapse_whitespace,
    find_most_common,
    meets_threshold,
)
from taxograft.formats.tabular.io.table import Table
from taxograft.formats.tabular.moves import NodeOccurrence, SubtreeAttachment, traverse_moved_tree
from taxograft.formats.tabular.parents import ParentColumnDocument
from taxograft.formats.tabular.path_syntax import PathSyntax
from taxograft.formats.tabular.path_tree import PathNode, PathTree
from taxograft.formats.tabular.row_editor import Cells, NewRow, RowChanges, RowEditor, copy_cells
from taxograft.formats.text.source import SourceFile
from taxograft.taxonomy import Concept, Problem, Taxonomy


class PathTableDocument(ParentColumnDocument):
    def __init__(self, editor: RowEditor, table: Table, syntax: PathSyntax) -> None:
        self._syntax, self._separator = syntax, syntax.separator
        roles = table.roles
        self.layout_name = "tiers" if "tiers" in roles else "paths" if "path" in roles else "levels"
        super().__init__(editor, table)

    def read_taxonomy(self) -> Taxonomy:
        table = self.table
        self.id_scheme = IdScheme.ID if table.roles.keys() & {"id", "tier ids"} else IdScheme.PATH
        self.has_duplicate_labels = "parents" not in table.roles
        self._tree = PathTree(self.source, table, self.validate_rows(), self._syntax)
        row_nodes = [node for node in self._tree.nodes if node.row]
        rows = [node.row for node in row_nodes if node.row]
        ids, labels = [node.id for node in row_nodes], [node.label for node in row_nodes]
        parents = table.read_lists("parents", rows)
        row_concepts = iter(self.build_concepts(rows, ids, labels, parents))
        concepts = [
            next(row_concepts)
            if node.row
            else Concept(node.id, node.label, line=node.last_row.line)
            for node in self._tree.nodes
        ]
        concepts = self.resolve_parents(concepts) if "parents" in table.roles else concepts
        problems = []
        for index, (node, concept) in enumerate(zip(self._tree.nodes, concepts, strict=True)):
            path_parents = (node.parent.id,) if node.parent else ()
            if not concept.parents:
                concepts[index] = replace(concept, parents=path_parents)
            elif self._tree.has_path(node.row or node.last_row) and set(path_parents).isdisjoint(
                concept.parents
            ):
                is_path_used = bool(node.parent) or len(node.path) == 1
                problems.append(self._describe_parent_conflict(node, concept, is_path_used))
                if is_path_used:
                    concepts[index] = replace(concept, parents=path_parents)
        return Taxonomy(concepts, problems)

    def add_concepts(self, entries: Sequence[ConceptEntry]) -> SourceFile:
        changes = RowChanges()
        for entry in entries:
            for parent in self._select_parent_nodes(entry.parents):
                segments = _create_segments(parent.list_lineage() if parent else ())
                segments.append(PathSegment(entry.id, entry.label))
                name = entry.id if self._tree.paths_use_ids else entry.label
                path = (*(parent.path if parent else ()), name)
                cells = self._format_position(segments, path, entry.id, changes)
                if len(entry.parents) <= 1:
                    cells |= self._format_single_parent(segments, path)
                entry_cells = self.format_entry_cells(entry)
                cells = entry_cells | self.format_parent_cells(entry.parents) | cells
                changes.new_rows.append(self._create_child_row(parent, cells))
        return self.editor.apply_changes(changes)

    def apply_relinks(self, relinks: Sequence[Relink]) -> SourceFile:
        changes, has_parent_column = RowChanges(), "parents" in self.table.roles
        for relink in relinks if has_parent_column else ():
            self.relink_rows(relink, changes)
        parent_cells_by_line = {line: cells for line, (_, cells) in changes.updates.items()}
        parent_counts = Counter({id: len(concept.parents) for id, concept in self.taxonomy.items()})
        parent_counts.update({r.id: len(r.added_parents) - len(r.removed_parents) for r in relinks})
        occurrences = self._traverse_relinked_tree(relinks)
        unmoved_nodes = {occurrence.node for occurrence in occurrences if not occurrence.moved_id}
        stale_rows = {node: node.row for node in self._tree.nodes if node not in unmoved_nodes}
        # A row that has its whole path can be updated in place.
        can_update_in_place = self._tree.has_full_paths and (
            has_parent_column or not self.editor.inserts_at_anchor
        )
        for occurrence in sorted(occurrences, key=lambda occurrence: occurrence.sort_key):
            node, row = occurrence.node, occurrence.node.row
            anchor = occurrence.anchor if occurrence.moved_id else node
            if row and occurrence.moved_id:
                cells = self._format_occurrence(occurrence, changes)
                if parent_counts[node.id] <= 1:
                    segments = _create_segments(occurrence.list_lineage())
                    cells |= self._format_single_parent(segments, occurrence.path)
                if can_update_in_place and stale_rows.pop(node, None):
                    changes.update_row(row, cells)
                else:
                    cells = parent_cells_by_line.get(row.line, {}) | cells
                    changes.new_rows.append(self._create_child_row(anchor, copy_cells(row, cells)))
            elif not row and not occurrence.has_children:
                # An implicit node needs a row when its last child is moved away.
                cells = self._format_occurrence(occurrence, changes)
                changes.new_rows.append(self._create_child_row(anchor, cells))
        for row in filter(None, stale_rows.values()):
            changes.updates.pop(row.line, None)
            changes.removed_rows.append(row)
        if "tiers" in self.table.roles and not self._tree.has_full_paths:
            self._fill_inherited_tiers(changes)
        return self.editor.apply_changes(changes)

    def _traverse_relinked_tree(self, relinks: Sequence[Relink]) -> list[NodeOccurrence]:
        has_parent_column, detached_nodes = "parents" in self.table.roles, set[PathNode]()
        attachments: dict[str | None, list[SubtreeAttachment]] = {}
        for relink_index, relink in enumerate(relinks):
            nodes = self._tree.nodes_by_id[relink.id]
            moved_nodes = [
                node
                for node in nodes
                if (node.parent.id in relink.removed_parents if node.parent else relink.is_move)
            ]
            detached_nodes.update(moved_nodes)
            kept_ids = [
                id for id in self.taxonomy[relink.id].parents if id not in relink.removed_parents
            ]
            parent_ids: list[str | None] = (
                [*relink.added_parents] if relink.added_parents or kept_ids else [None]
            )
            if has_parent_column:  # The column lists all parents, so one row is enough.
                parent_ids = [*parent_ids, *kept_ids][:1] if moved_nodes else []
            for parent_id in parent_ids:
                attachment = SubtreeAttachment(relink_index, (moved_nodes or nodes)[0])
                attachments.setdefault(parent_id, []).append(attachment)
        return traverse_moved_tree(self._tree, detached_nodes, attachments, has_parent_column)

    def _format_occurrence(self, occurrence: NodeOccurrence, changes: RowChanges) -> Cells:
        node, parent = occurrence.node, occurrence.parent
        segments = _create_segments(occurrence.list_lineage())
        # Empty tiers are inherited from the previous row, whose path must include the parent.
        can_inherit_tiers = not parent or bool(
            parent.node.row or (parent.has_original_children and not parent.moved_id)
        )
        fill_all_tiers = not node.row or not can_inherit_tiers
        error_id = occurrence.moved_id or node.id
        return self._format_position(segments, occurrence.path, error_id, changes, fill_all_tiers)

    def _fill_inherited_tiers(self, changes: RowChanges) -> None:
        """Write out the tiers that a remaining row inherited from a removed row."""
        removed_lines = {row.line for row in changes.removed_rows}
        tier_columns, id_columns = self.table.roles["tiers"], self.table.roles.get("tier ids", [])
        first_removed_tier = tier_count = len(tier_columns)
        for row, node in ((node.row, node) for node in self._tree.nodes if node.row):
            first_filled_tier = next(
                (i for i, column in enumerate(tier_columns) if self.table.get_cell(row, column)),
                tier_count,
            )
            if row.line in removed_lines:
                first_removed_tier = min(first_removed_tier, first_filled_tier)
            elif first_filled_tier < tier_count:
                if first_removed_tier < first_filled_tier:
                    segments = _create_segments(node.list_lineage())
                    cells = self._format_position(
                        segments, node.path, node.id, changes, fill_all_tiers=True
                    )
                    tier_slice = slice(first_removed_tier, first_filled_tier)
                    columns = tier_columns[tier_slice] + id_columns[tier_slice]
                    changes.update_row(row, {column: cells[column] for column in columns})
                first_removed_tier = tier_count

    def _describe_parent_conflict(
        self, node: PathNode, concept: Concept, is_path_used: bool
    ) -> Problem:
        concepts = self.resolver.concepts
        cell_parents = " and ".join(
            repr(concepts[id].label) if id in concepts else id for id in concept.parents
        )
        path_parent = repr(node.path[-2]) if node.path[1:] else "the top level"
        outcome = "which is used" if is_path_used else "which has no row"
        message = (
            f"{node.id} has the parent {cell_parents}, but its path says {path_parent}, {outcome}"
        )
        unknown_id = next((id for id in concept.parents if id not in concepts), "")
        return Problem("parent_conflict", node.id, message, concept.line, target=unknown_id)

    def _select_parent_nodes(self, parent_ids: Sequence[str]) -> Sequence[PathNode | None]:
        """Return the nodes to add a child row under: only the first if there is a parent column."""
        nodes = list({n.path: n for id in parent_ids for n in self._tree.nodes_by_id[id]}.values())
        return (nodes[:1] if "parents" in self.table.roles else nodes) or [None]

    def _create_child_row(self, parent: PathNode | None, cells: Cells) -> NewRow:
        if not parent:
            return NewRow(cells, self.last_row, self.find_template_row(None))
        return NewRow(cells, parent.last_row, self.find_template_row(parent.id), len(parent.path))

    @cached_property
    def _path_affixes(self) -> tuple[str, str, str]:
        """The most common prefix, separator and suffix of a path, with the file's whitespace."""
        column = self.table.roles["path"][0]
        paths = [str(row.cells[column]).strip() for row in self.table.rows if row.cells[column:]]
        pattern = re.compile(
            rf"((?<![^\S\n])[^\S\n]*+{re.escape(self._separator.strip())}[^\S\n]*+)"
        )
        # The separators are at the odd indices, between the labels.
        tokenized_paths = [pattern.split(path) for path in paths if path]
        separators = (
            tokens[index]
            for tokens in tokenized_paths
            for index in range(1, len(tokens), 2)
            if tokens[index - 1] and tokens[index + 1]
            # If the separator includes spaces, its stripped form can be part of a label.
            if self._separator in re.sub(r"\s", " ", tokens[index])
        )
        return (
            find_most_common(("" if tokens[0] else tokens[1] for tokens in tokenized_paths), ""),
            find_most_common(separators, self._separator),
            find_most_common(("" if tokens[-1] else tokens[-2] for tokens in tokenized_paths), ""),
        )

    def _format_path(self, path: Sequence[str]) -> str:
        has_column = "path" in self.table.roles
        return self._syntax.join_path(
            path, self._path_affixes if has_column else ("", PATH_SEPARATOR, "")
        )

    def _format_single_parent(self, segments: Sequence[PathSegment], path: Sequence[str]) -> Cells:
        """Return the parent cell of a concept with one parent, unless that cell holds an id."""
        if "parents" not in self.table.roles or len(segments) < 2:
            return {}
        column, parent = self.table.roles["parents"][0], segments[-2]
        if self._has_parent_paths:
            return {column: self._format_path(path[:-1])}
        if self.id_scheme is not IdScheme.PATH:
            return {}
        is_unique = self.resolver.find_candidates(parent.label) == [parent.id]
        return {column: parent.label if is_unique else PATH_SEPARATOR.join(path[:-1])}

    @cached_property
    def _has_parent_paths(self) -> bool:
        """Whether the parent column contains the parent's whole path."""
        return meets_threshold(
            self.table.get_value(node.row, "parents")
            == collapse_whitespace(self._format_path(node.path[:-1]))
            for node in self._tree.nodes
            if node.row and len(node.path) > 2
        )

    def _format_position(
        self,
        segments: Sequence[PathSegment],
        path: Sequence[str],
        error_id: str,
        changes: RowChanges,
        fill_all_tiers: bool = False,
    ) -> Cells:
        """Return the cells that encode a position, and add missing tier columns to `changes`.

        `path` has the labels as the file's paths spell them. An UnwritableError names `error_id`.
        """
        roles, ids = self.table.roles, [segment.id for segment in segments]
        cells = self.format_level_cell(len(path) - 1)
        cells |= self.derive_cells(ConceptPosition.from_path(tuple(segments)))
        path = path if self._tree.paths_include_label else path[:-1]
        if "path" in roles:
            if not all(self._syntax.can_represent(collapse_whitespace(label)) for label in path):
                raise UnwritableError(
                    error_id, f"a name in a path cannot have {self._separator!r} in it"
                )
            cells[roles["path"][0]] = self._format_path(path)
        if (tier_columns := roles.get("tiers")) and len(path) > len(tier_columns):
            heading, column_count = self.table.headings[tier_columns[-1]], len(self.table.headings)
            if "tier ids" in roles or (heading and not re.search(r"\d", heading)):
                raise UnwritableError(
                    error_id, f"it would need tier {len(path)}. Add that column first"
                )
            new_columns = range(column_count, column_count + len(path) - len(tier_columns))
            for column in new_columns if self.table.header_line else ():
                heading = re.sub(r"\d+", lambda number: str(int(number[0]) + 1), heading)
                changes.new_headings[column] = heading
            roles = roles | {"tiers": [*tier_columns, *new_columns]}
        if fill_all_tiers or self._tree.has_full_paths or not self.editor.inserts_at_anchor:
            first_filled_tier = 0
        else:
            first_filled_tier = len(path) - 1
        for role, values in (("tiers", path), ("tier ids", ids)):
            for tier, column in enumerate(roles.get(role, ())):
                cells[column] = values[tier] if first_filled_tier <= tier < len(path) else ""
        return cells


def _create_segments(nodes: Iterable[PathNode]) -> list[PathSegment]:
    return [PathSegment(node.id, node.label) for node in nodes]
