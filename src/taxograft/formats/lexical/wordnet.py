"""Read the nouns and verbs of a WordNet database directory, in the format of wndb(5)."""

from collections.abc import Iterator
from pathlib import Path

from taxograft.errors import InputError
from taxograft.formats.text.source import SourceFile
from taxograft.taxonomy import Concept, Taxonomy

# Adjectives and adverbs have no hypernyms.
_PART_OF_SPEECH_CODES = {"noun": "n", "verb": "v"}
_HYPERNYM_POINTERS = ("@", "@i")


def read_taxonomy(directory: Path) -> Taxonomy:
    data_directory = directory / "dict" if (directory / "dict").is_dir() else directory
    parts_of_speech = [
        part_of_speech
        for part_of_speech in _PART_OF_SPEECH_CODES
        if (data_directory / f"data.{part_of_speech}").exists()
    ]
    if not parts_of_speech:
        message = (
            "this directory has no YAML or JSON files, and without data.noun it is not a WordNet "
            "database. Pass the path of a taxonomy file instead."
        )
        raise InputError(directory, message)
    return Taxonomy(
        concept
        for part_of_speech in parts_of_speech
        for concept in _iter_synsets(data_directory, part_of_speech)
    )


def _iter_synsets(directory: Path, part_of_speech: str) -> Iterator[Concept]:
    """Yield synsets with ids such as dog.n.01, since offsets differ between builds of a version."""
    index_source = SourceFile.from_path(directory / f"index.{part_of_speech}")
    index_lines_by_lemma = {line.partition(" ")[0]: line for _, line in _iter_records(index_source)}
    data_source = SourceFile.from_path(directory / f"data.{part_of_speech}")
    ids_by_offset, synsets = {}, []
    for line_number, line in _iter_records(data_source):
        header, _, gloss = line.partition("|")
        fields = header.split()
        try:
            pointer_count_index = 4 + 2 * int(fields[3], 16)
            words = fields[4:pointer_count_index:2]
            lexname = f"{part_of_speech}.{int(fields[1]):02}"
            pointers_start = pointer_count_index + 1
            pointer_count = int(fields[pointer_count_index])
            pointer_indices = range(pointers_start, pointers_start + 4 * pointer_count, 4)
            parent_offsets = [
                fields[i + 1] for i in pointer_indices if fields[i] in _HYPERNYM_POINTERS
            ]
            index_fields = index_lines_by_lemma[words[0].lower()].split()
            sense_number = index_fields[-int(index_fields[2]) :].index(fields[0]) + 1
        except (LookupError, ValueError) as error:
            message = (
                f"this is not a synset that index.{part_of_speech} lists. Install WordNet again."
            )
            raise data_source.make_error(message, line_number) from error
        ids_by_offset[fields[0]] = (
            f"{index_fields[0]}.{_PART_OF_SPEECH_CODES[part_of_speech]}.{sense_number:02}"
        )
        # Example sentences follow the definition, in quotes.
        definition = gloss.partition('; "')[0].partition(': "')[0].strip("; ")
        synsets.append((line_number, fields[0], words, parent_offsets, definition, lexname))
    for line_number, offset, words, parent_offsets, definition, lexname in synsets:
        label, *synonyms = (word.replace("_", " ") for word in words)
        parent_ids = tuple(ids_by_offset.get(parent, parent) for parent in parent_offsets)
        yield Concept(
            ids_by_offset[offset],
            label,
            parent_ids,
            tuple(synonyms),
            definition,
            line=line_number,
            category=lexname,
        )


def _iter_records(source: SourceFile) -> Iterator[tuple[int, str]]:
    """Yield (line number, line), skipping the licence, whose lines begin with a space."""
    lines = enumerate(source.text.split("\n"), 1)
    return ((line_number, line) for line_number, line in lines if line[:1].strip())
