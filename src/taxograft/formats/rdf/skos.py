"""SKOS and SKOS-XL vocabularies."""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property

from taxograft.formats import iris
from taxograft.formats.document import (
    AnnotationProperty,
    ConceptEntry,
    ExportSchema,
    find_most_common,
    group_by_key,
    meets_threshold,
)
from taxograft.formats.rdf.document import RdfDocument, parse_iri_or_literal
from taxograft.formats.rdf.graph import (
    DCTERMS,
    RDF_TYPE,
    RDFS_LABEL,
    SKOS,
    SKOS_XL,
    SUBCLASS_OF,
    BlankNode,
    Literal,
    RdfGraph,
    RdfStatement,
    Triple,
)
from taxograft.formats.rdf.skos_hierarchy import TRANSITIVE_PREDICATES, HierarchyChange
from taxograft.formats.rdf.skos_links import (
    get_link_target,
    iter_link_forms,
    list_direct_predicates,
    list_links,
)
from taxograft.formats.rdf.skos_statements import SkosStatementStore
from taxograft.taxonomy import Problem
from taxograft.taxonomy.repair import build_outside_child_problem

_REFERENCE_PREDICATES = (DCTERMS + "source", DCTERMS + "bibliographicCitation")
_SKOS_CONCEPT = SKOS + "Concept"
_DIRECT_PREDICATES = (SKOS + "broader", SKOS + "narrower")
_TOP_CONCEPT_OF = SKOS + "topConceptOf"
_HAS_TOP_CONCEPT = SKOS + "hasTopConcept"
_IN_SCHEME = SKOS + "inScheme"
_PREF_LABEL_PREDICATES = (SKOS + "prefLabel", SKOS_XL + "prefLabel")
_NON_CONCEPT_TYPES = (SKOS + "ConceptScheme", SKOS + "Collection", SKOS + "OrderedCollection")
_SPECIFIC_SUFFIXES = ("Partitive", "Instantial", "Instantive", "isPartOf", "hasPart")

_LinkPredicates = tuple[list[str], list[str]]
"""The predicates from a child to its parent, and those from a parent to its child."""


class SkosDocument(RdfDocument):
    parent_relation = "skos:broader"
    is_skos = True
    label_predicate_groups = (_PREF_LABEL_PREDICATES, [RDFS_LABEL])
    synonym_predicates = (SKOS + "altLabel", SKOS_XL + "altLabel")
    definition_predicate_groups = ([SKOS + "definition"], [SKOS + "scopeNote"])

    @staticmethod
    def count_concepts_and_links(graph: RdfGraph) -> int:
        return len(_list_concepts(graph)) + len(_list_direct_links(graph))

    @cached_property
    def statements(self) -> SkosStatementStore:
        return SkosStatementStore(self)

    def read_parents(self) -> Mapping[str, Collection[str]]:
        parents_by_id: dict[str, list[str]] = {node: [] for node in _list_concepts(self.graph)}
        for relation in self.relation_iris:
            links = (
                list_links(self.graph, [relation]) if relation else _list_direct_links(self.graph)
            )
            for child, parent in links:
                parents_by_id.get(child, []).append(parent)
        if "" in self.relation_iris:
            ancestors_by_id: dict[str, set[str]] = {}
            for child, ancestor in _list_links(self.graph, *TRANSITIVE_PREDICATES):
                if child != ancestor:
                    ancestors_by_id.setdefault(child, set()).add(ancestor)
            # Without direct links, the parents are the transitive reduction of the ancestors.
            for child, ancestors in ancestors_by_id.items():
                if child in parents_by_id and not parents_by_id[child]:
                    parents_by_id[child] += ancestors.difference(
                        *(ancestors_by_id.get(a, ()) for a in ancestors)
                    )
        return parents_by_id

    def iter_integrity_problems(self) -> Iterator[Problem]:
        yield from super().iter_integrity_problems()
        for child, parent in _list_direct_links(self.graph) if "" in self.relation_iris else ():
            is_concept = child in self.taxonomy or child in self.taxonomy.retired
            if parent in self.own_taxonomy and not is_concept:
                yield build_outside_child_problem(parent, child)

    def requires_one_label(self, id: str) -> bool:
        """SKOS Reference S14 applies to preferred labels, and not to rdfs:label."""
        return any(self.graph.get_objects(id, predicate) for predicate in _PREF_LABEL_PREDICATES)

    def explain_missing_concept(self, id: str) -> str:
        return "is described, but is not a skos:Concept" if self.is_subject(id) else ""

    def list_relations(self) -> Collection[str]:
        concepts = set(_list_concepts(self.graph))
        edges_by_predicate = {
            predicate: self.graph.list_edges(predicate) for predicate in self.graph.by_predicate
        }
        return [
            p for p, edges in edges_by_predicate.items() if any(map(concepts.issuperset, edges))
        ]

    def build_concept_triples(self, entry: ConceptEntry) -> Iterator[Triple]:
        yield Triple(entry.id, RDF_TYPE, _SKOS_CONCEPT)
        yield from self.build_label_triples(entry.id, entry.label)
        for synonym in entry.synonyms:
            yield from self.build_synonym_triples(entry.id, synonym)
        if entry.definition:
            predicate = self.definition_predicate_groups[0][0]
            yield Triple(entry.id, predicate, self.build_literal(entry.definition, predicate))
        if self._uses_in_scheme:
            schemes = [s for p in entry.parents for s in self.graph.list_resources(p, _IN_SCHEME)]
            for scheme in dict.fromkeys(schemes or filter(None, [self._default_scheme])):
                yield Triple(entry.id, _IN_SCHEME, scheme)
        yield from self.build_link_triples(entry.id, entry.parents)
        if not any(parent in self.taxonomy for parent in entry.parents):
            yield from self.build_root_triples(entry.id, bool(entry.parents))
        for reference in entry.references:
            yield self.build_reference_triple(entry.id, reference)
        yield from self.build_contributor_triples(entry)

    @cached_property
    def reference_predicate(self) -> str:
        """The property with which most concepts cite their sources."""
        return max(
            _REFERENCE_PREDICATES,
            key=lambda p: len(self.graph.get_objects_by_subject(p).keys() & self.own_taxonomy),
        )

    def build_reference_triple(self, id: str, reference: str, language: str = "") -> Triple:
        if isinstance(node := parse_iri_or_literal(reference), Literal):
            node = Literal(reference, language or self._reference_tag)
        return Triple(id, self.reference_predicate, node)

    @cached_property
    def _reference_tag(self) -> str:
        predicate = self.reference_predicate
        is_used = self.graph.get_objects_by_subject(predicate).keys() & self.own_taxonomy
        literals = (n for id in is_used for n in self.read_literals(id, [predicate]))
        is_tagged = meets_threshold(literal.language for literal in literals)
        return self.build_literal("", predicate).language * is_tagged

    def build_label_triples(self, id: str, label: str, language: str = "") -> Iterator[Triple]:
        for predicate in self._label_predicates:
            yield from self._build_name_triples(id, predicate, label, language)

    def build_synonym_triples(
        self, concept_id: str, synonym: str, language: str = ""
    ) -> Iterator[Triple]:
        predicates = [p.replace("pref", "alt") for p in self._label_predicates if p != RDFS_LABEL]
        for predicate in predicates or self.synonym_predicates[:1]:
            yield from self._build_name_triples(concept_id, predicate, synonym, language)

    def build_link_triples(self, concept_id: str, parents: Sequence[str]) -> Iterator[Triple]:
        for parent in parents:
            is_outside = parent not in self.taxonomy
            predicates = self._outside_link_predicates if is_outside else self._link_predicates
            predicates = self._find_specific_predicates(concept_id) or predicates
            yield from _build_triples(concept_id, parent, *predicates)

    def build_root_triples(self, concept_id: str, has_outside_parent: bool) -> Iterator[Triple]:
        is_top_concept = not has_outside_parent or self._has_top_concepts_with_parents
        if not is_top_concept or concept_id in self._schemes_by_top_concept:
            return
        schemes = self.graph.list_resources(concept_id, _IN_SCHEME)
        if not schemes or self._default_scheme in schemes:
            schemes = [self._default_scheme] * bool(self._default_scheme)
        upward, downward = (
            [p] * bool(self.graph.get_objects_by_subject(p))
            for p in (_TOP_CONCEPT_OF, _HAS_TOP_CONCEPT)
        )
        for scheme in schemes:
            yield from _build_triples(concept_id, scheme, upward, downward)

    def list_link_variants(self, concept_id: str, parents: Sequence[str]) -> Iterator[Triple]:
        upward, downward = self._direct_predicates
        upward = [*upward, TRANSITIVE_PREDICATES[0], *filter(None, self.relation_iris)]
        downward = [*downward, TRANSITIVE_PREDICATES[1]]
        if not parents:
            schemes = self._schemes_by_top_concept.get(concept_id, [])
            parents = [self._default_scheme] if self._default_scheme in schemes else schemes
            upward, downward = [_TOP_CONCEPT_OF], [_HAS_TOP_CONCEPT]
        for parent in parents:
            for triple in _build_triples(concept_id, parent, upward, downward):
                yield from iter_link_forms(self.graph, triple)

    def get_export_schema(self) -> ExportSchema:
        label = RDFS_LABEL if self._label_predicates == [RDFS_LABEL] else _PREF_LABEL_PREDICATES[0]
        schema = self.build_export_schema(
            label, self.synonym_predicates[0], self.definition_predicate_groups[0][0]
        )
        references = AnnotationProperty(self.reference_predicate, self._reference_tag)
        return schema._replace(is_skos=True, references=references)

    def complete_link_changes(
        self, added: list[Triple], removed: list[Triple]
    ) -> tuple[list[Triple], list[Triple]]:
        change = HierarchyChange(self.graph, self.taxonomy, added, removed)
        change.check_related_concepts()
        return change.update_transitive_links()

    @cached_property
    def _schemes_by_top_concept(self) -> dict[str, list[str]]:
        return group_by_key(_list_links(self.graph, _TOP_CONCEPT_OF, _HAS_TOP_CONCEPT))

    @cached_property
    def _label_predicates(self) -> list[str]:
        """The label predicates that at least half of the concepts have, or the most common."""
        candidates = (*_PREF_LABEL_PREDICATES, RDFS_LABEL)
        predicates = [
            predicate
            for predicate in candidates
            if meets_threshold(
                concept_id in self.graph.get_objects_by_subject(predicate)
                for concept_id in self.own_taxonomy
            )
        ]
        return predicates or [self.select_most_common_predicate(candidates)]

    @cached_property
    def _direct_predicates(self) -> _LinkPredicates:
        return list_direct_predicates(self.graph)

    @cached_property
    def _link_predicates(self) -> _LinkPredicates:
        return self._select_link_predicates([edge[:2] for edge in self.own_taxonomy.list_edges()])

    @cached_property
    def _outside_link_predicates(self) -> _LinkPredicates:
        items = self.own_taxonomy.outside_parents.items()
        return self._select_link_predicates([(id, p) for id, parents in items for p in parents])

    def _select_link_predicates(self, links: Sequence[tuple[str, str]]) -> _LinkPredicates:
        """Return the predicates that state at least half of `links`, or else the default one."""
        if self.relation_iris[0]:
            return self.relation_iris[:1], []
        upward, downward = self._direct_predicates
        if not _list_direct_links(self.graph) and _list_links(self.graph, *TRANSITIVE_PREDICATES):
            upward, downward = ([predicate] for predicate in TRANSITIVE_PREDICATES)

        def is_common(predicate: str, stated_links: Collection[tuple[str, str]]) -> bool:
            is_generic = not predicate.endswith(_SPECIFIC_SUFFIXES)
            return is_generic and meets_threshold(map(set(stated_links).__contains__, links))

        used = self.graph.by_predicate
        common = (
            [p for p in upward if p in used and is_common(p, _list_links(self.graph, p, ""))],
            [p for p in downward if p in used and is_common(p, _list_links(self.graph, "", p))],
        )
        return common if any(common) else (upward[:1], [])

    def _find_specific_predicates(self, concept_id: str) -> _LinkPredicates | None:
        """Return the predicates of a part's or instance's only link, which a move keeps."""
        parents = self.taxonomy[concept_id].parents if concept_id in self.taxonomy else ()
        if len(parents) != 1 or self.relation_iris[0]:
            return None
        upward, downward = (
            [p for p in predicates if target in map(get_link_target, self.graph.get_objects(s, p))]
            for predicates, (s, target) in zip(
                self._direct_predicates,
                [(concept_id, parents[0]), (parents[0], concept_id)],
                strict=True,
            )
        )
        is_specific = any(p.endswith(_SPECIFIC_SUFFIXES) for p in upward + downward)
        return (upward, downward) if is_specific else None

    @cached_property
    def _has_top_concepts_with_parents(self) -> bool:
        """Whether a concept whose parents are all outside the file is usually a top concept."""
        ids = (id for id in self.taxonomy.outside_parents if not self.taxonomy[id].parents)
        return meets_threshold(id in self._schemes_by_top_concept for id in ids)

    @cached_property
    def _uses_in_scheme(self) -> bool:
        return meets_threshold(
            concept_id in self.graph.get_objects_by_subject(_IN_SCHEME)
            for concept_id in self.own_taxonomy
        )

    @cached_property
    def _default_scheme(self) -> str:
        links = _list_links(self.graph, _TOP_CONCEPT_OF, _HAS_TOP_CONCEPT)
        links += self.graph.list_edges(_IN_SCHEME)
        return find_most_common((scheme for _, scheme in links), "")

    @cached_property
    def _label_namespace(self) -> str:
        """The most common namespace of SKOS-XL labels, or "_:" for blank nodes."""
        edges = self.graph.list_edges(SKOS_XL + "prefLabel")
        return find_most_common((iris.get_namespace(label) for _, label in edges), "_:")

    def _build_name_triples(
        self, concept_id: str, predicate: str, text: str, language: str
    ) -> Iterator[Triple]:
        literal = self.build_literal(text, predicate, language)
        if not predicate.startswith(SKOS_XL):
            yield Triple(concept_id, predicate, literal)
            return
        label = BlankNode(((RDF_TYPE, SKOS_XL + "Label"), (SKOS_XL + "literalForm", literal)))
        if self._label_namespace == "_:":
            yield Triple(concept_id, predicate, label)
            return
        digest = hashlib.sha256(f"{concept_id} {text}".encode()).hexdigest()[:12]
        iri = self._label_namespace + "_".join(filter(None, ["xl", literal.language, digest]))
        yield Triple(concept_id, predicate, iri)
        yield from (Triple(iri, *pair) for pair in label.predicate_objects)


def _list_links(
    graph: RdfGraph, upward_predicate: str, downward_predicate: str
) -> list[tuple[str, str]]:
    """Return the (child, parent) pairs that a predicate or its inverse asserts."""
    return list_links(graph, [upward_predicate], [downward_predicate])


def _list_direct_links(graph: RdfGraph) -> list[tuple[str, str]]:
    return list_links(graph, *list_direct_predicates(graph))


def _build_triples(
    child: str, parent: str, upward_predicates: Sequence[str], downward_predicates: Sequence[str]
) -> Iterator[Triple]:
    yield from (Triple(child, predicate, parent) for predicate in upward_predicates)
    yield from (Triple(parent, predicate, child) for predicate in downward_predicates)


def find_links_since_version_3(graph: RdfGraph, relation_iris: Sequence[str]) -> set[RdfStatement]:
    """Return the links that reader version 2 ignored: subproperties, and IRIs in literals."""
    upward, downward = list_direct_predicates(graph)
    old_predicates = {SUBCLASS_OF, *_DIRECT_PREDICATES, *TRANSITIVE_PREDICATES, *relation_iris}
    return {
        (subject, predicate, node)
        for predicate in {*upward, *downward, *old_predicates}
        for subject, nodes in graph.get_objects_by_subject(predicate).items()
        for node in nodes
        if predicate not in old_predicates or isinstance(node, Literal)
    }


def _list_concepts(graph: RdfGraph) -> list[str]:
    """Return the instances of skos:Concept, and the labelled resources in the hierarchy."""
    links = _list_direct_links(graph) + _list_links(graph, *TRANSITIVE_PREDICATES)
    linked_nodes = {node for link in links for node in link}
    linked_nodes.update(graph.get_objects_by_subject(_TOP_CONCEPT_OF))
    linked_nodes -= set(graph.list_instances(*_NON_CONCEPT_TYPES))
    labelled_nodes = (
        node
        for predicate in _PREF_LABEL_PREDICATES
        for node in graph.get_objects_by_subject(predicate)
        if node in linked_nodes
    )
    return list(dict.fromkeys([*graph.list_instances(_SKOS_CONCEPT), *labelled_nodes]))
