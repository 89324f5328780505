"""Read the JSON Lines that Wiktextract produces from the English or Russian Wiktionary.

As in Dobrovolskii 2019, a concept is a word with one part of speech, and senses are not
distinguished. A dump can be several gigabytes, so it is streamed and only words with hypernym or
hyponym links are kept.
"""

import gzip
import json
import logging
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from taxograft.errors import InputError
from taxograft.formats.document import collapse_whitespace
from taxograft.formats.text.source import GZIP_MAGIC
from taxograft.taxonomy import Concept, Taxonomy, normalize_label

logger = logging.getLogger(__name__)

MAX_LINE_BYTES = 1 << 26
_LANGUAGE_CODE = re.compile(r"[a-z]{2,3}(?:-[a-z0-9]+)*")


class _Lexeme(NamedTuple):
    language: str
    word: str
    part_of_speech: str

    @property
    def id(self) -> str:
        return f"{self.word}/{self.part_of_speech}"


def is_wiktextract_dump(path: Path) -> bool:
    """Whether `path` is a regular file that starts like a Wiktextract dump."""
    try:
        if not path.is_file():  # A pipe can be read only once.
            return False
        with _open_dump(path) as file:
            header = file.read(1 << 20)
    except (OSError, EOFError, zlib.error):
        return False
    has_keys = b'"lang_code"' in header and b'"word"' in header
    return has_keys and bool(re.match(rb"(?:\xef\xbb\xbf)?\s*\{[^\n]*\"", header))


def _open_dump(path: Path) -> IO[bytes] | gzip.GzipFile:
    with path.open("rb") as file:
        is_compressed = file.read(2) == GZIP_MAGIC
    return gzip.GzipFile(path) if is_compressed else path.open("rb")


def _iter_lines(path: Path) -> Iterator[bytes]:
    try:
        with _open_dump(path) as file:
            yield from iter(lambda: file.readline(MAX_LINE_BYTES), b"")
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(path, f"this file is damaged ({error}). Download it again.") from error


def read_taxonomy(path: Path, language: str | None) -> Taxonomy:
    """Read the words of `language`, which defaults to the language with the most links."""
    links: dict[tuple[_Lexeme, _Lexeme], None] = {}
    invalid_line_numbers = []
    for line_number, lexeme, entry in _iter_entries(path, rb'"hyp(?:er|o)nyms"'):
        if not _LANGUAGE_CODE.fullmatch(lexeme.language):
            invalid_line_numbers.append(line_number)
        # The English edition also lists links under each sense.
        for container in (entry, *_list_objects(entry, "senses")):
            links |= {
                (lexeme, _parse_linked_lexeme(lexeme, link)): None
                for link in _list_objects(container, "hypernyms")
            }
            links |= {
                (_parse_linked_lexeme(lexeme, link), lexeme): None
                for link in _list_objects(container, "hyponyms")
            }
    link_counts = Counter(child.language for child, _ in links)
    selected_language = (
        language.lower() if language else max(link_counts, key=link_counts.__getitem__, default="")
    )
    if selected_language not in link_counts:
        hint = f"Choose a language from: {', '.join(sorted(link_counts))}." if link_counts else ""
        raise InputError(path, f"no entry in that language lists hypernyms or hyponyms. {hint}")
    if invalid_line_numbers and _LANGUAGE_CODE.fullmatch(selected_language):
        message = "%s: left out %d entries with no usable lang_code, the first on line %d."
        logger.warning(message, path, len(invalid_line_numbers), invalid_line_numbers[0])
    parents_by_lexeme: dict[_Lexeme, list[str]] = {}
    for child, parent in links:
        if child.language == selected_language and child.word and parent.word:
            parents_by_lexeme.setdefault(child, []).append(parent.id)
            parents_by_lexeme.setdefault(parent, [])

    definitions_and_lines: dict[_Lexeme, tuple[str, int]] = {}
    synonyms: dict[_Lexeme, dict[str, None]] = {}
    language_pattern = rb'(?i)"\s*%s\s*"' % re.escape(selected_language.encode())
    for line_number, lexeme, entry in _iter_entries(path, language_pattern):
        # A subsense repeats the glosses of its parent senses and appends its own.
        glosses = [
            sense["glosses"]
            for sense in _list_objects(entry, "senses")
            if isinstance(sense.get("glosses"), list)
        ]
        if lexeme in parents_by_lexeme and (gloss := next((str(g[-1]) for g in glosses if g), "")):
            definitions_and_lines.setdefault(lexeme, (collapse_whitespace(gloss), line_number))
        if lexeme in parents_by_lexeme and (names := _read_synonyms(lexeme, entry)):
            synonyms.setdefault(lexeme, {}).update(dict.fromkeys(names))
    concepts = [
        Concept(
            lexeme.id,
            lexeme.word,
            tuple(parent_ids),
            (*synonyms.get(lexeme, ()),),
            definition,
            line=line,
        )
        for lexeme, parent_ids in parents_by_lexeme.items()
        for definition, line in [definitions_and_lines.get(lexeme, ("", None))]
    ]
    earlier_readings = {1: partial(_drop_synonyms, concepts)} if synonyms else {}
    return Taxonomy(concepts, earlier_readings=earlier_readings)


def _read_synonyms(lexeme: _Lexeme, entry: dict[str, Any]) -> list[str]:
    """Return the synonyms of the senses, first sense first, and then those of the whole entry."""
    containers = (*_list_objects(entry, "senses"), entry)
    names = (
        _parse_linked_lexeme(lexeme, link).word
        for container in containers
        for link in _list_objects(container, "synonyms")
    )
    # A lone dash or question mark is a placeholder.
    return [name for name in names if name != lexeme.word and name.strip("-–—? ")]


def _drop_synonyms(concepts: Iterable[Concept]) -> Taxonomy:
    return Taxonomy(replace(concept, synonyms=()) for concept in concepts)


def _iter_entries(path: Path, pattern: bytes) -> Iterator[tuple[int, _Lexeme, dict[str, Any]]]:
    """Yield (line number, lexeme, entry) for lines that match `pattern` or look truncated.

    Filtering the raw bytes avoids parsing most of the dump as JSON.
    """
    search = re.compile(pattern).search
    for line_number, line in enumerate(_iter_lines(path), 1):
        if search(line) or line.rstrip()[-1:] not in b"}":
            try:
                entry = json.loads(line)
            except (ValueError, RecursionError) as error:
                raise InputError(path, "this is not one whole JSON object.", line_number) from error
            # Redirects have no word.
            if isinstance(entry, dict) and "word" in entry:
                language = normalize_label(str(entry.get("lang_code", "")))
                template = _Lexeme(language, "", str(entry.get("pos", "")))
                yield line_number, _parse_linked_lexeme(template, entry), entry


def _list_objects(container: dict[str, Any], key: str) -> list[dict[str, Any]]:
    value = container.get(key)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _parse_linked_lexeme(source: _Lexeme, link: dict[str, Any]) -> _Lexeme:
    """Return the link's word without Cyrillic stress marks, in the part of speech of `source`."""
    word = re.sub("(?<=[\u0400-\u04ff])[\u0300\u0301]", "", str(link.get("word") or ""))
    return source._replace(word=collapse_whitespace(word))
