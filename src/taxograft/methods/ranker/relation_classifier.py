"""Classify each shortlisted candidate as a term's parent, child or duplicate.

The relation network reads the parent network's features, and each candidate's relation to that
network's top candidate. Its four classes are, in order: parent, child, duplicate and out of
domain. The last applies only to the virtual root, which represents the whole taxonomy.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from taxograft.encoders import FULL_SPAN, NAME_SPAN, Encoder, EncoderInput
from taxograft.methods.arrays import (
    Array,
    BoolArray,
    FloatArray,
    IntArray,
    compute_group_positions,
    compute_leads,
)
from taxograft.methods.ranker.columns import Column, Features, concatenate_features
from taxograft.methods.ranker.lexical.duplicates import (
    DUPLICATE_FEATURE_NAMES,
    extract_duplicate_features,
)
from taxograft.methods.ranker.network import ScoringNetwork, compute_probabilities
from taxograft.methods.ranker.pairs import CandidatePairs
from taxograft.taxonomy import Concept

OUT_OF_DOMAIN_CLASS = 3
MAX_RELATION_CANDIDATES = 16
MAX_DUPLICATE_CANDIDATES = 3

_LEAD_VIEWS = ("meaning", "name", "letters", "words", "opening")

_MAX_UNRELATED_SIMILARITY = 0.25
_UNRELATED_TEXTS = [
    EncoderInput(("violin",), "a wooden instrument that is played with a bow"),
    EncoderInput(("inflation",), "a general rise in the prices of goods"),
    EncoderInput(("glacier",), "a mass of ice that moves down a valley"),
]


class RelationShortlist:
    """Each term's most probable parents, its most similar concepts and the virtual root.

    `features` and `parent_probabilities` are the parent network's input and output. Every
    attribute has one row for each shortlisted pair. `is_legacy` selects the possible duplicates as
    saved models of formats 1 and 2 do.
    """

    def __init__(
        self,
        pairs: CandidatePairs,
        features: Features,
        parent_probabilities: FloatArray,
        concepts: Sequence[Concept],
        is_legacy: bool = False,
    ) -> None:
        pair_probabilities = parent_probabilities[pairs.term_indices, pairs.candidate_columns]
        is_root = pairs.nodes == pairs.index.virtual_root_index
        ranks = _rank_within_terms(pairs, pair_probabilities)
        duplicate_scores = _compute_duplicate_scores(pairs)
        context = dict(_extract_ranking_context(pairs, pair_probabilities, ranks == 0))
        duplicate_ranks = _rank_within_terms(pairs, duplicate_scores - is_root)
        may_be_duplicate = (duplicate_ranks < MAX_DUPLICATE_CANDIDATES) & ~is_root
        if not is_legacy:
            # A duplicate under an unrelated name may share only its definition's words.
            for view in ("words", "meaning"):
                similarities = pairs.get_similarities(view)
                is_nearest = _rank_within_terms(pairs, similarities) == 0
                may_be_duplicate |= is_nearest & (similarities > 0)
        is_required = (ranks < 5) | may_be_duplicate | is_root
        priorities = duplicate_scores + 0.15 * context["answer/is_child"] + 2 * is_required
        selection = np.flatnonzero(_rank_within_terms(pairs, priorities) < MAX_RELATION_CANDIDATES)
        self.term_indices, self.nodes = pairs.term_indices[selection], pairs.nodes[selection]
        may_be_duplicate, is_root = may_be_duplicate[selection], is_root[selection]

        duplicate_values = np.zeros((len(selection), len(DUPLICATE_FEATURE_NAMES)), np.float32)
        for row in np.flatnonzero(may_be_duplicate):
            term = pairs.similarities.terms[self.term_indices[row]]
            concept = concepts[self.nodes[row]]
            duplicate_values[row] = list(extract_duplicate_features(term, concept).values())
        context.update(_extract_taxonomy_context(pairs))
        for view in _LEAD_VIEWS:
            context[f"lead/{view}"] = _compute_pair_leads(pairs, pairs.get_similarities(view))
        for name in ("definition_overlap", "trigram_overlap"):
            overlaps = np.zeros(pairs.pair_count, np.float32)
            overlaps[selection] = duplicate_values[:, DUPLICATE_FEATURE_NAMES.index(name)]
            context[f"lead/{name}"] = _compute_pair_leads(pairs, overlaps)
        context_values = np.array([*context.values()], dtype=np.float32).T[selection]
        names, values = concatenate_features(
            Features(
                features.names,
                features.values[self.term_indices, pairs.candidate_columns[selection]],
            ),
            Features(tuple(context), context_values),
            Features(DUPLICATE_FEATURE_NAMES, duplicate_values).prefix_names("duplicate"),
        )
        self.features = Features(names, values[:, None])
        self.class_mask = np.column_stack(
            [np.ones_like(is_root), ~is_root, may_be_duplicate, is_root]
        )
        """Shape (pairs, classes): whether the class can apply to the pair."""

    def predict_probabilities(self, network: ScoringNetwork) -> FloatArray:
        """Return the class probabilities, of shape (pairs, classes)."""
        return compute_probabilities(network.score_features(self.features), self.class_mask)


def is_encoder_compatible(encoder: Encoder) -> bool:
    """Return whether unrelated texts get a low cosine, as they did in the network's training.

    Averaged word vectors and some sentence encoders give all texts similar vectors, and the
    network would then classify most candidates as duplicates.
    """
    vectors = encoder.encode(_UNRELATED_TEXTS)[FULL_SPAN]
    cosines = (vectors * np.roll(vectors, 1, axis=0)).sum(axis=1)
    return bool(cosines.mean() < _MAX_UNRELATED_SIMILARITY)


def _rank_within_terms(pairs: CandidatePairs, values: FloatArray) -> IntArray:
    """Return each pair's zero-based rank among its term's pairs, by descending value."""
    ranks = np.empty(pairs.pair_count, dtype=np.int64)
    ranks[np.lexsort((-values, pairs.term_indices))] = compute_group_positions(pairs.term_indices)
    return ranks


def _compute_pair_leads(pairs: CandidatePairs, values: FloatArray) -> FloatArray:
    """Return each pair's lead over its term's other pairs. A duplicate leads, unlike a sibling."""
    matrix = pairs.stack_columns([("", values)]).values[..., 0]
    return compute_leads(matrix)[pairs.term_indices, pairs.candidate_columns]


def _compute_duplicate_scores(pairs: CandidatePairs) -> FloatArray:
    """Return the higher of the dense and trigram similarity, plus 1 for an identical name."""
    mentions, names = pairs.similarities.name_mentions, pairs.similarities.tokens.names
    name_lengths = names.lengths[names.text_indices[mentions.first_words]]
    has_same_name = pairs.compute_max_by_pair(
        pairs.pair_lookup[mentions.term_indices, mentions.concept_indices],
        mentions.last_words - mentions.first_words + 1 == name_lengths,
    )
    similarity = np.maximum(pairs.get_similarities("meaning"), pairs.get_similarities("letters"))
    scores: FloatArray = similarity + has_same_name
    return scores


def _extract_ranking_context(
    pairs: CandidatePairs, pair_probabilities: FloatArray, is_best: BoolArray
) -> Iterator[Column]:
    """Yield the candidate's relation to the top candidate, and how common multiple parents are."""

    def sum_parent_values(values: Array) -> Array:
        return np.bincount(child_pairs, values[parent_pairs], pairs.pair_count)

    def sum_child_values(values: Array) -> Array:
        return np.bincount(parent_pairs, values[child_pairs], pairs.pair_count)

    def get_best_values(values: Array) -> Array:
        return np.bincount(pairs.term_indices, values * is_best)[pairs.term_indices]

    child_pairs, parent_pairs = pairs.candidate_edges
    children, parent_edges = pairs.children, pairs.index.parent_edges
    is_parent_of_best = sum_child_values(is_best)
    yield "answer/is_child", sum_parent_values(is_best)
    yield "answer/is_parent", is_parent_of_best
    yield "answer/is_sibling", np.minimum(sum_parent_values(is_parent_of_best), 1)
    yield "answer/is_candidate", is_best
    yield "probability/candidate", pair_probabilities
    yield "probability/log_candidate", np.log(pair_probabilities + 1e-4) / 5
    yield "probability/answer", get_best_values(pair_probabilities)
    yield "probability/parents", sum_parent_values(pair_probabilities)
    yield "probability/children", sum_child_values(pair_probabilities)

    multi_parent_counts = pairs.sum_over_children(parent_edges.count_edges(children.nodes) > 1)
    multi_parent_fractions = multi_parent_counts / (pairs.child_counts + 1)
    yield "multi_parent_fraction/candidate", multi_parent_fractions
    yield "multi_parent_fraction/answer", get_best_values(multi_parent_fractions)
    is_child_of_best = is_best[children.pair_indices]
    sources, co_parents = parent_edges.get_edges(children.nodes[is_child_of_best])
    best_pairs = children.pair_indices[is_child_of_best][sources]
    shared_counts = pairs.sum_by_pair(
        pairs.term_indices[best_pairs], co_parents, pairs.child_weights[best_pairs]
    )
    yield (
        "answer/shared_children",
        np.sqrt(shared_counts / (get_best_values(pairs.child_counts) + 1)),
    )


def _extract_taxonomy_context(pairs: CandidatePairs) -> Iterator[Column]:
    """Yield the taxonomy's baseline similarities, and the term's similarity to the taxonomy."""
    index, similarities, statistics = pairs.index, pairs.similarities, pairs.index.statistics
    mean_vectors = statistics.mean_vectors
    concept_count = index.vector_index.concept_count
    extra_parents_per_concept = (len(index.parent_edges.targets) - concept_count) / concept_count
    yield (
        "taxonomy/parent_similarity",
        np.full(pairs.pair_count, statistics.mean_parent_similarity[0]),
    )
    yield (
        "taxonomy/mean_similarity",
        np.full(pairs.pair_count, mean_vectors[FULL_SPAN] @ mean_vectors[FULL_SPAN]),
    )
    yield "taxonomy/definition_fraction", np.full(pairs.pair_count, index.has_definition.mean())
    yield "taxonomy/extra_parents", np.full(pairs.pair_count, min(extra_parents_per_concept, 1))
    for view, span in (("meaning", FULL_SPAN), ("name", NAME_SPAN)):
        centrality = (similarities.vectors[span] * mean_vectors[span]).sum(axis=1)
        neighbour_similarity = similarities.neighbours[view].scores.mean(axis=1)
        yield f"term/{view}/centrality", centrality[pairs.term_indices]
        yield f"term/{view}/neighbour_similarity", neighbour_similarity[pairs.term_indices]
    for view in ("meaning", "name", "words", "text has label"):
        maxima = similarities.get_view(view).max(axis=1)
        yield f"term/{view}/max_similarity", maxima[pairs.term_indices]
