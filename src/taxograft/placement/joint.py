"""Turn a batch's joint rankings into placements whose first candidates form no cycle."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from types import MappingProxyType
from typing import TypeAlias

from taxograft.methods import Assessment, Suggestion
from taxograft.placement.arborescence import select_acyclic_parents
from taxograft.placement.graft import Graft
from taxograft.placement.results import Candidate, Placement, build_placement
from taxograft.placement.stated_links import StatedLinks
from taxograft.taxonomy import Taxonomy, Term, normalize_label

logger = logging.getLogger(__name__)

Rankings: TypeAlias = dict[str, list[Suggestion]]

# Every term is compared with every other, so the time per term grows with the batch.
MAX_JOINT_TERMS = 50_000
# A less likely new parent is not listed, because it would displace a concept.
MIN_NEW_PARENT_CONFIDENCE = 0.005
# Terms that are linked with this confidence are in the taxonomy's domain, or outside it, together.
_FAMILY_CONFIDENCE = 0.3
# In a batch with a smaller share of such terms, each term's odds of being one fall in proportion.
_REFERENCE_OUT_OF_DOMAIN_SHARE, _MIN_ODDS_FACTOR = 0.3, 1 / 6
_LIKELY_DUPLICATE_PROBABILITY = 0.5
# A parent is crowded if it gets this many terms, and at least half as many as it has children.
MIN_CROWD_SIZE = 10


def find_representatives(
    placements: Sequence[Placement],
    terms: Sequence[Term],
    taxonomy: Taxonomy,
    is_nestable: Callable[[Placement], bool],
    contexts: Mapping[int, tuple[str, ...]] = MappingProxyType({}),
) -> dict[int, int]:
    """Map the index of each term that can be nested to that of its first copy in the batch.

    Copies of a term would split its children's confidence, so the first represents them. Terms
    with different stated ancestors in `contexts` are not copies.
    """
    id_counts = Counter(p.id for p in placements)
    index_by_text: dict[tuple[str, ...], int] = {}
    return {
        index: index_by_text.setdefault(
            (normalize_label(p.label), terms[index].definition, *contexts.get(index, ())), index
        )
        for index, p in enumerate(placements)
        if is_nestable(p) and id_counts[p.id] == 1 and p.id not in taxonomy
    }


def place_jointly(
    results: Sequence[tuple[Placement, Assessment]],
    terms: Sequence[Term],
    taxonomy: Taxonomy,
    rank_batch: Callable[[Sequence[Term], Sequence[Assessment]], list[list[Suggestion]]],
    graft: Graft,
    top: int,
) -> list[Placement]:
    """Return the placements of `results`, revised by ranking their terms as one batch.

    `terms` are the same terms as they were passed to the method.
    """

    def is_nestable(placement: Placement) -> bool:
        """A likely duplicate would take the children of the concept that it duplicates."""
        if placement.status == "exists" and placement.is_aligned:
            return False
        if placement.status == "exists":
            is_likely = placement.matches[0].confidence >= _LIKELY_DUPLICATE_PROBABILITY
            return not is_likely and not taxonomy.named(placement.label)
        return placement.status != "error"

    placements = [placement for placement, _ in results]
    representatives = find_representatives(placements, terms, taxonomy, is_nestable, graft.contexts)
    # Sorting by text makes ties independent of the input order.
    indices = sorted(
        {*representatives.values()},
        key=lambda i: (terms[i].label, terms[i].definition, graft.contexts.get(i, ())),
    )
    if len(indices) > MAX_JOINT_TERMS:
        logger.warning("With over %s new terms, each is placed on its own.", f"{MAX_JOINT_TERMS:,}")
    if not 1 < len(indices) <= MAX_JOINT_TERMS:
        return placements
    new_terms = {placements[i].id: replace(terms[i], id=placements[i].id) for i in indices}
    assessments = {placements[i].id: results[i][1] for i in indices}
    rankings = rank_batch([*new_terms.values()], [*assessments.values()])
    ids = {
        index: placements[representative].id for index, representative in representatives.items()
    }
    links = StatedLinks(graft, ids, {ids[i]: terms[i].label for i in indices})
    rankings_by_id = _remove_cycles(
        {
            ids[i]: links.merge_rankings(i, ranking, results[i][1])
            for i, ranking in zip(indices, rankings, strict=True)
        }
    )
    paths = _build_paths(rankings_by_id, new_terms, taxonomy)
    domain_probabilities = _pool_out_of_domain_probabilities(rankings_by_id, assessments)
    child_counts = Counter(ranking[0].id for ranking in rankings_by_id.values())

    for index, id in ids.items():
        placement = placements[index]
        ranking = rankings_by_id[id][:top]
        parent_id = ranking[0].id
        assessment = replace(
            results[index][1], ranking=ranking, out_of_domain_probability=domain_probabilities[id]
        )
        placement = build_placement(
            taxonomy, placement.id, placement.term, terms[index], assessment, True, paths
        )
        if further_ids := links.get_parent_ids(id)[1:]:
            further_parents = (Candidate(p, paths[p][-1], paths[p], 1.0) for p in further_ids)
            placement = replace(placement, further_parents=tuple(further_parents))
        if parent_id is not None and parent_id in taxonomy and index not in graft.links:
            crowd_size = child_counts[parent_id]
            if crowd_size >= max(MIN_CROWD_SIZE, len(taxonomy.children(parent_id)) / 2):
                placement = placement.with_warning(
                    f"{crowd_size} new terms go here, so a grouping concept may be missing"
                )
        placements[index] = placement
    return _demote_children_of_doubtful_terms(placements, taxonomy)


def _remove_cycles(rankings: Rankings) -> Rankings:
    """Put the best cycle-free choice of parents first, and drop each term's own descendants."""
    rankings = {
        id: [
            s for s in ranking if s.id not in rankings or s.confidence >= MIN_NEW_PARENT_CONFIDENCE
        ]
        for id, ranking in rankings.items()
    }
    parents = select_acyclic_parents(
        {id: {s.id: s.confidence for s in ranking} for id, ranking in rankings.items()}
    )

    def is_descendant(id: str | None, ancestor_id: str) -> bool:
        while id != ancestor_id and id in parents:
            id = parents[id]
        return id == ancestor_id

    return {
        id: sorted(
            (s for s in ranking if not is_descendant(s.id, id)), key=lambda s: s.id != parents[id]
        )
        for id, ranking in rankings.items()
    }


def _build_paths(
    rankings: Rankings, new_terms: Mapping[str, Term], taxonomy: Taxonomy
) -> dict[str, tuple[str, ...]]:
    """Return the labels from a root down to each new term, through the first candidates."""
    paths = {}
    for id in rankings:
        labels, ancestor_id = [new_terms[id].label], rankings[id][0].id
        while ancestor_id is not None and ancestor_id in new_terms:
            labels.append(new_terms[ancestor_id].label)
            ancestor_id = rankings[ancestor_id][0].id
        paths[id] = (*Candidate.from_taxonomy(taxonomy, ancestor_id, 0).path, *reversed(labels))
    return paths


def _pool_out_of_domain_probabilities(
    rankings: Rankings, assessments: Mapping[str, Assessment]
) -> dict[str, float]:
    """Lower each term's probability where its family, or the whole batch, is in the domain."""
    probabilities = {id: a.out_of_domain_probability for id, a in assessments.items()}
    # The smoothing leaves the probabilities of a small batch as they are.
    batch_mean = (sum(probabilities.values()) + 3) / (len(probabilities) + 6)
    odds_factor = min(max(batch_mean / _REFERENCE_OUT_OF_DOMAIN_SHARE, _MIN_ODDS_FACTOR), 1)
    family_links = {
        id: str(first.id)
        for id, (first, *_) in rankings.items()
        if first.id in rankings and first.confidence >= _FAMILY_CONFIDENCE
    }
    families = defaultdict(list)
    for id in rankings:
        head_id = id
        while head_id in family_links:
            head_id = family_links[head_id]
        families[head_id].append(id)
    pooled: dict[str, float] = {}
    for ids in families.values():
        family_mean = fmean(probabilities[id] for id in ids)
        pooled |= {id: min(probabilities[id], family_mean) for id in ids}
    return {id: odds_factor * p / (1 - p + odds_factor * p) for id, p in pooled.items()}


def _demote_children_of_doubtful_terms(
    placements: list[Placement], taxonomy: Taxonomy
) -> list[Placement]:
    """Mark a term for review if its new parent will probably not be added."""
    doubtful_ids = {
        p.id for p in placements if p.status in ("no_fit", "exists") and p.id not in taxonomy
    }
    return [
        replace(p, status="review")
        if p.status == "confident" and p.candidates[0].id in doubtful_ids
        else p
        for p in placements
    ]
