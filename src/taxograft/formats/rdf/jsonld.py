"""JSON-LD with an inline context. Oxigraph parses the triples, and this module edits the JSON."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from taxograft.formats.document import group_by_key
from taxograft.formats.nested import nodes
from taxograft.formats.nested.nodes import SyntaxTree, parse_json
from taxograft.formats.nested.writer import SyntaxTreeWriter, WritableValue
from taxograft.formats.rdf.graph import (
    RdfNode,
    RdfSyntax,
    Triple,
    TripleSet,
    group_by_subject,
    parse_with_oxigraph,
)
from taxograft.formats.rdf.jsonld_compaction import (
    REVERSE_MARKER,
    JsonLdCompactor,
    NodeDescription,
    ObjectValue,
)
from taxograft.formats.rdf.jsonld_context import JsonLdContext
from taxograft.formats.rdf.jsonld_index import JsonLdIndex, JsonLdStatement, JsonPath, NodeObject
from taxograft.formats.text.edits import TextEdit, insert_text
from taxograft.formats.text.source import SourceFile


class JsonLdSyntax(RdfSyntax):
    suffixes = (".json", ".jsonld")

    @cached_property
    def _tree(self) -> SyntaxTree:
        return parse_json(self.source)

    def parse_triples(self) -> Iterable[tuple[str, str, RdfNode]]:
        return parse_with_oxigraph(self.source, self.source.text, "jsonld")

    def get_prefixes(self) -> Mapping[str, str]:
        local_context = self._tree.root.items[0].get("@context")
        terms = JsonLdContext().apply_local_context(local_context).terms
        return {name: term.iri for name, term in terms.items()}

    def find_offset(self, subject: str) -> int | None:
        nodes = self._node_objects_by_id.get(subject)
        return max(nodes, key=lambda n: len(n.statements)).json_node.start if nodes else None

    def add_triples(self, triples: Sequence[Triple], anchors: Mapping[str, str]) -> SourceFile:
        oriented_triples = map(self._orient_triple, triples)
        pairs_by_subject: dict[str, list[tuple[str, ObjectValue]]] = {
            subject: [(triple.predicate, triple.object) for triple in subject_triples]
            for subject, subject_triples in group_by_subject(oriented_triples).items()
        }
        new_nodes = {
            subject: pairs_by_subject.pop(subject)
            for subject in list(pairs_by_subject)
            if subject not in self._node_objects_by_id
        }
        text_edits: list[TextEdit] = []
        for subject, subject_pairs in pairs_by_subject.items():
            owner = max(
                self._node_objects_by_id[subject],
                key=lambda candidate: len(candidate.json_node.pairs),
            )
            embedded = self._embed_new_nodes(owner, subject_pairs, new_nodes)
            text_edits += self._extend_node(owner, embedded)
        descriptions = [
            (NodeDescription(node_id, new_nodes[node_id]), node_id) for node_id in new_nodes
        ]
        descriptions += [
            (NodeDescription("", triple.build_annotation_axiom().predicate_objects), triple.subject)
            for triple in triples
            if triple.annotations
        ]
        anchored_descriptions = (
            (self._find_anchor(anchors.get(subject, subject)), description)
            for description, subject in descriptions
        )
        siblings = (
            (anchor, self._compact_sibling(description, anchor))
            for anchor, description in anchored_descriptions
        )
        return self.source.apply_edits([*text_edits, *self._append_siblings(siblings)])

    def remove_triples(self, triples: Sequence[Triple]) -> SourceFile:
        """Remove `triples`. An embedded description is relocated only in a later pass.

        That pass is the first in which nothing inside the description remains to be removed.
        """
        triple_set, paths, relocated = TripleSet(triples), list[JsonPath](), []
        removed: list[JsonLdStatement] = []
        for owner in self._index.node_objects:
            if triple_set.is_annotated_by({s.term.iri: _list_targets(s) for s in owner.statements}):
                paths.append(owner.path)
                continue
            for statement in owner.statements:
                if _is_in_triple_set(statement, triple_set):
                    value = statement.value
                    if isinstance(value, NodeObject) and value.id and not value.is_reference:
                        relocated.append((statement, value))
                    elif not isinstance(value, NodeObject) or not _embeds_description(value):
                        removed.append(statement)
        if paths or removed:
            return self.source.apply_edits(self._remove_statements(removed, paths))
        return self.source.apply_edits(self._relocate_nodes(relocated))

    def _orient_triple(self, triple: Triple) -> Triple:
        """Swap subject and object if the document states the predicate with @reverse terms."""
        if isinstance(triple.object, str) and triple.predicate in self._reverse_predicates:
            return Triple(triple.object, REVERSE_MARKER + triple.predicate, triple.subject)
        return triple

    def _embed_new_nodes(
        self,
        owner: NodeObject,
        predicate_objects: list[tuple[str, ObjectValue]],
        new_nodes: dict[str, list[tuple[str, ObjectValue]]],
    ) -> list[tuple[str, ObjectValue]]:
        """Replace references to `new_nodes` with their descriptions, where the file embeds them.

        Each embedded node is removed from `new_nodes`.
        """
        embedded: list[tuple[str, ObjectValue]] = []
        for predicate, value in predicate_objects:
            if (
                isinstance(value, str)
                and value in new_nodes
                and predicate in self._embedding_predicates
            ):
                description = self._embed_new_nodes(owner, new_nodes.pop(value), new_nodes)
                embedded.append((predicate, NodeDescription(value, description)))
            else:
                embedded.append((predicate, value))
        return embedded

    def _extend_node(
        self, owner: NodeObject, predicate_objects: list[tuple[str, ObjectValue]]
    ) -> Iterator[TextEdit]:
        embedded_context = self._index.apply_context(
            owner.outer_context, owner.json_node.get("@context")
        )
        properties = self._compactor.compact_properties(
            predicate_objects, owner.context, embedded_context
        )
        yield from self._extend_object(owner.json_node, properties, owner.context, "")

    def _extend_object(
        self,
        json_object: nodes.SyntaxNode,
        entries: Mapping[str, Sequence[WritableValue] | Mapping[str, Sequence[WritableValue]]],
        context: JsonLdContext,
        map_key: str,
    ) -> Iterator[TextEdit]:
        """Add `entries` to a node object, or to the language map of the property `map_key`."""
        missing_entries: dict[str, WritableValue] = {}
        for key, values in entries.items():
            existing_node = json_object.get(key)
            wrapped_values = self._compactor.wrap_values(map_key or key, values, context)
            if key not in json_object.pairs:
                missing_entries[key] = wrapped_values
            elif isinstance(values, Mapping) and existing_node.pairs:
                yield from self._extend_object(existing_node, values, context, key)
            elif isinstance(values, Mapping) and existing_node.value:
                # The term is a language map, but this node gives it plain values.
                literals = [{"@language": tag, "@value": t} for tag in values for t in values[tag]]
                yield self._writer.extend_value(existing_node, literals, json_object)
            elif not isinstance(values, Mapping) and (
                existing_node.value or existing_node.value == []
            ):
                yield from self._append_values(existing_node, values, json_object)
            else:
                yield self._writer.replace_node(existing_node, wrapped_values, json_object)
        if missing_entries:
            yield self._writer.append_members(json_object, missing_entries)

    def _append_values(
        self,
        existing_node: nodes.SyntaxNode,
        values: Sequence[WritableValue],
        container: nodes.SyntaxNode,
    ) -> Iterator[TextEdit]:
        """Append `values` to an array, converting a single value to an array first."""
        if len(existing_node.pairs) <= 1:
            yield self._writer.extend_value(existing_node, values, container)
            return
        # Other edits may fall inside this node object, so it is not rewritten.
        array = nodes.SyntaxNode([existing_node], existing_node.start, existing_node.end, "[")
        yield insert_text(existing_node.start, "[")
        yield self._writer.append_members(array, values)
        yield insert_text(existing_node.end, "]")

    def _find_anchor(self, subject: str) -> NodeObject:
        """Return the top-level node object that contains `subject`, or else the last one."""
        anchor = self._node_objects_by_id.get(subject, self._index.node_objects)[-1]
        while anchor.parent:
            anchor = anchor.parent
        return anchor

    def _compact_sibling(self, description: NodeDescription, anchor: NodeObject) -> WritableValue:
        local_context = anchor.json_node.get("@context")
        context = self._index.apply_context(anchor.outer_context, local_context)
        node = self._compactor.compact_node(description, context)
        if local_context is nodes.MISSING_NODE or anchor.json_node is self._tree.root:
            return node
        return {"@context": local_context, **node}

    def _append_siblings(
        self, siblings: Iterable[tuple[NodeObject, WritableValue]]
    ) -> Iterator[TextEdit]:
        """Append each node to the array that contains its anchor, or to the root's graph."""
        root = self._tree.root
        paths = (
            (anchor.path[1:2] if isinstance(anchor.path[1].value, list) else anchor.path[:2], node)
            for anchor, node in siblings
        )
        for path, values in group_by_key(paths).items():
            if path[0] is not root or not root.pairs:
                yield from self._append_values(path[0], values, path[-1])
                continue
            key = next((key for owner, key in self._index.graphs if owner.json_node is root), "")
            if key:
                yield from self._append_values(root.get(key), values, root)
            else:
                yield self._writer.append_members(root, {"@included": values})

    def _remove_statements(
        self, statements: list[JsonLdStatement], paths: list[JsonPath]
    ) -> Iterator[TextEdit]:
        """Remove `statements` and `paths`, and unwrap single values if that is the file's style."""
        for container, group in group_by_key((s.path[1], s) for s in statements).items():
            removed, first_statement = {s.path[0] for s in group}, group[0]
            remaining = [item for item in container.items if item not in removed]
            is_single = isinstance(container.value, list) and len(remaining) == 1
            if is_single and len(remaining[0].pairs) <= 1:
                value = self._compactor.wrap_values(
                    first_statement.key, remaining, first_statement.owner.context
                )
                if value is remaining[0]:
                    yield self._writer.replace_node(container, value, first_statement.path[2])
                    continue
            paths += [statement.path for statement in group]
        yield from self._remove_paths(paths)

    def _remove_paths(self, paths: Iterable[JsonPath]) -> Iterator[TextEdit]:
        """Remove the values at `paths`, and each array or language map that becomes empty."""
        pending, removed = {path[0]: path for path in paths}, {}
        counts = Counter[nodes.SyntaxNode]()
        while pending:
            value, path = pending.popitem()
            removed[value] = path
            counts[path[1]] += 1
            if len(path) > 2 and counts[path[1]] == len(path[1].members):
                pending[path[1]] = path[1:]
        outermost = (path for path in removed.values() if path[1] not in removed)
        yield from self._writer.remove_nodes(
            (path[0], path[1], self._tree.root) for path in outermost
        )

    def _relocate_nodes(
        self, relocated: list[tuple[JsonLdStatement, NodeObject]]
    ) -> Iterator[TextEdit]:
        """Move each description to another reference to it, or else to the top level."""
        relocated_nodes = {node for _, node in relocated}
        statements = [s for owner in self._index.node_objects for s in owner.statements]
        predicates = {(s.term.iri, s.term.is_reverse) for s in statements if s.is_embedding}
        references = {
            s.target: s
            for s in statements
            if not s.is_embedding and (s.term.iri, s.term.is_reverse) in predicates
        }
        paths, siblings = list[JsonPath](), []
        for statement, node in relocated:
            reference = references.get(node.id)
            if reference and node in _list_enclosing_nodes(reference.owner):
                reference = None
            owners = [statement.owner, *([reference.owner] if reference else [])]
            is_blocked = any(
                not relocated_nodes.isdisjoint(_list_enclosing_nodes(o)) for o in owners
            )
            if is_blocked and (paths or (statement, node) != relocated[-1]):
                continue
            paths.append(statement.path)
            if reference and not is_blocked:
                yield self._writer.replace_node(
                    reference.path[0], node.json_node, reference.path[1]
                )
            else:
                siblings.append((self._find_anchor(node.id), node.json_node))
        yield from self._remove_paths(paths)
        yield from self._append_siblings(siblings)

    @cached_property
    def _index(self) -> JsonLdIndex:
        return JsonLdIndex(self._tree.root)

    @cached_property
    def _compactor(self) -> JsonLdCompactor:
        return JsonLdCompactor(self._index)

    @cached_property
    def _writer(self) -> SyntaxTreeWriter:
        return SyntaxTreeWriter(self._tree)

    @cached_property
    def _node_objects_by_id(self) -> dict[str, list[NodeObject]]:
        described = (node for node in self._index.node_objects if not node.is_reference)
        return group_by_key((node.id, node) for node in described if node.id)

    @cached_property
    def _reverse_predicates(self) -> set[str]:
        """The predicates that are more often written with reverse terms than with forward terms."""
        net_counts = Counter[str]()
        for owner in self._index.node_objects:
            for statement in owner.statements:
                term = owner.context.get_definition(statement.key)
                net_counts[term.iri] += 1 if term.is_reverse else -1
        return set(+net_counts)

    @cached_property
    def _embedding_predicates(self) -> set[str]:
        """The predicates whose objects are more often embedded than referenced."""
        net_counts = Counter[str]()
        for owner in self._index.node_objects:
            for statement in owner.statements:
                predicate = REVERSE_MARKER * statement.term.is_reverse + statement.term.iri
                net_counts[predicate] += 1 if statement.is_embedding else -1
        return set(+net_counts)


def _list_enclosing_nodes(node: NodeObject) -> list[NodeObject]:
    enclosing = [node]
    while parent := enclosing[-1].parent:
        enclosing.append(parent)
    return enclosing


def _list_targets(statement: JsonLdStatement) -> set[RdfNode]:
    """Return the statement's object, or for an anonymous node the objects of its statements."""
    if isinstance(statement.value, NodeObject) and not statement.value.id:
        return {nested.target for nested in statement.value.statements}
    return {statement.target}


def _is_in_triple_set(statement: JsonLdStatement, triple_set: TripleSet) -> bool:
    if statement.term.is_reverse:
        return triple_set.contains_triple(
            str(statement.target), statement.term.iri, statement.owner.id
        )
    if statement.target:
        return triple_set.contains_triple(statement.owner.id, statement.term.iri, statement.target)
    nested = statement.value.statements if isinstance(statement.value, NodeObject) else []
    predicate_objects = ((item.term.iri, item.target) for item in nested)
    return triple_set.contains_blank_node(statement.owner.id, statement.term.iri, predicate_objects)


def _embeds_description(node: NodeObject) -> bool:
    return any(statement.is_embedding for statement in node.statements)
