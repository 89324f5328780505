"""Parse JSON and YAML into one kind of syntax tree, whose nodes record their character offsets.

Every scalar stays a string, so `04.10` and `no` are not converted and no YAML tag is executed.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from taxograft.formats.document import collapse_whitespace
from taxograft.formats.text.source import DEPTH_LIMIT_MESSAGE, MAX_NESTING_DEPTH, SourceFile

_JSON_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*+:)?|[\[\]{}]|[^\s,\[\]{}"]++')
_YAML_NULLS = ("", "~", "null", "Null", "NULL")


@dataclass(eq=False, slots=True)
class SyntaxNode:
    """A scalar, list, mapping or null that spans the offsets `start` to `end`."""

    value: "str | list[SyntaxNode] | dict[str, SyntaxNode] | None"
    start: int
    end: int
    style: str = ""
    """The opening quote or bracket, "*" for a YAML alias, or "" for plain and block styles."""
    key_start: int = -1
    """The offset of the node's key, or -1 if it is not a mapping's value."""
    key_end: int = -1

    @property
    def text(self) -> str:
        """The string of a scalar with its whitespace collapsed, and otherwise ""."""
        return collapse_whitespace(self.value) if isinstance(self.value, str) else ""

    @property
    def pairs(self) -> dict[str, "SyntaxNode"]:
        return self.value if isinstance(self.value, dict) else {}

    @property
    def items(self) -> list["SyntaxNode"]:
        """The members of a list. Any other non-null node counts as a list of one."""
        return self.value if isinstance(self.value, list) else [self] * (self.value is not None)

    @property
    def members(self) -> list["SyntaxNode"]:
        """The members of a list, or the values of a mapping."""
        return self.value if isinstance(self.value, list) else list(self.pairs.values())

    @property
    def is_collection(self) -> bool:
        return isinstance(self.value, list | dict)

    def get(self, key: str) -> "SyntaxNode":
        return self.pairs.get(key, MISSING_NODE)

    def iter_nodes(self) -> Iterator["SyntaxNode"]:
        """Yield the nodes in depth-first order, visiting an aliased collection only once."""
        stack, visited = [self], set()
        while stack:
            node = stack.pop()
            if not isinstance(node.value, list | dict):
                yield node
            elif id(node.value) not in visited:
                visited.add(id(node.value))
                yield node
                stack += reversed(node.members)


MISSING_NODE = SyntaxNode(None, -1, -1)


@dataclass(frozen=True)
class SyntaxTree:
    source: SourceFile
    root: SyntaxNode
    is_json: bool

    @property
    def suffixes(self) -> tuple[str, ...]:
        return (".json", ".jsonl") if self.is_json else (".yml", ".yaml")


def parse_json(source: SourceFile) -> SyntaxTree:
    """Parse JSON or JSON Lines. The root of several JSON values is a list of them."""
    text, documents = source.text, SyntaxNode([], 0, 0)
    stack, key, key_span = [documents], "", (-1, -1)
    _validate_json(source)
    for token in _JSON_TOKEN.finditer(text):
        lexeme, string = token[0], token[1]
        if string:
            string = json.loads(string, strict=False) if "\\" in string else string[1:-1]
            if token[2]:
                key, key_span = string, token.span(1)
                continue
            node = SyntaxNode(string, *token.span(), '"')
        elif lexeme in "]}":
            stack.pop().end = token.end()
            continue
        elif lexeme in "[{":
            node = SyntaxNode([] if lexeme == "[" else {}, token.start(), 0, lexeme)
        else:
            node = SyntaxNode(None if lexeme in ("null", "NaN") else lexeme, *token.span())
        _attach_node(source, stack[-1], node, key, key_span)
        if node.is_collection:
            _push_collection(source, stack, node)
    return SyntaxTree(source, _select_root(documents), True)


def _validate_json(source: SourceFile) -> None:
    text, offset = source.text, 0
    decoder, whitespace = json.JSONDecoder(parse_int=str, strict=False), re.compile(r"\s*")
    try:
        while (match := whitespace.match(text, offset)) and match.end() < len(text):
            _, offset = decoder.raw_decode(text, match.end())
    except json.JSONDecodeError as error:
        is_comment = text.startswith(("//", "/*", "#"), error.pos)
        cause = "comments are not allowed" if is_comment else error.msg
        raise source.make_error(f"this is not valid JSON: {cause}.", error.lineno) from error
    except RecursionError as error:
        raise source.make_error(DEPTH_LIMIT_MESSAGE) from error


def parse_yaml(source: SourceFile) -> SyntaxTree:
    """Parse YAML. The root of several YAML documents is a list of them."""
    import yaml

    documents = SyntaxNode([], 0, 0)
    stack, anchors = [documents], dict[str, SyntaxNode]()
    key: SyntaxNode | None = None
    try:
        events: Any = yaml.parse(source.text, yaml.CBaseLoader)
        for event in events:
            start, end = event.start_mark.index, event.end_mark.index
            if isinstance(event, yaml.CollectionEndEvent):
                node = stack.pop()
                node.end = end if node.style else max(member.end for member in node.members)
                continue
            if isinstance(event, yaml.ScalarEvent):
                end = start + len(source.text[start:end].rstrip())
                node = SyntaxNode(event.value, start, end, event.style or "")
                is_key = key is None and isinstance(stack[-1].value, dict)
                if not event.style and event.value in _YAML_NULLS and not is_key:
                    node.value = None
            elif isinstance(event, yaml.CollectionStartEvent):
                is_list = isinstance(event, yaml.SequenceStartEvent)
                bracket = ("[" if is_list else "{") * bool(event.flow_style)
                node = SyntaxNode([] if is_list else {}, start, end, bracket)
            elif isinstance(event, yaml.AliasEvent):
                node = SyntaxNode(
                    anchors.get(event.anchor or "", MISSING_NODE).value, start, end, "*"
                )
            else:
                continue
            if event.anchor and node.style != "*":
                anchors[event.anchor] = node
            if key is None and isinstance(stack[-1].value, dict):
                if node.is_collection:
                    raise source.make_error(
                        "this mapping key is not a scalar.", source.get_line_number(start)
                    )
                key = node
                continue
            key_node, key = key or MISSING_NODE, None
            _attach_node(source, stack[-1], node, key_node.text, (key_node.start, key_node.end))
            if isinstance(event, yaml.CollectionStartEvent):
                _push_collection(source, stack, node)
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
        message = f"this is not valid YAML: {problem or collapse_whitespace(str(error))}."
        raise source.make_error(message, mark and mark.line + 1) from error
    return SyntaxTree(source, _select_root(documents), False)


def _attach_node(
    source: SourceFile, parent: SyntaxNode, node: SyntaxNode, key: str, key_span: tuple[int, int]
) -> None:
    if isinstance(parent.value, list):
        parent.value.append(node)
    elif key in parent.pairs and (node.is_collection or parent.pairs[key].value != node.value):
        raise source.make_error(
            f"the key {key!r} is given twice. Keep one.", source.get_line_number(key_span[0])
        )
    else:
        node.key_start, node.key_end = key_span
        parent.pairs[key] = node


def _push_collection(source: SourceFile, stack: list[SyntaxNode], node: SyntaxNode) -> None:
    stack.append(node)
    if len(stack) > MAX_NESTING_DEPTH:
        raise source.make_error(DEPTH_LIMIT_MESSAGE, source.get_line_number(node.start))


def _select_root(documents: SyntaxNode) -> SyntaxNode:
    """Return the only non-null document, or the list if there is not exactly one."""
    members = [member for member in documents.members if member.value is not None]
    return members[0] if len(members) == 1 else documents
