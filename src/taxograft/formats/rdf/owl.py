"""OWL ontologies and RDF schemas, in which each named class is a concept."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from urllib.parse import unquote

from taxograft.formats import iris
from taxograft.formats.document import (
    ConceptDescription,
    ConceptEntry,
    ExportSchema,
    collapse_whitespace,
    find_most_common,
    meets_threshold,
)
from taxograft.formats.iris import OBO, OBO_IN_OWL
from taxograft.formats.rdf.document import (
    HAS_EXACT_SYNONYM,
    INEXACT_SYNONYM_PREDICATES,
    RdfDocument,
)
from taxograft.formats.rdf.graph import (
    ON_PROPERTY,
    OWL,
    RDF,
    RDF_TYPE,
    RDFS,
    RDFS_LABEL,
    SKOS,
    SOME_VALUES_FROM,
    SUBCLASS_OF,
    XSD,
    Literal,
    RdfGraph,
    Triple,
    build_restriction_triple,
)
from taxograft.formats.rdf.owl_statements import OwlStatementStore
from taxograft.formats.rdf.skos_links import get_link_target, iter_link_forms
from taxograft.taxonomy import Problem

_CLASS_TYPES = (OWL + "Class", RDFS + "Class", OWL + "DeprecatedClass")
_DEFINITION_PREDICATES = (OBO + "IAO_0000115", OBO_IN_OWL + "hasDefinition", SKOS + "definition")
_EXACT_SYNONYM_PREDICATES = (HAS_EXACT_SYNONYM, SKOS + "altLabel", OBO + "IAO_0000118")


class OwlDocument(RdfDocument):
    label_predicate_groups = ([RDFS_LABEL], [SKOS + "prefLabel"])
    synonym_predicates = (*_EXACT_SYNONYM_PREDICATES, *INEXACT_SYNONYM_PREDICATES)

    @staticmethod
    def count_concepts_and_links(graph: RdfGraph) -> int:
        return len(_list_classes(graph)) + len(graph.list_edges(SUBCLASS_OF))

    @cached_property
    def definition_predicate_groups(self) -> Sequence[Sequence[str]]:  # type: ignore[override]
        """Use rdfs:comment only if the ontology has no definition property and is not OBO."""
        has_definition_property = any(
            map(self.graph.get_objects_by_subject, _DEFINITION_PREDICATES)
        )
        labelled_iris = self.graph.get_objects_by_subject(RDFS_LABEL)
        if has_definition_property or any(iri.startswith(OBO) for iri in labelled_iris):
            return [_DEFINITION_PREDICATES]
        return [[RDFS + "comment"]]

    @cached_property
    def statements(self) -> OwlStatementStore:
        return OwlStatementStore(self)

    def read_parents(self) -> Mapping[str, Collection[str]]:
        classes = _list_classes(self.graph)
        parents_by_id = {node: self._collect_parents(node) for node in classes}
        labelled_nodes = {node for node in classes if self.read_labels(node)}
        if not labelled_nodes:
            return parents_by_id
        # A class from another ontology is declared only to be referenced, so it is skipped.
        described_namespaces = {
            iris.get_namespace(n) for n in classes if n in labelled_nodes or parents_by_id[n]
        }
        return {
            node: parent_ids
            for node, parent_ids in parents_by_id.items()
            if node in labelled_nodes
            or self.is_retired(node)
            or (self.derive_label(node) and iris.get_namespace(node) in described_namespaces)
        }

    def iter_descriptions(self) -> Iterator[ConceptDescription]:
        yield from super().iter_descriptions()
        taxonomy = self.own_taxonomy
        # A file may state the parents, synonyms or definition of a class that another one labels.
        skipped_classes = {
            node: self._collect_parents(node)
            for node in _list_classes(self.graph)
            if node not in taxonomy and node not in taxonomy.retired
        }
        for concept in self.iter_concepts(skipped_classes):
            yield ConceptDescription(replace(concept, label=""), False)

    def iter_integrity_problems(self) -> Iterator[Problem]:
        """A mistyped superclass such as :Cofee is read as a root that its IRI labels."""
        yield from super().iter_integrity_problems()
        own_taxonomy = self.own_taxonomy
        # A plain RDF schema may consist of links alone.
        if not meets_threshold(
            self.is_non_concept_id(i) or self.has_label(i) for i in own_taxonomy
        ):
            return
        for id in own_taxonomy.roots:
            is_imported = id not in self.taxonomy or self.taxonomy[id].imported_from
            if not is_imported and not self.is_subject(id):
                for child in own_taxonomy.children(id):
                    message = f"{child} has the parent {id}, outside the file"
                    yield Problem("outside_parent", child, message, target=id)

    def requires_one_label(self, id: str) -> bool:
        """OWL allows several labels, but the OBO Foundry does not."""
        prefix = iris.contract_obo_iri(id).partition(":")[0].lower()
        return id.startswith(OBO) and prefix in self.get_local_prefixes()

    def list_relations(self) -> Collection[str]:
        return {iri for _, iri in self.graph.list_edges(ON_PROPERTY) if not iri.startswith("_:")}

    def derive_label(self, node: str) -> str:
        """Return the words of the IRI's local name, or "" if it contains a serial number."""
        local_name = unquote(iris.get_local_name(node))
        if re.search(r"\d{4}", local_name):
            return ""
        return collapse_whitespace(re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", local_name))

    def is_retired(self, node: str) -> bool:
        types_and_superclasses = self.graph.list_resources(node, RDF_TYPE)
        types_and_superclasses += self.graph.list_resources(node, SUBCLASS_OF)
        is_deprecated = (
            OWL + "DeprecatedClass" in types_and_superclasses
            or OBO_IN_OWL + "ObsoleteClass" in types_and_superclasses
        )
        return is_deprecated or super().is_retired(node)

    def get_reserved_ids(self) -> Collection[str]:
        object_lists = self.graph.get_objects_by_subject(OBO_IN_OWL + "hasAlternativeId").values()
        alternative_ids = (
            node if isinstance(node, str) else node.value
            for nodes in object_lists
            for node in nodes
        )
        return set(filter(None, map(self.parse_id, alternative_ids)))

    def get_local_prefixes(self) -> Collection[str]:
        return {iris.get_ontology_name(iri) for iri in self.list_ontology_iris()}

    def get_logical_definition_edges(self) -> Collection[tuple[str, str]]:
        return {
            (concept_id, parent)
            for concept_id in self.own_taxonomy
            for parent in self._iter_genus_classes(concept_id)
        }

    def build_concept_triples(self, entry: ConceptEntry) -> Iterator[Triple]:
        yield Triple(entry.id, RDF_TYPE, self._class_type)
        xrefs = tuple((iris.HAS_DB_XREF, Literal(reference)) for reference in entry.references)
        if entry.definition:
            predicate = self.select_most_common_predicate(self.definition_predicate_groups[0])
            yield Triple(
                entry.id, predicate, self.build_literal(entry.definition, predicate), xrefs
            )
        else:
            yield from (Triple(entry.id, *reference) for reference in xrefs)
        yield from self.build_contributor_triples(entry)
        for synonym in entry.synonyms:
            yield from self.build_synonym_triples(entry.id, synonym)
        for parent in entry.parents[:1]:
            if iris.get_namespace(parent) == iris.get_namespace(entry.id):
                predicate = OBO_IN_OWL + "hasOBONamespace"
                yield from (
                    Triple(entry.id, predicate, obo_namespace)
                    for obo_namespace in self.graph.get_objects(parent, predicate)
                )
        predicate = self.select_most_common_predicate(
            [group[0] for group in self.label_predicate_groups]
        )
        yield Triple(entry.id, predicate, self.build_literal(entry.label, predicate))
        yield from self.build_link_triples(entry.id, entry.parents)

    def build_synonym_triples(
        self, concept_id: str, synonym: str, language: str = ""
    ) -> Iterator[Triple]:
        predicate = self.select_most_common_predicate(
            _EXACT_SYNONYM_PREDICATES
            if concept_id.startswith(OBO)
            else (_EXACT_SYNONYM_PREDICATES[1], *_EXACT_SYNONYM_PREDICATES)
        )
        yield Triple(concept_id, predicate, self.build_literal(synonym, predicate, language))

    def get_export_schema(self) -> ExportSchema:
        [synonym] = self.build_synonym_triples(next(reversed(list(self.own_taxonomy))), "")
        label = self.select_most_common_predicate(
            [group[0] for group in self.label_predicate_groups]
        )
        return self.build_export_schema(
            label,
            synonym.predicate,
            self.select_most_common_predicate(self.definition_predicate_groups[0]),
        )

    def build_link_triples(self, concept_id: str, parents: Sequence[str]) -> Iterator[Triple]:
        return (_build_link_triple(concept_id, self.relation_iris[0], parent) for parent in parents)

    def list_link_variants(self, concept_id: str, parents: Sequence[str]) -> Iterator[Triple]:
        for relation in self.relation_iris:
            for parent in parents:
                link = _build_link_triple(concept_id, relation, parent)
                yield from iter_link_forms(self.graph, link)

    @cached_property
    def _class_type(self) -> str:
        return find_most_common(
            (t for _, t in self.graph.list_edges(RDF_TYPE) if t in _CLASS_TYPES[:2]),
            _CLASS_TYPES[0],
        )

    def _collect_parents(self, node: str) -> set[str]:
        targets = map(get_link_target, self.graph.get_objects(node, SUBCLASS_OF))
        superclasses = self._iter_superclasses(filter(None, targets))
        return {*superclasses, *self._iter_genus_classes(node)}

    def _iter_genus_classes(self, node: str) -> Iterator[str]:
        """Yield the parents that the logical definitions of `node` imply."""
        equivalents = self.graph.list_resources(node, OWL + "equivalentClass")
        # OWL 1 asserts owl:intersectionOf on the class itself.
        yield from self._iter_superclasses(
            self.graph.iter_list_members(node, OWL + "intersectionOf")
        )
        yield from self._iter_superclasses(other for other in equivalents if other.startswith("_:"))

    def _iter_superclasses(self, expressions: Collection[str] | Iterator[str]) -> Iterator[str]:
        """Yield the parents that the class `expressions` imply under the selected relations."""
        stack, visited = list(expressions), set()
        while stack:
            if not (node := stack.pop()).startswith("_:"):
                if "" in self.relation_iris and _is_named_class(node):
                    yield node
            elif node not in visited:
                visited.add(node)
                stack += self.graph.iter_list_members(node, OWL + "intersectionOf")
                properties = self.graph.list_resources(node, ON_PROPERTY)
                if any(p in self.relation_iris for p in properties):
                    fillers = self.graph.list_resources(node, SOME_VALUES_FROM)
                    yield from filter(_is_named_class, fillers)


def _build_link_triple(concept_id: str, relation: str, parent: str) -> Triple:
    """Return a subclass axiom, with an existential restriction if `relation` is not ""."""
    if relation:
        return build_restriction_triple(concept_id, relation, parent)
    return Triple(concept_id, SUBCLASS_OF, parent)


def _is_named_class(node: str) -> bool:
    """Whether `node` is neither a blank node nor part of the OWL, RDF or XSD vocabularies."""
    return not node.startswith(("_:", OWL, RDF, RDFS, XSD))


def _list_classes(graph: RdfGraph) -> list[str]:
    linked_nodes = (node for pair in graph.list_edges(SUBCLASS_OF) for node in pair)
    return list(
        filter(
            _is_named_class, dict.fromkeys([*graph.list_instances(*_CLASS_TYPES), *linked_nodes])
        )
    )
