"""OWL 2 functional syntax."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from taxograft.formats.document import collapse_whitespace
from taxograft.formats.rdf.abbreviations import OWL_LOCAL_NAME, IriStyle, NameScope
from taxograft.formats.rdf.axioms import (
    ENTITY_TYPES,
    AxiomSyntax,
    OwlArgument,
    OwlExpression,
    expand_name,
    find_label,
    format_literal,
)
from taxograft.formats.rdf.graph import Literal
from taxograft.formats.text import edits
from taxograft.formats.text.edits import TextEdit
from taxograft.formats.text.source import DEPTH_LIMIT_MESSAGE, MAX_NESTING_DEPTH

_COMMENT_PATTERN = "#.*"
_TOKEN = re.compile(
    r"""\#[^\n]*+
    | (?P<open>\w++\s*+|)\( | (?P<close>\))
    | <(?P<iri>[^<>\n]*+)>
    | "(?P<text>(?:[^"\\]++|\\.)*+)"(?:@(?P<tag>[\w-]*+)|\^\^(?P<type><[^<>]*+>|[^\s()]++))?
    | (?P<name>[^\s()<>"=]++) | (?P<stray>["<>])""",
    re.X | re.S,
)


class FunctionalSyntax(AxiomSyntax):
    suffixes = (".ofn",)

    def get_ontology(self) -> OwlExpression:
        return self._parse_result[0]

    def get_prefixes(self) -> Mapping[str, str]:
        return self._parse_result[1]

    def insert_axioms(
        self, subject: str, axioms: list[OwlExpression], anchor_subject: str
    ) -> Iterator[TextEdit]:
        """Add declarations after other declarations, and other axioms after their subject's."""
        is_new = subject not in self.axioms_by_subject
        nearby_axioms = self.axioms_by_subject.get(anchor_subject if is_new else subject, [])
        last_axiom = next(
            (a for a in reversed(nearby_axioms) if a.name != "Declaration"), self.axioms[-1]
        )
        if is_new and (label := find_label(axioms)) and self._has_headings:
            heading = (
                f"\n# Class: {self._format_argument(subject)} ({collapse_whitespace(label)})\n"
            )
            yield edits.insert_lines_after(
                self.source.text, last_axiom.end, heading, _COMMENT_PATTERN
            )
        for axiom in axioms:
            if axiom.name == "Declaration":
                anchor = self.find_anchor(axiom.name, anchor_subject)
            else:
                same_type = [
                    nearby for nearby in nearby_axioms if nearby.name == axiom.name and not is_new
                ]
                anchor = same_type[-1] if same_type else last_axiom
            line = edits.get_indent(self.source.text, anchor.start) + self._format_argument(axiom)
            yield edits.insert_lines_after(self.source.text, anchor.end, line, _COMMENT_PATTERN)

    def remove_axioms(self, axioms: Sequence[OwlExpression]) -> Iterator[TextEdit]:
        for axiom in axioms:
            yield edits.delete_span(self.source.text, axiom.start, axiom.end, _COMMENT_PATTERN)

    def _format_argument(self, argument: OwlArgument, in_declaration: bool = False) -> str:
        if isinstance(argument, str):
            return self._scope.format_iri(argument, self._iri_style, OWL_LOCAL_NAME)
        if isinstance(argument, Literal):
            return format_literal(argument, self._format_argument)
        arguments = (
            self._format_argument(a, argument.name == "Declaration") for a in argument.arguments
        )
        content = " ".join(arguments)
        return (
            content
            if argument.name in ENTITY_TYPES and not in_declaration
            else f"{argument.name}({content})"
        )

    @cached_property
    def _scope(self) -> NameScope:
        return NameScope(self.get_prefixes())

    @cached_property
    def _iri_style(self) -> IriStyle:
        matches = _TOKEN.finditer(self.source.text, self.get_ontology().start)
        tokens = (match[0] for match in matches if match.lastgroup in ("iri", "name"))
        return IriStyle((self._scope.resolve_token(t), t.removesuffix(">")) for t in tokens)

    @cached_property
    def _has_headings(self) -> bool:
        return "\n# Class: " in self.source.text

    @cached_property
    def _parse_result(self) -> tuple[OwlExpression, dict[str, str]]:
        """The ontology expression and the declared prefixes."""
        source, stack = self.source, [OwlExpression("")]
        prefixes: dict[str, str] = {}

        def build_error(message: str, offset: int) -> Exception:
            return source.make_error(message, source.get_line_number(offset))

        for token in _TOKEN.finditer(source.text):
            token_type, current = token.lastgroup, stack[-1]
            if token_type == "name":
                current.arguments.append(expand_name(token[0], prefixes))
            elif token_type == "open":
                current.arguments.append(
                    nested := OwlExpression(token["open"].rstrip(), [], token.start())
                )
                stack.append(nested)
                if len(stack) > MAX_NESTING_DEPTH:
                    raise build_error(DEPTH_LIMIT_MESSAGE, token.start())
            elif token_type == "close" and len(stack) > 1:
                stack.pop().end = token.end()
                if current.name == "Prefix" and len(current.arguments) == 2:
                    prefix_name, prefix_iri = map(str, current.arguments)
                    prefixes[prefix_name.removesuffix(":")] = prefix_iri
            elif token_type == "iri":
                current.arguments.append(token["iri"])
            elif token_type in ("text", "tag", "type"):
                text = token["text"]
                text = re.sub(r'\\(["\\])', r"\1", text) if "\\" in text else text
                literal = Literal(text, token["tag"] or "")
                if name := token["type"]:
                    literal = Literal.from_datatype(text, expand_name(name, prefixes).strip("<>"))
                current.arguments.append(literal)
            elif token_type:
                raise build_error(
                    f"this is not valid OWL: unexpected character {token[0]}.", token.start()
                )
        top_level = [
            a for a in stack[0].arguments if isinstance(a, OwlExpression) and a.name != "Prefix"
        ]
        if len(stack) > 1:
            # An unclosed axiom contains all later axioms and consumes the ontology's closing
            # parenthesis, so it is the ontology's last argument.
            last_argument = (stack[1].arguments or stack)[-1]
            offset = last_argument.start if isinstance(last_argument, OwlExpression) else 0
            raise build_error(
                "this is not valid OWL: a bracket is not closed, here or at the end.", offset
            )
        if [expression.name for expression in top_level] != ["Ontology"]:
            offset = top_level[0].end if top_level else 0
            raise build_error(
                "this is not valid OWL: the axioms must be in one Ontology(...).", offset
            )
        return top_level[0], prefixes
