"""Find the concept records in a JSON or YAML tree, skipping any wrapper objects around them."""

from collections.abc import Iterator
from dataclasses import dataclass

from taxograft.formats.document import ReadOptions, meets_threshold
from taxograft.formats.nested.keys import RecordSchema
from taxograft.formats.nested.nodes import MISSING_NODE, SyntaxNode, SyntaxTree
from taxograft.formats.tabular.io.columns import RETIRED_STATUSES

_MIN_RECORD_FRACTION = 0.15


@dataclass(eq=False)
class ConceptRecord:
    """One occurrence of a concept. A concept that is nested under several parents has several."""

    node: SyntaxNode
    container: SyntaxNode
    """The collection that contains `node`."""
    outer_container: SyntaxNode
    """The mapping that has `container` as a value."""
    parent: "ConceptRecord | None"
    key: str = ""
    """The record's key, if `container` is a mapping."""
    is_retired: bool = False
    id: str = ""
    label: str = ""


def has_records(tree: SyntaxTree, options: ReadOptions) -> bool:
    """Whether enough mappings have keys such as "name", rather than concept labels as keys."""
    schema = RecordSchema(options.columns)

    def is_record(node: SyntaxNode) -> bool:
        keys = schema.get_keys(node)
        has_label = "label" in keys and (
            len(keys) > 1 or bool(schema.get_value(node, "label").text)
        )
        return has_label or keys.get("children") == "children"

    mappings = [node for node in tree.root.iter_nodes() if node.pairs]
    return bool(options.columns) or meets_threshold(map(is_record, mappings), _MIN_RECORD_FRACTION)


class RecordFinder:
    """Traverses a tree and classifies each node as a record, a collection of them or a wrapper."""

    def __init__(self, tree: SyntaxTree, schema: RecordSchema) -> None:
        self._source, self._tree, self._schema = tree.source, tree, schema

    def iter_records(self) -> Iterator[ConceptRecord]:
        """Yield every record in depth-first order, parents first."""
        stack, visited = [ConceptRecord(self._tree.root, MISSING_NODE, MISSING_NODE, None)], set()
        while stack:
            candidate = stack.pop()
            node = candidate.node
            # YAML aliases have the same value object as their anchor.
            is_first_visit = id(node.value) not in visited
            visited.add(id(node.value))
            if self._is_record(candidate):
                yield candidate
                children = self._get_children(node) if is_first_visit else MISSING_NODE
                successors = list(self._iter_candidates(children, node, candidate))
            elif not is_first_visit:
                continue
            elif node.pairs and (self._is_wrapper(candidate) or not self._contains_records(node)):
                successors = self._unwrap_mapping(candidate)
            else:
                successors = list(
                    self._iter_candidates(node, candidate.outer_container, candidate.parent)
                )
            for successor in reversed(successors):
                successor.is_retired |= candidate.is_retired and successor.parent is not candidate
                stack.append(successor)

    def _iter_candidates(
        self, container: SyntaxNode, outer_container: SyntaxNode, parent: ConceptRecord | None
    ) -> Iterator[ConceptRecord]:
        if container.pairs and not self._contains_records(container):  # A child without a list.
            yield ConceptRecord(container, outer_container, MISSING_NODE, parent)
        elif container.pairs:
            for key, node in container.pairs.items():
                yield ConceptRecord(node, container, outer_container, parent, key)
        else:
            for node in container.members:
                if node.members:
                    yield ConceptRecord(node, container, outer_container, parent)

    def _is_record(self, candidate: ConceptRecord) -> bool:
        node = candidate.node
        if not node.pairs or candidate.key:
            return bool(candidate.key)
        label, children = self._schema.get_value(node, "label"), self._get_children(node)
        if not label.value or any(member.members for member in label.members):
            has_id = bool(self._schema.get_value(node, "id").text)
            if candidate.parent and not has_id:
                line = self._source.get_line_number(node.start)
                raise self._source.make_error("this record has neither a name nor an id.", line)
            return has_id and bool(candidate.parent or candidate.container is not MISSING_NODE)
        child_keys = [self._schema.get_keys(child) for child in children.members if child.pairs]
        if candidate.parent or not child_keys:
            return (
                candidate.container is not MISSING_NODE
                or children is not MISSING_NODE
                or not any(self._contains_records(member) for member in node.members)
            )
        # A title or heading above the concepts is recognized by keys that differ from theirs.
        node_keys = self._schema.get_keys(node)
        lacks_id = "id" not in node_keys and all("id" in keys for keys in child_keys)
        children_key = node_keys["children"]
        has_distinct_key = all(keys.get("children") != children_key for keys in child_keys)
        is_title = (
            candidate.container is MISSING_NODE and has_distinct_key and children_key != "children"
        )
        return not (lacks_id or is_title)

    def _is_wrapper(self, candidate: ConceptRecord) -> bool:
        """Whether the only key is not a concept id, as in {"taxonomy": {"name": ...}}."""
        members = candidate.node.members
        return (
            not candidate.parent
            and len(members) == 1
            and "label" in self._schema.get_keys(members[0])
        )

    def _contains_records(self, node: SyntaxNode) -> bool:
        """Whether `node` is a list of records, or a mapping of them by id or by label."""
        if node.pairs and self._schema.get_keys(node).keys() & {"children", "id"}:
            return False
        members = [member for member in node.members if member.value]
        return bool(members or node.pairs) and all(map(self._schema.get_keys, members))

    def _unwrap_mapping(self, wrapper: ConceptRecord) -> list[ConceptRecord]:
        """Return the values of a wrapper mapping that hold live or retired concepts."""
        node, candidates = wrapper.node, []
        live_values = {
            key: value for key, value in node.pairs.items() if key.lower() not in RETIRED_STATUSES
        }
        largest_value = max(
            live_values.values(), key=lambda n: n.end - n.start, default=MISSING_NODE
        )
        children = self._get_children(node)
        main_value = children if children.members else largest_value
        for key, value in node.pairs.items():
            # Any other list counts only if its records have children or parents.
            item_roles = (self._schema.get_keys(item).keys() for item in value.items)
            has_edges = any(
                "label" in roles and roles & {"children", "parents"} for roles in item_roles
            )
            is_retired = key not in live_values
            if value.members and (value is main_value or has_edges or is_retired):
                candidates.append(
                    ConceptRecord(value, MISSING_NODE, node, wrapper.parent, "", is_retired)
                )
        return candidates

    def _get_children(self, node: SyntaxNode) -> SyntaxNode:
        return self._schema.get_value(node, "children")
