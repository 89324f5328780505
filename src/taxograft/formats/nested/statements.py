"""The statements of a JSON or YAML record: its other keys, and its texts by language."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from taxograft.formats.document import (
    UnwritableError,
    get_primary_subtag,
    group_by_key,
    meets_threshold,
)
from taxograft.formats.headings import list_heading_names
from taxograft.formats.nested.nodes import MISSING_NODE, SyntaxNode
from taxograft.formats.nested.writer import UnquotedScalar, WritableValue
from taxograft.formats.statements import Property, Statement, StatementsById, StatementStore
from taxograft.formats.text.edits import TextEdit
from taxograft.formats.text.source import SourceFile

if TYPE_CHECKING:
    from taxograft.formats.nested.record_editor import EditableRecordDocument

_ROLES = ("label", "synonyms", "definition", "references")
_NON_STRING_SCALAR = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?|true|false")
_LANGUAGE_TAG = re.compile(r"[a-z]{2}(?:[-_]\w{2,4})?")


class RecordStatementStore(StatementStore):
    def __init__(self, document: "EditableRecordDocument") -> None:
        self._document, self.language = document, get_primary_subtag(document.language)
        pairs = (pair for mapping in document.active_mappings for pair in mapping.pairs.items())
        self._nodes_by_key = group_by_key(pairs)

    def list_properties(self) -> Iterator[Property]:
        document = self._document
        roles_by_key = {key: role for role, key in document.keys_by_role.items()}
        for key, nodes in self._nodes_by_key.items():
            role, mappings = roles_by_key.get(key, ""), [node for node in nodes if node.pairs]
            is_localized = bool(mappings) and all(map(_LANGUAGE_TAG.fullmatch, mappings[0].pairs))
            if is_localized:
                nodes = [node for mapping in mappings for node in mapping.members]
            items = [item for node in nodes for item in node.items]
            if role not in ("", *_ROLES) or key in document.derived_fields:
                continue
            # A value that is a record has a structure that a cell cannot express.
            if not any(item.is_collection for item in items):
                is_list = any(isinstance(node.value, list) for node in nodes)
                is_unquoted = meets_threshold(
                    not item.style and _NON_STRING_SCALAR.fullmatch(item.text) for item in items
                )
                yield Property(
                    key,
                    [] if role else list_heading_names(key),
                    role,
                    is_single=role in ("label", "definition") or not (is_list or role),
                    is_localized=is_localized,
                    datatype="unquoted" * is_unquoted,
                    values=[item.text for item in items] or [""],
                )

    def list_statements(self, id: str, property: Property, language: str) -> Sequence[Statement]:
        node = self._document.list_editable_records(id)[0].node
        value = node.get(property.key) if node.pairs else node if property.role == "label" else None
        if value and property.is_localized and value.pairs:
            value = value.get(language or self._document.get_language_key(value))
        elif language:
            return []
        return [
            Statement(property, i.text, language) for i in (value or MISSING_NODE).items if i.text
        ]

    def add_statements(self, statements: StatementsById) -> SourceFile:
        text_edits: list[TextEdit] = []
        targets = [
            (record.node, record.container, id)
            for id in statements
            for record in self._document.list_editable_records(id)
        ]
        # If two records end at the same offset, the edit of the inner one must come first.
        for node, container, id in sorted(targets, key=lambda target: -target[0].start):
            if node.pairs:
                text_edits += self._extend_record(node, statements[id])
            else:
                text_edits.append(self._convert_string(node, container, id, statements[id]))
        return self._document.source.apply_edits(text_edits)

    def _convert_string(
        self, node: SyntaxNode, container: SyntaxNode, id: str, statements: Sequence[Statement]
    ) -> TextEdit:
        """Replace a concept that is a plain string with a record."""
        groups = group_by_key((statement.property, statement) for statement in statements)
        if any(property.is_localized for property in groups):
            raise UnwritableError(id, "the concept is a plain string. Make it a record first")
        values = {property.key: self._format_values(group) for property, group in groups.items()}
        record = {self._document.keys_by_role["label"]: node, **values}
        return self._document.writer.replace_node(node, record, container)

    def _extend_record(
        self, record: SyntaxNode, statements: Sequence[Statement]
    ) -> Iterator[TextEdit]:
        values: dict[str, WritableValue] = {}
        for property, group in group_by_key((s.property, s) for s in statements).items():
            if not property.is_localized:
                values[property.key] = self._format_values(group)
                continue
            node = record.get(property.key)
            own_key = self._document.get_language_key(node)
            groups = group_by_key((s.language or own_key, s) for s in group)
            values_by_tag = {tag: self._format_values(g) for tag, g in groups.items()}
            if node.pairs:
                yield from self._extend_mapping(node, values_by_tag)
            else:
                values[property.key] = ({own_key: node} if node.value else {}) | values_by_tag
        yield from self._extend_mapping(record, values)

    def _extend_mapping(
        self, mapping: SyntaxNode, values: Mapping[str, WritableValue]
    ) -> Iterator[TextEdit]:
        writer = self._document.writer
        for key, value in values.items():
            if key in mapping.pairs and isinstance(value, list):
                yield writer.extend_key(mapping, key, value)
            elif key in mapping.pairs:
                yield writer.replace_node(mapping.get(key), value, mapping)
        if new_values := {key: value for key, value in values.items() if key not in mapping.pairs}:
            yield writer.append_members(mapping, new_values)

    def _format_values(self, statements: Sequence[Statement]) -> WritableValue:
        property = statements[0].property
        values: list[WritableValue] = [
            UnquotedScalar(s.value)
            if property.datatype and _NON_STRING_SCALAR.fullmatch(s.value)
            else s.value
            for s in statements
        ]
        return values[0] if property.is_single else values
