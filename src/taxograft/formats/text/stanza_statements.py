"""The statements of an Open Food Facts stanza: names and properties, each in one language."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from taxograft.formats.document import collapse_whitespace, group_by_key
from taxograft.formats.statements import Property, Statement, StatementsById, StatementStore
from taxograft.formats.text import edits
from taxograft.formats.text.edits import TextEdit
from taxograft.formats.text.source import SourceFile

if TYPE_CHECKING:
    from taxograft.formats.text.stanzas import StanzaDocument

_DEFINITION_KEY = "description"


class StanzaStatementStore(StatementStore):
    def __init__(self, document: "StanzaDocument") -> None:
        self._document, self.language = document, document.language

    def list_properties(self) -> Iterator[Property]:
        yield Property("label", role="label", is_single=True, is_localized=True)
        yield Property("synonym", role="synonyms", is_localized=True)
        yield Property(_DEFINITION_KEY, role="definition", is_single=True, is_localized=True)
        lines = (line for id in self._document.taxonomy for line in self._iter_property_lines(id))
        for key, values in group_by_key((key, text) for key, _, text in lines).items():
            if key != _DEFINITION_KEY:
                yield Property(key, is_single=True, is_localized=True, values=values)

    def list_statements(self, id: str, property: Property, language: str) -> Sequence[Statement]:
        tag = language or self.language
        if property.role in ("label", "synonyms"):
            names = self._document.list_names(id, tag)
            values = names[:1] if property.role == "label" else names
        else:
            lines = self._iter_property_lines(id)
            values = [text for *prefix, text in lines if prefix == [property.key, tag]]
        return [Statement(property, value, language) for value in values]

    def add_statements(self, statements: StatementsById) -> SourceFile:
        return self._document.source.apply_edits(
            edit for id, group in statements.items() for edit in self._iter_edits(id, group)
        )

    def _iter_edits(self, id: str, statements: Sequence[Statement]) -> Iterator[TextEdit]:
        document, stanza = self._document, self._document.stanza_by_id[id]
        names = [s for s in statements if s.property.role in ("label", "synonyms")]
        names.sort(key=lambda statement: statement.property.role != "label")
        groups = group_by_key((s.language or self.language, s.value) for s in names)
        for tag in groups.keys() & stanza.names.keys():
            yield document.extend_names(stanza.names[tag][0], groups.pop(tag))
        end = max(line.end() for lines in stanza.names.values() for line in lines)
        for tag, values in groups.items():
            yield edits.insert_text(end, "\n" + document.format_names(tag, values))
        for property, value, language, *_ in (s for s in statements if s not in names):
            line = f"{property.key}:{language or self.language}:{document.space}{value}"
            yield edits.insert_text(stanza.end, f"\n{line}")

    def _iter_property_lines(self, id: str) -> Iterator[tuple[str, str, str]]:
        """Yield the property, the language and the text of each line that has a property."""
        for line in self._document.stanza_by_id[id].lines:
            if (key := (line["key"] or "").strip()).endswith(":"):
                yield key[:-1], line["language"], collapse_whitespace(line["text"])
