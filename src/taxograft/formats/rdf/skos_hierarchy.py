"""Update transitive links and keep them disjoint from skos:related (SKOS Reference S22 to S27)."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, cached_property

from taxograft.formats.document import UnwritableError, meets_threshold
from taxograft.formats.rdf.graph import SKOS, RdfGraph, Triple
from taxograft.formats.rdf.skos_links import (
    AdjacencySets,
    find_reachable,
    list_direct_predicates,
    list_links,
    list_subproperties,
)
from taxograft.taxonomy import Taxonomy

TRANSITIVE_PREDICATES = (SKOS + "broaderTransitive", SKOS + "narrowerTransitive")


class HierarchyChange:
    """The ancestors of each concept before and after triples are added and removed."""

    def __init__(
        self,
        graph: RdfGraph,
        taxonomy: Taxonomy,
        added: Sequence[Triple],
        removed: Sequence[Triple],
    ) -> None:
        self._graph, self._taxonomy, self._added, self._removed = graph, taxonomy, added, removed
        upward_predicates, downward_predicates = (
            {*predicates, *list_subproperties(graph, SKOS + mapping)}
            for predicates, mapping in zip(
                list_direct_predicates(graph), ("broadMatch", "narrowMatch"), strict=True
            )
        )
        self._direct_links = self._index_graph_links(upward_predicates, downward_predicates)
        self._transitive_links = self._index_graph_links(
            [TRANSITIVE_PREDICATES[0]], [TRANSITIVE_PREDICATES[1]]
        )
        upward_predicates = upward_predicates | {TRANSITIVE_PREDICATES[0]}
        downward_predicates = downward_predicates | {TRANSITIVE_PREDICATES[1]}
        self._added_parents = _index_triple_links(added, upward_predicates, downward_predicates)
        self._removed_parents = _index_triple_links(removed, upward_predicates, downward_predicates)
        self._get_old_ancestors = cache(self._find_old_ancestors)
        self._get_old_parents = cache(self._find_old_parents)

    def check_related_concepts(self) -> None:
        """Raise `UnwritableError` if a concept gains an ancestor that is skos:related to it."""
        predicates = list_subproperties(self._graph, SKOS + "related", SKOS + "relatedMatch")
        related = self._index_graph_links(predicates, predicates)
        for concept_id in sorted(related.keys() & self._affected_ids):
            added_ancestors = self._find_new_ancestors(concept_id) - self._get_old_ancestors(
                concept_id
            )
            for ancestor in sorted(added_ancestors & related[concept_id]):
                edited_id = next(
                    child
                    for child in (concept_id, *sorted(self._find_new_ancestors(concept_id)))
                    for parent in self._added_parents.get(child, ())
                    if ancestor == parent or ancestor in self._find_new_ancestors(parent)
                )
                message = (
                    f"this puts {self._describe_concept(concept_id)} below "
                    f"{self._describe_concept(ancestor)}, but they are skos:related, which SKOS "
                    "forbids in a hierarchy. Remove that link from the file first"
                )
                raise UnwritableError(edited_id, message)

    def update_transitive_links(self) -> tuple[list[Triple], list[Triple]]:
        """Return all triples to add and to remove, including the transitive links."""
        added = [
            triple
            for triple in self._added
            if triple.predicate not in TRANSITIVE_PREDICATES
            or triple.object not in self._graph.get_objects(*triple[:2])
        ]
        removed = [
            triple for triple in self._removed if triple.predicate not in TRANSITIVE_PREDICATES
        ]
        for predicate in TRANSITIVE_PREDICATES:
            is_upward = predicate == TRANSITIVE_PREDICATES[0]
            asserted = self._index_graph_links(
                *([[predicate], []] if is_upward else [[], [predicate]])
            )
            for child, ancestor, is_added in self._diff_links(asserted) if asserted else ():
                subject, node = (child, ancestor) if is_upward else (ancestor, child)
                (added if is_added else removed).append(Triple(subject, predicate, node))
        return list(dict.fromkeys(added)), removed

    def _diff_links(self, asserted: AdjacencySets) -> Iterator[tuple[str, str, bool]]:
        """Yield (child, ancestor, is_added) for the transitive property that `asserted` indexes.

        A file may materialize the property for parents, for indirect ancestors or for both.
        """
        get_parents, children = self._get_old_parents, list(asserted)
        ids_with_grandparents = [
            concept_id
            for concept_id in self._taxonomy
            if any(map(get_parents, get_parents(concept_id)))
        ]
        has_direct = meets_threshold(
            asserted[concept_id] & get_parents(concept_id) for concept_id in children
        )
        indirect_links = [
            asserted[concept_id] - get_parents(concept_id)
            for concept_id in ids_with_grandparents
            if asserted[concept_id]
        ]
        has_indirect = not indirect_links or meets_threshold(indirect_links)
        eligible_ids = filter(get_parents, self._taxonomy) if has_direct else ids_with_grandparents
        is_materialized = meets_threshold(
            asserted[concept_id] for concept_id in eligible_ids
        ) or meets_threshold(asserted[concept_id] for concept_id in ids_with_grandparents)
        known_ancestors = set[str]().union(*asserted.values())
        for concept_id in sorted(self._affected_ids):
            old_parents = get_parents(concept_id)
            old_ancestors = self._get_old_ancestors(concept_id)
            new_parents = self._find_new_parents(concept_id)
            new_ancestors = self._find_new_ancestors(concept_id)
            old_targets, new_targets = set[str](), set[str]()
            if has_direct or asserted[concept_id] & old_parents:
                old_targets, new_targets = old_targets | old_parents, new_targets | new_parents
            if has_indirect or asserted[concept_id] - old_parents:
                old_targets = old_targets | (old_ancestors - old_parents)
                new_targets = new_targets | (new_ancestors - new_parents)
            for ancestor in sorted(asserted[concept_id] & (old_targets - new_targets)):
                yield concept_id, ancestor, False
            is_concept = concept_id in self._taxonomy or concept_id in self._added_parents
            if asserted[concept_id] or (is_materialized and is_concept and not old_targets):
                for ancestor in sorted(new_targets - old_targets - asserted[concept_id]):
                    if ancestor in self._taxonomy or ancestor in known_ancestors:
                        yield concept_id, ancestor, True

    @cached_property
    def _affected_ids(self) -> set[str]:
        """The concepts whose parents change, and their descendants."""
        children: AdjacencySets = defaultdict(set)
        for adjacency in (self._direct_links, self._transitive_links):
            for child, parents in adjacency.items():
                for parent in parents:
                    children[parent].add(child)
        changed_ids = {*self._added_parents, *self._removed_parents}
        return changed_ids | find_reachable(changed_ids, children.__getitem__)

    def _find_old_ancestors(self, concept_id: str) -> set[str]:
        return find_reachable([concept_id], self._list_asserted_ancestors) - {concept_id}

    def _find_new_ancestors(self, concept_id: str) -> set[str]:
        return find_reachable([concept_id], self._find_new_parents) - {concept_id}

    def _list_asserted_ancestors(self, concept_id: str) -> set[str]:
        return {
            *self._direct_links.get(concept_id, ()),
            *self._transitive_links.get(concept_id, ()),
        } - {concept_id}

    def _find_old_parents(self, concept_id: str) -> set[str]:
        """Return the parents before the change, counting non-redundant transitive links."""
        asserted = self._list_asserted_ancestors(concept_id)
        if not (indirect := asserted.difference(self._direct_links.get(concept_id, ()))):
            return asserted
        return asserted - (indirect & set[str]().union(*map(self._get_old_ancestors, asserted)))

    def _find_new_parents(self, concept_id: str) -> set[str]:
        kept = self._get_old_parents(concept_id).difference(
            self._removed_parents.get(concept_id, ())
        )
        return kept.union(self._added_parents.get(concept_id, ()))

    def _index_graph_links(
        self, upward_predicates: Iterable[str], downward_predicates: Iterable[str]
    ) -> AdjacencySets:
        """Map each child to its parents. `downward_predicates` link a parent to its child."""
        adjacency: AdjacencySets = defaultdict(set)
        for child, parent in list_links(self._graph, upward_predicates, downward_predicates):
            adjacency[child].add(parent)
        return adjacency

    def _describe_concept(self, concept_id: str) -> str:
        return (
            f"{self._taxonomy[concept_id].label!r} ({concept_id})"
            if concept_id in self._taxonomy
            else concept_id
        )


def _index_triple_links(
    triples: Iterable[Triple],
    upward_predicates: Collection[str],
    downward_predicates: Collection[str],
) -> dict[str, set[str]]:
    parents: dict[str, set[str]] = {}
    for subject, predicate, node, _ in triples:
        if isinstance(node, str) and predicate in upward_predicates:
            parents.setdefault(subject, set()).add(node)
        elif isinstance(node, str) and predicate in downward_predicates:
            parents.setdefault(node, set()).add(subject)
    return parents
