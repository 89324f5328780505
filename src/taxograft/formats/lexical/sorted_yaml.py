"""Extend a YAML file with sorted keys, so that it stays as PyYAML's `dump` would write it."""

from bisect import bisect
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

import yaml

from taxograft.formats.nested.nodes import SyntaxNode, parse_yaml
from taxograft.formats.nested.writer import SyntaxTreeWriter
from taxograft.formats.text import edits
from taxograft.formats.text.edits import TextEdit
from taxograft.formats.text.source import SourceFile

YamlValue: TypeAlias = "str | Sequence[YamlValue] | Mapping[str, YamlValue]"

_COMMENT_PATTERN = "#.*"


class SortedYamlEditor:
    def __init__(self, source: SourceFile) -> None:
        tree = parse_yaml(source)
        self.source, self.root, self.writer = source, tree.root, SyntaxTreeWriter(tree)

    def insert_pairs(
        self, mapping: SyntaxNode, pairs: Mapping[str, YamlValue]
    ) -> Iterator[TextEdit]:
        """Insert each pair after the greatest smaller key of `mapping`."""
        text, keys = self.source.text, sorted(mapping.pairs)
        if not keys:
            line = self.source.get_line_number(max(mapping.start, 0))
            raise self.source.make_error("a mapping with at least one key is expected here.", line)
        if mapping.style:
            yield from [self.writer.append_members(mapping, pairs)] if pairs else ()
            return
        first_offset = mapping.members[0].key_start
        for key in sorted(pairs):
            lines = self._format_lines({key: pairs[key]}, first_offset)
            if index := bisect(keys, key):
                end = mapping.get(keys[index - 1]).end
                yield edits.insert_lines_after(text, end, lines, _COMMENT_PATTERN)
            else:
                yield edits.insert_text(edits.find_line_start(text, first_offset), f"{lines}\n")

    def extend_list(
        self, mapping: SyntaxNode, key: str, items: Sequence[YamlValue]
    ) -> Iterator[TextEdit]:
        """Append `items` to the list under `key`, which may be missing."""
        node, text = mapping.get(key), self.source.text
        if key not in mapping.pairs:
            yield from self.insert_pairs(mapping, {key: items})
        elif node.style or not isinstance(node.value, list):
            yield self.writer.extend_key(mapping, key, items)
        else:
            lines = self._format_lines(items, text.rindex("-", 0, node.members[0].start))
            yield edits.insert_lines_after(text, node.end, lines, _COMMENT_PATTERN)

    def _format_lines(self, value: YamlValue, offset: int) -> str:
        """Return `value` in block style, with the indentation of the line at `offset`."""
        indent = edits.get_indent(self.source.text, offset)
        return "\n".join(indent + line for line in format_yaml(value).split("\n")[:-1])


def format_yaml(value: YamlValue) -> str:
    return yaml.safe_dump(value, allow_unicode=True)
