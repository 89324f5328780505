"""Index the node objects and statements of a JSON-LD document, and the notation that they use."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache

from taxograft.formats.nested.nodes import MISSING_NODE, SyntaxNode
from taxograft.formats.rdf.graph import RDF_TYPE, Literal
from taxograft.formats.rdf.jsonld_context import JsonLdContext, TermDefinition

JsonPath = tuple[SyntaxNode, ...]
"""A JSON value, followed by its enclosing arrays and objects up to its node object."""


@dataclass(eq=False)
class NodeObject:
    path: JsonPath
    context: JsonLdContext
    outer_context: JsonLdContext
    """The context of the enclosing array or key, which a new sibling would inherit."""
    parent: "NodeObject | None"
    """The node object that embeds it. None in the root array, @graph and @included."""
    id: str = ""
    statements: list["JsonLdStatement"] = field(default_factory=list)

    @property
    def json_node(self) -> SyntaxNode:
        return self.path[0]

    @property
    def is_reference(self) -> bool:
        return bool(self.id) and len(self.json_node.pairs) == 1


@dataclass(eq=False)
class JsonLdStatement:
    """One value of one key in a node object, which corresponds to one triple."""

    owner: NodeObject
    key: str
    term: TermDefinition
    path: JsonPath
    value: str | Literal | NodeObject

    @property
    def is_embedding(self) -> bool:
        return isinstance(self.value, NodeObject) and not self.value.is_reference

    @property
    def target(self) -> str | Literal:
        return self.value.id if isinstance(self.value, NodeObject) else self.value


class JsonLdIndex:
    def __init__(self, root: SyntaxNode) -> None:
        self.node_objects: list[NodeObject] = []
        self.graphs: list[tuple[NodeObject, str]] = []
        """Each node object that has @graph or @included, with that key."""
        self.references: list[tuple[str, str]] = []
        """The (IRI, text) pairs of identifiers."""
        self.name_counts = Counter[str]()
        """The number of occurrences of each key and each type name."""
        self.array_counts: dict[str, Counter[bool]] = defaultdict(Counter)
        """For each key, the number of single values with (True) and without (False) an array."""
        self.object_counts: dict[str, Counter[bool]] = defaultdict(Counter)
        """For each key, the number of strings (False) and of equivalent objects (True)."""
        self.apply_context = cache(JsonLdContext.apply_local_context)
        context = JsonLdContext()
        self._stack = [NodeObject((item, root), context, context, None) for item in root.items]
        self._stack.reverse()
        while self._stack:
            node_object, pending = self._stack.pop(), self._stack
            self._stack = []
            self._index_node_object(node_object)
            pending += reversed(self._stack)
            self._stack = pending

    def _index_node_object(self, owner: NodeObject) -> None:
        self.node_objects.append(owner)
        # Unlike other contexts, a type-scoped context does not apply to embedded node objects.
        inherited_context = context = self.apply_context(
            owner.context, owner.json_node.get("@context")
        )
        for key, value in owner.json_node.pairs.items():
            if inherited_context.get_definition(key).iri == "@type":
                for name in sorted(item.text for item in value.items):
                    scoped_context = inherited_context.get_definition(name).scoped_context
                    context = self.apply_context(context, scoped_context)
        owner.context = context
        for key, value in owner.json_node.pairs.items():
            term, path = context.get_definition(key), (value, owner.json_node)
            self.name_counts[key] += 1
            if term.iri == "@id":
                owner.id = self._expand_identifier(context, value.text)
            elif term.iri == "@type":
                self._count_array(key, value)
                for item, item_path in _iter_items(path):
                    self.name_counts[item.text] += 1
                    iri = inherited_context.expand_iri(item.text, is_vocabulary=True)
                    owner.statements.append(
                        JsonLdStatement(owner, key, TermDefinition(RDF_TYPE), item_path, iri)
                    )
            elif term.iri in ("@graph", "@included"):
                self.graphs.append((owner, key))
                self._stack += [
                    NodeObject(item_path, inherited_context, inherited_context, None)
                    for _, item_path in _iter_items(path)
                ]
            elif term.iri == "@reverse":
                for name, property_value in value.pairs.items():
                    forward_term = context.get_definition(name)
                    reverse_term = replace(forward_term, is_reverse=not forward_term.is_reverse)
                    self._index_property(
                        owner, name, reverse_term, (property_value, *path), inherited_context
                    )
            elif not term.iri.startswith("@"):
                self._index_property(owner, key, term, path, inherited_context)

    def _index_property(
        self,
        owner: NodeObject,
        key: str,
        term: TermDefinition,
        path: JsonPath,
        inherited_context: JsonLdContext,
    ) -> None:
        context = self.apply_context(owner.context, term.scoped_context)
        language = context.language if term.language is None else term.language
        groups = [(path, "" if term.value_type else language)]
        if path[0].pairs and term.containers & {"@language", "@index"}:
            is_by_language = "@language" in term.containers
            groups = [
                ((map_value, *path), name.replace("@none", "") if is_by_language else language)
                for name, map_value in path[0].pairs.items()
            ]
        for group, tag in groups:
            self._count_array(key, group[0])
            for item, item_path in _iter_items(group):
                value = self._parse_value(key, term, item, context, tag)
                if value is None:
                    outer_context = self.apply_context(inherited_context, term.scoped_context)
                    self._stack.append(
                        embedded := NodeObject(item_path, outer_context, outer_context, owner)
                    )
                    owner.statements.append(JsonLdStatement(owner, key, term, item_path, embedded))
                else:
                    owner.statements.append(JsonLdStatement(owner, key, term, item_path, value))

    def _parse_value(
        self,
        key: str,
        term: TermDefinition,
        item: SyntaxNode,
        context: JsonLdContext,
        language: str,
    ) -> str | Literal | None:
        """Return `item` as an IRI or a literal, or None if it is a node object."""
        if isinstance(item.value, str):
            self.object_counts[key][False] += 1
            if term.value_type == "@id":
                return self._expand_identifier(context, item.value)
            if term.value_type == "@vocab":
                return context.expand_iri(item.value, is_vocabulary=True)
            return Literal(item.value, language)
        entries = {context.get_definition(name).iri: value for name, value in item.pairs.items()}
        if "@value" not in entries:
            if term.value_type == "@id" and entries.keys() == {"@id"}:
                self.object_counts[key][True] += 1
            return None
        self.name_counts.update(item.pairs.keys())
        tag = entries.get("@language", MISSING_NODE).text
        if tag == language and "@type" not in entries:
            self.object_counts[key][True] += 1
        return Literal(str(entries["@value"].value), tag)

    def _expand_identifier(self, context: JsonLdContext, text: str) -> str:
        iri = context.expand_iri(text, is_vocabulary=False)
        self.references.append((iri, text))
        return iri

    def _count_array(self, key: str, value: SyntaxNode) -> None:
        if len(value.items) == 1:
            self.array_counts[key][isinstance(value.value, list)] += 1


def _iter_items(path: JsonPath) -> Iterator[tuple[SyntaxNode, JsonPath]]:
    """Yield the non-null items of an array, or the single value, each with its path."""
    for item in path[0].items:
        if item.value is not None:
            yield item, path if item is path[0] else (item, *path)
