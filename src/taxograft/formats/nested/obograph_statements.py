"""The statements of a node in OBO Graphs JSON: its `meta` object, and its other edges."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from taxograft.formats import iris
from taxograft.formats.document import group_by_key
from taxograft.formats.nested.nodes import SyntaxNode
from taxograft.formats.nested.writer import WritableValue
from taxograft.formats.statements import (
    Property,
    Statement,
    StatementsById,
    StatementStore,
    ValueKind,
    select_choice,
)
from taxograft.formats.text.edits import TextEdit
from taxograft.formats.text.source import SourceFile

if TYPE_CHECKING:
    from taxograft.formats.nested.obographs import OboGraphsDocument

_VALUES_KEY = "basicPropertyValues"
_FIXED_PROPERTIES = (
    Property("definition", role="definition", is_single=True),
    Property("definition", role="references"),
    Property("synonyms", role="synonyms", has_qualifiers=True),
    Property("xrefs", ["xref"], iri=iris.HAS_DB_XREF),
)


class NodeStatementStore(StatementStore):
    def __init__(self, document: "OboGraphsDocument") -> None:
        self._document = document
        self._targets = group_by_key(((s, p), o) for s, p, o in document.iter_other_edges())

    def list_properties(self) -> Iterator[Property]:
        yield from _FIXED_PROPERTIES
        if comments := [node.text for node in self._iter_members("comments")]:
            yield Property("comments", ["comment"], iri=iris.RDFS + "comment", values=comments)
        subsets = [node.text for node in self._iter_members("subsets")]
        iri = iris.OBO_IN_OWL + "inSubset"
        yield Property("subsets", ["subset"], kind=ValueKind.RESOURCE, iri=iri, values=subsets)
        pairs = ((n.get("pred").text, n.get("val").text) for n in self._iter_members(_VALUES_KEY))
        for iri, values in group_by_key(pairs).items():
            yield Property(iri, self._list_names(iri), iri=iri, values=values)
        for key in dict.fromkeys(predicate for _, predicate in self._targets):
            names, iri = self._list_names(key), self._document.expand_id(key)
            yield Property(key, names, kind=ValueKind.CONCEPT, iri=iri, is_restriction=True)

    def list_statements(self, id: str, property: Property, language: str) -> Sequence[Statement]:
        meta = self._document.nodes[id].get("meta")
        definition, members = meta.get("definition"), meta.get(property.key).members
        if property.is_restriction:
            values: Iterable[str] = self._targets.get((id, property.key), ())
        elif property.role == "synonyms":
            return [_parse_synonym(property, node) for node in members]
        elif property.role == "definition":
            values = [definition.get("val").text]
        elif property.role and definition.pairs:
            values = (node.text for node in definition.get("xrefs").members)
        elif property.role or property.key == "xrefs":
            values = (node.get("val").text for node in meta.get("xrefs").members)
        elif property.key == property.iri:
            nodes = meta.get(_VALUES_KEY).members
            values = (n.get("val").text for n in nodes if n.get("pred").text == property.key)
        else:
            values = (node.text for node in members)
        return [Statement(property, value) for value in values if value]

    def parse_value(self, property: Property, text: str) -> str:
        if property.kind is ValueKind.CONCEPT:
            return self._document.parse_outside_id(text)
        is_subset = property.kind is ValueKind.RESOURCE
        return self._select_resource(text, property.values) if is_subset else text

    def parse_synonym_type(self, text: str) -> str:
        types = (node.get("synonymType").text for node in self._iter_members("synonyms"))
        return self._select_resource(text, filter(None, types))

    def derive_statements(self, id: str) -> Iterable[Statement]:
        return self.derive_creation_date(len(self._document.taxonomy))

    def add_statements(self, statements: StatementsById) -> SourceFile:
        text_edits: list[TextEdit] = []
        edges: list[WritableValue] = []
        for id, group in statements.items():
            links = [statement for statement in group if statement.property.is_restriction]
            edges += ({"sub": id, "pred": s.property.key, "obj": s.value} for s in links)
            text_edits += self._extend_node(id, [s for s in group if s not in links])
        if edges:
            text_edits.append(
                self._document.writer.extend_key(self._document.graphs[0], "edges", edges)
            )
        return self._document.source.apply_edits(text_edits)

    def _extend_node(self, id: str, statements: Sequence[Statement]) -> Iterator[TextEdit]:
        writer, node = self._document.writer, self._document.nodes[id]
        meta, new_members = node.get("meta"), dict[str, WritableValue]()
        references = [s.value for s in statements if s.property.role == "references"]
        pairs = [_format_member(s) for s in statements if s.property.key != "definition"]
        if definitions := [s.value for s in statements if s.property.role == "definition"]:
            sources = {"xrefs": references} if references else {}
            new_members["definition"] = {"val": definitions[0], **sources}
        elif references and meta.get("definition").pairs:
            yield writer.extend_key(meta.get("definition"), "xrefs", references)
        else:
            pairs += (("xrefs", {"val": reference}) for reference in references)
        for key, members in group_by_key(pairs).items():
            if key in meta.pairs:
                yield writer.extend_key(meta, key, members)
            else:
                new_members[key] = members
        if new_members:
            yield writer.extend_key(node, "meta", new_members)

    def _iter_members(self, key: str) -> Iterator[SyntaxNode]:
        nodes = map(self._document.nodes.__getitem__, self._document.taxonomy)
        return (member for node in nodes for member in node.get("meta").get(key).members)

    def _list_names(self, id: str) -> list[str]:
        label = self._document.find_export_label(id)
        return list(filter(None, [iris.contract_obo_iri(id), iris.get_local_name(id), label]))

    def _select_resource(self, text: str, ids: Iterable[str]) -> str:
        return select_choice(text, {id: self._list_names(id) for id in set(ids)})


def _parse_synonym(property: Property, node: SyntaxNode) -> Statement:
    scope = iris.get_local_name(node.get("pred").text).removeprefix("has").removesuffix("Synonym")
    references = tuple(xref.text for xref in node.get("xrefs").members)
    scope, synonym_type = scope.lower().removeprefix("exact"), node.get("synonymType").text
    return Statement(property, node.get("val").text, "", scope, synonym_type, references)


def _format_member(statement: Statement) -> tuple[str, WritableValue]:
    """Return the key of the list in `meta` that holds the statement, and its member."""
    property, value = statement.property, statement.value
    if property.role == "synonyms":
        fields: dict[str, WritableValue] = {
            "synonymType": statement.synonym_type,
            "pred": f"has{statement.scope.title() or 'Exact'}Synonym",
            "val": value,
            "xrefs": statement.references,
        }
        return property.key, {key: field for key, field in fields.items() if field}
    if property.key == property.iri:
        return _VALUES_KEY, {"pred": property.key, "val": value}
    return property.key, {"val": value} if property.key == "xrefs" else value
