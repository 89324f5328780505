"""Statements in the SKOS vocabulary, with its integrity conditions."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from taxograft.formats import iris
from taxograft.formats.document import UnwritableError
from taxograft.formats.rdf import skos_labels
from taxograft.formats.rdf.graph import OWL, SKOS, Triple
from taxograft.formats.rdf.skos_hierarchy import TRANSITIVE_PREDICATES
from taxograft.formats.rdf.skos_links import list_direct_predicates, list_subproperties
from taxograft.formats.rdf.statements import RdfStatementStore
from taxograft.formats.statements import Property, Statement, ValueKind

if TYPE_CHECKING:
    from taxograft.formats.rdf.skos import SkosDocument

# skos:note is missing because a sheet's notes may be private. It is written if the file uses it.
_TEXT_NAMES = ("example", "notation", "scopeNote", "historyNote", "editorialNote", "changeNote")
_MATCH_TYPES = ("exact", "close", "broad", "narrow", "related")


class SkosStatementStore(RdfStatementStore):
    document: "SkosDocument"

    def list_excluded_predicates(self) -> Iterator[str]:
        yield from super().list_excluded_predicates()
        yield from (p for group in list_direct_predicates(self.graph) for p in group)
        yield from (*TRANSITIVE_PREDICATES, SKOS + "topConceptOf")

    def list_standard_predicates(self) -> dict[str, ValueKind]:
        return {
            **dict.fromkeys(self.graph.list_instances(OWL + "ObjectProperty"), ValueKind.CONCEPT),
            **{SKOS + name: ValueKind.TEXT for name in (*_TEXT_NAMES, "hiddenLabel")},
            **{f"{SKOS}{name}Match": ValueKind.RESOURCE for name in _MATCH_TYPES},
            SKOS + "related": ValueKind.CONCEPT,
        }

    def list_statements(self, id: str, property: Property, language: str) -> Sequence[Statement]:
        if property.role == "references":
            return self.read_objects(id, self.document.reference_predicate, property, language)
        return super().list_statements(id, property, language)

    def build_changes(
        self, id: str, statements: Sequence[Statement]
    ) -> tuple[list[Triple], list[Triple]]:
        document, added, removed = self.document, list[Triple](), list[Triple]()
        for statement in statements:
            value, language = statement.value, statement.language
            match statement.property.role:
                case "label":
                    label = document.build_literal(value, SKOS + "prefLabel", language)
                    skos_labels.check_unused_label(self.graph, id, label)
                    added += document.build_label_triples(id, value, language)
                case "synonyms":
                    triples, conflicts = document.build_synonym_changes(id, value, language)
                    added += triples
                    removed += conflicts
                case "definition":
                    literal = document.build_literal(value, SKOS + "definition", language)
                    added.append(Triple(id, SKOS + "definition", literal))
                case "references":
                    added.append(document.build_reference_triple(id, value, language))
                case _:
                    added.append(triple := self.build_triple(id, statement))
                    self._check_integrity(triple, statement, statements)
        return added, removed

    def _check_integrity(
        self, triple: Triple, statement: Statement, statements: Sequence[Statement]
    ) -> None:
        id, predicate, value = triple.subject, triple.predicate, statement.value
        taxonomy, name = self.document.taxonomy, iris.get_local_name(predicate)
        if predicate in list_subproperties(self.graph, SKOS + "related") and value in taxonomy:
            if value in taxonomy.ancestors(id) or id in taxonomy.ancestors(value):
                label = taxonomy[value].label
                message = f"SKOS forbids {name} to {label!r}, which is above or below the concept"
                raise UnwritableError(id, message)
        elif predicate == SKOS + "notation":
            if value in self._notations:
                raise UnwritableError(id, f"another concept has the notation {value!r}")
            self._notations.add(value)
        elif predicate == SKOS + "hiddenLabel":
            properties = (p for p in self.properties if p.role in ("label", "synonyms"))
            names = [s for p in properties for s in self.list_statements(id, p, statement.language)]
            names += (s for s in statements if s.property.role in ("label", "synonyms"))
            if any((s.value, s.language) == (value, statement.language) for s in names):
                message = f"{value!r} is a label of the concept, and cannot also be a hiddenLabel"
                raise UnwritableError(id, message)

    @cached_property
    def _notations(self) -> set[str]:
        """The notations in the file, and those that are being added."""
        return {value for p in self.properties if p.key == SKOS + "notation" for value in p.values}
