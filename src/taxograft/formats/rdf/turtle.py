"""Turtle and N-Triples. Oxigraph parses the triples, and a scanner locates them for editing."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count

from taxograft.formats.document import find_most_common, group_by_key
from taxograft.formats.rdf.abbreviations import TURTLE_LOCAL_NAME, IriStyle, NameScope
from taxograft.formats.rdf.graph import (
    RDF_TYPE,
    BlankNode,
    Literal,
    RdfGraph,
    RdfNode,
    RdfSyntax,
    Triple,
    TripleSet,
    group_by_subject,
    parse_with_oxigraph,
)
from taxograft.formats.rdf.turtle_scanner import (
    CLOSING_BRACKETS,
    OPENING_BRACKETS,
    TOKEN,
    TurtleObject,
    TurtleStatement,
    count_tokens,
    scan_statements,
)
from taxograft.formats.text import edits
from taxograft.formats.text.edits import TextEdit
from taxograft.formats.text.source import DEPTH_LIMIT_MESSAGE, MAX_NESTING_DEPTH, SourceFile

_COMMENT_PATTERN = "#.*"
# The style of a larger file is inferred from a sample of its statements.
_STYLE_SAMPLE_SIZE = 1000


class TurtleSyntax(RdfSyntax):
    suffixes = (".ttl", ".nt", ".n3", ".rdf")

    def parse_triples(self) -> Iterable[tuple[str, str, RdfNode]]:
        text, depth = self.source.text, 0
        if sum(map(text.count, OPENING_BRACKETS)) > MAX_NESTING_DEPTH:
            for token in TOKEN.finditer(text):
                depth += (token[0] in OPENING_BRACKETS) - (token[0] in CLOSING_BRACKETS)
                if depth > MAX_NESTING_DEPTH:
                    raise self.source.make_error(
                        DEPTH_LIMIT_MESSAGE, self.source.get_line_number(token.start())
                    )
        return parse_with_oxigraph(self.source, text, "ttl")

    def get_prefixes(self) -> Mapping[str, str]:
        return self._statements[-1].scope.prefixes

    def find_offset(self, subject: str) -> int | None:
        statements = self._statements_by_subject.get(subject)
        return max(statements, key=lambda s: s.end - s.start).start if statements else None

    def add_triples(self, triples: Sequence[Triple], anchors: Mapping[str, str]) -> SourceFile:
        text, text_edits = self.source.text, []
        for subject, subject_triples in group_by_subject(triples).items():
            subject_statements = self._statements_by_subject.get(subject)
            anchor = (
                subject_statements
                or self._statements_by_subject.get(anchors[subject])
                or self._statements
            )[-1]
            predicate_objects = [(triple.predicate, triple.object) for triple in subject_triples]
            blocks = [
                self._format_statement(
                    "[]", triple.build_annotation_axiom().predicate_objects, anchor
                )
                for triple in subject_triples
                if triple.annotations
            ]
            if clause_edits := list(self._insert_clauses(subject, predicate_objects)):
                text_edits += clause_edits
            else:
                subject_text = self._format_term(subject, anchor.scope)
                blocks.insert(0, self._format_statement(subject_text, predicate_objects, anchor))
            blank_line = "\n" * bool(self._default_indent)
            if block := "\n".join(blank_line + block for block in blocks):
                edit = edits.insert_lines_after(text, anchor.end, block, _COMMENT_PATTERN)
                text_edits.append(edit)
        return self.source.apply_edits(text_edits)

    def _insert_clauses(
        self, subject: str, predicate_objects: Sequence[tuple[str, RdfNode | BlankNode]]
    ) -> Iterator[TextEdit]:
        """Insert each pair after a line that ends in a semicolon, which then stays unchanged."""
        text = self.source.text
        points = [
            (clause.predicate, clause.semicolon_end, statement)
            for statement in self._statements_by_subject.get(subject, ())
            for clause in statement.clauses
            if clause.semicolon_end
            and edits.is_at_line_end(text, clause.semicolon_end, _COMMENT_PATTERN)
        ]
        for pair in predicate_objects if points else ():
            _, offset, statement = next((p for p in points[::-1] if p[0] == pair[0]), points[-1])
            indent = self._find_clause_indent(statement) or "    "
            line = f"{indent}{self._format_pair(*pair, statement.scope)} ;"
            yield edits.insert_lines_after(text, offset, line, _COMMENT_PATTERN)

    def remove_triples(self, triples: Sequence[Triple]) -> SourceFile:
        text_edits: list[TextEdit] = []
        triple_set = TripleSet(triples)
        for statement in self._statements:
            if statement.subject in triple_set.by_subject:
                text_edits += self._remove_objects(statement, triple_set)
            if statement.contains_text("annotatedSource") and triple_set.is_annotated_by(
                {clause.predicate: clause.objects[0].iris for clause in statement.clauses}
            ):
                text_edits.append(self._remove_statement(statement))
        return self.source.apply_edits(text_edits)

    def _matches_object(
        self,
        statement: TurtleStatement,
        predicate: str,
        node: TurtleObject,
        triple_set: TripleSet,
    ) -> bool:
        subject, text = statement.subject, self.source.text[node.start : node.end]
        if not text.startswith(("[", '"', "'")):
            return len(node.iris) == 1 and triple_set.contains_triple(
                subject, predicate, min(node.iris)
            )
        scope = statement.scope
        directives = [f"PREFIX {name}: <{iri}>" for name, iri in scope.prefixes.items()]
        directives += [f"BASE <{scope.base}>"] if scope.base else []
        fragment = "\n".join([*directives, f"_:subject <{predicate}> {text} ."])
        graph = RdfGraph(parse_with_oxigraph(self.source, fragment, "ttl"))
        [value] = graph.get_objects("_:subject", predicate)
        if isinstance(value, Literal):
            return triple_set.contains_triple(subject, predicate, value)
        return triple_set.contains_blank_node(
            subject, predicate, graph.iter_predicate_objects(value)
        )

    def _remove_objects(
        self, statement: TurtleStatement, triple_set: TripleSet
    ) -> Iterator[TextEdit]:
        empty_clause_indices = []
        predicates = {triple.predicate for triple in triple_set.by_subject[statement.subject]}
        for clause_index, clause in enumerate(statement.clauses):
            if clause.predicate not in predicates:
                continue
            object_indices = [
                index
                for index, node in enumerate(clause.objects)
                if self._matches_object(statement, clause.predicate, node, triple_set)
            ]
            if len(object_indices) == len(clause.objects):
                empty_clause_indices.append(clause_index)
            elif object_indices:
                yield from self._remove_items(
                    [(o.start, o.end) for o in clause.objects], object_indices
                )
        if len(empty_clause_indices) == len(statement.clauses):
            yield self._remove_statement(statement)
        elif empty_clause_indices:
            spans = [(clause.start, clause.objects[-1].end) for clause in statement.clauses]
            yield from self._remove_items(spans, empty_clause_indices)

    def _remove_items(self, spans: list[tuple[int, int]], indices: list[int]) -> Iterator[TextEdit]:
        """Remove the list items at `indices`, whose character offsets are in `spans`.

        Comments in the separators are kept, except one that ends a removed item's line.
        """
        text = self.source.text
        for index, edit in zip(indices, edits.delete_list_items(spans, indices), strict=True):
            start, end = spans[index]
            if edit.start < start:
                separator = text[edit.start : start]
                comments = re.sub(r"(?m)^([^#\n]*?)[ \t]*[;,]", r"\1", separator)
            else:
                comments = text[end : edit.end].partition("\n")[2].lstrip(" \t\n;,")
            yield edit._replace(text=comments) if "#" in comments else edit

    def _remove_statement(self, statement: TurtleStatement) -> TextEdit:
        return edits.delete_span(self.source.text, statement.start, statement.end, _COMMENT_PATTERN)

    def _format_statement(
        self,
        subject: str,
        predicate_objects: Sequence[tuple[str, RdfNode | BlankNode]],
        anchor: TurtleStatement,
    ) -> str:
        if self._is_n_triples:
            return "\n".join(self._format_n_triples(subject, predicate_objects, anchor.scope))
        separator = f" ;\n{self._default_indent}" if self._default_indent else " ; "
        clauses = (self._format_pair(*pair, anchor.scope) for pair in predicate_objects)
        return f"{subject} {separator.join(clauses)} ."

    def _format_n_triples(
        self,
        subject: str,
        predicate_objects: Sequence[tuple[str, RdfNode | BlankNode]],
        scope: NameScope,
    ) -> Iterator[str]:
        subject = next(self._unused_blank_labels) if subject == "[]" else subject
        for predicate, node in predicate_objects:
            object_text = (
                next(self._unused_blank_labels)
                if isinstance(node, BlankNode)
                else self._format_term(node, scope)
            )
            yield f"{subject} {self._format_predicate(predicate, scope)} {object_text} ."
            if isinstance(node, BlankNode):
                yield from self._format_n_triples(object_text, node.predicate_objects, scope)

    def _format_pair(self, predicate: str, node: RdfNode | BlankNode, scope: NameScope) -> str:
        return f"{self._format_predicate(predicate, scope)} {self._format_term(node, scope)}"

    def _format_predicate(self, predicate: str, scope: NameScope) -> str:
        is_keyword = predicate == RDF_TYPE and self._uses_type_keyword
        return "a" if is_keyword else self._format_term(predicate, scope)

    def _format_term(self, node: RdfNode | BlankNode, scope: NameScope) -> str:
        if isinstance(node, BlankNode):
            clauses = (self._format_pair(*pair, scope) for pair in node.predicate_objects)
            return f"[ {' ; '.join(clauses)} ]"
        if isinstance(node, Literal):
            # Every JSON string escape is also valid in Turtle.
            text = json.dumps(node.value, ensure_ascii=False)
            if node.datatype:
                return f"{text}^^{self._format_term(node.datatype, scope)}"
            return f"{text}@{node.language}" if node.language else text
        return scope.format_iri(node, self._iri_style, TURTLE_LOCAL_NAME)

    @cached_property
    def _iri_style(self) -> IriStyle:
        tokens = self._token_counts.elements()
        return IriStyle((iri, token.removesuffix(">")) for iri, token in tokens if token != "a")

    @cached_property
    def _uses_type_keyword(self) -> bool:
        tokens = (token for iri, token in self._token_counts.elements() if iri == RDF_TYPE)
        return find_most_common(tokens, "" if self._is_n_triples else "a") == "a"

    @cached_property
    def _unused_blank_labels(self) -> Iterator[str]:
        used_labels = set(re.findall(r"_:b\d+", self.source.text))
        return (label for n in count(1) if (label := f"_:b{n}") not in used_labels)

    @cached_property
    def _is_n_triples(self) -> bool:
        return not self.get_prefixes() and all(
            len(s.clauses) == 1 for s in self._statements if s.contains_text(";")
        )

    @cached_property
    def _default_indent(self) -> str:
        """The most common indentation of clauses, or "" if statements are on one line."""
        statements = [statement for statement in self._statements if statement.contains_text(";")]
        sample = statements[:: len(statements) // _STYLE_SAMPLE_SIZE + 1]
        return find_most_common(
            (self._find_clause_indent(s) for s in sample if len(s.clauses) > 1), ""
        )

    def _find_clause_indent(self, statement: TurtleStatement) -> str:
        text = self.source.text
        starts = (c.start for c in statement.clauses if edits.is_at_line_start(text, c.start))
        return next((edits.get_indent(text, start) for start in starts), "")

    @cached_property
    def _statements_by_subject(self) -> dict[str, list[TurtleStatement]]:
        return group_by_key((statement.subject, statement) for statement in self._statements)

    @cached_property
    def _statements(self) -> list[TurtleStatement]:
        return list(scan_statements(self.source.text))

    @cached_property
    def _token_counts(self) -> Counter[tuple[str, str]]:
        return count_tokens(self.source.text, self._statements)
