"""The taxonomy: an immutable acyclic graph of live concepts."""

import hashlib
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, ValuesView
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from operator import attrgetter
from typing import TypeAlias

from taxograft.taxonomy.concepts import Concept, Edge, Problem
from taxograft.taxonomy.labels import compute_label_key
from taxograft.taxonomy.repair import repair_graph

# Increment this when a reader's result for an unchanged file changes, and have that reader pass
# `earlier_readings`, so that saved models can still rebuild the taxonomy they were trained on.
READER_VERSION = 3
# The key of an earlier reading without the options that the current reader needs for the file.
READING_WITHOUT_OVERRIDES = 0

EarlierReadings: TypeAlias = Mapping[int, Callable[[], "Taxonomy"]]
"""Maps a reader version to a function that builds the taxonomy as that version read it.

An entry also covers the earlier versions, down to the previous key.
"""

_MAX_CACHED_PATHS = 1 << 16


class Taxonomy(Mapping[str, Concept]):
    """An immutable mapping from id to live concept, in file order.

    It may have any number of roots, and a concept any number of parents. Invalid edges (cycles,
    self-loops, and retired or unknown parents) are dropped. Methods that take an `id` raise
    `KeyError` if no live concept has it.

    Args:
        concepts: The live and retired concepts. Those that share an id are merged.
        problems: Problems that the reader has already found.
        earlier_readings: What earlier reader versions read from the same file, for saved models.

    Attributes:
        retired: The retired concepts, by id.
        outside_parents: The stated parents that are not concepts, by the id of their child.
        problems: The reader's problems, and one for each dropped edge.
    """

    origin: object = None
    """What `load` read, if that was Python data rather than a file. `apply` revises it."""

    def __init__(
        self,
        concepts: Iterable[Concept],
        problems: Iterable[Problem] = (),
        *,
        earlier_readings: EarlierReadings | None = None,
    ) -> None:
        self._earlier_readings = earlier_readings or {}
        self._concepts, self.retired, self.outside_parents, graph_problems = repair_graph(concepts)
        self.problems = (*problems, *graph_problems)
        self._depth_ranges: dict[tuple[str, ...], tuple[int, int]] = {(): (0, 0)}
        self._label_paths: dict[str, tuple[str, ...]] = {}

    def __getitem__(self, id: str) -> Concept:
        return self._concepts[id]

    def __iter__(self) -> Iterator[str]:
        return iter(self._concepts)

    def __len__(self) -> int:
        return len(self._concepts)

    def __contains__(self, id: object) -> bool:
        return id in self._concepts

    def values(self) -> ValuesView[Concept]:
        return self._concepts.values()

    def __repr__(self) -> str:
        return f"<Taxonomy: {len(self)} concepts, {self.edge_count} edges, {len(self.roots)} roots>"

    def _repr_html_(self) -> str:
        from taxograft.taxonomy.display import render_taxonomy

        return render_taxonomy(self)

    @cached_property
    def roots(self) -> tuple[str, ...]:
        """The ids of the concepts that have no parent."""
        return tuple(c.id for c in self._concepts.values() if not c.parents)

    @cached_property
    def edge_count(self) -> int:
        """The number of child-to-parent edges."""
        return sum(len(c.parents) for c in self._concepts.values())

    @cached_property
    def is_multilingual(self) -> bool:
        """Whether any concept has translations."""
        return any(concept.translations for concept in self._concepts.values())

    @cached_property
    def sorted_concepts(self) -> tuple[Concept, ...]:
        """The concepts sorted by label, definition and id, so that file order affects no result.

        Saved models refer to concepts by their index in this order, so it must not change.
        """
        return tuple(sorted(self._concepts.values(), key=attrgetter("label", "definition", "id")))

    @cached_property
    def index_by_id(self) -> Mapping[str, int]:
        """Each concept's index in `sorted_concepts`, by id."""
        return {concept.id: i for i, concept in enumerate(self.sorted_concepts)}

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that a method can learn from. Saved models store it."""
        digest = hashlib.sha256()
        for concept in self.sorted_concepts:
            fields = (
                concept.id,
                concept.label,
                concept.definition,
                *concept.parents,
                "",
                *concept.synonyms,
                "\x1e",
            )
            digest.update("\x1f".join(fields).encode("utf-8", "surrogatepass"))
        return digest.hexdigest()

    def with_earlier_readings(self, earlier_readings: EarlierReadings) -> "Taxonomy":
        taxonomy = copy(self)
        taxonomy._earlier_readings = earlier_readings
        return taxonomy

    def with_problems(self, problems: Iterable[Problem]) -> "Taxonomy":
        """Return a copy that lists `problems` instead of its own."""
        taxonomy = copy(self)
        taxonomy.problems = tuple(problems)
        return taxonomy

    def list_stated_parents(self, id: str) -> tuple[str, ...]:
        """Return the concept's parents, including those outside the taxonomy."""
        return (*self._concepts[id].parents, *self.outside_parents.get(id, ()))

    def get_reading(self, reader_version: int) -> "Taxonomy":
        """Return the taxonomy that `reader_version` reads from the same file."""
        versions = [version for version in self._earlier_readings if version >= reader_version]
        return self._earlier_readings[min(versions)]() if versions else self

    def counts(self) -> dict[str, int]:
        """Return the statistics that `info` prints. All but `retired` count live concepts."""
        concepts = self._concepts.values()
        imported_count = sum(bool(c.imported_from) for c in concepts)
        return {
            "concepts": len(self),
            "edges": self.edge_count,
            "roots": len(self.roots),
            "leaves": len(self) - len({parent for c in concepts for parent in c.parents}),
            "depth": max(map(self.get_max_depth, self), default=0),
            "several_parents": sum(len(c.parents) > 1 for c in concepts),
            "with_definition": sum(bool(c.definition) for c in concepts),
            "with_synonyms": sum(bool(c.synonyms) for c in concepts),
            "retired": len(self.retired),
            **({"imported": imported_count} if imported_count else {}),
        }

    def children(self, id: str) -> Sequence[str]:
        """Return the ids of the concept's children, which is empty for a leaf or unknown id."""
        return self._children.get(id, ())

    def named(self, name: str) -> Sequence[str]:
        """Return the ids with this name in any language, ignoring case and HTML escaping."""
        return self._ids_by_name.get(compute_label_key(name), ())

    def depth(self, id: str) -> int:
        """Return the number of edges on the shortest path to a root."""
        return self._compute_depth_range(id)[0]

    def get_max_depth(self, id: str) -> int:
        """Return the number of edges on the longest path to a root."""
        return self._compute_depth_range(id)[1]

    def path(self, id: str) -> tuple[str, ...]:
        """Return the ids from a root down to the concept, along the longest path."""
        path = [id]
        while parents := self._concepts[path[-1]].parents:
            path.append(min(parents, key=self._get_specificity_key) if parents[1:] else parents[0])
        return tuple(reversed(path))

    def get_label_path(self, id: str) -> tuple[str, ...]:
        """Return the labels along `path`. They are cached, since a few parents recur often."""
        if (labels := self._label_paths.get(id)) is None:
            if len(self._label_paths) >= _MAX_CACHED_PATHS:
                self._label_paths.clear()
            labels = tuple([self._concepts[path_id].label for path_id in self.path(id)])
            self._label_paths[id] = labels
        return labels

    def paths(self, id: str) -> Iterator[tuple[str, ...]]:
        """Yield every path of ids from a root down to the concept. There can be millions."""
        stack: list[tuple[str, ...]] = [(id,)]
        while stack:
            path = stack.pop()
            parents = sorted(self._concepts[path[0]].parents, key=lambda p: self._concepts[p].label)
            stack += [(parent, *path) for parent in parents]
            if not parents:
                yield path

    def list_edges(self) -> list[Edge]:
        return [Edge(c.id, parent) for c in self.sorted_concepts for parent in c.parents]

    def ancestors(self, id: str) -> dict[str, int]:
        """Map the concept and each of its ancestors to its shortest distance in edges."""
        return compute_ancestor_distances([id], self._concepts.__getitem__)

    def descendants(self, ids: Iterable[str]) -> set[str]:
        """Return `ids` and the ids of all their descendants."""
        visited = {ids} if isinstance(ids, str) else set(ids)
        stack = list(visited)
        while stack:
            unvisited = [child for child in self.children(stack.pop()) if child not in visited]
            visited.update(unvisited)
            stack.extend(unvisited)
        return visited

    def without(self, ids: Collection[str]) -> "Taxonomy":
        """Return a copy without these concepts and their descendants."""
        removed_ids = self.descendants(ids)
        remaining = (c for c in self._concepts.values() if c.id not in removed_ids)
        return Taxonomy(
            remaining,
            earlier_readings=self._map_readings(partial(Taxonomy.without, ids=removed_ids)),
        )

    def extract_branch(self, id: str) -> "Taxonomy":
        """Return the concept and its descendants, without the edges that leave them."""
        branch_ids = self.descendants([id])
        concepts = (c for c in self._concepts.values() if c.id in branch_ids)
        pruned = (
            replace(c, parents=tuple(p for p in c.parents if p in branch_ids)) for c in concepts
        )
        problems = (problem for problem in self.problems if problem.id in branch_ids)
        readings = self._map_readings(partial(Taxonomy.extract_branch, id=id))
        return Taxonomy([*pruned, *self.retired.values()], problems, earlier_readings=readings)

    def extract_subgraph(self, edges: Iterable[Edge]) -> "Taxonomy":
        """Return the subgraph of `edges` and all edges above their parents."""
        parents: dict[str, set[str]] = {}
        for child, parent, _ in edges:
            parents.setdefault(child, set()).add(parent)
        parent_ids = set().union(*parents.values())
        for id in {ancestor for parent in parent_ids for ancestor in self.ancestors(parent)}:
            parents.setdefault(id, set()).update(self._concepts[id].parents)
        concepts = (c for c in self._concepts.values() if c.id in parents)
        return Taxonomy(replace(c, parents=tuple(sorted(parents[c.id]))) for c in concepts)

    def strip_definitions(self) -> "Taxonomy":
        concepts = [*self._concepts.values(), *self.retired.values()]
        return Taxonomy(
            (replace(c, definition="") for c in concepts),
            self.problems,
            earlier_readings=self._map_readings(Taxonomy.strip_definitions),
        )

    def _map_readings(self, transform: Callable[["Taxonomy"], "Taxonomy"]) -> EarlierReadings:
        """Wrap each earlier reading in `transform`. Unlike closures, partials are picklable."""
        readings = self._earlier_readings.items()
        return {version: partial(_apply_transform, transform, build) for version, build in readings}

    def _get_specificity_key(self, id: str) -> tuple[int, str]:
        return -self.get_max_depth(id), self._concepts[id].label

    @cached_property
    def _children(self) -> dict[str, list[str]]:
        children: dict[str, list[str]] = {}
        for concept in self._concepts.values():
            for parent in concept.parents:
                children.setdefault(parent, []).append(concept.id)
        return children

    @cached_property
    def _ids_by_name(self) -> dict[str, list[str]]:
        ids_by_name: dict[str, list[str]] = {}
        for concept in self._concepts.values():
            for name in concept.names:
                ids = ids_by_name.setdefault(compute_label_key(name), [concept.id])
                if ids[-1] != concept.id:
                    ids.append(concept.id)
        return ids_by_name

    def _compute_depth_range(self, id: str) -> tuple[int, int]:
        """Return the minimum and maximum depth. Siblings share one cache entry."""
        cache, parent_ids = self._depth_ranges, self._concepts[id].parents
        stack = [parent_ids]
        while parent_ids not in cache:
            grandparent_ids = [self._concepts[parent].parents for parent in stack[-1]]
            if uncached := [parents for parents in grandparent_ids if parents not in cache]:
                stack += uncached
            else:
                min_depths, max_depths = zip(*map(cache.__getitem__, grandparent_ids), strict=True)
                cache[stack.pop()] = min(min_depths) + 1, max(max_depths) + 1
        return cache[parent_ids]


def _apply_transform(
    transform: Callable[[Taxonomy], Taxonomy], build: Callable[[], Taxonomy]
) -> Taxonomy:
    return transform(build())


def compute_ancestor_distances(
    ids: Iterable[str], get_concept: Callable[[str], Concept]
) -> dict[str, int]:
    """Map `ids` and all their ancestors to the shortest distance from one of `ids`."""
    distances = dict.fromkeys(ids, 0)
    queue = deque(distances)
    while queue:
        child = queue.popleft()
        for parent in get_concept(child).parents:
            if parent not in distances:
                distances[parent] = distances[child] + 1
                queue.append(parent)
    return distances
