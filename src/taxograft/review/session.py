"""A running review. Each change is validated, then stored, and only then made visible."""

import secrets
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from threading import RLock

from taxograft.errors import InputError, TaxograftError
from taxograft.formats.document import group_by_key
from taxograft.placement import Placement, Placer
from taxograft.review import conflicts
from taxograft.review.baseline import choose_baseline, load_output
from taxograft.review.choices import ReviewChoice, decide_finding, decide_term, update_children
from taxograft.review.draft import ReviewDraft, collect_reachable
from taxograft.review.entries import ReviewEntry, StaleStateError
from taxograft.review.files import ReviewFiles, ReviewInputs
from taxograft.review.findings import ReviewAudit
from taxograft.review.migration import upgrade_store
from taxograft.review.proposals import ProposalTree
from taxograft.review.save_writer import recover_interrupted_saves
from taxograft.review.saves import index_saved_terms
from taxograft.review.store import ReviewStore
from taxograft.review.suggestions import SuggestionWorker
from taxograft.review.term_ids import TermIdValidator
from taxograft.taxonomy import Term
from taxograft.taxonomy.provisional_ids import generate_provisional_ids
from taxograft.taxonomy.search import ConceptSearchIndex


class ReviewSession:
    """The state of a review. Callers must hold `lock`, which the suggestion thread also takes.

    A client sends the `epoch` and `clock` that it last received to get only the changed entries.
    """

    def __init__(
        self,
        files: ReviewFiles,
        inputs: ReviewInputs,
        store: ReviewStore,
        placer: Placer,
        top_k: int = 5,
    ) -> None:
        self.files, self.store, self.lock = files, store, RLock()
        self.read_error: TaxograftError | None = None
        """Why the files could not be read again. The session then keeps their last contents."""
        self.audit = None if files.terms_path else ReviewAudit(placer, top_k)
        self._load_state(inputs)
        self.suggestion_worker = SuggestionWorker(placer, self.draft, top_k, self._mark_changed)
        self.suggestion_worker.start()

    def get_changed_ids(self, clock: int) -> list[str]:
        """Return the entries changed or deleted after `clock`, and those whose path has one."""
        ids = [id for id, change_clock in self._change_clocks.items() if change_clock > clock]
        if not ids:
            return []
        edges = [(p, entry.id) for entry in self.draft.pending_entries for p in entry.parents]
        new_parents = self.suggestion_worker.batch.new_parents
        edges += ((parent.id or "", id) for id, parent in new_parents.items())
        child_ids = group_by_key(edges)
        return [*ids, *collect_reachable(ids, lambda id: child_ids.get(id, ())).difference(ids)]

    def get_suggestion(self, id: str) -> Placement:
        if self.audit and (entry := self.draft.entries[id]).concept_id:
            return self.audit.get_suggestion(entry, self.draft)
        return self.suggestion_worker.get_suggestion(id)

    def build_proposal_tree(self) -> ProposalTree:
        return ProposalTree(self.draft, self.get_suggestion, self._proposed_parents)

    def describe_conflicts(self, entry: ReviewEntry) -> list[str]:
        return conflicts.describe_conflicts(entry, self.draft, self.listed_terms)

    def reload_if_outdated(self) -> None:
        """Read the files again if any has changed."""
        if self.is_outdated():
            self.reload_files()

    def is_outdated(self) -> bool:
        has_changed_imports = any(imports.is_outdated() for imports in self._import_closures)
        return bool(self.read_error) or has_changed_imports or self._have_files_changed()

    def retry_failed_read(self) -> None:
        """Read the files again if they were unreadable and have changed since."""
        if self.read_error and self._have_files_changed():
            with suppress(TaxograftError):
                self.reload_files()

    def reload_files(self) -> None:
        signature, self._signature = self.files.compute_signature(), None
        try:
            self._load_state(self.files.read_inputs())
        except TaxograftError as error:
            self._signature, self.read_error = signature, error
            raise
        self.suggestion_worker.set_draft(self.draft, self.draft.entries)

    def select_id_owner(self, owner: str) -> None:
        """Allocate ids from this owner's range in the idranges file, until the server stops."""
        self.files.write_options["id_owner"] = owner

    def restore_missing_entries(self) -> None:
        """Make the saved entries that are no longer in the file pending again."""
        restorable_ids = self.draft.find_restorable_ids()
        self.store.update_saves(
            replace(
                save,
                terms=tuple(
                    replace(term, version=None) if term.entry_id in restorable_ids else term
                    for term in save.terms
                ),
            )
            for save in self.saves
        )
        self.reload_files()

    def apply_choices(self, choices: Iterable[ReviewChoice]) -> int:
        """Apply `choices` as one undo step, and return the step's number."""
        entries = {choice.id: self._build_decided_entry(choice) for choice in choices}
        children = update_children(entries, self.draft)
        return self._commit_step([*entries.values(), *children])

    def edit_term(self, id: str, version: int, term: Term) -> int:
        """Replace the term of entry `id`, and return the undo step's number."""
        entry = self._get_entry(id, version)
        if entry.concept_id:
            raise TaxograftError(f"“{entry.term.label}” is in the file. Edit it there.")
        term = replace(term, extra=entry.term.extra)
        if term.id != entry.term.id:
            self._id_validator.check_typed_id(replace(entry, term=term), self.draft)
        if id in self.draft.missing_messages:
            entry = ReviewEntry(id, term)  # An edit alone must not add the term again.
        elif term.label != entry.term.label and entry.is_accepted:
            entry = replace(entry, namesakes=tuple(self.draft.taxonomy.named(term.label)))
        return self._commit_step([replace(entry, term=term, listed_term=self.listed_terms.get(id))])

    def add_term(self, term: Term) -> tuple[int, str]:
        """Create an entry for `term`, and return the undo step's number and the entry's id."""
        saved_ids = index_saved_terms(self.saves)
        id = next(generate_provisional_ids(self.draft.entries, self.draft.taxonomy, saved_ids))
        self._id_validator.check_typed_id(entry := ReviewEntry(id, term), self.draft)
        return self._commit_step([entry]), id

    def undo_step(self, step: int) -> list[str]:
        """Undo the step with this number, and return the ids of the entries that it changed."""
        previous_entries, entries = self.store.load_step(step), self.draft.entries
        if not previous_entries or any(
            id not in entries or entries[id].version != step for id in previous_entries
        ):
            raise StaleStateError("That step cannot be undone: another tab has changed it since.")
        restored_entries = [
            conflicts.merge_listed_term(entry, self.listed_terms)
            for entry in previous_entries.values()
            if entry
        ]
        deleted_ids = [id for id, entry in previous_entries.items() if entry is None]
        draft = self.draft.merge_entries(restored_entries, deleted_ids)
        draft.validate_changes(self.draft, previous_entries)
        self.store.update_entries(restored_entries, deleted_ids, undone_step=step)
        self._publish_draft(draft, previous_entries)
        return list(previous_entries)

    def _load_state(self, inputs: ReviewInputs) -> None:
        files, store, input_file = self.files, self.store, inputs.input_file
        stored_entries = {entry.id: entry for entry in store.load_entries()}
        self._check_store_kind(stored_entries.values())
        upgrade_store(store, [*stored_entries.values()], files, input_file)
        recover_interrupted_saves(files, store)
        saves = store.load_saves()
        output_file = load_output(files, input_file, saves)

        used_ids = (output_file or input_file).taxonomy, index_saved_terms(saves)
        listed_terms = conflicts.assign_entry_ids(
            list(stored_entries.values()), inputs.terms, *used_ids
        )
        entries = {id: ReviewEntry(id, term, term) for id, term in listed_terms.items()}
        for id, entry in stored_entries.items():
            if id in listed_terms or not entry.is_unmodified:
                entries[id] = conflicts.merge_listed_term(entry, listed_terms)
        baseline, draft = choose_baseline(
            files, input_file, output_file, entries, listed_terms, saves
        )
        if self.audit:
            draft = self.audit.merge_findings(draft, index_saved_terms(saves))
        changed_entries = (
            entry for id, entry in draft.entries.items() if entry != stored_entries.get(id)
        )
        store.update_entries(
            changed_entries, [id for id in stored_entries if id not in draft.entries]
        )

        self.baseline, self.draft = baseline, draft
        self.listed_terms, self.saves = listed_terms, saves
        self.search_index = ConceptSearchIndex(draft.taxonomy.values())
        self._id_validator = TermIdValidator(baseline.file, draft.entries.values())
        self._signature, self.read_error = inputs.signature, None
        self._import_closures = [f.imports for f in (input_file, output_file) if f and f.imports]
        self.epoch, self.clock = secrets.token_hex(8), 0
        """A client with a different epoch must reload all entries."""
        self._change_clocks: dict[str, int] = {}
        self._proposed_parents: dict[str, str | None] = {}

    def _check_store_kind(self, entries: Iterable[ReviewEntry]) -> None:
        """Reject the store of an audit in a review of terms, and the reverse."""
        if any(entry.listed_term if self.audit else entry.concept_id for entry in entries):
            content = "a review of new terms" if self.audit else "the review of an audit"
            raise InputError(self.store.path, f"this is {content}. Pass a different --store.")

    def _have_files_changed(self) -> bool:
        return self.files.compute_signature() != self._signature

    def _get_entry(self, id: str, version: int) -> ReviewEntry:
        """Raise `StaleStateError` unless entry `id` exists and has this `version`."""
        entry = self.draft.entries.get(id)
        if entry is None:
            raise StaleStateError("That term is no longer in the review.")
        if entry.version != version:
            raise StaleStateError(f"“{entry.term.label}” was changed in another tab. Look again.")
        return entry

    def _build_decided_entry(self, choice: ReviewChoice) -> ReviewEntry:
        entry = self._get_entry(choice.id, choice.version).clear_decision()
        if entry.concept_id:
            return decide_finding(entry, choice, self.draft)
        entry = replace(entry, listed_term=self.listed_terms.get(entry.id))
        entry = decide_term(entry, choice, self.draft)
        if entry.is_accepted and (error := self.get_suggestion(entry.id).error):
            raise TaxograftError(f"This term cannot be used ({error}). Edit it first.")
        if entry.action == "add":
            self._id_validator.check_accepted_id(entry)
        return entry

    def _commit_step(self, entries: Sequence[ReviewEntry]) -> int:
        previous_entries = {entry.id: self.draft.entries.get(entry.id) for entry in entries}
        self.draft.merge_entries(entries).validate_changes(self.draft, previous_entries)
        stored_entries = self.store.record_step(previous_entries, entries)
        self._publish_draft(self.draft.merge_entries(stored_entries), previous_entries)
        return stored_entries[0].version

    def _publish_draft(self, draft: ReviewDraft, changed_ids: Collection[str]) -> None:
        old_draft, self.draft = self.draft, draft
        self.suggestion_worker.set_draft(draft, [id for id in changed_ids if id in draft.entries])
        missing_entries = (draft.entries[id] for id in draft.missing_messages)
        child_ids = (e.id for e in missing_entries if any(p in changed_ids for p in e.parents))
        finding_ids = self.audit.find_affected_ids(old_draft, draft) if self.audit else []
        dependent_ids = self.suggestion_worker.batch.find_dependent_ids(changed_ids)
        waiting_ids = sorted(old_draft.waiting_ids ^ draft.waiting_ids)
        self._mark_changed([*changed_ids, *child_ids, *dependent_ids, *finding_ids, *waiting_ids])

    def _mark_changed(self, ids: Iterable[str]) -> None:
        with self.lock:
            self.clock += 1
            for id in ids:
                self._change_clocks[id] = self.clock
                self._proposed_parents.pop(id, None)
