"""Build the tree of a table whose rows have tier columns, a path column or a level column."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property

from taxograft.formats.document import PATH_SEPARATOR, group_by_key, meets_threshold
from taxograft.formats.tabular.io.delimited import TableRow
from taxograft.formats.tabular.io.table import Table
from taxograft.formats.tabular.path_syntax import PathSyntax
from taxograft.formats.text.source import DEPTH_LIMIT_MESSAGE, MAX_NESTING_DEPTH, SourceFile
from taxograft.taxonomy import normalize_label

LabelPath = tuple[str, ...]


@dataclass(eq=False)
class PathNode:
    """One position of a concept in the tree."""

    path: LabelPath
    label: str
    row: TableRow | None
    """None for an implicit node, which appears only in the paths of its descendants."""
    last_row: TableRow
    """The last row of the node's subtree."""
    parent: "PathNode | None" = None
    id: str = ""

    def list_lineage(self) -> list["PathNode"]:
        """Return the ancestors from the root down, followed by this node."""
        lineage = [self]
        while lineage[-1].parent:
            lineage.append(lineage[-1].parent)
        return lineage[::-1]


class PathTree:
    def __init__(
        self, source: SourceFile, table: Table, rows: Iterable[TableRow], syntax: PathSyntax
    ) -> None:
        self._source, self._table, self._syntax = source, table, syntax
        self._normalize_label = cache(normalize_label)
        self._parsed_rows = list(self._parse_rows(rows))
        self.paths_use_ids = source.reader_version > 2 and self._detect_id_paths()
        if self.paths_use_ids:
            self._parsed_rows = [
                (r, path, table.get_value(r, "id")) for r, path, _ in self._parsed_rows
            ]
        self.nodes = self._link_nodes(list(self._iter_row_nodes()))

    @cached_property
    def paths_include_label(self) -> bool:
        """Whether a row's path ends with its label, rather than with its parent's."""
        return not meets_threshold(
            self._normalize_label(path[-1]) != self._normalize_label(label)
            for _, path, label in self._parsed_rows
            if path and label
        )

    @cached_property
    def has_full_paths(self) -> bool:
        """Whether each row has its whole path, rather than inheriting a prefix from above."""
        if "tiers" not in self._table.roles:
            return "path" in self._table.roles
        return all(tiers[0] for tiers in map(self._read_tiers, self._table.rows) if any(tiers))

    @cached_property
    def nodes_by_id(self) -> dict[str, list[PathNode]]:
        return group_by_key((node.id, node) for node in self.nodes)

    def has_path(self, row: TableRow) -> bool:
        return any(self._read_tiers(row)) or bool(self._table.get_value(row, "path"))

    def _detect_id_paths(self) -> bool:
        """Whether the segments of the paths are the ids of rows rather than their labels."""
        table = self._table
        if not table.roles.keys() >= {"id", "label"}:
            return False
        ids = set(table.read_values("id", table.rows)) - {row[2] for row in self._parsed_rows}
        return meets_threshold((path[-1] in ids for _, path, _ in self._parsed_rows if path), 0.9)

    def _parse_rows(self, rows: Iterable[TableRow]) -> Iterator[tuple[TableRow, LabelPath, str]]:
        """Yield each row with its path and its label."""
        table, previous_path, levels = self._table, list[str](), list[int]()
        known_paths = {table.get_value(row, "path") for row in table.rows}
        for row in rows:
            label = table.get_value(row, "label")
            if "tiers" in table.roles:
                path = self._read_tiers(row)
                # Leading empty tiers are inherited from the previous row.
                inherited_count = next((i for i, tier in enumerate(path) if tier), 0)
                if inherited_count > len(previous_path):
                    message = "the row's first tiers are empty, and no earlier row provides them."
                    raise self._source.make_error(message, row.line)
                path = previous_path[:inherited_count] + path[inherited_count:]
                previous_path = path if any(path) else previous_path
            elif "path" in table.roles:
                path = self._syntax.split_path(table.get_value(row, "path"), known_paths)
            else:
                if (level := table.parse_level(row)) is None:
                    raise self._source.make_error(
                        "this row's level is not a whole number.", row.line
                    )
                levels = [other for other in levels if other < level] + [level]
                path = previous_path = [*previous_path[: len(levels) - 1], label]
            if len(path) > MAX_NESTING_DEPTH:
                raise self._source.make_error(DEPTH_LIMIT_MESSAGE, row.line)
            yield row, tuple(filter(None, path)), label

    def _read_tiers(self, row: TableRow) -> list[str]:
        return [self._table.get_cell(row, column) for column in self._table.roles.get("tiers", ())]

    def _iter_row_nodes(self) -> Iterator[PathNode]:
        path_counts = Counter(path for _, path, _ in self._parsed_rows)
        label_keys = {self._normalize_label(label) for _, _, label in self._parsed_rows}
        for row, path, label in self._parsed_rows:
            last_key = self._normalize_label(path[-1]) if path else None
            # The last tier may be a variant of the row's label, if it is no other row's label.
            ends_with_label = last_key == self._normalize_label(label) or (
                path_counts[path] == 1 and last_key not in label_keys
            )
            if label and not (path and ends_with_label and self.paths_include_label):
                path = (*path, label)
            if path:
                label = self._table.get_value(row, "label") if self.paths_use_ids else label
                yield PathNode(path, label or path[-1], row, row)

    def _link_nodes(self, row_nodes: list[PathNode]) -> list[PathNode]:
        """Set each node's parent, id and last row, and return all nodes, including implicit ones.

        A parent path resolves, ignoring case, to the nearest preceding row that has that path,
        or else to the first following one.
        """
        keys = [tuple(map(self._normalize_label, node.path)) for node in row_nodes]
        node_by_key = dict(zip(reversed(keys), reversed(row_nodes), strict=True))
        nodes: list[PathNode] = []
        for node, key in zip(row_nodes, keys, strict=True):
            node_by_key[key], new_nodes = node, [node]
            # The row's parent cell takes precedence over an implicit parent.
            allows_implicit_parent = not self._table.get_value(node.last_row, "parents")
            while (key := key[:-1]) and key not in node_by_key and allows_implicit_parent:
                path = node.path[: len(key)]
                implicit_node = PathNode(path, path[-1], None, node.last_row)
                node_by_key[key] = new_nodes[-1].parent = implicit_node
                new_nodes.append(implicit_node)
            new_nodes[-1].parent = node_by_key.get(key)
            nodes += reversed(new_nodes)
        nodes_by_depth = sorted(nodes, key=lambda node: len(node.path))
        for node in nodes_by_depth:
            node.id = self._derive_id(node)
        for node in reversed(nodes_by_depth):
            if node.parent and node.last_row.line > node.parent.last_row.line:
                node.parent.last_row = node.last_row
        return nodes

    def _derive_id(self, node: PathNode) -> str:
        """Return the id cell, or else the tier's id cell, or else the parent's id and the label."""
        table, depth = self._table, len(node.path)
        candidates = [table.get_value(node.row, "id") if node.row else ""]
        tier_id_columns = table.roles.get("tier ids", [])[depth - 1 : depth]
        candidates += [table.get_cell(node.last_row, column) for column in tier_id_columns]
        prefix = node.parent.id + PATH_SEPARATOR if node.parent else ""
        return next(filter(None, candidates), prefix + node.label)
