"""The statements of an OBO term: its tags, its relationships and its property values."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from taxograft.formats import iris
from taxograft.formats import obo_syntax as syntax
from taxograft.formats.document import find_most_common, group_by_key, is_symmetric
from taxograft.formats.obo_syntax import OboStanza
from taxograft.formats.statements import (
    Property,
    Statement,
    StatementsById,
    StatementStore,
    ValueKind,
    select_choice,
)
from taxograft.formats.text import edits
from taxograft.formats.text.edits import TextEdit
from taxograft.formats.text.source import SourceFile

if TYPE_CHECKING:
    from taxograft.formats.obo import OboDocument

# The key of a property is the start of its lines, such as "xref:" or "relationship: part_of".
_ROLE_PROPERTIES = (
    Property("def:", role="definition", is_single=True),
    Property("def:", role="references"),
    Property("synonym:", role="synonyms", has_qualifiers=True),
)
_IRIS_BY_TAG = {
    "xref": iris.OBO_IN_OWL + "hasDbXref",
    "comment": iris.RDFS + "comment",
    "subset": iris.OBO_IN_OWL + "inSubset",
    "creation_date": iris.OBO_IN_OWL + "creation_date",
    "disjoint_from": "",
}
_KINDS_BY_TAG = {"subset": ValueKind.RESOURCE, "disjoint_from": ValueKind.CONCEPT}
_KEYED_TAGS = ("relationship", "property_value")


class OboStatementStore(StatementStore):
    def __init__(self, document: "OboDocument") -> None:
        self._document = document

    def list_properties(self) -> Iterator[Property]:
        yield from _ROLE_PROPERTIES
        for tag, iri in _IRIS_BY_TAG.items():
            values = self._list_values(f"{tag}:")
            # A sheet's comments may be private, so they are written only if the file has some.
            if values or tag != "comment":
                kind = _KINDS_BY_TAG.get(tag, ValueKind.TEXT)
                is_single = tag in ("comment", "creation_date")
                yield Property(f"{tag}:", [tag], "", kind, is_single, iri=iri, values=values)
        for key in dict.fromkeys([*self._rows_by_key, *self._declared_names]):
            tag, _, id = key.partition(": ")
            if id and id not in self._document.relations:
                yield self._build_keyed_property(tag, id)

    def list_statements(self, id: str, property: Property, language: str) -> Sequence[Statement]:
        if not (stanza := self._document.stanzas_by_id.get(id)):
            return []
        if property.role == "synonyms":
            return list(self._iter_synonyms(stanza, property))
        definition = stanza.get_first_value("def")
        if property.role == "definition":
            values: Iterable[str] = filter(None, [syntax.parse_quoted_value(definition)])
        elif property.role and definition:
            values = _parse_references(definition)
        else:
            key = "xref:" if property.role else property.key
            values = (_parse_value(key, text) for k, text in _iter_lines(stanza) if k == key)
        return [Statement(property, value) for value in values]

    def parse_value(self, property: Property, text: str) -> str:
        if property.kind is ValueKind.CONCEPT:
            return self._document.parse_outside_id(text)
        if property.key == "subset:":
            return self._select_declared_id("subsetdef", text)
        if property.key == "xref:" and (":" not in text or " " in text):
            raise ValueError("an xref is a URL or a prefixed id without spaces, such as PMID:123")
        return text

    def parse_synonym_type(self, text: str) -> str:
        return self._select_declared_id("synonymtypedef", text)

    def derive_statements(self, id: str) -> Iterable[Statement]:
        return self._creation_date

    def add_statements(self, statements: StatementsById) -> SourceFile:
        return self._document.source.apply_edits(
            edit for id, group in statements.items() for edit in self._iter_edits(id, group)
        )

    def _iter_edits(self, id: str, statements: Sequence[Statement]) -> Iterator[TextEdit]:
        stanza = self._document.stanzas_by_id[id]
        references = [s.value for s in statements if s.property.role == "references"]
        lines = []
        for statement in statements:
            if statement.property.role == "definition":
                text = syntax.quote_value(statement.value)
                lines.append(f"def: {text} {syntax.format_xref_list(references)}")
                references = []
            elif statement.property.role != "references":
                lines.append(self._format_line(statement))
        if references and stanza.get_values("def"):
            yield self._extend_definition(stanza, references)
        else:
            lines += (f"xref: {syntax.escape_xref(reference)}" for reference in references)
        lines_by_tag = group_by_key((line.partition(":")[0], line) for line in dict.fromkeys(lines))
        for tag in sorted(lines_by_tag, key=syntax.TAG_ORDER.index):
            yield self._document.insert_into_stanza(id, lines_by_tag[tag])

    def _extend_definition(self, stanza: OboStanza, references: Sequence[str]) -> TextEdit:
        source, line_number = self._document.source, stanza.line_numbers["def"][0]
        start, end = source.get_line_span(line_number, line_number)
        text = syntax.format_xref_list(references)
        if not (match := syntax.find_xref_list(source.text[start:end])):
            return edits.insert_text(end, f" {text}")
        return edits.insert_text(start + match.end(1), ", " * bool(match[1].strip()) + text[1:-1])

    def _format_line(self, statement: Statement) -> str:
        property, value = statement.property, statement.value
        if property.role == "synonyms":
            return syntax.format_synonym(
                value, statement.scope, statement.synonym_type, statement.references
            )
        if property.kind is ValueKind.CONCEPT:
            value = self._document.format_target(value)
        elif property.key == "xref:":
            value = syntax.escape_xref(value)
        elif not property.key.startswith("property_value"):
            value = syntax.escape_value(value, "!{}")
        elif property.kind is ValueKind.TEXT or not iris.expand_curie(value, {}):
            datatype = property.datatype.replace(iris.XSD, "xsd:") or "xsd:string"
            value = f"{syntax.quote_value(value)} {datatype}"
        return f"{property.key} {value}"

    def _build_keyed_property(self, tag: str, id: str) -> Property:
        key = f"{tag}: {id}"
        rows, iri = self._rows_by_key.get(key, []), self._document.expand_id(id)
        names = [id, *self._declared_names.get(key, ()), iris.get_local_name(id), iri]
        names += [iris.contract_obo_iri(iri), id.rpartition(":")[2]]
        values = self._list_values(key)
        if tag == "relationship":
            edges = [(id, value) for (id, _), value in zip(rows, values, strict=True)]
            inverse_key = key * is_symmetric(edges)
            return Property(
                key,
                names,
                kind=ValueKind.CONCEPT,
                iri=iri,
                is_restriction=True,
                inverse_key=inverse_key,
                values=values,
            )
        datatypes = ("".join(syntax.parse_synonym_modifiers(text)[:1]) for _, text in rows)
        datatype = find_most_common(datatypes, "xsd:string")
        kind = ValueKind.TEXT if datatype else ValueKind.RESOURCE
        datatype = datatype.removeprefix("xsd:string").replace("xsd:", iris.XSD)
        return Property(key, names, kind=kind, iri=iri, datatype=datatype, values=values)

    def _iter_synonyms(self, stanza: OboStanza, property: Property) -> Iterator[Statement]:
        for tag in syntax.SYNONYM_TAGS:
            for value in stanza.get_values(tag):
                scope = self._document.parse_synonym_scope(tag, value).removeprefix("exact")
                modifiers = syntax.parse_synonym_modifiers(value)
                synonym_type = next((m for m in modifiers if m not in syntax.SYNONYM_SCOPES), "")
                text, references = syntax.parse_quoted_value(value), _parse_references(value)
                yield Statement(property, text, "", scope, synonym_type, references)

    def _select_declared_id(self, tag: str, text: str) -> str:
        declarations = (value.partition(" ") for value in self._document.header.get_values(tag))
        names_by_id = {id: [syntax.parse_quoted_value(r.strip())] for id, _, r in declarations}
        return select_choice(text, names_by_id)

    def _list_values(self, key: str) -> list[str]:
        return [_parse_value(key, text) for _, text in self._rows_by_key.get(key, ())]

    @cached_property
    def _creation_date(self) -> list[Statement]:
        return self.derive_creation_date(len(self._document.own_taxonomy))

    @cached_property
    def _rows_by_key(self) -> dict[str, list[tuple[str, str]]]:
        """The (term id, unparsed value) of each line, by the key of its property."""
        return group_by_key(
            (key, (id, text))
            for id, stanza in self._document.stanzas_by_id.items()
            for key, text in _iter_lines(stanza)
        )

    @cached_property
    def _declared_names(self) -> dict[str, list[str]]:
        """The names of the properties that a [Typedef] or an import declares, by key."""
        imports = self._document.imports
        names_by_key = {}
        typedefs = [s for s in self._document.stanzas if s.stanza_type == "typedef"]
        local_iris = {self._document.expand_id(typedef.id) for typedef in typedefs}
        for iri, label in imports.collect_relation_labels().items() if imports else ():
            if iri not in local_iris:
                names_by_key[f"relationship: {iris.contract_obo_iri(iri)}"] = [label]
        for typedef in typedefs:
            is_annotation = typedef.get_first_value("is_metadata_tag") == "true"
            names = typedef.get_values("name") + typedef.get_values("xref")
            key = f"{_KEYED_TAGS[is_annotation]}: {typedef.id}"
            names_by_key[key] = list(map(syntax.parse_unquoted_value, names))
        return names_by_key


def _iter_lines(stanza: OboStanza) -> Iterator[tuple[str, str]]:
    """Yield the key of each line's property, and the rest of the line."""
    for tag, values in stanza.values.items():
        if tag in _IRIS_BY_TAG:
            yield from ((f"{tag}:", value) for value in values)
        elif tag in _KEYED_TAGS:
            token_lists = (value.split(maxsplit=1) for value in values)
            yield from ((f"{tag}: {tokens[0]}", tokens[1]) for tokens in token_lists if tokens[1:])


def _parse_value(key: str, text: str) -> str:
    if key == "xref:":
        return "".join(syntax.parse_xrefs(text)[:1])
    is_quoted = key.startswith("property_value") and text.startswith('"')
    return syntax.parse_quoted_value(text) if is_quoted else syntax.parse_unquoted_value(text)


def _parse_references(value: str) -> tuple[str, ...]:
    match = syntax.find_xref_list(value)
    return syntax.parse_xrefs(match[1]) if match else ()
