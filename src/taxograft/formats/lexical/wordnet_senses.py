"""Add senses to the entry files of Open English WordNet, with keys as in senseidx(5)."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from taxograft.formats.document import UnwritableError, group_by_key
from taxograft.formats.lexical.sorted_yaml import SortedYamlEditor, YamlValue, format_yaml
from taxograft.formats.source_group import SourceGroup
from taxograft.formats.text.edits import TextEdit
from taxograft.formats.text.source import SourceFile

_NOUN_TOPICS = (
    "Tops act animal artifact attribute body cognition communication event feeling food group "
    "location motive object person phenomenon plant possession process quantity relation shape "
    "state substance time"
)
_VERB_TOPICS = (
    "body change cognition communication competition consumption contact creation emotion motion "
    "perception possession social stative weather"
)
# The synset type and the file number, from lexnames(5).
_KEY_FIELDS_BY_LEXNAME = {
    **{f"noun.{topic}": f"1:{n:02}" for n, topic in enumerate(_NOUN_TOPICS.split(), 3)},
    **{f"verb.{topic}": f"2:{n:02}" for n, topic in enumerate(_VERB_TOPICS.split(), 29)},
}
_MAX_LEX_ID = 99


class NewSense(NamedTuple):
    lemma: str
    synset_id: str
    lexname: str


def add_senses(group: SourceGroup, senses: Iterable[NewSense]) -> Iterator[SourceFile]:
    """Yield the entry files that gain `senses`. A file that does not exist is created."""
    files_by_stem = {Path(file.name).stem: file for file in group.members}
    for stem, file_senses in group_by_key((_get_file_stem(s.lemma), s) for s in senses).items():
        if file := files_by_stem.get(stem):
            yield file.apply_edits(_extend_entries(SortedYamlEditor(file), file_senses))
        else:
            text = format_yaml(_build_entries(file_senses, set()))
            yield SourceFile(str(Path(group.members[0].name).with_stem(stem)), text.encode())


def _get_file_stem(lemma: str) -> str:
    initial = lemma[0].lower()
    return f"entries-{initial if re.fullmatch('[a-z]', initial) else 0}"


def _extend_entries(editor: SortedYamlEditor, senses: Sequence[NewSense]) -> Iterator[TextEdit]:
    used_keys = {
        sense.get("id").text
        for lemma_node in editor.root.members
        for entry in lemma_node.members
        for sense in entry.get("sense").items
    }
    new_lemmas: dict[str, YamlValue] = {}
    for lemma, entries in _build_entries(senses, used_keys).items():
        if lemma not in editor.root.pairs:
            new_lemmas[lemma] = entries
            continue
        lemma_node, new_entries = editor.root.get(lemma), dict[str, YamlValue]()
        for part_of_speech, entry in entries.items():
            # Homographs have keys such as n-1 and n-2.
            keys = [key for key in lemma_node.pairs if key.partition("-")[0] == part_of_speech]
            if keys:
                yield from editor.extend_list(lemma_node.get(keys[0]), "sense", entry["sense"])
            else:
                new_entries[part_of_speech] = entry
        yield from editor.insert_pairs(lemma_node, new_entries)
    yield from editor.insert_pairs(editor.root, new_lemmas)


def _build_entries(
    senses: Sequence[NewSense], used_keys: set[str]
) -> dict[str, dict[str, dict[str, list[YamlValue]]]]:
    """Return the entries for `senses`, by lemma and then by part of speech."""
    entries: dict[str, dict[str, dict[str, list[YamlValue]]]] = {}
    for sense in senses:
        used_keys.add(key := _allocate_sense_key(sense, used_keys))
        entry = entries.setdefault(sense.lemma, {}).setdefault(sense.synset_id[-1], {"sense": []})
        entry["sense"].append({"id": key, "synset": sense.synset_id})
    return entries


def _allocate_sense_key(sense: NewSense, used_keys: set[str]) -> str:
    """Return a key above those in use, since a gap may be the key of a deleted sense."""
    if sense.lexname not in _KEY_FIELDS_BY_LEXNAME:
        message = f"{sense.lexname} is not a lexicographer file of WordNet, so it has no sense keys"
        raise UnwritableError(sense.synset_id, message)
    prefix = f"{sense.lemma.lower().replace(' ', '_')}%{_KEY_FIELDS_BY_LEXNAME[sense.lexname]}"
    keys = [f"{prefix}:{lex_id:02}::" for lex_id in range(_MAX_LEX_ID + 1)]
    first_index = max((index + 1 for index, key in enumerate(keys) if key in used_keys), default=0)
    for key in (*keys[first_index:], *keys):
        if key not in used_keys:
            return key
    raise UnwritableError(sense.synset_id, f"{sense.lemma!r} has no free sense key left")
