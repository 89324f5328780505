"""The base class for SKOS and OWL: select literals by language, and convert edits to triples."""

import logging
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from sys import intern

from taxograft.formats import iris
from taxograft.formats.document import (
    AnnotationProperty,
    ConceptEntry,
    ExportSchema,
    ReadOptions,
    Relink,
    WritableDocument,
    collapse_whitespace,
    find_most_common,
    get_primary_subtag,
    meets_threshold,
)
from taxograft.formats.iris import OBO_IN_OWL
from taxograft.formats.rdf import skos_labels
from taxograft.formats.rdf.graph import (
    DCTERMS,
    OWL,
    RDF,
    RDF_TYPE,
    RDFS_LABEL,
    SKOS,
    SKOS_XL,
    Literal,
    RdfGraph,
    RdfNode,
    RdfSyntax,
    Triple,
)
from taxograft.formats.text import edits
from taxograft.formats.text.source import SourceFile
from taxograft.taxonomy import Concept, Problem, Taxonomy, normalize_label

logger = logging.getLogger(__name__)

HAS_EXACT_SYNONYM = OBO_IN_OWL + "hasExactSynonym"
INEXACT_SYNONYM_PREDICATES = tuple(iris.SYNONYM_IRIS_BY_SCOPE.values())
_ALT_LABEL_PREDICATES = (SKOS + "altLabel", SKOS_XL + "altLabel")
_VALUE_PREDICATES = (SKOS_XL + "literalForm", RDF + "value")
_CONTRIBUTOR_PREDICATES = (DCTERMS + "contributor", "http://purl.org/dc/elements/1.1/contributor")


class RdfDocument(WritableDocument, ABC):
    """A taxonomy that is stored as triples. Subclasses define the vocabulary."""

    supported_options = ("relation",)
    is_ontology = True
    label_predicate_groups: Sequence[Sequence[str]]
    """Groups of predicates in order of priority. The first group that has a literal is used."""
    definition_predicate_groups: Sequence[Sequence[str]]
    """Prioritized in the same way as `label_predicate_groups`."""
    synonym_predicates: Sequence[str]

    def __init__(self, syntax: RdfSyntax, options: ReadOptions) -> None:
        super().__init__(syntax.source)
        self.syntax, self.graph, self.suffixes = syntax, syntax.graph, syntax.suffixes
        self._is_import = options.is_import
        self.relation_iris = [self._resolve_relation(name) for name in options.relations] or [""]
        """The IRIs of the parent relations. "" stands for skos:broader or rdfs:subClassOf."""
        self.parent_relation = self.relation_iris[0] or self.parent_relation
        parents_by_id = self.read_parents()
        label_lists = list(map(self.read_labels, parents_by_id))
        self.tagged_language = self._select_language(label_lists, options.language)
        """The language by the tags alone, as reader version 2 selected it."""
        is_secondary = not options.language and _is_translation(self.tagged_language, label_lists)
        self.language = "en" if is_secondary else self.tagged_language
        self.taxonomy = Taxonomy(self.iter_concepts(parents_by_id))

    @staticmethod
    @abstractmethod
    def count_concepts_and_links(graph: RdfGraph) -> int:
        """Return the number of concepts plus the number of parent links in this vocabulary."""

    @abstractmethod
    def read_parents(self) -> Mapping[str, Collection[str]]:
        """Return the parents of every concept, by concept id."""

    @abstractmethod
    def list_relations(self) -> Collection[str]:
        """Return the IRIs of the properties that can be selected as the parent relation."""

    @abstractmethod
    def build_concept_triples(self, entry: ConceptEntry) -> Iterable[Triple]:
        """Return the triples that describe a new concept in the file's style."""

    @abstractmethod
    def build_synonym_triples(
        self, concept_id: str, synonym: str, language: str = ""
    ) -> Iterable[Triple]:
        """Return the triples that add `synonym` to a concept in the file's style."""

    @abstractmethod
    def build_link_triples(self, concept_id: str, parents: Sequence[str]) -> Iterable[Triple]:
        """Return the triples that link a concept to `parents`."""

    def build_root_triples(self, concept_id: str, has_outside_parent: bool) -> Iterable[Triple]:
        """Return the triples that mark a concept with no parent in the taxonomy as a root."""
        return ()

    @abstractmethod
    def list_link_variants(self, concept_id: str, parents: Sequence[str]) -> Iterable[Triple]:
        """Return every triple with which the file might link a concept to `parents`."""

    def derive_label(self, node: str) -> str:
        """Return the fallback label of a concept that has no label literal."""
        return ""

    def is_retired(self, node: str) -> bool:
        flags = self.graph.get_objects(node, OWL + "deprecated")
        return any(
            isinstance(flag, Literal) and flag.value.lower() in ("true", "1") for flag in flags
        )

    def get_referenced_ids(self) -> Collection[str]:
        return self.graph.collect_resources()

    def list_imports(self) -> Sequence[str]:
        return self.syntax.list_imports()

    def list_ontology_iris(self) -> Collection[str]:
        return self.graph.list_instances(OWL + "Ontology")

    def list_relation_labels(self) -> Mapping[str, str]:
        relations = self.graph.list_instances(OWL + "ObjectProperty")
        return {iri: "".join(self._read_values(iri, [RDFS_LABEL])[:1]) for iri in relations}

    def get_import_options(self) -> tuple[str | None, tuple[str, ...]]:
        return self.language, tuple(iri or "is_a" for iri in self.relation_iris)

    def has_label(self, id: str) -> bool:
        return bool(self.read_labels(id))

    def is_non_concept_id(self, id: str) -> bool:
        return id in self.graph.get_objects_by_subject(RDF_TYPE)

    def find_line(self, id: str) -> int | None:
        offset = self.syntax.find_offset(id)
        return None if offset is None else self.source.get_line_number(offset)

    def iter_integrity_problems(self) -> Iterator[Problem]:
        """RDF merges two concepts that got the same IRI, which leaves two labels in a language."""
        for id in self.own_taxonomy:
            labels: dict[str, str] = {}
            for label, language, _ in self.read_labels(id):
                first_label = labels.setdefault(language, label)
                if normalize_label(first_label) != normalize_label(label):
                    kind = "duplicate_id" if self.requires_one_label(id) else "several_labels"
                    yield Problem(kind, id, f"{id} is both {first_label!r} and {label!r}")

    @abstractmethod
    def requires_one_label(self, id: str) -> bool:
        """Whether the concept may have only one label in each language."""

    def is_subject(self, id: str) -> bool:
        return any(id in subjects for subjects in self.graph.by_predicate.values())

    def parse_id(self, text: str) -> str | None:
        if text in self.taxonomy or text in self.taxonomy.retired:
            return text
        return iris.expand_curie(text, self.prefixes)

    def add_concepts(self, entries: Sequence[ConceptEntry]) -> SourceFile:
        find_anchor = edits.make_predecessor_finder(
            [id for id in self.own_taxonomy if not id.startswith("_:")]
        )
        triples, anchors = [], dict[str, str]()
        for entry in entries:
            triples += (entry_triples := list(self.build_concept_triples(entry)))
            anchors |= dict.fromkeys(
                (triple.subject for triple in entry_triples), find_anchor(entry.id)
            )
            label = self.build_literal(entry.label, self.label_predicate_groups[0][0])
            skos_labels.check_preferred_label(self.graph, entry.id, label)
        return self._edit_graph(*self.complete_link_changes(triples, []), anchors)

    def add_synonyms(self, synonyms: Mapping[str, Sequence[str]]) -> SourceFile:
        added, removed, anchors = list[Triple](), list[Triple](), dict[str, str]()
        for concept_id, names in synonyms.items():
            for synonym in names:
                triples, conflicts = self.build_synonym_changes(concept_id, synonym)
                added += triples
                removed += conflicts
                anchors |= dict.fromkeys((triple.subject for triple in triples), concept_id)
        return self._edit_graph(added, removed, anchors)

    def build_synonym_changes(
        self, concept_id: str, synonym: str, language: str = ""
    ) -> tuple[list[Triple], list[Triple]]:
        """Return the triples to add and to remove, since a synonym replaces a hiddenLabel."""
        triples, removed = list(self.build_synonym_triples(concept_id, synonym, language)), []
        for predicate in [t.predicate for t in triples if t.predicate in _ALT_LABEL_PREDICATES]:
            triples, conflicts = skos_labels.resolve_label_conflicts(
                self.graph, concept_id, self.build_literal(synonym, predicate, language), triples
            )
            removed += conflicts
        return triples, removed

    def apply_relinks(self, relinks: Sequence[Relink]) -> SourceFile:
        return self._edit_graph(*self._list_link_changes(relinks), {})

    def check_relinks(self, relinks: Sequence[Relink]) -> None:
        self._list_link_changes(relinks)

    def find_export_label(self, id: str) -> str:
        predicate, language = self.get_export_schema().label
        labels = self.graph.get_objects(id, RDFS_LABEL) if predicate == RDFS_LABEL else ()
        literals = (label for label in labels if isinstance(label, Literal))
        return next((text for text, tag, _ in literals if tag.lower() == language.lower()), "")

    def build_export_schema(self, label: str, synonym: str, definition: str) -> ExportSchema:
        """Return the schema for these predicates, with the language tags that the file uses."""
        return ExportSchema(
            defines_iris=True,
            label=AnnotationProperty(label, self.build_literal("", label).language),
            synonym=AnnotationProperty(synonym, self.build_literal("", synonym).language),
            definition=AnnotationProperty(definition, self.build_literal("", definition).language),
            contributor=self.select_most_common_predicate(_CONTRIBUTOR_PREDICATES),
        )

    def _list_link_changes(self, relinks: Sequence[Relink]) -> tuple[list[Triple], list[Triple]]:
        added: list[Triple] = []
        removed: list[Triple] = []
        for relink in relinks:
            added += self.build_link_triples(relink.id, relink.added_parents)
            if relink.removed_parents:
                removed += self.list_link_variants(relink.id, relink.removed_parents)
            if relink.id not in self.taxonomy:
                continue  # An export checks the links of new concepts too.
            parents = {*self.taxonomy.list_stated_parents(relink.id), *relink.added_parents}
            parents.difference_update(relink.removed_parents)
            was_root = not self.taxonomy[relink.id].parents
            if not any(parent in self.taxonomy for parent in parents):
                added += self.build_root_triples(relink.id, bool(parents))
            elif relink.is_move and was_root:
                removed += self.list_link_variants(relink.id, ())
        return self.complete_link_changes(added, removed)

    def complete_link_changes(
        self, added: list[Triple], removed: list[Triple]
    ) -> tuple[list[Triple], list[Triple]]:
        """Return the triples to add and to remove, including the changes that they entail."""
        return added, removed

    def _edit_graph(
        self, added: list[Triple], removed: list[Triple], anchors: dict[str, str]
    ) -> SourceFile:
        last_id = next(reversed(list(self.own_taxonomy)))
        source = self.syntax.add_triples(
            added, {triple.subject: last_id for triple in added} | anchors
        )
        if not removed:
            return source
        return type(self.syntax)(source).remove_all_triples(removed, self.graph)

    def read_literals(self, node: str, predicates: Sequence[str]) -> list[Literal]:
        """Return the non-empty literals of `predicates`, with lower-case language tags.

        An object that is a resource contributes its skosxl:literalForm or rdf:value.
        """
        objects = [o for predicate in predicates for o in self.graph.get_objects(node, predicate)]
        if not objects:
            return []
        for resource in [o for o in objects if isinstance(o, str)]:
            objects += [
                value_node
                for p in _VALUE_PREDICATES
                for value_node in self.graph.get_objects(resource, p)
            ]
        literals = (o for o in objects if isinstance(o, Literal) and o.value.strip())
        return [Literal(collapse_whitespace(value), tag.lower()) for value, tag, _ in literals]

    def read_labels(self, node: str) -> list[Literal]:
        label_lists = (self.read_literals(node, group) for group in self.label_predicate_groups)
        return next(filter(None, label_lists), [])

    def build_literal(self, text: str, predicate: str, language: str = "") -> Literal:
        """Return `text` with `language`, or else the tag that is most common for `predicate`."""
        if language:
            return Literal(text, language)
        if predicate not in self._language_tag_cache:
            predicates = (predicate, *(p for group in self.label_predicate_groups for p in group))
            tag_lists = (self._list_language_tags(p) for p in predicates)
            tag = find_most_common(next(filter(None, tag_lists), []), self.language)
            self._language_tag_cache[predicate] = self.find_tag_spelling(tag)
        return Literal(text, self._language_tag_cache[predicate])

    def find_tag_spelling(self, tag: str) -> str:
        """Return `tag` as the file's text has it, since parsers lower-case en-GB to en-gb."""
        match = "-" in tag and re.search(rf"(?i)[@'\"]({re.escape(tag)})\b", self.source.text)
        return match[1] if match else tag

    def select_most_common_predicate(self, predicates: Sequence[str]) -> str:
        """Return the predicate with the most subjects in the file. The first wins a tie."""
        return max(
            predicates, key=lambda predicate: len(self.graph.get_objects_by_subject(predicate))
        )

    def build_contributor_triples(self, entry: ConceptEntry) -> Iterator[Triple]:
        if entry.contributor:
            predicate = self.select_most_common_predicate(_CONTRIBUTOR_PREDICATES)
            yield Triple(entry.id, predicate, parse_iri_or_literal(entry.contributor))

    @cached_property
    def _language_tag_cache(self) -> dict[str, str]:
        return {}

    @cached_property
    def prefixes(self) -> Mapping[str, str]:
        return self.syntax.get_prefixes()

    def _list_language_tags(self, predicate: str) -> list[str]:
        """Return the tags of the predicate's literals that are in `language` or untagged."""
        literals = (
            literal
            for node in self.graph.get_objects_by_subject(predicate)
            for literal in self.read_literals(node, [predicate])
        )
        accepted_subtags = ("", get_primary_subtag(self.language))
        return [tag for _, tag, _ in literals if get_primary_subtag(tag) in accepted_subtags]

    def _resolve_relation(self, name: str) -> str:
        """Return the IRI of the relation `name`, or "" for the default relation."""
        key = iris.normalize_relation_name(name)
        if key in iris.IS_A_NAMES:
            return ""
        if self._is_import:
            return name  # The importing file has resolved it to an IRI.
        names_by_iri = {}
        for iri in sorted(self.list_relations()):
            names = [label.value for label in self.read_literals(iri, [RDFS_LABEL])]
            names += ["part_of"] * (iri == iris.PART_OF)
            names_by_iri[iri] = [*names, iris.get_local_name(iri), iris.contract_obo_iri(iri), iri]
            if key in map(iris.normalize_relation_name, names_by_iri[iri]):
                return iri
        if (expanded_iri := iris.expand_curie(name, self.prefixes)) in names_by_iri:
            return str(expanded_iri)
        choices = ", ".join(["is_a", *sorted(names[0] for names in names_by_iri.values())[:30]])
        raise self.source.make_error(
            f"no concept has the relation {name!r}. Choose from: {choices}."
        )

    def _select_language(
        self, label_lists: Iterable[list[Literal]], requested_language: str | None
    ) -> str:
        """Return `requested_language` if it is set, or else the most common language of the labels.

        English is preferred if it has at least half as many labels as the most common language.
        """
        counts = Counter(
            tag
            for labels in label_lists
            for tag in {get_primary_subtag(tag) for _, tag, _ in labels}
        )
        untagged_count = counts.pop("", 0)
        if (
            requested_language
            and not self._is_import
            and counts
            and not untagged_count
            and get_primary_subtag(requested_language) not in counts
        ):
            choices = ", ".join(sorted(counts))
            raise self.source.make_error(
                f"no label is in the language {requested_language!r}. Choose from: {choices}."
            )
        if requested_language:
            return requested_language.lower()
        most_common_language = min(counts, key=lambda tag: (-counts[tag], tag), default="en")
        return "en" if 2 * counts["en"] >= counts[most_common_language] else most_common_language

    def iter_concepts(self, parents_by_id: Mapping[str, Collection[str]]) -> Iterator[Concept]:
        fallback_count = 0
        for node, parent_ids in parents_by_id.items():
            names = self._filter_by_language(labels := self.read_labels(node))
            if not names and labels:
                names = [min(labels, key=lambda literal: (literal.language, literal.value)).value]
                fallback_count += 1
            names = names or [self.derive_label(node)]
            synonym_literals = self.read_literals(node, self.synonym_predicates)
            names += self._filter_by_language(synonym_literals)
            label, *synonyms = dict.fromkeys(names)
            definition_lists = (
                self._read_values(node, group) for group in self.definition_predicate_groups
            )
            definition = next(filter(None, definition_lists), [""])[0]
            yield Concept(
                node,
                label,
                tuple(sorted(set(parent_ids))),
                tuple(synonyms),
                definition,
                self.is_retired(node),
                inexact_synonyms=self._select_inexact_synonyms(node, synonyms),
                translations=self._select_translations(node, labels + synonym_literals),
            )
        if fallback_count and not (self.source.is_copy or self._is_import):
            message = "%s: no label in %r for %d concept(s); using another language's."
            logger.warning(message, self.source.name, self.language, fallback_count)

    def _select_inexact_synonyms(self, node: str, synonyms: Sequence[str]) -> tuple[str, ...]:
        """Return the synonyms that are narrow, broad or related, and not also exact.

        skos:altLabel has no scope, so only hasExactSynonym overrides an inexact scope.
        """
        if not synonyms:
            return ()
        inexact = set(self._read_values(node, INEXACT_SYNONYM_PREDICATES))
        inexact.difference_update(self._read_values(node, [HAS_EXACT_SYNONYM]))
        return tuple(synonym for synonym in synonyms if synonym in inexact)

    def _select_translations(self, node: str, names: list[Literal]) -> tuple[tuple[str, str], ...]:
        """Return the labels and exact synonyms that are not in `language`."""
        own_subtags = ("", get_primary_subtag(self.language))
        foreign = [n for n in names if n.language and get_primary_subtag(n[1]) not in own_subtags]
        inexact = self.read_literals(node, INEXACT_SYNONYM_PREDICATES) if foreign else []
        return tuple((intern(n.language), n.value) for n in foreign if n not in inexact)

    def _read_values(self, node: str, predicates: Sequence[str]) -> list[str]:
        return self._filter_by_language(self.read_literals(node, predicates))

    def _filter_by_language(self, literals: list[Literal]) -> list[str]:
        """Return the values in `language`: exact tags first, then other regions, then untagged."""
        if not literals:
            return []
        accepted_subtags = ("", get_primary_subtag(self.language))
        matching = (t for t in literals if get_primary_subtag(t.language) in accepted_subtags)
        ranked = sorted((tag != self.language, not tag, value) for value, tag, _ in matching)
        return [value for _, _, value in ranked]


def _is_translation(language: str, label_lists: Iterable[list[Literal]]) -> bool:
    """Whether most labels in `language` translate an untagged label, which is then the main one."""
    return meets_threshold(
        any(not other.language and other.value != label.value for other in labels)
        for labels in label_lists
        for label in labels
        if get_primary_subtag(label.language) == language
    )


def parse_iri_or_literal(text: str) -> RdfNode:
    return text if iris.is_iri(text) else Literal(text)
