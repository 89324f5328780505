"""Edit JSON and YAML text, matching the indentation and quoting of the surrounding content."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TypeAlias

from taxograft.formats.document import find_most_common, group_by_key
from taxograft.formats.nested.nodes import MISSING_NODE, SyntaxNode, SyntaxTree
from taxograft.formats.text import edits
from taxograft.formats.text.edits import TextEdit

WritableValue: TypeAlias = (
    "str | SyntaxNode | Sequence[WritableValue] | Mapping[str, WritableValue] | None"
)
"""A value to serialize. A node is copied verbatim from the source text."""
NodeLocation: TypeAlias = tuple[SyntaxNode, SyntaxNode, SyntaxNode]
"""A node, the collection that contains it, and the collection that contains that one."""

_COMMENT_PATTERN = "#.*"
_MAX_SAMPLED_LISTS = 200


class UnquotedScalar(str):
    """Text to write without quotes, such as a number."""


class SyntaxTreeWriter:
    """Builds the text edits that change the nodes of `tree`. The tree itself is not modified."""

    def __init__(self, tree: SyntaxTree) -> None:
        self.tree, self.text = tree, tree.source.text

    def append_members(
        self,
        container: SyntaxNode,
        content: Sequence[WritableValue] | Mapping[str, WritableValue],
        after: SyntaxNode = MISSING_NODE,
    ) -> TextEdit:
        """Add `content` to a non-empty collection, after the member `after` or else the last."""
        previous, text = container.members[-1] if after is MISSING_NODE else after, self.text
        start = _get_member_start(previous)
        if not container.style and not self.tree.is_json:
            column = self._get_column(start if container.pairs else self._find_dash(previous))
            lines = "\n".join(" " * column + line for line in self._format_block_lines(content))
            return edits.insert_lines_after(text, previous.end, lines, _COMMENT_PATTERN)
        if not container.style:  # JSON Lines.
            return edits.insert_text(
                previous.end, "".join(f"\n{m}" for m in self._format_members(content, None))
            )
        indent = edits.get_indent(text, start)
        is_multiline = text.find("\n", previous.start, previous.end) >= 0 or not previous.members
        if not edits.is_at_line_start(text, start):
            is_multiline = is_multiline and text.find("\n", previous.start, previous.end) >= 0
            separator = self._item_separator
        else:
            separator = f",\n{indent}"
        members = self._format_members(content, indent if is_multiline else None)
        return edits.insert_text(previous.end, "".join(separator + member for member in members))

    def extend_key(
        self,
        record: SyntaxNode,
        key: str,
        content: Sequence[WritableValue] | Mapping[str, WritableValue],
    ) -> TextEdit:
        """Add `content` to the value under `key`, which may be empty, a scalar or missing."""
        if key not in record.pairs:
            return self.append_members(record, {key: content})
        return self.extend_value(record.get(key), content, record)

    def extend_value(
        self,
        node: SyntaxNode,
        content: Sequence[WritableValue] | Mapping[str, WritableValue],
        container: SyntaxNode,
    ) -> TextEdit:
        """Add `content` to `node`, a member of `container`. A single value becomes a list."""
        if node.members and isinstance(node.value, dict) == isinstance(content, Mapping):
            return self.append_members(node, content)
        keeps_value = node.value and not isinstance(content, Mapping)
        return self.replace_node(node, [node, *content] if keeps_value else content, container)

    def replace_node(
        self, node: SyntaxNode, content: WritableValue, container: SyntaxNode
    ) -> TextEdit:
        """Replace `node`, a member of `container`, with `content`."""
        text, start = self.text, _get_member_start(node)
        if container.style or self.tree.is_json:
            indent = edits.get_indent(text, start) if edits.is_at_line_start(text, start) else None
            return TextEdit(node.start, node.end, self._format_flow_value(content, indent))
        if node.key_start < 0:
            first_line, *other_lines = self._format_block_lines([content])
            end = edits.find_line_end(text, node.end)
            column = self._get_column(self._find_dash(node))
            next_lines = "".join("\n" + " " * column + line for line in other_lines)
            return TextEdit(node.start, end, first_line[2:] + text[node.end : end] + next_lines)
        colon = text.index(":", node.key_end) + 1
        first_line, *other_lines = self._format_mapping_value(content)
        end = edits.find_line_end(text, node.end)
        next_lines = "".join("\n" + " " * self._get_column(start) + line for line in other_lines)
        return TextEdit(colon, end, first_line + text[max(node.end, colon) : end] + next_lines)

    def remove_nodes(self, locations: Iterable[NodeLocation]) -> Iterator[TextEdit]:
        groups = group_by_key(((container, outer), node) for node, container, outer in locations)
        for (container, outer_container), nodes in groups.items():
            yield from self._remove_members(container, set(nodes), outer_container)

    def _remove_members(
        self, container: SyntaxNode, nodes: set[SyntaxNode], outer_container: SyntaxNode
    ) -> Iterator[TextEdit]:
        members = container.members
        indices = [i for i, member in enumerate(members) if member in nodes]
        if len(indices) == len(members):
            yield self.replace_node(container, {} if container.pairs else [], outer_container)
        elif container.style:
            yield from edits.delete_list_items(
                [(_get_member_start(m), m.end) for m in members], indices
            )
        else:
            for member in (members[i] for i in indices):
                has_dash = not container.pairs and not self.tree.is_json
                start = self._find_dash(member) if has_dash else _get_member_start(member)
                yield edits.delete_span(self.text, start, member.end, _COMMENT_PATTERN)

    def _format_members(
        self,
        content: Sequence[WritableValue] | Mapping[str, WritableValue],
        indent: str | None,
    ) -> list[str]:
        if isinstance(content, Mapping):
            return [
                self._format_key(key) + self._key_separator + self._format_flow_value(value, indent)
                for key, value in content.items()
            ]
        return [self._format_flow_value(member, indent) for member in content]

    def _format_flow_value(self, data: WritableValue, indent: str | None) -> str:
        """Format `data` in brackets, on several lines, or on one if `indent` is None."""
        if isinstance(data, SyntaxNode):
            if data.is_collection and not data.style:
                return self._format_flow_value(data.value, indent)
            return self._reindent_node(data, edits.get_indent(self.text, data.start), indent or "")
        if data is None or isinstance(data, str):
            return self._format_scalar(data)
        opening, closing = "{}" if isinstance(data, Mapping) else "[]"
        if indent is None or not data:
            return opening + self._item_separator.join(self._format_members(data, None)) + closing
        inner_indent = indent + self._indent_unit
        members = ",".join(
            f"\n{inner_indent}{member}" for member in self._format_members(data, inner_indent)
        )
        return f"{opening}{members}\n{indent}{closing}"

    def _format_block_lines(self, data: WritableValue) -> list[str]:
        """Return the unindented lines of `data` in YAML block style."""
        if isinstance(data, SyntaxNode):
            node_text = self._reindent_node(data, " " * self._get_column(data.start), "")
            # When a scalar becomes a list, its comment stays on the line of its key.
            has_comment = data.is_collection or data.key_start < 0
            return (node_text + self._get_trailing_comment(data.end) * has_comment).split("\n")
        if not data or isinstance(data, str):
            return [self._format_flow_value(data, None)]
        lines = []
        if isinstance(data, Mapping):
            for key, value in data.items():
                first_line, *other_lines = self._format_mapping_value(value)
                lines += [f"{self._format_key(key)}:{first_line}", *other_lines]
            return lines
        for member in data:
            first_line, *other_lines = self._format_block_lines(member)
            lines += [f"- {first_line}", *(line and f"  {line}" for line in other_lines)]
        return lines

    def _format_mapping_value(self, data: WritableValue) -> list[str]:
        """Return the text after the key's colon, followed by the value's remaining lines."""
        content = data.value if isinstance(data, SyntaxNode) else data
        if content is None:
            return [""]
        is_list = not isinstance(content, Mapping)
        is_inline_list = (
            is_list and self._uses_flow_lists and all(isinstance(m, str) for m in content)
        )
        if not content or isinstance(content, str) or is_inline_list:
            return [f" {self._format_flow_value(data, None)}"]
        indent = self._list_indent if is_list else self._indent_unit
        lines = (line and indent + line for line in self._format_block_lines(data))
        key_end = data.key_end if isinstance(data, SyntaxNode) else -1
        return [self._get_trailing_comment(key_end + 1) if key_end >= 0 else "", *lines]

    def _get_trailing_comment(self, offset: int) -> str:
        """Return the remainder of the line if it is a comment, and otherwise ""."""
        remainder = self.text[offset : edits.find_line_end(self.text, offset)]
        return remainder if remainder.lstrip().startswith("#") else ""

    def _format_key(self, text: str) -> str:
        return (
            text if not self.tree.is_json and _is_plain_scalar(text) else self._format_scalar(text)
        )

    def _format_scalar(self, text: str | None) -> str:
        if text is None or isinstance(text, UnquotedScalar):
            return text or "null"
        if not self.tree.is_json and "\n" not in text:
            if self._quote_style == "'":
                return "'" + text.replace("'", "''") + "'"
            if self._quote_style != '"' and _is_plain_scalar(text):
                return text
        return json.dumps(text, ensure_ascii=self._escapes_non_ascii)

    def _reindent_node(self, node: SyntaxNode, indent: str, new_indent: str) -> str:
        text = self.text[node.start : node.end]
        return re.sub(f"\n{indent}(?!\n)", f"\n{new_indent}", text)

    def _get_column(self, offset: int) -> int:
        return offset - edits.find_line_start(self.text, offset)

    def _find_dash(self, item: SyntaxNode) -> int:
        return self.text.rindex("-", 0, item.start)

    @cached_property
    def _keyed_lists(self) -> list[SyntaxNode]:
        nodes = self.tree.root.iter_nodes()
        return [n for n in nodes if isinstance(n.value, list) and n.value and n.key_start >= 0]

    @cached_property
    def _uses_flow_lists(self) -> bool:
        return (
            find_most_common((n.style for n in self._keyed_lists if not n.members[0].pairs), "")
            == "["
        )

    @cached_property
    def _list_indent(self) -> str:
        """The most common indentation of a block list's dashes relative to its key."""
        lists = (node for node in self._keyed_lists[:_MAX_SAMPLED_LISTS] if not node.style)
        widths = (
            self._get_column(self._find_dash(n.members[0])) - self._get_column(n.key_start)
            for n in lists
        )
        return " " * find_most_common(widths, 2)

    @cached_property
    def _indent_unit(self) -> str:
        for node in self.tree.root.iter_nodes():
            is_indented = node.style or (node.pairs and node.key_start >= 0)
            if (
                is_indented
                and node.members
                and edits.is_at_line_start(self.text, _get_member_start(node.members[0]))
            ):
                outer_width = len(edits.get_indent(self.text, _get_member_start(node)))
                outer_width = outer_width if node.style else self._get_column(node.key_start)
                return edits.get_indent(self.text, _get_member_start(node.members[0]))[outer_width:]
        return "  "

    @cached_property
    def _key_separator(self) -> str:
        match = re.search(r'"( ?: ?)["\[{]', self.text) if self.tree.is_json else None
        return match[1] if match else ": "

    @cached_property
    def _item_separator(self) -> str:
        return ", " if self._key_separator.endswith(" ") else ","

    @cached_property
    def _quote_style(self) -> str:
        nodes = (n for n in self.tree.root.iter_nodes() if isinstance(n.value, str))
        return find_most_common((node.style for node in nodes), "")

    @cached_property
    def _escapes_non_ascii(self) -> bool:
        is_unicode = self.tree.source.encoding.lower().startswith("utf")
        return self.tree.is_json and (
            not is_unicode or (self.text.isascii() and "\\u" in self.text)
        )


def _get_member_start(node: SyntaxNode) -> int:
    """Return the offset of the node's key if it has one, and otherwise that of the node."""
    return node.start if node.key_start < 0 else node.key_start


def _is_plain_scalar(text: str) -> bool:
    """Whether YAML parses `text` without quotes as the same string, in flow style too."""
    import yaml

    if not re.fullmatch(r"\w[^#,\[\]{}?\n]*", text) or re.search(
        r":(?:\s|$)|^[\d_.eE+xo-]+$", text
    ):
        return False
    tag = yaml.resolver.Resolver().resolve(yaml.ScalarNode, text, (True, False))
    return bool(tag.endswith(":str"))
