"""The statements of a SKOS concept or an OWL class, which are triples in every syntax."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from taxograft.formats import iris
from taxograft.formats.document import (
    collapse_whitespace,
    find_most_common,
    get_primary_subtag,
    is_symmetric,
    meets_threshold,
)
from taxograft.formats.rdf.graph import (
    OWL,
    RDF,
    RDFS,
    RDFS_LABEL,
    SKOS_XL,
    Literal,
    RdfNode,
    Triple,
)
from taxograft.formats.statements import (
    Property,
    Statement,
    StatementsById,
    StatementStore,
    ValueKind,
    select_choice,
)
from taxograft.formats.text.source import SourceFile

if TYPE_CHECKING:
    from taxograft.formats.rdf.document import RdfDocument

_DECLARATION_TYPES = (OWL + "AnnotationProperty", OWL + "DatatypeProperty", RDF + "Property")
_STRUCTURAL_NAMESPACES = (OWL, RDF, SKOS_XL, RDFS + "sub", RDFS + "domain", RDFS + "range")
# An edit file uses these synonym types, whose labels are only in an import.
_OMO_LABELS = {
    iris.OBO + "OMO_0003000": ["abbreviation"],
    iris.OBO + "OMO_0003004": ["plural form", "plural"],
}
_ID_FORMS = (iris.get_local_name, iris.contract_obo_iri)
_IDENTIFIER_NAMES = ("notation", "identifier", "id")


class RdfStatementStore(StatementStore):
    """Subclasses convert labels, synonyms, definitions and references to their vocabulary."""

    def __init__(self, document: "RdfDocument") -> None:
        self.document, self.graph = document, document.graph
        self.language = get_primary_subtag(document.language)

    def list_excluded_predicates(self) -> Iterable[str]:
        """Return the predicates that give concepts their names, definitions or parents."""
        document = self.document
        yield from (predicate for group in document.label_predicate_groups for predicate in group)
        yield from (*document.synonym_predicates, *document.definition_predicate_groups[0])
        yield from document.relation_iris

    def list_standard_predicates(self) -> dict[str, ValueKind]:
        """Return the predicates that may be written although the file does not use them yet."""
        return {}

    def build_changes(
        self, id: str, statements: Sequence[Statement]
    ) -> tuple[list[Triple], list[Triple]]:
        """Return the triples to add and to remove for the statements of one concept."""
        raise NotImplementedError

    def list_properties(self) -> Iterator[Property]:
        yield Property("label", role="label", is_single=True, is_localized=True)
        yield Property("definition", role="definition", is_single=True, is_localized=True)
        yield Property("references", role="references", is_localized=True)
        has_qualifiers = not self.document.is_skos
        yield Property("synonym", role="synonyms", is_localized=True, has_qualifiers=has_qualifiers)
        standard_kinds = self.list_standard_predicates()
        declared_iris = set(self.graph.list_instances(*_DECLARATION_TYPES))
        excluded_iris, ids = set(self.list_excluded_predicates()), self.document.own_taxonomy
        for iri in dict.fromkeys(
            [*self.graph.by_predicate, *standard_kinds, *sorted(declared_iris)]
        ):
            if iri in excluded_iris or iri.startswith(_STRUCTURAL_NAMESPACES):
                continue
            objects_by_id = self.graph.get_objects_by_subject(iri).items()
            pairs = [(id, node) for id, nodes in objects_by_id if id in ids for node in nodes]
            if pairs or iri in standard_kinds or iri in declared_iris:
                yield self._build_property(iri, pairs, standard_kinds.get(iri, ValueKind.TEXT))

    def list_names(self, iri: str) -> list[str]:
        """Return the headings that refer to the property `iri`, most readable first."""
        labels = [label.value for label in self.document.read_literals(iri, [RDFS_LABEL])]
        prefixes = {**iris.STANDARD_PREFIXES, **self.document.prefixes}.items()
        curies = [f"{p}:{iri.removeprefix(ns)}" for p, ns in prefixes if p and iri.startswith(ns)]
        obo_curies = {iris.contract_obo_iri(iri)} - {iri}
        return [
            *obo_curies,
            *curies,
            iri,
            *labels,
            *_OMO_LABELS.get(iri, ()),
            iris.get_local_name(iri),
        ]

    def list_statements(self, id: str, property: Property, language: str) -> Sequence[Statement]:
        document = self.document
        if property.role == "label":
            literals = document.read_labels(id)
        elif property.role == "synonyms":
            literals = document.read_literals(id, document.synonym_predicates)
        elif property.role == "definition":
            literals = document.read_literals(id, document.definition_predicate_groups[0])
        else:
            return self.read_objects(id, property.key, property, language)
        matching_literals = (text for text in literals if self.has_language(text, language))
        return [Statement(property, literal.value, language) for literal in matching_literals]

    def read_objects(
        self, id: str, predicate: str, property: Property, language: str
    ) -> list[Statement]:
        return [
            Statement(property, get_node_text(node), language)
            for node in self.graph.get_objects(id, predicate)
            if isinstance(node, str) or not node.language or self.has_language(node, language)
        ]

    def has_language(self, literal: Literal, language: str) -> bool:
        """Whether `literal` has the tag `language`, or the file's own language if that is ""."""
        if language:
            return literal.language.lower() == language.lower()
        return get_primary_subtag(literal.language) in ("", self.language)

    def normalize_language(self, tag: str) -> str:
        document = self.document
        own_tag = document.build_literal("", document.label_predicate_groups[0][0]).language
        if tag.lower() in (own_tag.lower(), self.language):
            return ""
        # A file that writes fr-FR gets no second French label with the tag fr.
        variants = (t for t, _ in self._label_tags.most_common() if get_primary_subtag(t) == tag)
        used_tag = tag.lower() if tag.lower() in self._label_tags else next(variants, None)
        return document.find_tag_spelling(used_tag) if used_tag else tag

    def parse_value(self, property: Property, text: str) -> str:
        if property.kind is ValueKind.CONCEPT:
            return self.document.parse_outside_id(text)
        if property.kind is ValueKind.TEXT:
            return text
        try:
            return self.select_resource(text, property.values)
        except ValueError:
            if all(map(iris.is_iri, property.values)):
                raise ValueError("it needs an IRI, or a CURIE with a declared prefix") from None
            return text

    def select_resource(self, text: str, resources: Iterable[str]) -> str:
        """Return the resource that has `text` as its IRI, CURIE, label or local name."""
        if iri := self.document.parse_id(text):
            return iri
        # Subsets and synonym types are declared as annotation properties.
        declared_iris = self.graph.list_instances(OWL + "AnnotationProperty")
        unused_iris = (iri for iri in declared_iris if iri not in self.graph.by_predicate)
        candidates = dict.fromkeys([*resources, *unused_iris])
        return select_choice(text, {iri: self.list_names(iri) for iri in candidates})

    def derive_statements(self, id: str) -> Iterable[Statement]:
        identifiers = (Statement(property, form(id)) for property, form in self._identifier_forms)
        return [*identifiers, *self._creation_date]

    def add_statements(self, statements: StatementsById) -> SourceFile:
        added, removed, anchors = list[Triple](), list[Triple](), dict[str, str]()
        for id, group in statements.items():
            added_triples, removed_triples = self.build_changes(id, group)
            added += added_triples
            removed += removed_triples
            anchors |= dict.fromkeys((triple.subject for triple in added_triples), id)
        syntax = self.document.syntax
        if removed:  # A triple that gains annotations is removed first, and then added again.
            syntax = type(syntax)(syntax.remove_all_triples(removed, self.graph))
        return syntax.add_triples(list(dict.fromkeys(added)), anchors)

    def build_triple(self, id: str, statement: Statement) -> Triple:
        """Return the triple of a statement whose property has no role."""
        property, value = statement.property, statement.value
        is_resource = property.kind is ValueKind.RESOURCE and iris.is_iri(value)
        if is_resource or property.kind is ValueKind.CONCEPT:
            return Triple(id, property.key, value)
        language = statement.language or property.default_tag
        datatype = "" if language else property.datatype
        return Triple(id, property.key, Literal(value, language, datatype))

    def _build_property(
        self, iri: str, pairs: Sequence[tuple[str, RdfNode]], default_kind: ValueKind
    ) -> Property:
        edges = [(id, node) for id, node in pairs if isinstance(node, str)]
        literals = [node for _, node in pairs if isinstance(node, Literal)]
        kind = ValueKind.TEXT if literals else default_kind
        if edges and default_kind is not ValueKind.CONCEPT and len(edges) >= len(literals):
            links_concepts = meets_threshold(node in self.document.taxonomy for _, node in edges)
            kind = ValueKind.CONCEPT if links_concepts else ValueKind.RESOURCE
        is_prose = not pairs and re.search("(?i)note$|example$|label$", iri)
        is_tagged = is_prose or meets_threshold(literal.language for literal in literals)
        datatype = find_most_common((literal.datatype for literal in literals), "")
        return Property(
            iri,
            self.list_names(iri),
            kind=kind,
            is_single=iris.get_local_name(iri) in ("created", "creation_date"),
            is_localized=kind is ValueKind.TEXT and not datatype,
            iri=iri,
            datatype=datatype,
            default_tag=self.document.build_literal("", iri).language if is_tagged else "",
            inverse_key=iri * (kind is ValueKind.CONCEPT and is_symmetric(edges)),
            values=[get_node_text(node) for _, node in pairs],
        )

    @cached_property
    def _label_tags(self) -> Counter[str]:
        label_lists = map(self.document.read_labels, self.document.own_taxonomy)
        return Counter(label.language for labels in label_lists for label in labels)

    @cached_property
    def _creation_date(self) -> list[Statement]:
        return self.derive_creation_date(len(self.document.own_taxonomy))

    @cached_property
    def _identifier_forms(self) -> list[tuple[Property, Callable[[str], str]]]:
        """The properties, such as skos:notation, in which most concepts repeat their own id."""
        ids = self.document.own_taxonomy
        return [
            (property, form)
            for property in self.properties
            if iris.get_local_name(property.iri) in _IDENTIFIER_NAMES
            for form in _ID_FORMS
            if meets_threshold(
                form(id) in map(get_node_text, self.graph.get_objects(id, property.key))
                for id in ids
            )
        ]


def get_node_text(node: RdfNode) -> str:
    return node if isinstance(node, str) else collapse_whitespace(node.value)
