"""Check the id that a curator or a term list gives to a term, without waiting for Save."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from taxograft.editing.id_clashes import ID_REMEDY, IdClashDetector
from taxograft.errors import DecisionError
from taxograft.formats import iris
from taxograft.formats.stated_positions import has_stated_position
from taxograft.placement.ids import release_id
from taxograft.review.draft import ReviewDraft
from taxograft.review.entries import ReviewEntry
from taxograft.review.taxonomy_file import TaxonomyFile
from taxograft.taxonomy.labels import LabelMatch, compare_labels


class TermIdValidator:
    """Each check raises `DecisionError` if the id of `entry.term` cannot be used."""

    def __init__(self, file: TaxonomyFile, entries: Iterable[ReviewEntry]) -> None:
        self._file, self._clash_detector = file, IdClashDetector(file.document)
        listed_terms = (entry.listed_term for entry in entries if entry.listed_term)
        self._has_hierarchy = any(map(has_stated_position, listed_terms))

    def release_foreign_id(self, entry: ReviewEntry) -> ReviewEntry:
        """Move the term's id to `SOURCE_ID_COLUMN`, if it only numbers a supplier's own hierarchy.

        Such an id is invalid in the file, is in use, or is unlike any of the file's ids.
        """
        term, listed_id = entry.term, entry.listed_term and entry.listed_term.id
        if not (self._has_hierarchy and term.id and term.id == listed_id):
            return entry
        id = self._file.document.parse_id(term.id)
        is_native = id and (iris.get_namespace(id) or id.isdigit() in self._bare_id_kinds)
        if is_native and not self._describe_listed_clash(entry):
            return entry
        return replace(entry, term=release_id(term))

    def check_typed_id(self, entry: ReviewEntry, draft: ReviewDraft) -> None:
        """Check an id from the editor, which must be valid and belong to nothing else."""
        file, text = self._file, entry.term.id
        if not text:
            return
        if not file.has_ids:
            raise _build_error(entry, f"{file.name} has no ids. Leave the id empty")
        if (id := file.document.parse_id(text)) is None:
            example = next(iter(file.document.own_taxonomy), "")
            cause = f"{text} is not a valid id in {file.name}, whose ids are like {example}"
            raise _build_error(entry, f"{cause}. {ID_REMEDY}")
        if clash := self._clash_detector.describe_clash(id, file.full_taxonomy.get(id)):
            raise _build_error(entry, clash)
        for other in draft.entries.values():
            other_id = other.term.id and file.document.parse_id(other.term.id)
            is_owner = other_id == id and other.action not in ("reject", "synonym")
            if other.id != entry.id and (is_owner or draft.saved_ids.get(other.id) == id):
                cause = f"the id {id} clashes with that of the term “{other.term.label}”"
                raise _build_error(entry, f"{cause}. {ID_REMEDY}")

    def check_accepted_id(self, entry: ReviewEntry) -> None:
        """Check an id that may be from the term list, which Save ignores if it is invalid."""
        if clash := self._describe_listed_clash(self.release_foreign_id(entry)):
            raise _build_error(entry, clash)

    @cached_property
    def _bare_id_kinds(self) -> set[bool]:
        """For each of the file's ids that has no namespace, whether it is a number."""
        return {id.isdigit() for id in self._file.full_taxonomy if not iris.get_namespace(id)}

    def _describe_listed_clash(self, entry: ReviewEntry) -> str:
        if entry.term.id and (id := self._file.document.parse_id(entry.term.id)):
            owner = self._file.full_taxonomy.get(id)
            # With the same label, the term is that concept, which gains the parents.
            if not owner or compare_labels(entry.term.label, owner.label) == LabelMatch.DIFFERENT:
                return self._clash_detector.describe_clash(id, owner)
        return ""


def _build_error(entry: ReviewEntry, message: str) -> DecisionError:
    return DecisionError(entry.id, f"{message}.", 0, entry.term.label)
