"""OWL 2 Manchester syntax: edit the frames that `ManchesterParser` finds."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise

from taxograft.formats.document import find_most_common, group_by_key
from taxograft.formats.rdf.abbreviations import OWL_LOCAL_NAME, IriStyle, NameScope
from taxograft.formats.rdf.axioms import (
    STANDARD_PREFIXES,
    AxiomSyntax,
    OwlArgument,
    OwlExpression,
    format_literal,
)
from taxograft.formats.rdf.graph import Literal
from taxograft.formats.rdf.manchester_parser import (
    ENTITY_TYPES_BY_KEYWORD,
    OPERATORS,
    Frame,
    ManchesterParser,
    Section,
)
from taxograft.formats.text import edits
from taxograft.formats.text.edits import TextEdit

_COMMENT_PATTERN = "#.*"
_MAX_SAMPLED_FRAMES = 500
_FRAME_KEYWORDS = {name: keyword for keyword, name in ENTITY_TYPES_BY_KEYWORD.items()}
_SECTION_KEYWORDS = {
    "AnnotationAssertion": "Annotations:",
    "SubClassOf": "SubClassOf:",
    "ClassAssertion": "Types:",
    "ObjectPropertyAssertion": "Facts:",
}


class ManchesterSyntax(AxiomSyntax):
    suffixes = (".omn",)
    declares_referenced_classes = True

    def get_ontology(self) -> OwlExpression:
        return self._parser.ontology

    def get_prefixes(self) -> Mapping[str, str]:
        return self._parser.prefixes

    def find_offset(self, subject: str) -> int | None:
        frames = self._frames_by_subject.get(subject)
        return max(frames, key=lambda frame: len(frame.sections)).start if frames else None

    def insert_axioms(
        self, subject: str, axioms: list[OwlExpression], anchor_subject: str
    ) -> Iterator[TextEdit]:
        """Extend the subject's frame, or add a frame after that of `anchor_subject`."""
        items_by_keyword = group_by_key(
            (_SECTION_KEYWORDS[axiom.name], self._format_item(axiom))
            for axiom in axioms
            if axiom.name != "Declaration"
        )
        if frames := self._frames_by_subject.get(subject):
            yield from self._extend_frames(frames, items_by_keyword)
            return
        keyword = _select_frame_keyword(axioms)
        same_type_frames = (f for f in reversed(self._parser.frames) if f.keyword == keyword)
        anchor = self._frames_by_subject.get(anchor_subject, [None])[-1] or next(
            same_type_frames, self._parser.frames[-1]
        )
        sections = "".join(self._format_section(*pair) for pair in items_by_keyword.items())
        frame_text = f"{self._frame_separator}{keyword} {self._format_argument(subject)}{sections}"
        yield self._insert_after(anchor.end, frame_text)

    def remove_axioms(self, axioms: Sequence[OwlExpression]) -> Iterator[TextEdit]:
        text, starts = self.source.text, {axiom.start for axiom in axioms}
        for section in (section for frame in self._parser.frames for section in frame.sections):
            spans = section.item_spans
            indices = [index for index, (start, _) in enumerate(spans) if start in starts]
            if len(indices) < len(spans):
                yield from edits.delete_list_items(spans, indices) if indices else ()
            elif edits.is_at_line_end(text, section.end, _COMMENT_PATTERN):
                start = section.start - len(self._get_whitespace_before(section.start))
                yield TextEdit(start, edits.find_line_end(text, section.end))
            else:
                yield TextEdit(section.start, section.end)

    def _extend_frames(
        self, frames: list[Frame], items_by_keyword: Mapping[str, list[str]]
    ) -> Iterator[TextEdit]:
        sections = {section.keyword: section for frame in frames for section in frame.sections}
        # A new section may start where the last one ends, so it is inserted after that one's items.
        for keyword in sorted(items_by_keyword, key=lambda keyword: keyword not in sections):
            items = items_by_keyword[keyword]
            if section := sections.get(keyword):
                separator = self._get_item_separator(section)
                yield edits.insert_text(section.end, "".join(separator + item for item in items))
            else:
                yield self._insert_after(frames[-1].end, self._format_section(keyword, items))

    def _insert_after(self, offset: int, text: str) -> TextEdit:
        """Insert `text`, which starts with whitespace, after `offset` and any trailing comment."""
        text = text.removeprefix("\n")
        return edits.insert_lines_after(self.source.text, offset, text, _COMMENT_PATTERN)

    def _format_section(self, keyword: str, items: list[str]) -> str:
        """Return a section with the whitespace of a typical one, starting with a line break."""
        if keyword not in self._section_styles:
            sections = [s for s in self._sampled_sections if s.keyword == keyword]
            sections = sections or self._sampled_sections
            indents = (self._get_whitespace_before(section.start) for section in sections)
            gaps = (self._get_whitespace_before(s.item_spans[0][0]) for s in sections)
            indent = find_most_common((indent for indent in indents if "\n" in indent), "\n    ")
            gap = find_most_common(filter(None, gaps), " ")
            aligned_gap = gap if "\n" in gap else "\n" + indent.rpartition("\n")[2] + "    "
            separators = (self._get_item_separator(s) for s in sections if s.item_spans[1:])
            separator = find_most_common(separators, f",{aligned_gap}")
            self._section_styles[keyword] = indent[indent.index("\n") :] + keyword + gap, separator
        heading, separator = self._section_styles[keyword]
        return heading + separator.join(items)

    def _get_item_separator(self, section: Section) -> str:
        whitespace = self._get_whitespace_before(section.item_spans[-1][0])
        # The OWL API puts an empty line before an annotated item.
        return "," + (whitespace[whitespace.rfind("\n") :] if "\n" in whitespace else " ")

    def _get_whitespace_before(self, offset: int) -> str:
        text, start = self.source.text, offset
        while start and text[start - 1].isspace():
            start -= 1
        return text[start:offset]

    def _format_item(self, axiom: OwlExpression) -> str:
        operands = axiom.list_operands()
        del operands[axiom.name.endswith("Assertion")]  # The subject is that of the frame.
        annotations = ", ".join(
            " ".join(map(self._format_argument, argument.list_operands()))
            for argument in axiom.arguments
            if isinstance(argument, OwlExpression) and argument.name == "Annotation"
        )
        prefix = f"Annotations: {annotations} " if annotations else ""
        return prefix + " ".join(map(self._format_argument, operands))

    def _format_argument(self, argument: OwlArgument) -> str:
        if isinstance(argument, Literal):
            return format_literal(argument, self._format_argument)
        if isinstance(argument, OwlExpression):
            return " some ".join(map(self._format_argument, argument.list_operands()))
        token = self._scope.format_iri(argument, self._iri_style, OWL_LOCAL_NAME)
        is_simple = re.fullmatch(r":[^\W\d]\w*", token) and token[1:] not in OPERATORS
        return token[1:] if is_simple and self._uses_simple_names else token

    @cached_property
    def _parser(self) -> ManchesterParser:
        return ManchesterParser(self.source)

    @cached_property
    def _frames_by_subject(self) -> dict[str, list[Frame]]:
        frames = self._parser.frames
        return group_by_key((f.subject, f) for f in frames if isinstance(f.subject, str))

    @cached_property
    def _sampled_sections(self) -> list[Section]:
        frames = [frame for frame in self._parser.frames if frame.sections]
        return [section for frame in frames[-_MAX_SAMPLED_FRAMES:] for section in frame.sections]

    @cached_property
    def _section_styles(self) -> dict[str, tuple[str, str]]:
        """Caches the text before the first item, and the separator of items, by keyword."""
        return {}

    @cached_property
    def _frame_separator(self) -> str:
        pairs = pairwise(self._parser.frames[-_MAX_SAMPLED_FRAMES:])
        gaps = (self._get_whitespace_before(f.start) for previous, f in pairs if previous.sections)
        return find_most_common((gap[gap.index("\n") :] for gap in gaps if "\n" in gap), "\n\n")

    @cached_property
    def _scope(self) -> NameScope:
        # Not every parser predefines the standard prefixes, so only those in use are added.
        used_prefixes = {text.partition(":")[0] for _, text in self._parser.name_tokens}
        standard = {p: iri for p, iri in STANDARD_PREFIXES.items() if p in used_prefixes}
        return NameScope({**standard, **self.get_prefixes()})

    @cached_property
    def _iri_style(self) -> IriStyle:
        return IriStyle(
            (iri, text.removesuffix(">") if ":" in text else f":{text}")
            for iri, text in self._parser.name_tokens
        )

    @cached_property
    def _uses_simple_names(self) -> bool:
        """Whether most names in the default namespace omit the colon."""
        colon_indices = (text.find(":") for _, text in self._parser.name_tokens)
        return find_most_common((index for index in colon_indices if index <= 0), 0) < 0


def _select_frame_keyword(axioms: Iterable[OwlExpression]) -> str:
    entities = (axiom.arguments[0] for axiom in axioms if axiom.name == "Declaration")
    names = (entity.name for entity in entities if isinstance(entity, OwlExpression))
    return _FRAME_KEYWORDS[next(names, "NamedIndividual")]
