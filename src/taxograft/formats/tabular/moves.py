"""Compute every row's position in a path table after any number of moves, in one traversal."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from taxograft.formats.document import group_by_key
from taxograft.formats.tabular.path_tree import LabelPath, PathNode, PathTree


class SubtreeAttachment(NamedTuple):
    """A subtree that gains a parent."""

    relink_index: int
    root: PathNode


@dataclass(eq=False)
class NodeOccurrence:
    """One position of a node of the original tree in the tree that results from the moves."""

    node: PathNode
    parent: "NodeOccurrence | None"
    path: LabelPath
    moved_id: str = ""
    """The id of the nearest moved concept at or above it. It is empty if the path is unchanged."""
    anchor: PathNode | None = None
    """The nearest unmoved ancestor, after whose rows a moved subtree is inserted."""
    sort_prefix: tuple[int, ...] = ()
    has_children: bool = False
    has_original_children: bool = False

    @property
    def sort_key(self) -> tuple[int, ...]:
        """Rows keep their order, and attached subtrees follow the last row below their parent."""
        return *self.sort_prefix, (self.node.row or self.node.last_row).line, 0

    def list_lineage(self) -> list[PathNode]:
        """Return the nodes of the new ancestors from the root down, followed by `node`."""
        lineage, occurrence = [self.node], self
        while occurrence.parent:
            occurrence = occurrence.parent
            lineage.append(occurrence.node)
        return lineage[::-1]


def traverse_moved_tree(
    tree: PathTree,
    detached_nodes: Collection[PathNode],
    attachments: Mapping[str | None, Sequence[SubtreeAttachment]],
    attach_once: bool,
) -> list[NodeOccurrence]:
    """Return all occurrences. `attachments` is keyed by parent id, with None for the top level.

    A subtree is copied below every occurrence of its new parent, unless `attach_once` is set.
    """
    pending = dict(attachments)
    children = group_by_key(
        (node.parent, node) for node in tree.nodes if node not in detached_nodes
    )
    # Several rows can have the same concept at the same path.
    duplicates = group_by_key(((node.id, node.path), node) for node in tree.nodes)

    def attach_subtrees(
        parent: NodeOccurrence | None, sort_prefix: tuple[int, ...]
    ) -> Iterator[NodeOccurrence]:
        parent_id = parent.node.id if parent else None
        if parent_id not in pending:
            return
        ancestor_ids = {node.id for node in parent.list_lineage()} if parent else set()
        anchor = (parent.anchor if parent.moved_id else parent.node) if parent else None
        for index, root in pending.pop(parent_id) if attach_once else pending[parent_id]:
            if root.id in ancestor_ids:  # The file has a cycle, which the taxonomy omits.
                continue
            path = (*(parent.path if parent else ()), root.path[-1])
            for node in duplicates[root.id, root.path]:
                yield NodeOccurrence(node, parent, path, root.id, anchor, (*sort_prefix, index))

    occurrences = [NodeOccurrence(node, None, node.path) for node in children.get(None, ())]
    occurrences += attach_subtrees(None, (max(node.last_row.line for node in tree.nodes), 2))
    for occurrence in occurrences:  # The list grows during iteration, so this is breadth-first.
        node, initial_count = occurrence.node, len(occurrences)
        for child in children.get(node, ()):
            path = (*occurrence.path, child.path[-1]) if occurrence.moved_id else child.path
            occurrences.append(
                NodeOccurrence(
                    child,
                    occurrence,
                    path,
                    occurrence.moved_id,
                    occurrence.anchor,
                    occurrence.sort_prefix,
                )
            )
        occurrence.has_original_children = len(occurrences) > initial_count
        if node is duplicates[node.id, node.path][-1]:
            sort_prefix = (*occurrence.sort_prefix, node.last_row.line, 1, -len(node.path))
            occurrences += attach_subtrees(occurrence, sort_prefix)
        occurrence.has_children = len(occurrences) > initial_count
    return occurrences
