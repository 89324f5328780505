"""The lexical syntax of OBO flat files: stanzas, quoted strings, escapes and comments."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import itemgetter

from taxograft.formats.document import collapse_whitespace
from taxograft.formats.text.source import SourceFile

SYNONYM_TAGS = ("synonym", "exact_synonym", "narrow_synonym", "broad_synonym", "related_synonym")
SYNONYM_SCOPES = ("EXACT", "NARROW", "BROAD", "RELATED")
# The order of tags within a stanza, as the specification lists them.
TAG_ORDER = (
    *("id", "name", "namespace", "alt_id", "def", "comment", "subset", "synonym", "xref"),
    *("is_a", "intersection_of", "union_of", "disjoint_from", "relationship"),
    *("property_value", "created_by", "creation_date"),
)
_LINE = re.compile("(.*)\n?")
_QUOTED_STRING = re.compile(r'"((?:[^"\\]++|\\.)*+)"')
_ESCAPE = re.compile(r"\\(.)")
# Published files do not escape "!" and "{" inside names, so both patterns require whitespace before
# the character.
COMMENT = re.compile(r"(?:^|\s)!")
_QUALIFIERS = re.compile(r'\s\{\s*[^\s={}]++\s*=(?:"(?:[^"\\]++|\\.)*+"|[^"{}])*+\}')
_XREF_LIST = re.compile(r'\[((?:[^\]"\\]|\\.|"(?:[^"\\]|\\.)*+")*+)\]')
_XREF = re.compile(r'((?:[^\s,"\\]|\\.)++)(?:[^,"]|"(?:[^"\\]|\\.)*+")*+')


@dataclass(slots=True)
class OboStanza:
    stanza_type: str
    first_line: int
    last_line: int = 0
    values: dict[str, list[str]] = field(default_factory=dict)
    line_numbers: dict[str, list[int]] = field(default_factory=dict)
    """The 1-based number of each value's last line, by tag."""

    def get_values(self, tag: str) -> list[str]:
        return self.values.get(tag, [])

    def get_first_value(self, tag: str) -> str:
        return next(iter(self.get_values(tag)), "")

    @property
    def id(self) -> str:
        return parse_unquoted_value(self.get_first_value("id"))

    def list_genus_ids(self) -> list[str]:
        """Return the ids in the `intersection_of` values that have no relation."""
        token_lists = map(split_tokens, self.get_values("intersection_of"))
        return [tokens[0] for tokens in token_lists if len(tokens) == 1]


def parse_stanzas(source: SourceFile) -> Iterator[OboStanza]:
    """Yield the header as a stanza, followed by every stanza of the file."""
    stanza, continued_text = OboStanza("header", 1), ""
    for line_number, line in enumerate(map(itemgetter(1), _LINE.finditer(source.text)), 1):
        if line.endswith("\\") and (len(line) - len(line.rstrip("\\"))) % 2:
            continued_text += line[:-1]
            continue
        line, continued_text = (continued_text + line).strip(), ""
        if line.startswith("["):
            yield stanza
            stanza = OboStanza(line[1:].partition("]")[0].lower(), line_number)
        elif line.startswith(("<<<<<<<", ">>>>>>>")):
            raise source.make_error(
                "this is a merge conflict marker. Resolve the conflict.", line_number
            )
        elif line and line[0] != "!":
            tag, _, value = line.partition(":")
            stanza.values.setdefault(tag := tag.rstrip().lower(), []).append(value.strip())
            stanza.line_numbers.setdefault(tag, []).append(line_number)
            stanza.last_line = line_number
    yield stanza


def split_tokens(value: str) -> list[str]:
    return re.split("[!{]", parse_unquoted_value(value))[0].split()


def parse_synonym_modifiers(value: str) -> list[str]:
    """Return the scope and type tokens between the quoted text and the xref list."""
    match = _QUOTED_STRING.search(value)
    return re.split(r"[\[!{]", value[match.end() :], maxsplit=1)[0].split() if match else []


def parse_unquoted_value(value: str) -> str:
    """Return an unquoted value without its qualifiers and its comment."""
    if "{" in value:
        value = _QUALIFIERS.sub("", value)
    return unescape_value(COMMENT.split(value, 1)[0] if "!" in value else value)


def parse_quoted_value(value: str) -> str:
    match = _QUOTED_STRING.match(value)
    return unescape_value(match[1]) if match else parse_unquoted_value(value.removeprefix('"'))


def unescape_value(value: str) -> str:
    if "\\" in value:
        value = _ESCAPE.sub(lambda escape: " " if escape[1] in "nWt" else escape[1], value)
    return collapse_whitespace(value)


def escape_value(text: str, special_characters: str) -> str:
    escaped_text = "".join(f"\\{c}" if c in special_characters or c == "\\" else c for c in text)
    return escaped_text.replace("\n", "\\n")


def quote_value(text: str) -> str:
    return '"' + escape_value(text, '"') + '"'


def escape_xref(xref: str) -> str:
    return escape_value(xref, ' ,"[]!{}')


def format_xref_list(xrefs: Sequence[str]) -> str:
    return f"[{', '.join(map(escape_xref, xrefs))}]"


def find_xref_list(value: str) -> re.Match[str] | None:
    """Return the bracketed list after the quoted text of a definition or a synonym."""
    match = _QUOTED_STRING.search(value)
    return _XREF_LIST.search(value, match.end()) if match else None


def parse_xrefs(text: str) -> tuple[str, ...]:
    """Return the ids in a comma-separated list of xrefs, without their descriptions."""
    return tuple(map(unescape_value, _XREF.findall(text)))


def format_synonym(
    synonym: str, scope: str = "", synonym_type: str = "", references: Sequence[str] = ()
) -> str:
    modifiers = f"{scope.upper() or 'EXACT'} {synonym_type}".rstrip()
    return f"synonym: {quote_value(synonym)} {modifiers} {format_xref_list(references)}"
