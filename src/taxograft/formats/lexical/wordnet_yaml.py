"""The YAML sources of Open English WordNet: synset files, and entry files that hold the senses."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path

from taxograft.formats.document import (
    ConceptEntry,
    Relink,
    UnwritableError,
    WritableDocument,
    collapse_whitespace,
    find_most_common,
    group_by_key,
)
from taxograft.formats.lexical.sorted_yaml import SortedYamlEditor, YamlValue
from taxograft.formats.lexical.wordnet_senses import NewSense, add_senses
from taxograft.formats.lexical.wordnet_statements import SynsetStatementStore
from taxograft.formats.nested.nodes import SyntaxNode, parse_yaml
from taxograft.formats.projects import SYNSET_FILE_NAME
from taxograft.formats.source_group import SourceGroup
from taxograft.formats.text.edits import TextEdit
from taxograft.formats.text.source import SourceFile
from taxograft.taxonomy import Concept, Taxonomy

_PARENT_KEYS = ("hypernym", "instance_hypernym")
_SYNSET_ID = re.compile(r"\d{8}-[nvasr]")
_TOP_LEXNAME = "noun.Tops"
# The number of WordNet's lexicographer files, by part of speech.
_LEXNAME_COUNTS = {"n": 26, "v": 15}
_MAX_CACHED_FILES = 64


class WordNetYamlDocument(WritableDocument):
    """A directory, or the one synset file that `source.name` names. A category is a lexname."""

    source: SourceGroup
    suffixes = (".yml", ".yaml")
    supported_details = ("synonyms", "definition", "references")
    has_duplicate_labels = True
    missing_definition_warning = "WordNet requires a definition, which is missing for {rows}."
    parent_relation = "hypernym"

    def __init__(self, source: SourceGroup) -> None:
        super().__init__(source)
        files = [f for f in source.members if SYNSET_FILE_NAME.fullmatch(Path(f.name).name)]
        self._all_synset_files = files
        files = [file for file in files if Path(file.name) == Path(source.name)] or files
        self.files_by_lexname = {Path(file.name).stem: file for file in files}
        synsets = [(f.name, synset) for f in files for synset in _read_synsets(f.name, f.data)]
        taxonomy = Taxonomy(synset for _, synset in synsets)
        paths = {(synset.id, synset.line): name for name, synset in synsets if files[1:]}
        self.taxonomy = taxonomy.with_problems(
            replace(p, path=paths.get((p.id, p.line), "")) for p in taxonomy.problems
        )

    @cached_property
    def statements(self) -> SynsetStatementStore:
        return SynsetStatementStore(self)

    def get_referenced_ids(self) -> Collection[str]:
        return {id for file in self.source.members for id in _SYNSET_ID.findall(file.text)}

    def is_non_concept_id(self, id: str) -> bool:
        return id in self._defined_ids

    def is_valid_outside_parent(self, id: str) -> bool:
        return id in self._defined_ids or bool(self._list_children(id))

    def is_defined_elsewhere(self, id: str) -> bool:
        return id in self._defined_ids

    def explain_missing_concept(self, id: str) -> str:
        file_count = sum(Path(f.name).name[0] == id[-1] for f in self._all_synset_files)
        is_partial = _SYNSET_ID.fullmatch(id) and file_count < _LEXNAME_COUNTS.get(id[-1], 0)
        return "may be in a synset file that is not in the directory" if is_partial else ""

    def parse_id(self, text: str) -> str | None:
        id = text.removeprefix("oewn-")
        return id if id in self.taxonomy or _SYNSET_ID.fullmatch(id) else None

    def adapt_new_id(self, id: str, parent_id: str | None) -> str:
        return id[:-1] + parent_id[-1] if parent_id else id

    def add_concepts(self, entries: Sequence[ConceptEntry]) -> SourceFile:
        files, senses = [], list[NewSense]()
        for lexname, group in group_by_key((self._select_lexname(e), e) for e in entries).items():
            editor = SortedYamlEditor(self.files_by_lexname[lexname])
            synsets = {entry.id: _format_synset(entry) for entry in group}
            files.append(editor.source.apply_edits(editor.insert_pairs(editor.root, synsets)))
            senses += (NewSense(name, e.id, lexname) for e in group for name in _list_members(e))
        return self.source.replace_members([*files, *add_senses(self.source, senses)])

    def add_synonyms(self, synonyms: Mapping[str, Sequence[str]]) -> SourceFile:
        files, senses = [], list[NewSense]()
        for editor, ids in self._iter_editors(synonyms):
            text_edits: list[TextEdit] = []
            for id in ids:
                names = list(map(collapse_whitespace, synonyms[id]))
                text_edits += editor.extend_list(editor.root.get(id), "members", names)
                senses += (NewSense(name, id, self.taxonomy[id].category) for name in names)
            files.append(editor.source.apply_edits(text_edits))
        return self.source.replace_members([*files, *add_senses(self.source, senses)])

    def apply_relinks(self, relinks: Sequence[Relink]) -> SourceFile:
        self.check_relinks(relinks)
        relinks_by_id = {relink.id: relink for relink in relinks}
        return self.source.replace_members(
            editor.source.apply_edits(
                edit for id in ids for edit in _relink_synset(editor, relinks_by_id[id])
            )
            for editor, ids in self._iter_editors(relinks_by_id)
        )

    def check_relinks(self, relinks: Sequence[Relink]) -> None:
        for relink in relinks:
            for parent in relink.added_parents:
                if parent[-1] != relink.id[-1]:
                    message = f"its hypernym {parent} has another part of speech than {relink.id}"
                    raise UnwritableError(relink.id, message)

    @cached_property
    def _defined_ids(self) -> set[str]:
        """The ids of the synsets in every file, including the files that are not read."""
        pattern = re.compile(rf"(?m)^['\"]?({_SYNSET_ID.pattern})")
        return {id for file in self._all_synset_files for id in pattern.findall(file.text)}

    def _iter_editors(self, ids: Iterable[str]) -> Iterator[tuple[SortedYamlEditor, list[str]]]:
        for lexname, group in group_by_key((self.taxonomy[i].category, i) for i in ids).items():
            yield SortedYamlEditor(self.files_by_lexname[lexname]), group

    def _list_children(self, parent: str) -> Sequence[str]:
        """Return the children of a synset, which may be in a file that is not on disk."""
        items = self.taxonomy.outside_parents.items()
        return self.taxonomy.children(parent) or [id for id, ids in items if parent in ids]

    def _select_lexname(self, entry: ConceptEntry) -> str:
        """Return the file of the first parent or, below noun.Tops, that of most siblings."""
        self.check_relinks([Relink(entry.id, entry.parents)])
        lexnames = [name for name in self.files_by_lexname if name[0] == entry.id[-1]]
        if len(lexnames) == 1:
            return lexnames[0]
        if not entry.parents and _TOP_LEXNAME in lexnames:
            return _TOP_LEXNAME
        if not entry.parents or not lexnames:
            message = "no synset file follows from its parents. Pass the file that it belongs in"
            raise UnwritableError(entry.id, message)
        parent = self.taxonomy.get(entry.parents[0])
        if parent and parent.category != _TOP_LEXNAME:
            return parent.category
        categories = (self.taxonomy[id].category for id in self._list_children(entry.parents[0]))
        return find_most_common((name for name in categories if name != _TOP_LEXNAME), _TOP_LEXNAME)


@lru_cache(_MAX_CACHED_FILES)
def _read_synsets(name: str, data: bytes) -> list[Concept]:
    """The result is cached, so that an edit or a review's preview parses only the changed files."""
    source, lexname = SourceFile(name, data), Path(name).stem
    root, concepts = parse_yaml(source).root, []
    if root.value and not root.pairs:
        raise source.make_error("this is not a mapping from synset ids to synsets.")
    for id, synset in root.pairs.items():
        line = source.get_line_number(synset.key_start)
        if not (names := list(dict.fromkeys(_list_strings(synset, "members")))):
            raise source.make_error(f"the synset {id} has no members.", line)
        parents = tuple(parent for key in _PARENT_KEYS for parent in _list_strings(synset, key))
        definition = "".join(_list_strings(synset, "definition")[:1])
        concepts.append(
            Concept(id, names[0], parents, (*names[1:],), definition, line=line, category=lexname)
        )
    return concepts


def _list_strings(synset: SyntaxNode, key: str) -> list[str]:
    return [item.text for item in synset.get(key).items if item.text]


def _list_members(entry: ConceptEntry) -> list[str]:
    return [collapse_whitespace(name) for name in (entry.label, *entry.synonyms)]


def _format_synset(entry: ConceptEntry) -> YamlValue:
    return {
        "definition": [collapse_whitespace(entry.definition)] * bool(entry.definition),
        **({"hypernym": list(entry.parents)} if entry.parents else {}),
        "members": _list_members(entry),
        "partOfSpeech": entry.id[-1],
        **({"source": "; ".join(entry.references)} if entry.references else {}),
    }


def _relink_synset(editor: SortedYamlEditor, relink: Relink) -> Iterator[TextEdit]:
    synset, added_parents = editor.root.get(relink.id), list(relink.added_parents)
    for key in _PARENT_KEYS:
        parents = synset.get(key)
        removed = [node for node in parents.items if node.text in relink.removed_parents]
        remaining_count = len(parents.items)
        while removed and added_parents:
            node = removed.pop(0)
            yield TextEdit(node.start, node.end, added_parents.pop(0))
        if removed and len(removed) == remaining_count:
            yield from editor.writer.remove_nodes([(parents, synset, editor.root)])
        elif removed:
            yield from editor.writer.remove_nodes((node, parents, synset) for node in removed)
    if added_parents:
        # An instance remains an instance.
        key = _PARENT_KEYS[bool(synset.get("instance_hypernym").items)]
        yield from editor.extend_list(synset, key, added_parents)
