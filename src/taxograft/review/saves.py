"""The record of a save: which entries it wrote to which file, and under which ids."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from taxograft.review.entries import ReviewEntry
from taxograft.taxonomy import Concept, Taxonomy, normalize_label

SaveStatus: TypeAlias = Literal["started", "complete", "uncertain"]


@dataclass(frozen=True)
class SavedTerm:
    entry_id: str
    version: int | None
    """The entry's version when it was saved. None once the curator asks to save it again."""
    concept: Concept
    """The id, label, parents and definition of the entry's concept after the save."""
    is_new: bool = True
    """False if the entry only extended another concept, as a synonym does."""
    added_synonyms: tuple[str, ...] = ()
    added_parents: tuple[str, ...] = ()
    """The synonyms and parent ids that the entry added to its concept, if not `is_new`."""
    namesakes: tuple[str, ...] = ()
    """The other concepts that had the concept's label as a name."""


@dataclass(frozen=True)
class ReviewSave:
    """One write to the target file.

    A digest is a file's SHA-256, "" if the file is absent or empty, or None if it is unknown.
    """

    terms: tuple[SavedTerm, ...]
    status: SaveStatus
    """It is "started" until the file is written, and "uncertain" if that was not confirmed."""
    output: str = ""
    """The resolved path of --output, or "" for a save in place."""
    digest_before: str | None = None
    digest_after: str | None = None
    input_digest: str | None = None
    """The version of the input file that `output` derives from."""
    is_reproducible: bool = False
    """Whether `output` holds only that input and this review's decisions."""
    number: int | None = None
    """The row number, which the store assigns."""


@dataclass(frozen=True)
class SavedChanges:
    """The diff and exports of a save, which the saved file alone cannot reproduce."""

    counts: Mapping[str, int]
    downloads: Mapping[str, bytes | str]
    """The content for each kind of download, or the error message if it has none."""


def find_last_save(saves: Sequence[ReviewSave], output: str) -> ReviewSave | None:
    return next((save for save in reversed(saves) if save.output == output), None)


def index_saved_terms(saves: Sequence[ReviewSave]) -> dict[str, tuple[SavedTerm, ReviewSave]]:
    """Return the latest record of each entry, by entry id."""
    return {term.entry_id: (term, save) for save in saves for term in save.terms}


def build_saved_terms(
    entries: Sequence[ReviewEntry],
    concepts: Mapping[str, Concept],
    new_entry_ids: set[str],
    taxonomy_before: Taxonomy,
) -> Iterator[SavedTerm]:
    """Yield a record of each entry. `concepts` maps its id to its concept after the save."""
    for entry in entries:
        concept = concepts[entry.id]
        snapshot = Concept(concept.id, concept.label, concept.parents, (), concept.definition)
        namesakes = tuple(id for id in taxonomy_before.named(concept.label) if id != concept.id)
        if entry.id in new_entry_ids:
            yield SavedTerm(entry.id, entry.version, snapshot, namesakes=namesakes)
            continue
        previous_concept = taxonomy_before.get(concept.id, snapshot)
        names = set(map(normalize_label, (entry.term.label, *entry.term.synonyms)))
        names -= set(map(normalize_label, previous_concept.synonyms))
        synonyms = tuple(name for name in concept.synonyms if normalize_label(name) in names)
        parents = tuple(
            id
            for id in concept.parents
            if entry.action != "synonym" and id not in previous_concept.parents
        )
        yield SavedTerm(entry.id, entry.version, snapshot, False, synonyms, parents, namesakes)
