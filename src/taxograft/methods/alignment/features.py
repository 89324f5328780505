"""The features of a node's hypotheses: from the ranker, the texts and the neighbours' beliefs."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache
from math import log, log1p
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from taxograft.methods.alignment.evidence import NodeEvidence, RoundEvidence, get_parent_ids
from taxograft.methods.alignment.problem import (
    CONTEXT_DEPTH,
    RANKING_LENGTH,
    AlignmentProblem,
    Hypothesis,
    list_ancestors,
)
from taxograft.methods.alignment.vectors import AlignmentVectors, normalize_vectors
from taxograft.methods.arrays import FloatArray
from taxograft.methods.ranker.columns import Features
from taxograft.methods.ranker.lexical.tokenization import hash_content_stems
from taxograft.taxonomy import Taxonomy

_NO_EVIDENCE = NodeEvidence()
_MIN_LOGGED_PROBABILITY = 1e-3
_MIN_PARAPHRASE_SIMILARITY = 0.65
# The (node vector, concept vector) pairs whose similarity is a feature.
_COMPARISONS = [
    *(("name", "name"), ("text", "text"), ("qualified", "name"), ("qualified", "path")),
    *(("name", "ancestors"), ("parent", "parent"), ("ancestors", "ancestors")),
    *(("ancestors", "name"), ("siblings", "name"), ("siblings", "ancestors"), ("children", "path")),
]
_NEIGHBOUR_FEATURES = [
    *("at or below concept", "under concept", "duplicates concept"),
    *("same parent", "duplicates parent"),
    *(f"below ancestor {level}" for level in range(CONTEXT_DEPTH)),
    "shared path",
]

Columns = Iterator[tuple[str, ArrayLike]]


class _Position(NamedTuple):
    """Where a hypothesis puts a node."""

    duplicate_id: str | None
    parent_ids: Sequence[str | None]
    path: Sequence[str | None]
    """The ancestors, nearest first, padded with None to at least `CONTEXT_DEPTH`."""
    depth: int


class FeatureExtractor:
    def __init__(
        self, problem: AlignmentProblem, taxonomy: Taxonomy, vectors: AlignmentVectors
    ) -> None:
        self._problem, self._taxonomy, self._vectors = problem, taxonomy, vectors
        self._get_position = cache(self._compute_position)
        self._compare_words = cache(self._compute_word_features)

    def load_vectors(self, hypotheses: Sequence[Sequence[Hypothesis]]) -> None:
        distinct_hypotheses = {h for node_hypotheses in hypotheses for h in node_hypotheses}
        self._vectors.load_concepts(
            id
            for hypothesis in distinct_hypotheses
            for id in (hypothesis.id, *self._get_position(hypothesis).path[:CONTEXT_DEPTH])
        )

    def extract_features(
        self, index: int, hypotheses: Sequence[Hypothesis], evidence: RoundEvidence
    ) -> Features:
        """Return values of shape (hypotheses, features), after `load_vectors` has read theirs."""
        positions = list(map(self._get_position, hypotheses))
        word_features = [self._compare_words(index, hypothesis.id) for hypothesis in hypotheses]
        columns = [
            *self._describe_node(index, evidence),
            *self._describe_rankings(index, hypotheses, positions),
            *self._describe_similarities(index, hypotheses, positions),
            *self._describe_neighbours(index, positions, evidence),
            *((name, [row[name] for row in word_features]) for name in word_features[0]),
            ("previous", [evidence.beliefs[index].get(h, 0) for h in hypotheses]),
        ]
        # Shared words make the vectors of siblings similar, so similarity without them means more.
        named = dict(columns)
        excess = np.maximum(np.subtract(named["name~name"], _MIN_PARAPHRASE_SIMILARITY), 0)
        is_reworded = np.logical_and(named["is duplicate"], np.equal(named["words in concept"], 0))
        columns.append(("paraphrase", 4 * excess * is_reworded))
        values = np.empty((len(hypotheses), len(columns)), np.float32)
        for column, (_, column_values) in enumerate(columns):
            values[:, column] = column_values
        return Features(tuple(name for name, _ in columns), values)

    def _compute_position(self, hypothesis: Hypothesis) -> _Position:
        id, is_duplicate = hypothesis
        path = () if id is None else self._taxonomy.path(id)[::-1][is_duplicate:]
        return _Position(
            id if is_duplicate else None,
            get_parent_ids(self._taxonomy, hypothesis),
            [*path, *[None] * (CONTEXT_DEPTH - len(path))],
            len(path),
        )

    def _describe_node(self, index: int, evidence: RoundEvidence) -> Columns:
        nodes, own = self._problem.nodes, evidence.nodes[index]
        node, group = nodes[index], evidence.groups[nodes[index].group]
        parent = _NO_EVIDENCE if node.parent is None else evidence.nodes[node.parent]
        family = own if node.parent is None else evidence.children[node.parent]
        children = evidence.children[index]
        yield "source depth", len(list_ancestors(nodes, index))
        yield "known parent", node.parent is not None and bool(nodes[node.parent].concept_id)
        yield "word count", min(len(hash_content_stems(node.term.label)), 4)
        yield "has definition", bool(node.term.definition)
        yield "out of domain", self._problem.assessments[index].out_of_domain_probability
        yield "taxonomy size", log(min(len(self._taxonomy), 3000))
        yield "parent/duplicate", parent.duplicate_sum
        yield "children/count", log1p(min(children.count, 30))
        yield "children/duplicate", children.duplicate_sum / (children.count + 0.5)
        for name, others in [("siblings", family), ("group", group)]:
            yield f"{name}/count", log(min(max(others.count, 1), 30))
            yield f"{name}/duplicate", (others.duplicate_sum - own.duplicate_sum) / others.count

    def _describe_rankings(
        self, index: int, hypotheses: Sequence[Hypothesis], positions: Sequence[_Position]
    ) -> Columns:
        yield "is duplicate", [h.is_duplicate for h in hypotheses]
        yield "is top level", [not p.depth for p in positions]
        yield "child count", [log1p(len(self._taxonomy.children(h.id or ""))) for h in hypotheses]
        for name, assessment in [
            ("own", self._problem.assessments[index]),
            ("qualified", self._problem.qualified_assessments[index]),
        ]:
            ranking = {s.id: s.confidence for s in assessment.ranking[:RANKING_LENGTH]}
            duplicates: Mapping[str, float] = assessment.duplicate_probabilities
            probabilities = {
                "concept": [ranking.get(h.id, 0) for h in hypotheses],
                "parent": [sum([ranking.get(id, 0) for id in p.parent_ids]) for p in positions],
                "duplicate": [duplicates.get(h.id or "", 0) for h in hypotheses],
            }
            for relation, values in probabilities.items():
                yield f"{name}/{relation}", np.log(np.add(values, _MIN_LOGGED_PROBABILITY))

    def _describe_similarities(
        self, index: int, hypotheses: Sequence[Hypothesis], positions: Sequence[_Position]
    ) -> Columns:
        node_vectors = self._vectors.get_node_vectors(index)
        names, texts = self._vectors.get_concept_vectors([h.id for h in hypotheses])
        path_ids = [id for position in positions for id in position.path[:CONTEXT_DEPTH]]
        paths = self._vectors.get_concept_vectors(path_ids)[0].reshape(
            len(names), CONTEXT_DEPTH, -1
        )
        ancestors = normalize_vectors(paths.sum(axis=1))
        concept_vectors = {"name": names, "text": texts, "parent": paths[:, 0]}
        concept_vectors |= {"ancestors": ancestors, "path": normalize_vectors(names + ancestors)}
        for node_key, concept_key in _COMPARISONS:
            # Unlike a BLAS product, this gives each hypothesis a result independent of the others.
            values = np.einsum("hd,d->h", concept_vectors[concept_key], node_vectors[node_key])
            yield f"{node_key}~{concept_key}", values
            yield f"{node_key}~{concept_key}/margin", values - values.max()
        for key in ("ancestors", "siblings"):
            yield f"name~own {key}", node_vectors["name"] @ node_vectors[key]

    def _describe_neighbours(
        self, index: int, positions: Sequence[_Position], evidence: RoundEvidence
    ) -> Columns:
        node, own = self._problem.nodes[index], evidence.nodes[index]
        ancestors = [evidence.nodes[i] for i in list_ancestors(self._problem.nodes, index)]
        parent, grandparent, *_ = *ancestors, _NO_EVIDENCE, _NO_EVIDENCE
        family = own if node.parent is None else evidence.children[node.parent]
        children, group = evidence.children[index], evidence.groups[node.group]

        def sum_direct(masses: Mapping[str | None, float]) -> list[float]:
            return [sum([masses.get(id, 0) for id in p.parent_ids]) for p in positions]

        def get_own(masses: Mapping[str | None, float]) -> list[float]:
            return [masses.get(p.duplicate_id, 0) if p.duplicate_id else 0 for p in positions]

        def summarize_neighbour(neighbour: NodeEvidence) -> FloatArray:
            if not neighbour.count:
                return np.zeros((len(_NEIGHBOUR_FEATURES), len(positions)))
            masses = neighbour.ancestors
            along_paths = [[masses.get(id, 0) for id in p.path] for p in positions]
            return np.array(
                [
                    get_own(masses),
                    get_own(neighbour.parents),
                    get_own(neighbour.duplicates),
                    sum_direct(neighbour.parents),
                    sum_direct(neighbour.duplicates),
                    *zip(*(row[:CONTEXT_DEPTH] for row in along_paths), strict=True),
                    [sum(r) / max(p.depth, 1) for r, p in zip(along_paths, positions, strict=True)],
                ]
            )

        own_summary = summarize_neighbour(own)
        summaries = {
            "parent": summarize_neighbour(parent),
            "grandparent": summarize_neighbour(grandparent),
            "siblings": (summarize_neighbour(family) - own_summary) / max(family.count - 1, 1),
            "children": summarize_neighbour(children) / max(children.count, 1),
        }
        for neighbour, summary in summaries.items():
            for name, values in zip(_NEIGHBOUR_FEATURES, summary, strict=True):
                yield f"{neighbour}/{name}", values
        yield (
            "parent/duplicates an ancestor",
            [sum([parent.duplicates.get(id, 0) for id in p.path]) for p in positions],
        )
        yield (
            "taken",
            np.minimum(np.subtract(get_own(group.duplicates), get_own(own.duplicates)), 1),
        )

    def _compute_word_features(self, index: int, id: str | None) -> dict[str, float]:
        nodes, label = self._problem.nodes, self._problem.nodes[index].term.label
        path = () if id is None else self._taxonomy.get_label_path(id)
        concept_label = path[-1] if path else ""
        words, concept_words = hash_content_stems(label), hash_content_stems(concept_label)
        source_labels = [nodes[i].term.label for i in list_ancestors(nodes, index)]
        source_words = words.union(*map(hash_content_stems, source_labels))
        path_words = concept_words.union(*map(hash_content_stems, path[-1 - CONTEXT_DEPTH :]))
        trigrams, concept_trigrams = _list_trigrams(label), _list_trigrams(concept_label)
        return {
            "same name": id in self._taxonomy.named(label),
            "same words": words == concept_words,
            "both defined": bool(
                id and nodes[index].term.definition and self._taxonomy[id].definition
            ),
            "words in concept": _compute_share(words, concept_words),
            "words in path": _compute_share(words, path_words),
            "concept in words": _compute_share(concept_words, words),
            "concept in source path": _compute_share(concept_words, source_words),
            "source path in path": _compute_share(source_words - words, path_words),
            "trigrams": _compute_share(trigrams | concept_trigrams, trigrams & concept_trigrams),
        }


def _compute_share(items: frozenset[object], others: frozenset[object]) -> float:
    return len(items & others) / len(items) if items else 0


@lru_cache(1 << 14)
def _list_trigrams(label: str) -> frozenset[str]:
    text = f" {label[:100].casefold()} "
    return frozenset(text[start : start + 3] for start in range(len(text) - 2))
