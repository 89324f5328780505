"""Open a taxonomy that consists of several files, and reread any document after an edit."""

import os
import re
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

from taxograft.formats import detection
from taxograft.formats.document import ReadOptions, WritableDocument
from taxograft.formats.source_group import SourceGroup
from taxograft.formats.text.source import SourceFile, translate_read_errors
from taxograft.taxonomy import Concept, Problem, Taxonomy
from taxograft.utils.files import has_content

SYNSET_FILE_NAME = re.compile(r"(noun|verb)\.\w+\.ya?ml")
_ENTRY_FILE_NAME = re.compile(r"entries-\w\.ya?ml")
_RECORD_SUFFIXES = ((".yml", ".yaml"), (".json",))
_LIST_START = re.compile(r"(?:\s|#[^\n]*+|---)*+(?:\[|-\s)")
_NEW_ROOT_MESSAGE = (
    "each top-level concept has its own file in this directory. Create that file first"
)


def list_member_paths(path: str | PathLike[str]) -> list[Path]:
    """Return the files of the taxonomy at `path`, or [] unless it is a group of YAML or JSON files.

    Such a group is a directory, or a synset file of Open English WordNet with the files beside it.
    """
    is_directory = os.path.isdir(path)  # noqa: PTH112
    if not is_directory and not (SYNSET_FILE_NAME.fullmatch(Path(path).name) and has_content(path)):
        return []
    with translate_read_errors(path):
        siblings = sorted((Path(path) if is_directory else Path(path).parent).iterdir())
    paths = [p for p in siblings if not p.name.startswith(".") and p.is_file()]
    synset_paths = [p for p in paths if SYNSET_FILE_NAME.fullmatch(p.name)]
    entry_paths = [p for p in paths if _ENTRY_FILE_NAME.fullmatch(p.name)]
    if synset_paths:
        return sorted(synset_paths + entry_paths) if is_directory or entry_paths else []
    if any(p.name in ("data.noun", "data.verb") for p in paths) or Path(path, "dict").is_dir():
        return []  # A WordNet database.
    groups = ([p for p in paths if p.suffix.lower() in suffixes] for suffixes in _RECORD_SUFFIXES)
    return max(groups, key=len)


def open_file_group(path: str | PathLike[str], options: ReadOptions) -> WritableDocument | None:
    """Return the document, or None if `path` does not name a group of files."""
    if not (paths := list_member_paths(path)):
        return None
    group = SourceGroup.from_members(str(path), map(SourceFile.from_path, paths))
    document = _read_group(group, options)
    for member in group.members:
        if Path(member.name) == Path(path):  # Reader version 2 read a synset file as records.
            read_records = partial(_read_taxonomy, replace(member, reader_version=2), options)
            document.taxonomy = document.taxonomy.with_earlier_readings({2: read_records})
    return document


def reread_document(
    original: WritableDocument, source: SourceFile, options: ReadOptions
) -> WritableDocument:
    """Parse `source`, an edited version of `original`, with the same imports."""
    if isinstance(source, SourceGroup):
        return _read_group(source, options)
    document = detection.read_document(source, options)
    if original.imports:
        original.imports.merge_into(document)
    return document


def _read_taxonomy(source: SourceFile, options: ReadOptions) -> Taxonomy:
    return detection.read_document(source, options).taxonomy


def _read_group(group: SourceGroup, options: ReadOptions) -> WritableDocument:
    if any(SYNSET_FILE_NAME.fullmatch(Path(member.name).name) for member in group.members):
        from taxograft.formats.lexical.wordnet_yaml import WordNetYamlDocument

        return WordNetYamlDocument(group)
    for member in group.members:
        if not _LIST_START.match(member.text):
            raise member.make_error(
                "this is not a list of records, so its directory is not one taxonomy. "
                "Move it elsewhere, or pass the path of a single file."
            )
    document = detection.read_document(group, options)
    taxonomy = document.taxonomy
    concepts = (replace(c, parents=taxonomy.list_stated_parents(c.id)) for c in taxonomy.values())
    located_concepts = (_locate_concept(c, group) for c in (*concepts, *taxonomy.retired.values()))
    problems = (_locate_problem(problem, group) for problem in taxonomy.problems)
    document.taxonomy = Taxonomy(located_concepts).with_problems(problems)
    if len(taxonomy.roots) == len(group.members) > 1:
        document.new_root_error = _NEW_ROOT_MESSAGE
    return document


def _locate_concept(concept: Concept, group: SourceGroup) -> Concept:
    return replace(concept, line=group.locate_line(concept.line)[1]) if concept.line else concept


def _locate_problem(problem: Problem, group: SourceGroup) -> Problem:
    if not problem.line:
        return problem
    member, line = group.locate_line(problem.line)
    return replace(problem, path=member.name, line=line)
