"""An XML parser that records character offsets, and a writer that preserves the file's style.

External entities are never fetched.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from xml.parsers import expat

from taxograft.formats.text import edits
from taxograft.formats.text.edits import TextEdit
from taxograft.formats.text.source import DEPTH_LIMIT_MESSAGE, MAX_NESTING_DEPTH, SourceFile

COMMENT_PATTERN = r"<!--(?:(?!-->).)*-->"

# XML 1.0's NameStartChar and NameChar, without the colon, which namespaces forbid in an ID.
_NAME_START_CHARACTERS = (
    r"A-Z_a-z\xc0-\xd6\xd8-\xf6\xf8-\u02ff\u0370-\u037d\u037f-\u1fff\u200c\u200d\u2070-\u218f"
    r"\u2c00-\u2fef\u3001-\ud7ff\uf900-\ufdcf\ufdf0-\ufffd\U00010000-\U000effff"
)
NAME_CHARACTERS = rf"{_NAME_START_CHARACTERS}0-9.\-\xb7\u0300-\u036f\u203f\u2040"

_START_TAG = re.compile(r"""(?:[^"'>]++|"[^"]*+"|'[^']*+')*+>""")
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\n": "&#10;"}


@dataclass(eq=False, slots=True)
class XmlElement:
    """An element whose text, including its tags, spans the offsets `start` to `end`."""

    tag: str
    attributes: dict[str, str]
    parent: "XmlElement | None" = field(repr=False)
    start: int
    end: int = 0
    text: str = ""
    children: list["XmlElement"] = field(default_factory=list)

    @property
    def local_name(self) -> str:
        return self.tag.rpartition(":")[2]

    def find_children(self, name: str) -> list["XmlElement"]:
        return [child for child in self.children if child.local_name == name]

    def get(self, attribute: str) -> str:
        return self.attributes.get(attribute, "")

    def iter_elements(self) -> Iterator["XmlElement"]:
        stack = [self]
        while stack:
            yield (element := stack.pop())
            stack += reversed(element.children)

    def get_inherited_attribute(self, attribute: str) -> str:
        """Return the attribute of this element or of its nearest ancestor that has it, or ""."""
        element: XmlElement | None = self
        while element and attribute not in element.attributes:
            element = element.parent
        return element.get(attribute) if element else ""

    def collect_namespaces(self) -> dict[str, str]:
        """Return the IRI of each prefix in scope. The default namespace has the prefix ""."""
        iris_by_prefix: dict[str, str] = {}
        element: XmlElement | None = self
        while element:
            attributes = element.attributes.items()
            declared = {name[6:]: iri for name, iri in attributes if name.startswith("xmlns")}
            iris_by_prefix = declared | iris_by_prefix
            element = element.parent
        return iris_by_prefix


def blank_xml_declaration(text: str) -> str:
    """Replace the XML declaration with spaces, since its encoding is invalid after decoding."""
    return re.sub(r"\A\s*<\?xml\s[^>]*>", lambda match: re.sub(r"\S", " ", match[0]), text)


def parse_xml(source: SourceFile, *, check_only: bool = False) -> XmlElement:
    """Return the root element. With `check_only`, validate the XML and leave the root empty."""
    text = source.text
    data, parser = blank_xml_declaration(text).encode(), expat.ParserCreate()
    stack, is_ascii = [XmlElement("", {}, None, 0)], text.isascii()
    text_stack: list[list[str]] = [[]]
    byte_offset = character_offset = 0

    def advance_offset() -> int:
        """Return the parser's position in characters. Expat reports it in bytes."""
        nonlocal byte_offset, character_offset
        end = parser.CurrentByteIndex
        character_offset += end - byte_offset if is_ascii else len(data[byte_offset:end].decode())
        byte_offset = end
        return character_offset

    def handle_start_tag(tag: str, attributes: dict[str, str]) -> None:
        if len(stack) > MAX_NESTING_DEPTH:
            raise source.make_error(DEPTH_LIMIT_MESSAGE, parser.CurrentLineNumber)
        if check_only and len(stack) > 1:
            stack.append(stack[-1])
            return
        element = XmlElement(tag, attributes, stack[-1], advance_offset())
        stack[-1].children.append(element)
        stack.append(element)
        text_stack.append([])

    def handle_end_tag(tag: str) -> None:
        element = stack.pop()
        if not check_only:
            offset, content = advance_offset(), text_stack.pop()
            # Expat is positioned after an empty-element tag, but before an end tag.
            is_empty = not element.children and not content and text[offset - 2 : offset] == "/>"
            element.end = offset if is_empty else text.find(">", offset) + 1
            element.text = "".join(content)

    def check_entity(name: str, is_parameter: bool, value: str | None, *_: object) -> None:
        # The RDF parser expands every entity, used or not.
        if value is None or len(re.findall(r"&\w", value)) > 1:
            message = (
                f"the entity {name} refers to an external file or to several entities. "
                "Replace it with its text."
            )
            raise source.make_error(message, parser.CurrentLineNumber)

    parser.StartElementHandler, parser.EndElementHandler = handle_start_tag, handle_end_tag
    parser.EntityDeclHandler = check_entity
    if not check_only:
        parser.buffer_text = True
        parser.CharacterDataHandler = lambda content: text_stack[-1].append(content)
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        message = f"this is not well-formed XML: {expat.ErrorString(error.code)}."
        raise source.make_error(message, error.lineno) from error
    return stack[0].children[0]


def is_valid_id(text: str) -> bool:
    """Whether `text` can be the value of an attribute of type ID."""
    return re.fullmatch(f"[{_NAME_START_CHARACTERS}][{NAME_CHARACTERS}]*", text) is not None


def escape_text(text: str) -> str:
    return text.translate(str.maketrans(_ESCAPES))


class XmlWriter:
    """Formats elements as lists of lines and inserts them, in the file's quotes and indentation."""

    def __init__(self, text: str, root: XmlElement) -> None:
        self.text = text
        match = re.compile("=\\s*(['\"])").search(text, root.start)
        self.quote = match[1] if match else '"'
        indent_units = (
            edits.get_indent(text, e.children[0].start).removeprefix(
                edits.get_indent(text, e.start)
            )
            for e in root.iter_elements()
            if e.children and edits.is_at_line_start(text, e.children[0].start)
        )
        self.indent_unit = next(filter(None, indent_units), "  ")

    def format_element(
        self, tag: str, attributes: Mapping[str, str], content: str | list[str] = ""
    ) -> list[str]:
        tag_content = tag + "".join(
            self.format_attribute(name, value) for name, value in attributes.items()
        )
        if not content:
            return [f"<{tag_content}/>"]
        if isinstance(content, str):
            return [f"<{tag_content}>{escape_text(content)}</{tag}>"]
        return [f"<{tag_content}>", *(self.indent_unit + line for line in content), f"</{tag}>"]

    def format_attribute(self, name: str, value: str) -> str:
        value = escape_text(value).replace(self.quote, "&quot;" if self.quote == '"' else "&apos;")
        return f" {name}={self.quote}{value}{self.quote}"

    def insert_after(self, sibling: XmlElement, lines: Iterable[str]) -> TextEdit:
        if not edits.is_at_line_start(self.text, sibling.start):
            return edits.insert_text(sibling.end, "".join(map(str.strip, lines)))
        indent = edits.get_indent(self.text, sibling.start)
        block = "\n".join(line and indent + line for line in lines)
        return edits.insert_lines_after(self.text, sibling.end, block, COMMENT_PATTERN)

    def insert_first_child(self, parent: XmlElement, lines: Iterable[str]) -> TextEdit:
        indent = edits.get_indent(self.text, parent.start)
        offset = self.find_start_tag_end(parent)
        block = "\n".join(indent + self.indent_unit + line for line in lines)
        if offset == parent.end:
            return TextEdit(offset - 2, offset, f">\n{block}\n{indent}</{parent.tag}>")
        return edits.insert_lines_after(self.text, offset, block, COMMENT_PATTERN)

    def find_start_tag_end(self, element: XmlElement) -> int:
        match = _START_TAG.match(self.text, element.start)
        return match.end() if match else element.end

    def find_attribute_value_span(self, element: XmlElement, attribute: str) -> tuple[int, int]:
        pattern = re.compile(r"""([^\s=]+)\s*=\s*(?:"([^"]*)"|'([^']*)')""")
        matches = pattern.finditer(self.text, element.start, self.find_start_tag_end(element))
        return next(match.span(match.lastindex or 0) for match in matches if match[1] == attribute)

    def delete_element(self, element: XmlElement) -> TextEdit:
        return edits.delete_span(self.text, element.start, element.end, COMMENT_PATTERN)


def apply_xml_edits(source: SourceFile, text_edits: Iterable[TextEdit]) -> SourceFile:
    """Apply `text_edits`, escaping the characters that the file's encoding may not support."""
    if re.match(r"""\s*<\?xml[^>]*encoding\s*=\s*["'](?!utf)""", source.text, re.I):
        text_edits = (
            edit._replace(text=edit.text.encode("ascii", "xmlcharrefreplace").decode())
            for edit in text_edits
        )
    return source.apply_edits(text_edits, "xmlcharrefreplace")
