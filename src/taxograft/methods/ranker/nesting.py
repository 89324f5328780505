"""Features for deciding which new terms belong under other terms of the same batch.

The terms are indexed as a taxonomy without edges, and compared with each other. The nesting
network combines these features with each term's ranking among the existing concepts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from taxograft.encoders import Vectors
from taxograft.methods.adjacency import AdjacencyList
from taxograft.methods.arrays import FloatArray, IntArray
from taxograft.methods.ranker.columns import Column, Features, concatenate_features
from taxograft.methods.ranker.features import extract_features
from taxograft.methods.ranker.index import TaxonomyIndex
from taxograft.methods.ranker.pairs import CandidatePairs
from taxograft.methods.ranker.retrieval import QuerySimilarities, retrieve_candidates
from taxograft.taxonomy import Concept, Taxonomy, Term

MAX_NESTING_CANDIDATES = 20
MAX_CONTEXT_PARENTS = 8
NESTING_NEIGHBOUR_COUNT = 6
_ASYMMETRIC_VIEWS = ("genus", "label in names", "label in text")


@dataclass(frozen=True)
class RankingContext:
    """A term's most probable parents among the existing concepts, best first."""

    nodes: IntArray
    parent_probabilities: FloatArray
    best_features: Features
    """The features of the top candidate, of shape (features,)."""


def build_ranking_contexts(
    pairs: CandidatePairs, features: Features, parent_probabilities: FloatArray
) -> list[RankingContext]:
    """Return a context for each term, from the parent network's input and output."""
    order = np.argsort(-parent_probabilities)[:, :MAX_CONTEXT_PARENTS]
    rows = np.arange(len(order))[:, None]
    best_features = (Features(features.names, v) for (v,) in features.values[rows, order[:, :1]])
    nodes, top_probabilities = pairs.candidates[rows, order], parent_probabilities[rows, order]
    return list(map(RankingContext, nodes, top_probabilities, best_features))


class NestingBatch:
    """The nesting network's input for `terms`, which must have distinct ids.

    Rows and candidates are indices into `concepts`, which holds the terms in canonical order.
    `parent_edges` belongs to the existing taxonomy.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        vectors: Vectors,
        contexts: Sequence[RankingContext],
        parent_edges: AdjacencyList,
    ) -> None:
        taxonomy = Taxonomy(Concept(t.id, t.label, (), t.synonyms, t.definition) for t in terms)
        order = np.argsort([taxonomy.index_by_id[term.id] for term in terms])
        terms, contexts = [terms[i] for i in order], [contexts[i] for i in order]
        index = TaxonomyIndex.from_taxonomy(taxonomy, [vectors[:, order]])
        self.concepts = taxonomy.sorted_concepts
        self.similarities = QuerySimilarities(
            index, terms, vectors[:, order], np.arange(len(terms))
        )
        # Column 0 is the virtual root.
        self.candidates = retrieve_candidates(self.similarities)[:, 1 : MAX_NESTING_CANDIDATES + 1]
        pairs = CandidatePairs(self.similarities, self.candidates)
        best_values = np.array([context.best_features.values for context in contexts])[:, None]
        best_features = Features(
            contexts[0].best_features.names, best_values * (self.candidates >= 0)[..., None]
        )
        batch_features = pairs.stack_columns(
            [*_extract_generality(pairs), *_extract_agreement(pairs, contexts, parent_edges)]
        )
        self.features = concatenate_features(
            extract_features(pairs), batch_features, best_features.prefix_names("old_parent")
        )


def _extract_generality(pairs: CandidatePairs) -> Iterator[Column]:
    """Yield evidence that the candidate is broader than the term and its neighbours."""
    similarities, term_indices, nodes = pairs.similarities, pairs.term_indices, pairs.nodes
    term_count = similarities.term_count
    name_matrix, definition_matrix = np.zeros((2, term_count, term_count + 1), dtype=np.float32)
    name_matrix[
        similarities.name_mentions.term_indices, similarities.name_mentions.concept_indices
    ] = 1
    mentions = similarities.definition_mentions
    phrase_weights = 1 / (1 + similarities.tokens.definitions.phrase_indices[mentions.first_words])
    np.maximum.at(
        definition_matrix, (mentions.term_indices, mentions.concept_indices), phrase_weights
    )

    neighbours = similarities.neighbours["meaning"]
    nearest = neighbours.nodes[term_indices, :NESTING_NEIGHBOUR_COUNT].T
    mask = (neighbours.scores[term_indices, :NESTING_NEIGHBOUR_COUNT].T > 0) & (nearest != nodes)
    nearest, weights = nearest * mask, mask / np.maximum(mask.sum(axis=0), 1)
    matrices = {"name_mention": name_matrix, "definition_mention": definition_matrix}
    matrices |= {view: similarities.get_view(view) for view in _ASYMMETRIC_VIEWS}
    for name, matrix in matrices.items():
        yield f"generality/{name}/reverse", matrix[nodes, term_indices]
        yield f"generality/{name}/neighbours", (matrix[nearest, nodes] * weights).sum(axis=0)
        totals = np.log1p(np.square(matrix).sum(axis=0))
        yield f"generality/{name}/candidate_total", totals[nodes]
        yield f"generality/{name}/term_total", totals[term_indices]
    for view in ("meaning", "same genus"):
        for side, columns in (("term", term_indices), ("candidate", nodes)):
            scores = similarities.get_view(view)[nearest, columns]
            yield f"neighbourhood/{view}/{side}", (scores * weights).sum(axis=0)


def _extract_agreement(
    pairs: CandidatePairs, contexts: Sequence[RankingContext], parent_edges: AdjacencyList
) -> Iterator[Column]:
    """Yield each side's confidence in its best existing parent, and how those parents relate."""
    term_rows, candidate_rows = pairs.term_indices, pairs.nodes
    parents = np.array([context.nodes for context in contexts])
    parent_probabilities = np.array([context.parent_probabilities for context in contexts])
    best_parents, best_probabilities = parents[:, 0], parent_probabilities[:, 0]
    for side, rows, other_rows in (
        ("term", term_rows, candidate_rows),
        ("candidate", candidate_rows, term_rows),
    ):
        prefix, other_parents = f"agreement/{side}", best_parents[other_rows]
        yield f"{prefix}/probability", best_probabilities[rows]
        yield f"{prefix}/log_probability", np.log(best_probabilities[rows] + 0.01) / 3
        is_other_parent = parents[rows] == other_parents[:, None]
        other_probabilities = (parent_probabilities[rows] * is_other_parent).sum(axis=1)
        yield f"{prefix}/other_answer_probability", np.sqrt(other_probabilities)
        ancestors = parent_edges.trace_paths(best_parents[rows], 5)
        yield f"{prefix}/other_answer_is_parent", ancestors[0] == other_parents
        yield f"{prefix}/other_answer_is_ancestor", (ancestors == other_parents).any(axis=0)
    grandparents = parent_edges.first_targets[best_parents]
    yield "agreement/same_answer", best_parents[term_rows] == best_parents[candidate_rows]
    yield "agreement/sibling_answers", grandparents[term_rows] == grandparents[candidate_rows]
    _, groups, group_sizes = np.unique(best_parents, return_inverse=True, return_counts=True)
    yield "agreement/term/group_size", np.log(group_sizes[groups[term_rows]]) / 3
    yield "agreement/candidate/group_size", np.log(group_sizes[groups[candidate_rows]]) / 3
    yield "agreement/mean_probability", np.full(pairs.pair_count, best_probabilities.mean())
