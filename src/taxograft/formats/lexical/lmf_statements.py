"""The statements of a WN-LMF synset: its definitions, examples, relations and sources."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from taxograft.formats.document import collapse_whitespace, get_primary_subtag, group_by_key
from taxograft.formats.lexical.relations import INVERSE_RELATIONS
from taxograft.formats.statements import (
    Property,
    Statement,
    StatementsById,
    StatementStore,
    ValueKind,
)
from taxograft.formats.text import edits, markup
from taxograft.formats.text.edits import TextEdit
from taxograft.formats.text.markup import XmlElement
from taxograft.formats.text.source import SourceFile

if TYPE_CHECKING:
    from taxograft.formats.lexical.lmf import LmfDocument

_RELATION_TAG = "SynsetRelation"
# The DTD requires this order.
_CHILD_TAGS = ("Definition", "ILIDefinition", _RELATION_TAG, "Example")
_SOURCE_ATTRIBUTE, _SOURCE_SEPARATOR = "dc:source", "; "


class LmfStatementStore(StatementStore):
    def __init__(self, document: "LmfDocument") -> None:
        self._document, self._synsets = document, document.synsets_by_id
        tags = (s.parent.get("language") for s in self._synsets.values() if s.parent)
        self.language = get_primary_subtag(next(tags, "")) or self.language

    def list_properties(self) -> Iterator[Property]:
        yield Property("Definition", role="definition", is_single=True, is_localized=True)
        yield Property(_SOURCE_ATTRIBUTE, ["source", _SOURCE_ATTRIBUTE], role="references")
        yield Property("Example", ["example"], is_localized=True)
        relations = (e for s in self._synsets.values() for e in s.find_children(_RELATION_TAG))
        used_types = {element.get("relType") for element in relations}
        has_inverses = "hyponym" in used_types
        for name, inverse in INVERSE_RELATIONS.items():
            if {name, inverse}.isdisjoint(self._document.relation_types):
                is_mirrored = inverse in used_types or (has_inverses and name not in used_types)
                yield Property(name, kind=ValueKind.CONCEPT, inverse_key=inverse * is_mirrored)

    def list_statements(self, id: str, property: Property, language: str) -> Sequence[Statement]:
        synset = self._synsets[id]
        if property.kind is ValueKind.CONCEPT:
            relations = synset.find_children(_RELATION_TAG)
            values = [e.get("target") for e in relations if e.get("relType") == property.key]
        elif property.role == "references":
            source = synset.get(_SOURCE_ATTRIBUTE)
            values = [source, *source.split(_SOURCE_SEPARATOR)]
        else:
            values = [
                collapse_whitespace(element.text)
                for element in synset.find_children(property.key)
                if self.normalize_language(element.get("language") or self.language) == language
            ]
        return [Statement(property, value, language) for value in values if value]

    def find_conflict(self, id: str, statement: Statement) -> str:
        # The first Definition is read as the concept's own.
        is_translation = statement.property.role == "definition" and statement.language
        is_undefined = not self._document.taxonomy[id].definition
        return "has no definition to translate" if is_translation and is_undefined else ""

    def add_statements(self, statements: StatementsById) -> SourceFile:
        text_edits, needs_declaration = list[TextEdit](), False
        for id, group in statements.items():
            synset = self._synsets[id]
            if references := [s.value for s in group if s.property.role == "references"]:
                text_edits.append(self._extend_source(synset, references))
                needs_declaration |= "dc" not in synset.collect_namespaces()
            text_edits += self._insert_children(synset, group)
        text_edits += [self._document.declare_dc_namespace()] if needs_declaration else []
        return markup.apply_xml_edits(self._document.source, text_edits)

    def _extend_source(self, synset: XmlElement, references: Sequence[str]) -> TextEdit:
        writer = self._document.writer
        text = _SOURCE_SEPARATOR.join(filter(None, [synset.get(_SOURCE_ATTRIBUTE), *references]))
        attribute = writer.format_attribute(_SOURCE_ATTRIBUTE, text)
        if _SOURCE_ATTRIBUTE not in synset.attributes:
            return edits.insert_text(
                writer.find_attribute_value_span(synset, "id")[1] + 1, attribute
            )
        start, end = writer.find_attribute_value_span(synset, _SOURCE_ATTRIBUTE)
        return TextEdit(start - 1, end + 1, attribute.partition("=")[2])

    def _insert_children(
        self, synset: XmlElement, statements: Sequence[Statement]
    ) -> Iterator[TextEdit]:
        writer, elements = self._document.writer, []
        for property, value, language, *_ in statements:
            if property.kind is ValueKind.CONCEPT:
                attributes = {"relType": property.key, "target": value}
                elements.append((_RELATION_TAG, writer.format_element(_RELATION_TAG, attributes)))
            elif property.role != "references":
                attributes = {"language": language} if language else {}
                elements.append(
                    (property.key, writer.format_element(property.key, attributes, value))
                )
        elements.sort(key=lambda element: _CHILD_TAGS.index(element[0]))
        groups = group_by_key((_find_anchor(synset, tag), lines) for tag, lines in elements)
        for anchor, line_lists in groups.items():
            lines = [line for line_list in line_lists for line in line_list]
            yield (
                writer.insert_after(anchor, lines)
                if anchor
                else writer.insert_first_child(synset, lines)
            )


def _find_anchor(synset: XmlElement, tag: str) -> XmlElement | None:
    """Return the last child that may precede a new element named `tag`."""
    preceding_tags = _CHILD_TAGS[: _CHILD_TAGS.index(tag) + 1]
    return next((c for c in reversed(synset.children) if c.local_name in preceding_tags), None)
