"""Turn the rows of a list into distinct entries with ids."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import count

from taxograft.placement.building.names import are_variants, compute_name_key
from taxograft.placement.hierarchy import MAX_PATH_LENGTH, Hierarchy
from taxograft.taxonomy import Concept, Taxonomy, Term, normalize_label

logger = logging.getLogger(__name__)

ID_PREFIX = "TX"
# Rows with one name are compared with at most this many of its senses.
_MAX_COMPARED_SENSES = 50


class Origin(StrEnum):
    """Where a concept comes from. The values are those of the table's column `origin`."""

    TERM = ""
    STATED_PARENT = "stated as a parent"
    ROOT = "given as the root"
    PROPOSED = "proposed by the LLM"


@dataclass
class Entry:
    """One concept of the taxonomy that is being built."""

    label: str
    definition: str = ""
    synonyms: tuple[str, ...] = ()
    id: str = ""
    extra: dict[str, object] = field(default_factory=dict)
    origin: Origin = Origin.TERM
    parents: tuple[str, ...] = ()
    confidence: float | None = None
    """The probability of `parents`, or None if the user stated them."""
    notes: list[str] = field(default_factory=list)

    def merge_term(self, term: Term) -> None:
        """Add what `term`, a row for the same concept, has beyond the earlier rows."""
        self.id, self.definition = self.id or term.id, self.definition or term.definition
        names = {normalize_label(name): name for name in (self.label, *self.synonyms)}
        for name in (term.label, *term.synonyms):
            names.setdefault(normalize_label(name), name)
        self.synonyms = tuple(names.values())[1:]
        for heading, value in term.extra.items():
            if (old_value := self.extra.get(heading)) in (None, ""):
                self.extra[heading] = value
            elif value not in (None, "") and str(value) not in str(old_value).split("|"):
                self.extra[heading] = value if value == old_value else f"{old_value}|{value}"


def build_taxonomy(entries: Iterable[Entry]) -> Taxonomy:
    return Taxonomy(Concept(e.id, e.label, e.parents, e.synonyms, e.definition) for e in entries)


class EntryList:
    """The entries, in order of first appearance, and their index by name."""

    def __init__(self, language: str, provided_ids: Iterable[str]) -> None:
        self.entries: list[Entry] = []
        self._language, self._provided_ids = language, set(provided_ids)
        self._entries_by_key: dict[str, list[Entry]] = defaultdict(list)
        self._numbers = count(1)

    def compute_key(self, label: str) -> str:
        return compute_name_key(label, self._language)

    def find_entries(self, label: str) -> list[Entry]:
        """Return the entries whose label is `label` or a variant of it."""
        entries = self._entries_by_key.get(self.compute_key(label), [])[-_MAX_COMPARED_SENSES:]
        return [entry for entry in entries if are_variants(entry.label, label)]

    def add_entry(self, entry: Entry) -> Entry:
        self.entries.append(entry)
        self._entries_by_key[self.compute_key(entry.label)].append(entry)
        return entry

    def add_hierarchy(self, hierarchy: Hierarchy, term_count: int) -> None:
        """Add the nodes with their stated links. Those after `term_count` are only ancestors."""
        node_entries: list[Entry] = []
        paths_by_entry: dict[int, tuple[str, ...]] = {}
        for node, term in enumerate(hierarchy.terms):
            path = tuple(map(self.compute_key, _list_ancestor_labels(hierarchy, node)))
            compatible_entries = (
                entry
                for entry in self.find_entries(term.label)
                if _are_compatible(entry.id, term.id)
                and _are_compatible(*map(normalize_label, (entry.definition, term.definition)))
                # Without an id, one label in two branches is two concepts.
                and (_are_compatible(paths_by_entry[id(entry)], path) or term.id == entry.id != "")
            )
            origin = Origin.TERM if node < term_count else Origin.STATED_PARENT
            entry = next(compatible_entries, None) or self.add_entry(
                Entry(term.label, origin=origin)
            )
            entry.merge_term(term)
            paths_by_entry[id(entry)] = paths_by_entry.get(id(entry)) or path
            node_entries.append(entry)
        if merged_count := term_count - len(set(map(id, node_entries[:term_count]))):
            logger.info("Merged %d row(s) that repeat a term or its plural.", merged_count)
        self.assign_ids()
        for entry, parent_nodes in zip(node_entries, hierarchy.parents, strict=True):
            entry.parents += tuple(node_entries[node].id for node in parent_nodes)
        # Merged rows may repeat a link or close a cycle, which a taxonomy drops.
        taxonomy = build_taxonomy(self.entries)
        for entry in self.entries:
            entry.parents = taxonomy[entry.id].parents

    def assign_ids(self) -> None:
        """Give a new id to each entry that has no usable one."""
        labels_by_id: dict[str, str] = {}
        for entry in self.entries:
            if entry.id in labels_by_id or "|" in entry.id:
                cause = 'it contains "|"'
                if entry.id in labels_by_id:
                    cause = f"it is also that of {labels_by_id[entry.id]!r}"
                entry.notes.append(f"its id {entry.id} was replaced, because {cause}")
                logger.warning("%r: %s.", entry.label, entry.notes[-1])
                entry.id = ""
            entry.id = entry.id or next(self._generate_ids())
            labels_by_id[entry.id] = entry.label

    def note_namesakes(self) -> None:
        for entries in self._entries_by_key.values():
            for index, entry in enumerate(entries if entries[1:] else ()):
                other = entries[0 if index else 1]
                entry.notes.append(f'may be the same as "{other.label}" ({other.id})')

    def _generate_ids(self) -> Iterator[str]:
        ids = (f"{ID_PREFIX}:{number:07}" for number in self._numbers)
        return (id for id in ids if id not in self._provided_ids)


def _list_ancestor_labels(hierarchy: Hierarchy, node: int) -> list[str]:
    labels: list[str] = []
    while hierarchy.parents[node] and len(labels) < MAX_PATH_LENGTH:
        labels.append(hierarchy.terms[node := hierarchy.parents[node][0]].label)
    return labels


def _are_compatible(first: object, second: object) -> bool:
    return first == second or not (first and second)
