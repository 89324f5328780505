"""The audit's findings as entries of a review."""

from collections.abc import Container
from dataclasses import replace

from taxograft.formats.references import split_path
from taxograft.placement import Placement, Placer
from taxograft.placement.audit import Finding
from taxograft.review.draft import ReviewDraft, collect_reachable
from taxograft.review.entries import ReviewEntry
from taxograft.taxonomy import Taxonomy, Term
from taxograft.taxonomy.provisional_ids import generate_provisional_ids


class ReviewAudit:
    """Audits the whole taxonomy once, and afterwards only the findings that a change outdates."""

    def __init__(self, placer: Placer, top_k: int) -> None:
        self._placer, self._top_k = placer, top_k
        self._findings: dict[str, Finding] | None = None

    def merge_findings(self, draft: ReviewDraft, saved_ids: Container[str]) -> ReviewDraft:
        """Return `draft` with an entry for each finding, and without outdated undecided ones."""
        taxonomy = draft.taxonomy
        covered_ids = set(draft.written_ids.values())
        findings = self._findings = self._update_findings(taxonomy, covered_ids)
        entries, deleted_ids = [], []
        for entry in draft.entries.values():
            if not entry.concept_id or entry.id in draft.written_ids:
                continue
            concept = taxonomy.get(_relocate_concept(entry.concept_id, entry.term.label, taxonomy))
            if concept:
                entry = replace(entry, concept_id=concept.id, term=Term.from_concept(concept))
                parent_labels = {taxonomy[id].label for id in concept.parents}
                is_moved = parent_labels != {parent.label for parent in entry.snapshots.values()}
                if entry.action == "reject" and is_moved:
                    entry = entry.clear_decision()
            is_current = entry.concept_id in findings or (concept and not entry.is_undecided)
            if entry.is_accepted or (is_current and entry.concept_id not in covered_ids):
                entries.append(entry)
                covered_ids.add(entry.concept_id)
            else:
                deleted_ids.append(entry.id)
        unused_ids = generate_provisional_ids(draft.entries, taxonomy, saved_ids)
        entries += (
            ReviewEntry(next(unused_ids), Term.from_concept(taxonomy[id]), concept_id=id)
            for id in findings
            if id not in covered_ids
        )
        return draft.merge_entries(entries, deleted_ids)

    def get_finding(self, entry: ReviewEntry) -> Finding | None:
        """Return None if the entry is decided, and the audit no longer reports its concept."""
        return (self._findings or {}).get(entry.concept_id)

    def get_suggestion(self, entry: ReviewEntry, draft: ReviewDraft) -> Placement:
        """Return the other parents that the concept can have in `draft`."""
        if (finding := self.get_finding(entry)) is None:
            return Placement(entry.id, entry.term, "review")
        old_parents = draft.taxonomy[finding.id].parents or [None]
        excluded_ids = {*draft.collect_descendants(finding.id), *old_parents}
        candidates = tuple(c for c in finding.candidates if c.id not in excluded_ids)
        return Placement(entry.id, entry.term, "review", candidates, llm_note=finding.llm_note)

    def find_affected_ids(self, old_draft: ReviewDraft, draft: ReviewDraft) -> list[str]:
        """Return the findings that refer to a branch whose position differs between the drafts."""
        old_moves, moves = old_draft.moving_entries, draft.moving_entries
        moved_ids = (id for id in {*old_moves, *moves} if old_moves.get(id) != moves.get(id))
        branch_ids = collect_reachable(moved_ids, draft.get_children)

        def is_affected(entry: ReviewEntry) -> bool:
            finding = self.get_finding(entry)
            candidate_ids = (c.id for c in finding.candidates) if finding else ()
            return not branch_ids.isdisjoint([entry.concept_id, *entry.parents, *candidate_ids])

        return [entry.id for entry in draft.entries.values() if is_affected(entry)]

    def _update_findings(self, taxonomy: Taxonomy, settled_ids: set[str]) -> dict[str, Finding]:
        if self._findings is None:
            return self._run_audit(self._placer, taxonomy, None)
        findings = {id: f for id, f in self._findings.items() if _is_current(f, taxonomy)}
        outdated_findings = (f for id, f in self._findings.items() if id not in findings)
        ids = {_relocate_concept(f.id, f.label, taxonomy) for f in outdated_findings} - settled_ids
        # An LLM is asked once, as it is about terms.
        return findings | (
            self._run_audit(self._placer.without_llm(), taxonomy, ids) if ids else {}
        )

    def _run_audit(
        self, placer: Placer, taxonomy: Taxonomy, ids: set[str] | None
    ) -> dict[str, Finding]:
        if taxonomy is not placer.taxonomy:
            placer = placer.adopting(taxonomy)
        return {finding.id: finding for finding in placer.audit(self._top_k, ids=ids)}


def _is_current(finding: Finding, taxonomy: Taxonomy) -> bool:
    concept = taxonomy.get(finding.id)
    related_ids = (c.id for c in (*finding.candidates, *finding.matches) if c.id)
    return (
        concept is not None
        and concept.label == finding.label
        and concept.parents == tuple(parent.id for parent in finding.parents)
        and all(id in taxonomy for id in related_ids)
    )


def _relocate_concept(id: str, label: str, taxonomy: Taxonomy) -> str:
    """Return the concept's present id. If ids are paths, a move of any ancestor changes it."""
    if id in taxonomy or len(segments := split_path(id)) < 2:
        return id
    namesake_ids = [other for other in taxonomy.named(label) if split_path(other)[-1] == label]
    sibling_ids = [other for other in namesake_ids if split_path(other)[-2:] == segments[-2:]]
    matches = sibling_ids or namesake_ids
    return matches[0] if len(matches) == 1 else id
