"""Resolve the positions that terms state into a forest, whose nodes are the terms first."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from taxograft.formats.references import NO_PARENT_MARKERS, normalize_reference, split_path
from taxograft.formats.stated_positions import PLACEHOLDERS, StatedPosition, read_stated_positions
from taxograft.placement.ids import SOURCE_ID_COLUMN, get_source_id, has_conflicting_id
from taxograft.taxonomy import Concept, Taxonomy, Term, normalize_label
from taxograft.taxonomy.labels import compute_label_key

# Only the last segments of a longer path are read, which bounds the work for each term.
MAX_PATH_LENGTH = 32
_MAX_SEGMENT_LENGTH = 200
# A code such as "4711", "c12", "GO:0005" or "#REF!", which has no meaning for the encoder.
_CODE = re.compile(r"[\W\d_]*|[^\W\d]{0,1}[\W_]*\d[\W\d_]*|\S*[:_/#-]\S*\d{2}\S*|#\S+[!?]")


@dataclass
class Hierarchy:
    """The nodes are the terms of a batch, followed by the other ancestors that they name."""

    terms: list[Term]
    """The term of each node."""
    parents: list[tuple[int, ...]] = field(default_factory=list)
    """The parent nodes of each node, without cycles."""
    concept_ids: dict[int, str] = field(default_factory=dict)
    """By node, the concept of the taxonomy that a reference names by its id or its path."""


def resolve_hierarchy(
    terms: Sequence[Term], taxonomy: Taxonomy, is_complete: bool = True
) -> Hierarchy:
    """Return the hierarchy that the parent, path or tier columns of `terms` state.

    A reference names another term, or else a concept of `taxonomy`, or else a node of its own.
    `is_complete` is false if `terms` are only part of their list.
    """
    resolver = _HierarchyResolver(terms, taxonomy, is_complete)
    hierarchy = resolver.hierarchy
    # A `Taxonomy` drops the edges that close a cycle.
    graph = Taxonomy(
        Concept(str(node), term.label, tuple(map(str, resolver.parents[node])))
        for node, term in enumerate(hierarchy.terms)
    )
    hierarchy.parents = [tuple(map(int, graph[str(n)].parents)) for n in range(len(graph))]
    return hierarchy


class _HierarchyResolver:
    def __init__(self, terms: Sequence[Term], taxonomy: Taxonomy, is_complete: bool) -> None:
        self.hierarchy, self._taxonomy = Hierarchy(list(terms)), taxonomy
        self.parents: dict[int, list[int]] = defaultdict(list)
        self._node_by_id: dict[str, int] = {}
        self._node_by_path: dict[tuple[str, ...], int] = {}
        self._node_by_concept: dict[str, int] = {}
        # If the terms have their own numbering, an unknown id does not name a concept either.
        self._has_foreign_ids = any(
            term.extra.get(SOURCE_ID_COLUMN)
            or has_conflicting_id(term, taxonomy)
            or (not is_complete and get_source_id(term))
            for term in terms
        )
        self._node_by_label: dict[str, int] = {}
        positions = read_stated_positions(terms)
        nodes = [node for node, term in enumerate(terms) if not term.error]
        for node in reversed(nodes):
            self._node_by_id[str(terms[node].id)] = node
            self._node_by_label[compute_label_key(terms[node].label)] = node
        self._node_by_id |= {get_source_id(terms[node]): node for node in reversed(nodes)}
        self._node_by_id.pop("", None)
        self._node_by_normalized_id = {
            normalize_reference(id): node for id, node in self._node_by_id.items()
        }
        paths = {node: self._get_parent_path(node, positions[node]) for node in nodes}
        for node in reversed(nodes):
            self._node_by_path[_compute_path_key([*paths[node], terms[node].label])] = node
        for node in nodes:
            parents = self._resolve_position(node, positions[node], paths[node])
            self.parents[node] = [p for p in dict.fromkeys(parents) if p not in (None, node)]
            # Of several terms with one label, a reference names the nearest one above it.
            self._node_by_label[compute_label_key(terms[node].label)] = node

    def _resolve_position(
        self, node: int, position: StatedPosition, path: list[str]
    ) -> list[int | None]:
        """Return the parents from the first column that names any."""
        references, labels = position.parents, position.parent_labels
        if position.path and not labels and len(references) == 1:
            labels = tuple(path[-1:])
        parents = [self._resolve_reference(reference, node, labels) for reference in references]
        if position.path and all(parent is None for parent in parents):
            parents = [self._resolve_path(path)]
        if all(parent is None for parent in parents):
            parents = [self._resolve_reference(text, node, ()) for text in position.parent_labels]
        return parents

    def _get_parent_path(self, node: int, position: StatedPosition) -> list[str]:
        """Return the labels of the ancestors of `node`, as far as a path states them."""
        terms, segments = self.hierarchy.terms, list(position.path)
        if not segments and position.parents:
            segments = split_path(position.parents[0])
        elif segments and (
            segments[-1] == get_source_id(terms[node])
            or compute_label_key(segments[-1]) == compute_label_key(terms[node].label)
        ):
            segments.pop()
        return [
            terms[self._node_by_id[segment]].label if segment in self._node_by_id else segment
            for depth, segment in enumerate(segments[-MAX_PATH_LENGTH:])
            if segment and compute_label_key(segment) not in NO_PARENT_MARKERS
            if depth or not self._is_placeholder(segment)
        ]

    def _is_placeholder(self, name: str) -> bool:
        is_term = compute_label_key(name) in self._node_by_label
        return normalize_label(name) in PLACEHOLDERS and not (is_term or self._taxonomy.named(name))

    def _resolve_reference(self, reference: str, child: int, labels: Sequence[str]) -> int | None:
        """`labels` has the parents' labels, if another column states them."""
        for node in (
            self._node_by_id.get(reference),
            self._node_by_label.get(compute_label_key(reference)),
            self._node_by_normalized_id.get(normalize_reference(reference)),
        ):
            if node is not None:
                return None if node == child else node
        # A reference may have both an id and a label, as in "GO:0005 ! cell" or "cell (GO:0005)".
        codes = [word.strip("()[],;") for word in reference.split() if re.search(r"\D:\d", word)]
        for id in (reference, reference.removesuffix(".0"), *codes):
            if id in self._taxonomy and id != self._taxonomy[id].label:
                # A CURIE or an IRI is global, but a code may be from the terms' own numbering.
                is_named = any(id in self._taxonomy.named(label) for label in labels)
                if ":" in id or is_named or not (labels or self._has_foreign_ids):
                    return self._get_concept_node(id)
        if self._is_placeholder(reference):
            return None
        return self._resolve_path(split_path(reference)[-MAX_PATH_LENGTH:])

    def _resolve_path(self, labels: Iterable[str]) -> int | None:
        """Return the node at the end of a path, after adding a node for each unknown prefix."""
        node, prefix = None, list[str]()
        for label in labels:
            prefix.append(label)
            if (key := _compute_path_key(prefix)) not in self._node_by_path:
                if id := self._find_concept_by_path(key):
                    self._node_by_path[key] = self._get_concept_node(id)
                elif _CODE.fullmatch(label):
                    continue
                else:
                    # The encoder rejects a lone surrogate.
                    text = label[:_MAX_SEGMENT_LENGTH].encode(errors="replace").decode()
                    self._node_by_path[key] = self._add_node(Term(text))
                    self.parents[self._node_by_path[key]] = [] if node is None else [node]
            node = self._node_by_path[key]
        return node

    def _find_concept_by_path(self, key: tuple[str, ...]) -> str | None:
        """A single label is not enough, since it may be a homonym."""
        ids = [
            id
            for id in (self._taxonomy.named(key[-1]) if key[1:] else ())
            if _compute_path_key(self._taxonomy.get_label_path(id)[-len(key) :]) == key
        ]
        return ids[0] if len(ids) == 1 else None

    def _get_concept_node(self, id: str) -> int:
        if id not in self._node_by_concept:
            self._node_by_concept[id] = node = self._add_node(Term(self._taxonomy[id].label))
            self.hierarchy.concept_ids[node] = id
        return self._node_by_concept[id]

    def _add_node(self, term: Term) -> int:
        self.hierarchy.terms.append(term)
        return len(self.hierarchy.terms) - 1


def _compute_path_key(labels: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(compute_label_key, labels))
