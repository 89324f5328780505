"""Compare a list's terms with each other in the ranker's views, and select their candidates."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from taxograft.encoders import FULL_SPAN, NAME_SPAN, OPENING_SPAN, Vectors, normalize_and_quantize
from taxograft.methods.arrays import Array, FloatArray, IntArray, select_top_k
from taxograft.methods.base import MethodResources
from taxograft.methods.forest.categories import ListCategories
from taxograft.methods.forest.prior import HierarchyPrior
from taxograft.methods.ranker.columns import Column, Features
from taxograft.methods.ranker.features import extract_mentions
from taxograft.methods.ranker.index import VIEW_NAMES, TaxonomyIndex
from taxograft.methods.ranker.pairs import CandidatePairs
from taxograft.methods.ranker.retrieval import (
    QuerySimilarities,
    compute_batch_size,
    retrieve_candidates,
)
from taxograft.taxonomy import Concept, Taxonomy, Term, normalize_label
from taxograft.utils.parallel import map_batches

CANDIDATE_COUNT = 24
PEER_COUNT = 10
# A broad parent is seldom among the nearest terms, so this many candidates favour generality.
_BROAD_CANDIDATE_COUNT = 8
_GENERALITY_WEIGHT = 0.5
# These mention features describe the candidate's relatives, which are not known yet.
_RELATIVE_SUFFIXES = ("/max_child", "/max_parent")
_MAX_SUFFIX_CHARACTERS = 40
# The mean of a short list is shrunk as if it had this many further zero vectors.
_CENTRING_SHRINKAGE = 3
# Their noun phrases start with the head word, as in "fromage de chèvre".
_HEAD_INITIAL_LANGUAGES = frozenset(
    ["ar", "ca", "es", "fa", "fr", "gl", "he", "id", "it", "ms", "pt", "ro", "vi"]
)
_PRIOR_COLUMNS = ("prior/text", "prior/name", "prior/token_count", "prior/rarest_token")


class _Block(NamedTuple):
    candidates: IntArray
    features: Features
    peers: IntArray
    peer_similarities: FloatArray


@dataclass(frozen=True)
class ListComparison:
    """Rows are the terms in canonical order. The node after the last row is the top level."""

    candidates: IntArray
    """Shape (terms, candidates), padded with -1. The first of each term is the top level."""
    pair_features: Features
    """Shape (terms, candidates, features)."""
    term_features: Features
    """Shape (terms, features)."""
    peers: IntArray
    """Shape (terms, peers): the most similar terms."""
    peer_similarities: FloatArray
    """Shape (terms, peers), with 0 for padding."""
    vectors: Vectors

    @classmethod
    def from_terms(
        cls,
        terms: Taxonomy,
        resources: MethodResources,
        prior: HierarchyPrior | None,
        language: str = "en",
        name_keys: Mapping[str, str] | None = None,
    ) -> Self:
        """See `rank_list` for the arguments."""
        concepts = terms.sorted_concepts
        vectors = np.concatenate(list(resources.encode_concepts(terms)), axis=1)
        labels = [concept.label for concept in concepts]
        categories = ListCategories(labels, vectors, resources, language == "en")
        keys = [name_keys[c.id] if name_keys else normalize_label(c.label) for c in concepts]
        if prior is None:
            # Encoders differ in how similar unrelated texts are. Centring removes most of that.
            means = vectors.sum(axis=1, keepdims=True) / (len(concepts) + _CENTRING_SHRINKAGE)
            vectors = normalize_and_quantize(vectors - means)
        if language in _HEAD_INITIAL_LANGUAGES:
            # The index reads only the texts of `sorted_concepts`, whose order must stay the same.
            terms = copy(terms)
            terms.sorted_concepts = tuple(map(_reverse_names, concepts))
        comparer = _ListComparer(terms, vectors, prior, categories, keys)
        blocks = []
        batch_size = compute_batch_size(comparer.index)
        for rows, block in map_batches(comparer.compare_rows, len(terms), batch_size):
            blocks.append(block)
            resources.progress("Comparing the terms", rows.stop, len(terms))
        candidates, features, peers, peer_similarities = zip(*blocks, strict=True)
        names, values = zip(*comparer.term_columns.items(), strict=True)
        return cls(
            np.concatenate(candidates),
            Features(features[0].names, np.concatenate([f.values for f in features])),
            Features(names, np.array(values, np.float32).T),
            np.concatenate(peers),
            np.concatenate(peer_similarities),
            vectors,
        )

    def build_matrix(self, values: Array) -> csr_array:
        """Return per-candidate `values` as a sparse matrix of shape (nodes, nodes)."""
        rows, columns = np.nonzero(self.candidates >= 0)
        node_count = len(self.candidates) + 1
        coordinates = rows, self.candidates[rows, columns]
        return csr_array((values[rows, columns], coordinates), (node_count, node_count))


class _ListComparer:
    def __init__(
        self,
        terms: Taxonomy,
        vectors: Vectors,
        prior: HierarchyPrior | None,
        categories: ListCategories,
        name_keys: Sequence[str],
    ) -> None:
        self._categories = categories
        self._concepts, self._vectors = terms.sorted_concepts, vectors
        self.index = index = TaxonomyIndex.from_taxonomy(terms, [vectors])
        if prior:
            projection = replace(index.projection, matrix=prior.projection)
            self.index = replace(index, projection=projection)
        labels = [concept.label for concept in self._concepts]
        self._labels = [normalize_label(label) for label in labels]
        self._label_ids = np.unique(name_keys, return_inverse=True)[1]
        self._suffix_rows = {label: row for row, label in enumerate(self._labels)}
        self.term_columns = {
            **dict.fromkeys(_PRIOR_COLUMNS, np.zeros(len(labels))),
            **dict(prior.extract_generality(labels, vectors) if prior else ()),
            "prior/is_present": np.full(len(labels), prior is not None),
            **dict(categories.extract_term_columns()),
            "centrality/text": index.statistics.centrality[0, :-1],
            "centrality/name": index.statistics.centrality[1, :-1],
            "word_count": np.log1p(index.label_lengths[:-1]),
            "character_count": np.log1p([len(label) for label in labels]),
            "has_digit": np.array([any(map(str.isdigit, label)) for label in labels]),
            "has_definition": index.has_definition[:-1],
        }
        self._generality = self.term_columns["centrality/name"] + sum(
            self.term_columns[name] for name in _PRIOR_COLUMNS[:2]
        )

    def compare_rows(self, rows: slice) -> _Block:
        nodes = np.arange(rows.start, rows.stop)
        terms = [Term.from_concept(concept) for concept in self._concepts[rows]]
        similarities = QuerySimilarities(self.index, terms, self._vectors[:, rows], nodes)
        suffix_pairs = self._find_suffixes(nodes)
        candidates = self._select_candidates(similarities, nodes, suffix_pairs[:2])
        pairs = CandidatePairs(similarities, candidates)
        features = pairs.stack_columns(
            [
                *((f"similarity/{view}", pairs.get_similarities(view)) for view in VIEW_NAMES),
                *(c for c in extract_mentions(pairs) if not c[0].endswith(_RELATIVE_SUFFIXES)),
                ("suffix_coverage", pairs.sum_by_pair(*suffix_pairs)),
                *self._extract_reverse_similarities(pairs, nodes),
                *_extract_ranks(pairs),
                *self._categories.extract_pair_columns(nodes[pairs.term_indices], pairs.nodes),
            ]
        )
        neighbours = similarities.neighbours["meaning"]
        peers, scores = neighbours.nodes[:, :PEER_COUNT], neighbours.scores[:, :PEER_COUNT]
        return _Block(candidates, features, peers, scores.clip(0))

    def _find_suffixes(self, nodes: IntArray) -> tuple[IntArray, IntArray, FloatArray]:
        """Find labels that end a label, also within a word, as in "biochemistry" and "Ziegenkäse".

        Return the term's position in `nodes`, the other term, and the share of the label.
        """
        matches = [
            (position, self._suffix_rows[label[-length:]], length / len(label))
            for position, label in enumerate(self._labels[node] for node in nodes)
            for length in range(1, min(len(label), _MAX_SUFFIX_CHARACTERS))
            if label[-length:] in self._suffix_rows
        ]
        positions, rows, coverages = np.array(matches, float).reshape(-1, 3).T
        return positions.astype(np.int64), rows.astype(np.int64), coverages

    def _select_candidates(
        self, similarities: QuerySimilarities, nodes: IntArray, suffix_pairs: Sequence[IntArray]
    ) -> IntArray:
        scores = similarities.get_view("projection") + similarities.get_view("genus")
        scores = scores[:, :-1] + _GENERALITY_WEIGHT * self._generality
        scores += self._categories.score_parents(nodes)
        broad_nodes = select_top_k(scores, _BROAD_CANDIDATE_COUNT)
        positions = np.repeat(np.arange(len(nodes)), broad_nodes.shape[1])
        required_pairs = (
            np.append(positions, suffix_pairs[0]),
            np.append(broad_nodes, suffix_pairs[1]),
        )
        candidates = retrieve_candidates(similarities, required_pairs)[:, :CANDIDATE_COUNT]
        # A term with the same label is the term itself or another sense, never a parent.
        is_namesake = np.append(self._label_ids, -1)[candidates] == self._label_ids[nodes, None]
        return np.where(is_namesake, -1, candidates)

    def _extract_reverse_similarities(
        self, pairs: CandidatePairs, nodes: IntArray
    ) -> Iterator[Column]:
        """Yield the asymmetric dense views, with the candidate in the role of the term."""
        selection = pairs.term_indices, pairs.candidate_columns
        projected = self._vectors[FULL_SPAN, nodes] @ self.index.projection.matrix.T
        for view, span, vectors in (
            ("projection", FULL_SPAN, projected),
            ("genus", OPENING_SPAN, self._vectors[NAME_SPAN, nodes]),
        ):
            candidate_vectors = self.index.get_node_vectors(pairs.candidates, span)
            yield f"reverse/{view}", np.vecdot(candidate_vectors, vectors[:, None])[selection]


def _extract_ranks(pairs: CandidatePairs) -> Iterator[Column]:
    """Yield the candidate's rank among the term's neighbours."""
    for view in ("meaning", "projection", "genus"):
        neighbours = pairs.similarities.neighbours[view]
        term_indices, ranks = np.nonzero(neighbours.scores > 0)
        nodes = neighbours.nodes[term_indices, ranks]
        yield f"inverse_rank/{view}", pairs.sum_by_pair(term_indices, nodes, 1 / (1 + ranks))


def _reverse_names(concept: Concept) -> Concept:
    """Put the head word of each name last, where the networks learned to look for it in English."""
    label, *synonyms = (" ".join(name.split()[::-1]) for name in (concept.label, *concept.synonyms))
    return replace(concept, label=label, synonyms=tuple(synonyms))
