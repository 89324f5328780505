"""The relations between synsets, and the statements of a synset in Open English WordNet's YAML."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from taxograft.formats.document import group_by_key
from taxograft.formats.lexical.relations import INVERSE_RELATIONS
from taxograft.formats.lexical.sorted_yaml import SortedYamlEditor, YamlValue
from taxograft.formats.statements import (
    Property,
    Statement,
    StatementsById,
    StatementStore,
    ValueKind,
)
from taxograft.formats.text.edits import TextEdit
from taxograft.formats.text.source import SourceFile

if TYPE_CHECKING:
    from taxograft.formats.lexical.wordnet_yaml import WordNetYamlDocument

# The YAML states each relation in this direction only. The inverse is derived when it is built.
_STORED_RELATIONS = (
    *("mero_part", "mero_member", "mero_substance", "domain_topic", "domain_region"),
    *("exemplifies", "entails", "causes", "also", "attribute", "similar"),
)
_TEXT_PROPERTIES = (
    Property("definition", role="definition", is_single=True),
    Property("source", ["source"], role="references"),
    Property("example", ["example"]),
    Property("ili", is_single=True),
    Property("wikidata", is_single=True),
)
_SCALAR_KEYS = ("source", "ili", "wikidata")
_SOURCE_SEPARATOR = "; "


class SynsetStatementStore(StatementStore):
    def __init__(self, document: "WordNetYamlDocument") -> None:
        self._document = document

    def list_properties(self) -> Iterator[Property]:
        yield from _TEXT_PROPERTIES
        for key in _STORED_RELATIONS:
            inverse = INVERSE_RELATIONS[key]
            yield Property(key, kind=ValueKind.CONCEPT, inverse_key=key * (inverse == key))
            if inverse != key:
                yield Property(inverse, kind=ValueKind.CONCEPT, inverse_key=key, is_virtual=True)

    def list_statements(self, id: str, property: Property, language: str) -> Sequence[Statement]:
        values = [item.text for item in self._get_editor(id).root.get(id).get(property.key).items]
        if property.role == "references":
            parts = [part for value in values for part in value.split(_SOURCE_SEPARATOR)]
            values = [*values, *parts]
        return [Statement(property, value) for value in values if value]

    def parse_value(self, property: Property, text: str) -> str:
        id = self._document.parse_id(text)
        if property.kind is ValueKind.CONCEPT and id in self._referenced_ids:
            return str(id)
        return super().parse_value(property, text)

    def add_statements(self, statements: StatementsById) -> SourceFile:
        ids_by_editor = group_by_key((self._get_editor(id), id) for id in statements)
        return self._document.source.replace_members(
            editor.source.apply_edits(
                edit for id in ids for edit in _iter_edits(editor, id, statements[id])
            )
            for editor, ids in ids_by_editor.items()
        )

    def _get_editor(self, id: str) -> SortedYamlEditor:
        lexname = self._document.taxonomy[id].category
        if lexname not in self._editors:
            self._editors[lexname] = SortedYamlEditor(self._document.files_by_lexname[lexname])
        return self._editors[lexname]

    @cached_property
    def _referenced_ids(self) -> Collection[str]:
        return self._document.get_referenced_ids()

    @cached_property
    def _editors(self) -> dict[str, SortedYamlEditor]:
        return {}


def _iter_edits(
    editor: SortedYamlEditor, id: str, statements: Sequence[Statement]
) -> Iterator[TextEdit]:
    synset, new_pairs = editor.root.get(id), dict[str, YamlValue]()
    for key, values in group_by_key((s.property.key, s.value) for s in statements).items():
        if key not in synset.pairs:
            new_pairs[key] = _SOURCE_SEPARATOR.join(values) if key in _SCALAR_KEYS else values
        elif key in _SCALAR_KEYS:
            text = _SOURCE_SEPARATOR.join(filter(None, [synset.get(key).text, *values]))
            yield editor.writer.replace_node(synset.get(key), text, synset)
        else:
            yield from editor.extend_list(synset, key, values)
    yield from editor.insert_pairs(synset, new_pairs)
