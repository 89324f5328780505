"""The placements of a review's terms as one batch, which qualify every later placement.

After a decision, each term is placed again on its own. That ignores the queued terms, and what
the rest of the batch shows about the term.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from taxograft.methods import get_method_class
from taxograft.placement import Candidate, Placement, Placer
from taxograft.placement.results import Status, classify_confidence
from taxograft.review.draft import ReviewDraft
from taxograft.taxonomy import Term, normalize_label

# Another entry is offered as a parent from this confidence.
_MIN_NEW_PARENT_CONFIDENCE = 0.2
# Further candidates to request, because less likely entries are left out of the lists.
_SPARE_CANDIDATE_COUNT = 10


class BatchPlacements:
    """In every placement here, the id of the term is that of its entry."""

    def __init__(self, placer: Placer, draft: ReviewDraft, top_k: int) -> None:
        self.is_calibrated, self._top_k = get_method_class(placer.method).is_calibrated, top_k
        candidate_count = top_k + _SPARE_CANDIDATE_COUNT
        llm_placements = _ask_llm(placer, draft, candidate_count) if placer.llm else {}
        entries = (e for e in draft.entries.values() if e.id not in llm_placements)
        terms = {entry.id: entry.term for entry in entries if not entry.concept_id}
        self.placements = _place_batch(placer.without_llm(), terms, candidate_count)
        self.fixed_placements = {id: p for id, p in self.placements.items() if p.is_aligned}
        """Those that a term on its own would lose: from its stated hierarchy, or from the LLM."""
        self.fixed_placements |= llm_placements
        self.placements |= llm_placements
        new_ids = draft.entries.keys() - draft.taxonomy.keys()
        self.new_parents = {
            id: candidate
            for id, placement in self.placements.items()
            for candidate in reversed(placement.candidates)
            if candidate.id in new_ids and candidate.confidence >= _MIN_NEW_PARENT_CONFIDENCE
        }
        """The best other entry as each entry's parent, by the child's id."""

    def find_dependent_ids(self, parent_ids: Collection[str]) -> list[str]:
        """Return the entries whose suggestions depend on the decision about one of these."""
        return [id for id, parent in self.new_parents.items() if parent.id in parent_ids]

    def adjust_placement(self, placement: Placement, draft: ReviewDraft) -> Placement:
        """Return `placement` with its new parent, and without the candidates that `draft` lacks."""
        original = self.placements.get(placement.id)
        if original and original.term != placement.term:
            original = None  # The term has been edited.
        # A fixed placement's confidences already allow for a new parent.
        is_fixed = placement is self.fixed_placements.get(placement.id)
        new_parent = self._find_new_parent(original, draft) if not is_fixed else None
        queued_candidates = placement.candidates if is_fixed else [*filter(None, [new_parent])]
        resolver = _CandidateResolver(placement, draft, queued_candidates)

        candidates = resolver.resolve_parents(placement.candidates)
        if original and candidates and not is_fixed:
            candidates = self._limit_confidences(candidates, original, draft)
        for parent in resolver.resolve_parents(filter(None, [new_parent])):
            candidates = _rescale_confidences(candidates, parent)
            placement = replace(placement, further_parents=(), children=())
        movable_children = (
            c
            for c in placement.children
            if c.id and c.id in draft.taxonomy and c.id not in draft.moving_entries
            if not draft.taxonomy[c.id].imported_from
        )
        placement = replace(
            placement,
            candidates=candidates[: self._top_k],
            matches=resolver.resolve_concepts(placement.matches),
            namesakes=resolver.resolve_concepts(placement.namesakes),
            further_parents=resolver.resolve_parents(placement.further_parents),
            children=tuple(movable_children),
        )
        return replace(placement, status=self._compute_status(placement, original, is_fixed))

    def _find_new_parent(self, original: Placement | None, draft: ReviewDraft) -> Candidate | None:
        """Return the entry that the batch suggested as the parent, unless its label was edited."""
        parent = self.new_parents.get(original.id) if original else None
        entry = draft.entries.get(parent.id or "") if parent else None
        return parent if parent and entry and entry.term.label == parent.label else None

    def _limit_confidences(
        self, candidates: tuple[Candidate, ...], original: Placement, draft: ReviewDraft
    ) -> tuple[Candidate, ...]:
        """Keep the first candidate at or below the confidence that the whole batch gave it."""
        first = candidates[0]
        limit = next((c.confidence for c in original.candidates if c.id == first.id), 1.0)
        # The share of a new parent is taken off later, if that parent is still offered.
        if new_parent := self.new_parents.get(original.id):
            limit /= max(1 - new_parent.confidence, 1e-4)
        if first.confidence <= limit or first.id in draft.added_concepts:
            return candidates
        scale = limit / first.confidence
        return tuple(replace(c, confidence=round(c.confidence * scale, 4)) for c in candidates)

    def _compute_status(
        self, placement: Placement, original: Placement | None, is_fixed: bool
    ) -> Status:
        depends_on_confidence = {
            "confident": True,
            # A fixed "review" may stand for a doubt that the confidence does not show.
            "review": not is_fixed,
            "exists": not placement.matches,
            # A term's family can show that it is in the domain.
            "no_fit": original is not None and original.status in ("confident", "review"),
        }
        if not depends_on_confidence.get(placement.status):
            return placement.status
        may_be_confident = self.is_calibrated and not placement.is_possible_duplicate
        return classify_confidence(placement.candidates, may_be_confident)


class _CandidateResolver:
    """Gives saved terms their concept ids, and drops the candidates that a term cannot have.

    Of the queued terms, it keeps only those in `queued_candidates`.
    """

    def __init__(
        self, placement: Placement, draft: ReviewDraft, queued_candidates: Sequence[Candidate]
    ) -> None:
        self._draft, self._label_key = draft, normalize_label(placement.label)
        self._subtree_ids = draft.collect_descendants(placement.id)
        self._queued_ids = {c.id for c in queued_candidates if draft.is_queued(c.id)}

    def resolve_concepts(self, candidates: Iterable[Candidate]) -> tuple[Candidate, ...]:
        ids = self._draft.written_ids
        resolved = (replace(c, id=ids[c.id]) if c.id and c.id in ids else c for c in candidates)
        return tuple(
            c
            for c in resolved
            if c.id is None or c.id in self._draft or c.id in self._queued_ids
            if c.id not in self._subtree_ids
        )

    def resolve_parents(self, candidates: Iterable[Candidate]) -> tuple[Candidate, ...]:
        """A concept with the term's label would look like the term under itself."""
        parents: dict[str | None, Candidate] = {}
        for candidate in self.resolve_concepts(map(self._redirect_synonym, candidates)):
            if earlier := parents.get(candidate.id):
                confidence = min(earlier.confidence + candidate.confidence, 1.0)
                parents[candidate.id] = replace(earlier, confidence=round(confidence, 4))
            elif normalize_label(candidate.label) != self._label_key:
                parents[candidate.id] = candidate
        return tuple(parents.values())

    def _redirect_synonym(self, candidate: Candidate) -> Candidate:
        """Replace a term that is accepted as a synonym with its concept."""
        draft, entry = self._draft, self._draft.entries.get(candidate.id or "")
        if entry is None or entry.action != "synonym":
            return candidate
        for id in draft.resolve_ids([entry.id, *entry.parents]):
            reason = f'the same as "{entry.term.label}"'
            return Candidate(id, draft.get_label(id), (), candidate.confidence, reason)
        return candidate


def _place_batch(placer: Placer, terms: Mapping[str, Term], top_k: int) -> dict[str, Placement]:
    """Place `terms`, which are by entry id, and return the placements under those ids."""
    # The placer gets a term's own id, by which a column of another term may name it as a parent.
    batch = [replace(term, id=term.id or id) for id, term in terms.items()]
    placements = dict(zip(terms, placer.place(batch, top_k) if batch else (), strict=True))
    entry_ids = {p.id: id for id, p in placements.items() if p.id not in placer.taxonomy}

    def rename_candidates(candidates: Sequence[Candidate]) -> tuple[Candidate, ...]:
        return tuple(replace(c, id=entry_ids[c.id]) if c.id in entry_ids else c for c in candidates)

    return {
        id: replace(
            placement,
            id=id,
            term=replace(terms[id], id=id),
            candidates=rename_candidates(placement.candidates),
            matches=rename_candidates(placement.matches),
            further_parents=rename_candidates(placement.further_parents),
        )
        for id, placement in placements.items()
    }


def _ask_llm(placer: Placer, draft: ReviewDraft, top_k: int) -> dict[str, Placement]:
    """Return the placements that `placer`'s LLM gives the unedited entries, by id.

    It is asked about the terms as their file lists them, so that the cache answers a restart.
    """
    entries = (e for e in draft.entries.values() if e.id not in draft.written_ids)
    terms = {entry.id: entry.listed_term for entry in entries if entry.listed_term}
    placements = _place_batch(placer, terms, top_k).items()
    return {id: p for id, p in placements if p.term == replace(draft.entries[id].term, id=id)}


def _rescale_confidences(
    candidates: Sequence[Candidate], parent: Candidate
) -> tuple[Candidate, ...]:
    """Scale down the other candidates, so that `parent` has at least `parent.confidence`."""
    current_confidence = sum(c.confidence for c in candidates if c.id == parent.id)
    if current_confidence >= parent.confidence:
        return tuple(candidates)
    scale = (1 - parent.confidence) / (1 - current_confidence)
    rescaled = (
        replace(c, confidence=round(c.confidence * scale, 4))
        for c in candidates
        if c.id != parent.id
    )
    return tuple(sorted([parent, *rescaled], key=lambda c: -c.confidence))
