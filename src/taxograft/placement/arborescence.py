"""Choose one parent for each term, so that there is no cycle and the total weight is highest."""

from collections.abc import Hashable, Mapping
from typing import Generic, NamedTuple, TypeVar

Key = TypeVar("Key", bound=Hashable)


class _Link(NamedTuple, Generic[Key]):
    weight: float
    child: Key
    parent: Key | None


def select_acyclic_parents(
    weights: Mapping[Key, Mapping[Key | None, float]],
) -> dict[Key, Key | None]:
    """Return each term's parent in the maximum spanning arborescence (Chu-Liu/Edmonds).

    `weights[term][parent]` is the weight of a link. Every term needs a parent that is not a key of
    `weights`, which counts as the root. Ties are resolved by the order of `weights`.
    """
    # A group is a term or a contracted cycle of groups, and is identified by its index.
    group_by_term = {term: group for group, term in enumerate(weights)}
    links = [[_Link(w, term, parent) for parent, w in weights[term].items()] for term in weights]
    enclosing_group: dict[int, int] = {}
    best_links: dict[int, _Link[Key]] = {}

    def list_groups(term: Key | None) -> list[int]:
        """Return the groups that contain `term`, innermost first. The root's is -1."""
        groups = [group_by_term.get(term, -1) if term is not None else -1]
        while groups[-1] in enclosing_group:
            groups.append(enclosing_group[groups[-1]])
        return groups

    rooted_groups = {-1}
    for term in weights:
        path, group = dict[int, None](), list_groups(term)[-1]
        while group not in rooted_groups:
            if group in path:
                cycle = [path.popitem()[0]]
                while cycle[-1] != group:
                    cycle.append(path.popitem()[0])
                group = len(links)
                enclosing_group.update(dict.fromkeys(cycle, group))
                # A link that leaves the cycle replaces one of its links, whose weight is lost.
                links.append(
                    [
                        link._replace(weight=link.weight - best_links[member].weight)
                        for member in cycle
                        for link in links[member]
                        if list_groups(link.parent)[-1] != group
                    ]
                )
            path[group] = None
            best_links[group] = max(links[group], key=lambda link: link.weight)
            group = list_groups(best_links[group].parent)[-1]
        rooted_groups.update(path)

    parents, replaced_groups = {}, set[int]()
    for group in reversed(range(len(links))):
        if group not in replaced_groups:
            link = best_links[group]
            parents[link.child] = link.parent
            replaced_groups.update(list_groups(link.child))
    return parents
