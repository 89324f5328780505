"""Locate the statements of valid Turtle, and their clauses and objects, by character offset."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, groupby
from operator import attrgetter

from taxograft.formats.rdf.abbreviations import NameScope
from taxograft.formats.rdf.graph import RDF_TYPE

_STRING = "|".join(
    rf"{q * 3}(?:[^{q}\\]++|\\.|{q}(?!{q}{q}))*+{q * 3}|{q}(?:[^{q}\\]++|\\.)*+{q}" for q in "\"'"
)
# A period that is not inside another token ends the statement, unless it begins a number.
_INNER_TOKEN = (
    rf"""\#[^\n]*|{_STRING}|<<|>>|<[^<>\n]*>|[;,\[\]()]|\^\^|(?!\.(?!\d))"""
    r"""(?:[^\s;,.\[\]()<>"'\#\\^]++|\\.|\.++(?=[\w:%-]))++"""
)
TOKEN = re.compile(rf"{_INNER_TOKEN}|\.", re.S)
_STATEMENT = re.compile(rf"(?:\s++|{_INNER_TOKEN}|[^.])*+\.?", re.S)
OPENING_BRACKETS, CLOSING_BRACKETS = ("[", "(", "<<"), ("]", ")", ">>")


@dataclass
class TurtleObject:
    """An object's character offsets, and the resolved tokens in it, including nested ones."""

    start: int
    end: int
    iris: set[str] = field(default_factory=set)


@dataclass
class TurtleClause:
    """A predicate and its objects."""

    predicate: str
    start: int
    objects: list[TurtleObject] = field(default_factory=list)
    semicolon_end: int = 0
    """The offset after the semicolon that ends the clause, or 0 if there is none."""


@dataclass
class TurtleStatement:
    file_text: str = field(repr=False)
    subject: str
    start: int
    end: int
    scope: NameScope

    def contains_text(self, text: str) -> bool:
        return self.file_text.find(text, self.start, self.end) >= 0

    @cached_property
    def clauses(self) -> list[TurtleClause]:
        """Scanned lazily, since an edit needs few. Nested content is part of the outer object."""
        tokens = _iter_tokens(self.file_text, self.start, self.end)
        clauses: list[TurtleClause] = []
        # In "[ ... ] ." the clauses are inside the brackets, so "[" does not add depth.
        depth, expected = int(next(tokens)[0] in OPENING_BRACKETS[1:]), "predicate"
        for token in tokens:
            token_text = token[0]
            if not depth and token_text in (".", ";", ",", "]"):
                if token_text == ";" and clauses:
                    clauses[-1].semicolon_end = token.end()
                expected = "object" if token_text == "," else "predicate"
                continue
            iri = _resolve_token(token_text, self.scope)
            if expected == "predicate":
                if not depth:
                    clauses.append(TurtleClause(iri, token.start()))
                    expected = "object"
            else:
                if expected == "object":
                    clauses[-1].objects.append(TurtleObject(token.start(), 0))
                    expected = "continuation"
                clauses[-1].objects[-1].end = token.end()
                clauses[-1].objects[-1].iris.add(iri)
            depth += (token_text in OPENING_BRACKETS) - (token_text in CLOSING_BRACKETS)
        return clauses


def scan_statements(text: str) -> Iterator[TurtleStatement]:
    """Yield the statements, each with the prefixes and base that the directives before it set."""
    tokens, scope = _iter_tokens(text, 0, len(text)), NameScope()
    while first_token := next(tokens, None):
        if (keyword := first_token[0].lower().lstrip("@")) == "prefix":
            prefix = next(tokens)[0].removesuffix(":")
            namespace = scope.resolve_token(next(tokens)[0])
            scope = NameScope({**scope.prefixes, prefix: namespace}, scope.base)
        elif keyword == "base":
            scope = NameScope(scope.prefixes, scope.resolve_token(next(tokens)[0]))
        elif keyword == "version":
            next(tokens)
        elif keyword != "." and (match := _STATEMENT.match(text, first_token.start())):
            yield TurtleStatement(text, scope.resolve_token(first_token[0]), *match.span(), scope)
            tokens = _iter_tokens(text, match.end(), len(text))


def count_tokens(text: str, statements: Iterable[TurtleStatement]) -> Counter[tuple[str, str]]:
    """Count each (IRI, token) pair in `statements`."""
    pair_counts = Counter[tuple[str, str]]()
    for scope, group in groupby(statements, attrgetter("scope")):
        tokens = chain.from_iterable(TOKEN.findall(text, s.start, s.end) for s in group)
        for token, count in Counter(tokens).items():
            if (iri := _resolve_token(token, scope)) != token:
                pair_counts[iri, token] += count
    return pair_counts


def _iter_tokens(text: str, start: int, end: int) -> Iterator[re.Match[str]]:
    return (token for token in TOKEN.finditer(text, start, end) if token[0][0] != "#")


def _resolve_token(token: str, scope: NameScope) -> str:
    return RDF_TYPE if token == "a" else scope.resolve_token(token)
