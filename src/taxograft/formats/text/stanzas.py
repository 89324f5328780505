"""Open Food Facts taxonomies: one stanza per concept, with its parents and names by language."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from taxograft.formats.document import (
    ConceptEntry,
    IdScheme,
    ReadOptions,
    Relink,
    WritableDocument,
    collapse_whitespace,
    find_most_common,
    get_primary_subtag,
)
from taxograft.formats.layout import Layout
from taxograft.formats.text import edits
from taxograft.formats.text.edits import TextEdit
from taxograft.formats.text.source import SourceFile
from taxograft.formats.text.stanza_statements import StanzaStatementStore
from taxograft.taxonomy import Concept, Problem, Taxonomy

_LINE = re.compile(
    r"\s*(?P<key><\s*|[\w-]+:(?=\s*[a-z]{2}(?:[_-]\w\w)?:)\s*)?"
    r"(?P<language>[a-z]{2,3}(?:[_-]\w\w)?):(?P<space>\s*)(?P<text>.*)"
)
# A comma between digits is a decimal mark.
_NAME_SEPARATOR = re.compile(r"(?<![\\\d]),|(?<=\d),(?!\d)")
_GLOBAL_KEYS = ("synonyms:", "stopwords:")


@dataclass(eq=False)
class _Stanza:
    lines: list[re.Match[str]] = field(default_factory=list)
    end: int = 0
    names: dict[str, list[re.Match[str]]] = field(default_factory=dict)
    """The lines of names, by language."""

    @property
    def parent_lines(self) -> list[re.Match[str]]:
        return [line for line in self.lines if (line["key"] or "").startswith("<")]


class StanzaDocument(WritableDocument):
    supported_details = ("synonyms", "definition")
    suffixes = (".txt",)

    def __init__(self, source: SourceFile, options: ReadOptions) -> None:
        super().__init__(source)
        self.id_scheme, self._problems = IdScheme.LABEL, list[Problem]()
        stanzas = list(self._iter_stanzas())
        languages = [language for stanza in stanzas for language in stanza.names]
        default_language = "en" if "en" in languages else find_most_common(languages, "en")
        self.language = get_primary_subtag(options.language or default_language)
        self.space = find_most_common((s.lines[0]["space"] for s in stanzas), " ")
        self._parent_key = find_most_common(
            (n["key"] for s in stanzas for n in s.parent_lines), "< "
        )
        self._id_by_stanza: dict[_Stanza, str] = {}
        self.stanza_by_id: dict[str, _Stanza] = {}
        # A stanza's first name in a language takes precedence over the synonyms of others.
        self._stanza_by_name: dict[tuple[str, str], _Stanza] = {}
        for stanza in stanzas:
            line = self._get_name_line(stanza)
            id = label = _split_names(line["text"])[0]
            if id in self.stanza_by_id:  # Concepts in different languages can share a name.
                id = f"{next(iter(stanza.names))}:{label}"
            self._id_by_stanza[stanza] = id
            self.stanza_by_id.setdefault(id, stanza)
            for language, lines in stanza.names.items():
                first_name, *synonyms = map(_normalize_name, _split_names(lines[0]["text"]))
                self._stanza_by_name[language, first_name] = stanza
                for synonym in synonyms:
                    self._stanza_by_name.setdefault((language, synonym), stanza)
        self.taxonomy = Taxonomy(list(map(self._build_concept, stanzas)), self._problems)

    @cached_property
    def statements(self) -> StanzaStatementStore:
        return StanzaStatementStore(self)

    def describe_layout(self) -> Layout:
        return Layout(f"stanzas, with labels in {self.language}")

    def add_concepts(self, entries: Sequence[ConceptEntry]) -> SourceFile:
        text_edits, last_stanza = [], next(reversed(self._id_by_stanza))
        for entry in entries:
            prefix = f"{self.language}:{self.space}"
            lines = [*map(self._format_parent_line, entry.parents)]
            lines.append(self.format_names(self.language, [entry.label, *entry.synonyms]))
            if entry.definition:
                lines.append(f"description:{prefix}{collapse_whitespace(entry.definition)}")
            anchor = last_stanza
            if entry.parents:
                anchor_ids = [entry.parents[0], *self.taxonomy.children(entry.parents[0])]
                anchor = self.stanza_by_id[anchor_ids[-1]]
            text_edits.append(edits.insert_text(anchor.end, "\n\n" + "\n".join(lines)))
        return self.source.apply_edits(text_edits)

    def add_synonyms(self, synonyms: Mapping[str, Sequence[str]]) -> SourceFile:
        return self.source.apply_edits(
            self.extend_names(self._get_name_line(self.stanza_by_id[id]), names)
            for id, names in synonyms.items()
        )

    def extend_names(self, line: re.Match[str], names: Sequence[str]) -> TextEdit:
        offset = line.start("text") + len(line["text"].rstrip(", \t"))
        return edits.insert_text(offset, f", {_join_names(names)}")

    def format_names(self, language: str, names: Sequence[str]) -> str:
        return f"{language}:{self.space}{_join_names(names)}"

    def list_names(self, id: str, language: str) -> list[str]:
        lines = self.stanza_by_id[id].names.get(language, [])
        return [name for line in lines for name in _split_names(line["text"])]

    def apply_relinks(self, relinks: Sequence[Relink]) -> SourceFile:
        text_edits = []
        for relink in relinks:
            stanza = self.stanza_by_id[relink.id]
            text = "".join(f"{self._format_parent_line(id)}\n" for id in relink.added_parents)
            text_edits.append(edits.insert_text(next(iter(stanza.names.values()))[0].start(), text))
            text_edits += [
                TextEdit(line.start(), line.end() + 1)
                for line in stanza.parent_lines
                if self._resolve_parent(line) in relink.removed_parents
            ]
        return self.source.apply_edits(text_edits)

    def _iter_stanzas(self) -> Iterator[_Stanza]:
        text, stanza = self.source.text, _Stanza()
        for span in re.finditer(r"(?m)^.*$|\Z", text):
            content = span[0].strip()
            if not content:
                if stanza.names:
                    yield stanza
                elif stanza.lines:
                    self._report_unused_line(stanza.lines[0])
                stanza = _Stanza()
                continue
            stanza.end = span.end()
            if content.startswith(("#", *_GLOBAL_KEYS)):
                continue
            if not (line := _LINE.match(text, *span.span())):
                self._report_unused_line(span)
                continue
            stanza.lines.append(line)
            if not line["key"] and _split_names(line["text"]):
                stanza.names.setdefault(line["language"], []).append(line)
        if stanza.names:
            yield stanza

    def _report_unused_line(self, line: re.Match[str]) -> None:
        message = f"{line[0][:60]!r} is in a row that gives no concept"
        number = self.source.get_line_number(line.start())
        self._problems.append(Problem("unused_row", "", message, number))

    def _build_concept(self, stanza: _Stanza) -> Concept:
        name_line = self._get_name_line(stanza)
        label, *synonyms = _split_names(name_line["text"])
        definitions = (
            collapse_whitespace(line["text"])
            for line in stanza.lines
            if (line["key"] or "").startswith("description:") and line["language"] == self.language
        )
        return Concept(
            self._id_by_stanza[stanza],
            label,
            tuple(map(self._resolve_parent, stanza.parent_lines)),
            tuple(dict.fromkeys(synonyms)),
            next(definitions, ""),
            line=self.source.get_line_number(name_line.start()),
            translations=tuple(
                (language, name)
                for language, lines in stanza.names.items()
                if language != name_line["language"]
                for name in _split_names(lines[0]["text"])
            ),
        )

    def _get_name_line(self, stanza: _Stanza) -> re.Match[str]:
        return (stanza.names.get(self.language) or next(iter(stanza.names.values())))[0]

    def _resolve_parent(self, line: re.Match[str]) -> str:
        for name in (line["text"], *_split_names(line["text"])[:1]):
            for language in (line["language"], "xx"):  # "xx" names are valid in every language.
                if stanza := self._stanza_by_name.get((language, _normalize_name(name))):
                    return self._id_by_stanza[stanza]
        return f"{line['language']}:{line['text'].strip()}"

    def _format_parent_line(self, id: str) -> str:
        language, lines = next(iter(self.stanza_by_id[id].names.items()))
        name = _join_names(_split_names(lines[0]["text"])[:1])
        return f"{self._parent_key}{language}:{self.space}{name}"


def _split_names(text: str) -> list[str]:
    names = (name.replace("\\,", ",") for name in _NAME_SEPARATOR.split(text))
    return list(filter(None, map(collapse_whitespace, names)))


def _join_names(names: Sequence[str]) -> str:
    return ", ".join(collapse_whitespace(name).replace(",", "\\,") for name in names)


def _normalize_name(name: str) -> str:
    """Return a key that ignores case and punctuation, since a parent may be given as a slug."""
    return "-".join(re.findall(r"[\w+]+", name.casefold()))
