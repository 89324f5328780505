"""JSON and YAML trees of plain labels, in which a key is a concept and its value the children."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from taxograft.formats.document import (
    PATH_SEPARATOR,
    ConceptEntry,
    IdScheme,
    Relink,
    UnwritableError,
    WritableDocument,
    collapse_whitespace,
    find_most_common,
    group_by_key,
)
from taxograft.formats.layout import Layout
from taxograft.formats.nested.keys import COLUMN_OPTION_HINT
from taxograft.formats.nested.nodes import MISSING_NODE, SyntaxNode, SyntaxTree
from taxograft.formats.nested.writer import NodeLocation, SyntaxTreeWriter, WritableValue
from taxograft.formats.text.edits import TextEdit
from taxograft.formats.text.source import SourceFile
from taxograft.taxonomy import Concept, Problem, Taxonomy

_WRAPPER_KEY = re.compile(
    r"(?:\w+[_ -])?(?:categories|taxonomy|hierarchy|tree|topics|subjects|classes|labels|tags|data)"
)


@dataclass(eq=False)
class _LabelOccurrence:
    """One occurrence of a label. `parent_id` is "" at the top level."""

    id: str
    label: str
    parent_id: str
    node: SyntaxNode
    """The value under the label if that is a key, or the label itself if it is a list item."""
    containers: tuple[SyntaxNode, ...]
    """Up to three collections that enclose `node`, innermost first."""

    @property
    def is_key(self) -> bool:
        return self.node.key_start >= 0


class NameTreeDocument(WritableDocument):
    supported_details = ()
    moves_subtrees = True

    def __init__(self, tree: SyntaxTree) -> None:
        super().__init__(tree.source)
        problems: list[Problem] = []
        if tree.source.reader_version > 2 and (wrapper_key := _find_wrapper_key(tree.root)):
            problems += (
                Problem("unused_row", "", f"{key!r} is outside {wrapper_key!r}", line)
                for key, node in tree.root.pairs.items()
                if key != wrapper_key and node.members
                for line in [self.source.get_line_number(node.key_start)]
            )
            tree = replace(tree, root=tree.root.get(wrapper_key))
        self.suffixes, self._tree = tree.suffixes, tree
        mappings = [node for node in tree.root.iter_nodes() if node.pairs]
        scalar_key_counts = Counter(
            key for node in mappings for key, value in node.pairs.items() if value.text
        )
        # A key that often has a scalar value is a record field, not a label.
        if max(scalar_key_counts.values(), default=0) >= max(len(mappings) / 3, 2):
            raise self.source.make_error(
                f"no key of these records is recognized as the label. {COLUMN_OPTION_HINT}"
            )
        root_values = tree.root.pairs.values()
        child_labels = {item.text for node in root_values if not node.pairs for item in node.items}
        is_flat = not any(
            node.pairs or "" in (m.text for m in node.members) for node in root_values
        )
        # In {"a": ["b"], "b": ["c"]} the two b are one concept.
        self.id_scheme = (
            IdScheme.LABEL if is_flat and child_labels & tree.root.pairs.keys() else IdScheme.PATH
        )
        self.has_duplicate_labels = self.id_scheme is IdScheme.PATH
        self._occurrences = list(self._iter_occurrences())
        self.taxonomy = Taxonomy(map(self._build_concept, self._occurrences), problems)
        if not self.taxonomy.edge_count:
            raise self.source.make_error(
                "the file has no hierarchy: nothing is nested or lists its children."
            )

    def describe_layout(self) -> Layout:
        return Layout("names as keys")

    def add_concepts(self, entries: Sequence[ConceptEntry]) -> SourceFile:
        children_by_parent: dict[str, dict[str, WritableValue]] = {}
        for entry in entries:
            for parent_id in entry.parents or [""]:
                children_by_parent.setdefault(parent_id, {})[entry.label] = self._leaf_value
        return self.source.apply_edits(self._iter_insertions(children_by_parent))

    def apply_relinks(self, relinks: Sequence[Relink]) -> SourceFile:
        children_by_parent: dict[str, dict[str, WritableValue]] = {}
        removals: list[NodeLocation] = []
        occurrences_by_id = group_by_key(
            (occurrence.id, occurrence) for occurrence in self._occurrences
        )
        is_nested = self.id_scheme is IdScheme.PATH
        for relink in relinks:
            occurrences = occurrences_by_id[relink.id]
            first_occurrence = occurrences[0]
            has_top_level_key = not is_nested and any(
                occurrence.is_key for occurrence in occurrences
            )
            keeps_parent = len(relink.removed_parents) < len(self.taxonomy[relink.id].parents)
            # A concept that would no longer occur anywhere moves to the top level.
            for parent_id in relink.added_parents or (
                [] if has_top_level_key or keeps_parent else [""]
            ):
                copies_node = is_nested and (
                    first_occurrence.is_key or not self._has_keyed_children(parent_id)
                )
                value = first_occurrence.node if copies_node else self._leaf_value
                children_by_parent.setdefault(parent_id, {})[first_occurrence.label] = value
            for occurrence in occurrences:
                if occurrence.parent_id in relink.removed_parents or (is_nested and relink.is_move):
                    nodes = (occurrence.node, *occurrence.containers, MISSING_NODE, MISSING_NODE)
                    node, container, outer_container, outermost_container = nodes[:4]
                    # In "- a: [b]", the single-key mapping is removed along with its key.
                    is_item = (
                        occurrence.is_key
                        and len(container.members) == 1
                        and not outer_container.pairs
                    )
                    removals.append(
                        (container, outer_container, outermost_container)
                        if is_item
                        else (node, container, outer_container)
                    )
        return self.source.apply_edits(
            [*self._iter_insertions(children_by_parent), *self._writer.remove_nodes(removals)]
        )

    def _iter_occurrences(self) -> Iterator[_LabelOccurrence]:
        stack, visited = [("", "", self._tree.root, tuple[SyntaxNode, ...]())], set()
        while stack:
            parent_id, key, node, containers = stack.pop()
            label = collapse_whitespace(key) if node.key_start >= 0 else node.text
            if label:
                is_path = parent_id and self.id_scheme is IdScheme.PATH
                id = parent_id + PATH_SEPARATOR + label if is_path else label
                yield _LabelOccurrence(id, label, parent_id, node, containers)
                parent_id = id
            if node.is_collection and _get_value_identity(node) in visited:
                line = self.source.get_line_number(node.start)
                raise self.source.make_error(
                    "a YAML alias repeats a branch. Replace it with a copy of the branch.", line
                )
            visited.add(_get_value_identity(node))
            keys = node.pairs or [""] * len(node.members)
            members = zip(keys, node.members, strict=True)
            stack += reversed([(parent_id, key, m, (node, *containers[:2])) for key, m in members])

    def _build_concept(self, occurrence: _LabelOccurrence) -> Concept:
        parents = (occurrence.parent_id,) if occurrence.parent_id else ()
        node = occurrence.node
        line = self.source.get_line_number(node.key_start if occurrence.is_key else node.start)
        definition = node.text if occurrence.is_key else ""
        return Concept(occurrence.id, occurrence.label, parents, (), definition, line=line)

    def _iter_insertions(
        self, children_by_parent: Mapping[str, Mapping[str, WritableValue]]
    ) -> Iterator[TextEdit]:
        # If two collections end at the same offset, the edit of the inner one must come first.
        for parent_id in sorted(
            children_by_parent, key=lambda id: -self._occurrences_by_id[id].node.start if id else 1
        ):
            yield self._insert_children(parent_id, children_by_parent[parent_id])

    def _insert_children(self, parent_id: str, children: Mapping[str, WritableValue]) -> TextEdit:
        """Add `children`, which maps labels to subtrees, as the parent's keys or list items."""
        items = [_format_list_item(label, subtree) for label, subtree in children.items()]
        root, content = self._tree.root, children if self._has_keyed_children(parent_id) else items
        if not parent_id:
            return self._writer.append_members(root, content)
        occurrence = self._occurrences_by_id[parent_id]
        if not occurrence.is_key and self.id_scheme is IdScheme.LABEL:
            return self._writer.append_members(root, {occurrence.label: items})
        if not occurrence.is_key:
            return self._writer.replace_node(
                occurrence.node, {occurrence.label: items}, occurrence.containers[0]
            )
        if occurrence.node.text:
            raise UnwritableError(
                parent_id, f"{occurrence.label!r} has a string value, so it cannot have children"
            )
        return self._writer.extend_value(occurrence.node, content, occurrence.containers[0])

    def _has_keyed_children(self, parent_id: str) -> bool:
        """Whether the children of `parent_id` are mapping keys, rather than list items."""
        node = self._occurrences_by_id[parent_id].node if parent_id else self._tree.root
        return bool(node.pairs) if node.value else self._is_keyed

    @cached_property
    def _writer(self) -> SyntaxTreeWriter:
        return SyntaxTreeWriter(self._tree)

    @cached_property
    def _occurrences_by_id(self) -> dict[str, _LabelOccurrence]:
        return {
            occurrence.id: occurrence
            for occurrence in sorted(self._occurrences, key=lambda occurrence: occurrence.is_key)
        }

    @cached_property
    def _is_keyed(self) -> bool:
        return all(occurrence.is_key for occurrence in self._occurrences)

    @cached_property
    def _leaf_value(self) -> WritableValue:
        """The file's most common value for a key without children."""
        empty_values = (
            repr(occurrence.node.value)
            for occurrence in self._occurrences
            if not occurrence.node.value
        )
        values_by_repr: dict[str, WritableValue] = {"{}": {}, "None": None}
        return values_by_repr.get(find_most_common(empty_values, "[]"), [])


def _find_wrapper_key(root: SyntaxNode) -> str:
    """Return a key such as "categories" that holds the tree, if the others are only metadata."""
    keys = [key for key, node in root.pairs.items() if node.members]
    if not keys or not all(_WRAPPER_KEY.fullmatch(key) or key.startswith("meta") for key in keys):
        return ""
    sizes = {key: sum(1 for _ in root.get(key).iter_nodes()) for key in keys}
    key = max(keys, key=sizes.__getitem__)
    return key if any(member.members for member in root.get(key).members) else ""


def _format_list_item(label: str, subtree: WritableValue) -> WritableValue:
    """Return a concept as a list item. An existing list item is copied with its comment."""
    if not isinstance(subtree, SyntaxNode) or not subtree.value:
        return label
    return subtree if subtree.key_start < 0 else {label: subtree}


def _get_value_identity(node: SyntaxNode) -> int:
    """Return a number that is the same for a node and its aliases."""
    return id(node.value)
