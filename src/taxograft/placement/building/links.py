"""Choose each entry's parent from its ranking, keeping the links that the user stated."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from taxograft.placement.arborescence import select_acyclic_parents
from taxograft.placement.building.entries import Entry, build_taxonomy
from taxograft.placement.llm.link_graph import LinkGraph
from taxograft.taxonomy import Taxonomy

Rankings: TypeAlias = Mapping[str, Mapping[str | None, float]]
"""By id, the probability of each candidate parent, best first. None is the top level."""

# A term with no likelier parent stays at the top level.
MIN_LINK_CONFIDENCE = 0.2


def link_entries(entries: Sequence[Entry], rankings: Rankings, root_id: str | None) -> list[Entry]:
    """Return copies of `entries` with parents and confidences, each after its first parent.

    An entry that already has parents keeps them, and `root_id` becomes the only root.
    """
    weights: dict[str, dict[str | None, float]] = {}
    stated = build_taxonomy(entries)
    for concept in stated.sorted_concepts:
        if concept.parents or concept.id == root_id:
            continue
        ranking = dict(rankings[concept.id])
        # With a root, the top level and the root are the same answer.
        ranking[None] = ranking.get(None, 0) + (ranking.pop(root_id, 0) if root_id else 0)
        weights[concept.id] = ranking
    parents = _select_parents(weights, stated)
    return sort_entries(
        [
            replace(
                e,
                parents=tuple(filter(None, [parents[e.id] or root_id])),
                confidence=round(weights[e.id][parents[e.id]], 3),
            )
            if e.id in weights
            else e
            for e in entries
        ]
    )


def _select_parents(
    weights: Mapping[str, Mapping[str | None, float]], stated: Taxonomy
) -> dict[str, str | None]:
    """Return the likeliest parents of the roots of `stated` that close no cycle with its links."""
    links = {
        id: {None: max(ranking[None], MIN_LINK_CONFIDENCE)}
        | {parent: p for parent, p in ranking.items() if parent and p > MIN_LINK_CONFIDENCE}
        for id, ranking in weights.items()
    }
    # This weight exceeds the sum of all others, so no stated link is given up to break a cycle.
    stated_weight = 2.0 * len(stated)
    for concept in stated.sorted_concepts:
        if concept.parents:
            links[concept.id] = {concept.parents[0]: stated_weight, None: 0}
    parents = select_acyclic_parents(links)
    if any(concept.parents[1:] for concept in stated.values()):
        # The arborescence knows only first parents, so a further one can still close a cycle.
        graph = LinkGraph(stated)
        for id in sorted(weights, key=lambda id: -links[id][parents[id]]):
            if graph.is_below(parents[id], id):
                parents[id] = None
            graph.added_parents[id].append(parents[id])
    return parents


def sort_entries(entries: Sequence[Entry]) -> list[Entry]:
    """Return the entries depth first, below their first parents, with siblings in label order."""
    children: dict[tuple[str, ...], list[Entry]] = defaultdict(list)
    for entry in sorted(entries, key=lambda e: (e.label.casefold(), e.definition), reverse=True):
        children[entry.parents[:1]].append(entry)
    ordered, stack = [], children[()]
    while stack:
        ordered.append(entry := stack.pop())
        stack += children[entry.id,]
    return ordered
