"""Parse OWL 2 Manchester syntax into frames, and into the axioms that a taxonomy needs."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from taxograft.errors import InputError
from taxograft.formats.rdf.axioms import STANDARD_PREFIXES, OwlArgument, OwlExpression, expand_name
from taxograft.formats.rdf.graph import Literal, RdfNode
from taxograft.formats.text.source import DEPTH_LIMIT_MESSAGE, SourceFile

ENTITY_TYPES_BY_KEYWORD = {
    "Class:": "Class",
    "ObjectProperty:": "ObjectProperty",
    "DataProperty:": "DataProperty",
    "AnnotationProperty:": "AnnotationProperty",
    "Individual:": "NamedIndividual",
    "Datatype:": "Datatype",
}
_AXIOM_KEYWORDS = {
    *("EquivalentClasses:", "DisjointClasses:", "EquivalentProperties:", "DisjointProperties:"),
    *("SameIndividual:", "DifferentIndividuals:", "Rule:"),
}
_SECTION_KEYWORDS = {
    *("Annotations:", "SubClassOf:", "EquivalentTo:", "DisjointWith:", "DisjointUnionOf:"),
    *("HasKey:", "Domain:", "Range:", "Characteristics:", "SubPropertyOf:", "InverseOf:"),
    *("SubPropertyChain:", "Types:", "Facts:", "SameAs:", "DifferentFrom:"),
    *("SuperClassOf:", "SuperPropertyOf:", "Individuals:"),  # Extensions of the OWL API.
}
_CARDINALITY_OPERATORS = ("min", "max", "exactly")
OPERATORS = {
    *("and", "or", "not", "that", "some", "only", "onlysome", "value", "Self", "inverse"),
    *_CARDINALITY_OPERATORS,
}
_CLOSING_BRACKETS = {"(": ")", "[": "]", "{": "}"}
_TOKEN = re.compile(
    r"""(?:\s++|\#[^\n]*+)*+
    (?: (?P<iri><[^<>\s]*+>)
    | (?P<literal>"(?P<text>(?:[^"\\]++|\\.)*+)"
        (?:\s*+@(?P<tag>[\w-]++)|\s*+\^\^\s*+(?P<type><[^<>\s]*+>|[^\s,()\[\]{}]++))?)
    | (?P<symbol>[,()\[\]{}]|[<>]=?|->)
    | (?P<keyword>[^\s,()\[\]{}<>"\#:]*+:(?![^\s,()\[\]{}<>"\#]))
    | (?P<name>[^\s,()\[\]{}<>"\#]++)
    | (?P<unclosed>")
    | (?P<end>\Z))""",
    re.X | re.S,
)
_BARE_LITERAL = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?[fF]?|true|false")


@dataclass(eq=False, slots=True)
class Section:
    """A keyword and its comma-separated items. Each span includes the item's annotations."""

    keyword: str
    start: int
    item_spans: list[tuple[int, int]] = field(default_factory=list)

    @property
    def end(self) -> int:
        return self.item_spans[-1][1]


@dataclass(eq=False, slots=True)
class Frame:
    keyword: str
    subject: OwlArgument
    start: int
    header_end: int
    """The offset after the subject."""
    sections: list[Section] = field(default_factory=list)

    @property
    def end(self) -> int:
        return self.sections[-1].end if self.sections else self.header_end


class _Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int
    match: re.Match[str]


class ManchesterParser:
    """Parses `source` on construction. An axiom's offsets are those of its item in a section."""

    def __init__(self, source: SourceFile) -> None:
        self.prefixes: dict[str, str] = {}
        self.ontology = OwlExpression("Ontology")
        self.frames: list[Frame] = []
        self.name_tokens: list[tuple[str, str]] = []
        """The IRI and the text of each name in the file."""
        self._source, self._tokens, self._previous_end = source, self._iter_tokens(source), 0
        self._token = next(self._tokens)
        try:
            self._parse_document()
        except RecursionError as error:
            line = source.get_line_number(self._token.start)
            raise source.make_error(DEPTH_LIMIT_MESSAGE, line) from error

    def _parse_document(self) -> None:
        while (token := self._token).kind != "end":
            self._read_token()
            if token.text == "Prefix:":
                prefix = self._expect_kind("keyword", "a prefix such as rdfs:").text[:-1]
                self.prefixes[prefix] = self._expect_kind("iri", "an IRI in <>").text[1:-1]
            elif token.text == "Ontology:":
                self._parse_header()
            elif token.text == "Import:":
                self.ontology.arguments.append(OwlExpression("Import", [self._parse_name()]))
            elif token.text == "Annotations:":
                self._parse_annotation_list()
            elif token.text in ENTITY_TYPES_BY_KEYWORD:
                self._parse_frame(token)
            elif token.text == "EquivalentClasses:":
                self._parse_annotations()
                operands = [self._parse_description()]
                while self._accept_text(","):
                    operands.append(self._parse_description())
                self.ontology.arguments.append(OwlExpression("EquivalentClasses", operands))
            elif token.text in _AXIOM_KEYWORDS:
                self._parse_section(Section(token.text, token.start), self._skip_item)
            else:
                raise self._build_error("a keyword such as Class: or SubClassOf:", token)

    def _parse_header(self) -> None:
        if self._token.kind in ("iri", "name"):
            self.ontology.arguments.append(iri := self._parse_name())
            self.prefixes.setdefault("", iri if iri.endswith(("#", "/")) else f"{iri}#")
        if self._token.kind in ("iri", "name"):
            self._parse_name()  # The version IRI.

    def _parse_frame(self, keyword: _Token) -> None:
        self._parse_annotations()
        # The OWL API writes a general class axiom as a frame whose subject is an expression.
        subject = self._parse_description()
        frame = Frame(keyword.text, subject, keyword.start, self._previous_end)
        self.frames.append(frame)
        if isinstance(subject, str):
            entity = OwlExpression(ENTITY_TYPES_BY_KEYWORD[keyword.text], [subject])
            self.ontology.arguments.append(OwlExpression("Declaration", [entity]))
        while self._token.text in _SECTION_KEYWORDS:
            section = Section(self._token.text, self._read_token().start)
            frame.sections.append(section)
            self._parse_section(section, lambda: self._parse_item(frame))

    def _parse_section(
        self, section: Section, parse_item: Callable[[], OwlExpression | None]
    ) -> None:
        while not section.item_spans or self._accept_text(","):
            start, annotations = self._token.start, self._parse_annotations()
            if axiom := parse_item():
                axiom.start, axiom.end = start, self._previous_end
                axiom.arguments[:0] = annotations
                self.ontology.arguments.append(axiom)
            section.item_spans.append((start, self._previous_end))

    def _parse_item(self, frame: Frame) -> OwlExpression | None:
        """Parse one item of the frame's last section, and return its axiom if it is needed."""
        subject = frame.subject
        match frame.keyword, frame.sections[-1].keyword:
            case _, "Annotations:":
                arguments: list[OwlArgument] = [self._parse_name(), subject, self._parse_value()]
                return OwlExpression("AnnotationAssertion", arguments)
            case "Class:", "SubClassOf:":
                return OwlExpression("SubClassOf", [subject, self._parse_description()])
            case "Class:", "SuperClassOf:":
                return OwlExpression("SubClassOf", [self._parse_description(), subject])
            case "Class:", "EquivalentTo:":
                return OwlExpression("EquivalentClasses", [subject, self._parse_description()])
            case _, "Types:":
                return OwlExpression("ClassAssertion", [self._parse_description(), subject])
            case _, "Facts:" if self._token.text != "not":
                predicate, value = self._parse_name(), self._parse_value()
                kind = "Data" if isinstance(value, Literal) else "Object"
                return OwlExpression(f"{kind}PropertyAssertion", [predicate, subject, value])
        self._skip_item()
        return None

    def _parse_annotations(self) -> list[OwlExpression]:
        """Parse the annotations of the item that follows, except those on other annotations."""
        annotations = []
        while self._accept_text("Annotations:"):
            annotations += self._parse_annotation_list()
        return annotations

    def _parse_annotation_list(self) -> list[OwlExpression]:
        annotations: list[OwlExpression] = []
        while not annotations or self._accept_text(","):
            self._parse_annotations()
            operands: list[OwlArgument] = [self._parse_name(), self._parse_value()]
            annotations.append(OwlExpression("Annotation", operands))
        return annotations

    def _skip_item(self) -> None:
        while self._token.kind not in ("keyword", "end") and self._token.text != ",":
            if self._token.text in _CLOSING_BRACKETS:
                self._skip_brackets()
            else:
                self._read_token()

    def _skip_brackets(self) -> None:
        closing_brackets = [_CLOSING_BRACKETS[self._read_token().text]]
        while closing_brackets:
            token = self._read_token()
            if token.text in _CLOSING_BRACKETS:
                closing_brackets.append(_CLOSING_BRACKETS[token.text])
            elif token.text == closing_brackets[-1]:
                closing_brackets.pop()
            elif token.kind in ("keyword", "end") or token.text in _CLOSING_BRACKETS.values():
                raise self._build_error(repr(closing_brackets[-1]), token)

    def _parse_description(self) -> OwlArgument:
        """Parse a class expression. Only intersections and existentials keep their operands."""
        start, operands, is_union = self._token.start, [self._parse_primary()], False
        while self._token.text in ("and", "that", "or"):
            is_union |= self._read_token().text == "or"
            operands.append(self._parse_primary())
        if len(operands) == 1:
            return operands[0]
        # The blank node of an expression is named by its start, which its first operand shares.
        name = "ObjectUnionOf" if is_union else "ObjectIntersectionOf"
        return OwlExpression(name, operands, -start)

    def _parse_primary(self) -> OwlArgument:
        opaque = OwlExpression("", [], self._token.start)
        if self._accept_text("not"):
            self._parse_primary()
            return opaque
        if self._token.text in ("{", "["):
            self._skip_brackets()
            return opaque
        is_inverse = self._accept_text("inverse")
        operand: OwlArgument
        if self._accept_text("("):
            operand = self._parse_description()
            if not self._accept_text(")"):
                raise self._build_error("')'", self._token)
        else:
            operand = self._parse_name()
        if self._accept_text("some"):
            operands = [operand, self._parse_primary()]
            name = "" if is_inverse else "ObjectSomeValuesFrom"
            return OwlExpression(name, operands, opaque.start)
        return opaque if self._skip_restriction() else operand

    def _skip_restriction(self) -> bool:
        """Skip what follows a property or a datatype, and return whether anything does."""
        if self._token.text == "[":
            self._skip_brackets()
        elif self._accept_text("only") or self._accept_text("onlysome"):
            self._parse_primary()
        elif self._accept_text("value"):
            self._parse_value()
        elif self._token.text in _CARDINALITY_OPERATORS:
            self._read_token()
            self._expect_kind("name", "a number")
            is_name = self._token.kind in ("iri", "name") and self._token.text not in OPERATORS
            if is_name or self._token.text in ("(", "{", "not", "inverse"):
                self._parse_primary()
        else:
            return self._accept_text("Self")
        return True

    def _parse_value(self) -> RdfNode:
        token = self._token
        if token.kind == "literal":
            self._read_token()
            text = re.sub(r'\\(["\\])', r"\1", token.match["text"])
            if name := token.match["type"]:
                return Literal.from_datatype(text, expand_name(name, self.prefixes).strip("<>"))
            return Literal(text, token.match["tag"] or "")
        if token.kind == "name" and _BARE_LITERAL.fullmatch(token.text):
            return Literal(self._read_token().text)
        return self._parse_name()

    def _parse_name(self) -> str:
        token = self._read_token()
        prefix, colon, local_name = token.text.partition(":")
        if not colon:
            prefix, local_name = "", token.text
        # A name may consist of its prefix alone, as is usual in idranges files.
        is_name = token.kind == "name" or (token.kind == "keyword" and prefix in self.prefixes)
        if token.kind == "iri":
            iri = token.text[1:-1]
        elif not is_name or token.text.startswith("'"):
            raise self._build_error("an IRI or a prefixed name", token)
        elif prefix == "_":
            return token.text
        elif namespace := self.prefixes.get(prefix) or STANDARD_PREFIXES.get(prefix):
            iri = namespace + local_name
        else:
            message = f"the prefix of {token.text} is not declared. Add 'Prefix: {prefix}: <IRI>'."
            raise self._source.make_error(message, self._source.get_line_number(token.start))
        self.name_tokens.append((iri, token.text))
        return iri

    def _read_token(self) -> _Token:
        token, self._token = self._token, next(self._tokens, self._token)
        self._previous_end = token.end
        return token

    def _accept_text(self, text: str) -> bool:
        return self._token.text == text and bool(self._read_token())

    def _expect_kind(self, kind: str, description: str) -> _Token:
        if self._token.kind != kind:
            raise self._build_error(description, self._token)
        return self._read_token()

    def _build_error(self, expected: str, token: _Token) -> InputError:
        found = repr(token.text[:40]) if token.text else "the end of the file"
        message = f"this is not valid Manchester syntax: expected {expected}, but found {found}."
        return self._source.make_error(message, self._source.get_line_number(token.start))

    @staticmethod
    def _iter_tokens(source: SourceFile) -> Iterator[_Token]:
        for match in _TOKEN.finditer(source.text):
            if (kind := str(match.lastgroup)) == "unclosed":
                message = "this is not valid Manchester syntax: a quote is not closed."
                raise source.make_error(message, source.get_line_number(match.start(kind)))
            yield _Token(kind, match[kind], *match.span(kind), match)
