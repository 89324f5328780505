"""Write the keys of JSON and YAML records whose values follow from the record's position."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from taxograft.formats.derived_fields import (
    ConceptPosition,
    DerivationRule,
    FieldReaders,
    FieldValue,
    infer_derivation_rule,
)
from taxograft.formats.document import meets_threshold
from taxograft.formats.nested.nodes import MISSING_NODE, SyntaxNode
from taxograft.formats.nested.writer import SyntaxTreeWriter, UnquotedScalar, WritableValue
from taxograft.formats.text.edits import TextEdit

_INTEGER = re.compile("0|[1-9][0-9]*")

_Samples: TypeAlias = Sequence[tuple[ConceptPosition, SyntaxNode]]


@dataclass
class _ValueField:
    """A scalar, or a list of scalars."""

    empty_node: SyntaxNode
    """An example of the file's empty value, or MISSING_NODE if it omits the key."""
    rule: DerivationRule
    is_numeric: bool

    def format_value(self, position: ConceptPosition) -> WritableValue:
        value = self.rule(position)
        if not value:
            return [] if value == () and self.empty_node is MISSING_NODE else self.empty_node.value
        texts = [value] if isinstance(value, str) else value
        items = [
            UnquotedScalar(t) if self.is_numeric and _INTEGER.fullmatch(t) else t for t in texts
        ]
        return items[0] if isinstance(value, str) else items

    def update_node(
        self,
        writer: SyntaxTreeWriter,
        node: SyntaxNode,
        container: SyntaxNode,
        position: ConceptPosition,
    ) -> Iterator[TextEdit]:
        if _read_value(node) != self.rule(position):
            yield writer.replace_node(node, self.format_value(position), container)


@dataclass
class _MappingField:
    """A mapping of which some keys are derived, such as `meta: {parent_name: ...}`."""

    empty_node: SyntaxNode
    fields: dict[str, _ValueField]

    def format_value(self, position: ConceptPosition) -> WritableValue:
        values = {key: field.format_value(position) for key, field in self.fields.items()}
        return values if any(values.values()) else self.empty_node.value

    def update_node(
        self,
        writer: SyntaxTreeWriter,
        node: SyntaxNode,
        container: SyntaxNode,
        position: ConceptPosition,
    ) -> Iterator[TextEdit]:
        if node.style == "*":  # An alias, whose value belongs to another record.
            return
        if not node.pairs:
            if not node.value and (data := self.format_value(position)):
                yield writer.replace_node(node, data, container)
            return
        for key, field in self.fields.items():
            if key in node.pairs:
                yield from field.update_node(writer, node.get(key), node, position)
            elif data := field.format_value(position):
                yield writer.append_members(node, {key: data})


@dataclass
class _RecordListField:
    """A list of short records, such as `ancestors: [{id: ..., name: ...}]`."""

    empty_node: SyntaxNode
    columns: dict[str, _ValueField]

    def format_value(self, position: ConceptPosition) -> WritableValue:
        columns = (column.format_value(position) for column in self.columns.values())
        rows = zip(*(c if isinstance(c, list) else [] for c in columns), strict=False)
        return [dict(zip(self.columns, row, strict=True)) for row in rows]

    def update_node(
        self,
        writer: SyntaxTreeWriter,
        node: SyntaxNode,
        container: SyntaxNode,
        position: ConceptPosition,
    ) -> Iterator[TextEdit]:
        columns = self.columns.items()
        if any(_read_value(_select_key(node, key)) != c.rule(position) for key, c in columns):
            yield writer.replace_node(node, self.format_value(position), container)


DerivedField: TypeAlias = _ValueField | _MappingField | _RecordListField


def infer_fields(
    samples: _Samples, records: Mapping[str, SyntaxNode], excluded_keys: Collection[str]
) -> dict[str, DerivedField]:
    """Return the derived fields by key. `records` maps each concept id to its record."""
    keys = dict.fromkeys(key for _, record in samples for key in record.pairs)
    key_paths = dict.fromkeys(
        (key, inner_key) if inner_key else (key,)
        for _, record in samples
        for key, node in record.pairs.items()
        for inner_key in node.pairs or [""]
    )
    readers = {".".join(path): partial(_read_text, records, path) for path in key_paths}
    fields = {
        key: _infer_field(
            key,
            [(p, r.get(key)) for p, r in samples],
            [r.get(key) for r in records.values()],
            readers,
        )
        for key in keys
        if key not in excluded_keys
    }
    return {key: field for key, field in fields.items() if field}


def _infer_field(
    name: str, samples: _Samples, nodes: Sequence[SyntaxNode], readers: FieldReaders
) -> DerivedField | None:
    keys = dict.fromkeys(key for _, node in samples for item in node.items for key in item.pairs)
    if not keys:
        return _infer_value_field(name, samples, nodes, readers)
    fields = {}
    for key in keys:
        key_samples = [(position, _select_key(node, key)) for position, node in samples]
        key_nodes = [node for _, node in key_samples]
        if field := _infer_value_field(f"{name}.{key}", key_samples, key_nodes, readers):
            fields[key] = field
    if fields and meets_threshold(node.pairs for _, node in samples if node.value):
        return _MappingField(_find_empty_node(nodes), fields)
    # The list is rewritten whole, so each of its keys must be derived.
    return _RecordListField(_find_empty_node(nodes), fields) if len(fields) == len(keys) else None


def _infer_value_field(
    name: str, samples: _Samples, nodes: Sequence[SyntaxNode], readers: FieldReaders
) -> _ValueField | None:
    rule = infer_derivation_rule(
        name, [(position, _read_value(node)) for position, node in samples], readers
    )
    if rule is None:
        return None
    items = (item for node in nodes for item in node.items if item.text)
    is_numeric = meets_threshold(item.text.isdigit() and not item.style for item in items)
    return _ValueField(_find_empty_node(nodes), rule, is_numeric)


def _find_empty_node(nodes: Sequence[SyntaxNode]) -> SyntaxNode:
    return next(
        (node for node in nodes if not node.value and node is not MISSING_NODE), MISSING_NODE
    )


def _select_key(node: SyntaxNode, key: str) -> SyntaxNode:
    """Return the value of `key` in a mapping, or the list of its values in a list of mappings."""
    if isinstance(node.value, list):
        return SyntaxNode([item.get(key) for item in node.items], node.start, node.end)
    return node.get(key)


def _read_text(records: Mapping[str, SyntaxNode], key_path: Sequence[str], id: str) -> str:
    node = records.get(id, MISSING_NODE)
    for key in key_path:
        node = node.get(key)
    return node.text


def _read_value(node: SyntaxNode) -> FieldValue:
    if isinstance(node.value, list):
        return tuple(item.text for item in node.items)
    return node.value if isinstance(node.value, str) else ""
