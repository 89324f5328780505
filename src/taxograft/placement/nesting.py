"""Nest the terms of a batch as saved models of formats 1 and 2 do, which have no joint networks.

Terms with no likely new parent are unchanged.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from taxograft.methods import Suggestion
from taxograft.placement.joint import find_representatives
from taxograft.placement.results import Candidate, Placement, classify_confidence
from taxograft.taxonomy import Taxonomy

logger = logging.getLogger(__name__)

MAX_NESTED_TERMS = 2000
MIN_NESTING_CONFIDENCE = 0.2


def nest_placements(
    placements: list[Placement],
    taxonomy: Taxonomy,
    rank_within_batch: Callable[[Sequence[int]], Mapping[str, Suggestion]],
    top: int,
    names_only: bool = False,
) -> list[Placement]:
    """Return `placements`, with a new term added as a candidate parent where that is likely.

    `rank_within_batch` takes indices into `placements`, and returns each term's best parent among
    those terms, by term id.
    """
    terms = [replace(p.term, definition="") if names_only else p.term for p in placements]
    representatives = find_representatives(
        placements, terms, taxonomy, lambda p: p.status in ("confident", "review")
    )
    indices = list(dict.fromkeys(representatives.values()))
    if len(indices) > MAX_NESTED_TERMS:
        logger.info("With over %s new terms, none is put under another.", f"{MAX_NESTED_TERMS:,}")
    if not 1 < len(indices) <= MAX_NESTED_TERMS:
        return placements
    new_terms = {placements[index].id: placements[index] for index in indices}
    links = _select_acyclic_links(rank_within_batch(indices), new_terms)

    def build_path(id: str) -> tuple[str, ...]:
        labels = [new_terms[id].label]
        while id in links and _outranks_first_candidate(links[id].confidence, new_terms[id]):
            labels.append(new_terms[id := str(links[id].id)].label)
        return (*new_terms[id].candidates[0].path, *reversed(labels))

    def nest_placement(own_index: int, placement: Placement) -> Placement:
        index = representatives.get(own_index)
        if index is None or not (link := links.get(placements[index].id)):
            return placement
        parent_path, reason = build_path(str(link.id)), f"also a new term; {link.reason}"
        parent = Candidate(link.id, parent_path[-1], parent_path, round(link.confidence, 4), reason)
        is_first = _outranks_first_candidate(link.confidence, placement)
        return _insert_parent(placement, parent, is_first, top)

    return [nest_placement(index, placement) for index, placement in enumerate(placements)]


def _select_acyclic_links(
    links: Mapping[str, Suggestion], new_terms: Mapping[str, Placement]
) -> dict[str, Suggestion]:
    """Select the likely links, strongest first, and skip any that would close a cycle."""

    def compute_sort_key(id: str) -> tuple[bool, float, str]:
        return (
            not _outranks_first_candidate(links[id].confidence, new_terms[id]),
            -links[id].confidence,
            new_terms[id].label,
        )

    selected_links: dict[str, Suggestion] = {}
    likely_ids = (id for id in links if links[id].confidence >= MIN_NESTING_CONFIDENCE)
    for id in sorted(likely_ids, key=compute_sort_key):
        ancestor_id = str(links[id].id)
        while ancestor_id in selected_links:
            ancestor_id = str(selected_links[ancestor_id].id)
        if ancestor_id != id:
            selected_links[id] = links[id]
    return selected_links


def _outranks_first_candidate(probability: float, placement: Placement) -> bool:
    return probability >= (1 - probability) * placement.candidates[0].confidence


def _insert_parent(placement: Placement, parent: Candidate, is_first: bool, top: int) -> Placement:
    rescaled = [
        replace(c, confidence=round(c.confidence * (1 - parent.confidence), 4))
        for c in placement.candidates
    ]
    if not is_first:
        runners_up = sorted([*rescaled[1:], parent], key=lambda c: -c.confidence)
        best = rescaled[0]
        if parent not in runners_up[: top - 1]:
            best = replace(best, reason=f'{best.reason}; or under the new "{parent.label}"')
        return replace(placement, status="review", candidates=(best, *runners_up)[:top])
    status = classify_confidence([parent], is_calibrated=True)
    # Further parents and children depended on the old first candidate, and could close a cycle.
    candidates = (parent, *rescaled)[:top]
    return Placement(placement.id, placement.term, status, candidates, (), placement.namesakes)
