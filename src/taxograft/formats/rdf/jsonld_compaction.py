"""Serialize triples with the terms, aliases and value forms that a JSON-LD document uses."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from taxograft.formats.document import UnwritableError, group_by_key
from taxograft.formats.nested.writer import WritableValue
from taxograft.formats.rdf.abbreviations import IriStyle, list_prefixed_names
from taxograft.formats.rdf.graph import RDF_TYPE, BlankNode, Literal, RdfNode
from taxograft.formats.rdf.jsonld_context import JsonLdContext, TermDefinition
from taxograft.formats.rdf.jsonld_index import JsonLdIndex


@dataclass(frozen=True)
class NodeDescription:
    """A new node object. `id` is empty for a blank node."""

    id: str
    predicate_objects: Sequence[tuple[str, "ObjectValue"]]


ObjectValue = RdfNode | BlankNode | NodeDescription
REVERSE_MARKER = "^"
"""A predicate with this prefix selects a term that is defined with @reverse."""


class JsonLdCompactor:
    def __init__(self, index: JsonLdIndex) -> None:
        self._index, self._iri_style = index, IriStyle(index.references)
        self._array_counts = sum(index.array_counts.values(), Counter[bool]())
        self._object_counts = sum(index.object_counts.values(), Counter[bool]())

    def compact_node(
        self, description: NodeDescription, context: JsonLdContext
    ) -> dict[str, WritableValue]:
        types = [
            str(value)
            for predicate, value in description.predicate_objects
            if predicate == RDF_TYPE
        ]
        names = [self.select_name(iri, context) for iri in types]
        outer_context = context
        for name in sorted(names):
            context = self._index.apply_context(
                context, context.get_definition(name).scoped_context
            )
        node: dict[str, WritableValue] = {}
        if description.id:
            node[self.select_name("@id", context)] = self._compact_id(description.id, context)
        if names:
            key = self.select_name("@type", outer_context)
            node[key] = self.wrap_values(key, names, context)
        predicate_objects = [pair for pair in description.predicate_objects if pair[0] != RDF_TYPE]
        for key, values in self.compact_properties(
            predicate_objects, context, outer_context
        ).items():
            node[key] = self.wrap_values(key, values, context)
        return node

    def compact_properties(
        self,
        predicate_objects: Iterable[tuple[str, ObjectValue]],
        context: JsonLdContext,
        outer_context: JsonLdContext,
    ) -> dict[str, Sequence[WritableValue] | Mapping[str, Sequence[WritableValue]]]:
        """Return each key's values as a list, or for a language map as a list by language."""
        properties: dict[str, Sequence[WritableValue] | Mapping[str, Sequence[WritableValue]]] = {}
        keyed_values = (
            (self.select_key(predicate, value, context), value)
            for predicate, value in predicate_objects
        )
        for key, values in group_by_key(keyed_values).items():
            if "@language" in context.get_definition(key).containers:
                literals = (value for value in values if isinstance(value, Literal))
                properties[key] = group_by_key((item.language, item.value) for item in literals)
            else:
                properties[key] = [
                    self._compact_value(key, value, context, outer_context) for value in values
                ]
        return properties

    def wrap_values(
        self,
        key: str,
        values: Sequence[WritableValue] | Mapping[str, Sequence[WritableValue]],
        context: JsonLdContext,
    ) -> WritableValue:
        """Return `values` as JSON. A single value keeps its array only if that is the style."""
        if isinstance(values, Mapping):
            return {tag: self.wrap_values(key, texts, context) for tag, texts in values.items()}
        counts = self._index.array_counts.get(key)
        if not counts and "@set" in context.get_definition(key).containers:
            return values
        counts = counts or self._array_counts
        return values if len(values) > 1 or counts[True] > counts[False] else values[0]

    def select_name(self, iri: str, context: JsonLdContext) -> str:
        """Return the most common name of a type or keyword."""
        return max(context.list_vocabulary_names(iri), key=self._index.name_counts.__getitem__)

    def select_key(self, predicate: str, value: ObjectValue, context: JsonLdContext) -> str:
        """Return the key for `predicate` that suits `value`, preferring the most common."""
        iri = predicate.removeprefix(REVERSE_MARKER)
        is_reverse = predicate.startswith(REVERSE_MARKER)
        ranks = {}
        for key in context.list_vocabulary_names(iri):
            term = context.get_definition(key)
            if term.is_reverse == is_reverse and _fits_container(term, value):
                ranks[key] = _matches_definition(term, value), self._index.name_counts[key]
        if not ranks:
            raise UnwritableError("", f"the JSON-LD context has no usable key for {iri}")
        return max(ranks, key=ranks.__getitem__)

    def _compact_value(
        self, key: str, value: ObjectValue, context: JsonLdContext, outer_context: JsonLdContext
    ) -> WritableValue:
        term = context.get_definition(key)
        context = self._index.apply_context(context, term.scoped_context)
        counts = self._index.object_counts.get(key) or self._object_counts
        uses_strings = counts[False] >= counts[True] and bool(counts or context.terms)
        if isinstance(value, Literal) and value.datatype:
            if context.expand_iri(term.value_type, is_vocabulary=True) == value.datatype:
                return value.value
            entries = {"@type": self.select_name(value.datatype, context), "@value": value.value}
            return {self.select_name(keyword, context): text for keyword, text in entries.items()}
        if isinstance(value, Literal):
            default_language = context.language if term.language is None else term.language
            if (
                uses_strings
                and not term.value_type
                and default_language.lower() == value.language.lower()
            ):
                return value.value
            entries = {"@language": value.language} if value.language else {}
            entries["@value"] = value.value
            return {self.select_name(keyword, context): text for keyword, text in entries.items()}
        if isinstance(value, str) and uses_strings and term.value_type == "@id":
            return self._compact_id(value, context)
        if isinstance(value, str) and term.value_type == "@vocab":
            return self.select_name(value, context)
        if not isinstance(value, NodeDescription):
            value = (
                NodeDescription(value, ())
                if isinstance(value, str)
                else NodeDescription("", value.predicate_objects)
            )
        return self.compact_node(
            value, self._index.apply_context(outer_context, term.scoped_context)
        )

    def _compact_id(self, iri: str, context: JsonLdContext) -> str:
        candidates = self._iri_style.list_candidates(
            iri, list_prefixed_names(iri, context.prefixes)
        )
        return next(
            (c for c in candidates if context.expand_iri(c, is_vocabulary=False) == iri), iri
        )


def _fits_container(term: TermDefinition, value: ObjectValue) -> bool:
    if "@language" in term.containers:
        return isinstance(value, Literal) and bool(value.language)
    return term.containers <= {"@set"} and term.value_type != "@json"


def _matches_definition(term: TermDefinition, value: ObjectValue) -> bool:
    """Return False for a term that is meant for another language or kind of value."""
    if not isinstance(value, Literal):
        return term.value_type in ("", "@id", "@vocab") and not term.language
    is_same_language = term.language is None or term.language.lower() == value.language.lower()
    return is_same_language and term.value_type not in ("@id", "@vocab")
