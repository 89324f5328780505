"""Statements about an OWL class: annotations, annotated synonyms and existential restrictions."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from taxograft.formats import iris
from taxograft.formats.document import ExportSchema, group_by_key, is_symmetric
from taxograft.formats.iris import HAS_DB_XREF, HAS_SYNONYM_TYPE, SYNONYM_IRIS_BY_SCOPE
from taxograft.formats.rdf.graph import (
    ON_PROPERTY,
    OWL,
    RDFS,
    SOME_VALUES_FROM,
    SUBCLASS_OF,
    Literal,
    RdfNode,
    Triple,
    build_restriction_triple,
)
from taxograft.formats.rdf.statements import RdfStatementStore, get_node_text
from taxograft.formats.statements import Property, Statement, ValueKind

if TYPE_CHECKING:
    from taxograft.formats.rdf.owl import OwlDocument

_SCOPES_BY_IRI = {iri: scope for scope, iri in SYNONYM_IRIS_BY_SCOPE.items()}


class OwlStatementStore(RdfStatementStore):
    document: "OwlDocument"

    def list_standard_predicates(self) -> dict[str, ValueKind]:
        is_obo = next(iter(self.document.own_taxonomy), "").startswith(iris.OBO)
        return {HAS_DB_XREF: ValueKind.TEXT} if is_obo else {}

    def list_properties(self) -> Iterator[Property]:
        yield from super().list_properties()
        document = self.document
        edges_by_iri = group_by_key(
            (iri, (id, filler))
            for id in document.own_taxonomy
            for iri, filler in self._iter_restrictions(id)
        )
        labels = document.imports.collect_relation_labels() if document.imports else {}
        declared_iris = self.graph.list_instances(OWL + "ObjectProperty")
        for iri in dict.fromkeys([*sorted(document.list_relations()), *declared_iris, *labels]):
            if iri not in document.relation_iris:
                edges = edges_by_iri.get(iri, [])
                yield Property(
                    iri,
                    [*self.list_names(iri), *filter(None, [labels.get(iri)])],
                    kind=ValueKind.CONCEPT,
                    iri=iri,
                    is_restriction=True,
                    inverse_key=iri * is_symmetric(edges),
                    values=[filler for _, filler in edges],
                )

    def list_statements(self, id: str, property: Property, language: str) -> Sequence[Statement]:
        if property.is_restriction:
            restrictions = self._iter_restrictions(id)
            return [
                Statement(property, value) for iri, value in restrictions if iri == property.key
            ]
        if property.role == "references":
            if not (definition := self._find_definition(id, language)):
                return self.read_objects(id, HAS_DB_XREF, property, language)
            annotations = self.document.syntax.list_annotations(definition)
            return [Statement(property, get_node_text(node), language) for _, node in annotations]
        statements = super().list_statements(id, property, language)
        if property.role == "synonyms":
            return [*self._iter_qualified_synonyms(id, property, language), *statements]
        return statements

    def parse_synonym_type(self, text: str) -> str:
        edges = self.graph.list_edges(RDFS + "subPropertyOf")
        declared_iris = [iri for iri, parent in edges if parent.endswith("SynonymTypeProperty")]
        used_iris = self.document.syntax.collect_annotation_values(HAS_SYNONYM_TYPE)
        return self.select_resource(text, declared_iris + used_iris)

    def find_conflict(self, id: str, statement: Statement) -> str:
        if statement.property.role != "references":
            return ""
        definition = self._find_definition(id, statement.language)
        is_annotated = definition and self.document.syntax.list_annotations(definition)
        return "has an annotated definition" if is_annotated else ""

    def build_changes(
        self, id: str, statements: Sequence[Statement]
    ) -> tuple[list[Triple], list[Triple]]:
        document, added, removed = self.document, list[Triple](), list[Triple]()
        xrefs_by_language = group_by_key(
            (s.language, (HAS_DB_XREF, Literal(s.value)))
            for s in statements
            if s.property.role == "references"
        )
        for statement in statements:
            property, value, language = statement[:3]
            match property.role:
                case "label" | "definition":
                    is_label = property.role == "label"
                    predicate = getattr(self._schema, property.role).iri
                    literal = document.build_literal(value, predicate, language)
                    xrefs = () if is_label else xrefs_by_language.pop(language, ())
                    added.append(Triple(id, predicate, literal, tuple(xrefs)))
                case "synonyms":
                    added.append(self._build_synonym_triple(id, statement))
                case "" if property.is_restriction:
                    added.append(build_restriction_triple(id, property.key, value))
                case "":
                    added.append(self.build_triple(id, statement))
        for language, xrefs in xrefs_by_language.items():
            if definition := self._find_definition(id, language):
                removed.append(definition)
                added.append(definition._replace(annotations=tuple(xrefs)))
            else:
                added += (Triple(id, *xref) for xref in xrefs)
        return added, removed

    @cached_property
    def _schema(self) -> ExportSchema:
        return self.document.get_export_schema()

    def _build_synonym_triple(self, id: str, statement: Statement) -> Triple:
        [triple] = self.document.build_synonym_triples(id, statement.value)
        predicate = SYNONYM_IRIS_BY_SCOPE.get(statement.scope, triple.predicate)
        annotations: list[tuple[str, RdfNode]] = [
            (HAS_DB_XREF, Literal(reference)) for reference in statement.references
        ]
        annotations += [(HAS_SYNONYM_TYPE, statement.synonym_type)] * bool(statement.synonym_type)
        literal = self.document.build_literal(statement.value, predicate, statement.language)
        return Triple(id, predicate, literal, tuple(annotations))

    def _iter_qualified_synonyms(
        self, id: str, property: Property, language: str
    ) -> Iterator[Statement]:
        for triple in self._iter_literal_triples(id, self.document.synonym_predicates, language):
            annotations = self.document.syntax.list_annotations(triple)
            values = group_by_key((p, get_node_text(node)) for p, node in annotations)
            assert isinstance(triple.object, Literal)
            yield Statement(
                property,
                get_node_text(triple.object),
                language,
                _SCOPES_BY_IRI.get(triple.predicate, ""),
                next(iter(values.get(HAS_SYNONYM_TYPE, ())), ""),
                tuple(values.get(HAS_DB_XREF, ())),
            )

    def _find_definition(self, id: str, language: str) -> Triple | None:
        predicates = self.document.definition_predicate_groups[0]
        return next(self._iter_literal_triples(id, predicates, language), None)

    def _iter_literal_triples(
        self, id: str, predicates: Sequence[str], language: str
    ) -> Iterator[Triple]:
        for predicate in predicates:
            for node in self.graph.get_objects(id, predicate):
                if isinstance(node, Literal) and self.has_language(node, language):
                    yield Triple(id, predicate, node)

    def _iter_restrictions(self, id: str) -> Iterator[tuple[str, str]]:
        """Yield the (property, filler) of each existential restriction that is a superclass."""
        for node in self.graph.list_resources(id, SUBCLASS_OF):
            for iri in self.graph.list_resources(node, ON_PROPERTY):
                yield from ((iri, f) for f in self.graph.list_resources(node, SOME_VALUES_FROM))
