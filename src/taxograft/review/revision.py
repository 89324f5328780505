"""Apply a review's entries to its baseline file, keeping the ids that earlier saves assigned."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from taxograft.editing import Decision, Revision
from taxograft.editing.decisions import split_term_columns
from taxograft.errors import DecisionError
from taxograft.formats.document import IdScheme, collapse_whitespace
from taxograft.review.draft import ReviewDraft
from taxograft.review.entries import ReviewEntry
from taxograft.review.files import ReviewFiles
from taxograft.review.messages import TABLE_DOWNLOAD, describe_warnings, join_labels, reword_message
from taxograft.review.saves import ReviewSave, SavedTerm, build_saved_terms, index_saved_terms
from taxograft.review.taxonomy_file import TaxonomyFile
from taxograft.review.term_ids import TermIdValidator
from taxograft.taxonomy import Concept, Taxonomy, normalize_label


class ReviewRevision:
    """The revision that results from applying the pending entries of `draft` to `file`.

    The `source` of a `DecisionError` from the constructor or from `revision` is an entry id.
    """

    def __init__(
        self,
        files: ReviewFiles,
        file: TaxonomyFile,
        draft: ReviewDraft,
        saves: Sequence[ReviewSave],
    ) -> None:
        id_validator, written_ids = TermIdValidator(file, draft.entries.values()), draft.written_ids
        entries = [*map(id_validator.release_foreign_id, draft.pending_entries)]
        self._file, self._entries, self._written_ids = file, entries, written_ids
        saved_terms = {id: term for id, (term, _) in index_saved_terms(saves).items()}
        assigned_ids = {**written_ids, **_collect_explicit_ids(entries)}
        assigned_ids |= self._find_reusable_ids(saved_terms, assigned_ids)
        current_entries = (
            _drop_replaced_names(entry, saved_terms.get(entry.id), file.taxonomy)
            for entry in entries
            if not entry.concept_id
        )
        decisions = [_build_decision(entry, assigned_ids) for entry in current_entries]
        decisions += _build_move_decisions(draft, file, assigned_ids)
        self._unstorable_entries = _find_unstorable_synonyms(draft, file)
        # A saved term may have left the file, and its id must not go to another term.
        saved_ids = {term.concept.id for save in saves for term in save.terms}
        self._row_labels = [decision.label for decision in decisions]
        try:
            self.export_revision: Revision = files.apply_decisions(file, decisions, saved_ids)
            self.revision = self.export_revision
            """Unlike `export_revision`, it lacks the synonyms that the file cannot store."""
            if labels := {e.id: _get_target_label(e, draft) for e in self._unstorable_entries}:
                decisions = [
                    replace(d, label=labels[d.source], synonyms=()) if d.source in labels else d
                    for d in decisions
                ]
                self.revision = files.apply_decisions(file, decisions, saved_ids)
        except DecisionError as error:
            message = reword_message(error.message, self._row_labels)
            raise DecisionError(str(error.source), message, 0, error.label) from error
        self._concept_ids: dict[str, str] = {}
        for decision, id in zip(decisions, self.revision.ids, strict=True):
            # An entry's own decision precedes those that move other concepts under it.
            self._concept_ids.setdefault(str(decision.source), id or "")

    def build_saved_terms(self, is_export: bool) -> tuple[SavedTerm, ...]:
        concepts = self._planned_concepts if is_export else self.revision.taxonomy
        concepts_by_entry = {
            id: concepts[concept_id] for id, concept_id in self._concept_ids.items()
        }
        new_entry_ids, taxonomy_before = self._find_new_entry_ids(), self._file.full_taxonomy
        return tuple(
            build_saved_terms(self._entries, concepts_by_entry, new_entry_ids, taxonomy_before)
        )

    def describe_omissions(self) -> Iterator[str]:
        """Yield the messages about merged terms, and about what the results so far leave out."""
        new_entry_ids = self._find_new_entry_ids()
        entries = (e for e in self._entries if e.action == "add" and e.id not in new_entry_ids)
        if labels := join_labels([entry.term.label for entry in entries]):
            yield f"Merged into a concept with the same name, not added: {labels}."
        if labels := join_labels([entry.term.label for entry in self._unstorable_entries]):
            yield (
                f"{self._file.name} cannot store synonyms, so only the download "
                f"{TABLE_DOWNLOAD} has those of {labels}."
            )
        yield from describe_warnings(self.revision.warnings, self._row_labels)

    def build_export(self, kind: str, suffix: str) -> tuple[bytes, list[str]]:
        """Return the export, and the messages about what it leaves out."""
        revision = self.export_revision
        earlier_count = len(revision.warnings)
        content = revision.export(kind, suffix)
        return content, describe_warnings(revision.warnings[earlier_count:], self._row_labels)

    def _find_reusable_ids(
        self, saved_terms: Mapping[str, SavedTerm], assigned_ids: Mapping[str, str]
    ) -> dict[str, str]:
        """Return the ids that earlier saves assigned to these entries, if they are still valid."""
        if not self._file.has_ids:
            return {}
        known_ids = {id: term.concept.id for id, term in saved_terms.items()} | dict(assigned_ids)
        used_ids, reusable_ids = set(assigned_ids.values()), {}
        for entry in self._entries:
            term = saved_terms.get(entry.id)
            if not term or not term.is_new or entry.action != "add" or entry.id in assigned_ids:
                continue
            saved_concept = term.concept
            is_moved = {known_ids.get(id, id) for id in entry.parents} != set(saved_concept.parents)
            is_code = self._file.id_scheme is IdScheme.CODE
            implies_parent = is_code or saved_concept.id.startswith(saved_concept.parents)
            is_used = saved_concept.id in used_ids or self._file.is_id_used(saved_concept.id)
            if not is_used and not (is_moved and implies_parent):
                reusable_ids[entry.id] = saved_concept.id
                used_ids.add(saved_concept.id)
        return reusable_ids

    def _find_new_entry_ids(self) -> set[str]:
        """Return the entries that create a concept. Of several that share one, the first does."""
        added_ids = set(self.revision.added)
        entry_ids_by_concept = {
            self._concept_ids[entry.id]: entry.id
            for entry in reversed(self._entries)
            if entry.action == "add" and self._concept_ids[entry.id] in added_ids
        }
        return set(entry_ids_by_concept.values())

    @cached_property
    def _planned_concepts(self) -> dict[str, Concept]:
        """The entries' concepts by id, without rendering a file that may not be writable."""
        new_entry_ids, concepts = self._find_new_entry_ids(), {}
        concept_ids = {**self._written_ids, **self._concept_ids}
        for entry in sorted(self._entries, key=lambda entry: entry.id in new_entry_ids):
            id, term = self._concept_ids[entry.id], entry.term
            if entry.id in new_entry_ids:
                parents = tuple(concept_ids.get(parent, parent) for parent in entry.parents)
                definition = (
                    collapse_whitespace(term.definition) if self._file.stores_definitions else ""
                )
                concepts[id] = Concept(id, collapse_whitespace(term.label), parents, (), definition)
            else:
                concepts[id] = self._file.find_concept(id) or Concept(id, term.label)
        return concepts


def _collect_explicit_ids(entries: Sequence[ReviewEntry]) -> dict[str, str]:
    entries_with_ids = [entry for entry in entries if entry.action == "add" and entry.term.id]
    use_counts = Counter(entry.term.id for entry in entries_with_ids)
    for entry in entries_with_ids:
        if use_counts[entry.term.id] > 1:
            message = f"another accepted term has the id {entry.term.id} too. Edit one of them."
            raise DecisionError(entry.id, message, 0, entry.term.label)
    return {entry.id: entry.term.id for entry in entries_with_ids}


def _drop_replaced_names(
    entry: ReviewEntry, saved_term: SavedTerm | None, taxonomy: Taxonomy
) -> ReviewEntry:
    """Drop the old names from a synonym entry whose target is its own saved, renamed concept."""
    if entry.action != "synonym" or not saved_term or not saved_term.is_new:
        return entry
    saved_concept, concept = saved_term.concept, taxonomy.get(entry.parents[0])
    if concept and concept.id == saved_concept.id and concept.label != saved_concept.label:
        return replace(entry, term=replace(entry.term, label=concept.label, synonyms=()))
    return entry


def _build_decision(entry: ReviewEntry, assigned_ids: Mapping[str, str]) -> Decision:
    term = entry.term
    table, properties = split_term_columns(term.extra)
    [row] = table.rows
    return Decision(
        term.label,
        tuple(assigned_ids.get(parent, parent) for parent in entry.parents),
        entry.action,
        assigned_ids.get(entry.id, entry.id),
        term.synonyms,
        term.definition,
        table.get_list(row, "references"),
        table.get_value(row, "contributor"),
        source=entry.id,
        properties=properties,
    )


def _build_move_decisions(
    draft: ReviewDraft, file: TaxonomyFile, assigned_ids: Mapping[str, str]
) -> Iterator[Decision]:
    """Yield the moves from the top down, so that none forms a cycle that a later one undoes."""
    moves = ((id, entry) for entry in draft.pending_entries for id in entry.moves)
    for id, entry in sorted(moves, key=lambda move: len(draft.collect_ancestors([move[0]]))):
        concept, old_parents = file.full_taxonomy[id], entry.moves[id]
        parents = tuple(assigned_ids.get(parent, parent) for parent in entry.move_targets)
        # "move" without `old_parents` selects some to remove, and "add" leaves a root in place.
        is_move = old_parents or not concept.parents or file.id_scheme.is_hierarchical
        action = "move" if is_move else "add"
        yield Decision(concept.label, parents, action, id, old_parents=old_parents, source=entry.id)


def _find_unstorable_synonyms(draft: ReviewDraft, file: TaxonomyFile) -> list[ReviewEntry]:
    """Return the synonym entries that give their concept a name, if `file` cannot store that."""
    entries = [
        entry
        for entry in draft.pending_entries
        if entry.action == "synonym"
        if entry.term.synonyms
        or normalize_label(entry.term.label) != normalize_label(_get_target_label(entry, draft))
    ]
    target_ids = [id for entry in entries for id in draft.resolve_ids(entry.parents)]
    return entries if entries and not file.can_store_synonyms(target_ids) else []


def _get_target_label(entry: ReviewEntry, draft: ReviewDraft) -> str:
    return draft.get_label(*draft.resolve_ids(entry.parents))
