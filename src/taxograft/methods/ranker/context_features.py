"""Features that compare a candidate with the term's neighbours, by its path and by analogy."""

from collections.abc import Iterator

import numpy as np

from taxograft.encoders import FULL_SPAN, NAME_SPAN
from taxograft.methods.arrays import FloatArray, IntArray, find_sorted_indices
from taxograft.methods.ranker.columns import Column
from taxograft.methods.ranker.pairs import CandidatePairs

_PATH_LENGTH = 8
_ANALOGY_NEIGHBOUR_COUNT = 4


def extract_paths(pairs: CandidatePairs) -> Iterator[Column]:
    """Yield how well the candidate's whole path fits the term.

    A shared head word makes a concept in an unrelated branch similar, but not its ancestors.
    """
    similarities, index = pairs.similarities, pairs.index

    def trace_path_keys(term_indices: IntArray, nodes: IntArray) -> tuple[IntArray, FloatArray]:
        paths = np.vstack([nodes, index.parent_edges.trace_paths(nodes, _PATH_LENGTH - 1)])
        is_concept = (paths != index.virtual_root_index).astype(np.float32)
        return term_indices * index.node_count + paths, is_concept

    keys, is_concept = trace_path_keys(pairs.term_indices, pairs.nodes)
    lengths = np.maximum(is_concept.sum(axis=0), 1)
    similarities.rescore_exactly(keys.ravel())
    for view in ("meaning", "name", "label in names"):
        scores = similarities.get_view(view).ravel()[keys]
        yield f"path/{view}/mean", scores.sum(axis=0) / lengths
        yield f"path/{view}/max_ancestor", scores[1:].max(axis=0)
    for view in ("meaning", "projection"):
        neighbours = similarities.neighbours[view]
        term_indices, ranks = np.nonzero(neighbours.scores > 0)
        vote_keys, is_vote = trace_path_keys(term_indices, neighbours.nodes[term_indices, ranks])
        unique_keys, key_indices = np.unique(vote_keys.ravel(), return_inverse=True)
        totals = np.bincount(key_indices, (is_vote * 0.3 / (ranks + 2)).ravel())
        votes = np.append(totals, 0)[find_sorted_indices(unique_keys, keys.ravel())]
        votes = np.sqrt(votes).reshape(keys.shape)
        yield f"path/votes/{view}/parent", votes[1]
        yield f"path/votes/{view}/grandparent", votes[2]
        yield f"path/votes/{view}/mean", votes.sum(axis=0) / lengths


def extract_analogies(pairs: CandidatePairs) -> Iterator[Column]:
    """Yield whether the candidate is to the term what a neighbour's parent is to the neighbour."""
    similarities, index = pairs.similarities, pairs.index
    for view, span in (("meaning", FULL_SPAN), ("name", NAME_SPAN)):
        neighbours = similarities.neighbours[view]
        nodes = neighbours.nodes[:, :_ANALOGY_NEIGHBOUR_COUNT]
        scores = neighbours.scores[:, :_ANALOGY_NEIGHBOUR_COUNT]
        # A masked concept has the score 0, and its parent must not leak.
        nodes = np.where(scores > 0, nodes, index.virtual_root_index)
        weights = np.exp(8 * scores)
        weights /= weights.sum(axis=1, keepdims=True)
        neighbour_vectors, parent_vectors, candidate_vectors = (
            index.get_node_vectors(group, span)
            for group in (nodes, index.parent_edges.first_targets[nodes], pairs.candidates)
        )
        analogy_vectors = similarities.vectors[span][:, None] - neighbour_vectors + parent_vectors
        analogy_norms = np.maximum(np.linalg.norm(analogy_vectors, axis=2), 0.1)
        selection = pairs.term_indices, pairs.candidate_columns
        to_neighbours, to_parents = (
            (candidate_vectors @ vectors.swapaxes(1, 2))[selection]
            for vectors in (neighbour_vectors, parent_vectors)
        )
        to_term = pairs.get_similarities(view)[:, None]
        parent_similarities = np.vecdot(neighbour_vectors, parent_vectors)[pairs.term_indices]
        analogies = (to_term - to_neighbours + to_parents) / analogy_norms[pairs.term_indices]
        yield f"analogy/{view}/max", analogies.max(axis=1)
        for name, values in {
            "mean": analogies,
            "neighbour": to_neighbours,
            "parent": to_parents,
            "distance": np.abs(to_term - parent_similarities),
        }.items():
            yield f"analogy/{view}/{name}", (values * weights[pairs.term_indices]).sum(axis=1)
